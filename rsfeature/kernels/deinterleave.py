"""Conversion from pixel-interleaved to band-sequential layout, several times as fast as GDAL's."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from rsfeature.kernels.jit import kernel
from rsfeature.kernels.simd import INT32, build_element_pointer, cast_pointer

BLOCK_BANDS, BLOCK_PIXELS = 4, 8  # shape of one in-register transpose
PIXELS_PER_RUN = 128  # fits in the L1 cache


@intrinsic
def _transpose_block(_: Any, source: Any, source_index: Any, target: Any, target_index: Any) -> Any:
    """Copy the (pixel, band) block at `source[source_index]` to (band, pixel) at `target[target_index]`."""

    def build_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def build_row_pointers(array_index: int, axis: int, row_count: int, length: int) -> list[Any]:
            array_types, values = signature.args[array_index:], arguments[array_index:]
            start = build_element_pointer(context, builder, types.void(*array_types), values)
            strides = context.make_array(array_types[0])(context, builder, values[0]).strides
            stride, row_type = builder.extract_value(strides, axis), ir.VectorType(start.type.pointee, length)
            start = cast_pointer(builder, start, ir.IntType(8))
            offsets = (builder.mul(stride, stride.type(row)) for row in range(row_count))
            return [cast_pointer(builder, builder.gep(start, [offset]), row_type) for offset in offsets]

        def shuffle_lanes(left: Any, right: Any, lanes: range) -> Any:
            return builder.shuffle_vector(left, right, ir.VectorType(INT32, len(lanes))(list(lanes)))

        vectors = [builder.load(row, align=1) for row in build_row_pointers(0, 1, BLOCK_PIXELS, BLOCK_BANDS)]
        while len(vectors) > 2:
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [shuffle_lanes(left, right, range(2 * left.type.count)) for left, right in pairs]
        for band, row in enumerate(build_row_pointers(2, 0, BLOCK_BANDS, BLOCK_PIXELS)):
            lanes = range(band, BLOCK_BANDS * BLOCK_PIXELS, BLOCK_BANDS)
            builder.store(shuffle_lanes(vectors[0], vectors[1], lanes), row, align=1)

    return types.void(source, source_index, target, target_index), build_ir


@kernel(_nrt=False)
def _copy_band_groups(source: np.ndarray, bands: np.ndarray, groups: np.ndarray, target: np.ndarray) -> None:
    height, width, _ = source.shape
    for row in range(height):
        for start in range(0, width, PIXELS_PER_RUN):
            stop = min(start + PIXELS_PER_RUN, width)
            for group in range(len(groups)):
                first, band_count = groups[group, 0], groups[group, 1]
                vector_stop = stop - (stop - start) % BLOCK_PIXELS if band_count == BLOCK_BANDS else start
                for column in range(start, vector_stop, BLOCK_PIXELS):
                    _transpose_block(source, (row, column, bands[first]), target, (first, row, column))
                for index in range(first, first + band_count):
                    for column in range(vector_stop, stop):
                        target[index, row, column] = source[row, column, bands[index]]


@functools.lru_cache(maxsize=16)
def _group_bands(bands: tuple[int, ...]) -> np.ndarray:
    """Group `bands` as rows of (first index, count): BLOCK_BANDS consecutive bands, or a single band.

    Groups of consecutive bands may overlap.
    """
    size = BLOCK_BANDS
    is_block = [bands[i : i + size] == tuple(range(band, band + size)) for i, band in enumerate(bands)]
    groups, done = [], 0
    while done < len(bands):
        blocks = ((start, size) for start in range(done, max(done - size, -1), -1) if is_block[start])
        groups.append(next(blocks, (done, 1)))
        done = sum(groups[-1])
    return np.array(groups)


def deinterleave_bands(source: np.ndarray, bands: Sequence[int], target: np.ndarray) -> None:
    """Copy `bands` of (y, x, band) `source` to (band, y, x) `target`.

    Both arrays must have the same dtype and a contiguous last axis.
    """
    source, target = (array.view(f"u{array.itemsize}") for array in (source, target))
    source.flags.writeable = False  # writable and read-only input then share one compiled signature
    _copy_band_groups(source, np.array(bands), _group_bands(tuple(bands)), target)
