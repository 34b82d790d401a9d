"""The type and description of each option, in the groups that functions and commands take.

Signatures, docstrings and command-line options are built from these groups. `options.py` holds the defaults
and the validation.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_args

from rsfeature.options import (
    DEFAULTS,
    AreaLike,
    ClassList,
    Criterion,
    CrsLike,
    Location,
    Method,
    Regularize,
    Rule,
    Search,
    Summary,
)


class Help(NamedTuple):
    """The description of an option, and the placeholder for its value on the command line."""

    text: str
    metavar: str | None = None


class Keyword(NamedTuple):
    name: str
    annotation: Any
    default: Any
    help: Help


def list_keywords(group: type) -> Iterator[Keyword]:
    """List the options of one of the groups below."""
    for name, annotated in group.__annotations__.items():
        annotation, description = get_args(annotated)
        yield Keyword(name, annotation, DEFAULTS[name], description)


class MaskKeywords(TypedDict, total=False):
    mask: Annotated[
        Location,
        Help(
            "The product's quality band, no mask, or also a raster in which non-zero excludes. "
            "A directory or a quoted glob has one for each scene or date.",
            "auto|none|PATH",
        ),
    ]
    nodata: Annotated[float | Literal["none"] | None, Help("The missing value, replacing the declared one.")]


class AreaKeywords(TypedDict, total=False):
    aoi: Annotated[
        AreaLike | None,
        Help("Use only this area: polygons in any CRS, or a box in degrees.", "FILE|W,S,E,N"),
    ]


class UnitKeywords(MaskKeywords, total=False):
    scale: Annotated[
        float | None, Help("Measurement = stored * scale + offset. Replaces the declared scale.")
    ]
    offset: Annotated[float | None, Help("Replaces the declared offset.")]


class SceneKeywords(UnitKeywords, AreaKeywords, total=False):
    bands: Annotated[
        str | Sequence[int] | None,
        Help("Numbers, ranges, names or wavelengths: 1-4,B8A,1340-1460nm.", "LIST"),
    ]
    exclude_bands: Annotated[str | Sequence[int] | None, Help("Bands to exclude, in the same form.", "LIST")]
    resolution: Annotated[float | None, Help("The pixel size in CRS units. By default, the finest band's.")]
    crs: Annotated[CrsLike | None, Help("Reproject to this CRS, on one grid for all scenes.", "CRS")]
    stack: Annotated[bool, Help("Join the dates of each footprint into one scene.")]
    datetime: Annotated[
        str | date | Sequence[str | date | None] | None,
        Help("Keep the acquisitions of this period, ends included: 2017, 2017-04/2017-09.", "START/END"),
    ]
    scenes: Annotated[
        Location | None,
        Help("A CSV list of scenes: path, and optionally scene, labels, mask, date.", "LIST.csv"),
    ]


class FeatureKeywords(TypedDict, total=False):
    interval: Annotated[
        int | Literal["auto", "none"],
        Help(
            "The step of a time series' calendar. none keeps the dates as bands, and fills no gap.",
            "auto|DAYS|none",
        ),
    ]


class LabelKeywords(TypedDict, total=False):
    class_field: Annotated[str | None, Help("The field or column that holds the class.", "NAME")]
    class_names: Annotated[Location | None, Help("A CSV file of id, name and optionally color.", "FILE.csv")]
    layer: Annotated[str | None, Help("The layer of a vector file. By default, all.", "NAME")]
    where: Annotated[str | None, Help("Use only the features that match this SQL condition.", "SQL")]
    buffer: Annotated[float, Help("Grow features by this many metres; if negative, shrink them.", "METRES")]
    encoding: Annotated[
        str | None, Help("The encoding of label files that declare none. By default, UTF-8.", "NAME")
    ]
    merge: Annotated[
        str | Sequence[str] | Mapping[str, ClassList] | None,
        Help("Merge these classes, by name or id, into one called NAME. Repeatable.", "NAME=A,B"),
    ]
    exclude_classes: Annotated[
        str | Sequence[str] | Sequence[int] | None, Help("Leave out these classes, by name or id.", "A,B")
    ]


class StatisticsKeywords(TypedDict, total=False):
    priors: Annotated[
        str | dict[int, float], Help("The prior probabilities of the classes.", "equal|training|ID=P,...")
    ]
    regularize: Annotated[Regularize, Help("Shrink the class covariances.")]


class FitKeywords(StatisticsKeywords, total=False):
    k: Annotated[int | Literal["auto"], Help("The number of reduced bands.")]
    method: Annotated[Method, Help("The method that reduces the bands.")]
    rule: Annotated[Rule, Help("The decision rule.")]
    subclasses: Annotated[
        int | Literal["auto"] | None,
        Help("The most Gaussians for a class. By default auto; 1 with LDA, another rule or no shrinkage."),
    ]


class ThresholdKeywords(TypedDict, total=False):
    threshold: Annotated[float, Help("The posterior at which the sequential rule stops.", "P")]


class DecisionKeywords(ThresholdKeywords, total=False):
    context: Annotated[bool, Help("Use the evidence of neighbouring pixels.")]
    reject: Annotated[float | None, Help("Mark pixels beyond this tail of every class, such as 0.001.", "P")]


class ConfidenceKeywords(DecisionKeywords, total=False):
    confidence: Annotated[bool, Help("Also output the probability that the mapped class is right.")]


class ForceKeywords(TypedDict, total=False):
    force: Annotated[bool, Help("Proceed even if a scene does not match the training data.")]


class ThreadKeywords(TypedDict, total=False):
    workers: Annotated[int | None, Help("The number of threads. By default, the allotted CPUs.", "N")]
    block_size: Annotated[
        int | None, Help("The side of a block in pixels. By default, to suit the file.", "N")
    ]


class ClusterKeywords(ThreadKeywords, total=False):
    scheduler: Annotated[str | None, Help("Run on this Dask scheduler.", "ADDRESS|FILE")]


class FileKeywords(ClusterKeywords, total=False):
    overwrite: Annotated[bool, Help("Replace outputs that hold another result.")]


class RasterFileKeywords(FileKeywords, total=False):
    cog: Annotated[bool, Help("Write cloud-optimised GeoTIFFs, with overviews.")]


class ReduceArrayKeywords(SceneKeywords, ForceKeywords, ThreadKeywords): ...


class BandsUsedKeywords(ThresholdKeywords, ReduceArrayKeywords): ...


class DecisionArrayKeywords(DecisionKeywords, ReduceArrayKeywords): ...


class ClassifyArrayKeywords(ConfidenceKeywords, ReduceArrayKeywords): ...


class ReduceKeywords(SceneKeywords, ForceKeywords, RasterFileKeywords, total=False):
    shard: Annotated[str | None, Help("Process only shard I of N of the scenes, counting from 0.", "I/N")]


class ClassifyKeywords(ConfidenceKeywords, ReduceKeywords): ...


class TrainKeywords(
    LabelKeywords, FitKeywords, SceneKeywords, FeatureKeywords, ForceKeywords, ClusterKeywords
): ...


class TrainFileKeywords(TrainKeywords, FileKeywords): ...


class RunKeywords(TrainKeywords, ConfidenceKeywords, RasterFileKeywords): ...


class SampleKeywords(LabelKeywords, SceneKeywords, FeatureKeywords, ForceKeywords, FileKeywords): ...


class ReportKeywords(DecisionKeywords, SceneKeywords, ForceKeywords, FileKeywords): ...


class RankKeywords(SampleKeywords, StatisticsKeywords, total=False):
    criterion: Annotated[Criterion, Help("The measure of the separation of two classes.")]
    summary: Annotated[Summary, Help("Average over the pairs of classes, or take the worst pair.")]
    search: Annotated[Search, Help("Floating and exhaustive search for the best set of `count` bands.")]
    count: Annotated[int | None, Help("The number of bands to list. By default, all.", "N")]
    exponent: Annotated[float, Help("The lambda of the Chernoff distance.")]


class AssessKeywords(LabelKeywords, UnitKeywords, AreaKeywords, ForceKeywords, FileKeywords, total=False):
    probability_sample: Annotated[
        bool, Help("The reference is a simple or stratified random sample: estimate areas and intervals.")
    ]


class PointKeywords(MaskKeywords, AreaKeywords, FileKeywords, total=False):
    per_class: Annotated[int, Help("The minimum number of points in each class.", "N")]
    count: Annotated[int | None, Help("Add points to the larger classes until there are this many.", "N")]
    seed: Annotated[int, Help("The seed of the random sample.", "N")]
