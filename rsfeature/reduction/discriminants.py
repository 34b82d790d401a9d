"""The classical projections: both forms of linear discriminant analysis, and principal components."""

import numpy as np

from rsfeature.options import validate_option
from rsfeature.reduction.basis import normalize_signs
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.statistics.linear import compute_whitening_matrix, limit_blas_threads, select_nonsingular_bands


def validate_discriminant_count(m: int, n: int, k: int) -> None:
    """Raise unless `k` is an integer from 1 to the number of discriminants of m classes in n bands."""
    max_k = min(m - 1, n)
    expected = f"an integer from 1 to {max_k} for LDA of {m} classes in {n} usable bands, or another --method"
    validate_option("k", k, isinstance(k, int | np.integer) and 1 <= k <= max_k, expected)


@limit_blas_threads()
def class_transforms(stats: ClassStatistics, k: int | None = None) -> np.ndarray:
    """Compute the class-dependent LDA transforms.

    Parameters
    ----------
    stats : ClassStatistics
        The m Gaussians in n bands.
    k : int, optional
        Rows per class, at most min(m - 1, n). By default, the rank of the between-class covariance S_b.

    Returns
    -------
    ndarray of shape (m, k, n)
        For class i, the leading eigenvectors of Σᵢ⁻¹ S_b, scaled to unit variance in that class. Rows beyond
        the rank of S_b are zero.
    """
    bands, stats_subset = select_nonsingular_bands(stats)
    (m, n), centred = stats.means.shape, stats_subset.means - stats.priors @ stats_subset.means
    validate_discriminant_count(m, len(bands), 1 if k is None else k)
    whiteners = compute_whitening_matrix(stats_subset.covariances)
    _, singular_values, axes = np.linalg.svd(centred * np.sqrt(stats.priors)[:, None] @ whiteners.mT, False)
    is_nonzero = (singular_values > 1e-7 * singular_values[:, :1])[:, : m - 1].all(axis=0)
    k = max(int(is_nonzero.sum()), 1) if k is None else k
    transforms = np.zeros((m, k, n))
    transforms[:, :, bands] = axes[:, :k] @ whiteners * is_nonzero[:k, None]
    return normalize_signs(transforms, np.sqrt(np.abs(stats.pooled_covariance.diagonal())))


def compute_principal_components(stats: ClassStatistics) -> np.ndarray:
    """Return the eigenvectors of the covariance of all labelled pixels, as rows, by descending variance."""
    counts = stats.counts.clip(1)
    centred = stats.means - counts @ stats.means / counts.sum()
    within_scatter = np.tensordot(counts - 1 if counts.max() > 1 else counts, stats.covariances, 1)
    return np.linalg.eigh(within_scatter + centred.T * counts @ centred)[1].T[::-1]
