"""Transforms of coordinates and bounding boxes. Bounds are (min x, min y, max x, max y)."""

import functools
from dataclasses import replace

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.warp import transform_bounds
lazy import pyproj
lazy import shapely

from rsfeature.raster.grid import Grid

WGS84 = CRS.from_epsg(4326)


def parse_vector_crs(text: str | None) -> CRS | None:
    """Parse the CRS of a vector layer. A GeoPackage declares that it has none as "Undefined"."""
    crs = CRS.from_user_input(text) if text else None
    return None if crs and "Undefined" in crs.to_wkt().split('"')[1] else crs


def apply_transform(transform: Affine, points: np.ndarray) -> np.ndarray:
    """Apply an affine `transform` to (point, xy) coordinates."""
    x, y = points.T
    a, b, c, d, e, f = transform[:6]
    return np.column_stack([a * x + b * y + c, d * x + e * y + f])


def reproject_points(points: np.ndarray, source: CRS | None, target: CRS | None) -> np.ndarray:
    """Reproject (point, xy) coordinates; failures become infinite. A missing CRS equals the other CRS."""
    if not source or not target or source == target:
        return points
    return np.column_stack(_create_transformer(source.to_wkt(), target.to_wkt()).transform(*points.T))


def reproject_geometries(geometries: np.ndarray, source: CRS | None, target: CRS | None) -> np.ndarray:
    """Reproject an array of `geometries`. In degrees, a part that crosses 180° continues past it."""
    points, indices = shapely.get_coordinates(geometries, return_index=True)
    points = reproject_points(points, source, target)
    if target and target.is_geographic and len(points):
        steps = np.nan_to_num(np.diff(points[:, 0], prepend=points[0, 0]), posinf=0, neginf=0)
        # A step of exactly 360° is the edge of a global box.
        is_jump = (np.abs(steps) > 300) & (np.abs(steps) < 360) & (np.diff(indices, prepend=-1) == 0)
        is_jump &= shapely.get_num_geometries(geometries)[indices] == 1
        turns = np.cumsum(np.sign(steps) * is_jump)
        points[:, 0] -= 360 * (turns - turns[np.searchsorted(indices, indices)])
    return shapely.set_coordinates(geometries.copy(), points)


def list_equivalent_grids(grid: Grid) -> list[Grid]:
    """List `grid` and, if it is geographic and reaches the antimeridian, its copy on the other side."""
    if not (grid.crs and grid.crs.is_geographic and grid.has_transform):
        return [grid]
    shifts = [-360] * (grid.bounds[2] > 179) + [360] * (grid.bounds[0] < -179)
    return [
        grid,
        *(replace(grid, transform=Affine.translation(shift, 0) @ grid.transform) for shift in shifts),
    ]


@functools.lru_cache(256)
def _create_transformer(source_wkt: str, target_wkt: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source_wkt, target_wkt, always_xy=True)


def compute_pixel_centres(
    grid: Grid, rows: np.ndarray, columns: np.ndarray, crs: CRS | None = None
) -> np.ndarray:
    """Return the (point, xy) coordinates of pixel centres in `crs`, by default that of `grid`."""
    centres = apply_transform(grid.transform, np.column_stack([columns, rows]) + 0.5)
    return reproject_points(centres, grid.crs, crs)


def compute_bounds(points: np.ndarray) -> np.ndarray:
    """Return the bounds of (point, xy) coordinates."""
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def list_corners(bounds: np.ndarray) -> np.ndarray:
    """Return the four (x, y) corners of `bounds`."""
    return bounds[[[0, 1], [0, 3], [2, 1], [2, 3]]]


def compute_footprint(grid: Grid, crs: CRS | None = None) -> np.ndarray:
    """Return the bounds of `grid` in `crs`, by default that of `grid`."""
    return reproject_bounds(np.array(grid.bounds), grid.crs, crs)


def reproject_bounds(bounds: np.ndarray, source: CRS | None, target: CRS | None) -> np.ndarray:
    """Return the bounds in the CRS `target` that enclose `bounds` in the CRS `source`."""
    if not source or not target or source == target:
        return bounds
    left, bottom, right, top = transform_bounds(source, target, *bounds)
    crosses_antimeridian = left > right  # then the bounds cover both conventions of longitude
    return np.array([-180, bottom, right + 360, top] if crosses_antimeridian else [left, bottom, right, top])


def find_overlapping(envelopes: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the indices of the (n, 4) `envelopes` that overlap `bounds`; a shared edge is no overlap."""
    return np.flatnonzero(((envelopes[:, :2] < bounds[2:]) & (envelopes[:, 2:] > bounds[:2])).all(axis=1))


def format_extent(envelopes: np.ndarray, crs: CRS | None) -> str:
    """Format the union of the finite (n, 4) `envelopes`, and `crs`, for a message."""
    envelopes = envelopes[np.isfinite(envelopes).all(axis=1)]
    if not len(envelopes):
        return "nothing"
    left, bottom, right, top = compute_bounds(envelopes.reshape(-1, 2))
    crs_name = "no CRS" if not crs else ":".join(crs.to_authority() or crs.to_wkt().split('"')[1:2])
    return f"x {left:.8g} to {right:.8g}, y {bottom:.8g} to {top:.8g} ({crs_name})"
