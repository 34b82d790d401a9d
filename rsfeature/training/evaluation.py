"""Evaluate the selected model by cross-validation: its accuracy, calibration and context."""

from dataclasses import replace

import numpy as np

from rsfeature.classification.classifier import PixelClassifier
from rsfeature.classification.context import Context
from rsfeature.formatting import format_grouped_names
from rsfeature.model.validation import Candidate, Validation
from rsfeature.options import Method
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.training.calibration import fit_calibration
from rsfeature.training.context_tuning import ContextTuner
from rsfeature.training.cross_validation import ApproximateProjector, FoldModel
from rsfeature.training.hyperparameter_search import HyperparameterSearch

_BASELINES: tuple[Method, ...] = ("lda", "pca")
_DENSE_LABEL_FRACTION = 0.1  # above this, the calibration depends largely on training scores
_MIN_RELIABLE_PIXELS = 20  # held-out pixels of a class, for a reliable estimate of its accuracy


class ModelEvaluation:
    """The `validation`, `calibration` and `context` of the final classifier, after a completed search."""

    def __init__(
        self, search: HyperparameterSearch, classifier: PixelClassifier, stats: ClassStatistics, bound: float
    ) -> None:
        self.search, self.validator = search, search.cross_validator
        validation_set, training_set = self.validator.validation_set, self.validator.training_set
        models, m = search.best_trial.models, len(validation_set.priors)
        final_model = FoldModel(classifier, np.ones(m, bool))
        scores = self.validator.compute_scores(models)
        training_scores = self.validator.compute_scores(dict.fromkeys(models, final_model))
        self.calibration = fit_calibration(scores, training_scores, validation_set, training_set)
        predictions = validation_set.predict_nested_folds(search.select_best_trial)
        error = validation_set.compute_error(predictions)
        self.context, context_error, tuner = Context(), None, ContextTuner(self.validator, models)
        if tuner.validation_set.has_enough_samples:
            self.context, error_change = tuner.select_context(final_model, self.calibration)
            context_error = float(np.clip(error + error_change, 0, 1))
        confusion = np.bincount(predictions * m + validation_set.classes, minlength=m * m).reshape(m, m)
        candidates, caveats = self._build_candidates(stats, bound), self._build_caveats()
        self.validation = Validation(len(models), error, confusion, candidates, context_error, caveats)

    def build_notes(self) -> list[str]:
        """Describe the selected k, the cross-validated accuracy and its limitations."""
        validation, notes = self.validation, []
        if len(validation.candidates) > 1:
            k = self.search.best_trial.hyperparameters.k
            notes.append(f"Selected k = {k} by cross-validation: the smallest that is demonstrably as good.")
        accuracy = f"Mean class accuracy, {validation.folds}-fold cross-validated: {1 - validation.error:.1%}"
        if not self.context.radius:
            accuracy += ". Neighbouring pixels do not improve it, so --context will not change the map"
        elif validation.context_error is not None:
            accuracy += f"; with --context, {1 - validation.context_error:.1%}"
        notes += f"{accuracy}.", *validation.caveats
        if self.validator.training_set.data.labelled_fraction > _DENSE_LABEL_FRACTION:
            notes.append("Much of the scene is labelled, so --confidence will be too high on other scenes.")
        return notes

    def _build_caveats(self) -> tuple[str, ...]:
        """Name the classes that have no held-out pixels, or too few."""
        classes = self.validator.training_set.data.classes
        counts = np.bincount(self.validator.validation_set.classes, minlength=len(classes))
        names = np.array([f"class {map_class.title}" for map_class in classes])
        is_small = (counts > 0) & (counts < _MIN_RELIABLE_PIXELS)
        groups = {
            "Labelled in one location only, so excluded from the accuracy": list(names[counts == 0]),
            f"Fewer than {_MIN_RELIABLE_PIXELS} pixels, so the accuracy is imprecise": list(names[is_small]),
        }
        return tuple(format_grouped_names(groups))

    def _build_candidates(self, stats: ClassStatistics, bound: float) -> tuple[Candidate, ...]:
        """List the bound and error of each k, with those of LDA and PCA. `bound` is the final model's."""
        curve = [trial.hyperparameters for trial in self.search.trials_by_k]
        baselines = [replace(parameters, method=method) for parameters in curve for method in _BASELINES]
        baselines = [base for base in baselines if base.k <= base.get_max_k(*stats.means.shape)]
        projector, bounds, errors = ApproximateProjector(stats, curve[-1].k), {}, {}
        for trial in [*self.validator.run_trials(baselines), *self.search.trials_by_k]:
            bounds[trial.hyperparameters] = projector.compute_bound(trial.hyperparameters)
            errors[trial.hyperparameters] = self.validator.validation_set.compute_error(trial.predictions)
        bounds[self.search.best_trial.hyperparameters] = bound
        candidates, min_bound = [], np.inf
        for parameters in curve:
            # The optimal bound never increases with k, but a truncated descent may miss the optimum.
            min_bound = min(min_bound, bounds[parameters])
            lda, pca = (replace(parameters, method=method) for method in _BASELINES)
            baseline_metrics = bounds.get(lda), errors.get(lda), bounds.get(pca), errors.get(pca)
            candidates.append(Candidate(parameters.k, min_bound, errors[parameters], *baseline_metrics))
        return tuple(candidates)
