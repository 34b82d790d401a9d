"""The inverse of TIFF's horizontal differencing, predictor 2."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from rsfeature.kernels.jit import kernel
from rsfeature.kernels.simd import INT32, build_element_pointer, cast_pointer

LANE_COUNT = 8


@intrinsic
def _accumulate_vectors(_: Any, rows: Any, index: Any, vector_count: Any) -> Any:
    """Replace `vector_count` (at least 1) vectors from `rows[index]` by their running sum."""

    def build_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def shuffle_lanes(vector: Any, lanes: list[int]) -> Any:
            """Select `lanes` of `vector`. Lane LANE_COUNT is zero."""
            return builder.shuffle_vector(vector, zeros, ir.VectorType(INT32, LANE_COUNT)(lanes))

        start = build_element_pointer(context, builder, signature, arguments)
        zeros = ir.VectorType(start.type.pointee, LANE_COUNT)(None)
        start, count, entry = cast_pointer(builder, start, zeros.type), arguments[2], builder.block
        loop, end = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        position, carry = builder.phi(count.type), builder.phi(zeros.type)
        pointer = builder.gep(start, [position])
        sums = builder.load(pointer, align=1)
        for shift in 1, 2, 4:
            sums = builder.add(sums, shuffle_lanes(sums, [LANE_COUNT] * shift + [*range(LANE_COUNT - shift)]))
        builder.store(builder.add(sums, carry), pointer, align=1)
        next_position = builder.add(position, count.type(1))
        position.add_incoming(count.type(0), entry)
        position.add_incoming(next_position, loop)
        carry.add_incoming(zeros, entry)
        carry.add_incoming(builder.add(carry, shuffle_lanes(sums, [LANE_COUNT - 1] * LANE_COUNT)), loop)
        builder.cbranch(builder.icmp_signed("<", next_position, count), loop, end)
        builder.position_at_end(end)

    return types.void(rows, index, vector_count), build_ir


@kernel(_nrt=False)
def _accumulate_rows(rows: np.ndarray, stride: int) -> None:
    row_count, value_count = rows.shape
    vector_count = value_count // LANE_COUNT if stride == 1 else 0
    for row in range(row_count):
        if vector_count:
            _accumulate_vectors(rows, (row, 0), vector_count)
        # Unsigned indices spare the test for a negative index.
        for index in range(max(vector_count * LANE_COUNT, stride), value_count):
            rows[row, np.uintp(index)] += rows[row, np.uintp(index - stride)]


def undo_differencing(pixels: np.ndarray) -> None:
    """Replace the contiguous (y, x, sample) `pixels` by their running sums along x, as unsigned integers."""
    _accumulate_rows(pixels.view(f"u{pixels.itemsize}").reshape(len(pixels), -1), pixels.shape[2])
