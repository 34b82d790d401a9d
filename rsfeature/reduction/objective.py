"""The bound as a function of rows in whitened coordinates, where the descent is well conditioned."""

import functools
import math
from typing import NamedTuple

import numpy as np

from rsfeature.kernels.bound import allocate_workspace, compute_log_bound, round_up_to_lanes
from rsfeature.kernels.descent import run_lbfgs
from rsfeature.kernels.simd import allocate_aligned
from rsfeature.options import validate_option
from rsfeature.reduction.basis import compute_separating_axes, normalize_signs, orthonormalize_rows
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.statistics.linear import compute_band_whitening_matrix

LBFGS_MEMORY_SIZE = 12  # correction pairs


def pad_to_lanes(array: np.ndarray) -> np.ndarray:
    """Return an aligned copy of `array` whose last axis is zero-padded to a multiple of the vector length."""
    padded = allocate_aligned(*array.shape[:-1], round_up_to_lanes(array.shape[-1]))
    padded[..., : array.shape[-1]] = array
    return padded


class DescentResult(NamedTuple):
    """Orthonormal `rows`, and the `history` of ln ρ at the start and after each iteration."""

    rows: np.ndarray
    history: np.ndarray

    @property
    def value(self) -> float:
        """ln ρ of `rows`."""
        return float(self.history[-1])


class Objective:
    """ln ρ as a function of a k x n matrix, for statistics whose pooled covariance is the identity."""

    def __init__(self, whitened: ClassStatistics) -> None:
        self.stats = whitened
        self.m, self.n = whitened.means.shape
        m, (i, j) = self.m, whitened.pairs
        # The layout of log_weights is described in kernels/bound.py.
        log_weights = np.full((m // 2 + 1, round_up_to_lanes(m)), -np.inf)
        gaps, lanes = np.minimum(j - i, m - (j - i)), np.where(j - i <= m // 2, i, j)
        log_weights[gaps, lanes] = np.log(whitened.priors[i] * whitened.priors[j]) / 2
        self.problem = pad_to_lanes(whitened.means), pad_to_lanes(whitened.covariances), log_weights

    def allocate_workspace(self, k: int) -> tuple[np.ndarray, ...]:
        """Allocate the scratch arrays of the kernels for `k` rows."""
        return allocate_workspace(self.m, k, self.n)

    def compute_value_and_gradient(self, rows: np.ndarray) -> tuple[float, np.ndarray]:
        """Return ln ρ and its (k, n) gradient at `rows`."""
        gradient, workspace = pad_to_lanes(rows), self.allocate_workspace(len(rows))
        return compute_log_bound(pad_to_lanes(rows), self.problem, workspace, gradient), gradient[:, : self.n]

    def run_descent(self, start: np.ndarray, max_iterations: int, tolerance: float) -> DescentResult:
        """Run L-BFGS from the rows `start`, until the predicted decrease is at most `tolerance`."""
        rows, history, iteration = orthonormalize_rows(start), np.empty(max_iterations + 1), 0
        workspace, must_resume = self.allocate_workspace(len(rows)), True
        buffers = allocate_aligned(4 + 2 * LBFGS_MEMORY_SIZE, len(rows), round_up_to_lanes(self.n))
        while must_resume:
            matrix, tail = pad_to_lanes(rows), history[iteration:]
            step_count, must_resume = run_lbfgs(matrix, self.problem, workspace, buffers, tolerance, tail)
            rows, iteration = orthonormalize_rows(matrix[:, : self.n]), iteration + step_count
        return DescentResult(rows, history[: iteration + 1])

    def estimate_iteration_budget(self, k: int, seconds: float) -> int:
        """Estimate the iterations that a typical core runs in `seconds`, by a deterministic cost model."""
        product_seconds = 2e-11 * self.m * max(k, 4) * self.n * (self.n + 3 * k)
        pair_seconds = (self.m // 2 + 3) * math.ceil(self.m / 16) * (4e-7 + 4e-10 * (k + 4) ** 3)
        return int(seconds / (3e-6 + product_seconds + pair_seconds))

    @functools.cached_property
    def axes(self) -> np.ndarray:
        """The n orthonormal axes by descending separation, beginning with the linear discriminants."""
        return compute_separating_axes(self.stats)


class Whitening:
    """Conversion between matrices on the original bands and rows in the coordinates of `objective`."""

    def __init__(self, stats: ClassStatistics) -> None:
        self.stats, self.pooled_covariance = stats, stats.pooled_covariance
        self.matrix = compute_band_whitening_matrix(stats)
        self.objective = Objective(stats.project(self.matrix, -self.matrix @ (stats.priors @ stats.means)))

    def validate_k(self, k: int) -> None:
        """Raise unless `k` is an integer from 1 to the number of independent bands."""
        is_valid = isinstance(k, int | np.integer) and 1 <= k <= self.objective.n
        validate_option("k", k, is_valid, f"an integer from 1 to {self.objective.n}, the usable band count")

    def to_whitened_rows(self, matrix: np.ndarray) -> np.ndarray:
        """Convert `matrix` to orthonormal whitened rows that span the same features."""
        return orthonormalize_rows(matrix @ self.pooled_covariance @ self.matrix.T)

    def to_canonical_matrix(self, rows: np.ndarray) -> np.ndarray:
        """Convert orthonormal whitened `rows` to a matrix on the original bands, in the canonical basis."""
        rotation = compute_separating_axes(self.objective.stats.project(rows))
        return normalize_signs(
            rotation @ rows @ self.matrix, np.sqrt(np.abs(self.pooled_covariance.diagonal()))
        )
