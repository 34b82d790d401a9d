"""Select the Markov random field parameters of --context by cross-validation on labelled patches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rsfeature.classification.context import Context
from rsfeature.classification.posterior import Calibration
from rsfeature.training.calibration import fit_calibration
from rsfeature.training.cross_validation import CrossValidator, FoldModel
from rsfeature.training.model_selection import CandidateResult, ValidationSet

_NO_CONTEXT, _DEFAULT_CONTEXT = Context(0, 0.0, 1), Context(3, 12.0, 3)
_OTHER_CONTEXTS = (Context(1, 1.5, 2), Context(1, 4.0, 2), Context(2, 8.0, 3), Context(3, 12.0, 5))
_MAX_SCORE_COUNT = 2_000_000  # classes × sampled pixels


@dataclass(frozen=True, eq=False)
class _ContextResult(CandidateResult):
    context: Context


class ContextTuner:
    """Scores a sample of the patches' labelled pixels, with their neighbours, by their folds' models."""

    def __init__(self, cross_validator: CrossValidator, models: dict[int, FoldModel]) -> None:
        self.training_set, self.models = cross_validator.training_set, models
        patches, m = self.training_set.data.patches, len(self.training_set.priors)
        counts = sum(np.bincount(patch.classes[patch.classes >= 0], minlength=m) for patch in patches)
        rates = _MAX_SCORE_COUNT / m**2 / np.maximum(counts, np.ones(m))
        rng, self._samples = np.random.default_rng(0), []
        for patch in patches:
            is_sampled = (patch.classes >= 0) & (rng.random(patch.classes.shape) < rates[patch.classes])
            for fold, model in models.items():
                if (mask := is_sampled & (patch.folds == fold) & model.has_class[patch.classes]).any():
                    self._samples.append((patch, fold, mask))
        labels = [(patch.classes[mask], patch.folds[mask]) for patch, _, mask in self._samples]
        classes, folds = np.concatenate([np.empty((2, 0), int), *labels], axis=1)
        self.validation_set = ValidationSet(classes, folds, self.training_set.priors)

    def select_context(self, final_model: FoldModel, base_calibration: Calibration) -> tuple[Context, float]:
        """Return the best context, calibrated, and the change in mean per-class error that it causes."""
        validation_set, contexts = self.validation_set, (_NO_CONTEXT, _DEFAULT_CONTEXT, *_OTHER_CONTEXTS)
        predictions = np.hstack([scores.argmax(1) for scores in self._score_patches(self.models, contexts)])
        baseline, default, *_ = results = [
            _ContextResult(classes, (classes != validation_set.classes).astype(float), 0.0, context)
            for context, classes in zip(contexts, predictions, strict=True)
        ]

        def select_result(excluded_fold: int | None) -> _ContextResult:
            incumbent = validation_set.select_best_candidate(baseline, [default], excluded_fold)
            return validation_set.select_best_candidate(incumbent, results, excluded_fold)

        context = select_result(None).context
        if not context.radius:
            return replace(context, calibration=base_calibration), 0.0
        held_out, training = (
            np.hstack([scores[0] for scores in self._score_patches(models, [context])])
            for models in (self.models, dict.fromkeys(self.models, final_model))
        )
        # Smoothing compensates for spectral drift within a field, so max_training_weight is higher.
        calibration = fit_calibration(held_out, training, validation_set, self.training_set, 0.9)
        error = validation_set.compute_error(validation_set.predict_nested_folds(select_result))
        error_change = error - validation_set.compute_error(baseline.predictions)
        return replace(context, calibration=calibration), error_change

    def _score_patches(
        self, models: dict[int, FoldModel], contexts: Sequence[Context]
    ) -> Iterator[np.ndarray]:
        """Yield the smoothed (context, class, pixel) scores of the sampled pixels of each patch and fold."""
        for patch, fold, mask in self._samples:
            scores = models[fold].compute_scores(patch.values[self.training_set.kept_band_indices])
            yield np.stack([context.smooth_scores(scores)[:, mask] for context in contexts])
