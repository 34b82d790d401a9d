"""Spatial cross-validation: fit hyperparameters with one fold excluded, and score them on that fold."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rsfeature.block import Block
from rsfeature.classification.classifier import PixelClassifier
from rsfeature.reduction.compression import compress
from rsfeature.reduction.discriminants import compute_principal_components
from rsfeature.reduction.objective import Whitening
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.training.calibration import compute_pixel_losses
from rsfeature.training.hyperparameters import Hyperparameters
from rsfeature.training.model_selection import CandidateResult, ValidationSet
from rsfeature.training.screening import ScreenedTrainingSet

_MAX_ITERATIONS = 20
_MAX_MULTIPLY_ADDS = 4e8  # in one truncated descent
_MAX_HELD_OUT_PIXELS = 20_000
# The weight of the training loss. Held-out loss alone would sacrifice a class with few, dissimilar fields.
_TRAINING_WEIGHT = 0.2


class ApproximateProjector:
    """A fast approximation of `compress` on one set of statistics, for any k up to `max_k`."""

    def __init__(self, stats: ClassStatistics, max_k: int) -> None:
        self.stats, self.whitening = stats, Whitening(stats)
        self.max_k = min(max_k, self.whitening.objective.n)

    def compute_matrix(self, parameters: Hyperparameters) -> np.ndarray:
        """Compute a projection that whitens the pooled covariance.

        A truncated descent from the LDA solution replaces the multi-start optimisation.
        """
        whitening, objective, method = self.whitening, self.whitening.objective, parameters.method
        m, n = objective.m, objective.n
        k = min(parameters.k, parameters.get_max_k(m, n))
        if method in ("none", "lda-per-class"):
            return whitening.matrix
        if method == "select":
            return self._selection_matrix[:k]
        rows = whitening.to_whitened_rows(self._components[:k]) if method == "pca" else objective.axes[:k]
        iteration_count = min(_MAX_ITERATIONS, int(_MAX_MULTIPLY_ADDS / (m * k * (m * k * k / 2 + n * n))))
        if method in ("bhattacharyya", "householder") and k < n and iteration_count:
            rows = objective.run_descent(rows, iteration_count, 1e-7)[0]
        return rows @ whitening.matrix

    def compute_bound(self, parameters: Hyperparameters) -> float:
        """Compute the Bhattacharyya bound of `compute_matrix(parameters)`."""
        rows = self.whitening.to_whitened_rows(self.compute_matrix(parameters))
        return float(np.exp(self.whitening.objective.compute_value_and_gradient(rows)[0]))

    @functools.cached_property
    def _selection_matrix(self) -> np.ndarray:
        return compress(self.stats, self.max_k, "select").matrix

    @functools.cached_property
    def _components(self) -> np.ndarray:
        return compute_principal_components(self.stats)


@dataclass(frozen=True, eq=False)
class FoldModel:
    """A classifier fitted with one fold excluded. It lacks any class that occurs only in that fold."""

    classifier: PixelClassifier
    has_class: np.ndarray  # (class,) bool

    def compute_scores(self, values: np.ndarray) -> np.ndarray:
        """Compute the (class, y, x) scores of (band, y, x) `values`. Missing classes score lowest."""
        fitted_scores = self.classifier.compute_scores(Block.from_values(values))
        scores = np.repeat(fitted_scores.min(axis=0)[None] - np.float32(1e6), len(self.has_class), axis=0)
        scores[self.has_class] = fitted_scores
        return scores


@dataclass(frozen=True, eq=False)
class Trial(CandidateResult):
    """The cross-validation result of one set of hyperparameters, with its model for each fold."""

    hyperparameters: Hyperparameters
    models: dict[int, FoldModel]


class CrossValidator:
    """Fits and scores candidates on each fold. It scores only pixels whose class occurs in another fold."""

    def __init__(self, training_set: ScreenedTrainingSet) -> None:
        self.training_set, samples, class_count = training_set, training_set.samples, len(training_set.priors)
        folds, classes = np.transpose(list(training_set.data.moments))
        is_in_fold = np.zeros((folds.max() + 1, class_count), bool)
        is_in_fold[folds, classes] = True
        self.has_class = is_in_fold.sum(axis=0) - is_in_fold > 0  # (fold, class): occurs outside the fold
        is_usable = self.has_class & (self.has_class.sum(axis=1, keepdims=True) > 1)
        is_scored = is_usable[samples.folds, samples.classes]
        class_rows = [np.flatnonzero(is_scored & (samples.classes == index)) for index in range(class_count)]
        strides = [1 + len(rows) * class_count // (_MAX_HELD_OUT_PIXELS + 1) for rows in class_rows]
        rows = np.concatenate([rows[::stride] for rows, stride in zip(class_rows, strides, strict=True)])
        rows = rows[np.argsort(samples.folds[rows], kind="stable")]
        self.validation_set = ValidationSet(samples.classes[rows], samples.folds[rows], training_set.priors)
        self.values_by_fold = {
            int(fold): np.ascontiguousarray(samples.values[rows[samples.folds[rows] == fold]].T[:, None])
            for fold in np.unique(self.validation_set.folds)
        }

    def compute_scores(self, models: dict[int, FoldModel]) -> np.ndarray:
        """Compute the (class, pixel) scores of `validation_set`, using `models[fold]` for each fold."""
        scores = [models[fold].compute_scores(values)[:, 0] for fold, values in self.values_by_fold.items()]
        return np.hstack(scores)

    def run_trials(self, candidates: Sequence[Hyperparameters]) -> list[Trial]:
        """Cross-validate `candidates`. Consecutive ones that differ only in method or k share statistics."""
        trials: list[Trial] = []
        for key, group in itertools.groupby(candidates, operator.attrgetter("subclasses", "shrinkage")):
            models: dict[Hyperparameters, dict[int, FoldModel]] = {parameters: {} for parameters in group}
            for fold in self.values_by_fold:
                stats = self.training_set.estimate_statistics(*key, excluded_fold=fold)
                projector = ApproximateProjector(stats, max(parameters.k for parameters in models))
                for parameters, fold_models in models.items():
                    classifier = parameters.build_classifier(stats, projector.compute_matrix(parameters))
                    fold_models[fold] = FoldModel(classifier, self.has_class[fold])
            trials += itertools.starmap(self._evaluate_models, models.items())
        return trials

    def _evaluate_models(self, parameters: Hyperparameters, models: dict[int, FoldModel]) -> Trial:
        """Score each fold with its own model, and with the previous fold's, which was trained on it."""
        folds, held_out_scores = list(models), self.compute_scores(models)
        training_scores = self.compute_scores({fold: models[folds[i - 1]] for i, fold in enumerate(folds)})
        losses = (1 - _TRAINING_WEIGHT) * compute_pixel_losses(held_out_scores, self.validation_set)
        losses += _TRAINING_WEIGHT * compute_pixel_losses(training_scores, self.validation_set)
        complexity = math.log2(parameters.k * parameters.subclasses)
        return Trial(held_out_scores.argmax(axis=0), losses, complexity, parameters, models)
