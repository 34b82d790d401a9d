"""Model a class as a Gaussian mixture, whose components are k-means clusters of its sampled pixels."""

import numpy as np

from rsfeature.reduction.objective import Whitening
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.statistics.linear import compute_whitening_matrix
from rsfeature.statistics.moments import Moments, compute_class_statistics
from rsfeature.training.data import Samples

_PIXELS_PER_SUBCLASS = 15  # a class has at most one subclass per this many pixels
_COMPONENT_COUNT = 8
_START_COUNT = 3
_MAX_ITERATIONS = 25


def project_for_clustering(stats: ClassStatistics, values: np.ndarray) -> np.ndarray:
    """Project (pixel, band) `values` to (pixel, axis) coordinates that are invariant to the bands' units.

    The linear discriminants capture the modes that matter most for classification. The principal components
    of the standardised bands, scaled to the same total variance, capture modes outside that subspace.
    """
    whitening = Whitening(stats)
    discriminants = whitening.objective.axes[: len(stats.means) - 1] @ whitening.matrix
    deviations = np.sqrt(whitening.pooled_covariance.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(whitening.pooled_covariance / np.outer(deviations, deviations))
    scale = np.sqrt(len(discriminants) / eigenvalues[-_COMPONENT_COUNT:].sum())
    components = eigenvectors.T[-_COMPONENT_COUNT:] / deviations * scale
    return (values - stats.means[0]) @ np.concatenate([discriminants, components]).T


def cluster_classes(points: np.ndarray, classes: np.ndarray, max_count: int, min_size: int) -> np.ndarray:
    """Split each class into at most `max_count` clusters. Return each pixel's cluster index within its class.

    The clusters of a class average at least `min_size` pixels, and each has more than half as many.
    """
    subclasses = np.zeros(len(points), np.int64)
    for class_index in np.unique(classes):
        rows = np.flatnonzero(classes == class_index)
        # Sort by norm, so that the seeded initialisation is independent of the order of the input files.
        rows = rows[np.argsort((points[rows] ** 2).sum(axis=1), kind="stable")]
        for count in range(min(max_count, len(rows) // max(_PIXELS_PER_SUBCLASS, min_size)), 1, -1):
            clusters = _run_k_means(points[rows], count)
            if np.bincount(clusters).min() > min_size // 2:
                subclasses[rows] = clusters
                break
    return subclasses


# Measured on five scenes, scipy.cluster.vq takes 0.2 s to import and saves under 0.1 s per model. It also
# lacks the tie-breaking below: a change of units altered its clusters in 1 of 54 fits, and these in none.
def _run_k_means(points: np.ndarray, cluster_count: int) -> np.ndarray:
    """Run Lloyd's algorithm from several seeded starts, and return the clusters with the lowest inertia."""
    rng, points = np.random.default_rng(0), points - points.mean(axis=0)
    best_clusters, min_inertia = np.zeros(len(points), np.int64), np.inf
    for _ in range(_START_COUNT):
        centres = points[rng.choice(len(points), cluster_count, replace=False)]
        clusters = np.full(len(points), -1)
        for _ in range(_MAX_ITERATIONS):
            # Integer pixel values often give equal distances. The bias breaks ties regardless of rounding.
            distances = (centres**2).sum(axis=1) + 1e-7 * np.arange(len(centres)) - 2 * points @ centres.T
            # Renumbering drops the empty clusters.
            previous, clusters = clusters, np.unique(distances.argmin(axis=1), return_inverse=True)[1]
            membership = np.eye(clusters.max() + 1)[clusters]
            centres = membership.T @ points / membership.sum(axis=0)[:, None]
            if np.array_equal(previous, clusters):
                break
        if (inertia := ((points - centres[clusters]) ** 2).sum()) < min_inertia * (1 - 1e-6):
            best_clusters, min_inertia = clusters, inertia
    return best_clusters


def estimate_subclass_statistics(
    stats: ClassStatistics, samples: Samples, subclasses: np.ndarray, mask: np.ndarray, blend: float
) -> ClassStatistics:
    """Estimate a Gaussian for each subclass of the classes in `stats`, from the `samples` in `mask`.

    The sample of a large class is first transformed to the mean and covariance of all its pixels. Each
    subclass is then shrunk toward its class by the fraction `blend`, which preserves the mean and covariance
    of the mixture.
    """
    moments: list[Moments] = []
    owners, fractions = [], []
    jitter = np.diag(1e-6 * stats.variances + 1e-100)
    for index, owner in enumerate(stats.owners):
        count, mean, covariance = stats.counts[index], stats.means[index], stats.covariances[index]
        is_member = mask & (samples.classes == owner)
        values, clusters = samples.values[is_member], subclasses[is_member]
        if len(cluster_indices := np.unique(clusters)) < 2:
            components = [Moments(int(count), mean, covariance * (count - 1))]
        else:
            if len(values) < count:
                whitening = compute_whitening_matrix(np.cov(values.T) + jitter)
                transform = np.linalg.cholesky(covariance + jitter) @ whitening
                values = mean + (values - values.mean(axis=0)) @ transform.T
            components = [Moments.from_samples(values[clusters == cluster]) for cluster in cluster_indices]
        sizes = np.array([component.count for component in components])
        moments += components
        owners += [owner] * len(components)
        fractions += list(sizes / sizes.sum())
    mixture = compute_class_statistics(dict(enumerate(moments)))
    parents = np.searchsorted(stats.owners, owners)
    counts, priors = stats.counts[parents] * fractions, stats.priors[parents] * fractions
    means = stats.means[parents] + (mixture.means - stats.means[parents]) * np.sqrt(1 - blend)
    covariances = (1 - blend) * mixture.covariances + blend * stats.covariances[parents]
    return ClassStatistics(means, covariances, counts, priors, owners)
