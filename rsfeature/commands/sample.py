"""`sample`: export the labelled spectra as a table, for use with other classifiers."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rsfeature.bands import Band
from rsfeature.calendars import Calendar
from rsfeature.errors import RsfeatureError
from rsfeature.extraction.labelled_tiles import LabelledTile, SceneBands
from rsfeature.extraction.pixel_reader import read_pixels
from rsfeature.extraction.plan import ExtractionPlan
from rsfeature.extraction.spatial_folds import FoldAssignment, look_up_values
from rsfeature.extraction.training_set import collect_labels, extract_from_plan
from rsfeature.io.discovery.inputs import ensure_list, list_input_files, open_scenes_strict
from rsfeature.io.labels.collection import Labels
from rsfeature.io.labels.csv_labels import is_band_column
from rsfeature.io.labels.loading import load_labels
from rsfeature.legend import MapClass
from rsfeature.model.file import resolve_model
from rsfeature.model.fitted import FittedModel
from rsfeature.options import Location, Settings, is_location
from rsfeature.parallel.factory import open_runner
from rsfeature.prediction.block_loop import validate_scene
from rsfeature.prediction.predictor import BlockPredictor
from rsfeature.raster.coordinates import compute_pixel_centres
from rsfeature.storage.atomic import prepare_output_path
from rsfeature.storage.csv_files import write_csv_table

log = logging.getLogger(__name__)

MAX_FRAME_CELLS = 2**19
REDUCED_BANDS_NOTE = (
    "The table has no folds, since the model's matrix has seen its training pixels. Test on other labels, "
    "or cross-validate the projection too, on a table without --model."
)

# The scene index, the (pixel,) attribute columns, and the (band, pixel) values.
type TileRows = tuple[int, dict[str, np.ndarray], np.ndarray]


def export_samples(
    inputs: Any, labels: Any, output: Location, model: FittedModel | Location | None, settings: Settings
) -> tuple[MapClass, ...]:
    """Write a CSV row for each labelled pixel, and return the classes with their row counts."""
    files: list[Any] = list(filter(is_location, [settings.scene.scenes, model]))
    model = None if model is None else resolve_model(model)
    predictor = BlockPredictor(model, settings.map, "reduced") if model else None
    labels = load_labels(ensure_list(labels), settings.label, model.classes if model else ())
    scenes = open_scenes_strict(inputs, settings.scene, labels.files)
    if not scenes:
        raise RsfeatureError("No scene was given. Name the scenes to read the spectra from.")
    scenes = list(map(predictor.apply_training_units, scenes)) if predictor else scenes
    labels = collect_labels(scenes, labels)
    prepare_output_path(
        output, [*files, *labels.files, *list_input_files(scenes)], settings.run.overwrite, [".csv"]
    )

    with open_runner(settings.run) as runner:
        plan = ExtractionPlan.from_labels(scenes, labels, runner)
        if predictor:
            plan = replace(
                plan, scenes=[predictor.prepare_scene(scene, settings.scene) for scene in plan.scenes]
            )
            sources = plan.match_scene_bands(predictor.training_bands, predictor.required_bands)
            notes = *labels.notes, *plan.notes, REDUCED_BANDS_NOTE
            runner.map(partial(validate_scene, predictor), plan.scenes)
            band_columns = [f"reduced_{index + 1}" for index in range(len(predictor.classifier.matrix))]
        else:
            plan = plan.apply_calendar(settings.feature.interval)
            # A first pass finds the bands that training would drop because they are missing too often.
            data = extract_from_plan(plan, labels, runner, settings, patches=False)
            sources, notes = plan.match_scene_bands(data.bands, data.used), data.notes
            band_columns = _name_band_columns(data.bands, data.used, data.calendar)
        read_rows = partial(_read_tile_rows, sources, plan.fold_assignment, predictor)
        batches = itertools.batched(plan.tiles, runner.worker_count, strict=False)
        tiles = (rows for batch in batches for rows in runner.map(read_rows, batch) if rows)
        row_counts: Counter[int] = Counter()
        frames = _build_frames(tiles, plan, labels, band_columns, row_counts)
        write_csv_table((frame.drop(columns="fold") for frame in frames) if predictor else frames, output)
    for note in notes:
        log.info(note)
    return tuple(replace(item, pixels=row_counts[item.id]) for item in labels.describe_classes(row_counts))


def _name_band_columns(bands: Sequence[Band], indices: Sequence[int], calendar: Calendar | None) -> list[str]:
    """Return the band names if they are unique and would be read back as bands, and band_N otherwise."""
    names = [(bands[index].name or "").strip() for index in indices]
    if calendar and calendar.fills_gaps:
        dates = [bands[index].date or 0 for index in indices]
        first_indices = {band.date: index for index, band in reversed(list(enumerate(bands)))}
        names = [
            f"{name or f'band_{index - first_indices[date] + 1}'}_{calendar.dates[date - 1]}"
            for name, index, date in zip(names, indices, dates, strict=True)
        ]
    keys = {name.lower() for name in names}
    is_usable = len(keys) == len(names) and all(map(is_band_column, keys))
    return names if is_usable else [f"band_{index + 1}" for index in indices]


def _read_tile_rows(
    sources: list[SceneBands],
    assignment: FoldAssignment,
    predictor: BlockPredictor | None,
    tile: LabelledTile,
) -> TileRows | None:
    source, (_, pixels) = sources[tile.scene_index], tile.read_labelled_pixels(sources)
    if not len(pixels.pixel_indices):
        return None
    with source.open() as reader:
        block = read_pixels(source.scene, reader, pixels.window, pixels.pixel_indices)
    valid_indices = np.flatnonzero(~block.find_missing_values()[:, 0].any(axis=0))
    if predictor:
        values = predictor(block)["reduced"][:, 0, valid_indices]
    elif (block.scale != 1).any() or block.offset.any():
        values = block.compute_measurements(valid_indices).T
    else:
        # As float64, the CSV file has all the digits that training uses.
        values = block.pixels[:, 0, valid_indices]
        values = values.astype(float) if values.dtype.kind == "f" else values
    pixels = pixels[valid_indices]
    columns = {
        "id": pixels.class_ids,
        "feature": pixels.feature_indices,
        "row": pixels.rows,
        "col": pixels.columns,
    }
    for name, lookup in ("field", assignment.fields), ("fold", assignment.folds):
        columns[name] = look_up_values(lookup, tile.scene_index, pixels)
    return tile.scene_index, columns, values


def _build_frames(
    tiles: Iterator[TileRows],
    plan: ExtractionPlan,
    labels: Labels,
    band_columns: list[str],
    row_counts: Counter[int],
) -> Iterator[pd.DataFrame]:
    """Yield the table in frames of at most `MAX_FRAME_CELLS`, and add their rows to `row_counts` by class."""
    class_names = {map_class.id: map_class.name for map_class in labels.describe_classes(plan.cells)}
    feature_names = np.array([*labels.list_feature_names(), ""], object)
    crs = plan.scenes[0].grid.crs
    authority = ":".join((crs and crs.to_authority(confidence_threshold=90)) or ())
    step = MAX_FRAME_CELLS // (len(band_columns) + 10)
    for scene_index, columns, values in tiles:
        scene = plan.scenes[scene_index]
        for start in range(0, values.shape[1], step):
            rows = {name: column[start : start + step] for name, column in columns.items()}
            x, y = compute_pixel_centres(scene.grid, rows["row"], rows["col"], crs).T
            patch_names = np.char.add("patch ", rows["field"].astype(str))
            attributes = {
                "class_id": rows["id"],
                "class": pd.Series(rows["id"]).map(class_names),
                "feature": np.where(rows["feature"] < 0, patch_names, feature_names[rows["feature"]]),
                "fold": rows["fold"],
                "scene": scene.name,
                "row": rows["row"],
                "col": rows["col"],
                "x": x,
                "y": y,
                "crs": authority,
            }
            row_counts.update(rows["id"].tolist())
            band_values = dict(zip(band_columns, values[:, start : start + step], strict=True))
            yield pd.DataFrame(attributes | band_values)
    if not row_counts:
        raise RsfeatureError("Every labelled pixel is nodata or masked. Check --labels, --nodata and --mask.")
