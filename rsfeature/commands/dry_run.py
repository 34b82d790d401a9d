"""`--dry-run`: list the scenes, their bands and their outputs, but predict and write nothing."""

from collections.abc import Sequence
from typing import Any

from rsfeature.bands import format_band
from rsfeature.errors import RsfeatureError
from rsfeature.io.discovery.inputs import open_scenes
from rsfeature.io.labels.loading import add_scene_labels, load_labels
from rsfeature.io.sources.declared_source import DeclaredSource
from rsfeature.model.file import resolve_model
from rsfeature.options import Location, Settings
from rsfeature.outputs import list_output_names
from rsfeature.prediction.output_paths import OutputPaths
from rsfeature.prediction.predictor import BlockPredictor, validate_rule_options
from rsfeature.raster.inspection import diagnose_scene
from rsfeature.raster.scene import Scene, UnreadableScene
from rsfeature.storage.urls import redact_credentials

type ScenePlan = dict[str, Any]


def plan_training(inputs: Any, labels: Any, output: Location | None, settings: Settings) -> list[ScenePlan]:
    """Describe each scene for a command that takes `labels`, which may be in a directory of `inputs`."""
    validate_rule_options(settings.fit, settings.map)
    labels = load_labels(labels, settings.label)
    scenes = open_scenes(inputs, settings.scene, labels.files, is_plan=True)
    if settings.label.recodes_classes:
        add_scene_labels(
            labels, {item.name: item.labels for item in scenes if isinstance(item, Scene)}
        ).recode_classes()
    output_names = list_output_names("classes", settings.map, settings.fit.rule)
    return _plan_scenes(scenes, output, settings, output_names)


def plan_prediction(
    model: Location, inputs: Any, output: Location, settings: Settings, primary_output: str
) -> list[ScenePlan]:
    """Describe each scene, with the bands that `model` reads."""
    predictor = BlockPredictor(resolve_model(model), settings.map, primary_output)
    scenes = open_scenes(inputs, settings.scene, is_plan=True)
    return _plan_scenes(scenes, output, settings, tuple(predictor.output_specs), predictor)


def _plan_scenes(
    scenes: Sequence[Scene | UnreadableScene],
    output: Location | None,
    settings: Settings,
    output_names: tuple[str, ...],
    predictor: BlockPredictor | None = None,
) -> list[ScenePlan]:
    output_paths = output and OutputPaths(output, output_names, scenes, settings.run)

    def plan_scene(scene: Scene | UnreadableScene) -> ScenePlan:
        if isinstance(scene, UnreadableScene):
            return {"scene": scene.name, "error": scene.error}
        try:
            scene = predictor.prepare_scene(scene, settings.scene) if predictor else scene
            bands = predictor.match_bands(scene.bands, scene.name) if predictor else scene.selected_bands
            notes = _list_notes(scene)
        except RsfeatureError as error:
            return {"scene": scene.name, "error": error.message}
        return {
            "scene": scene.name,
            "size": f"{scene.grid.width} x {scene.grid.height}",
            "files": [redact_credentials(file) for file in scene.files],
            "bands": [format_band(scene.bands, band) for band in bands],
            "notes": list(notes),
            "outputs": list(map(str, output_paths.get_scene_paths(scene).values())) if output_paths else [],
        }

    return [plan_scene(scene) for scene in scenes[settings.run.shard_slice]]


def _list_notes(scene: Scene) -> Sequence[str]:
    """Diagnose `scene`. If it comes from a catalogue, only name its masks, so that no raster is opened."""
    if not any(isinstance(source, DeclaredSource) for source in scene.sources):
        return diagnose_scene(scene)
    titles = list(dict.fromkeys(mask.encoding.title for mask in scene.stored.masks))
    return [*scene.notes, *(f"The {title} masks its pixels." for title in titles)]
