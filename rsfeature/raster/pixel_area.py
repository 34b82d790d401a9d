"""The surface area of the pixels of a grid."""

import functools

import numpy as np
import pyproj
from rasterio.windows import Window

from rsfeature.raster.grid import Grid

# UTM and national grids distort area by less than this fraction, and their users expect width times height.
_MAX_NEGLIGIBLE_DISTORTION = 0.01
_MAX_NODE_COUNT = 33  # interpolation nodes along a side of a window


def compute_pixel_hectares(grid: Grid, window: Window | None = None) -> float | np.ndarray | None:
    """Return the area of a pixel in hectares, or None if `grid` has no physical scale.

    If the area varies, as in a geographic CRS or Web Mercator, return an array: one value per pixel of
    `window`, or without `window` a regular lattice over `grid`.
    """
    if grid.crs is None or grid.gcps or not grid.has_transform:
        return None
    if not (grid.crs.is_geographic or grid.crs.is_projected):
        return None
    lattice = _compute_ellipsoid_areas(grid, _list_nodes(0, grid.height, 9), _list_nodes(0, grid.width, 9))
    if grid.crs.is_projected and not _is_mercator(grid.crs.wkt):
        nominal_area = abs(grid.transform.determinant) * grid.crs.linear_units_factor[1] ** 2 / 10_000
        if not (abs(lattice / nominal_area - 1) > _MAX_NEGLIGIBLE_DISTORTION).any():
            return nominal_area
    if window is None:
        return np.nan_to_num(lattice)
    rows, columns = _list_nodes(window.row_off, window.height), _list_nodes(window.col_off, window.width)
    areas = np.nan_to_num(_compute_ellipsoid_areas(grid, rows, columns))
    return _build_weights(len(rows), window.height) @ areas @ _build_weights(len(columns), window.width).T


def _list_nodes(start: int, size: int, max_count: int = _MAX_NODE_COUNT) -> np.ndarray:
    return start + np.linspace(0, size - 1, min(size, max_count))


def _build_weights(node_count: int, size: int) -> np.ndarray:
    """Return the (size, node_count) weights of linear interpolation."""
    return np.maximum(1 - abs(np.linspace(0, node_count - 1, size)[:, None] - np.arange(node_count)), 0)


@functools.cache
def _is_mercator(wkt: str) -> bool:
    definition = pyproj.CRS(wkt).to_json().lower()
    return '"mercator' in definition or "pseudo mercator" in definition


@functools.cache
def _load_geodesy(wkt: str) -> tuple[pyproj.Transformer, float, float, float]:
    """Return the transformer to longitude and latitude, their unit in radians, and the two semi-axes."""
    crs = pyproj.CRS(wkt).geodetic_crs
    assert crs is not None
    assert crs.ellipsoid is not None
    semi_axes = crs.ellipsoid.semi_major_metre, crs.ellipsoid.semi_minor_metre
    transformer = pyproj.Transformer.from_crs(wkt, crs, always_xy=True)
    return transformer, crs.axis_info[0].unit_conversion_factor, *semi_axes


def _compute_ellipsoid_areas(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the (row, column) pixel areas in hectares, from the cross product of the diagonals.

    The diagonals are in geocentric coordinates, which are continuous at the poles and the antimeridian.
    """
    assert grid.crs is not None
    transformer, radians_per_unit, major, minor = _load_geodesy(grid.crs.wkt)

    def compute_corners(row_offset: int, column_offset: int) -> np.ndarray:
        x, y = grid.transform @ np.meshgrid(columns + column_offset, rows + row_offset)
        longitude, latitude = np.multiply(transformer.transform(x, y), radians_per_unit)
        radial, axial = major * np.cos(latitude), minor * np.sin(latitude)
        point = [major * radial * np.cos(longitude), major * radial * np.sin(longitude), minor * axial]
        return point / np.hypot(radial, axial)

    with np.errstate(invalid="ignore"):  # the corners of a world map may be outside the projection's domain
        diagonal = compute_corners(1, 1) - compute_corners(0, 0)
        normal = np.cross(diagonal, compute_corners(1, 0) - compute_corners(0, 1), axis=0)
    return np.linalg.norm(normal, axis=0) / 2 / 10_000
