"""LLVM vectors as Numba types, with + - * /, load, store and splat.

LLVM does not keep the accumulators of scalar loops over run-time shapes in registers, so those loops are four
to five times slower. Indices are tuples, without wraparound or bounds checks. A vector spans the last axis.
"""

import math
import operator
import platform
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.cgutils import get_item_pointer  # array addressing has no public API
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


def _detect_register_bits() -> int:
    """Return the vector register width of the CPU that Numba compiles for."""
    features = numba.config.CPU_FEATURES
    if features is None and numba.config.ENABLE_AVX and platform.machine().lower() in ("x86_64", "amd64"):
        features = binding.get_host_cpu_features().flatten()
    names = (features or "").split(",")
    return 512 if "+avx512f" in names else 256 if "+avx" in names else 128


INT32 = ir.IntType(32)
_REGISTER_BITS = _detect_register_bits()
REGISTER_COUNT = 32 if _REGISTER_BITS == 512 or platform.machine().lower() in ("aarch64", "arm64") else 16


def allocate_aligned(*shape: int, dtype: type = np.float64) -> np.ndarray:
    """Allocate zeros that start on a 64-byte cache line, which avoids split loads and stores."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class Vector(types.Type):
    """A float32 or float64 vector of `register_count` registers. `flags` are LLVM fast-math flags."""

    def __init__(self, element_type: types.Float, register_count: int, flags: tuple[str, ...] = ()) -> None:
        self.element_type, self.flags = element_type, flags
        self.lane_count = register_count * _REGISTER_BITS // element_type.bitwidth
        super().__init__(f"{element_type}x{self.lane_count}")

    @property
    def llvm_type(self) -> ir.VectorType:
        element_type = ir.FloatType() if self.element_type == types.float32 else ir.DoubleType()
        return ir.VectorType(element_type, self.lane_count)

    def build_splat(self, builder: Any, scalar: Any) -> Any:
        """Emit IR that broadcasts `scalar`, of any LLVM type, to every lane."""
        undefined = ir.VectorType(scalar.type, self.lane_count)(ir.Undefined)
        vector = builder.insert_element(undefined, scalar, INT32(0))
        return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, self.lane_count)(None))


register_model(Vector)(lambda manager, vector: models.PrimitiveModel(manager, vector, vector.llvm_type))


def _register_operator(binary_operator: Any, instruction: str) -> None:
    type_callable(binary_operator)(lambda _: lambda a, b: a if isinstance(a, Vector) and a == b else None)

    @lower_builtin(binary_operator, Vector, Vector)
    def build_ir(context: Any, builder: Any, signature: Any, vectors: Any) -> Any:
        return getattr(builder, instruction)(*vectors, flags=signature.return_type.flags)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


def build_element_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the address of `array[index]`, where `array` and `index` are the first two `arguments`."""
    array_type, index_types = signature.args[:2]
    index = [
        context.cast(builder, builder.extract_value(arguments[1], axis), index_type, types.intp)
        for axis, index_type in enumerate(index_types)
    ]
    array = context.make_array(array_type)(context, builder, arguments[0])
    return get_item_pointer(context, builder, array_type, array, index, wraparound=False)


def cast_pointer(builder: Any, pointer: Any, pointee_type: ir.Type) -> Any:
    """Emit a cast of `pointer` to a pointer to `pointee_type`."""
    return builder.bitcast(pointer, pointee_type.as_pointer())


def build_primitives(vector: Vector) -> tuple[Any, Any, Any]:
    """Define `load(array, index)` and `store(array, index, value)` on contiguous memory, and `splat(x)`."""

    @intrinsic
    def load(typing_context: Any, array: Any, index: Any) -> Any:
        def build_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = build_element_pointer(context, builder, signature, arguments)
            return builder.load(cast_pointer(builder, pointer, vector.llvm_type), align=4)

        return vector(array, index), build_ir

    @intrinsic
    def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
        def build_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            pointer = build_element_pointer(context, builder, signature, arguments)
            builder.store(arguments[2], cast_pointer(builder, pointer, vector.llvm_type), align=4)

        return types.void(array, index, vector), build_ir

    @intrinsic
    def splat(typing_context: Any, scalar: Any) -> Any:
        signature = vector(vector.element_type)
        return signature, lambda context, builder, _, arguments: vector.build_splat(builder, arguments[0])

    return load, store, splat
