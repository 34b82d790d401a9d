"""Normalise the dimensions of xarray objects, and read their band metadata and grid."""

import math
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from affine import Affine
from rasterio.control import GroundControlPoint
lazy from xarray import DataArray, Dataset, Variable

from rsfeature.bands import Band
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
from rsfeature.io.sources.gdal_metadata import RasterMetadata
from rsfeature.io.sources.sensors import identify_bands
from rsfeature.raster.grid import Grid
from rsfeature.raster.masks import BINARY_MASK, Mask
from rsfeature.raster.source import Source, SourceBand

MASK_COORDINATE = "masked"  # true at the pixels that the masks and the fill of a file exclude
_EXPORTED_BAND_KEYS = "sensor", "stack_date", "auxiliary", "band_units"
ACQUISITION_COORDINATE = "acquisition_date"  # along the bands of a stack
_MASK_BAND_ATTRIBUTE = "last_band_is_masked"
_STORAGE_KEYS = "bbl", "sun_sine", "scale_inferred", "keeps_fill"
# For each per-band coordinate, the equivalent attributes of a whole array.
_ATTRIBUTE_NAMES = {
    "nodata": ("_FillValue", "nodata", "missing_value", "nodatavals"),
    "scale_factor": ("scale_factor", "scales"),
    "add_offset": ("add_offset", "offsets"),
}


def normalize_dataarray(array: DataArray | Dataset, folds_mask: bool = True) -> DataArray:
    """Rearrange `array` lazily to the dimensions (..., band, y, x). y and x keep their names.

    With `folds_mask`, the `masked` coordinate of `open_scene` becomes the last band, so that each chunk
    includes its mask. That of a stack, which differs by band, is applied to the values.
    """
    cube = _stack_variables(array) if isinstance(array, Dataset) else array
    y, x = _find_spatial_dims(cube)
    cube = _apply_grid_attributes(cube, y, x)
    dims = [str(dim) for dim in cube.dims if dim not in (y, x)]
    band_dims = [dim for dim in dims if dim in SPECTRAL_DIMS]
    band_dims = band_dims or [dim for dim in dims if dim != "time"] or dims * folds_mask
    if len(band_dims) > 1:
        raise RsfeatureError(f"The band dimension is ambiguous among {band_dims}. Rename it to 'band'.")
    if not band_dims:
        cube = cube.expand_dims("band")
    elif band_dims[0] != "band":
        cube = cube.drop_vars("band", errors="ignore").swap_dims({band_dims[0]: "band"})
    cube = cube.transpose(..., "band", y, x)
    if MASK_COORDINATE not in cube.coords or not cube[MASK_COORDINATE].ndim or not folds_mask:
        return cube
    if "band" in cube[MASK_COORDINATE].dims:
        return apply_mask_coordinate(cube)
    template = cube.isel(band=[*range(cube.sizes["band"]), 0]).assign_coords({MASK_COORDINATE: False})
    masked = cube[MASK_COORDINATE].variable.astype(cube.dtype).set_dims({**cube.sizes, "band": 1})
    pixels = Variable.concat([cube.variable, masked.transpose(*cube.dims)], "band")
    return template.copy(data=pixels.data).assign_attrs({_MASK_BAND_ATTRIBUTE: 1})


def apply_mask_coordinate(cube: DataArray) -> DataArray:
    """Replace the values that the `masked` coordinate of `cube` marks by NaN."""
    values = cube.variable.where(~cube[MASK_COORDINATE].variable).transpose(*cube.dims)
    return cube.copy(data=values.data).assign_coords({MASK_COORDINATE: False})


def _find_spatial_dims(array: DataArray) -> tuple[Hashable, Hashable]:
    if array.ndim < 2 or 0 in array.sizes.values():
        raise RsfeatureError(f"The array has sizes {dict(array.sizes)}. Pass a non-empty array with y and x.")
    return find_spatial_dims({dim: array[dim].attrs for dim in array.dims})


def _has_numeric_coordinates(cube: DataArray, *dims: Hashable) -> bool:
    return all(dim in cube.coords and cube[dim].dtype.kind in "iuf" for dim in dims)


def _apply_grid_attributes(cube: DataArray, y: Hashable, x: Hashable) -> DataArray:
    """Express the grid of a stackstac array as rioxarray does: with pixel centres and a CRS coordinate."""
    transform = parse_transform(cube.attrs)
    if transform and _has_numeric_coordinates(cube, y, x):
        rows, columns = shift_to_centres(cube[y].values, cube[x].values, transform)
        cube = cube.assign_coords({y: (y, rows, cube[y].attrs), x: (x, columns, cube[x].attrs)})
    epsg = cube.coords["epsg"].item() if "epsg" in cube.coords and not cube["epsg"].ndim else None
    if not (crs := cube.attrs.get("crs") or epsg):
        return cube
    import rioxarray  # noqa: F401

    cube = cube.copy(deep=False)
    if cube.rio.grid_mapping not in cube.coords:
        with suppress(ValueError):  # the attribute is not a CRS
            cube.rio.write_crs(crs, inplace=True)
            if transform:
                cube.rio.write_transform(transform, inplace=True)
    return cube


def _stack_variables(dataset: Dataset) -> DataArray:
    """Stack the variables of `dataset` that have its spatial dimensions along a new band dimension."""
    # A Dataset that xarray opens from NetCDF has its grid mapping among the variables.
    dataset = dataset.set_coords(
        [name for name in dataset if "crs_wkt" in dataset[name].attrs and not dataset[name].ndim]
    )
    arrays = [array for array in dataset.data_vars.values() if array.ndim >= 2]
    if not arrays:
        raise RsfeatureError("The Dataset has no variable with y and x. Pass one with a variable per band.")
    spatial_dims = set(_find_spatial_dims(max(arrays, key=lambda array: array.size)))
    arrays = [array for array in arrays if spatial_dims <= set(array.dims)]
    attributes = dataset.attrs | arrays[0].attrs
    grid_attributes = {
        key: attributes[key] for key in ("crs", "transform", "grid_mapping") if key in attributes
    }
    if len(arrays) == 1:
        return arrays[0].assign_attrs(grid_attributes)
    dataset = dataset[[array.name for array in arrays]]
    if dataset.sizes.get("band", 1) > 1:
        raise RsfeatureError(f"The Dataset has bands and several variables: {list(dataset)}. Select one.")
    dataset = dataset.isel(band=0, drop=True, missing_dims="ignore").drop_vars("band", errors="ignore")
    coords = {key: [_read_band_values(array, 1, key)[0] for array in arrays] for key in _ATTRIBUTE_NAMES}
    # rioxarray names the variables band_1, band_2 and so on, and stores their descriptions in long_name.
    coords["long_name"] = [
        str(array.attrs.get("long_name", name) if re.fullmatch(r"band_\d+", str(name)) else name)
        for name, array in dataset.data_vars.items()
    ]
    cube = dataset.to_dataarray("band").assign_attrs(grid_attributes)
    return cube.assign_coords({key: ("band", coords[key]) for key in coords})


def _read_band_values(cube: DataArray, band_count: int, key: str) -> list[Any]:
    """Read `band_count` values of `key` from a coordinate, or else an attribute. Unknown values are None."""
    if key in cube.coords and cube[key].dims in ((), ("band",)):
        return np.broadcast_to(cube[key].values, band_count).tolist()
    if key == "nodata" and cube.encoding.get("_FillValue") is not None:
        return [math.nan] * band_count  # xarray has replaced the fill value by NaN
    value = next((cube.attrs[name] for name in _ATTRIBUTE_NAMES.get(key, (key,)) if name in cube.attrs), None)
    values = np.atleast_1d(np.array(value, object)).tolist()
    if len(values) == 1 and key in _ATTRIBUTE_NAMES:
        return values * band_count
    # After a selection, an attribute still lists all bands of the file. The 1-based coordinate indexes it.
    indices = cube["band"].values.tolist() if "band" in cube.coords else []
    if len(set(indices)) == band_count and set(indices) <= set(range(1, len(values) + 1)):
        return [values[int(index) - 1] for index in indices]
    return values if len(values) == band_count > 1 else [None] * band_count


def read_band_coordinates(cube: DataArray) -> dict[str, list[Any]]:
    """Read what the coordinates and attributes of `cube` say of each band. Unknown values are None."""
    read_values = partial(_read_band_values, cube, cube.sizes["band"])
    names = read_values("long_name")
    for key in "band_name", "band":
        if key in cube.coords and cube[key].dtype.kind in "OUT" and "long_name" not in cube.coords:
            names = read_values(key)
    key = "wavelengths" if "wavelengths" in cube.coords else "wavelength"
    unit = (cube[key].attrs.get("units") if key in cube.coords else None) or cube.attrs.get(
        "wavelength_units"
    )
    wavelengths = [convert_wavelength(value, unit) for value in read_values(key)]
    keys = *_ATTRIBUTE_NAMES, *_EXPORTED_BAND_KEYS, *_STORAGE_KEYS
    return {"long_name": names, "wavelength": wavelengths} | {key: read_values(key) for key in keys}


def read_dataarray_metadata(cube: DataArray, source: Source, dtype: str) -> RasterMetadata:
    """Read the bands and the mask of the normalised `cube`, whose pixels `source` reads as `dtype`."""
    read_values = read_band_coordinates(cube).__getitem__
    names, wavelengths = read_values("long_name"), read_values("wavelength")
    bands = identify_bands(
        [str(name) if name else None for name in names], wavelengths, read_sensor_hint(cube)
    )
    if is_exported_scene := MASK_COORDINATE in cube.coords:
        rows = zip(bands, wavelengths, *map(read_values, _EXPORTED_BAND_KEYS), strict=True)
        # Floating-point values may be the user's own conversion, whose units the coordinate does not follow.
        bands = [
            Band(
                band.name, wavelength, sensor or None, date or None, bool(auxiliary),
                units if units and cube.dtype.kind != "f" else None,
            )
            for band, wavelength, sensor, date, auxiliary, units in rows
        ]  # fmt: skip
    default_nodata = math.nan if is_exported_scene else None
    keys = *_ATTRIBUTE_NAMES, *_STORAGE_KEYS
    rows = zip(bands, *map(read_values, keys), strict=True)
    source_bands = [
        SourceBand(
            source, index, dtype, band, default_nodata if nodata is None else float(nodata),
            float(scale or 0) or 1.0, float(offset or 0), is_bad_band=bbl == 0,
            sun_sine=sun_sine or 1.0, is_scale_inferred=bool(is_inferred), keeps_fill=bool(keeps_fill),
        )
        for index, (band, nodata, scale, offset, bbl, sun_sine, is_inferred, keeps_fill) in enumerate(rows)
    ]  # fmt: skip
    if ACQUISITION_COORDINATE in cube.coords:
        dates = np.broadcast_to(
            cube[ACQUISITION_COORDINATE].values.astype("datetime64[D]"), len(bands)
        ).tolist()
        source_bands = [
            replace(item, band=replace(item.band, date=index), acquisition_date=date)
            for item, index, date in zip(source_bands, read_values("stack_date"), dates, strict=True)
        ]
    if not cube.attrs.get(_MASK_BAND_ATTRIBUTE):
        return RasterMetadata("array", tuple(source_bands))
    mask = Mask(SourceBand(source, source_bands.pop().index, dtype), BINARY_MASK)
    return RasterMetadata("array", tuple(source_bands), (mask,))


def read_sensor_hint(cube: DataArray) -> str:
    """Return the text that may name the sensor of `cube`: its platform, its name and that of its file."""
    platform = cube["platform"].values if "platform" in cube.coords else cube.attrs.get("platform", "")
    platforms = np.unique(np.array(platform, str))
    file_name = PurePath(str(cube.encoding.get("source", ""))).stem
    return f"{platforms[0] if len(platforms) == 1 else ''} {cube.name or ''} {file_name}"


def read_dataarray_grid(cube: DataArray) -> Grid:
    """Read the grid of the normalised `cube`, allowing for any slicing since its transform was stored."""
    import rioxarray  # noqa: F401

    (y, x), rio = cube.dims[-2:], cube.rio
    grid_mapping = cube.coords.get(rio.grid_mapping)
    stored = grid_mapping.attrs.get("GeoTransform") if grid_mapping is not None else None
    transform = Affine.from_gdal(*map(float, stored.split())) if stored else parse_transform(cube.attrs)
    a, b, c, d, e, f = (transform or Affine.identity())[:6]
    crs = rio.crs
    if "source_row" in cube.coords:
        row_step, top = fit_axis(y, cube["source_row"].values + 0.5, 1, 0)
        column_step, left = fit_axis(x, cube["source_column"].values + 0.5, 1, 0)
        c, f = c + a * left + b * top, f + d * left + e * top
        a, b, d, e = a * column_step, b * row_step, d * column_step, e * row_step
    elif b == d == 0 and _has_numeric_coordinates(cube, y, x):
        (e, f), (a, c) = fit_axis(y, cube[y].values, e, f), fit_axis(x, cube[x].values, a, c)
        crs = crs or infer_geographic_crs(y, x)
    if points := rio.get_gcps():  # the coordinates are then pixel positions in the file
        gcps = [GroundControlPoint((p.row - f) / e, (p.col - c) / a, p.x, p.y, p.z, p.id) for p in points]
        return Grid(cube.sizes[y], cube.sizes[x], crs=rio.crs, gcps=tuple(gcps))
    return Grid(cube.sizes[y], cube.sizes[x], Affine(a, b, c, d, e, f), crs)
