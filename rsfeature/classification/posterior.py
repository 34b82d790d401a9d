"""Calibrated class probabilities from class scores."""

import math
from dataclasses import dataclass

import numpy as np

from rsfeature.errors import RsfeatureError
from rsfeature.kernels.posterior import compute_argmax_with_confidence


@dataclass(frozen=True)
class Calibration:
    """The mapping from scores to probabilities. The default is the Gaussian posterior.

    A class that scores d below the maximum has relative odds (1 + sharpness · d / tail) ** -tail, since real
    classes have heavier tails than Gaussians. A `tail` of 0 selects the Gaussian odds, exp(-sharpness · d).
    """

    sharpness: float = 1.0
    tail: int = 0

    def __post_init__(self) -> None:
        if not (0 < self.sharpness < math.inf and 0 <= self.tail <= 8):
            raise RsfeatureError(f"sharpness must be finite and positive, and tail in [0, 8]; got {self}.")

    def compute_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Convert (class, ...) `scores` to probabilities of the same shape."""
        gaps = (scores.max(axis=0) - scores) * self.sharpness
        # Without AVX-512, NumPy's log1p is several times slower than its log.
        odds = np.exp(-self.tail * np.log(1 + gaps / self.tail) if self.tail else -gaps)
        return odds / odds.sum(axis=0)


def predict_with_confidence(scores: np.ndarray, calibration: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """Return the int16 arg max of (class, ...) `scores` and its probability; -1 and NaN at missing pixels."""
    argmax, confidence = np.empty(scores.shape[1:], np.int16), np.empty(scores.shape[1:], np.float32)
    scores = np.ascontiguousarray(scores, np.float32).reshape(len(scores), -1)
    codes, outputs = np.arange(-1, len(scores), dtype=np.int32), (argmax.ravel(), confidence.ravel())
    compute_argmax_with_confidence(scores, codes, float(calibration.sharpness), calibration.tail, *outputs)
    return argmax, confidence
