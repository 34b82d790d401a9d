"""Mean-field iterations of a Potts model, streamed row by row.

Sums have a fixed order and window, so the result for a pixel does not depend on the position of its block.
`buffer` is (class, lane) scratch memory for one vector of each class.
"""

from typing import Any

import numba
import numpy as np

from rsfeature.kernels.jit import kernel
from rsfeature.kernels.simd_float32 import LANES, exp, fma, if_equal, if_less, load, read, splat, store, write

_UNARY_SCALE = 0.35  # Gaussian log-likelihood ratios are about three times too large
_MAX_UNARY = 24.0  # upper limit of the unary potential


@numba.njit(forceinline=True)
def _load_scores(scores: np.ndarray, y: int, x: int, buffer: np.ndarray) -> Any:
    """Copy the vectors at `scores[:, y, x]` to `buffer`, and return their maximum over classes."""
    max_score = splat(-np.inf)
    for c in range(len(scores)):
        score = read(scores, (c, y, x), scores.shape[2] - x, 0.0, np.nan)
        store(buffer, (c, 0), score)
        max_score = if_less(score, max_score, max_score, score)
    return max_score


@numba.njit(forceinline=True)
def _compute_unary(gap: Any) -> Any:
    """Return the unary potential of a class that scores `gap` below the maximum."""
    return splat(_MAX_UNARY**2) / fma(gap, splat(_UNARY_SCALE), splat(_MAX_UNARY))


@kernel
def compute_unary_potentials(scores: np.ndarray, buffer: np.ndarray, beliefs: np.ndarray) -> None:
    """Fill `beliefs` with the scaled and bounded (class, y, x) `scores`."""
    class_count, height, width = scores.shape
    for y in range(height):
        for x in range(0, width, LANES):
            max_score = _load_scores(scores, y, x, buffer)
            for c in range(class_count):
                write(beliefs, (c, y, x), width - x, _compute_unary(max_score - load(buffer, (c, 0))))


@kernel
def _compute_softmax(
    beliefs: np.ndarray, y: int, buffer: np.ndarray, q: np.ndarray, valid: np.ndarray
) -> None:
    """Write the class probabilities of row `y` to `q`, and 1 to `valid`; 0 at missing pixels and margins."""
    class_count, _, width = beliefs.shape
    zero = splat(0.0)
    for x in range(0, width, LANES):
        max_belief, total = _load_scores(beliefs, y, x, buffer), zero
        for c in range(class_count):
            odds = exp(load(buffer, (c, 0)) - max_belief)
            store(buffer, (c, 0), odds)
            total = total + odds
        scale = splat(1.0) / total
        for c in range(class_count):
            store(q, (c, LANES + x), if_equal(total, total, load(buffer, (c, 0)) * scale, zero))
        store(valid, (LANES + x,), if_equal(total, total, splat(1.0), zero))
    store(valid, (LANES + width,), zero)
    for c in range(class_count):
        store(q, (c, LANES + width), zero)


@kernel
def _sum_row_window(q: np.ndarray, valid: np.ndarray, radius: int, sums: np.ndarray) -> None:
    """Sum `q` within `radius` along a row. Summing inwards lets a missing pixel zero all terms beyond it."""
    for c in range(len(q)):
        for x in range(LANES, len(valid) - LANES, LANES):
            left = right = splat(0.0)
            for offset in range(radius, 0, -1):
                left = fma(left, load(valid, (x - offset,)), load(q, (c, x - offset)))
                right = fma(right, load(valid, (x + offset,)), load(q, (c, x + offset)))
            store(sums, (c, x), fma(left + right, load(valid, (x,)), load(q, (c, x))))


@kernel
def run_mean_field_iteration(
    scores: np.ndarray, weight: float, scratch: tuple[np.ndarray, ...], beliefs: np.ndarray
) -> None:
    """Update `beliefs` in place to the unary potential plus `weight` times the window sum of probabilities.

    `scratch` is (buffer, y_probabilities, sums, valid). The second holds the probabilities of one row y. The
    last two are ring buffers with one slot per window row. Their rows have a one-vector margin at each end.
    """
    buffer, y_probabilities, sums, valid = scratch
    class_count, height, width = scores.shape
    window_size = len(sums)
    radius = window_size // 2
    slots = np.empty(window_size, np.int64)
    sums.fill(0)
    valid.fill(0)
    for y in range(-radius, height):
        for offset in range(window_size):
            slots[offset] = (y + radius + offset) % window_size
        newest = slots[-1]
        if y + radius < height:
            _compute_softmax(beliefs, y + radius, buffer, y_probabilities, valid[newest])
            _sum_row_window(y_probabilities, valid[newest], radius, sums[newest])
        else:
            sums[newest].fill(0)
            valid[newest].fill(0)
        for x in range(0, width if y >= 0 else 0, LANES):
            max_score, column = _load_scores(scores, y, x, buffer), LANES + x
            for c in range(class_count):
                above = below = splat(0.0)
                for offset in range(radius):
                    upper, lower = slots[offset], slots[window_size - 1 - offset]
                    above = fma(above, load(valid, (upper, column)), load(sums, (upper, c, column)))
                    below = fma(below, load(valid, (lower, column)), load(sums, (lower, c, column)))
                window_sum = above + below + load(sums, (slots[radius], c, column))
                belief = fma(window_sum, splat(weight), _compute_unary(max_score - load(buffer, (c, 0))))
                write(beliefs, (c, y, x), width - x, belief)
