"""The arg max of class scores, and its calibrated probability."""

from typing import Any

import numba
import numpy as np

from rsfeature.kernels.jit import kernel
from rsfeature.kernels.simd_float32 import LANES, exp, fma, if_equal, if_less, load_splat, read, splat, write


@numba.njit(forceinline=True)
def _compute_odds(gap: Any, tail: int) -> Any:
    """Return (1 + gap / tail) ** -tail, or exp(-gap) if `tail` is 0. Clamping avoids slow subnormals."""
    max_gap = splat(5000.0 if tail else 50.0)
    gap = if_less(max_gap, gap, max_gap, gap)
    if tail == 0:
        return exp(splat(0.0) - gap)
    power = base = fma(gap, splat(1 / tail), splat(1.0))
    for _ in range(tail - 1):
        power = power * base
    return splat(1.0) / power


@kernel
def compute_argmax_with_confidence(
    scores: np.ndarray,
    codes: np.ndarray,
    sharpness: float,
    tail: int,
    argmax: np.ndarray,
    confidence: np.ndarray,
) -> None:
    """Fill `argmax` and `confidence` from (class, pixel) `scores`.

    `codes` holds the `argmax` value of a missing pixel, then that of each class.
    """
    class_count, pixel_count = scores.shape
    for start in range(0, pixel_count, LANES):
        remaining = pixel_count - start
        max_score, code = read(scores, (0, start), remaining, 0.0, np.nan), load_splat(codes, (1,))
        for c in range(1, class_count):
            score = read(scores, (c, start), remaining, 0.0, np.nan)
            code = if_less(max_score, score, load_splat(codes, (c + 1,)), code)
            max_score = if_less(max_score, score, score, max_score)
        total = splat(0.0)
        for c in range(class_count):
            score = read(scores, (c, start), remaining, 0.0, np.nan)
            total = total + _compute_odds((max_score - score) * splat(sharpness), tail)
        write(argmax, (start,), remaining, if_equal(max_score, max_score, code, load_splat(codes, (0,))))
        write(confidence, (start,), remaining, splat(1.0) / total)
