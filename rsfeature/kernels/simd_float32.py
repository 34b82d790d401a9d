"""The float32 vector type and the SIMD primitives of the pixel kernels."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from rsfeature.kernels.simd import (
    INT32,
    REGISTER_COUNT,
    Vector,
    build_element_pointer,
    build_primitives,
    cast_pointer,
)

# With four registers per vector, two independent accumulators hide the latency of a multiply-add.
_vector = Vector(types.float32, register_count=4)
LANES = _vector.lane_count
load, store, splat = build_primitives(_vector)
ACCUMULATOR_COUNT = REGISTER_COUNT // 4 - 2  # vectors that fit in registers beside an operand and scalars

_BYTE, _FLOAT_VECTOR, _INTEGER_VECTOR = ir.IntType(8), _vector.llvm_type, ir.VectorType(INT32, LANES)


def _call_llvm_intrinsic(builder: Any, name: str, return_type: ir.Type, *arguments: Any) -> Any:
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=function_type), arguments)


def _allocate_stack(builder: Any, value_type: ir.Type, count: int | None = None) -> Any:
    """Emit an alloca of `count` values in the entry block, where LLVM can promote it. The first is zeroed."""
    with builder.goto_entry_block():
        pointer = builder.alloca(value_type, count)
        builder.store(value_type(None), pointer)
    return pointer


def _copy_if_partial(builder: Any, is_full: Any, target: Any, source: Any, count: Any, dtype: Any) -> None:
    """Emit a copy of `count` elements of `dtype` from `source` to `target`, to run unless `is_full`."""
    with builder.if_then(builder.not_(is_full), likely=False):
        pointers = [cast_pointer(builder, pointer, _BYTE) for pointer in (target, source)]
        operands = *pointers, builder.mul(count, count.type(dtype.bitwidth // 8)), ir.IntType(1)(0)
        _call_llvm_intrinsic(builder, f"llvm.memcpy.p0.p0.{count.type}", ir.VoidType(), *operands)


def _define_lanewise(build_ir: Callable[..., Any], operand_count: int) -> tuple[Any, Any]:
    """Return the signature and code generator of an intrinsic that is `build_ir(builder, *vectors)`."""
    return _vector(*[_vector] * operand_count), lambda _, builder, __, vectors: build_ir(builder, *vectors)


def _define_select(comparison: str) -> tuple[Any, Any]:
    """Return the signature and code generator of a lane-wise select on an ordered `comparison`."""

    def build_ir(builder: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, a, b), if_true, if_false)

    return _define_lanewise(build_ir, 4)


@intrinsic
def allocate_registers(typing_context: Any) -> Any:
    """Allocate an (ACCUMULATOR_COUNT, LANES) stack array. It stays in registers if indices are constants."""
    array_type = types.Array(types.float32, 2, "C")

    def build_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, intp = context.make_array(array_type)(context, builder), context.get_value_type(types.intp)
        memory = _allocate_stack(builder, ir.ArrayType(_FLOAT_VECTOR, ACCUMULATOR_COUNT))
        shape, strides = [intp(ACCUMULATOR_COUNT), intp(LANES)], [intp(4 * LANES), intp(4)]
        data = builder.bitcast(memory, array.data.type)
        context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=intp(4), meminfo=None)
        return array._getvalue()

    return array_type(), build_ir


@intrinsic
def load_splat(typing_context: Any, array: Any, index: Any) -> Any:
    """Broadcast `array[index]` to every lane. A 32-bit integer keeps its bit pattern, for `write`."""

    def build_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = builder.load(build_element_pointer(context, builder, signature, arguments))
        return builder.bitcast(_vector.build_splat(builder, element), _FLOAT_VECTOR)

    return _vector(array, index), build_ir


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Prefetch the cache lines of the vector at `array[index]`. An out-of-bounds `index` is safe."""

    def build_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = cast_pointer(builder, build_element_pointer(context, builder, signature, arguments), _BYTE)
        for offset in range(0, LANES * array.dtype.bitwidth // 8, 64):
            operands = builder.gep(start, [INT32(offset)]), INT32(0), INT32(3), INT32(1)  # read, L1, data
            _call_llvm_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), *operands)

    return types.void(array, index), build_ir


@intrinsic
def read(typing_context: Any, array: Any, index: Any, count: Any, centre: Any, nodata: Any) -> Any:
    """Load up to `count` contiguous values of any dtype, subtract `centre`, and replace `nodata` by NaN."""
    dtype = array.dtype
    # Wide dtypes are compared and centred in float64, since rounding to float32 would merge distinct values.
    exact_dtype = types.float32 if dtype.bitwidth <= 16 or dtype == types.float32 else types.float64

    def build_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count, centre, nodata = arguments[2:]
        source = build_element_pointer(context, builder, signature, arguments)
        element_type = context.get_data_type(dtype)
        buffer = _allocate_stack(builder, element_type, LANES)
        is_full = builder.icmp_signed(">=", count, count.type(LANES))
        _copy_if_partial(builder, is_full, buffer, source, count, dtype)
        source = builder.select(is_full, source, buffer)
        values = builder.load(cast_pointer(builder, source, ir.VectorType(element_type, LANES)), align=1)
        if isinstance(dtype, types.Integer):
            exact_type = ir.VectorType(context.get_value_type(exact_dtype), LANES)
            values = (builder.sitofp if dtype.signed else builder.uitofp)(values, exact_type)
        centred = builder.fsub(values, _vector.build_splat(builder, centre))
        centred = centred if exact_dtype == types.float32 else builder.fptrunc(centred, _FLOAT_VECTOR)
        result = _allocate_stack(builder, _FLOAT_VECTOR)
        builder.store(centred, result)
        with builder.if_then(builder.fcmp_ordered("ord", nodata, nodata)):
            is_missing = builder.fcmp_ordered("==", values, _vector.build_splat(builder, nodata))
            builder.store(builder.select(is_missing, _FLOAT_VECTOR(float("nan")), centred), result)
        return builder.load(result)

    return _vector(array, index, types.intp, exact_dtype, exact_dtype), build_ir


@intrinsic
def write(typing_context: Any, array: Any, index: Any, count: Any, value: Any) -> Any:
    """Store up to `count` lanes contiguously: as float32, or as the integers that `load_splat` loaded."""

    def build_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        count, lanes = arguments[2:]
        target = build_element_pointer(context, builder, signature, arguments)
        element_type = context.get_data_type(array.dtype)
        if isinstance(array.dtype, types.Integer):
            lanes = builder.trunc(builder.bitcast(lanes, _INTEGER_VECTOR), ir.VectorType(element_type, LANES))
        buffer = _allocate_stack(builder, element_type, LANES)
        is_full = builder.icmp_signed(">=", count, count.type(LANES))
        pointer = cast_pointer(builder, builder.select(is_full, target, buffer), lanes.type)
        builder.store(lanes, pointer, align=1)
        _copy_if_partial(builder, is_full, target, buffer, count, array.dtype)

    return types.void(array, index, types.intp, _vector), build_ir


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute a * b + c, fused where the CPU supports it."""

    def build_ir(builder: Any, *vectors: Any) -> Any:
        return _call_llvm_intrinsic(builder, f"llvm.fmuladd.v{LANES}f32", _FLOAT_VECTOR, *vectors)

    return _define_lanewise(build_ir, 3)


@intrinsic
def if_less(typing_context: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    """Select `if_true` in lanes with a < b, and `if_false` in the others, including those with NaN."""
    return _define_select("<")


@intrinsic
def if_equal(typing_context: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    """Select `if_true` in lanes with a == b, and `if_false` in the others, including those with NaN."""
    return _define_select("==")


@intrinsic
def any_less(typing_context: Any, a: Any, b: Any) -> Any:
    """Return whether a < b in any lane."""

    def build_ir(context: Any, builder: Any, signature: Any, vectors: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *vectors), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_vector, _vector), build_ir


@intrinsic
def _shift_to_exponent(typing_context: Any, value: Any) -> Any:
    """Shift the low bits of every lane into the float32 exponent field."""

    def build_ir(builder: Any, value: Any) -> Any:
        bits = builder.shl(builder.bitcast(value, _INTEGER_VECTOR), _vector.build_splat(builder, INT32(23)))
        return builder.bitcast(bits, _FLOAT_VECTOR)

    return _define_lanewise(build_ir, 1)


@numba.njit(forceinline=True)
def exp(x: Any) -> Any:
    """Approximate eˣ for x ≤ 88, with a relative error below 1e-5. Results exceed 1e-38; NaN propagates."""
    power = if_less(x, splat(-87.0), splat(-87.0), x) * splat(1.4426950408889634)
    # Adding 1.5 * 2**23 rounds to an integer and leaves it, plus the exponent bias, in the low mantissa bits.
    magic = splat(12582912.0 + 127.0)
    shifted = power + magic
    r = (power - (shifted - magic)) * splat(0.6931471805599453)  # x = round(power) ln 2 + r
    series = fma(fma(fma(splat(1 / 120), r, splat(1 / 24)), r, splat(1 / 6)), r, splat(0.5))
    return fma(fma(series, r, splat(1.0)), r, splat(1.0)) * _shift_to_exponent(shifted)
