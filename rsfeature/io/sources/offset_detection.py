"""Tell from a few pixels whether Sentinel-2 values still include the 1000 that baseline 04.00 adds.

With it, almost no value is below 800, which would be a reflectance of -0.02. Without it, water, shadow and
vegetation are far below that in some band. Bright ground proves neither, so the offset is confirmed only by
pixels that the differences between their bands show to be vegetation or water.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from rasterio.windows import Window

from rsfeature.io.sources.gdal_access import retry_remote
from rsfeature.io.sources.gdal_source import open_raster
from rsfeature.raster.masks import Mask
from rsfeature.raster.source import SourceBand

type Extent = tuple[float, float, float, float]  # left, top, width and height, as fractions of a raster

_WAVELENGTH_RANGES = {"blue": (470, 510), "red": (650, 680), "nir": (820, 880), "swir": (2100, 2300)}
_MAX_DARK_VALUE = 800
OFFSET_RANGE = 900, 1800  # of the darkest band of vegetation or water, with the offset
_MIN_PIXEL_COUNT = 10
_SAMPLE_SIDE = 256
_MAX_WINDOW_COUNT, _MAX_VALID_WINDOW_COUNT = 64, 3


def select_evidence_bands(bands: Sequence[SourceBand]) -> dict[str, SourceBand]:
    """Select the blue, red, near and shortwave infrared among `bands`, or else the first of them."""
    matches = {
        name: band
        for name, (low, high) in _WAVELENGTH_RANGES.items()
        for band in reversed(bands)
        if low <= (band.band.wavelength or 0) <= high
    }
    return matches or {"other": bands[0]}


def detect_offset(bands: Sequence[SourceBand], masks: Sequence[Mask]) -> bool | None:
    """Return whether the files of `bands` include the offset, or None if their pixels do not show it.

    This reads the smallest overview of one band and, unless that is dark, of three more and of `masks`.
    A file without overviews gives up to three tiles instead.
    """
    (first_name, first_band), *others = select_evidence_bands(bands).items()
    valid_window_count = 0
    for extent in _plan_extents(first_band):
        first = _read_reduced(first_band, extent)
        if not (is_used := first > 0).any():
            continue
        if np.mean(first[is_used] < _MAX_DARK_VALUE) > 0.25:
            return False
        for mask in masks:
            is_used &= ~mask.encoding.find_excluded(_read_reduced(mask.source_band, extent))
        values = {name: _read_reduced(band, extent)[is_used] for name, band in others if is_used.any()}
        valid_window_count += 1
        verdict = judge_offset(values | {first_name: first[is_used]})
        if verdict is not None or valid_window_count == _MAX_VALID_WINDOW_COUNT:
            return verdict
    return None


def judge_offset(values: Mapping[str, np.ndarray]) -> bool | None:
    """Return whether the stored `values` of clear pixels include the offset, or None if they do not show it.

    The keys are those of `select_evidence_bands`.
    """
    pixels = np.array(list(values.values()), float)
    pixels = pixels[:, (pixels > 0).all(axis=0)]
    if pixels.shape[1] < _MIN_PIXEL_COUNT:
        return None
    darkest = pixels.min(axis=0)
    if (dark_share := np.mean(darkest < _MAX_DARK_VALUE)) > 0.05:
        return False
    targets = darkest[_find_dark_targets(dict(zip(values, pixels, strict=True)))]
    if len(targets) < max(_MIN_PIXEL_COUNT, 0.002 * len(darkest)):
        return None
    level = np.quantile(targets, 0.25)
    if level < _MAX_DARK_VALUE:
        return False
    return True if OFFSET_RANGE[0] <= level <= OFFSET_RANGE[1] and dark_share < 0.01 else None


def _find_dark_targets(values: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the mask of vegetation and water. It uses only differences, which no offset changes."""
    missing = np.full_like(next(iter(values.values())), np.nan)
    blue, red, nir, swir = (values.get(name, missing) for name in _WAVELENGTH_RANGES)
    is_vegetation = (nir - red > 1500) & ~(np.abs(red - blue) > 400) & ~(nir - swir < 1000)
    is_water = (blue - nir > 100) & (blue - swir < 800) & (np.abs(nir - swir) < 200)
    return is_vegetation | is_water


def _plan_extents(band: SourceBand) -> Iterator[Extent]:
    """Yield scattered extents, each of about one tile of the smallest overview of `band`."""
    with open_raster(band.source.list_files()[0]) as dataset:
        factor = max(dataset.overviews(band.index + 1), default=1)
        sides = zip(dataset.shape, dataset.block_shapes[band.index], strict=True)
    height, width = (min(max(tile, _SAMPLE_SIDE) * factor / size, 1) for size, tile in sides)
    column_count = math.ceil(1 / width)
    cell_count = column_count * math.ceil(1 / height)
    cells = (int((0.5 + index * 0.618034) % 1 * cell_count) for index in range(_MAX_WINDOW_COUNT))
    for row, column in dict.fromkeys(divmod(cell, column_count) for cell in cells):
        yield column * width, row * height, min(width, 1 - column * width), min(height, 1 - row * height)


def _read_reduced(band: SourceBand, extent: Extent) -> np.ndarray:
    """Read `extent` of `band` as a square of `_SAMPLE_SIDE` pixels, from an overview if there is one."""
    path = band.source.list_files()[0]
    with open_raster(path) as dataset:
        left, top, width, height = np.multiply(extent, [dataset.width, dataset.height] * 2).round()
        window = Window(left, top, max(width, 1), max(height, 1))
        shape = _SAMPLE_SIDE, _SAMPLE_SIDE
        return retry_remote(path, lambda: dataset.read(band.index + 1, window=window, out_shape=shape))
