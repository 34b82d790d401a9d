"""Sequential recognition: add reduced bands in order until the posterior of a class exceeds a threshold."""

import numpy as np

from rsfeature.kernels.costs import QuadraticCosts, add_row_cost
from rsfeature.kernels.jit import kernel
from rsfeature.kernels.simd_float32 import (
    LANES,
    any_less,
    exp,
    if_less,
    load,
    load_splat,
    read,
    splat,
    store,
    write,
)


@kernel(_nrt=False)
def classify_sequentially(
    reduced: np.ndarray,
    costs: QuadraticCosts,
    pending: np.ndarray,
    threshold: float,
    band_counts: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
    codes: np.ndarray,
    bands_used: np.ndarray,
) -> None:
    """Fill the flat arrays `codes` and `bands_used` from `reduced` (k, pixel).

    `pending[c, i]` is the part of `costs.constants[c]` that the bands after i contribute.
    `band_counts` is `arange(k + 1)` as uint32.
    """
    y, partial_costs = scratch
    k, pixel_count = reduced.shape
    m = len(costs.constants)
    zero, one = splat(0.0), splat(1.0)
    for start in range(0, pixel_count, LANES):
        code, band_count, active = load_splat(costs.codes, (m + 1,)), load_splat(band_counts, (0,)), one
        for i in range(k):
            store(y, (0, i, 0), read(reduced, (i, start), pixel_count - start, 0.0, np.nan))
            min_cost, best_code = splat(np.inf), code
            for c in range(m):
                previous_cost = load(partial_costs, (c, 0)) if i else load_splat(costs.constants, (c,))
                partial_cost = add_row_cost(previous_cost, costs, c, i, y, 0, i + 1)
                store(partial_costs, (c, 0), partial_cost)
                cost = partial_cost - load_splat(pending, (c, i))
                best_code = if_less(cost, min_cost, load_splat(costs.codes, (c,)), best_code)
                min_cost = if_less(cost, min_cost, cost, min_cost)
            active = if_less(min_cost, splat(np.inf), active, zero)
            code = if_less(zero, active, best_code, code)
            band_count = if_less(zero, active, load_splat(band_counts, (i + 1,)), band_count)
            total = class_odds = zero
            for c in range(m):
                odds = exp(min_cost - load(partial_costs, (c, 0)) + load_splat(pending, (c, i)))
                class_odds = if_less(class_odds, odds, odds, class_odds)
                if c + 1 == m or costs.owners[c + 1] != costs.owners[c]:
                    total, class_odds = total + class_odds, zero
            # The maximum posterior is 1 / total. Rounding must not stop a pixel early at a threshold of 1.
            if threshold < 1:
                active = if_less(total, splat(1 / threshold), zero, active)
            if not any_less(zero, active):
                break
        write(codes, (start,), pixel_count - start, code)
        write(bands_used, (start,), pixel_count - start, band_count)
