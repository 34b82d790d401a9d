"""The k x n compression matrix of each method."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rsfeature.options import Method, validate_choice, validate_option
from rsfeature.reduction.discriminants import compute_principal_components, validate_discriminant_count
from rsfeature.reduction.householder import compute_reflection_vectors, run_householder_descent
from rsfeature.reduction.multistart import COARSE_TOLERANCE, minimize_bound, minimize_bound_curve
from rsfeature.reduction.objective import Whitening
from rsfeature.reduction.ordering import order_bands
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.statistics.linear import compute_band_whitening_matrix, limit_blas_threads
from rsfeature.statistics.separability import bhattacharyya_bound, validate_matrix

# Limit on pairs x k x n. Above it, the band-selection baseline would cost more than the search itself.
MAX_SELECTION_COST = 30_000_000


@dataclass(frozen=True, eq=False)
class Compression:
    """The result of `compress`, `refine`, `householder_descent` or `bound_curve`.

    Attributes
    ----------
    matrix : ndarray of shape (k, n)
        The compression matrix.
    bound : float
        The Bhattacharyya bound of `matrix @ x`.
    history : tuple of float
        The running minimum of the bound over the iterations. The last entry is `bound`.
    table : ndarray of shape (reflections, steps + 1) or None
        For the Householder descent only: the bound by reflection and step.
    """

    matrix: np.ndarray
    bound: float
    history: tuple[float, ...]
    table: np.ndarray | None = None

    @property
    def reflections(self) -> np.ndarray:
        """The (t, n) unit rows x₁ … xₜ for which (I|0) H(xₜ) ⋯ H(x₁) has the row space of `matrix`."""
        return compute_reflection_vectors(self.matrix)


def _build_descent_result(whitening: Whitening, rows: np.ndarray, log_bounds: np.ndarray) -> Compression:
    history = np.exp(np.minimum.accumulate(log_bounds.ravel())).tolist()
    return Compression(whitening.to_canonical_matrix(rows), history[-1], tuple(history))


def _evaluate_matrix(stats: ClassStatistics, matrix: np.ndarray) -> Compression:
    bound = bhattacharyya_bound(stats, matrix)
    return Compression(matrix, bound, (bound,))


def _compute_baselines(whitening: Whitening, ks: Sequence[int]) -> dict[int, list[np.ndarray]]:
    """Map each k of `ks` to the whitened rows of PCA and of greedy band selection."""
    stats, max_k, n = whitening.stats, max(ks), len(whitening.pooled_covariance)
    matrices = [compute_principal_components(stats)[:max_k]]
    if len(stats.pairs[0]) * max_k * n <= MAX_SELECTION_COST:
        matrices.append(np.eye(n)[order_bands(stats, "bound", count=max_k).bands])
    baselines = [whitening.to_whitened_rows(matrix) for matrix in matrices]
    return {k: [rows[:k] for rows in baselines if len(rows) >= k] for k in ks}


@limit_blas_threads()
def compress(stats: ClassStatistics, k: int, method: Method = "bhattacharyya") -> Compression:
    """Compute a (k, n) compression matrix. The result is deterministic.

    Parameters
    ----------
    stats : ClassStatistics
        The Gaussians in n bands. They are used without regularisation.
    k : int
        Number of reduced bands, from 1 to the number of linearly independent bands.
    method : {"bhattacharyya", "householder", "lda", "pca", "select", "none"}, default "bhattacharyya"
        "bhattacharyya" minimises the bound by a multi-start search, "householder" by the descent of Decell
        and Marani, and "lda" and "pca" are the classical projections. Their rows whiten the pooled
        covariance, and are in descending order of between-class variance.

        "select" greedily selects the k bands that lower the bound most, and "none" keeps all bands and
        ignores `k`. Their rows also whiten, but row i uses only the first i of those bands.

    Returns
    -------
    Compression
        The matrix, its bound, and the history of the search.
    """
    validate_choice("method", method, ("bhattacharyya", "householder", "lda", "pca", "select", "none"))
    if method == "householder":
        return householder_descent(stats, k)
    if method == "none":
        return _evaluate_matrix(stats, compute_band_whitening_matrix(stats))
    whitening = Whitening(stats)
    whitening.validate_k(k)
    objective = whitening.objective
    if method == "bhattacharyya":
        baselines = _compute_baselines(whitening, [k])[k]
        return _build_descent_result(whitening, *minimize_bound(objective, k, baselines))
    if method == "select":
        matrix = compute_band_whitening_matrix(stats, order_bands(stats, "bound", count=k).bands)
    elif method == "pca":
        rows = whitening.to_whitened_rows(compute_principal_components(stats)[:k])
        matrix = whitening.to_canonical_matrix(rows)
    else:
        validate_discriminant_count(objective.m, objective.n, k)
        matrix = whitening.to_canonical_matrix(objective.axes[:k])
    return _evaluate_matrix(stats, matrix)


@limit_blas_threads()
def householder_descent(
    stats: ClassStatistics, k: int, reflections: int | None = None, steps: int = 30
) -> Compression:
    """Minimise the bound by the Householder descent of Decell and Marani, on whitened bands.

    Parameters
    ----------
    stats : ClassStatistics
        The Gaussians in n bands.
    k : int
        Number of reduced bands.
    reflections : int, optional
        Number of reflections. By default, stop when a reflection lowers the log of the bound by less than
        1e-4, or at a limit that depends on the problem size.
    steps : int, default 30
        Steepest-descent steps per reflection.

    Returns
    -------
    Compression
        The result. Its `table` holds the bound by reflection and step.
    """
    validate_option("steps", steps, steps >= 1, "at least 1")
    validate_option("reflections", reflections, reflections is None or reflections >= 1, "at least 1")
    whitening = Whitening(stats)
    whitening.validate_k(k)
    rows, table = run_householder_descent(whitening.objective, k, reflections, steps)
    return replace(_build_descent_result(whitening, rows, table), table=np.exp(table))


@limit_blas_threads()
def refine(stats: ClassStatistics, start: ArrayLike, steps: int) -> Compression:
    """Lower the bound of a matrix by L-BFGS, without searching for other local minima.

    Parameters
    ----------
    stats : ClassStatistics
        The Gaussians in n bands.
    start : array_like of shape (k, n)
        The initial matrix.
    steps : int
        Maximum number of iterations.

    Returns
    -------
    Compression
        The result. Its `history` begins with the bound of `start`.
    """
    whitening, matrix = Whitening(stats), validate_matrix(stats, start)
    whitening.validate_k(len(matrix))
    rows, history = whitening.objective.run_descent(
        whitening.to_whitened_rows(matrix), steps, COARSE_TOLERANCE
    )
    return _build_descent_result(whitening, rows, history)


@limit_blas_threads()
def bound_curve(stats: ClassStatistics, ks: Iterable[int]) -> list[Compression]:
    """Minimise the bound for several values of k, warm-starting each from its neighbours.

    Parameters
    ----------
    stats : ClassStatistics
        The Gaussians in n bands.
    ks : iterable of int
        The numbers of reduced bands.

    Returns
    -------
    list of Compression
        One result per entry of `ks`, in the same order. The bound is non-increasing in k.
    """
    whitening, ks = Whitening(stats), list(ks)
    for k in ks:
        whitening.validate_k(k)
    results = minimize_bound_curve(whitening.objective, _compute_baselines(whitening, ks)) if ks else {}
    return [_build_descent_result(whitening, *results[k]) for k in ks]
