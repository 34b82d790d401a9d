"""Score how much better another class fits each group of labelled pixels than its own.

A group is described by the mean and the covariance of its pixels, and a class by a kernel density of its
other groups, so a class may have any shape.
"""

import math
from typing import NamedTuple

import numpy as np

from rsfeature.extraction.morton import hash_pixel_codes
from rsfeature.io.labels.aligned import group_indices
from rsfeature.parallel.runner import raise_if_cancelled
from rsfeature.statistics.linear import limit_blas_threads
from rsfeature.training.label_groups import LabelGroups

MIN_SCORE = 1.0  # of a suspect; a score is the natural logarithm of a ratio of densities
MAX_COMPONENT_COUNT = 12  # principal components that describe a group
TOTAL_VARIANCE_SHARE = 0.02  # added to the variance within groups, which is near 0 in some directions
PRIOR_PIXEL_COUNT = 5  # the weight of the pooled covariance in that of a group
COVARIANCE_WEIGHT = 2  # of the squared distance between log-covariances, relative to that between means
DEGREES_OF_FREEDOM, KERNEL_VARIANCE = 4, 2  # of the Student-t kernel
# A group resembles no other class if it is this many times as far from each as is typical of its own.
MAX_DISTANCE_RATIO = 3
TEMPERATURES, ERROR_RATES = (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8), (0.02, 0.05, 0.1, 0.2, 0.4)
TEMPERATURE_PENALTY = 4  # so that the few wrong labels of an easy set do not temper their own scores
MAX_REFERENCE_COUNT = 2048  # groups in all densities
MAX_PAIR_COUNT = 2**26  # kernel evaluations, above which there are fewer references
SECOND_PASS_WEIGHT = 0.25
PRIOR_GROUP_COUNT = 20  # added to each class's count of groups, since a few say little of its frequency
BATCH_VALUE_COUNT = 2**19


class LabelScores(NamedTuple):
    """The (group,) results. A group that is alone in its class, or resembles no other class, scores NaN."""

    scores: np.ndarray
    suggested_class_ids: np.ndarray


@limit_blas_threads()
def score_labels(groups: LabelGroups) -> LabelScores:
    """Score each of `groups` against all the others, and again against those that are not suspects."""
    class_ids, classes = np.unique(groups.class_ids, return_inverse=True)
    descriptors, component_count = _describe_groups(groups, classes)
    exponent, is_reference = (DEGREES_OF_FREEDOM + component_count) / 2, _select_references(classes)
    densities = _compute_log_densities(descriptors, classes, is_reference, exponent)
    scores, suggestions = _compute_margins(densities, classes, exponent)
    # Two labels with the same error support each other, and a wrong label discredits its right neighbours.
    is_trusted = is_reference & ~(scores >= MIN_SCORE)
    if is_trusted.any() and (is_trusted != is_reference).any():
        trusted_densities = _compute_log_densities(descriptors, classes, is_trusted, exponent)
        margins, _ = _compute_margins(trusted_densities, classes, exponent)
        scores += SECOND_PASS_WEIGHT * np.nan_to_num(margins - scores)
    return LabelScores(scores / _fit_temperature(densities, classes), class_ids[suggestions])


def _compute_margins(
    densities: np.ndarray, classes: np.ndarray, exponent: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's log density ratio of the best other class to its own, and that class's index."""
    # A rarer class needs more evidence. A commoner one gets no credit, or it would absorb a similar rare one.
    log_sizes = np.log(np.bincount(classes) + PRIOR_GROUP_COUNT)
    others, own = (
        densities + np.minimum(log_sizes - log_sizes[classes, None], 0),
        (np.arange(len(classes)), classes),
    )
    others[own] = -np.inf
    margins, best_densities = np.full(len(classes), np.nan), others.max(axis=1)
    if (has_peers := np.isfinite(densities[own])).any():
        min_density = np.median(densities[own][has_peers]) - 2 * exponent * math.log(MAX_DISTANCE_RATIO)
        np.subtract(best_densities, densities[own], margins, where=has_peers & (best_densities > min_density))
    return margins, others.argmax(axis=1)


def _fit_temperature(densities: np.ndarray, classes: np.ndarray) -> float:
    """Return the divisor of the log `densities` that best predicts `classes`, of which some are random.

    It is above 1 where the classes are hard to tell apart, so that right labels would otherwise score high.
    """
    rows = np.flatnonzero(np.isfinite(densities[np.arange(len(classes)), classes]))
    rows = rows[np.argsort(hash_pixel_codes(rows))[:MAX_REFERENCE_COUNT]]
    logits, error_rates = densities[rows] - densities[rows].max(axis=1, keepdims=True), np.c_[ERROR_RATES,]

    def compute_log_posterior(temperature: float) -> float:
        weights = np.exp(logits / temperature)
        posteriors = weights[np.arange(len(rows)), classes[rows]] / weights.sum(axis=1)
        likelihoods = (1 - error_rates) * posteriors + error_rates / densities.shape[1]
        return np.log(likelihoods).sum(axis=1).max() - TEMPERATURE_PENALTY * math.log(temperature)

    return max(TEMPERATURES, key=compute_log_posterior)


def _describe_groups(groups: LabelGroups, classes: np.ndarray) -> tuple[np.ndarray, int]:
    """Return (group, descriptor) points of the whitened means and log-covariances, and the mean's length."""
    counts = groups.sample_counts
    pixel_groups, weights = np.repeat(np.arange(len(counts)), counts), np.repeat(1 / counts, counts)
    values = _project_values(groups.values, weights / len(counts))
    starts, identity = np.cumsum(counts) - counts, np.eye(values.shape[1])
    means = np.add.reduceat(values, starts) / counts[:, None]
    deviations = values - means[pixel_groups]
    # A single pixel has no variance, so for the share of such groups that within the classes stands in.
    class_means = np.array([means[members].mean(axis=0) for members in group_indices(classes).values()])
    residuals, point_share = means - class_means[classes], np.mean(counts == 1)
    within = deviations.T @ deviations / max(len(values) - len(counts), 1)
    within += point_share * residuals.T @ residuals / len(counts)
    variances, axes = np.linalg.eigh(within + TOTAL_VARIANCE_SHARE * identity)
    whitening = axes / np.sqrt(variances)
    means, deviations = means @ whitening, deviations @ whitening
    if point_share == 1:
        return means, len(identity)

    rows, columns = np.triu_indices(len(identity))
    logarithms = np.zeros((len(counts), len(rows)))
    for count, members in group_indices(counts).items():
        for batch in np.array_split(
            members, math.ceil(len(members) * count * len(identity) / BATCH_VALUE_COUNT)
        ):
            pixels = deviations[starts[batch, None] + np.arange(count)]
            prior = np.diag(PRIOR_PIXEL_COUNT + (count - 1) * TOTAL_VARIANCE_SHARE / variances)
            eigenvalues, vectors = np.linalg.eigh(
                (pixels.mT @ pixels + prior) / (count - 1 + PRIOR_PIXEL_COUNT)
            )
            logarithms[batch] = (vectors * np.log(eigenvalues)[:, None] @ vectors.mT)[:, rows, columns]
    return np.hstack([means, logarithms * np.sqrt(COVARIANCE_WEIGHT * (2 - (rows == columns)))]), len(
        identity
    )


def _project_values(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the first principal components of the standardised (pixel, band) `values`, with variance 1."""
    centred = values - np.average(values, axis=0, weights=weights).astype(values.dtype)
    batches = np.array_split(np.arange(len(values)), math.ceil(values.size / BATCH_VALUE_COUNT))
    covariance = np.zeros((values.shape[1],) * 2)
    for batch in batches:
        covariance += centred[batch].T * weights[batch] @ centred[batch]
    deviations = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    variances, axes = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    count = int(np.clip(np.count_nonzero(variances > 1e-9), 1, MAX_COMPONENT_COUNT))
    matrix = axes[:, -count:] / np.sqrt(np.maximum(variances[-count:], 1e-9)) / deviations[:, None]
    return np.concatenate([centred[batch] @ matrix for batch in batches])


def _select_references(classes: np.ndarray) -> np.ndarray:
    """Return a mask of the groups that form the densities: all, or a seeded sample of each large class."""
    total_count, sizes = min(MAX_REFERENCE_COUNT, MAX_PAIR_COUNT // len(classes)), np.bincount(classes)
    quotas = np.arange(16, MAX_REFERENCE_COUNT + 1)
    quota = quotas[np.minimum(sizes, quotas[:, None]).sum(axis=1) <= total_count].max(initial=quotas[0])
    is_reference = np.zeros(len(classes), bool)
    for members in group_indices(classes).values():
        is_reference[members[np.argsort(hash_pixel_codes(members))[:quota]]] = True
    return is_reference


def _compute_log_densities(
    descriptors: np.ndarray, classes: np.ndarray, is_reference: np.ndarray, exponent: float
) -> np.ndarray:
    """Return the (group, class) log of the mean kernel over the other references; -inf if there are none."""
    points = descriptors / math.sqrt(DEGREES_OF_FREEDOM * KERNEL_VARIANCE)
    references, norms = np.flatnonzero(is_reference), np.square(points).sum(axis=1)
    references = references[np.argsort(classes[references], kind="stable")]
    present_classes, starts = np.unique(classes[references], return_index=True)
    reference_points, sums = -2 * points[references].T, np.zeros((len(points), classes.max() + 1))
    for batch in np.array_split(
        np.arange(len(points)), math.ceil(len(points) * len(references) / BATCH_VALUE_COUNT)
    ):
        raise_if_cancelled()
        kernels = (
            points[batch] @ reference_points + (1 + norms[batch, None]) + norms[references]
        ) ** -exponent
        kernels[batch[:, None] == references] = 0
        sums[batch[:, None], present_classes] = np.add.reduceat(kernels, starts, axis=1)
    counts = np.tile(np.bincount(classes[references], minlength=sums.shape[1]), (len(points), 1))
    counts[references, classes[references]] -= 1
    with np.errstate(divide="ignore"):
        return np.log(sums / np.maximum(counts, 1))
