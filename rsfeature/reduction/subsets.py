"""Band subsets with incrementally updated Cholesky factors, which give the merit of adding any other band.

All subsets derived from one empty subset share their factors as a stack: `add_band` invalidates the larger
subsets previously derived from the same subset, and leaves the smaller ones valid.
"""

import copy
from typing import Self

import numpy as np

from rsfeature.errors import RsfeatureError
from rsfeature.limits import MAX_FACTOR_BYTES
from rsfeature.statistics.criteria import SeparabilityMeasure
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.statistics.linear import compute_variance_floors


class BandSubset:
    """Selected `bands` and their `merit`. `merits[b]` is the merit after adding band b; NaN if dependent."""

    def __init__(
        self, stats: ClassStatistics, measure: SeparabilityMeasure, capacity: int, mixtures: np.ndarray
    ) -> None:
        """Allocate factors for the class covariances, their `mixtures`, and the total covariance."""
        m, n = stats.means.shape
        self.stats, self.measure, self.weights = stats, measure, measure.compute_pair_weights(stats)
        self.mixing_matrix = np.vstack([np.eye(m), mixtures, stats.priors])
        if len(self.mixing_matrix) * capacity * n * 8 > MAX_FACTOR_BYTES:
            raise RsfeatureError(
                f"Selecting {capacity} of {n} bands for {m} classes needs over {MAX_FACTOR_BYTES:,} bytes. "
                "Select fewer bands, or use a divergence-based criterion."
            )
        self.between_covariance, self.floors = stats.between_covariance, compute_variance_floors(stats)
        self.factors = np.empty((len(self.mixing_matrix), capacity, n))
        self.bands: tuple[int, ...] = ()
        self.variances = self.mixing_matrix @ np.einsum("cbb->cb", stats.covariances)  # conditional on bands
        self.variances[-1] += self.between_covariance.diagonal()
        self.i, self.j = measure.list_pairs(stats)
        self.merit = -np.inf

    def _compute_gains(self) -> np.ndarray:
        """Return the (pair, band) increase in each pair's distance from adding each band."""
        raise NotImplementedError

    def _condition_on_band(self, band: int, slopes: np.ndarray) -> None:
        """Replace every band by its residual on `band`. `slopes` are the regression slopes per covariance."""
        raise NotImplementedError

    def _update_merits(self, distances: np.ndarray | float) -> Self:
        with np.errstate(all="ignore"):  # dependent bands have zero residual variance
            self.distances = distances + self._compute_gains()
            merits = self.measure.compute_merit(self.distances, self.weights)
        self.merits = np.where((self.variances[-1] > self.floors) & np.isfinite(merits), merits, np.nan)
        return self

    def add_band(self, band: int) -> Self:
        """Return a new subset with `band` appended."""
        extended, size = copy.copy(self), len(self.bands)
        row = self.mixing_matrix @ self.stats.covariances[:, band]
        row[-1] += self.between_covariance[band]
        row -= (self.factors[:, None, :size, band] @ self.factors[:, :size])[:, 0]
        pivots = self.variances[:, band, None]
        self.factors[:, size] = row / np.sqrt(pivots)
        extended._condition_on_band(band, row / pivots)
        extended.variances = self.variances - self.factors[:, size] ** 2
        extended.bands, extended.merit = (*self.bands, band), self.merits[band]
        return extended._update_merits(self.distances[:, band, None])


class _ChernoffSubset(BandSubset):
    """`deltas[pair, b]` is the pair's mean difference in the residual of band b."""

    def __init__(self, stats: ClassStatistics, measure: SeparabilityMeasure, capacity: int) -> None:
        (i, j), identity = measure.list_pairs(stats), np.eye(len(stats.means))
        self.exponent = exponent = float(measure.exponent)
        super().__init__(stats, measure, capacity, (1 - exponent) * identity[i] + exponent * identity[j])
        self.deltas = stats.means[i] - stats.means[j]

    def _compute_gains(self) -> np.ndarray:
        m, exponent, logs = len(self.stats.means), self.exponent, np.log(self.variances)
        mean_terms = exponent * (1 - exponent) * self.deltas**2 / self.variances[m:-1]
        return (mean_terms + logs[m:-1] - (1 - exponent) * logs[self.i] - exponent * logs[self.j]) / 2

    def _condition_on_band(self, band: int, slopes: np.ndarray) -> None:
        self.deltas = self.deltas - slopes[len(self.stats.means) : -1] * self.deltas[:, band, None]


class _DivergenceSubset(BandSubset):
    """A subset for criteria based on the divergence.

    `deltas[i, j, b]` and `cross_variances[i, j, b]` are the mean and variance, in class j, of the residual of
    band b under the regression of class i.
    """

    def __init__(self, stats: ClassStatistics, measure: SeparabilityMeasure, capacity: int) -> None:
        m, n = stats.means.shape
        super().__init__(stats, measure, capacity, np.empty((0, m)))
        self.deltas = stats.means - stats.means[:, None]
        self.cross_variances = np.broadcast_to(self.variances[:m], (m, m, n))
        self.whiteners = np.zeros((m, capacity, capacity))  # inverse factors in the selected bands
        self.rows = np.empty((m, capacity, n))  # the selected rows of each covariance

    def _compute_gains(self) -> np.ndarray:
        ratios = (self.cross_variances + self.deltas**2) / self.variances[:-1, None]
        return (ratios[self.i, self.j] + ratios[self.j, self.i]) / 2 - 1

    def _condition_on_band(self, band: int, slopes: np.ndarray) -> None:
        size, slopes = len(self.bands), slopes[:-1, None]
        whiteners, factors = self.whiteners[:, :size, :size], self.factors[:-1, :size]
        coefficients = np.ones((len(slopes), size + 1))  # of the selected bands in each class's residual
        coefficients[:, :size] = -(factors[:, None, :, band] @ whiteners)[:, 0]
        self.whiteners[:, size, : size + 1] = coefficients / np.sqrt(self.variances[:-1, band, None])
        self.rows[:, size] = self.stats.covariances[:, band]
        # The covariance, in class j, of that residual with band b, and then with the residual of b.
        covariances = (coefficients @ self.rows[:, : size + 1]).swapaxes(0, 1)
        covariances = covariances - covariances[:, :, list(self.bands)] @ whiteners.mT @ factors
        band_variances = self.cross_variances[:, :, band, None]
        self.cross_variances = self.cross_variances + slopes * (slopes * band_variances - 2 * covariances)
        self.deltas = self.deltas - slopes * self.deltas[:, :, band, None]


def create_empty_subset(stats: ClassStatistics, measure: SeparabilityMeasure, capacity: int) -> BandSubset:
    """Create a subset of no bands that can be extended to `capacity` bands."""
    subset_type = _DivergenceSubset if measure.uses_divergence else _ChernoffSubset
    return subset_type(stats, measure, capacity)._update_merits(0.0)
