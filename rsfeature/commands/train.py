"""`train`: fit a model to labelled scenes."""

import contextlib
import logging
from dataclasses import replace
from typing import Any

import numpy as np

from rsfeature.errors import RsfeatureError
from rsfeature.extraction.training_set import extract_training_set
from rsfeature.io.discovery.inputs import ensure_list, list_input_files, open_scenes_strict
from rsfeature.io.labels.collection import Labels
from rsfeature.io.labels.loading import load_labels
from rsfeature.model.file import compute_model_digest, encode_model, read_model
from rsfeature.model.fitted import FittedModel
from rsfeature.options import Location, Settings
from rsfeature.parallel.factory import open_runner
from rsfeature.radiometry import describe_double_offset
from rsfeature.raster.scene import Scene
from rsfeature.storage.atomic import prepare_output_path, resolve_output_path, write_file
from rsfeature.training.data import TrainingSet
from rsfeature.training.fit import fit_model

log = logging.getLogger(__name__)


def open_training_inputs(
    inputs: Any,
    labels: Any,
    settings: Settings,
    output: Location | None = None,
    suffix: str = ".csv",
    is_rerun: bool = False,
) -> tuple[list[Scene], Labels]:
    """Open the scenes and the labels, unless they are open already, and validate any `output` file.

    `suffix` names the format of `output`. With `is_rerun`, `output` may exist even without `overwrite`.
    """
    if not isinstance(labels, Labels):
        labels = load_labels(ensure_list(labels), settings.label)
    scenes = open_scenes_strict(inputs, settings.scene, labels.files)
    if output is not None:
        files = [*list_input_files(scenes), *labels.files, *ensure_list(settings.scene.scenes)]
        prepare_output_path(output, files, settings.run.overwrite or is_rerun, [suffix])
    return scenes, labels


def read_training_set(
    inputs: Any, labels: Any, settings: Settings, patches: bool = False, groups: bool = False
) -> TrainingSet:
    """Read the labelled pixels in one pass, as `extract_training_set` does."""
    scenes, labels = open_training_inputs(inputs, labels, settings)
    with open_runner(settings.run) as runner:
        data = extract_training_set(scenes, labels, runner, settings, patches=patches, groups=groups)
    offsets = np.array([scenes[0].source_bands[band].offset if scenes else 0 for band in data.used])
    note = describe_double_offset(data.samples.values, offsets)
    return replace(data, notes=(*data.notes, note)) if note else data


def fit_model_to_scenes(inputs: Any, labels: Any, settings: Settings) -> FittedModel:
    data = read_training_set(inputs, labels, settings, patches=settings.fit.needs_cross_validation)
    return fit_model(data, settings.fit)


def train_model(inputs: Any, labels: Any, settings: Settings) -> FittedModel:
    """Fit a model, and log its notes."""
    model = fit_model_to_scenes(inputs, labels, settings)
    for note in model.notes:
        log.info(note)
    return model


def train_and_save_model(inputs: Any, labels: Any, output: Location, settings: Settings) -> FittedModel:
    """Train a model, and write it to `output` unless that holds a different one and `overwrite` is unset."""
    previous_model = read_existing_model(output)
    scenes, labels = open_training_inputs(
        inputs, labels, settings, output, ".json", previous_model is not None
    )
    model = train_model(scenes, labels, settings)
    prepare_output_path(output, (), settings.run.overwrite or has_same_outputs(model, previous_model))
    write_file(output, encode_model(model))
    return model


def read_existing_model(output: Location) -> FittedModel | None:
    """Read any model at `output`. Whether it equals this run's model is known only after training."""
    if (path := resolve_output_path(output)).is_file():
        with contextlib.suppress(RsfeatureError):
            return read_model(path, FittedModel)
    return None


def has_same_outputs(model: FittedModel, other: FittedModel | None) -> bool:
    return other is not None and compute_model_digest(model) == compute_model_digest(other)
