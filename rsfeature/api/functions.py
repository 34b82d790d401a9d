"""The commands as functions. Keywords mirror their options: `--class-field` is `class_field`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

lazy import xarray

from rsfeature import keywords
from rsfeature.api.model import Model, Raster, SceneLocation
from rsfeature.api.signatures import accept_keywords
from rsfeature.errors import convert_options_to_keywords
from rsfeature.io.discovery.inputs import open_single_scene
from rsfeature.legend import MapClass
from rsfeature.model.file import read_model
from rsfeature.options import Location, Settings
from rsfeature.prediction.scene_result import SceneResult
lazy from rsfeature.assessment.audit import Audit
lazy from rsfeature.assessment.result import Assessment
lazy from rsfeature.commands.assess import assess_accuracy
lazy from rsfeature.commands.audit import audit_labels
lazy from rsfeature.commands.points import write_random_points
lazy from rsfeature.commands.predict import predict_to_files
lazy from rsfeature.commands.rank import Ranking, rank_bands
lazy from rsfeature.commands.report import classify_and_write_report
lazy from rsfeature.commands.run import train_and_classify
lazy from rsfeature.commands.sample import export_samples
lazy from rsfeature.commands.train import train_model
lazy from rsfeature.io.sources.xarray_export import export_dataarray

type Inputs = Location | Raster | Sequence[Location | Raster]
type Scenes = SceneLocation | Raster | Sequence[SceneLocation | Raster]


@accept_keywords(keywords.SceneKeywords)
def open_scene(
    location: SceneLocation | Sequence[SceneLocation], **options: Unpack[keywords.SceneKeywords]
) -> xarray.DataArray:
    """Open one scene without reading its pixels.

    Parameters
    ----------
    location : path, URL, STAC object or list of them
        A scene in any form that the command takes.

    Returns
    -------
    xarray.DataArray
        The stored values as a lazy (band, y, x) array. Its coordinates describe the bands and the mask.
    """
    scene_options = Settings.from_keywords(**options).scene
    scene = open_single_scene(location, scene_options)
    array = export_dataarray(scene)
    return array.isel(band=list(scene.selected_bands)) if scene_options.selects_bands else array


def load_model(path: Location) -> Model:
    """Read a model file.

    Parameters
    ----------
    path : path
        A file that `Model.save` or the command wrote, in this or any earlier release.

    Returns
    -------
    Model
        The model that the file holds.
    """
    return read_model(path, Model)


@accept_keywords(keywords.TrainKeywords)
def train(
    scene: Scenes | None = None, labels: Inputs | None = None, **options: Unpack[keywords.TrainKeywords]
) -> Model:
    """Fit a model to labelled scenes, or to a table of spectra.

    Parameters
    ----------
    scene : path, STAC object, array or list of them, optional
        The scenes. An ndarray is (band, y, x). A table of spectra needs none.
    labels : path, array or list of them, optional
        Label rasters, vector files or CSV tables. A `scenes` list may name them instead.

    Returns
    -------
    Model
        The fitted model. Its `notes` say what training excluded and selected.
    """
    return Model(**vars(train_model(scene, labels, Settings.from_keywords(**options))))


@accept_keywords(keywords.ClassifyKeywords)
def classify(
    model: Model | Location,
    scene: Scenes | None,
    output: Location,
    **options: Unpack[keywords.ClassifyKeywords],
) -> list[SceneResult]:
    """Write a class map of each scene.

    Parameters
    ----------
    model : Model or path
        The model, or its file.
    scene : path, STAC object, array or list of them
        The scenes; None if `scenes` lists them.
    output : path
        A directory or, for one scene, a .tif file.

    Returns
    -------
    list of SceneResult
        One for each scene. A single scene that fails raises; in a batch its status is "failed".
    """
    settings = Settings.from_keywords(**options)
    return _translate_errors(predict_to_files(model, scene, output, settings, "classes"))


@accept_keywords(keywords.ReduceKeywords)
def reduce(
    model: Model | Location,
    scene: Scenes | None,
    output: Location,
    **options: Unpack[keywords.ReduceKeywords],
) -> list[SceneResult]:
    """Write the k reduced bands of each scene, as float32.

    Parameters
    ----------
    model : Model or path
        The model, or its file.
    scene : path, STAC object, array or list of them
        The scenes; None if `scenes` lists them.
    output : path
        A directory or, for one scene, a .tif file.

    Returns
    -------
    list of SceneResult
        As from `classify`.
    """
    settings = Settings.from_keywords(**options)
    return _translate_errors(predict_to_files(model, scene, output, settings, "reduced"))


@accept_keywords(keywords.RunKeywords)
def run(
    scene: Scenes | None, labels: Inputs | None, output: Location, **options: Unpack[keywords.RunKeywords]
) -> tuple[Model, list[SceneResult]]:
    """Train a model, classify the scenes with it, and write a report.

    Parameters
    ----------
    scene : path, STAC object, array or list of them
        The scenes; None if `scenes` lists them.
    labels : path, array or list of them
        The labels, as for `train`.
    output : path
        The directory for the model, the maps and the report.

    Returns
    -------
    model : Model
        The fitted model.
    results : list of SceneResult
        As from `classify`.
    """
    model, results = train_and_classify(scene, labels, output, Settings.from_keywords(**options))
    return Model(**vars(model)), _translate_errors(results)


@accept_keywords(keywords.RankKeywords)
def rank(
    scene: Scenes | None,
    labels: Inputs | None = None,
    output: Location | None = None,
    **options: Unpack[keywords.RankKeywords],
) -> Ranking:
    """Order the original bands by how much each adds to the separation of the classes.

    Parameters
    ----------
    scene : path, STAC object, array or list of them
        The scenes; None for a table of spectra.
    labels : path, array or list of them, optional
        The labels, as for `train`.
    output : path, optional
        A CSV file for the ranking.

    Returns
    -------
    Ranking
        The band indices, best first, with their scores.
    """
    return rank_bands(scene, labels, output, Settings.from_keywords(**options))


@accept_keywords(keywords.SampleKeywords)
def sample(
    scene: Scenes | None,
    labels: Inputs | None,
    output: Location,
    model: Model | Location | None = None,
    **options: Unpack[keywords.SampleKeywords],
) -> tuple[MapClass, ...]:
    """Write a CSV row for each labelled pixel that training would use.

    Parameters
    ----------
    scene : path, STAC object, array or list of them
        The scenes; None if `scenes` lists them.
    labels : path, array or list of them
        The labels, as for `train`.
    output : path
        The CSV file.
    model : Model or path, optional
        Write this model's reduced bands instead of the original ones.

    Returns
    -------
    tuple of MapClass
        The classes, with the number of rows of each in `pixels`.
    """
    return export_samples(scene, labels, output, model, Settings.from_keywords(**options))


@accept_keywords(keywords.SampleKeywords)
def audit(
    scene: Inputs | None,
    labels: Inputs | None = None,
    output: Location | None = None,
    **options: Unpack[keywords.SampleKeywords],
) -> Audit:
    """Rank the polygons, points, raster patches or table rows that are probably mislabelled.

    Parameters
    ----------
    scene : path, array or list of them
        The scenes; None for a table of spectra.
    labels : path, array or list of them, optional
        The labels, as for `train`.
    output : path, optional
        A .gpkg or .csv file for the suspects.

    Returns
    -------
    Audit
        The suspects, most suspect first, each with a suggested class.
    """
    return audit_labels(scene, labels, output, Settings.from_keywords(**options))


@accept_keywords(keywords.AssessKeywords)
def assess(
    maps: Inputs | Model,
    labels: Inputs,
    output: Location | None = None,
    **options: Unpack[keywords.AssessKeywords],
) -> Assessment:
    """Compare class maps with reference labels.

    Parameters
    ----------
    maps : path, array or list of them, or Model
        The class maps. A model or its file is scored on a table of labelled spectra.
    labels : path, array or list of them
        The reference.
    output : path, optional
        A CSV file for the metrics.

    Returns
    -------
    Assessment
        The confusion matrix and the accuracy metrics.
    """
    return assess_accuracy(maps, labels, output, Settings.from_keywords(**options))


@accept_keywords(keywords.PointKeywords)
def draw_points(
    maps: Inputs, output: Location, **options: Unpack[keywords.PointKeywords]
) -> tuple[MapClass, ...]:
    """Write a stratified random sample of pixel centres, shuffled and without the map's class.

    Parameters
    ----------
    maps : path, array or list of them
        The class maps.
    output : path
        A .gpkg or .csv file.

    Returns
    -------
    tuple of MapClass
        The classes, with the number of points of each in `pixels`.
    """
    return write_random_points(maps, output, Settings.from_keywords(**options))


@accept_keywords(keywords.ReportKeywords)
def make_report(
    model: Model | Location,
    output: Location,
    scene: Scenes | None = None,
    **options: Unpack[keywords.ReportKeywords],
) -> list[SceneResult]:
    """Write the HTML report of a model.

    Parameters
    ----------
    model : Model or path
        The model, or its file.
    output : path
        The HTML file.
    scene : path, STAC object, array or list of them, optional
        Scenes to classify for the report. Their maps are not kept.

    Returns
    -------
    list of SceneResult
        As from `classify`.
    """
    settings = Settings.from_keywords(**options)
    return _translate_errors(classify_and_write_report(model, scene, output, settings))


def _translate_errors(results: list[SceneResult]) -> list[SceneResult]:
    """Respell the command-line options in each error as keywords."""
    return [replace(item, error=item.error and convert_options_to_keywords(item.error)) for item in results]
