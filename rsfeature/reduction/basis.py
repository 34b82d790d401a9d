"""The canonical basis of a row space: identity pooled covariance, descending separation, fixed signs."""

import numpy as np

from rsfeature.statistics.gaussians import ClassStatistics


def orthonormalize_rows(rows: np.ndarray) -> np.ndarray:
    """Orthonormalise `rows` by QR factorisation, which preserves the span of the first i rows for every i."""
    q, r = np.linalg.qr(rows.T)
    return (q * np.where(r.diagonal() < 0, -1, 1)).T


def normalize_signs(rows: np.ndarray, scales: np.ndarray | float = 1.0) -> np.ndarray:
    """Negate `rows` as needed, so that the first entry of maximum `abs(rows * scales)` is positive."""
    magnitudes = np.abs(rows * scales)
    is_maximum = magnitudes >= (1 - 1e-6) * magnitudes.max(axis=-1, keepdims=True)
    return rows * np.sign(np.take_along_axis(rows, is_maximum.argmax(axis=-1, keepdims=True), -1)) + 0.0


def compute_separating_axes(whitened: ClassStatistics) -> np.ndarray:
    """Return n orthonormal rows: linear discriminants, then axes by descending covariance difference."""
    eigenvalues, axes = np.linalg.eigh(whitened.between_covariance)
    nullity = np.count_nonzero(eigenvalues <= 1e-12 * eigenvalues[-1] + 1e-24)
    if nullity > 1:
        null_space = axes[:, :nullity]
        weights = np.sqrt(whitened.priors)[:, None, None]
        differences = ((whitened.covariances @ null_space - null_space) * weights).reshape(-1, nullity)
        axes[:, :nullity] = null_space @ np.linalg.eigh(differences.T @ differences)[1]
    return normalize_signs(axes.T[::-1])
