"""The quadratic cost of each Gaussian component for a vector of reduced pixels, and its arg min.

`y` is the (vector, k, lane) buffer of reduced pixels, and `vector` is an index into its first axis.
"""

from typing import Any, NamedTuple

import numpy as np

from rsfeature.kernels.jit import kernel
from rsfeature.kernels.simd_float32 import fma, if_less, load, load_splat, splat, write


class QuadraticCosts(NamedTuple):
    """Component c has the cost `constants[c] + |factors[c] @ y + shifts[c]|²`. The lowest is selected."""

    factors: np.ndarray  # (component, r, k) float32, lower trapezoidal
    shifts: np.ndarray  # (component, r) float32
    constants: np.ndarray  # (component,) float32
    owners: np.ndarray  # (component,) class indices, non-decreasing
    codes: np.ndarray  # uint32 map value of each component, then of rejected pixels, then of missing pixels
    max_distance: float  # a pixel is rejected if the squared norm exceeds this for every component


@kernel(forceinline=True, _nrt=False)
def add_row_cost(cost: Any, costs: Any, component: int, i: int, y: Any, vector: int, length: int) -> Any:
    """Return `cost` plus the squared term of factor row `i` of `component`, which has `length` entries."""
    term = load_splat(costs.shifts, (component, i))
    for j in range(length):
        term = fma(load_splat(costs.factors, (component, i, j)), load(y, (vector, j, 0)), term)
    return fma(term, term, cost)


@kernel(forceinline=True, _nrt=False)
def _compute_cost(costs: Any, component: int, y: Any, vector: int, row_count: int, k: int) -> Any:
    """Compute the cost of `component`, two rows at a time. It equals `add_row_cost` applied to every row."""
    factors, shifts = costs.factors, costs.shifts
    cost = load_splat(costs.constants, (component,))
    if row_count % 2:
        cost = add_row_cost(cost, costs, component, 0, y, vector, k - row_count + 1)
    for i in range(row_count % 2, row_count, 2):
        upper, lower = load_splat(shifts, (component, i)), load_splat(shifts, (component, i + 1))
        length = k - row_count + i + 1  # of the upper row; the lower row has one more entry
        for j in range(length):
            value = load(y, (vector, j, 0))
            upper = fma(load_splat(factors, (component, i, j)), value, upper)
            lower = fma(load_splat(factors, (component, i + 1, j)), value, lower)
        lower = fma(load_splat(factors, (component, i + 1, length)), load(y, (vector, length, 0)), lower)
        cost = fma(lower, lower, fma(upper, upper, cost))
    return cost


@kernel(forceinline=True, _nrt=False)
def _select_min_cost_codes(costs: Any, y: Any, vector: int, k: int) -> Any:
    """Return the code of the lowest-cost component in each lane, for (k, k) factors."""
    min_cost, code = splat(np.inf), load_splat(costs.codes, (len(costs.constants) + 1,))
    for component in range(len(costs.constants)):
        cost = _compute_cost(costs, component, y, vector, k, k)
        code = if_less(cost, min_cost, load_splat(costs.codes, (component,)), code)
        min_cost = if_less(cost, min_cost, cost, min_cost)
    return code


@kernel(forceinline=True, _nrt=False)
def select_class_codes(costs: Any, y: Any, vector: int, scores: Any, row: int, column: int) -> Any:
    """Return the map value of each lane. Unless `scores` is empty, fill `scores[:, row, column:]` too."""
    component_count, can_reject = len(costs.constants), costs.max_distance < np.inf
    _, row_count, k = costs.factors.shape
    if row_count == k and not can_reject and not len(scores):
        # LLVM unrolls for a constant k, which saves 20%. The cast stops Numba from specialising on literals.
        if k == 2:
            return _select_min_cost_codes(costs, y, vector, np.intp(2))
        if k == 3:
            return _select_min_cost_codes(costs, y, vector, np.intp(3))
        if k == 4:
            return _select_min_cost_codes(costs, y, vector, np.intp(4))
        if k == 5:
            return _select_min_cost_codes(costs, y, vector, np.intp(5))
        if k == 6:
            return _select_min_cost_codes(costs, y, vector, np.intp(6))
    min_cost = min_distance = class_cost = splat(np.inf)
    code = load_splat(costs.codes, (component_count + 1,))
    for component in range(component_count):
        cost = _compute_cost(costs, component, y, vector, row_count, k)
        code = if_less(cost, min_cost, load_splat(costs.codes, (component,)), code)
        min_cost = if_less(cost, min_cost, cost, min_cost)
        if can_reject:
            distance = cost - load_splat(costs.constants, (component,))
            min_distance = if_less(distance, min_distance, distance, min_distance)
        if len(scores):
            class_index = costs.owners[component]
            is_same_class = component > 0 and costs.owners[component - 1] == class_index
            class_cost = if_less(class_cost, cost, class_cost, cost) if is_same_class else cost
            write(scores, (class_index, row, column), scores.shape[2] - column, splat(0.0) - class_cost)
    if can_reject:
        limit, rejected_code = splat(costs.max_distance), load_splat(costs.codes, (component_count,))
        code = if_less(min_cost, splat(np.inf), if_less(limit, min_distance, rejected_code, code), code)
    return code
