"""Linear algebra on class statistics: detection of linearly dependent bands, and whitening."""

import contextlib
import functools
import threading
from collections.abc import Iterator

import numpy as np
from threadpoolctl import ThreadpoolController

from rsfeature.errors import RsfeatureError
from rsfeature.statistics.gaussians import ClassStatistics

# A band is linearly dependent if its residual variance is at most this fraction of its variance,
DEPENDENCE_TOLERANCE = 1e-10
# and constant if its variance is at most this fraction of its squared mean.
CONSTANT_TOLERANCE = 1e-26

_get_threadpool_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_limit_stack: list[contextlib.AbstractContextManager] = []


@contextlib.contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread: its rounding depends on the thread count, and the descent amplifies that."""
    with _lock:
        _limit_stack.append(_get_threadpool_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        # The limit is process-wide, so concurrent callers restore it in LIFO order, whichever exits first.
        with _lock:
            _limit_stack.pop().__exit__(None, None, None)


def compute_variance_floors(stats: ClassStatistics) -> np.ndarray:
    """Return, per band, the residual variance at or below which the band is constant or dependent."""
    return DEPENDENCE_TOLERANCE * np.abs(stats.variances) + CONSTANT_TOLERANCE * (stats.means**2).max(axis=0)


def compute_cholesky_pivots(covariance: np.ndarray) -> np.ndarray:
    """Return each band's variance conditional on the earlier bands, or zeros if not positive definite."""
    try:
        return np.linalg.cholesky(covariance).diagonal() ** 2
    except np.linalg.LinAlgError:
        return np.zeros(len(covariance))


def find_independent_bands(stats: ClassStatistics) -> np.ndarray:
    """Return the bands that are neither constant nor dependent on earlier bands in the total covariance."""
    covariance, floors = stats.pooled_covariance + stats.between_covariance, compute_variance_floors(stats)
    if (compute_cholesky_pivots(covariance) > floors).all():
        return np.arange(len(covariance))
    bands: list[int] = []
    factor = np.empty_like(covariance)
    for band, floor in enumerate(floors):
        residual = covariance[band] - factor[: len(bands), band] @ factor[: len(bands)]
        if residual[band] > floor:
            factor[len(bands)] = residual / np.sqrt(residual[band])
            bands.append(band)
    return np.array(bands, np.int64)


def select_nonsingular_bands(stats: ClassStatistics) -> tuple[np.ndarray, ClassStatistics]:
    """Return the independent bands and their statistics. Raise if a class is singular even in those bands."""
    bands = find_independent_bands(stats)
    if not len(bands):
        raise RsfeatureError("Every band is constant. Give at least one band with non-zero variance.")
    if len(bands) < stats.means.shape[1]:
        stats = stats.select(bands)
    floors = DEPENDENCE_TOLERANCE * compute_variance_floors(stats)
    for owner, covariance in zip(stats.owners, stats.covariances, strict=True):
        variances = np.abs(covariance.diagonal())
        if ((covariance - covariance.T) ** 2 > DEPENDENCE_TOLERANCE * np.outer(variances, variances)).any():
            raise RsfeatureError(f"The covariance of class {owner} is not symmetric. Give the full matrix.")
        if (compute_cholesky_pivots(covariance) <= DEPENDENCE_TOLERANCE * variances + floors).any():
            raise RsfeatureError(
                f"The covariance of class {owner} is singular in {len(bands)} bands. "
                "Regularise it, or use more pixels or fewer bands."
            )
    return bands, stats


def compute_whitening_matrix(covariance: np.ndarray) -> np.ndarray:
    """Return the lower triangular W with W Σ Wᵀ = I for (..., n, n) `covariance`, stably in any units."""
    factor = np.linalg.cholesky(covariance)
    scales = np.diagonal(factor, axis1=-2, axis2=-1)
    return np.tril(np.linalg.inv(factor / scales[..., None])) / scales[..., None, :]


def compute_band_whitening_matrix(stats: ClassStatistics, bands: list[int] | None = None) -> np.ndarray:
    """Return the matrix that whitens the pooled covariance of `bands`, by default the independent bands.

    It has one column per band of `stats`. Row i uses only `bands[: i + 1]`.
    """
    indices = select_nonsingular_bands(stats)[0] if bands is None else bands
    matrix = np.zeros((len(indices), stats.means.shape[1]))
    matrix[:, indices] = compute_whitening_matrix(stats.pooled_covariance[indices][:, indices])
    return matrix
