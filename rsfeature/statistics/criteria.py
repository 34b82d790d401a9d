"""Separability criteria, as functions of the divergence J or the Chernoff distance C of a class pair."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

import numpy as np
lazy from scipy.special import log_ndtr

from rsfeature.options import Criterion, Summary, validate_choice, validate_option
from rsfeature.statistics.gaussians import ClassStatistics

type Transform = Callable[[np.ndarray], np.ndarray]

# Criteria without an entry in a table use the identity.
_DISTANCE_TO_MERIT: dict[Criterion, Transform] = {
    "transformed-divergence": lambda divergence: divergence / 8,
    "pair-error": lambda divergence: -log_ndtr(-np.sqrt(np.maximum(divergence, 0)) / 2),
}
_MERIT_TO_SCORE: dict[Criterion, Transform] = {
    "transformed-divergence": lambda merit: -2 * np.expm1(-merit),
    "jeffries-matusita": lambda merit: -2 * np.expm1(-merit),
    "pair-error": lambda merit: np.exp(-merit),
    "bound": lambda merit: np.exp(-merit),
}


@dataclass(frozen=True)
class SeparabilityMeasure:
    """A `criterion` and its `summary` over class pairs.

    Searches compare merits (figures of merit), which increase with separation and remain distinct where the
    reported scores saturate at 2 or 0.
    """

    criterion: Criterion
    summary: Summary = "expected"
    exponent: float | str = 0.5  # Chernoff's λ, or "best"

    def __post_init__(self) -> None:
        validate_choice("criterion", self.criterion, get_args(Criterion))
        validate_choice("summary", self.summary, get_args(Summary))
        is_supported = self.exponent == 0.5 or self.criterion == "chernoff"
        validate_option("exponent", self.exponent, is_supported, "it only with `--criterion chernoff`")
        is_valid = self.exponent == "best" if isinstance(self.exponent, str) else 0 < self.exponent < 1
        validate_option("exponent", self.exponent, is_valid, "a number between 0 and 1, or 'best'")

    @property
    def uses_divergence(self) -> bool:
        """Whether the pair distance is J rather than C."""
        return self.criterion in ("divergence", "transformed-divergence", "pair-error")

    def list_pairs(self, stats: ClassStatistics) -> tuple[np.ndarray, np.ndarray]:
        """Return the class indices (i, j) of the pairs, in both orders if the distance is asymmetric."""
        i, j = stats.pairs
        return (i, j) if self.exponent in (0.5, "best") else (np.r_[i, j], np.r_[j, i])

    def compute_pair_weights(self, stats: ClassStatistics) -> np.ndarray:
        """Return the weight of each pair of `list_pairs` in the expected value."""
        i, j = self.list_pairs(stats)
        products = stats.priors[i] * stats.priors[j]
        if self.criterion == "bound":
            return np.sqrt(products)
        if self.criterion not in _MERIT_TO_SCORE:
            return products * (2 * len(stats.pairs[0]) / len(i))  # the sum runs over ordered pairs
        return products / products.sum()

    def compute_pair_merits(self, distances: np.ndarray) -> np.ndarray:
        """Convert pair `distances` to merits, element-wise."""
        return _DISTANCE_TO_MERIT.get(self.criterion, np.asarray)(distances)

    def compute_merit(self, distances: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Summarise (pair, ...) `distances` over the pairs, with (pair,) `weights`."""
        merits = self.compute_pair_merits(distances)
        if self.summary == "minimum":
            return merits.min(axis=0)
        if self.criterion not in _MERIT_TO_SCORE:
            return weights @ merits
        min_merit = merits.min(axis=0)
        return min_merit - np.log(weights @ np.exp(min_merit - merits))

    def to_score(self, merit: np.ndarray) -> np.ndarray:
        """Convert `merit` to the reported scale of the criterion."""
        return _MERIT_TO_SCORE.get(self.criterion, np.asarray)(merit)
