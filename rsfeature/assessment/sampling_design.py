"""Stratified random sampling of class maps."""

import numpy as np
from rasterio.crs import CRS

from rsfeature.assessment.areas import ClassAreaTable, MapWindow
from rsfeature.raster.coordinates import compute_pixel_centres

MAX_POINTS = 1_000_000


def allocate_points(table: ClassAreaTable, per_class: int, count: int) -> np.ndarray:
    """Return each class's number of points: `per_class`, then up to `count` in all in proportion to area."""
    pixel_counts, areas = table.pixel_counts.sum(axis=0), table.areas.sum(axis=0)
    point_counts = np.minimum(pixel_counts, min(per_class, MAX_POINTS + 1))
    for _ in range(min(count, pixel_counts.sum(), MAX_POINTS + 1) - point_counts.sum()):
        point_counts[np.argmax((point_counts < pixel_counts) * areas / (point_counts + 0.5))] += 1
    return point_counts


def distribute_points(
    count: int, pixel_counts: np.ndarray, areas: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw `count` points of one class without replacement, uniformly by area, and count them by window."""
    remaining_counts, pixel_areas = pixel_counts.copy(), areas / np.maximum(pixel_counts, 1)
    for fraction in rng.random(count):
        cumulative_areas = np.cumsum(remaining_counts * pixel_areas)
        remaining_counts[np.searchsorted(cumulative_areas, fraction * cumulative_areas[-1], "right")] -= 1
    return pixel_counts - remaining_counts


def locate_points(task: tuple[MapWindow, dict[int, np.ndarray], CRS | None]) -> np.ndarray:
    """Return the (point, xy) centres of the pixels of a window that have these ranks within their classes."""
    (class_map, window), ranks_by_class, crs = task
    values, is_valid, has_priority = class_map.read_window(window)
    is_counted = is_valid & has_priority
    indices = [np.flatnonzero(is_counted & (values == key))[ranks] for key, ranks in ranks_by_class.items()]
    rows, columns = np.divmod(np.concatenate(indices), window.width)
    return compute_pixel_centres(class_map.grid, rows + window.row_off, columns + window.col_off, crs)
