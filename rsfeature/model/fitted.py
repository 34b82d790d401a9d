"""The result of training, as immutable data that is validated on construction."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from rsfeature.bands import Band
from rsfeature.calendars import Calendar
from rsfeature.classification.context import Context
from rsfeature.classification.posterior import Calibration
from rsfeature.classification.rules import QuadraticRule
from rsfeature.errors import RsfeatureError
from rsfeature.legend import MapClass
from rsfeature.limits import MAX_CLASS_ID, MAX_CLASSES
from rsfeature.model.validation import Validation
from rsfeature.options import FitOptions
from rsfeature.radiometry import QUANTILE_LEVELS, Radiometry
from rsfeature.statistics.gaussians import ClassStatistics


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedModel:
    """A projection `matrix @ x + offset` of measurements x, and a rule that classifies its result."""

    options: FitOptions  # as requested, including "auto"
    bands: tuple[Band, ...]  # every band of the training scene
    used: tuple[int, ...]  # ascending indices of the bands in `statistics` and `radiometry`
    classes: tuple[MapClass, ...]  # by ascending id
    statistics: ClassStatistics  # after regularisation; `owners` are indices into `classes`
    radiometry: Radiometry
    matrix: np.ndarray  # (k, all bands), with a zero column for each band that need not be read
    offset: np.ndarray  # (k,)
    rule: QuadraticRule
    bound: float
    full_bound: float
    history: tuple[float, ...] = ()  # the running minimum of the bound during the descent
    calibration: Calibration = field(default_factory=Calibration)  # of the scores without context
    context: Context = field(default_factory=Context)
    validation: Validation | None = None
    notes: tuple[str, ...] = ()  # what training used, excluded and selected
    product_units: bool = False  # whether training applied the sun correction and inferred scales
    has_declared_units: bool = True  # false if it was trained on a table without --scale or --offset
    calendar: Calendar | None = None  # of a time series

    def __post_init__(self) -> None:
        """Reject inconsistent fields, because the kernels do no bounds checking."""
        for name, is_valid in self._check_fields():
            if not is_valid:
                raise RsfeatureError(f"the model's {name} must be finite and match its other fields")

    def _check_fields(self) -> Iterator[tuple[str, bool | np.bool]]:
        """Yield a field name and the result of each check. Later checks assume that earlier ones passed."""
        rule, owners, m, n = self.rule, self.rule.owners, len(self.classes), len(self.used)
        class_ids = [map_class.id for map_class in self.classes]
        yield "classes", 2 <= m <= MAX_CLASSES and _is_ascending(class_ids, MAX_CLASS_ID + 1)
        yield "bands", n > 0 and _is_ascending(self.used, len(self.bands))
        yield "calendar", self.calendar is None or self.calendar.describes_bands(self.bands)
        yield "matrix", _is_finite_array(self.matrix, None, len(self.bands)) and 0 < self.k <= n
        yield "matrix", self.matrix.any() and not np.delete(self.matrix, self.used, axis=1).any()
        yield "offset", _is_finite_array(self.offset, self.k)
        yield "rule", _is_finite_array(owners, None) and owners.dtype.kind == "i"
        yield "rule", np.all(np.diff(owners) >= 0)
        yield "rule", set(owners.tolist()) == set(range(m)) and _is_finite_array(rule.biases, len(owners))
        yield "rule", _is_finite_array(rule.centres, len(owners), self.k)
        yield "rule", _is_finite_array(rule.factors, len(owners), None, self.k)
        row_count = rule.factors.shape[1]
        yield "rule", 0 < row_count <= self.k and not np.triu(rule.factors, self.k - row_count + 1).any()
        if self.options.rule == "sequential":
            yield "rule", row_count == self.k and np.all(np.diagonal(rule.factors, axis1=1, axis2=2) > 0)
        yield "statistics", _is_finite_array(self.statistics.means, len(owners), n)
        yield "statistics", np.array_equal(self.statistics.owners, owners)
        yield "radiometry", _is_finite_array(self.radiometry.quantiles, len(QUANTILE_LEVELS), n)
        yield "bounds", all(0 <= bound < np.inf for bound in (self.bound, self.full_bound, *self.history))
        yield "validation", self.validation is None or _is_finite_array(self.validation.confusion, m, m)

    @property
    def k(self) -> int:
        """The number of reduced bands."""
        return len(self.matrix)

    @property
    def required_bands(self) -> list[int]:
        """The indices of the bands that `matrix` reads."""
        return np.flatnonzero(self.matrix.any(axis=0)).tolist()


def _is_finite_array(array: np.ndarray, *shape: int | None) -> bool:
    """Test whether `array` is finite and has `shape`, in which None matches any length."""
    matches = (expected in (None, length) for expected, length in zip(shape, array.shape, strict=True))
    return array.ndim == len(shape) and all(matches) and bool(np.isfinite(array).all())


def _is_ascending(values: Sequence[int], stop: int) -> bool:
    """Test whether `values` are strictly ascending and within [0, `stop`)."""
    return all(low < high for low, high in itertools.pairwise([-1, *values, stop]))
