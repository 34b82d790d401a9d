"""Notes on the pixels that masks, fill, nodata values and extents exclude from a scene."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePath

import numpy as np
from rasterio.windows import Window

from rsfeature.bands import format_band
from rsfeature.block import Block
from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.raster.aoi import rasterize_area
from rsfeature.raster.derived import DerivedScene
from rsfeature.raster.fill import EMPTY_RANGE, DataRange, FillDetector, build_fill_detectors
from rsfeature.raster.masks import Mask
from rsfeature.raster.prefetch import PrefetchingReader, iterate_windows
from rsfeature.raster.reader import SourceBandReader, build_empty_block, read_fill, read_mask
from rsfeature.raster.sample_windows import plan_sample_windows
from rsfeature.raster.scene import Scene
from rsfeature.storage.urls import is_remote

# Takes a window of the source grid, and returns the (y, x) pixels that one cause excludes, or None.
type FindExcluded = Callable[[Window], np.ndarray | None]

_MIN_NOTED_SHARE = 0.005
_MAX_LISTED_COUNT = 3  # of masks, fill values or causes in the notes
_MIN_WARNED_SHARE = 0.5  # of nodata in a map
_MIN_EXPLANATION_WINDOWS = 16
_CONVENTIONAL_FILL_RANGE = EMPTY_RANGE.restrict_to_conventional_values()


def diagnose_scene(scene: Scene) -> tuple[str, ...]:
    """Return `scene.notes`, plus notes on the share that masks exclude and on undeclared fill."""
    is_stored, scene = scene.stored is scene, replace(scene.stored, notes=scene.notes)
    windows, is_full_read = _list_windows(scene)
    corners = [Window(x, y, 1, 1) for y in (0, scene.grid.height - 1) for x in (0, scene.grid.width - 1)]
    fill_windows = windows if is_full_read else corners
    if not is_stored or (not is_full_read and any(is_remote(source.name) for source in scene.sources)):
        fill_windows = corners = []  # a note does not justify reading masked dates, or four remote tiles
    with SourceBandReader(scene.source_grid) as reader:
        shares, _ = _measure_shares(
            scene,
            windows,
            [partial(read_mask, reader, mask) for mask in scene.masks],
            reader.prepare_prefetch([mask.source_band for mask in scene.masks]),
        )
        notes = [*scene.notes, *_describe_masks(scene.masks, shares, is_full_read)]
        fill_values = _find_fill_values(scene, reader, fill_windows, scene.data_range)
        if fill_values:
            notes.append(
                f"Pixels that are {_format_values(fill_values)} in every band are treated as nodata. "
                "Pass `--nodata none` to keep them."
            )
        corners = corners if scene.data_range else []  # without it, nothing is known to be kept
        corner_values = _find_fill_values(scene, reader, corners, _CONVENTIONAL_FILL_RANGE)
    for value in sorted(corner_values - fill_values)[:1]:
        notes.append(
            f"A corner pixel is {value:.9g} in every band. The training data come close to that, so it is "
            f"treated as data. If it is fill, pass `--nodata {value:.9g}`."
        )
    return tuple(notes)


def has_mostly_nodata(scene: Scene, nodata_count: int) -> bool:
    """Return whether a map of `scene` with `nodata_count` such pixels needs `explain_nodata`."""
    return _compute_nodata_share(scene, nodata_count) > _MIN_WARNED_SHARE


def explain_nodata(scene: Scene, band_indices: Sequence[int], nodata_count: int) -> str:
    """Describe the share of nodata in a map from `band_indices` of `scene`, and its largest causes."""
    share = _compute_nodata_share(scene, nodata_count)
    subject = "the map" if scene.area is None else "the map within --aoi"
    summary = (
        "Every pixel is nodata or masked" if share >= 1 else f"{min(share, 0.99):.0%} of {subject} is nodata"
    )
    if isinstance(scene, DerivedScene):
        return f"{summary}: {scene.explain_nodata()}"
    try:
        causes = _list_nodata_causes(scene, band_indices)
    except RsfeatureError:  # a corrupt tile under a mask, which the map did not need
        causes = []
    return f"{summary}: {format_names(causes, _MAX_LISTED_COUNT, '; ')}." if causes else f"{summary}."


def _list_nodata_causes(scene: Scene, band_indices: Sequence[int]) -> list[str]:
    """Describe what excludes a notable share of a sample of `scene`, the largest first."""
    bands = [scene.source_bands[index] for index in band_indices]
    dates = {None, *(band.band.date for band in bands)}
    windows, is_full_read = _list_windows(scene, _MIN_EXPLANATION_WINDOWS)
    fill_values: set[float] = set()
    missing_counts: Counter[int] = Counter()
    with SourceBandReader(scene.source_grid) as reader:

        def find_missing(window: Window) -> np.ndarray:
            is_missing = replace(
                build_empty_block(bands), pixels=reader.read(bands, window)
            ).find_missing_values()
            missing_counts.update(dict(zip(band_indices, is_missing.sum(axis=(1, 2)).tolist(), strict=True)))
            return is_missing.any(axis=0)

        masks = [mask for mask in scene.masks if mask.source_band.band.date in dates]
        sources = list(dict.fromkeys(band.source for band in bands))
        detectors = [
            item
            for item in build_fill_detectors(scene.source_bands, scene.data_range)
            if item.bands[0].band.date in dates
        ]
        finders: list[FindExcluded] = [partial(read_mask, reader, mask) for mask in masks]
        finders += [partial(reader.find_outside_pixels, source) for source in sources]
        finders += [partial(_record_fill, reader, detectors, fill_values), find_missing]
        prefetch = reader.prepare_prefetch([*(mask.source_band for mask in masks), *bands])
        shares, covered_share = _measure_shares(scene, windows, finders, prefetch)

    (worst_band, max_count), *_ = missing_counts.most_common(1) or [(band_indices[0], 0)]
    location = (
        f"{format_band(scene.bands, worst_band)} above all"
        if min(missing_counts.values(), default=0) < max_count / 2
        else "the bands"
    )
    value = scene.source_bands[worst_band].stored_nodata
    titles = [f"the {_describe_mask(mask)} masks" for mask in masks]
    titles += [f"{PurePath(source.name).name} does not cover" for source in sources]
    titles += [f"fill of {_format_values(fill_values)} in every band covers"]
    titles += [f"{'NaN' if math.isnan(value) else f'the nodata value {value:.9g}'}, in {location}, covers"]
    causes = [
        *zip(shares, titles, strict=True),
        (1 - covered_share, "the footprint of the scene does not cover"),
    ]
    return [
        f"{title} {_format_share(share, is_full_read)}"
        for share, title in sorted(causes, reverse=True)
        if share >= 0.05
    ]


def _compute_nodata_share(scene: Scene, nodata_count: int) -> float:
    """Return the share of nodata among the pixels inside the area of interest."""
    pixel_count = math.prod(scene.grid.shape)
    return 1 - (pixel_count - nodata_count) / (pixel_count if scene.area is None else scene.area.area)


def _list_windows(scene: Scene, min_count: int = 1) -> tuple[list[Window], bool]:
    """List the windows of a sample of `scene`, and return whether they are all of it."""
    window_count, all_windows = plan_sample_windows(scene)
    windows = list(itertools.islice(all_windows, max(window_count, min_count)))
    return windows, sum(window.height * window.width for window in windows) == math.prod(scene.grid.shape)


def _measure_shares(
    scene: Scene,
    windows: Sequence[Window],
    finders: Sequence[FindExcluded],
    prefetch: Callable[[Window], None] | None,
) -> tuple[list[float], float]:
    """Return the share of `windows` that each of `finders` excludes, and the share that the source covers.

    `prefetch` announces the reads of `finders`, if their bands are remote.
    """
    if not finders:
        return [], 1
    ones = np.ones(len(finders))
    empty = Block(np.empty((len(finders), 0, 0), bool), ones * np.nan, ones, ones)

    def read_exclusions(window: Window) -> Block:
        planes = np.zeros((len(finders), window.height, window.width), bool)
        for plane, find_excluded in zip(planes, finders, strict=True):
            if (is_excluded := find_excluded(window)) is not None:
                plane[...] = is_excluded
        return replace(empty, pixels=planes)

    source_reader = (
        PrefetchingReader(read_exclusions, lambda window, _: prefetch(window))
        if prefetch
        else read_exclusions
    )
    read_block = scene.wrap_reader(source_reader, empty, range(len(finders)))
    counts, covered_count, pixel_count = np.zeros(len(finders)), 0, 0
    for window in iterate_windows(read_block, windows, len(finders)):
        block = read_block(window)
        is_covered = np.ones(block.pixels.shape[1:], bool) if block.masked is None else ~block.masked
        counts += [np.count_nonzero(plane & is_covered) for plane in block.pixels]
        covered_count += int(is_covered.sum())
        pixel_count += (
            is_covered.size if scene.area is None else int(rasterize_area(scene.area, window).sum())
        )
    return (counts / max(pixel_count, 1)).tolist(), covered_count / max(pixel_count, 1)


def _describe_masks(masks: Sequence[Mask], shares: Sequence[float], is_exact: bool) -> list[str]:
    """Describe each mask that excludes a notable share, or all in one note if there are several."""
    noted = [(share, mask) for share, mask in zip(shares, masks, strict=True) if share >= _MIN_NOTED_SHARE]
    if len(noted) < _MAX_LISTED_COUNT:
        return [
            f"The {_describe_mask(mask)} masks {_format_share(share, is_exact)} of the pixels."
            for share, mask in noted
        ]
    max_share, max_mask = max(noted, key=lambda item: item[0])
    full_count = sum(share > 1 - _MIN_NOTED_SHARE for share in shares)
    detail = (
        f"{full_count} exclude all"
        if full_count > 1
        else f"the {_describe_mask(max_mask)} excludes {_format_share(max_share, is_exact)}"
    )
    mean_share = _format_share(float(np.mean(shares)), is_exact)
    return [f"The {len(masks)} masks exclude {mean_share} of the pixels on average; {detail}."]


def _describe_mask(mask: Mask) -> str:
    date = f" of date {mask.source_band.band.date}" if mask.source_band.band.date else ""
    return f"{mask.encoding.title}{date} ({mask.origin})"


def _format_share(share: float, is_exact: bool) -> str:
    return f"{share:.1%}" if is_exact else f"about {max(share, 0.01):.0%}"


def _find_fill_values(
    scene: Scene, reader: SourceBandReader, windows: Sequence[Window], data_range: DataRange | None
) -> set[float]:
    values: set[float] = set()
    if detectors := build_fill_detectors(scene.source_bands, data_range):
        prefetch = reader.prepare_prefetch([detector.bands[0] for detector in detectors])
        _measure_shares(scene, windows, [partial(_record_fill, reader, detectors, values)], prefetch)
    return values


def _record_fill(
    reader: SourceBandReader, detectors: Sequence[FillDetector], values: set[float], window: Window
) -> np.ndarray:
    """Return the (y, x) fill of `window` on any date, and add its stored values to `values`."""
    is_any_fill = np.zeros((window.height, window.width), bool)
    for detector in detectors:
        if (is_fill := read_fill(reader, detector, detector.bands, window)) is not None:
            values.update(np.unique(reader.read(detector.bands[:1], window)[0, is_fill]).tolist())
            is_any_fill |= is_fill
    return is_any_fill


def _format_values(values: set[float]) -> str:
    return " or ".join(f"{value:.9g}" for value in sorted(values)[:_MAX_LISTED_COUNT])
