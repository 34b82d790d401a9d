"""Decision rules as quadratic forms, so that one pixel kernel evaluates all of them."""

from dataclasses import dataclass

import numpy as np

from rsfeature.statistics.gaussians import ClassStatistics


@dataclass(frozen=True, eq=False)
class QuadraticRule:
    """Component c has the score `biases[c] - |factors[c] @ (y - centres[c])|² / 2` at a reduced pixel y.

    A class's score is the maximum over its components. The prediction is the first class of maximum score.
    """

    centres: np.ndarray  # (component, k)
    factors: np.ndarray  # (component, r, k), r <= k; row i is zero after column k - r + i
    biases: np.ndarray  # (component,)
    owners: np.ndarray  # (component,) class indices, non-decreasing


def build_gaussian_rule(stats: ClassStatistics) -> QuadraticRule:
    """Build the maximum a posteriori rule of reduced `stats`: ln(prior · density), plus a constant."""
    factors = np.tril(np.linalg.inv(np.linalg.cholesky(stats.covariances)))
    biases = np.log(stats.priors) + np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    return QuadraticRule(stats.means, factors, biases, stats.owners)


def build_nearest_mean_rule(stats: ClassStatistics, transforms: np.ndarray) -> QuadraticRule:
    """Build the Euclidean nearest-mean rule after `transforms`: (r, k), or (m, r, k) for one per class."""
    transforms = np.broadcast_to(transforms, (len(stats.means), *transforms.shape[-2:]))
    # A QL factorisation preserves distances, and gives the lower trapezoidal form that the kernel requires.
    factors = np.linalg.qr(transforms[:, :, ::-1]).R[:, ::-1, ::-1]
    return QuadraticRule(stats.means, factors.copy(), np.zeros(len(factors)), stats.owners)
