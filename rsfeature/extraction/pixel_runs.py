"""Run-length encoding of labelled pixels along rows. Fields are wide, so runs are far fewer than pixels.

Runs are a (run, 2) array of (start, stop) positions in the arrays of a `LabelledPixels`.
"""

import numpy as np

from rsfeature.io.labels.aligned import LabelledPixels, group_indices
from rsfeature.io.labels.rasterization import expand_ranges


def encode_runs(pixels: LabelledPixels, is_valid: np.ndarray | None = None) -> dict[int, np.ndarray]:
    """Return, by class id, the runs of valid `pixels` that are adjacent in one row and one feature."""
    indices, class_ids, window = pixels.pixel_indices, pixels.class_ids, pixels.window
    is_boundary = np.ones(len(indices) + 1, bool)
    is_boundary[1:-1] = (indices[1:] - indices[:-1] != 1) | (class_ids[1:] != class_ids[:-1])
    is_boundary[1:-1] |= pixels.feature_indices[1:] != pixels.feature_indices[:-1]
    is_boundary[np.searchsorted(indices, np.arange(window.height, dtype=indices.dtype) * window.width)] = True
    if is_valid is not None:
        is_boundary[1:-1] |= is_valid[1:] != is_valid[:-1]
    boundaries = np.flatnonzero(is_boundary)
    runs = np.column_stack([boundaries[:-1], boundaries[1:]])
    runs = runs if is_valid is None else runs[is_valid[runs[:, 0]]]
    return {class_id: runs[group] for class_id, group in group_indices(class_ids[runs[:, 0]]).items()}


def split_runs(runs: np.ndarray, pixels: LabelledPixels, level: int) -> np.ndarray:
    """Split `runs` at the boundaries of the quadtree cells of side 2 ** `level` pixels."""
    starts, stops = runs.T
    offsets = pixels[starts].columns - starts
    indices, cell_columns = expand_ranges((starts + offsets) >> level, ((stops - 1 + offsets) >> level) + 1)
    lefts = (cell_columns << level) - offsets[indices]
    return np.column_stack([np.maximum(lefts, starts[indices]), np.minimum(lefts + 2**level, stops[indices])])


def compute_run_lengths(runs: np.ndarray) -> np.ndarray:
    """Return the pixel count of each of `runs`."""
    return runs[:, 1] - runs[:, 0]
