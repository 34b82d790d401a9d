"""Count the reference pixels by their mapped class and their reference class."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from rsfeature.assessment.areas import index_class_ids
from rsfeature.assessment.class_maps import WINDOW_SHAPE, ClassMap
from rsfeature.block import Block
from rsfeature.errors import RsfeatureError
from rsfeature.io.labels.aligned import AlignedLabels
from rsfeature.io.labels.collection import Labels
from rsfeature.legend import validate_class_count
from rsfeature.options import Settings
from rsfeature.parallel.runner import Runner
lazy from rsfeature.features.tables import open_table_series, read_table_scene
lazy from rsfeature.model.fitted import FittedModel
lazy from rsfeature.prediction.predictor import BlockPredictor

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ConfusionCounts:
    """The sparse confusion matrix of a part of the reference. Parts are merged by addition."""

    pair_counts: Counter[tuple[int, int]]  # by mapped id and reference id
    excluded_counts: Counter[str]  # reference pixels that are not in `pair_counts`, by cause
    feature_indices: np.ndarray  # of the features that contributed a pixel

    def __add__(self, other: ConfusionCounts) -> ConfusionCounts:
        validate_class_count(len({reference_id for _, reference_id in self.pair_counts}), "The reference")
        return ConfusionCounts(
            self.pair_counts + other.pair_counts,
            self.excluded_counts + other.excluded_counts,
            np.union1d(self.feature_indices, other.feature_indices),
        )


def count_map_confusion(maps: Sequence[ClassMap], reference: Labels, runner: Runner) -> ConfusionCounts:
    """Compare `maps` with `reference`, reading only the windows that hold reference pixels."""
    tasks = []
    for class_map in maps:
        scene = class_map.scene
        labels = reference.align_to_grid(scene.grid, scene.name.removesuffix("_classes"), scene.area)
        windows = labels.list_windows(WINDOW_SHAPE)
        tasks += [(class_map, window, labels.clip_to_window(window)) for window in windows]
        for note in labels.notes:
            log.info(note)
    counts = runner.map_reduce(_count_window, tasks, ConfusionCounts.__add__, "Comparing") if tasks else None
    if counts is None or not (counts.pair_counts or counts.excluded_counts):
        raise reference.build_no_overlap_error([class_map.grid for class_map in maps])
    return counts


def _count_window(task: tuple[ClassMap, Window, AlignedLabels]) -> ConfusionCounts:
    class_map, window, labels = task
    pixels = labels.read(window)
    values, is_valid, has_priority = (
        array if len(pixels.pixel_indices) == len(array) else array[pixels.pixel_indices]
        for array in class_map.read_window(window)
    )
    rejected = class_map.rejected
    is_rejected = np.zeros_like(is_valid) if rejected is None else is_valid & (values == rejected)
    is_counted = has_priority & is_valid & ~is_rejected
    excluded_counts = Counter(
        nodata=_count_true(has_priority & ~is_valid),
        rejected=_count_true(has_priority & is_rejected),
        overlap=_count_true(~has_priority & is_valid),
        conflicting=len(pixels.conflicting_class_ids),
        # Evidence that 0 is a class of the map, and not its nodata value.
        zero=0 if class_map.classes else _count_true(~is_valid & (values == 0) & (pixels.class_ids == 0)),
    )
    pair_counts = _count_pairs(values[is_counted], pixels.class_ids[is_counted], class_map.name)
    feature_indices = np.unique(pixels.feature_indices[pixels.feature_indices >= 0])
    return ConfusionCounts(pair_counts, +excluded_counts, feature_indices)


def count_table_confusion(model: FittedModel, reference: Labels, settings: Settings) -> ConfusionCounts:
    """Classify the rows of a table of labelled spectra, and compare the classes with the labels."""
    table = reference.read_spectra().apply_scene_options(settings.scene)
    predictor = BlockPredictor(model, settings.map)
    if model.calendar:
        table, scene = open_table_series(table, settings.scene)
        if scene is None:
            raise RsfeatureError(
                "The model needs a time series: a date in each band's column name, or a date column."
            )
        table = read_table_scene(table, predictor.prepare_scene(scene, settings.scene))
    values = table.values[:, predictor.match_bands(table.bands, "The table")]
    if not settings.map.force:
        predictor.radiometry.validate_units(values, "The table")
    mapped_ids = predictor(Block.from_values(values))["classes"].ravel()
    is_valid = mapped_ids != predictor.encoding.nodata
    pair_counts = _count_pairs(mapped_ids[is_valid], table.class_ids[is_valid], "The model")
    feature_indices = np.flatnonzero(reference.feature_class_ids >= 0)
    return ConfusionCounts(pair_counts, Counter(nodata=_count_true(~is_valid)), feature_indices)


def _count_true(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))


def _count_pairs(
    mapped_ids: np.ndarray, reference_ids: np.ndarray, map_name: str
) -> Counter[tuple[int, int]]:
    """Count the occurrences of each pair of a mapped id and a reference id."""
    row_ids, rows = index_class_ids(mapped_ids, map_name)
    column_ids, columns = index_class_ids(reference_ids, "The reference")
    width, dtype = len(column_ids), np.min_scalar_type(len(row_ids) * len(column_ids))
    counts = np.bincount(rows.astype(dtype) * width + columns.astype(dtype))
    pairs = {(row_ids[i // width], column_ids[i % width]): int(counts[i]) for i in np.flatnonzero(counts)}
    return Counter(pairs)
