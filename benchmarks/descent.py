"""Bound minimisation and band ordering on Indian Pines, compared with their peers.

    python benchmarks/descent.py [compression] [ordering]

Times are CPU seconds on one thread, after compilation. SQFA and pymanopt are included if they are installed.
"""

import contextlib
import importlib.util
import io
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

import rsfeature

SCENE_DIRECTORY = Path(__file__).parents[1] / "sample_scenes" / "indian_pines"
CLASS_IDS = (2, 3, 5, 6, 8, 10, 11, 12, 14)


def compute_statistics(class_ids: Iterable[int], shrinkage: float) -> rsfeature.ClassStatistics:
    """Estimate the Gaussians of `class_ids`, and shrink each covariance toward their mean by `shrinkage`."""
    with (
        warnings.catch_warnings(action="ignore"),
        rasterio.open(SCENE_DIRECTORY / "scene.tif") as scene_raster,
        rasterio.open(SCENE_DIRECTORY / "labels.tif") as labels_raster,
    ):
        pixels, labels = scene_raster.read().astype(float), labels_raster.read(1)
    groups = [pixels[:, labels == class_id] for class_id in class_ids]
    covariances = np.array([np.cov(group) for group in groups])
    covariances += shrinkage * (covariances.mean(axis=0) - covariances)
    means = [group.mean(axis=1) for group in groups]
    return rsfeature.ClassStatistics(means, covariances, [group.shape[1] for group in groups])


def time_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def compute_log_bound(matrix: np.ndarray, stats: rsfeature.ClassStatistics) -> tuple[float, np.ndarray]:
    """Return ln ρ and its gradient in NumPy, batched over pairs. The k x k factors are summed per class."""
    (i, j), one_hot = stats.pairs, np.eye(len(stats.means))
    products = matrix @ stats.covariances
    covariances = products @ matrix.T
    differences = stats.means[i] - stats.means[j]
    projected_differences = differences @ matrix.T
    pair_covariances = (covariances[i] + covariances[j]) / 2
    log_determinants = np.linalg.slogdet(covariances)[1]
    inverses = np.linalg.inv(pair_covariances)
    w = np.einsum("pab,pb->pa", inverses, projected_differences)
    distances = (projected_differences * w).sum(axis=1) / 8 + np.linalg.slogdet(pair_covariances)[1] / 2
    distances -= (log_determinants[i] + log_determinants[j]) / 4
    terms = np.sqrt(stats.priors[i] * stats.priors[j]) * np.exp(-distances)
    pair_weights = terms / terms.sum()
    class_weights = (one_hot[i] + one_hot[j]).T * pair_weights
    factors = np.tensordot(class_weights, inverses / 2 - w[:, :, None] * w[:, None] / 8, 1)
    factors -= class_weights.sum(axis=1)[:, None, None] * np.linalg.inv(covariances) / 2
    return np.log(terms.sum()), -(factors @ products).sum(axis=0) - w.T * pair_weights @ differences / 4


def minimize_with_scipy(stats: rsfeature.ClassStatistics, k: int) -> np.ndarray:
    """Return the best (k, n) matrix of ten L-BFGS-B runs from random starts."""

    def evaluate_objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = compute_log_bound(vector.reshape(k, -1), stats)
        return value, gradient.ravel()

    band_count = stats.means.shape[1]
    starts = np.random.default_rng(0).normal(size=(10, k * band_count)) / np.sqrt(band_count)
    results = [minimize(evaluate_objective, start, jac=True, method="L-BFGS-B") for start in starts]
    return min(results, key=lambda result: result.fun).x.reshape(k, -1)


def minimize_with_pymanopt(stats: rsfeature.ClassStatistics, k: int) -> np.ndarray:
    """Return the (k, n) matrix of one conjugate-gradient run on the Grassmann manifold."""
    import pymanopt

    manifold = pymanopt.manifolds.Grassmann(stats.means.shape[1], k)
    wrap_function = pymanopt.function.numpy(manifold)
    cost = wrap_function(lambda x: compute_log_bound(x.T, stats)[0])
    gradient = wrap_function(lambda x: compute_log_bound(x.T, stats)[1].T)
    start = np.linalg.qr(np.random.default_rng(0).normal(size=(stats.means.shape[1], k)))[0]
    problem = pymanopt.Problem(manifold, cost, euclidean_gradient=gradient)
    return pymanopt.optimizers.ConjugateGradient(verbosity=0).run(problem, initial_point=start).point.T


def fit_sqfa_filters(stats: rsfeature.ClassStatistics, k: int) -> np.ndarray:
    """Return SQFA's (k, n) filters. Its objective is a mean Fisher-Rao distance, not the bound."""
    import sqfa
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = sqfa.model.SQFA(stats.means.shape[1], n_filters=k).double()
    moments = {"means": torch.tensor(stats.means), "covariances": torch.tensor(stats.covariances)}
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(data_statistics=moments, show_progress=False)
    return model.filters.detach().numpy()


def benchmark_compression() -> None:
    stats = compute_statistics(CLASS_IDS, 0)
    whitened = stats.project(rsfeature.compress(stats, 1, "none").matrix)
    whitened = whitened.project(np.eye(200), -whitened.means.mean(axis=0))
    peers = {"SciPy L-BFGS-B, ten starts": minimize_with_scipy}
    for package, name, peer in [
        ("pymanopt", "pymanopt, one start", minimize_with_pymanopt),
        ("sqfa", "SQFA", fit_sqfa_filters),
    ]:
        if importlib.util.find_spec(package):
            peers[name] = peer
            peer(whitened.select(range(4)), 2)  # Warm up, so that imports are not timed.
    rsfeature.compress(stats, 1)
    for k in (3, 6):
        result, seconds = time_call(rsfeature.compress, stats, k)
        print(f"\nNine classes, k = {k}, peers on whitened bands")
        print(f"{'':28}{'bound':>9}{'seconds':>9}{'ratio':>8}")
        print(f"{'rsfeature':28}{result.bound:9.5f}{seconds:9.2f}")
        for name, peer in peers.items():
            matrix, peer_seconds = time_call(peer, whitened, k)
            bound = rsfeature.bhattacharyya_bound(whitened, matrix)
            print(f"{name:28}{bound:9.5f}{peer_seconds:9.2f}{peer_seconds / seconds:8.1f}")


def order_bands_with_numpy(stats: rsfeature.ClassStatistics) -> list[int]:
    """Run forward selection by expected divergence, with one matrix inverse per class and candidate band."""
    selected_bands: list[int] = []
    centred = stats.means - stats.means.mean(axis=0)
    # With equal priors, the sum over all classes j is one matrix for each class i: Σⱼ (Σⱼ + δδᵀ) / m.
    scatter = stats.pooled_covariance + stats.between_covariance + centred[:, :, None] * centred[:, None]

    def score_band(band: int) -> float:
        block = (slice(None), *np.ix_([*selected_bands, band], [*selected_bands, band]))
        return np.vdot(np.linalg.inv(stats.covariances[block]), scatter[block])

    while remaining_bands := sorted(set(range(stats.means.shape[1])) - set(selected_bands)):
        selected_bands.append(max(remaining_bands, key=score_band))
    return selected_bands


def benchmark_ordering() -> None:
    stats = compute_statistics(range(1, 17), 0.2)
    order, seconds = time_call(rsfeature.order_bands, stats, "divergence")
    peer_bands, peer_seconds = time_call(order_bands_with_numpy, stats)
    print("\n200 bands, 16 classes")
    print(f"rsfeature {seconds:.2f} s, NumPy {peer_seconds:.1f} s, ratio {peer_seconds / seconds:.0f}")
    print("The orders are equal." if peer_bands == order.bands else "The orders differ.")


if __name__ == "__main__":
    suites = {"compression": benchmark_compression, "ordering": benchmark_ordering}
    with threadpool_limits(1):
        for name in sys.argv[1:] or suites:
            suites[name]()
