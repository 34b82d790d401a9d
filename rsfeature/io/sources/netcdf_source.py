"""Locate the pixels of a NetCDF variable by its coordinates, in any order of dimensions.

GDAL takes the last two dimensions for y and x, ignores coordinates without CF attributes, and then reads the
rows in reverse order. It does not expose the dimension names, so netCDF4 reads them, and such variables.
"""

import itertools
import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.windows import Window
lazy import netCDF4

from rsfeature.errors import RsfeatureError
from rsfeature.io.sources.axes import (
    SPECTRAL_DIMS,
    convert_wavelength,
    find_spatial_dims,
    fit_axis,
    infer_geographic_crs,
    parse_transform,
    shift_to_centres,
)
from rsfeature.io.sources.file_validation import validate_file_size
from rsfeature.io.sources.gdal_source import GdalSource
from rsfeature.raster.grid import Grid
from rsfeature.raster.source import ReadFunction, Source

_LOCK = threading.RLock()  # the NetCDF library is not thread-safe


class NetcdfLayout(NamedTuple):
    """The source of a variable, and the name and wavelength of each of its bands."""

    source: Source
    names: list[str | None]
    wavelengths: list[float | None]


@contextmanager
def _lock_library(path: str) -> Iterator[None]:
    """Serialise calls of the NetCDF library, and translate their errors."""
    try:
        with _LOCK:
            yield
    except (OSError, RuntimeError) as error:
        raise RsfeatureError(f"Cannot read {path}: {error}. Check that the file is complete.") from None


@dataclass(frozen=True, eq=False, repr=False)
class NetcdfSource(Source):
    """A variable whose dimensions other than y and x are flattened into bands."""

    gdal_source: GdalSource  # the same variable as GDAL presents it
    path: str
    variable_path: str
    axes: tuple[int, ...]  # the permutation of its dimensions to (..., y, x)
    steps: tuple[int, int]  # -1 where the rows or the columns are stored in reverse order
    dtype: str  # unsigned where the attribute _Unsigned says so

    @contextmanager
    def open(self) -> Iterator[ReadFunction]:
        with _lock_library(self.path):
            file = netCDF4.Dataset(self.path)
            file.set_auto_maskandscale(False)
        try:
            yield partial(self._read_window, file[self.variable_path])
        finally:
            with _lock_library(self.path):
                file.close()

    def _read_window(
        self, variable: Any, bands: Sequence[int], window: Window, out: np.ndarray
    ) -> np.ndarray:
        spans = zip(window.toranges(), self.grid.shape, self.steps, strict=True)
        slices = [slice(a, b) if step > 0 else slice(size - b, size - a) for (a, b), size, step in spans]
        with _lock_library(self.path):
            band_shape = [variable.shape[axis] for axis in self.axes[:-2]]
            indices = np.unravel_index(bands, band_shape) if band_shape else ()
            slices = [slice(index.min(), index.max() + 1) for index in indices] + slices
            values = variable[tuple(slices[position] for position in np.argsort(self.axes))]
        values = values.astype(self.dtype, copy=False).transpose(self.axes)
        out[...] = values[*(index - index.min() for index in indices), :: self.steps[0], :: self.steps[1]]
        return out

    def get_version_token(self) -> object:
        return self.gdal_source.get_version_token()

    def list_files(self) -> Sequence[str]:
        return self.gdal_source.list_files()


def read_netcdf_layout(path: str, variable_name: str, gdal_source: GdalSource, dtype: str) -> NetcdfLayout:
    """Read the layout of a variable of the local file `path`. Keep `gdal_source` if its layout is right."""
    with _lock_library(path), netCDF4.Dataset(path) as file:
        file.set_auto_mask(False)
        variables = dict(_walk_variables(file))
        if file.disk_format == "NETCDF3":  # the library reads zeros past its end
            validate_file_size(path, sum(item.size * item.dtype.itemsize for item in variables.values()))
        variable_path = next(key for key in variables if key.endswith(f"/{variable_name.removeprefix('/')}"))
        variable = variables[variable_path]
        if variable.ndim < 2:
            return NetcdfLayout(gdal_source, [None], [None])
        # A variable of the same group takes precedence over one of the same name elsewhere.
        by_name = {item.name: item for item in reversed(variables.values())} | variable.group().variables
        dims = variable.dimensions
        y, x = find_spatial_dims({dim: vars(by_name[dim]) if dim in by_name else {} for dim in dims})
        band_dims = sorted((dim for dim in dims if dim not in (y, x)), key=lambda dim: dim in SPECTRAL_DIMS)
        axes = tuple(map(dims.index, (*band_dims, y, x)))
        *band_shape, height, width = (variable.shape[axis] for axis in axes)

        attributes = vars(file) | vars(variable)
        crs = gdal_source.grid.crs or _read_crs(attributes, by_name)
        grid, steps = replace(gdal_source.grid, height=height, width=width, crs=crs), (1, 1)
        if all(_is_spatial_coordinate(by_name.get(dim), dim) for dim in (y, x)):
            transform, steps = _fit_transform(by_name[y], by_name[x], grid.transform, attributes)
            grid = Grid(height, width, transform, crs or infer_geographic_crs(y, x))
            is_gdal_right = _is_located_by_gdal(grid, gdal_source.grid, by_name[y]) and steps[1] > 0
        else:
            is_gdal_right = "GDAL" in attributes  # it wrote the rows in reverse order too

        source: Source = replace(gdal_source, grid=replace(gdal_source.grid, crs=grid.crs))
        if not is_gdal_right or axes != tuple(range(len(axes))):
            chunks = variable.chunking()
            tile_shape = (chunks[axes[-2]], chunks[axes[-1]]) if isinstance(chunks, list) else (1, width)
            location = gdal_source, path, variable_path
            source = NetcdfSource(gdal_source.name, grid, tile_shape, *location, axes, steps, dtype)
        return NetcdfLayout(source, *_read_band_coordinates(by_name, band_dims[-1:], math.prod(band_shape)))


def _walk_variables(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the path and the object of each variable of `group`, and then of its subgroups."""
    yield from ((f"{prefix}/{name}", variable) for name, variable in group.variables.items())
    for name, subgroup in group.groups.items():
        yield from _walk_variables(subgroup, f"{prefix}/{name}")


def _read_crs(attributes: dict[str, Any], variables: dict[str, Any]) -> CRS | None:
    """Read a CRS that no `grid_mapping` attribute refers to, as xarray often leaves it."""
    mappings = [vars(variables[name]) for name in ("spatial_ref", "crs") if name in variables]
    for mapping, key in itertools.product([*mappings, attributes], ("crs_wkt", "crs")):
        with suppress(KeyError, ValueError):
            return CRS.from_user_input(np.asarray(mapping[key]).item())
    return None


def _is_spatial_coordinate(variable: Any, dim: str) -> bool:
    is_coordinate = variable is not None and variable.dimensions == (dim,)
    return is_coordinate and np.dtype(variable.dtype).kind in "iuf" and dim not in (*SPECTRAL_DIMS, "time")


def _fit_transform(
    y: Any, x: Any, stored: Affine, attributes: dict[str, Any]
) -> tuple[Affine, tuple[int, int]]:
    """Return the north-up transform of the coordinates `y` and `x`, and the direction to read each in."""
    rows, columns = shift_to_centres(y[:], x[:], parse_transform(attributes))
    steps = -1 if rows[0] < rows[-1] else 1, -1 if columns[0] > columns[-1] else 1
    e, f = fit_axis(y.name, rows[:: steps[0]], -abs(stored.e), stored.f)
    a, c = fit_axis(x.name, columns[:: steps[1]], abs(stored.a), stored.c)
    return Affine(a, 0, c, 0, e, f), steps


def _is_located_by_gdal(grid: Grid, gdal_grid: Grid, y: Any) -> bool:
    """Return whether GDAL derived `grid` from the coordinates, and not from a stored transform alone."""
    is_equal = grid.transform.almost_equals(gdal_grid.transform, 1e-3 * grid.pixel_size[0] / max(grid.shape))
    return is_equal and bool(vars(y).keys() & {"axis", "standard_name"})


def _read_band_coordinates(
    variables: dict[str, Any], dims: list[str], band_count: int
) -> tuple[list[str | None], list[float | None]]:
    """Read the names and wavelengths along the innermost band dimension, if `dims` has one."""
    names: list[Any] = [None]
    wavelengths: list[Any] = [None]
    for key in *dims, "long_name", "band_name", "wavelengths", "wavelength":
        if dims and key in variables and variables[key].dimensions[:1] == tuple(dims):
            values = variables[key][:]
            if values.dtype.kind in "OU":
                names = values.tolist()
            elif key.startswith("wavelength"):
                unit = vars(variables[key]).get("units")
                wavelengths = [convert_wavelength(value, unit) for value in values.tolist()]
    return names * (band_count // len(names)), wavelengths * (band_count // len(wavelengths))
