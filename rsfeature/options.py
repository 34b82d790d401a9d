"""The default and the validation of each option, grouped by the stage that it controls.

No large library is imported here, because the command builds its help from these classes.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Protocol, get_args

from rsfeature.dates import DateRange, parse_date_range
from rsfeature.errors import RsfeatureError, format_option

type Location = str | PathLike[str]
type AreaLike = Location | Sequence[float] | GeoInterface
type CrsLike = str | int | SupportsWkt
type ClassList = str | Sequence[str | int]
# Plain aliases, since `get_args` returns no members for a `type` statement.
Method = Literal["bhattacharyya", "householder", "lda", "lda-per-class", "pca", "select", "none"]
Regularize = Literal["auto", "none"]
Rule = Literal["gaussian", "nearest-mean", "sequential"]
Criterion = Literal[
    "jeffries-matusita",
    "transformed-divergence",
    "divergence",
    "bhattacharyya",
    "chernoff",
    "pair-error",
    "bound",
]
Summary = Literal["expected", "minimum"]
Search = Literal["effective", "floating", "exhaustive", "ineffective", "natural"]


class GeoInterface(Protocol):
    """A shapely geometry, a GeoSeries or a GeoDataFrame."""

    @property
    def __geo_interface__(self) -> dict[str, Any]: ...


class SupportsWkt(Protocol):
    """A CRS of pyproj or rasterio."""

    def to_wkt(self) -> str: ...


def is_location(value: Any) -> bool:
    return isinstance(value, str | PathLike)


def list_changed_options(options: Any) -> dict[str, Any]:
    """List the fields of one group of `options` that differ from their defaults."""
    return {name: value for name, value in vars(options).items() if value != getattr(type(options), name)}


def validate_option(name: str, value: object, is_valid: object, expected: str) -> None:
    """Unless `is_valid`, raise an error that names the option, its value and the `expected` values."""
    if not is_valid:
        raise RsfeatureError(f"{format_option(name, value)} is invalid. Give {expected}.")


def validate_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    validate_option(name, value, value in choices, f"one of {', '.join(choices)}")


def _validate_integers(options: object, minimum: int, *names: str, alternative: str | None = None) -> None:
    """Require each named field to be `alternative` or an integer, and convert NumPy's integers."""
    for name in names:
        if (value := getattr(options, name)) != alternative:
            is_valid = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum
            expected = f"{alternative} or " * bool(alternative) + f"a whole number of at least {minimum}"
            validate_option(name, value, is_valid, expected)
            object.__setattr__(options, name, int(value))


@dataclass(frozen=True)
class InlineGeometry:
    """The geometries of a shapely or GeoPandas object, in a form that can be compared and hashed."""

    wkb: tuple[bytes, ...]
    crs: str | None


def _normalize_aoi(aoi: Any) -> Location | tuple[float, ...] | InlineGeometry | None:
    is_box_text = (
        isinstance(aoi, str) and re.fullmatch(r"[-+−\d.eE,;\s()\[\]]+", aoi) and not Path(aoi).exists()
    )
    if aoi is None or isinstance(aoi, InlineGeometry) or (is_location(aoi) and not is_box_text):
        return aoi
    if hasattr(aoi, "wkb"):
        return InlineGeometry((aoi.wkb,), "EPSG:4326")
    if hasattr(aoi, "geometry"):
        wkb = tuple(geometry.wkb for geometry in aoi.geometry if geometry is not None)
        return InlineGeometry(wkb, str(aoi.crs) if aoi.crs else None)
    try:
        values = re.split(r"[,;\s]+", aoi.replace("−", "-").strip("()[] ")) if is_box_text else aoi
        west, south, east, north = box = tuple(map(float, values))
        is_valid = -90 <= south < north <= 90 and west != east and abs(west) <= 360 and abs(east) <= 360
    except TypeError, ValueError:
        is_valid = False
    validate_option("aoi", aoi, is_valid, "W,S,E,N in degrees with S below N, or a vector file of polygons")
    return box


@dataclass(frozen=True)
class SceneOptions:
    """How files are grouped into scenes, and how stored values are converted to measurements."""

    bands: str | Sequence[int] | None = None  # a string counts from 1, integers from 0
    exclude_bands: str | Sequence[int] | None = None
    resolution: float | None = None
    crs: CrsLike | None = None  # converted to a string
    aoi: AreaLike | None = None  # converted to a location, a tuple (W, S, E, N) or an `InlineGeometry`
    mask: Location = "auto"
    nodata: float | Literal["none"] | None = None
    scale: float | None = None
    offset: float | None = None
    stack: bool = False
    datetime: str | date | Sequence[str | date | None] | None = None  # "START/END", or a pair of ends
    scenes: Location | None = None  # a CSV file that lists the batch

    def __post_init__(self) -> None:
        if not is_location(self.mask):
            raise RsfeatureError(
                f"--mask takes 'auto', 'none' or a path; got {type(self.mask).__name__}. "
                "In an array, set the masked pixels to NaN."
            )
        object.__setattr__(self, "crs", None if self.crs is None else str(self.crs))
        object.__setattr__(self, "aoi", _normalize_aoi(self.aoi))
        is_valid = self.scale != 0 and math.isfinite(self.scale or 0)
        validate_option("scale", self.scale, is_valid, "a finite, non-zero number")
        validate_option("offset", self.offset, math.isfinite(self.offset or 0), "a finite number")
        expected = "START/END in time order, such as 2017-04-15/.., 2017-04/2017-09 or 2017"
        validate_option("datetime", self.datetime, self.datetime is None or self.date_range, expected)

    @property
    def date_range(self) -> DateRange | None:
        """The period of `datetime`, or None if that is unset. Test a date or a datetime with `in`."""
        return None if self.datetime is None else parse_date_range(self.datetime)

    @property
    def changes_grid(self) -> bool:
        return not (self.resolution is None and self.crs is None and self.aoi is None)

    @property
    def selects_bands(self) -> bool:
        return self.bands is not None or self.exclude_bands is not None

    @property
    def overrides(self) -> dict[str, Any]:
        """Those of nodata, scale and offset that are set. A nodata of NaN keeps every finite value."""
        nodata = math.nan if self.nodata == "none" else self.nodata
        values = {"nodata": nodata, "scale": self.scale, "offset": self.offset}
        return {name: float(value) for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class FeatureOptions:
    """Which bands are derived from a scene for training. A model stores the outcome."""

    interval: int | Literal["auto", "none"] = "auto"

    def __post_init__(self) -> None:
        if self.interval != "none":
            _validate_integers(self, 1, "interval", alternative="auto")


@dataclass(frozen=True)
class LabelOptions:
    """How label files are read."""

    class_field: str | None = None
    layer: str | None = None
    where: str | None = None
    buffer: float = 0.0
    class_names: Location | None = None  # a CSV file of id, name and optionally color
    encoding: str | None = None
    merge: str | Sequence[str] | Mapping[str, ClassList] | None = None  # "NAME=A,B"
    exclude_classes: str | Sequence[str] | Sequence[int] | None = None

    def __post_init__(self) -> None:
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except LookupError, TypeError, UnicodeError:
            validate_option("encoding", self.encoding, False, "a text encoding, such as cp1252 or gbk")
        is_valid = self.class_names is None or is_location(self.class_names)
        validate_option("class_names", self.class_names, is_valid, "the path of a CSV file of id and name")
        for name, members in self.merges:
            is_valid = bool(name.strip() and "".join(members).strip(", "))
            validate_option("merge", self.merge, is_valid, "NAME=A,B, such as forest=pine,oak")

    @property
    def merges(self) -> list[tuple[str, list[str]]]:
        """The name of each merged class, and its members as lists of comma-separated names and ids."""
        if isinstance(self.merge, Mapping):
            return [(str(name), _list_strings(members)) for name, members in self.merge.items()]
        parts = (item.partition("=") for item in _list_strings(self.merge))
        return [(name, [members]) for name, _, members in parts]

    @property
    def exclusions(self) -> list[str]:
        """The excluded classes, as lists of comma-separated names and ids."""
        return _list_strings(self.exclude_classes)

    @property
    def recodes_classes(self) -> bool:
        return bool(self.merges or self.exclusions)


def _list_strings(value: object) -> list[str]:
    """Convert `value`, which is None, one item or a collection of items, to a list of strings."""
    if isinstance(value, Collection) and not isinstance(value, str):
        return list(map(str, value))
    return [] if value is None else [str(value)]


@dataclass(frozen=True)
class FitOptions:
    """Which model is fitted."""

    k: int | Literal["auto"] = "auto"
    method: Method = "bhattacharyya"
    rule: Rule = "gaussian"
    priors: str | dict[int, float] = "equal"  # "equal", "training" or "ID=P,..."
    regularize: Regularize = "auto"
    subclasses: int | Literal["auto"] | None = None  # see `resolve_subclasses`

    def __post_init__(self) -> None:
        _validate_integers(self, 1, "k", *["subclasses"] * (self.subclasses is not None), alternative="auto")
        for name, choices in {"method": Method, "rule": Rule, "regularize": Regularize}.items():
            validate_choice(name, getattr(self, name), get_args(choices))
        if isinstance(self.priors, dict):
            object.__setattr__(self, "priors", ",".join(f"{key}={p}" for key, p in self.priors.items()))
        if self.method == "lda-per-class" and self.rule == "sequential":
            raise RsfeatureError(
                "`--method lda-per-class` uses the nearest mean, not `--rule sequential`. Change one."
            )

    def resolve_subclasses(self) -> int | Literal["auto"]:
        """Return `subclasses` or its default: "auto", but 1 for the textbook models, which define no more."""
        is_textbook = self.regularize == "none" or self.rule != "gaussian" or self.method.startswith("lda")
        return self.subclasses or (1 if is_textbook else "auto")

    @property
    def needs_cross_validation(self) -> bool:
        """Whether any hyperparameter is selected by cross-validation."""
        return "auto" in (self.k, self.regularize, self.subclasses)


@dataclass(frozen=True)
class MapOptions:
    """Which outputs are computed for each scene, and how."""

    context: bool = False
    confidence: bool = False
    reject: float | None = None
    threshold: float = 0.99  # the posterior at which the sequential rule stops
    cog: bool = False
    force: bool = False  # proceed even if the scene does not match the training data

    def __post_init__(self) -> None:
        is_valid = self.reject is None or 0 < self.reject < 1
        validate_option("reject", self.reject, is_valid, "a probability between 0 and 1, such as 0.001")
        is_valid = 0 < self.threshold <= 1
        validate_option("threshold", self.threshold, is_valid, "a probability up to 1, such as 0.99")


@dataclass(frozen=True)
class RankOptions:
    """How `rank` orders the bands. `order_bands` validates these."""

    criterion: Criterion = "jeffries-matusita"
    summary: Summary = "expected"
    search: Search = "effective"
    count: int | None = None
    exponent: float = 0.5


@dataclass(frozen=True)
class SamplingOptions:
    """The sampling design of `points` and `assess`."""

    per_class: int = 50
    count: int | None = None
    seed: int = 0
    probability_sample: bool = False

    def __post_init__(self) -> None:
        _validate_integers(self, 2, "per_class")
        _validate_integers(self, 0, "count", "seed")


@dataclass(frozen=True)
class RunOptions:
    """Where and how the work runs. None of these changes a result."""

    workers: int | None = None
    block_size: int | None = None
    scheduler: str | None = None
    overwrite: bool = False
    shard: str | None = None  # "I/N", I from 0

    def __post_init__(self) -> None:
        _validate_integers(self, 1, "workers", "block_size")

    @property
    def shard_slice(self) -> slice:
        """The slice of a sorted batch that belongs to the shard."""
        match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", self.shard or "0/1")
        index, count = map(int, match.groups()) if match else (0, 0)
        validate_option("shard", self.shard, index < count, "I/N, with I from 0 to N - 1, such as 0/4")
        return slice(index, None, count)


@dataclass(frozen=True)
class Settings:
    """All the groups of options."""

    scene: SceneOptions = SceneOptions()
    feature: FeatureOptions = FeatureOptions()
    label: LabelOptions = LabelOptions()
    fit: FitOptions = FitOptions()
    map: MapOptions = MapOptions()
    rank: RankOptions = RankOptions()
    sampling: SamplingOptions = SamplingOptions()
    run: RunOptions = RunOptions()

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Settings:
        """Sort `keywords` into their groups. The caller has checked their names."""
        groups = {
            name: type(defaults)(**{key: keywords[key] for key in vars(defaults) if key in keywords})
            for name, defaults in vars(cls()).items()
        }
        return cls(**groups)


DEFAULTS = {name: value for group in vars(Settings()).values() for name, value in vars(group).items()}
