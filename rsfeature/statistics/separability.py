"""Distances between Gaussian classes, and the error rates and bounds that follow from them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rsfeature.errors import RsfeatureError
from rsfeature.options import Criterion, Summary
from rsfeature.statistics.criteria import SeparabilityMeasure
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.statistics.linear import compute_whitening_matrix, limit_blas_threads, select_nonsingular_bands

MAX_BATCH_ELEMENTS = 100_000  # matrix elements per batched factorisation, so that a batch fits in the cache


def validate_matrix(stats: ClassStatistics, matrix: ArrayLike) -> np.ndarray:
    """Return `matrix` as a float64 array. Raise unless it is finite, with one column per band of `stats`."""
    rows, n = np.atleast_2d(np.asarray(matrix, float)), stats.means.shape[1]
    if rows.shape[1:] != (n,) or not rows.size or not np.isfinite(rows).all():
        raise RsfeatureError(f"The matrix must be finite and have shape (k, {n}); got shape {rows.shape}.")
    return rows


def _compute_divergences(stats: ClassStatistics, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    m, n = stats.means.shape
    whiteners = compute_whitening_matrix(stats.covariances)
    traces = (whiteners.mT @ whiteners).reshape(m, -1) @ stats.covariances.reshape(m, -1).T
    deltas = [(stats.means - stats.means[c]) @ whiteners[c].T for c in range(m)]
    directed_terms = traces + np.square(deltas).sum(axis=2)
    return (directed_terms[i, j] + directed_terms[j, i]) / 2 - n


def _compute_chernoff_distances(
    stats: ClassStatistics, i: np.ndarray, j: np.ndarray, exponent: float
) -> np.ndarray:
    """Compute C(λ) of each pair from one Cholesky factor of its mixed covariance S, bordered by δ."""
    n = stats.means.shape[1]
    log_determinants = 2 * np.log(np.einsum("cbb->cb", np.linalg.cholesky(stats.covariances))).sum(axis=1)
    terms = -(1 - exponent) * log_determinants[i] - exponent * log_determinants[j]
    batch_size = max(MAX_BATCH_ELEMENTS // n**2, 1)
    for start in range(0, len(i), batch_size):
        first, second = i[start : start + batch_size], j[start : start + batch_size]
        bordered = np.full((len(first), n + 1, n + 1), 1e300)  # the corner only has to exceed δᵀS⁻¹δ
        bordered[:, :n, :n] = (1 - exponent) * stats.covariances[first] + exponent * stats.covariances[second]
        bordered[:, n, :n] = stats.means[first] - stats.means[second]
        factors = np.linalg.cholesky(bordered)
        covariance_terms = 2 * np.log(np.einsum("pbb->pb", factors)[:, :n]).sum(axis=1)
        mean_terms = exponent * (1 - exponent) * (factors[:, n, :n] ** 2).sum(axis=1)
        terms[start : start + batch_size] += covariance_terms + mean_terms
    return terms / 2


def _maximize_chernoff_distances(
    stats: ClassStatistics, i: np.ndarray, j: np.ndarray, log_prior_ratios: np.ndarray | float
) -> np.ndarray:
    """Maximise C(λ) − λ · `log_prior_ratios` for each pair, in a basis that diagonalises both covariances."""
    whiteners = compute_whitening_matrix(stats.covariances)
    ratios, squared_deltas = np.empty((2, len(i), stats.means.shape[1]))
    for pair, (first, second) in enumerate(zip(i, j, strict=True)):
        ratios[pair], axes = np.linalg.eigh(whiteners[first] @ stats.covariances[second] @ whiteners[first].T)
        squared_deltas[pair] = (whiteners[first] @ (stats.means[first] - stats.means[second]) @ axes) ** 2

    def compute_objective(exponents: np.ndarray) -> np.ndarray:
        weight = exponents[:, None]
        mixed = 1 - weight + weight * ratios
        terms = weight * (1 - weight) * squared_deltas / mixed + np.log(mixed) - weight * np.log(ratios)
        return terms.sum(axis=1) / 2 - log_prior_ratios * exponents

    low, width = np.zeros(len(i)), 1.0
    while width > 1e-9:  # ternary search, since the objective is concave
        low += 0.45 * width * (compute_objective(low + 0.45 * width) < compute_objective(low + 0.55 * width))
        width *= 0.55
    return compute_objective(low)


@limit_blas_threads()
def _compute_distances(
    stats: ClassStatistics, measure: SeparabilityMeasure, bands: Sequence[int] | None
) -> np.ndarray:
    i, j = measure.list_pairs(stats)
    stats = select_nonsingular_bands(stats if bands is None else stats.select(bands))[1]
    if measure.uses_divergence:
        return _compute_divergences(stats, i, j).clip(0)
    if isinstance(measure.exponent, str):
        return _maximize_chernoff_distances(stats, i, j, 0.0).clip(0)
    return _compute_chernoff_distances(stats, i, j, measure.exponent).clip(0)


def pairwise_separability(
    stats: ClassStatistics,
    criterion: Criterion = "bhattacharyya",
    bands: Sequence[int] | None = None,
    *,
    exponent: float | str = 0.5,
) -> np.ndarray:
    """Compute a separability criterion for every pair of Gaussians.

    Parameters
    ----------
    stats : ClassStatistics
        The m Gaussians.
    criterion : str, default "bhattacharyya"
        A criterion of `separability`. The entries of "bound" are exp(−Dᵢⱼ), without the priors.
    bands : sequence of int, optional
        Zero-based indices of the bands to use. All bands by default.
    exponent : float or "best", default 0.5
        The λ of "chernoff", between 0 and 1, or "best" to maximise the distance of each pair.

    Returns
    -------
    ndarray of shape (m, m)
        The value of each pair. Entries within one class have the value at distance 0.
    """
    measure = SeparabilityMeasure(criterion, exponent=exponent)
    (i, j), table = measure.list_pairs(stats), np.zeros((len(stats.means),) * 2)
    table[j, i] = table[i, j] = _compute_distances(stats, measure, bands)
    return measure.to_score(measure.compute_pair_merits(table))


def separability(
    stats: ClassStatistics,
    criterion: Criterion = "bhattacharyya",
    bands: Sequence[int] | None = None,
    *,
    summary: Summary = "expected",
    exponent: float | str = 0.5,
) -> float:
    """Summarise a separability criterion over all class pairs.

    Parameters
    ----------
    stats : ClassStatistics
        The Gaussians, with priors q.
    criterion : str, default "bhattacharyya"
        "divergence", "transformed-divergence", "pair-error", "bhattacharyya", "chernoff",
        "jeffries-matusita" or "bound".
    bands : sequence of int, optional
        Zero-based indices of the bands to use. All bands by default.
    summary : {"expected", "minimum"}, default "expected"
        "expected" sums over ordered pairs with weights qᵢqⱼ. For Jeffries-Matusita, transformed divergence
        and the pair error the weights are normalised to sum to 1, so that perfect separation gives 2, 2 and
        0. For "bound" it gives the Bhattacharyya bound. "minimum" selects the least separated pair.
    exponent : float or "best", default 0.5
        The λ of "chernoff", between 0 and 1, or "best" to maximise the distance of each pair.

    Returns
    -------
    float
        The summary, on the scale of `criterion`.
    """
    measure = SeparabilityMeasure(criterion, summary, exponent)
    distances = _compute_distances(stats, measure, bands)
    return float(measure.to_score(measure.compute_merit(distances, measure.compute_pair_weights(stats))))


def expected_divergence(stats: ClassStatistics, bands: Sequence[int] | None = None) -> float:
    """Compute the expected divergence between classes.

    Parameters
    ----------
    stats : ClassStatistics
        The Gaussians, with priors q.
    bands : sequence of int, optional
        Zero-based indices of the bands to use. All bands by default.

    Returns
    -------
    float
        Σᵢ Σⱼ qᵢ qⱼ Jᵢⱼ.
    """
    return separability(stats, "divergence", bands)


def divergence_error(divergence: ArrayLike) -> np.ndarray:
    """Compute the Bayes error between two Gaussians with equal priors and equal covariances.

    Parameters
    ----------
    divergence : array_like
        The divergence J between the Gaussians.

    Returns
    -------
    ndarray
        Φ(−√J / 2), with the shape of `divergence`.
    """
    measure = SeparabilityMeasure("pair-error")
    return measure.to_score(measure.compute_pair_merits(np.asarray(divergence, float)))


def bhattacharyya_bound(stats: ClassStatistics, matrix: ArrayLike | None = None) -> float:
    """Compute the Bhattacharyya upper bound on the Bayes error.

    Parameters
    ----------
    stats : ClassStatistics
        The Gaussians in n bands, with priors q.
    matrix : array_like of shape (k, n), optional
        Bound the error of `matrix @ x`. By default, bound the error of all bands.

    Returns
    -------
    float
        Σ √(qᵢqⱼ) exp(−Dᵢⱼ) over i < j. It can exceed 1.
    """
    return chernoff_bound(stats, matrix, exponent=0.5)


@limit_blas_threads()
def chernoff_bound(
    stats: ClassStatistics, matrix: ArrayLike | None = None, *, exponent: float | str = "best"
) -> float:
    """Compute the Chernoff upper bound on the Bayes error.

    Parameters
    ----------
    stats : ClassStatistics
        The Gaussians in n bands, with priors q.
    matrix : array_like of shape (k, n), optional
        Bound the error of `matrix @ x`. By default, bound the error of all bands.
    exponent : float or "best", default "best"
        λ, between 0 and 1, or "best" to minimise the term of each pair.

    Returns
    -------
    float
        Σ qᵢ^λ qⱼ^(1−λ) exp(−Cᵢⱼ(λ)) over i < j.
    """
    SeparabilityMeasure("chernoff", exponent=exponent)  # validates `exponent`
    i, j = stats.pairs
    reduced = stats if matrix is None else stats.project(validate_matrix(stats, matrix))
    reduced, log_ratios = select_nonsingular_bands(reduced)[1], np.log(stats.priors[i] / stats.priors[j])
    if isinstance(exponent, str):
        return float(stats.priors[j] @ np.exp(-_maximize_chernoff_distances(reduced, i, j, log_ratios)))
    distances = _compute_chernoff_distances(reduced, i, j, exponent)
    return float(stats.priors[j] @ np.exp(log_ratios * exponent - distances))
