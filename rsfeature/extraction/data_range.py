"""Measure the range of the training data before they are extracted, so that fill can be excluded."""

from collections.abc import Mapping, Sequence

import numpy as np
from rasterio.windows import Window

from rsfeature.errors import RsfeatureError
from rsfeature.extraction.labelled_tiles import PATCH_SIZE
from rsfeature.extraction.morton import QuadtreeCells, decode_morton
from rsfeature.io.labels.aligned import group_indices
from rsfeature.parallel.runner import Runner
from rsfeature.raster.fill import EMPTY_RANGE, DataRange
from rsfeature.raster.prefetch import iterate_windows
from rsfeature.raster.scene import Scene

_CLASS_POSITIONS = 0.5, 0.25, 0.75, 0.0, 0.99  # along the cells of a class; the first valid patch is used
_MAX_CLASS_COUNT = 32
_PIXEL_STRIDE = 5


def measure_data_range(
    scenes: Sequence[Scene], cells: Mapping[int, QuadtreeCells], runner: Runner
) -> DataRange | None:
    """Return the range of one patch of `scenes` under each class of `cells`, or None if none is valid."""
    pending = [cells[class_id].first_codes for class_id in sorted(cells)]
    pending, limits = pending[:: -(-len(pending) // _MAX_CLASS_COUNT)], []
    for position in _CLASS_POSITIONS:
        codes = np.array([class_codes[int(position * len(class_codes))] for class_codes in pending])
        patch_codes, patch_indices = np.unique(codes // PATCH_SIZE**2, return_inverse=True)
        scene_indices, *corner = decode_morton(patch_codes * PATCH_SIZE**2)
        tasks = [
            (scenes[index], np.transpose(corner)[group])
            for index, group in group_indices(scene_indices).items()
        ]
        results = [item for items in runner.map(_measure_patches, tasks) for item in items]
        limits += [item for item in results if item is not None]
        if not (
            pending := [
                item for item, index in zip(pending, patch_indices, strict=True) if results[index] is None
            ]
        ):
            break
    if not limits:
        return None
    limits = [item for item in limits if item.shape == limits[0].shape]  # scenes may have other bands
    lows, highs = np.fmin.reduce(limits)[0], np.fmax.reduce(limits)[1]
    return DataRange.from_limits(lows[~np.isnan(lows)], highs[~np.isnan(highs)])


def _measure_patches(task: tuple[Scene, np.ndarray]) -> list[np.ndarray | None]:
    """Return the (2, band) low and high quantiles of the patch at each corner, or None if it has no data."""
    scene, corners = task
    extent = Window(0, 0, scene.grid.width, scene.grid.height)
    windows = [
        Window(left, top, PATCH_SIZE, PATCH_SIZE).intersection(extent) for top, left in corners.tolist()
    ]
    try:
        with scene.with_data_range(EMPTY_RANGE).open(scene.selected_bands) as read_block:
            return [
                _compute_limits(
                    read_block(window).compute_measurements(
                        np.arange(0, window.height * window.width, _PIXEL_STRIDE)
                    )
                )
                for window in iterate_windows(read_block, windows, len(scene.selected_bands))
            ]
    except RsfeatureError:  # the extraction reports it, if it is in a band and a block that training needs
        return [None] * len(corners)


def _compute_limits(sample: np.ndarray) -> np.ndarray | None:
    last_indices = (~np.isnan(sample)).sum(axis=0) - 1
    ranks = np.outer([0.01, 0.99], last_indices.clip(0)).round().astype(int)
    return np.take_along_axis(np.sort(sample, axis=0), ranks, axis=0) if last_indices.max() >= 0 else None
