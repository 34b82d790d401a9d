"""The float64 vector type and the SIMD primitives of the bound and descent kernels."""

from numba import types

from rsfeature.kernels.simd import Vector, build_primitives

# With two registers per vector, four accumulators fit in the registers of any CPU.
_vector = Vector(types.float64, register_count=2, flags=("contract",))
LANES = _vector.lane_count
load, store, splat = build_primitives(_vector)
