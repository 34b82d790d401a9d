"""The training data that one pass over the labelled pixels yields. Its size is independent of the scenes'."""

from dataclasses import dataclass

import numpy as np

from rsfeature.bands import Band
from rsfeature.calendars import Calendar
from rsfeature.legend import MapClass
from rsfeature.radiometry import Radiometry
from rsfeature.statistics.moments import Moments
from rsfeature.training.label_groups import LabelGroups

FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class Samples:
    """Valid labelled pixels: all of a small class, and a uniform, seeded sample of a large one."""

    values: np.ndarray  # (pixel, used band) measurements
    classes: np.ndarray  # (pixel,) class indices
    folds: np.ndarray  # (pixel,) fold indices


@dataclass(frozen=True, eq=False)
class Patch:
    """A small window around labelled pixels, on which the context is tuned."""

    values: np.ndarray  # (used band, y, x) float32 measurements, NaN in every band of a missing pixel
    classes: np.ndarray  # (y, x) class indices, -1 where unlabelled
    folds: np.ndarray  # (y, x) fold indices, undefined where unlabelled


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Labelled pixels in spatially disjoint cross-validation folds. A fold may lack a small class."""

    bands: tuple[Band, ...]  # every band of the scene
    used: tuple[int, ...]  # ascending indices of the bands that the arrays contain
    classes: tuple[MapClass, ...]  # by ascending id; each has a valid pixel
    moments: dict[tuple[int, int], Moments]  # of every valid labelled pixel, by (fold, class index)
    samples: Samples
    patches: tuple[Patch, ...]  # empty for a table of spectra
    radiometry: Radiometry
    notes: tuple[str, ...] = ()
    labelled_fraction: float = 0.0  # labelled pixels divided by all pixels of the scenes that have labels
    has_declared_units: bool = True
    calendar: Calendar | None = None  # of a time series
    groups: LabelGroups | None = None  # only if the labels are to be audited
