"""Distinguish measurements from class codes by a sample of a band's values."""

import itertools
from typing import Literal

import numpy as np
from rasterio.windows import Window

from rsfeature.raster.reader import SourceBandReader
from rsfeature.raster.source import SourceBand

type Content = Literal["continuous", "categorical", "constant"]

_WINDOW_SIZE = 128
_MIN_SAMPLE_SIZE = 256
# Integers are class codes if, for one of these pairs, they have at most that many distinct values, and at
# least that fraction of them equal their neighbour. A band that is upsampled sixfold has a fraction of 0.83.
_CATEGORICAL_LIMITS = (12, 0.0), (128, 0.7), (np.inf, 0.9)


def detect_content(band: SourceBand) -> Content:
    """Return the kind of values in `band`. It is "constant" if the sample has at most one valid value."""
    grid, samples, pixel_count = band.source.grid, [], 0
    height, width = (min(size, _WINDOW_SIZE) for size in grid.shape)
    tops, lefts = (
        dict.fromkeys(int(fraction * max(size - _WINDOW_SIZE, 0)) for fraction in (0.5, 0.15, 0.85))
        for size in grid.shape
    )
    with SourceBandReader(grid) as reader:
        for top, left in itertools.product(tops, lefts):
            pixels = reader.read([band], Window(left, top, width, height)).ravel()
            samples.append(_list_foreground_pairs(pixels, band.stored_nodata))
            pixel_count += len(pixels)
            if sum(map(len, samples)) >= _MIN_SAMPLE_SIZE:
                break
    values, neighbors = np.concatenate(samples).T
    if not len(values):
        return "constant"
    value_count, equal_fraction = len(np.unique(values)), (values == neighbors).mean()
    has_codes = any(value_count <= count and equal_fraction >= limit for count, limit in _CATEGORICAL_LIMITS)
    is_conclusive = 8 * value_count <= pixel_count  # a tiny raster has few values of any kind
    return "categorical" if has_codes and is_conclusive and not (values % 1).any() else "continuous"


def _list_foreground_pairs(pixels: np.ndarray, nodata: float) -> np.ndarray:
    """Return (value, next value) for the valid `pixels` other than their mode, which may be untagged fill."""
    pixels = pixels[np.isfinite(pixels) & (pixels != nodata)]
    values, counts = np.unique(pixels, return_counts=True)
    pairs = np.column_stack([pixels, np.roll(pixels, -1)])
    return pairs[pixels != values[counts.argmax()]] if len(pixels) else pairs
