"""Fit a model to a training set, with model selection by cross-validation for each "auto" option."""

from dataclasses import replace
from typing import Any

import numpy as np

from rsfeature.limits import MAX_GAUSSIANS
from rsfeature.model.fitted import FittedModel
from rsfeature.options import FitOptions, validate_option
from rsfeature.reduction.compression import Compression, compress
from rsfeature.reduction.discriminants import validate_discriminant_count
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.statistics.linear import limit_blas_threads
from rsfeature.statistics.separability import bhattacharyya_bound
from rsfeature.training.cross_validation import CrossValidator
from rsfeature.training.data import TrainingSet
from rsfeature.training.evaluation import ModelEvaluation
from rsfeature.training.hyperparameter_search import HyperparameterSearch
from rsfeature.training.hyperparameters import Hyperparameters
from rsfeature.training.screening import ScreenedTrainingSet

_DEFAULT_K_RANGE = (4, 24)  # the default k is the number of linear discriminants, clipped to this range


@limit_blas_threads()
def fit_model(data: TrainingSet, options: FitOptions) -> FittedModel:
    """Fit a model to `data`, selecting each of `options` that is "auto" by cross-validation."""
    options = replace(options, subclasses=options.resolve_subclasses())
    screened = ScreenedTrainingSet(data, options)
    parameters, notes = _build_default_hyperparameters(screened, options), [*data.notes, *screened.notes]
    search = None
    if options.needs_cross_validation:
        cross_validator = CrossValidator(screened)
        if cross_validator.validation_set.has_enough_samples:
            search = HyperparameterSearch(cross_validator, parameters, options)
            parameters = search.best_trial.hyperparameters
        else:
            notes.append("Too few labels for cross-validation: defaults are used, and accuracy is unknown.")

    stats = screened.estimate_statistics(parameters.subclasses, parameters.shrinkage)
    compression = _compress_bands(stats, parameters)
    classifier = parameters.build_classifier(stats, compression.matrix)
    matrix = np.zeros((len(compression.matrix), len(data.bands)))
    matrix[:, list(screened.used)] = compression.matrix
    notes += _describe_fit(parameters, stats, options)
    results: dict[str, Any] = {}
    if search:
        evaluation = ModelEvaluation(search, classifier, stats, compression.bound)
        results = {name: getattr(evaluation, name) for name in ("validation", "calibration", "context")}
        notes += evaluation.build_notes()
    return FittedModel(
        options=options,
        bands=data.bands,
        product_units=True,
        used=screened.used,
        classes=data.classes,
        statistics=stats,
        radiometry=data.radiometry.select_bands(screened.kept_band_indices),
        matrix=matrix,
        offset=classifier.offset,
        rule=classifier.rule,
        bound=compression.bound,
        full_bound=bhattacharyya_bound(stats),
        history=compression.history,
        notes=tuple(notes),
        has_declared_units=data.has_declared_units,
        calendar=data.calendar,
        **results,
    )


@limit_blas_threads()
def compute_regularized_statistics(
    data: TrainingSet, options: FitOptions
) -> tuple[ClassStatistics, tuple[int, ...], list[str]]:
    """Return one Gaussian per class with the default ridge and pooling, the used band indices, and notes."""
    screened = ScreenedTrainingSet(data, options)
    stats = screened.estimate_statistics(1, replace(screened.default_shrinkage, detail=1.0))
    return stats, screened.used, screened.notes


def _build_default_hyperparameters(screened: ScreenedTrainingSet, options: FitOptions) -> Hyperparameters:
    """Validate `options` against the data, and replace each "auto" by its default."""
    subclass_count = options.subclasses if isinstance(options.subclasses, int) else 1
    max_count = MAX_GAUSSIANS // len(screened.priors)
    expected = f"{max_count} subclasses or fewer, since a model holds at most {MAX_GAUSSIANS:,} Gaussians"
    validate_option("subclasses", subclass_count, subclass_count <= max_count, expected)
    stats, shrinkage = screened.class_statistics, screened.default_shrinkage
    if subclass_count > 1:
        stats = screened.estimate_statistics(subclass_count, shrinkage)
    m, n = stats.means.shape
    expected = f"a k from 1 to {n}, since there are only {n} usable bands"
    validate_option("k", options.k, options.k == "auto" or options.k <= n, expected)
    parameters = Hyperparameters(options.method, options.rule, n, subclass_count, shrinkage)
    if options.method == "none":
        return parameters
    if options.k == "auto":
        return replace(parameters, k=min(int(np.clip(m - 1, *_DEFAULT_K_RANGE)), parameters.get_max_k(m, n)))
    if options.method in ("lda", "lda-per-class"):
        validate_discriminant_count(m, n, options.k)
    return replace(parameters, k=options.k)


def _compress_bands(stats: ClassStatistics, parameters: Hyperparameters) -> Compression:
    method, k = parameters.method, parameters.k
    if method == "none" and parameters.rule == "sequential":
        return compress(stats, k, "select")  # all bands, the most discriminative first
    return compress(stats, k, "none" if method == "lda-per-class" else method)


def _describe_fit(parameters: Hyperparameters, stats: ClassStatistics, options: FitOptions) -> list[str]:
    notes = []
    if options.method == "none" and options.k not in ("auto", parameters.k):
        notes.append(f"The method none keeps all {parameters.k} bands, so k = {options.k} has no effect.")
    if options.regularize == "auto":
        template = "Regularised with ridge {0.ridge:.2g}, pooling {0.pooling:g} and detail {0.detail:g}."
        notes.append(template.format(parameters.shrinkage))
    if (max_count := np.bincount(stats.owners).max()) > 1:
        notes.append(f"Split the classes into {len(stats.owners)} Gaussians, at most {max_count} each.")
    elif options.subclasses != 1:
        notes.append("Kept one Gaussian for each class.")
    return notes
