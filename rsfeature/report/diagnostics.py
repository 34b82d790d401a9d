"""Diagnose a model: its least separable class pairs, its weak classes, and a remedy for each."""

import shlex
from dataclasses import dataclass

import numpy as np

from rsfeature.classification.accuracy import Accuracy
from rsfeature.legend import MapClass
from rsfeature.model.fitted import FittedModel
from rsfeature.statistics.separability import pairwise_separability

MIN_PRODUCERS_ACCURACY = 0.8  # in cross-validation; a class below it is weak
MIN_SEPARATION = 1.4  # Jeffries-Matusita distance
MIN_PIXEL_COUNT = 100  # labelled pixels of a class


@dataclass(frozen=True)
class ClassPair:
    """Two classes and their Jeffries-Matusita distance in the reduced bands."""

    first: MapClass
    second: MapClass
    distance: float


@dataclass(frozen=True)
class WeakClass:
    """A class that is often misclassified, and the class that it is most often confused with."""

    map_class: MapClass
    confused_with: MapClass
    advice: str
    options: dict[str, str]  # command-line options that may also help, each with the words that introduce it
    producers_accuracy: float | None = None  # None without cross-validation
    confusion_rate: float | None = None  # the fraction of its held-out pixels predicted as `confused_with`


def count_compared_bands(model: FittedModel) -> int:
    """Return k, or for lda-per-class the row count of each class's matrix."""
    return model.rule.factors.shape[1]


def compute_class_separation(model: FittedModel) -> np.ndarray:
    """Compute (class, class) Jeffries-Matusita distances of the closest subclasses; the diagonal is NaN."""
    stats = model.statistics.project(model.matrix[:, model.used])
    distances = np.full((len(model.classes),) * 2, 2.0)
    subclass_distances = pairwise_separability(stats, "jeffries-matusita")
    np.minimum.at(distances, (stats.owners[:, None], stats.owners), subclass_distances)
    np.fill_diagonal(distances, np.nan)
    return distances


def find_worst_pairs(model: FittedModel, count: int) -> list[ClassPair]:
    """Return the `count` least separable class pairs, by ascending distance."""
    distances = compute_class_separation(model)
    pairs = np.transpose(np.triu_indices(len(distances), 1))
    worst_pairs = pairs[np.argsort(distances[*pairs.T], kind="stable")[:count]]
    return [ClassPair(model.classes[i], model.classes[j], distances[i, j]) for i, j in worst_pairs]


def find_weak_classes(model: FittedModel) -> list[WeakClass]:
    """Return the weak classes by ascending held-out accuracy, or without cross-validation by separation."""
    distances = compute_class_separation(model)

    def build_weak_class(index: int, other_index: np.intp, *rates: float) -> WeakClass:
        pair = ClassPair(model.classes[index], model.classes[other_index], distances[index, other_index])
        return WeakClass(pair.first, pair.second, *_suggest_remedy(model, pair), *rates)

    if model.validation is None:
        min_distances = np.nanmin(distances, axis=1)
        indices = [i for i in np.argsort(min_distances, kind="stable") if min_distances[i] < MIN_SEPARATION]
        return [build_weak_class(i, np.nanargmin(distances[i])) for i in indices]
    confusion = model.validation.confusion
    accuracies = Accuracy.from_confusion(confusion).producers
    rates = confusion / np.maximum(confusion.sum(axis=0), 1) * (1 - np.eye(len(confusion)))
    indices = [i for i in np.argsort(accuracies, kind="stable") if accuracies[i] < MIN_PRODUCERS_ACCURACY]
    return [build_weak_class(i, rates[:, i].argmax(), accuracies[i], rates[:, i].max()) for i in indices]


def _suggest_remedy(model: FittedModel, pair: ClassPair) -> tuple[str, dict[str, str]]:
    """Return advice and options to try, for the first class of `pair`, which is confused with the second."""
    options, can_drop_class = {}, len(model.classes) > 2
    if pair.distance < MIN_SEPARATION and can_drop_class:
        names = [item.name for item in model.classes if item in (pair.first, pair.second)]
        merge = f"{'+'.join(names).replace('=', '')}={','.join(names)}"
        options[f"--merge {shlex.quote(merge)}"] = "merge the two with"
    if pair.first.pixels < MIN_PIXEL_COUNT:
        exclusion = {f"--exclude-classes {shlex.quote(pair.first.name)}": "leave it out with"}
        advice = "It has few labelled pixels. Label more, in separate locations"
        return advice, options | (exclusion if can_drop_class else {})
    if pair.distance < MIN_SEPARATION:
        can_raise_k = model.options.k != "auto" and model.k < len(model.used)
        options |= {"-k auto": "try"} if can_raise_k else {"--stack": "add a date with"}
        return "Their spectra overlap. Check their labels", options
    options = {"--subclasses auto": "try"} if model.options.subclasses == 1 else {}
    return "Their spectra differ, but the class varies spatially. Label it in more locations", options
