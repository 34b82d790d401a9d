"""Remove constant and linearly dependent bands, detect degenerate classes, and estimate class statistics."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from rsfeature.bands import format_band
from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_grouped_names
from rsfeature.legend import MapClass
from rsfeature.options import FitOptions
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.statistics.linear import compute_cholesky_pivots, find_independent_bands
from rsfeature.statistics.moments import Moments, compute_class_statistics
from rsfeature.statistics.regularization import Shrinkage
from rsfeature.training.acquisition_noise import estimate_acquisition_noise
from rsfeature.training.data import TrainingSet
from rsfeature.training.priors import parse_priors
from rsfeature.training.subclasses import (
    cluster_classes,
    estimate_subclass_statistics,
    project_for_clustering,
)

# With regularize="none", this keeps a covariance invertible when excluding a fold leaves too few pixels.
_MINIMAL_SHRINKAGE = Shrinkage(ridge=1e-4, pooling=0.0, detail=1.0, pseudo_count=0.0)


def _is_constant(variances: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Test whether each variance is within the rounding error of a long sum."""
    return variances <= (1e-9 * means) ** 2


def _format_bands(data: TrainingSet, indices: Iterable[int]) -> list[str]:
    return [format_band(data.bands, data.used[index]) for index in indices]


def find_informative_bands(
    data: TrainingSet, stats: ClassStatistics, keeps_dependent: bool
) -> tuple[np.ndarray, list[str]]:
    """Return the indices into `data.used` of the non-constant, linearly independent bands, and notes."""
    is_constant = _is_constant(stats.variances, stats.means[0])
    constant, varying = np.flatnonzero(is_constant), np.flatnonzero(~is_constant)
    if not len(varying):
        raise RsfeatureError("Every band is constant over the labelled pixels. Check the scene and labels.")
    kept = varying[find_independent_bands(stats.select(varying))]
    unique_count = len({spectrum.tobytes() for spectrum in data.samples.values})
    if len(kept) + 1 >= unique_count:
        # The number of unique spectra limits the rank, so later bands appear dependent whatever they contain.
        kept = np.union1d(kept, varying[varying > kept[max(unique_count // 2 - 1, 0)]])
    if keeps_dependent:
        kept = varying
    groups = {
        "Excluded as constant over all labelled pixels": _format_bands(data, constant),
        "Excluded as linearly dependent on earlier bands": _format_bands(data, np.setdiff1d(varying, kept)),
    }
    return kept, format_grouped_names(groups)


def describe_degenerate_classes(data: TrainingSet, stats: ClassStatistics, kept: np.ndarray) -> list[str]:
    """Name the classes that are singular without regularisation. `stats` has only the `kept` bands."""
    variances = np.einsum("cbb->cb", stats.covariances)
    is_constant = _is_constant(variances, stats.means) & (stats.counts > 2)[:, None]
    undersized, identical, partly_constant = [], [], []
    for map_class, band_mask in zip(data.classes, is_constant, strict=True):
        name = f"class {map_class.title}"
        if map_class.pixels <= len(kept) + 1:
            undersized.append(f"{name} with {map_class.pixels}")
        if band_mask.all():
            identical.append(name)
        elif band_mask.any():
            partly_constant.append(f"{', '.join(_format_bands(data, kept[band_mask]))} in {name}")
    groups = {
        f"Too few pixels for {len(kept)} bands, so shrunk toward the pooled covariance": undersized,
        "All pixels are identical, so check the labels": identical,
        "Constant within a class": partly_constant,
    }
    return format_grouped_names(groups)


def validate_nonsingular(stats: ClassStatistics, classes: tuple[MapClass, ...]) -> None:
    """Raise an error that names every Gaussian with a constant or linearly dependent band."""
    band_count, singular = stats.means.shape[1], []
    for index, (owner, count) in enumerate(zip(stats.owners, stats.counts, strict=True)):
        covariance, variances = stats.covariances[index], stats.covariances[index].diagonal()
        is_degenerate = count <= band_count or _is_constant(variances, stats.means[index]).any()
        if is_degenerate or (compute_cholesky_pivots(covariance) <= 1e-9 * variances).any():
            prefix = "a subclass of " if np.count_nonzero(stats.owners == owner) > 1 else ""
            singular.append(f"{prefix}class {classes[owner].title} with {count:.0f} pixels")
    if singular:
        raise RsfeatureError(
            f"In {band_count} bands the covariance is singular for {', '.join(singular)}. "
            "Use `--regularize auto`, fewer bands, or more varied labels."
        )


class ScreenedTrainingSet:
    """A training set with its priors and without redundant bands. It estimates class statistics."""

    def __init__(self, data: TrainingSet, options: FitOptions) -> None:
        if len(data.classes) < 2:
            raise RsfeatureError("The labels contain only one class. Label at least two.")
        self.data, self.is_unregularized = data, options.regularize == "none"
        self.priors = parse_priors(str(options.priors), data.classes)
        stats = self._merge_folds(None)
        # A date that was interpolated throughout is dependent only in training, and regularisation allows it.
        is_resampled = bool(data.calendar and data.calendar.fills_gaps)
        kept, self.notes = find_informative_bands(data, stats, is_resampled and not self.is_unregularized)
        self.kept_band_indices, self.used = kept, tuple(data.used[index] for index in kept)
        self.samples = replace(data.samples, values=data.samples.values[:, kept])
        self.class_statistics = stats.select(kept)
        self._variances, self._subclass_cache = self.class_statistics.variances, dict[int, np.ndarray]()
        if self.is_unregularized:
            validate_nonsingular(self.class_statistics, data.classes)
            self.default_shrinkage = _MINIMAL_SHRINKAGE
        else:
            self.notes += describe_degenerate_classes(data, self.class_statistics, kept)
            # The sampling error of a covariance grows with more bands and with fewer pixels.
            self.default_shrinkage = Shrinkage(ridge=len(kept) * (0.01 + 4 / float(stats.counts.sum())))

    def estimate_statistics(
        self, subclass_count: int, shrinkage: Shrinkage, excluded_fold: int | None = None
    ) -> ClassStatistics:
        """Estimate regularised Gaussians from the pixels outside `excluded_fold`, which may lack a class."""
        stats = self.class_statistics
        if excluded_fold is not None:
            stats = self._merge_folds(excluded_fold).select(self.kept_band_indices)
        if subclass_count > 1:
            subclasses, mask = self._assign_subclasses(subclass_count), self.samples.folds != excluded_fold
            blend = min(2 * shrinkage.pooling, 0.5)
            stats = estimate_subclass_statistics(stats, self.samples, subclasses, mask, blend)
        if self.is_unregularized and excluded_fold is None:
            validate_nonsingular(stats, self.data.classes)
            return stats
        stats = shrinkage.regularize_statistics(stats, self._variances)
        if self.data.calendar is None or self.is_unregularized:
            return stats
        bands = [self.data.bands[index] for index in self.used]
        noise = estimate_acquisition_noise(self.class_statistics.means, bands, self.data.calendar)
        return replace(stats, covariances=stats.covariances + noise)

    def _merge_folds(self, excluded_fold: int | None) -> ClassStatistics:
        """Sum each class's moments over the folds other than `excluded_fold`."""
        totals: dict[int, Moments] = {}
        for (fold, index), moments in sorted(self.data.moments.items()):
            if fold != excluded_fold:
                totals[index] = totals[index] + moments if index in totals else moments
        stats = compute_class_statistics(totals)
        return replace(stats, priors=self.priors[stats.owners])

    def _assign_subclasses(self, count: int) -> np.ndarray:
        """Return the subclass index of each sampled pixel, for at most `count` subclasses per class."""
        if count not in self._subclass_cache:
            stats = self.default_shrinkage.regularize_statistics(self.class_statistics, self._variances)
            points = project_for_clustering(stats, self.samples.values)
            min_size = 3 * len(self.kept_band_indices) if self.is_unregularized else 0
            self._subclass_cache[count] = cluster_classes(points, self.samples.classes, count, min_size)
        return self._subclass_cache[count]
