"""The Gaussian parameters of the classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rsfeature.errors import RsfeatureError


def _to_finite_array(name: str, values: ArrayLike, shape: tuple[int, ...] | None = None) -> np.ndarray:
    try:
        array = np.ascontiguousarray(values, float)
    except TypeError, ValueError:
        raise RsfeatureError(f"{name} must be a rectangular array of numbers.") from None
    if shape is not None and array.shape != shape:
        raise RsfeatureError(f"{name} must have shape {shape} to match means; got {array.shape}.")
    if not np.isfinite(array).all():
        raise RsfeatureError(f"{name} contains NaN or infinity. Exclude missing pixels from the statistics.")
    return array


@dataclass(frozen=True, eq=False, init=False)
class ClassStatistics:
    """The parameters of m Gaussians in n bands. Each parameter becomes an array attribute of the same name.

    Parameters
    ----------
    means : array_like of shape (m, n)
        Mean vectors.
    covariances : array_like of shape (m, n, n)
        Covariance matrices.
    counts : array_like of shape (m,)
        Non-negative pixel counts.
    priors : array_like of shape (m,), optional
        Positive prior weights, which are normalised to sum to 1. Equal by default.
    owners : array_like of shape (m,), optional
        Class index of each Gaussian; 0 to m - 1 by default. Gaussians with the same index are subclasses of
        one class, and every separability measure excludes the pairs among them.
    """

    means: np.ndarray
    covariances: np.ndarray
    counts: np.ndarray
    priors: np.ndarray
    owners: np.ndarray

    def __init__(
        self,
        means: ArrayLike,
        covariances: ArrayLike,
        counts: ArrayLike,
        priors: ArrayLike | None = None,
        owners: ArrayLike | None = None,
    ) -> None:
        means = _to_finite_array("means", means)
        if means.ndim != 2 or not means.size:
            raise RsfeatureError(f"means must have shape (classes, bands); got {means.shape}.")
        m, n = means.shape
        counts = _to_finite_array("counts", counts, (m,))
        priors = np.ones(m) if priors is None else _to_finite_array("priors", priors, (m,))
        if counts.min() < 0:
            raise RsfeatureError(f"counts must be at least 0; got {counts.min():g}.")
        if priors.min() <= 0:
            raise RsfeatureError(f"priors must be above 0; got {priors.min():g}. Omit absent classes.")
        # Priors that already sum to 1 are not rescaled, so that a saved model reloads bit for bit.
        priors = priors / (1.0 if abs(priors.sum() - 1) < 1e-14 else priors.sum())
        covariances = _to_finite_array("covariances", covariances, (m, n, n))
        owners = np.arange(m) if owners is None else _to_finite_array("owners", owners, (m,)).astype(np.int64)
        vars(self).update(means=means, covariances=covariances, counts=counts, priors=priors, owners=owners)

    @property
    def pooled_covariance(self) -> np.ndarray:
        """The (n, n) within-class covariance, weighted by the priors."""
        return np.tensordot(self.priors, self.covariances, 1)

    @property
    def between_covariance(self) -> np.ndarray:
        """The (n, n) covariance of the class means, weighted by the priors."""
        centred = self.means - self.priors @ self.means
        return centred.T * self.priors @ centred

    @property
    def variances(self) -> np.ndarray:
        """The (n,) total variance of each band: within classes plus between classes."""
        return self.priors @ np.einsum("cbb->cb", self.covariances) + self.between_covariance.diagonal()

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The index arrays (i, j), with i < j, of the pairs of Gaussians that belong to different classes."""
        i, j = np.nonzero(np.triu(self.owners[:, None] != self.owners))
        if not len(i):
            raise RsfeatureError("The statistics contain only one class. Give at least two.")
        return i, j

    def project(self, matrix: np.ndarray, offset: np.ndarray | float = 0.0) -> ClassStatistics:
        """Apply the affine map `matrix @ x + offset`.

        Parameters
        ----------
        matrix : ndarray of shape (k, n)
        offset : float or ndarray of shape (k,), default 0

        Returns
        -------
        ClassStatistics
            The same Gaussians in k bands.
        """
        means, covariances = self.means @ matrix.T + offset, matrix @ self.covariances @ matrix.T
        return ClassStatistics(means, covariances, self.counts, self.priors, self.owners)

    def select(self, bands: Sequence[int] | np.ndarray) -> ClassStatistics:
        """Select a subset of the bands.

        Parameters
        ----------
        bands : sequence of int
            Zero-based band indices.

        Returns
        -------
        ClassStatistics
            The marginal Gaussians, with bands in the order of `bands`.
        """
        indices, n = np.asarray(bands), self.means.shape[1]
        if indices.ndim != 1 or indices.dtype.kind not in "iu" or not ((indices >= 0) & (indices < n)).all():
            raise RsfeatureError(f"bands must be a list of integers from 0 to {n - 1}; got {bands!r}.")
        covariances = self.covariances.take(indices, 1).take(indices, 2)
        return ClassStatistics(self.means[:, indices], covariances, self.counts, self.priors, self.owners)
