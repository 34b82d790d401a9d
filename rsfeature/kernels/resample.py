"""Resample (band, y, x) pixels at given centres: by nearest neighbour, or by the mean of a box.

A centre is a (row, column) position in the source, where a pixel spans from its index to the next.
"""

import math
from typing import Any

import numpy as np

from rsfeature.kernels.jit import kernel

_TOLERANCE = 1e-6  # in pixels; a position this close below a pixel edge counts as on it


@kernel
def interpolate_lattice(lattice: Any, spacing: int, top: int, left: int, centres: Any) -> None:
    """Fill the (y, x, 2) `centres`, from (`top`, `left`) on, bilinearly from a `lattice` of `spacing`."""
    line = np.empty(lattice.shape[1:])
    for y in range(centres.shape[0]):
        i, remainder = divmod(top + y, spacing)
        for j in range(len(line)):
            for axis in range(2):
                line[j, axis] = (
                    lattice[i, j, axis]
                    + (lattice[i + 1, j, axis] - lattice[i, j, axis]) * remainder / spacing
                )
        j, remainder = divmod(left, spacing)
        for x in range(centres.shape[1]):
            share = remainder * (1 / spacing)
            for axis in range(2):
                centres[y, x, axis] = line[j, axis] + (line[j + 1, axis] - line[j, axis]) * share
            j, remainder = (j + 1, 0) if remainder + 1 == spacing else (j, remainder + 1)


@kernel
def find_nearest_indices(centres: Any, top: int, left: int, height: int, width: int, indices: Any) -> None:
    """Fill the (y, x) `indices` into the flattened source window with that origin and size; -1 outside it."""
    for y in range(centres.shape[0]):
        for x in range(centres.shape[1]):
            row, column = centres[y, x, 0] + _TOLERANCE - top, centres[y, x, 1] + _TOLERANCE - left
            is_inside = 0 <= row < height and 0 <= column < width
            indices[y, x] = int(row) * width + int(column) if is_inside else -1


@kernel(forceinline=True)
def _clip_span(centre: float, size: float, origin: int, limit: int) -> tuple[float, float, int, int]:
    """Return the edges of a span relative to `origin`, and the range of its pixels below `limit`."""
    start, stop = centre - size / 2 - origin, centre + size / 2 - origin
    if not (stop > 0 and start < limit):  # also true for NaN
        return start, stop, 0, 0
    return start, stop, max(math.floor(start + _TOLERANCE), 0), min(math.ceil(stop - _TOLERANCE), limit)


@kernel
def average_boxes(
    pixels: Any, nodata: Any, masked: Any, origin: Any, centres: Any, box: Any, means: Any, is_masked: Any
) -> None:
    """Fill `means` with the area-weighted mean of the valid `pixels` in a `box` around each of `centres`.

    `pixels` and `masked` start at the (row, column) `origin`. A mean is NaN unless half of its box is valid,
    and `is_masked` unless half of its box is inside the source and unmasked.
    """
    band_count, height, width = pixels.shape
    min_area = box[0] * box[1] * (0.5 - _TOLERANCE)
    sums, missing_areas = np.empty(band_count), np.empty(band_count)
    for y in range(centres.shape[0]):
        for x in range(centres.shape[1]):
            top, bottom, first_row, row_stop = _clip_span(centres[y, x, 0], box[0], origin[0], height)
            left, right, first_column, column_stop = _clip_span(centres[y, x, 1], box[1], origin[1], width)
            area = 0.0
            for band in range(band_count):
                sums[band] = missing_areas[band] = 0
            for row in range(np.uintp(first_row), np.uintp(row_stop)):
                row_weight = min(bottom, row + 1) - max(top, row)
                for column in range(np.uintp(first_column), np.uintp(column_stop)):
                    if masked[row, column]:
                        continue
                    weight = row_weight * (min(right, column + 1) - max(left, column))
                    area += weight
                    for band in range(np.uintp(band_count)):
                        value = np.float64(pixels[band, row, column])
                        if value != nodata[band] and math.isfinite(value):
                            sums[band] += weight * value
                        else:
                            missing_areas[band] += weight
            is_masked[y, x] = area < min_area
            for band in range(band_count):
                valid_area = area - missing_areas[band]
                means[band, y, x] = sums[band] / valid_area if valid_area >= min_area else np.nan
