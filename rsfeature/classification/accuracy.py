"""Accuracy metrics of a confusion matrix with map classes as rows. An undefined metric is NaN."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

Z_95 = 1.96


@np.errstate(divide="ignore", invalid="ignore")
def _divide_quietly(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    return np.divide(numerator, denominator)


@dataclass(frozen=True, eq=False)
class Accuracy:
    """Accuracy metrics, as proportions.

    Attributes
    ----------
    overall, kappa : float
        Overall accuracy and Cohen's kappa.
    users, producers, f1 : ndarray of shape (class,)
        User's accuracy (precision), producer's accuracy (recall) and their harmonic mean.
    """

    overall: float
    kappa: float
    users: np.ndarray
    producers: np.ndarray
    f1: np.ndarray

    @classmethod
    def from_confusion(cls, confusion: ArrayLike) -> Self:
        """Compute the metrics of a square `confusion` matrix of counts or areas."""
        confusion = np.asarray(confusion)
        proportions = _divide_quietly(confusion, np.sum(confusion))
        correct, mapped, reference = proportions.diagonal(), proportions.sum(axis=1), proportions.sum(axis=0)
        overall, chance = float(_divide_quietly(np.trace(confusion), np.sum(confusion))), mapped @ reference
        kappa = float(_divide_quietly(overall - chance, 1 - chance))
        users, producers = _divide_quietly(correct, mapped), _divide_quietly(correct, reference)
        return cls(overall, kappa, users, producers, _divide_quietly(2 * correct, mapped + reference))

    @property
    def mean_class(self) -> float:
        """The mean producer's accuracy over the classes that have reference data."""
        return float(_divide_quietly(np.nansum(self.producers), np.isfinite(self.producers).sum()))


@dataclass(frozen=True, eq=False)
class Strata:
    """The strata of a probability sample: the classes of the map before any were merged."""

    counts: np.ndarray  # (stratum, reference class) points
    areas: np.ndarray  # (stratum,)
    class_indices: np.ndarray  # (stratum,) the class that each is mapped as
    excluded_counts: np.ndarray | int = 0  # (stratum,) further points, whose reference class is excluded


@dataclass(frozen=True, eq=False)
class StratifiedEstimates:
    """Estimates for the whole map from a probability sample.

    Attributes
    ----------
    accuracy : Accuracy
        Area-weighted accuracy metrics.
    areas : ndarray of shape (class,)
        Estimated true area of each class, in the unit of the mapped areas.
    overall_margin : float
    users_margin, producers_margin, areas_margin : ndarray of shape (class,)
        Half-widths of the 95% confidence intervals.
    """

    accuracy: Accuracy
    overall_margin: float
    users_margin: np.ndarray
    producers_margin: np.ndarray
    areas: np.ndarray
    areas_margin: np.ndarray

    @classmethod
    def from_confusion(cls, confusion: ArrayLike, mapped_areas: ArrayLike) -> Self:
        """Estimate from the `confusion` counts of a simple random sample, or of one stratified by map class.

        These are equations 1 to 11 of Olofsson and others (2014), doi:10.1016/j.rse.2014.02.015. Every class
        with a positive entry in `mapped_areas` needs one point for the estimates and two for the margins.
        """
        counts = np.asarray(confusion)
        return cls.from_strata(Strata(counts, np.asarray(mapped_areas, float), np.arange(len(counts))))

    @classmethod
    def from_strata(cls, strata: Strata) -> Self:
        """Estimate from `strata`, of which a class may have several, with the stratified ratio estimator."""
        has_area, class_count = strata.areas > 0, strata.counts.shape[1]  # others are not strata
        sizes = (strata.counts.sum(axis=1) + strata.excluded_counts)[has_area]
        proportions = _divide_quietly(strata.counts[has_area], sizes[:, None])
        areas, class_indices = strata.areas[has_area], strata.class_indices[has_area]

        def compute_margin(values: np.ndarray, rows: np.ndarray | slice = np.s_[:]) -> float:
            """Return the margin of the total of a variable with `values` in each (stratum, class) cell."""
            means = (proportions * values)[rows].sum(axis=1)
            variances = np.maximum((proportions * values**2)[rows].sum(axis=1) - means**2, 0)
            return Z_95 * np.sqrt(areas[rows] ** 2 @ _divide_quietly(variances, sizes[rows] - 1))

        cell_areas = np.zeros((class_count, class_count))
        np.add.at(cell_areas, class_indices, areas[:, None] * proportions)
        accuracy, is_correct = Accuracy.from_confusion(cell_areas), np.eye(class_count)[class_indices]
        users = _divide_quietly(cell_areas.diagonal(), cell_areas.sum(axis=1))
        margins = [
            (
                compute_margin(is_correct - users[index], class_indices == index),
                compute_margin((is_correct - accuracy.producers[index]) * is_class),
                compute_margin(is_class),
            )
            for index, is_class in enumerate(np.eye(class_count))
        ]
        users_margins, producers_margins, areas_margins = np.transpose(margins)
        return cls(
            replace(accuracy, users=users),
            overall_margin=float(
                _divide_quietly(compute_margin(is_correct - accuracy.overall), cell_areas.sum())
            ),
            users_margin=_divide_quietly(users_margins, cell_areas.sum(axis=1)),
            producers_margin=_divide_quietly(producers_margins, cell_areas.sum(axis=0)),
            areas=cell_areas.sum(axis=0),
            areas_margin=areas_margins,
        )
