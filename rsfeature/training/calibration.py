"""Confidence calibration, and the per-pixel loss that model selection minimises."""

import functools
from collections.abc import Callable

import numpy as np

from rsfeature.classification.posterior import Calibration, predict_with_confidence
from rsfeature.training.model_selection import ValidationSet
from rsfeature.training.screening import ScreenedTrainingSet

_TAILS = (0, 8, 5, 3, 2, 1)
_MAX_PIXEL_COUNT = 40_000  # enough to fit two parameters
_FIELD_AREA_RATIO = 4  # the typical area of the fields that contain labels, divided by the labelled area


def fit_calibration(
    held_out_scores: np.ndarray,
    training_scores: np.ndarray,
    validation_set: ValidationSet,
    training_set: ScreenedTrainingSet,
    max_training_weight: float = 0.8,
) -> Calibration:
    """Fit the calibration that minimises the weighted Brier score of the predicted class's confidence.

    Both arrays are (class, pixel) scores of `validation_set`: `held_out_scores` from the fold models, and
    `training_scores` from the final model. A map is more accurate in fields that contain training pixels, so
    `training_scores` are weighted by those fields' fraction of the scenes, up to `max_training_weight`.
    """
    training_weight = min(_FIELD_AREA_RATIO * training_set.data.labelled_fraction, max_training_weight)
    stride = len(validation_set.classes) // _MAX_PIXEL_COUNT + 1
    classes = validation_set.classes[::stride]
    subset = ValidationSet(classes, validation_set.folds[::stride], validation_set.priors)
    pixel_weights = subset.compute_weights(training_set.class_statistics.counts)
    weights = np.outer([1 - training_weight, training_weight], pixel_weights)
    scores = np.stack([held_out_scores[:, ::stride], training_scores[:, ::stride]], axis=1)

    def compute_brier_score(calibration: Calibration) -> float:
        predictions, confidence = predict_with_confidence(scores, calibration)
        return float(np.vdot(weights, (confidence - (predictions == classes)) ** 2))

    steps = (2, 1, 0.5, 0.25, 0.125)
    fits = [_fit_sharpness(compute_brier_score, tail, steps, len(classes)) for tail in _TAILS]
    return min(fits, key=lambda fit: round(fit[0], 6))[1]


def compute_pixel_losses(scores: np.ndarray, validation_set: ValidationSet) -> np.ndarray:
    """Average each pixel's 0-1 loss with its Brier score, which has less variance, at the best sharpness."""
    classes, weights = validation_set.classes, validation_set.compute_weights(validation_set.priors)

    @functools.cache
    def compute_losses(calibration: Calibration) -> np.ndarray:
        residuals = calibration.compute_probabilities(scores)
        residuals[classes, np.arange(len(classes))] -= 1
        return np.einsum("cp,cp->p", residuals, residuals) / 2

    _, best = _fit_sharpness(lambda trial: float(weights @ compute_losses(trial)), 5, (1, 0.5), len(weights))
    return (compute_losses(best).astype(float) + (scores.argmax(axis=0) != classes)) / 2


def _fit_sharpness(
    compute_loss: Callable[[Calibration], float], tail: int, steps: tuple[float, ...], pixel_count: int
) -> tuple[float, Calibration]:
    """Run a pattern search on log2(sharpness) with step sizes `steps`. Return the cost and the optimum."""

    @functools.cache
    def compute_cost(exponent: float) -> float:
        # The L2 penalty keeps the sharpness near 1 when few or no pixels are misclassified.
        return compute_loss(Calibration(2.0**exponent, tail)) + 0.02 * exponent**2 / pixel_count

    exponent = 0.0
    for step in steps:
        while (best := min(exponent, exponent - step, exponent + step, key=compute_cost)) != exponent:
            exponent = best
    return compute_cost(exponent), Calibration(2.0**exponent, tail)
