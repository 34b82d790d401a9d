"""Projection of a run of pixels from stored bands to reduced bands.

`x` is a (band, lane) buffer for one band group of one vector, and `y` is the (vector, k, lane) output.
"""

from typing import Any, NamedTuple

import numpy as np

from rsfeature.kernels.jit import kernel
from rsfeature.kernels.simd_float32 import (
    ACCUMULATOR_COUNT,
    LANES,
    allocate_registers,
    fma,
    load,
    load_splat,
    prefetch,
    read,
    store,
)

# Bands are read in groups along a run of pixels: hundreds of streams exceed the prefetcher and the cache.
BANDS_PER_GROUP = 16
VECTORS_PER_RUN = 1024 // LANES
PREFETCH_DISTANCE = 256  # pixels


class Projection(NamedTuple):
    """The affine map y = (stored - centre) @ matrix + offset."""

    matrix: np.ndarray  # (band, k rounded up to even) float32
    offset: np.ndarray  # (k rounded up to even,) float32
    centre: np.ndarray  # (band,), in a float dtype that can represent every stored value
    nodata: np.ndarray  # (band,), in the same dtype


@kernel(forceinline=True, _nrt=False)
def get_vector_column(start: int, vector: int, width: int) -> int:
    """Return the first column of `vector`. The last in a row overlaps the previous, so loads are full."""
    return max(min(start + vector * LANES, width - LANES), 0)


@kernel(forceinline=True, _nrt=False)
def _add_band_group(pixels: Any, position: Any, projection: Any, x: Any, y: Any, row_count: int) -> None:
    """Accumulate one band group into the first `row_count` rows of `y`, and keep it in `x` for other rows."""
    matrix, offset, centre, nodata = projection
    first_band, band_count, vector, row, column = position
    width, ahead = pixels.shape[2], column + PREFETCH_DISTANCE
    prefetch_row, prefetch_column = (row, ahead) if ahead < width else (row + 1, ahead - width)
    sums = allocate_registers()
    for i in range(row_count):
        store(sums, (i, 0), load(y, (vector, i, 0)) if first_band else load_splat(offset, (i,)))
    for j in range(band_count):
        band = np.uintp(first_band + j)  # unsigned, so that Numba omits the negative-index check
        prefetch(pixels, (band, prefetch_row, prefetch_column))
        value = read(pixels, (band, row, column), LANES, centre[band], nodata[band])
        if row_count < len(offset):
            store(x, (j, 0), value)
        for i in range(row_count):
            store(sums, (i, 0), fma(load_splat(matrix, (band, i)), value, load(sums, (i, 0))))
    for i in range(row_count):
        store(y, (vector, i, 0), load(sums, (i, 0)))


@kernel(forceinline=True, _nrt=False)
def project_pixels(
    pixels: Any, row: int, start: int, vector_count: int, projection: Any, x: Any, y: Any
) -> None:
    """Fill `y` from `pixels[:, row, start:]`. Rows must be contiguous and at least LANES long."""
    matrix, offset = projection.matrix, projection.offset
    row_count = min(len(offset), ACCUMULATOR_COUNT)
    for first_band in range(0, len(pixels), BANDS_PER_GROUP):
        band_count = min(BANDS_PER_GROUP, len(pixels) - first_band)
        for vector in range(vector_count):
            position = first_band, band_count, vector, row, get_vector_column(start, vector, pixels.shape[2])
            # Numba specialises on each literal, and LLVM then unrolls the loops over rows.
            if row_count == 6:
                _add_band_group(pixels, position, projection, x, y, 6)
            elif row_count == 4:
                _add_band_group(pixels, position, projection, x, y, 4)
            else:
                _add_band_group(pixels, position, projection, x, y, 2)
            for i in range(row_count, len(offset), 2):
                if first_band:
                    upper, lower = load(y, (vector, i, 0)), load(y, (vector, i + 1, 0))
                else:
                    upper, lower = load_splat(offset, (i,)), load_splat(offset, (i + 1,))
                for j in range(band_count):
                    value = load(x, (j, 0))
                    upper = fma(load_splat(matrix, (first_band + j, i)), value, upper)
                    lower = fma(load_splat(matrix, (first_band + j, i + 1)), value, lower)
                store(y, (vector, i, 0), upper)
                store(y, (vector, i + 1, 0), lower)
