"""Checks on a small pixel sample of each labelled scene: reading diagnostics and consistency of units."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from rsfeature.errors import RsfeatureError
from rsfeature.extraction.labelled_tiles import SceneBands
from rsfeature.formatting import format_names
from rsfeature.parallel.runner import Runner
from rsfeature.radiometry import Radiometry
from rsfeature.raster.inspection import diagnose_scene, read_pixel_sample
from rsfeature.raster.scene import Scene

MAX_NOTE_COUNT = 12


def collect_scene_notes(scenes: Sequence[Scene], runner: Runner) -> list[str]:
    """Return the distinct notes of `scenes`, prefixed by the scene names unless a note applies to all."""
    names_by_note = defaultdict(list)
    for scene, scene_notes in zip(scenes, runner.map(_read_scene_notes, scenes), strict=True):
        for note in scene_notes:
            names_by_note[note].append(scene.name)
    notes = [
        note if len(names) == len(scenes) else f"{format_names(names, 3)}: {note}"
        for note, names in names_by_note.items()
    ]
    return truncate_notes(notes)


def truncate_notes(notes: list[str]) -> list[str]:
    """Replace the `notes` after `MAX_NOTE_COUNT` by their count, if there are at least two of them."""
    excess = len(notes) - MAX_NOTE_COUNT
    return notes if excess < 2 else [*notes[:MAX_NOTE_COUNT], f"{excess:,} more such notes are not shown."]


def _read_scene_notes(scene: Scene) -> tuple[str, ...]:
    try:
        return diagnose_scene(scene)
    except RsfeatureError:  # a corrupt block outside the labels must not prevent training
        return scene.notes


def validate_consistent_units(sources: Sequence[SceneBands], runner: Runner) -> None:
    """Raise if any of `sources` is clearly in other units than the first one that has a valid sample."""
    for index, source in enumerate(sources[:-1]):
        if len(sample := runner.map(_read_valid_sample, [source])[0]):
            validate = partial(_validate_scene_units, Radiometry.from_samples(sample), source.scene.name)
            runner.map(validate, sources[index + 1 :])
            return


def _read_valid_sample(source: SceneBands) -> np.ndarray:
    with source.open() as reader:
        sample = read_pixel_sample(source.scene, reader)
    return sample[~np.isnan(sample).any(axis=1)]


def _validate_scene_units(reference: Radiometry, reference_name: str, source: SceneBands) -> None:
    sample = _read_valid_sample(source)
    try:
        reference.validate_units(sample, source.scene.name)
    except RsfeatureError:
        raise RsfeatureError(
            f"{source.scene.name} and {reference_name} are in different units: typical values are "
            f"{np.median(sample):.4g} and {np.median(reference.quantiles[1]):.4g}. Declare each file's scale "
            "and offset, for example with `gdal_edit -scale -offset`, or skip this check with --force."
        ) from None
