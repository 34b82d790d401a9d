"""Measure the pixel count and the area of each class of class maps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from rsfeature.assessment.class_maps import ClassMap
from rsfeature.errors import RsfeatureError
from rsfeature.limits import MAX_CLASSES
from rsfeature.parallel.runner import Runner
from rsfeature.raster.pixel_area import compute_pixel_hectares

type MapWindow = tuple[ClassMap, Window]


@dataclass(frozen=True, eq=False)
class ClassAreaTable:
    """The pixel count and area of each class in each map window. Where maps overlap, an area counts once."""

    map_windows: list[MapWindow]
    class_ids: list[int]  # ascending
    pixel_counts: np.ndarray  # (window, class)
    areas: np.ndarray  # (window, class)
    unit: str  # "ha", or "pixels" for a map with no scale


def measure_class_areas(maps: Sequence[ClassMap], runner: Runner) -> ClassAreaTable:
    """Measure the classes of `maps` in one pass."""
    map_windows = [(class_map, window) for class_map in maps for window in class_map.list_windows()]
    window_totals = runner.map(_measure_window, map_windows, "Measuring the classes")
    class_ids = sorted(set().union(*window_totals))
    table = np.array([[totals.get(key, (0, 0)) for key in class_ids] for totals in window_totals], float)
    pixel_counts, areas = table.reshape(len(map_windows), len(class_ids), 2).transpose(2, 0, 1)
    unit = "pixels" if compute_pixel_hectares(maps[0].grid) is None else "ha"
    return ClassAreaTable(map_windows, class_ids, pixel_counts.astype(np.int64), areas, unit)


def _measure_window(map_window: MapWindow) -> dict[int, tuple[int, float]]:
    """Return the pixel count and the area of each class id in `map_window`, rejected pixels excluded."""
    class_map, window = map_window
    values, is_valid, has_priority = class_map.read_window(window)
    is_counted = is_valid & has_priority
    ids, indices = index_class_ids(values[is_counted], class_map.name)
    counts, pixel_area = np.bincount(indices), compute_pixel_hectares(class_map.grid, window)
    if isinstance(pixel_area, np.ndarray):
        areas = np.bincount(indices, pixel_area.ravel()[is_counted])
    else:
        areas = counts * (pixel_area or 1)
    return {ids[i]: (counts[i], areas[i]) for i in np.flatnonzero(counts) if ids[i] != class_map.rejected}


def index_class_ids(values: np.ndarray, name: str) -> tuple[list[int], np.ndarray]:
    """Return ascending ids that include all `values`, and the index of each value among them."""
    is_index = np.can_cast(values.dtype, np.intp) and values.min(initial=0) >= 0
    if is_index and (max_id := int(values.max(initial=0))) <= MAX_CLASSES:
        return list(range(max_id + 1)), values
    ids = np.unique(values)
    if (ids % 1).any() or len(ids) > MAX_CLASSES + 1:  # one more for rejected pixels
        raise RsfeatureError(f"{name} holds measurements, not up to {MAX_CLASSES} class ids. Give a map.")
    return list(map(int, ids)), np.searchsorted(ids, values)
