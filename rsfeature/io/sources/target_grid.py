"""Choose the grid of a scene from --crs and --resolution."""

import math

import numpy as np
from affine import Affine
from rasterio._err import CPLE_BaseError  # rasterio raises its subclasses, but exports it nowhere else
from rasterio.crs import CRS
from rasterio.env import ensure_env
from rasterio.warp import transform_bounds

from rsfeature.errors import RsfeatureError, format_option
from rsfeature.options import SceneOptions, validate_option
from rsfeature.raster.grid import Grid
from rsfeature.raster.resampling import GridMapping

_METRES_PER_DEGREE = 111_320
_MAX_REFINEMENT = 30  # the factor by which --resolution may be finer than the scene
_MAX_AREA_DISTORTION = 100  # of a footprint; beyond it, the CRS is not defined for the scene


def select_grids(grid: Grid, options: SceneOptions, name: str) -> tuple[Grid, GridMapping | None]:
    """Return the grid of the scene `name`, whose finest band has `grid`, and any mapping from that grid.

    Without a mapping, each band is read onto the returned grid by nearest neighbour.
    """
    resolution = options.resolution
    if options.crs is not None:
        target = _build_aligned_grid(grid, _parse_crs(str(options.crs)), resolution, name)
    elif resolution is None or grid.pixel_size == (resolution, resolution):
        return grid, None
    elif not grid.has_transform:
        raise RsfeatureError(
            f"{name} has no pixel size, so `--resolution {resolution:g}` cannot apply. Remove the option."
        )
    else:
        _validate_resolution(resolution, grid.pixel_size[0], grid, name)
        target = grid.with_resolution(resolution)
    mapping = GridMapping(grid, target)
    if mapping.offset == (0, 0):
        return grid, None
    return target, mapping if options.crs is not None or mapping.is_averaging else None


@ensure_env  # or else GDAL prints its own error
def _parse_crs(text: str) -> CRS:
    try:
        crs = CRS.from_user_input(f"EPSG:{text}" if text.isdigit() else text)
    except ValueError:
        crs = CRS()
    validate_option("crs", text, crs.is_projected or crs.is_geographic, "a map CRS, such as EPSG:32633")
    return crs


def _validate_resolution(resolution: float, pixel_size: float, grid: Grid, name: str) -> None:
    if not 1 / _MAX_REFINEMENT <= resolution / pixel_size <= min(grid.shape):
        raise RsfeatureError(
            f"`--resolution {resolution:g}` is out of range for {name}, whose pixel size is {pixel_size:g}. "
            "Specify it in the units of the scene's CRS, or of --crs."
        )


def _get_metres_per_unit(crs: CRS) -> float:
    return _METRES_PER_DEGREE if crs.is_geographic else crs.linear_units_factor[1]


@ensure_env
def _build_aligned_grid(grid: Grid, crs: CRS, resolution: float | None, name: str) -> Grid:
    """Build the north-up grid in `crs` that covers `grid`, with edges on multiples of the pixel size."""
    if not (grid.has_transform and grid.crs and (grid.crs.is_projected or grid.crs.is_geographic)):
        raise RsfeatureError(
            f"{name} has no map CRS or no transform, so --crs cannot apply. Georeference it."
        )
    # The default depends on no location, so that the scenes of one sensor share it.
    unit_ratio = _get_metres_per_unit(grid.crs) / _get_metres_per_unit(crs)
    pixel_size = min(grid.pixel_size) * unit_ratio
    pixel_size = pixel_size if unit_ratio == 1 else float(f"{pixel_size:.3g}")
    size = pixel_size if resolution is None else resolution
    _validate_resolution(size, pixel_size, grid, name)
    try:
        left, bottom, right, top = (
            grid.bounds if crs == grid.crs else transform_bounds(grid.crs, crs, *grid.bounds)
        )
    except CPLE_BaseError:
        left = bottom = right = top = math.nan
    right += 360 * (right < left)  # across the antimeridian
    source_area = abs(grid.transform.determinant) * math.prod(grid.shape) * unit_ratio**2
    if not 1 / _MAX_AREA_DISTORTION < (right - left) * (top - bottom) / source_area < _MAX_AREA_DISTORTION:
        option = format_option("crs", crs.to_string())
        raise RsfeatureError(f"{option} is not defined over all of {name}. Choose a CRS for its region.")
    edges = (np.array([left, bottom, right, top]) / size).round(6)
    (left, bottom), (right, top) = map(math.floor, edges[:2]), map(math.ceil, edges[2:])
    return Grid(
        top - bottom,
        right - left,
        Affine(size, 0, left * size, 0, -size, top * size),
        crs,
        source_crs=grid.crs,
    )
