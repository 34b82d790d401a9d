"""`report`: describe a model and its class maps on one HTML page."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from rsfeature.assessment.areas import measure_class_areas
from rsfeature.assessment.audit import Audit
from rsfeature.assessment.class_maps import open_class_maps
from rsfeature.errors import format_flag
from rsfeature.io.discovery.inputs import list_input_files, open_scenes
from rsfeature.io.labels.collection import Labels
from rsfeature.io.writers.output_spec import OutputSpec
from rsfeature.model.file import resolve_model
from rsfeature.model.fitted import FittedModel
from rsfeature.options import Location, SceneOptions, Settings, is_location, list_changed_options
from rsfeature.parallel.runner import Runner
from rsfeature.prediction.batch import predict_batch
from rsfeature.prediction.scene_result import SceneResult
from rsfeature.raster.pixel_area import compute_pixel_hectares
from rsfeature.raster.scene import Scene
from rsfeature.report.label_map import build_label_review
from rsfeature.report.page import ClassAreaSummary, render_report
from rsfeature.report.preview import build_previews
from rsfeature.storage.atomic import build_temporary_path, prepare_output_path, remove_tree, write_file

REJECTED_ID = -1  # no class has this id


def classify_and_write_report(
    model: FittedModel | Location, inputs: Any, output: Location, settings: Settings
) -> list[SceneResult]:
    """Write the report of `model`, with temporary class maps of any scenes in `inputs`."""
    scenes = open_scenes(inputs, settings.scene)
    other_inputs: list[Any] = list(filter(is_location, [model, settings.scene.scenes]))
    files = other_inputs + list_input_files(scenes)
    path = prepare_output_path(output, files, settings.run.overwrite, [".html", ".htm"])
    model = resolve_model(model)
    map_directory = build_temporary_path(path)  # beside `path`, a cluster's workers can access it
    try:
        results = predict_batch(model, scenes, map_directory, settings) if scenes else []
        write_report(model, path, results)
    finally:
        remove_tree(map_directory)
    return results


def write_report(
    model: FittedModel,
    path: Location,
    results: Sequence[SceneResult] = (),
    command: str | None = None,
    audited: tuple[Labels, Audit] | None = None,
) -> None:
    """Write the page, replacing any file at `path`. `command` is the command line that produced `results`."""
    mapped = {item.scene: item for item in results if isinstance(item.scene, Scene) and item.outputs}
    maps = [
        (scene, str(item.outputs["classes"])) for scene, item in mapped.items() if any(item.counts.values())
    ]
    failed_names = [result.scene.name for result in results if result.status == "failed"]
    previews, areas = build_previews(model.classes, maps), _summarize_areas(model, mapped) if mapped else None
    review = build_label_review(model.classes, maps, *audited) if audited else None
    page = render_report(
        model, command or _format_training_command(model), previews, areas, failed_names, review
    )
    write_file(path, page.encode(errors="replace"))


def _summarize_areas(model: FittedModel, results: dict[Scene, SceneResult]) -> ClassAreaSummary:
    """Sum the area of each class: in hectares if every scene has a scale, and in pixels otherwise."""
    pixel_areas = [compute_pixel_hectares(scene.grid) for scene in results]
    has_scale = all(pixel_area is not None for pixel_area in pixel_areas)
    totals: Counter[int] = Counter()
    for result, pixel_area in zip(results.values(), pixel_areas, strict=True):
        pixel_area = np.asarray(pixel_area if has_scale else 1.0)
        counts = result.counts | {REJECTED_ID: result.rejected}
        areas = {class_id: count * pixel_area.mean() for class_id, count in counts.items()}
        if np.ptp(pixel_area) > 0.01 * pixel_area.mean():  # then a class's area depends on its location
            class_maps = open_class_maps([result.outputs["classes"]], SceneOptions())
            table = measure_class_areas(class_maps, Runner())
            areas.update(zip(table.class_ids, table.areas.sum(axis=0), strict=True))
        totals.update(areas)
    classes = OutputSpec((), "", 0, model.classes, REJECTED_ID if totals[REJECTED_ID] else None).legend
    class_areas = [totals[map_class.id] for map_class in classes]
    return ClassAreaSummary(len(results), classes, class_areas, "ha" if has_scale else "pixels")


def _format_training_command(model: FittedModel) -> str:
    """Reconstruct the command line, with placeholders for the input files, which a model does not store."""
    arguments = ["rsfeature", "train", "SCENE...", "--labels", "LABELS"]
    for name, value in list_changed_options(model.options).items():
        arguments += [format_flag(name), str(value)]
    return shlex.join([*arguments, "-o", "model.json"])
