"""Extraction from a table of labelled spectra, with no scene."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rsfeature.bands import Band
from rsfeature.block import Block
from rsfeature.extraction import accumulators
from rsfeature.extraction.group_samples import GroupSample, compute_max_group_size, sample_groups
from rsfeature.extraction.spatial_folds import MAX_FIELD_SHARE, assign_folds
from rsfeature.io.labels.aligned import group_indices
from rsfeature.legend import MapClass
from rsfeature.radiometry import Radiometry
from rsfeature.statistics.moments import Moments
from rsfeature.training.data import FOLD_COUNT, Samples, TrainingSet
lazy from rsfeature.io.labels.csv_labels import SpectraTable


def assign_row_folds(
    class_ids: np.ndarray, group_ids: np.ndarray | None, max_group_share: float = MAX_FIELD_SHARE
) -> np.ndarray:
    """Assign the rows of each class evenly to folds, keeping rows with equal `group_ids` together.

    Without `group_ids`, or if one group exceeds `max_group_share` of a class, each fold takes consecutive
    rows, because adjacent rows are correlated.
    """
    folds, fold_loads = np.zeros(len(class_ids), np.int64), np.zeros(FOLD_COUNT)
    row_groups = np.unique(folds if group_ids is None else group_ids, return_inverse=True)[1]
    group_folds = np.full(len(class_ids), -1, np.int8)  # a group may hold several classes
    for rows in group_indices(class_ids).values():
        groups, parts, sizes = np.unique(row_groups[rows], return_inverse=True, return_counts=True)
        if group_ids is None or sizes.max() > max_group_share * len(rows):
            parts = np.arange(len(rows)) * FOLD_COUNT // len(rows)
            folds[rows] = assign_folds(parts, np.ones(len(rows)), fold_loads)
        else:
            folds[rows] = assign_folds(parts, np.ones(len(rows)), fold_loads, group_folds[groups])
            group_folds[row_groups[rows]] = folds[rows]
    return folds


def extract_table_rows(
    spectra: SpectraTable, used: Sequence[int], groups: bool = False
) -> accumulators.ExtractionResult:
    """Accumulate the statistics of the `used` band columns of `spectra`, and with `groups` sample those."""
    block = Block.from_values(spectra.values[:, list(used)])
    is_valid, invalid = accumulators.find_valid_pixels(block, spectra.class_ids)
    folds = assign_row_folds(spectra.class_ids, spectra.group_ids)
    rows_by_class = group_indices(spectra.class_ids)
    runs_by_class = {
        class_id: (np.add.outer(valid_rows, [0, 1]), folds[valid_rows])
        for class_id, rows in rows_by_class.items()
        if len(valid_rows := rows[is_valid[rows]])
    }
    max_sample_count = accumulators.compute_max_sample_count(len(rows_by_class), len(used))
    valid = accumulators.accumulate_statistics(block, runs_by_class, lambda rows: rows, max_sample_count)
    if groups and is_valid.any():
        valid = replace(valid, group_samples=(_sample_row_groups(spectra, block, np.flatnonzero(is_valid)),))
    return valid + invalid


def _sample_row_groups(spectra: SpectraTable, block: Block, rows: np.ndarray) -> GroupSample:
    """Sample the valid `rows`. Those of one class and `feature` are a group, with the id of their first."""
    keys = rows if spectra.group_ids is None else spectra.group_ids[rows] + 1j * spectra.class_ids[rows]
    _, first_rows, row_groups = np.unique(keys, return_index=True, return_inverse=True)
    group_ids = spectra.feature_indices[rows[first_rows]][row_groups]
    max_size = compute_max_group_size(len(first_rows), len(block.pixels))
    return sample_groups(
        block, np.add.outer(rows, [0, 1]), group_ids, spectra.class_ids, lambda rows: rows, max_size
    )


def build_training_set_from_arrays(
    values: np.ndarray, class_indices: np.ndarray, group_ids: np.ndarray | None = None
) -> TrainingSet:
    """Build a training set from finite (pixel, band) `values`. `class_indices` must be consecutive from 0."""
    values, folds = np.asarray(values, float), assign_row_folds(class_indices, group_ids, max_group_share=1)
    counts = np.bincount(class_indices).tolist()
    return TrainingSet(
        bands=(Band(),) * values.shape[1],
        used=tuple(range(values.shape[1])),
        classes=tuple(MapClass(index, str(index), "#808080", count) for index, count in enumerate(counts)),
        moments={
            divmod(key, len(counts)): Moments.from_samples(values[rows])
            for key, rows in group_indices(folds * len(counts) + class_indices).items()
        },
        samples=Samples(values, class_indices, folds),
        patches=(),
        radiometry=Radiometry.from_samples(values),
    )
