"""Spatial smoothing of class scores with a Markov random field."""

from dataclasses import dataclass, field

import numpy as np

from rsfeature.classification.posterior import Calibration
from rsfeature.errors import RsfeatureError
from rsfeature.kernels.mean_field import compute_unary_potentials, run_mean_field_iteration
from rsfeature.kernels.simd_float32 import LANES


@dataclass(frozen=True)
class Context:
    """A Potts model, solved by `rounds` mean-field iterations.

    Each iteration adds `strength` times a class's mean probability in a square window of `radius` to its
    unary potential. Probabilities do not propagate across missing pixels. A `radius` of 0 disables smoothing.
    """

    radius: int = 2
    strength: float = 6.0
    rounds: int = 2
    calibration: Calibration = field(default_factory=Calibration)  # of the smoothed scores

    def __post_init__(self) -> None:
        for name, minimum, maximum in ("radius", 0, 8), ("strength", 0, 30), ("rounds", 1, 8):
            if not minimum <= (value := getattr(self, name)) <= maximum:
                raise RsfeatureError(f"context.{name} must be in [{minimum}, {maximum}]; got {value}.")

    @property
    def halo(self) -> int:
        """The margin, in pixels, that a block needs for its interior to equal the whole-scene result."""
        return self.radius * self.rounds

    def smooth_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return smoothed (class, y, x) float32 `scores`. NaN pixels and those outside count as missing."""
        if not self.radius:
            return scores
        scores = np.ascontiguousarray(scores, np.float32)
        class_count, _, width = scores.shape
        window_size, padded_width = 2 * self.radius + 1, (-(-width // LANES) + 2) * LANES
        row_shape = class_count, padded_width
        shapes = (class_count, LANES), row_shape, (window_size, *row_shape), (window_size, padded_width)
        scratch, beliefs = tuple(np.zeros(shape, np.float32) for shape in shapes), np.empty_like(scores)
        compute_unary_potentials(scores, scratch[0], beliefs)
        for _ in range(self.rounds):
            run_mean_field_iteration(scores, self.strength / window_size**2, scratch, beliefs)
        return beliefs
