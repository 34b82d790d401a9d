"""Deterministic pixel samples of a scene."""

import itertools

import numpy as np

from rsfeature.raster.diagnostics import diagnose_scene
from rsfeature.raster.prefetch import iterate_windows
from rsfeature.raster.reader import BlockReader, SourceBandReader
from rsfeature.raster.sample_windows import plan_grid_windows, plan_sample_windows
from rsfeature.raster.scene import Scene
from rsfeature.raster.source import SourceBand

__all__ = ["diagnose_scene", "read_band_sample", "read_pixel_sample"]

_SAMPLE_PIXEL_COUNT = 4096
_SAMPLE_VALUE_COUNT = 2**17


def _sample_indices(size: int, max_count: int) -> np.ndarray:
    """Return up to `max_count` indices below `size`. A golden-ratio sequence avoids aliasing with rows."""
    if size <= max_count:
        return np.arange(size)
    return np.sort(np.arange(max_count) * 0.6180339887 % 1 * size).astype(int)


def read_pixel_sample(scene: Scene, reader: BlockReader) -> np.ndarray:
    """Read a small deterministic sample of (pixel, band) measurements, NaN where missing.

    This reads about 2% of the tiles of a large scene, and more only while too few pixels are valid.
    """
    band_count = len(scene.source_bands)
    window_count, windows = plan_sample_windows(scene)
    pixel_count = int(np.clip(_SAMPLE_VALUE_COUNT // band_count, 1024, _SAMPLE_PIXEL_COUNT)) // window_count
    samples, total_valid_count = [], 0
    first_windows = iterate_windows(
        reader, itertools.islice(windows, window_count), len(scene.stored.source_bands)
    )
    for index, window in enumerate(itertools.chain(first_windows, windows)):
        if index >= window_count and total_valid_count >= _SAMPLE_PIXEL_COUNT // 16:
            break
        block = reader(window)
        if block.masked is None:
            indices = _sample_indices(block.pixels[0].size, pixel_count)
        else:
            unmasked = np.array([0]) if block.masked.all() else np.flatnonzero(~block.masked)
            indices = unmasked[_sample_indices(len(unmasked), pixel_count)]
        values = block.compute_measurements(indices)
        valid_count = int((~np.isnan(values)).any(axis=1).sum())
        total_valid_count += valid_count
        if valid_count or index < window_count:
            samples.append(values)
    return np.concatenate(samples)


def read_band_sample(band: SourceBand) -> np.ndarray:
    """Read a small deterministic sample of the valid stored values of `band`."""
    window_count, windows = plan_grid_windows(band.source.grid, band.source.tile_shape, 1)
    samples = []
    with SourceBandReader(band.source.grid) as reader:
        first_windows = list(itertools.islice(windows, window_count))
        if prefetch := reader.prepare_prefetch([band]):
            for window in first_windows:
                prefetch(window)
        for window in itertools.chain(first_windows, windows):
            values = reader.read([band], window).ravel()
            samples.append(values[_sample_indices(len(values), _SAMPLE_PIXEL_COUNT)])
            # In a zero-filled border, any band is indistinguishable from an alpha band.
            if len(samples) >= window_count and (not band.is_alpha or any(map(np.any, samples))):
                break
    values = np.concatenate(samples)
    return values[np.isfinite(values) & (values != band.stored_nodata)]
