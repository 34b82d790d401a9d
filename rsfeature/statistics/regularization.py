"""Covariance shrinkage, which makes class covariances invertible and reduces overfitting."""

from dataclasses import dataclass

import numpy as np

from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.statistics.linear import compute_whitening_matrix

# Minimum variance as a fraction of the band's total variance, even if the band is constant in every class.
_MIN_VARIANCE_FRACTION = 1e-6


@dataclass(frozen=True)
class Shrinkage:
    """A ridge term plus shrinkage toward the pooled covariance. Both are equivariant to the band units."""

    ridge: float  # the multiple of each band's noise variance that is added
    pooling: float = 0.1  # the minimum weight of the pooled covariance in each class
    detail: float = 0.25  # the weight of a class's deviation from it outside the linear discriminants
    pseudo_count: float = 2.0  # the pseudo-count of the pooled covariance in each class

    def regularize_statistics(self, stats: ClassStatistics, variances: np.ndarray) -> ClassStatistics:
        """Return regularised `stats`. `variances` are the (n,) band variances over all labelled pixels."""
        degrees_of_freedom = np.maximum(stats.counts - 1, 1e-9)
        sample_weights = degrees_of_freedom / (degrees_of_freedom + self.pseudo_count)
        class_weights = stats.priors * sample_weights
        pooled = np.tensordot(class_weights / class_weights.sum(), stats.covariances, 1)
        target = pooled + np.diag(_MIN_VARIANCE_FRACTION * variances)
        target += self.ridge * np.diag(_estimate_noise_variances(target, degrees_of_freedom.sum()))
        deviations = stats.covariances - pooled
        if self.detail < 1:
            rows = _compute_discriminants(stats, target)
            columns = target @ rows.T
            projected = (1 - self.detail) * columns @ (rows @ deviations @ rows.T) @ columns.T
            deviations = self.detail * deviations + projected
        covariances = target + ((1 - self.pooling) * sample_weights)[:, None, None] * deviations
        return ClassStatistics(stats.means, covariances, stats.counts, stats.priors, stats.owners)


def _estimate_noise_variances(covariance: np.ndarray, degrees_of_freedom: float) -> np.ndarray:
    """Return the residual variance of each band after regression on all other bands."""
    # With few pixels per band the regression overfits, so the diagonal loading grows with their ratio.
    loading = 1e-4 + min(1.0, 0.01 * (len(covariance) / degrees_of_freedom) ** 2)
    whitener = compute_whitening_matrix(covariance + loading * np.diag(covariance.diagonal()))
    return 1 / (whitener**2).sum(axis=0)


def _compute_discriminants(stats: ClassStatistics, pooled: np.ndarray) -> np.ndarray:
    """Return rows that whiten the covariance `pooled` and span every difference between class means."""
    whitener = compute_whitening_matrix(pooled)
    _, singular_values, axes = np.linalg.svd((stats.means[1:] - stats.means[0]) @ whitener.T, False)
    return axes[singular_values > 1e-6] @ whitener
