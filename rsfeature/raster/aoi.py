"""An area of interest: its projection to the pixels of a grid, and a reader that reads nothing outside it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.warp import transform_bounds
from rasterio.windows import Window
lazy import shapely
lazy from rasterio.features import geometry_mask

from rsfeature.block import Block
from rsfeature.raster import coordinates
from rsfeature.raster.grid import Grid, split_into_rectangles
from rsfeature.raster.reader import BlockReader
from rsfeature.raster.resampling import join_blocks

_EDGE_TOLERANCE = 0.01  # in pixels; an area that reaches no further into a row or column does not add it
_SEGMENT_COUNT = 200  # across a scene, of an edge that is reprojected


@dataclass(frozen=True, eq=False)
class AreaOfInterest:
    """The union of the polygons of --aoi."""

    geometry: Any  # a shapely geometry
    crs: CRS | None

    def project_to_pixels(self, grid: Grid) -> Any:
        """Return the part of the area that is on `grid`, in (column, row) coordinates."""
        geometry = self.geometry
        if self.crs != grid.crs:
            # Clip first, because distant parts may be undefined in the CRS of the grid.
            left, bottom, right, top = transform_bounds(grid.crs, self.crs, *grid.bounds)
            footprint = shapely.box(left, bottom, right + 360 * (right < left), top)
            if not np.isfinite(footprint.bounds).all():
                return shapely.Polygon()
            geometry = _clip_geometry(geometry, footprint.buffer((top - bottom) / 20, 1), self.crs)
            geometries = np.array([shapely.segmentize(geometry, (top - bottom) / _SEGMENT_COUNT)])
            geometries = coordinates.reproject_geometries(shapely.get_parts(geometries), self.crs, grid.crs)
            geometry = merge_polygons(geometries[np.isfinite(shapely.bounds(geometries)).all(axis=1)])
        geometry = _clip_geometry(geometry, shapely.box(*grid.bounds), grid.crs)
        geometry = shapely.transform(
            geometry, lambda points: coordinates.apply_transform(~grid.transform, points)
        )
        return merge_polygons(merge_polygons(geometry) & shapely.box(0, 0, grid.width, grid.height))


def merge_polygons(geometries: Any) -> Any:
    """Return the union of the polygons among `geometries`, after repairing invalid ones."""
    parts = shapely.get_parts(shapely.make_valid(geometries, method="structure", keep_collapsed=False))
    parts = parts[shapely.get_dimensions(parts) == 2]
    return shapely.union_all(parts) if len(parts) else shapely.Polygon()


def _clip_geometry(geometry: Any, footprint: Any, crs: CRS | None) -> Any:
    """Intersect `geometry` with `footprint`, in whichever convention of longitude that uses."""
    shifts = (0, -360, 360) if crs and crs.is_geographic else (0,)
    parts = [geometry & translate_geometry(footprint, -shift, 0) for shift in shifts]
    return merge_polygons(
        [translate_geometry(part, shift, 0) for part, shift in zip(parts, shifts, strict=True)]
    )


def translate_geometry(geometry: Any, x: float, y: float) -> Any:
    return shapely.transform(geometry, lambda points: points + np.array([x, y]))


def find_crop_window(area: Any) -> Window | None:
    """Return the window around `area`, in pixel coordinates, or None if it can contain no pixel centre."""
    start, stop = np.reshape(area.bounds, (2, 2))
    if area.is_empty or (np.ceil(start - 0.5) > np.floor(stop - 0.5)).any():
        return None
    start, stop = np.floor(start + _EDGE_TOLERANCE).astype(int), np.ceil(stop - _EDGE_TOLERANCE).astype(int)
    return Window(*start.tolist(), *(stop - start).tolist())


def clip_area(area: Any, window: Window) -> Any:
    """Return the part of `area`, in pixel coordinates, that is within a pixel of `window`."""
    (top, bottom), (left, right) = window.toranges()
    return shapely.clip_by_rect(area, left - 1, top - 1, right + 1, bottom + 1)


def rasterize_area(area: Any, window: Window) -> np.ndarray:
    """Return the (y, x) mask of the pixels of `window` whose centres are in `area`, in pixel coordinates."""
    shape = int(window.height), int(window.width)
    if (part := clip_area(area, window)).is_empty:
        return np.zeros(shape, bool)
    return geometry_mask([part], shape, Affine.translation(window.col_off, window.row_off), invert=True)


def read_area_block(
    read_block: BlockReader,
    empty: Block,
    area: Any,
    tile_grid: tuple[tuple[int, int], tuple[int, int]],
    window: Window,
) -> Block:
    """Read `window` with the pixels outside `area` masked, from only the stored tiles that `area` touches.

    `tile_grid` is the shape of a tile, and the (row, column) of the grid's origin among the tiles. `empty` is
    a block of no pixels.
    """
    is_inside = rasterize_area(area, window)
    if is_inside.all():
        return read_block(window)
    parts = list(_cover_pixels(is_inside, window, *tile_grid))
    if parts == [window]:
        block = read_block(window)
    else:
        block = join_blocks(empty, window, ((part, read_block(part)) for part in parts))
    return replace(block, masked=~is_inside if block.masked is None else block.masked | ~is_inside)


def list_area_windows(
    area: Any, tile_grid: tuple[tuple[int, int], tuple[int, int]], window: Window
) -> list[Window]:
    """List the windows that `read_area_block` reads for `window`."""
    return list(_cover_pixels(rasterize_area(area, window), window, *tile_grid))


def _cover_pixels(
    is_inside: np.ndarray, window: Window, tile_shape: tuple[int, int], origin: tuple[int, int]
) -> Iterator[Window]:
    """Yield windows that cover `is_inside`, a mask of `window`, with the tiles that it touches."""
    rows, columns = (
        np.unique([start, *range(start + (-start - offset) % side, stop, side), stop])
        for (start, stop), side, offset in zip(window.toranges(), tile_shape, origin, strict=True)
    )
    is_touched = np.logical_or.reduceat(is_inside, columns[:-1] - columns[0], axis=1)
    is_touched = np.logical_or.reduceat(is_touched, rows[:-1] - rows[0], axis=0)
    for y, x in split_into_rectangles(is_touched, *is_touched.shape):
        yield Window.from_slices(rows[[y.start, y.stop]].tolist(), columns[[x.start, x.stop]].tolist())
