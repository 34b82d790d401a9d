"""Model selection: compare candidates by their cross-validation loss, with a margin of one standard error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

_MAX_COMPLEXITY_PENALTY = 0.001  # loss per doubling of the model size
_LOSS_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class CandidateResult:
    """The result of one candidate on a `ValidationSet`."""

    predictions: np.ndarray  # (pixel,) class indices
    losses: np.ndarray  # (pixel,)
    complexity: float  # log2 of the model size


@dataclass(frozen=True, eq=False)
class ValidationSet:
    """The true class and the fold of each held-out pixel, and the class priors."""

    classes: np.ndarray
    folds: np.ndarray
    priors: np.ndarray

    @property
    def has_enough_samples(self) -> bool:
        """Whether there are at least 10 pixels, 2 classes and 2 folds."""
        return len(self.classes) >= 10 and np.ptp(self.classes) > 0 and np.ptp(self.folds) > 0

    def compute_weights(self, class_weights: np.ndarray) -> np.ndarray:
        """Compute pixel weights that sum to 1, with each class's total proportional to `class_weights`."""
        weights = class_weights[self.classes] / np.bincount(self.classes)[self.classes]
        return weights / weights.sum()

    def compute_error(self, predictions: np.ndarray) -> float:
        """Compute the mean per-class error of `predictions`."""
        return float(self.compute_weights(np.ones_like(self.priors)) @ (predictions != self.classes))

    def select_best_candidate[Result: CandidateResult](
        self, incumbent: Result, candidates: Sequence[Result], excluded_fold: int | None = None
    ) -> Result:
        """Return the result with the lowest penalised loss outside `excluded_fold`.

        A candidate must improve on `incumbent` by one standard error of the paired difference. Errors of
        neighbouring pixels are correlated, so the standard error is clustered by (fold, class).
        """
        weights = self.compute_weights(self.priors) * (self.folds != excluded_fold)
        weights /= weights.sum()
        clusters = self.folds.astype(int) * len(self.priors) + self.classes
        penalty = np.clip(0.03 * weights @ incumbent.losses, _LOSS_TOLERANCE / 10, _MAX_COMPLEXITY_PENALTY)

        def compute_cost(result: Result) -> float:
            differences = result.losses - incumbent.losses
            residuals = weights * (differences - weights @ differences)
            standard_error = np.linalg.norm(np.bincount(clusters, residuals))
            return weights @ result.losses + standard_error + penalty * result.complexity + _LOSS_TOLERANCE

        results = [incumbent, *candidates]
        costs = np.array([compute_cost(result) for result in results])
        return results[np.argmax(costs <= 1.001 * costs.min())]  # break ties by order, not by rounding error

    def predict_nested_folds(self, select: Callable[[int], CandidateResult]) -> np.ndarray:
        """Predict each fold with the candidate that `select` returns when that fold is excluded.

        This reduces selection bias.
        """
        predictions = np.empty_like(self.classes)
        for fold in np.unique(self.folds):
            predictions[self.folds == fold] = select(fold).predictions[self.folds == fold]
        return predictions
