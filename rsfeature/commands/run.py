"""`run`: train a model, classify every scene, and write the report."""

import contextlib
import logging
from dataclasses import replace
from typing import Any

from rsfeature.assessment.audit import Audit, audit_training_set
from rsfeature.commands.report import write_report
from rsfeature.commands.train import (
    fit_model_to_scenes,
    has_same_outputs,
    open_training_inputs,
    read_existing_model,
    read_training_set,
)
from rsfeature.errors import RsfeatureError, SceneError
from rsfeature.extraction.training_set import collect_labels
from rsfeature.formatting import format_names
from rsfeature.io.discovery.inputs import ensure_list, open_scenes
from rsfeature.io.labels.collection import Labels
from rsfeature.io.labels.loading import load_labels
from rsfeature.model.file import encode_model
from rsfeature.model.fitted import FittedModel
from rsfeature.options import Location, Settings, validate_option
from rsfeature.outputs import AUXILIARY_OUTPUTS
from rsfeature.prediction.batch import predict_batch
from rsfeature.prediction.output_paths import OutputPaths
from rsfeature.prediction.predictor import validate_rule_options
from rsfeature.prediction.scene_result import SceneResult
from rsfeature.raster.scene import Scene, UnreadableScene
from rsfeature.report.label_map import MIN_REPORTED_SCORE
from rsfeature.report.page import PAGE_SIGNATURE
from rsfeature.storage.atomic import has_file_signature, prepare_output_path, write_file
from rsfeature.storage.locks import lock_outputs
from rsfeature.training.fit import fit_model

log = logging.getLogger(__name__)

type Batch = list[Scene | UnreadableScene]


def train_and_classify(
    inputs: Any, labels: Any, output: Location, settings: Settings, command: str | None = None
) -> tuple[FittedModel, list[SceneResult]]:
    """Write the model, the maps and the report to the directory `output`. The report quotes `command`."""
    validate_rule_options(settings.fit, settings.map)
    labels, overwrite = load_labels(ensure_list(labels), settings.label), settings.run.overwrite
    scenes = open_scenes(inputs, settings.scene, labels.files)
    paths = OutputPaths(output, ("classes", *AUXILIARY_OUTPUTS), scenes, settings.run)
    validate_option("output", str(output), not paths.file, "a directory, since `run` writes several files")
    paths.validate_paths(labels.files)
    model_path, report_path = paths.directory / "model.json", paths.directory / "report.html"
    with lock_outputs(paths.directory, [model_path, report_path]):
        previous_model = read_existing_model(model_path)
        is_rerun = previous_model is not None
        prepare_output_path(model_path, (), overwrite or is_rerun)
        has_previous_report = is_rerun and has_file_signature(report_path, PAGE_SIGNATURE)
        prepare_output_path(report_path, (), overwrite or has_previous_report)

        model, scenes, audited = _train_on_readable_scenes(scenes, labels, settings)
        superseded_model = None if overwrite or has_same_outputs(model, previous_model) else previous_model
        if superseded_model:
            failed_names = paths.read_failed_scene_names()
            is_partial = _is_partial_model(superseded_model, failed_names, scenes, labels, settings)
            prepare_output_path(model_path, (), is_partial)
            log.info("Replacing the model and the maps, since scenes that failed before can now be read.")
        results = predict_batch(model, scenes, output, settings, superseded_model=superseded_model)
        write_file(model_path, encode_model(model))
        write_report(model, report_path, results, command, audited)
    return model, results


def _is_partial_model(
    model: FittedModel, failed_names: set[str], scenes: Batch, labels: Labels, settings: Settings
) -> bool:
    """Return whether this command yields `model` when the now readable `failed_names` are excluded."""
    readable = [scene for scene in scenes if isinstance(scene, Scene)]
    subset = [scene for scene in readable if scene.name not in failed_names]
    with contextlib.suppress(RsfeatureError):
        return subset != readable and has_same_outputs(fit_model_to_scenes(subset, labels, settings), model)
    return False


def _train_on_readable_scenes(
    scenes: Batch, labels: Labels, settings: Settings
) -> tuple[FittedModel, Batch, tuple[Labels, Audit]]:
    """Train and audit the labels, excluding each scene that raises `SceneError`.

    Such a scene is returned as an `UnreadableScene`, so that the run reports it and fails.
    """
    while True:
        readable = [scene for scene in scenes if isinstance(scene, Scene)]
        unreadable = [scene for scene in scenes if isinstance(scene, UnreadableScene)]
        try:
            model, audited = _train_and_audit(readable or scenes, labels, settings)
        except SceneError as error:
            if len(readable) < 2 or all(scene.name != error.scene for scene in readable):
                raise
            failed = UnreadableScene(error.scene, error.message)
            scenes = [failed if scene.name == failed.name else scene for scene in scenes]
        except RsfeatureError as error:
            if unreadable and readable:  # training may lack the labels of the unreadable scene
                raise RsfeatureError(f"{unreadable[0].error} Without it: {error.message}") from error
            raise
        else:
            names = format_names([scene.name for scene in unreadable])
            notes = (f"Trained without {names}, which could not be used.",) if unreadable else ()
            return replace(model, notes=model.notes + notes), scenes, audited


def _train_and_audit(
    inputs: Any, labels: Labels, settings: Settings
) -> tuple[FittedModel, tuple[Labels, Audit]]:
    """Fit a model and audit the labels from one pass over the pixels, and log the notes."""
    scenes, labels = open_training_inputs(inputs, labels, settings)
    labels = collect_labels(scenes, labels)
    data = read_training_set(scenes, labels, settings, settings.fit.needs_cross_validation, groups=True)
    model, audit = fit_model(data, settings.fit), audit_training_set(data, labels)
    for note in model.notes:
        log.info(note)
    if features := [item.feature for item in audit.suspects if item.score >= MIN_REPORTED_SCORE]:
        log.info(f"These features may be mislabelled: {format_names(features)}. See the report.")
    return model, (labels, audit)
