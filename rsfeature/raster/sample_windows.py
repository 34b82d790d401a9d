"""Plan the windows from which a scene or a band is sampled."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from rasterio.windows import Window
lazy import shapely

from rsfeature.raster.grid import Grid
from rsfeature.raster.scene import Scene

_MAX_FULL_READ_PIXELS, _MAX_FULL_READ_VALUES = 512 * 512, 2**24  # a scene within both is one window
_MAX_WINDOW_VALUES = 2**22
_MAX_WINDOW_COUNT = 1024  # bounds the search for valid pixels in an empty scene


def plan_sample_windows(scene: Scene) -> tuple[int, Iterator[Window]]:
    """Plan the windows of a sample of `scene`, within its area of interest. See `plan_grid_windows`."""
    return plan_grid_windows(
        scene.grid, scene.tile_shape, len(scene.source_bands), scene.tile_origin, scene.area
    )


def plan_grid_windows(
    grid: Grid,
    tile_shape: tuple[int, int],
    band_count: int,
    origin: tuple[int, int] = (0, 0),
    area: Any = None,
) -> tuple[int, Iterator[Window]]:
    """Return the number of windows in a sample, and windows of which any prefix is evenly distributed.

    A window is about one tile, because a compressed tile is decoded as a whole.
    """
    height, width = grid.shape
    if height * width <= min(_MAX_FULL_READ_PIXELS, _MAX_FULL_READ_VALUES // band_count):
        return 1, iter([Window(0, 0, width, height)])
    columns = min(max(tile_shape[1], 64), width, 16384)
    rows = min(max(tile_shape[0], 16384 // columns, 1), height)
    tops, lefts = (
        np.unique([0, *range(-offset % step, size, step), size])
        for offset, step, size in zip(origin, (rows, columns), grid.shape, strict=True)
    )
    cells = np.stack(np.broadcast_arrays(lefts[:-1], tops[:-1, None], lefts[1:], tops[1:, None]), -1).reshape(
        -1, 4
    )
    if area is not None:
        shapely.prepare(area := shapely.from_wkb(area.wkb))  # a copy, since preparing is not thread-safe
        cells = cells[shapely.intersects(area, shapely.box(*(cells + np.array([0.5, 0.5, -0.5, -0.5])).T))]
    cell_count = len(cells)
    stride = next(n for n in itertools.count(int(cell_count * 0.618)) if math.gcd(n, cell_count) == 1)
    order = (cell_count // 2 + np.arange(min(cell_count, _MAX_WINDOW_COUNT)) * stride) % max(cell_count, 1)
    max_height = max(min(rows, _MAX_WINDOW_VALUES // (columns * band_count)), 1)

    def build_window(left: int, top: int, right: int, bottom: int) -> Window:
        if area is not None and bottom - top > max_height:  # start at a row that the area reaches
            top = min(int((area & shapely.box(left, top, right, bottom)).bounds[1]), bottom - max_height)
        return Window(left, top, right - left, min(max_height, bottom - top))

    windows = itertools.starmap(build_window, cells[order].tolist())
    # Three of a few large tiles would be a large fraction of the scene.
    min_count = 1 if rows * columns >= 2**20 and cell_count < 50 else 3
    return min(max(cell_count // 50, min_count), 32, cell_count), windows
