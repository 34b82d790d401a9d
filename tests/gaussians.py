"""Class statistics for tests, and direct reference implementations of the papers' formulas."""

import itertools

import numpy as np
import pandas as pd
from hypothesis import strategies

from rsfeature import ClassStatistics
from tests.helpers import read_raster

CROP_CLASS_IDS = (2, 3, 5, 6, 8, 10, 11, 12, 14)

# The example of Yabuuchi (1972).
YABUUCHI_STATISTICS = ClassStatistics([[5] * 8, range(9, 1, -1), [8, 3] * 4], [2 * np.eye(8)] * 3, [100] * 3)


def make_random_statistics(m=4, n=7, seed=0, owners=None, mean_scale=0.6):
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(m, n, 2 * n + 2))
    covariances = roots @ roots.mT / (2 * n + 2)
    priors = rng.uniform(0.2, 1, m)
    return ClassStatistics(mean_scale * rng.normal(size=(m, n)), covariances, [100] * m, priors, owners)


any_statistics = strategies.builds(
    make_random_statistics,
    strategies.integers(2, 6),
    strategies.integers(3, 8),
    strategies.integers(0, 10**6),
)


def compute_sample_statistics(values, classes, training_priors=False):
    groups = [values[classes == class_id] for class_id in np.unique(classes)]
    counts = [len(group) for group in groups]
    means, covariances = [group.mean(axis=0) for group in groups], [np.cov(group.T) for group in groups]
    return ClassStatistics(means, covariances, counts, counts if training_priors else None)


def load_nine_crops(samples):
    scene, labels = (read_raster(samples / "indian_pines" / name) for name in ("scene.tif", "labels.tif"))
    is_crop = np.isin(labels, CROP_CLASS_IDS)
    return scene[:, is_crop].T.astype(float), labels[is_crop]


def load_statlog(data, split="train"):
    table = pd.read_csv(data / "statlog" / f"{split}.csv")
    return table.iloc[:, :-1].to_numpy(float), table["classes"].to_numpy(str)


def compute_reference_chernoff(stats, i, j, exponent=0.5):
    first, second, delta = stats.covariances[i], stats.covariances[j], stats.means[i] - stats.means[j]
    mixed = (1 - exponent) * first + exponent * second
    log_ratio = np.linalg.slogdet([mixed, first, second])[1] @ [1, exponent - 1, -exponent]
    return (exponent * (1 - exponent) * delta @ np.linalg.solve(mixed, delta) + log_ratio) / 2


def compute_reference_divergence(stats, i, j):
    first, second, delta = stats.covariances[i], stats.covariances[j], stats.means[i] - stats.means[j]
    first_inverse, second_inverse = np.linalg.inv(first), np.linalg.inv(second)
    trace = np.trace((first - second) @ (second_inverse - first_inverse))
    return (trace + delta @ (first_inverse + second_inverse) @ delta) / 2


def compute_reference_bound(stats, matrix=None):
    stats = stats if matrix is None else stats.project(matrix)
    return sum(
        np.sqrt(stats.priors[i] * stats.priors[j]) * np.exp(-compute_reference_chernoff(stats, i, j))
        for i, j in itertools.combinations(range(len(stats.means)), 2)
        if stats.owners[i] != stats.owners[j]
    )
