"""Join the dates of xarray objects along the band dimension, as `open_scene` does for files."""

from collections.abc import Sequence

import numpy as np
lazy import xarray

from rsfeature.errors import RsfeatureError, format_option
from rsfeature.io.sources.xarray_import import (
    ACQUISITION_COORDINATE,
    MASK_COORDINATE,
    apply_mask_coordinate,
    normalize_dataarray,
    read_band_coordinates,
    read_sensor_hint,
)
from rsfeature.options import SceneOptions


def prepare_dataarray(
    arrays: Sequence[xarray.DataArray | xarray.Dataset], options: SceneOptions
) -> xarray.DataArray:
    """Normalise `arrays`, which are several only with `options.stack`, and apply `stack` and `datetime`."""
    cubes = [
        _select_period(normalize_dataarray(array, folds_mask=not options.stack), options) for array in arrays
    ]
    cubes = [cube for cube in cubes if cube.size]
    if not cubes:
        raise RsfeatureError(
            f"The array has no date within {format_option('datetime', options.datetime)}. Widen the period."
        )
    if not options.stack or (len(cubes) == 1 and _find_time_dim(cubes[0]) is None):
        return normalize_dataarray(cubes[0]) if options.stack else cubes[0]
    dates = [_read_dates(cube) for cube in cubes]
    if all(map(len, dates)):
        cubes = [cubes[index] for index in np.argsort([row.min() for row in dates], kind="stable")]
    stacks: list[xarray.DataArray] = []
    for cube in cubes:
        stacks.append(_fold_time(cube, int(stacks[-1]["stack_date"].max()) if stacks else 0))
    try:
        return xarray.concat(stacks, "band", join="exact") if stacks[1:] else stacks[0]
    except ValueError as error:
        raise RsfeatureError(f"Cannot stack the arrays: {error}. Give arrays on one grid.") from None


def _find_time_dim(cube: xarray.DataArray) -> str | None:
    """Return the dimension that precedes the bands of the normalised `cube`, which is its time."""
    dims = [str(dim) for dim in cube.dims[:-3]]
    if dims[1:]:
        raise RsfeatureError(
            f"The array has the extra dimensions {dims}, but a stack has only time. Select along the others."
        )
    return dims[0] if dims else None


def _read_dates(cube: xarray.DataArray) -> np.ndarray:
    """Return the datetime64 of each time step of `cube`, or none if they are unknown."""
    for name in *cube.dims[:-3], "time":
        if name in cube.coords and "band" not in cube[name].dims:
            values = np.atleast_1d(cube[name].values)
            if values.dtype.kind in "MOU":
                try:
                    return np.array([str(value)[:19] for value in values], "datetime64[s]")
                except ValueError:
                    break
    return np.empty(0, "datetime64[s]")


def _select_period(cube: xarray.DataArray, options: SceneOptions) -> xarray.DataArray:
    if (period := options.date_range) is None:
        return cube
    is_stack = ACQUISITION_COORDINATE in cube.coords
    dates = cube[ACQUISITION_COORDINATE].values.astype("datetime64[s]") if is_stack else _read_dates(cube)
    if not len(dates):
        raise RsfeatureError(
            "The array has no time coordinate, so --datetime cannot apply. Add one, or remove the option."
        )
    dim = "band" if is_stack else _find_time_dim(cube)
    indices = [index for index, date in enumerate(dates.tolist()) if date in period]
    return cube.isel({dim: indices}) if dim else cube if indices else cube.isel(band=[])


def _fold_time(cube: xarray.DataArray, date_offset: int) -> xarray.DataArray:
    """Merge the time of `cube` into its bands. Its dates are numbered from `date_offset` + 1."""
    dim, dates, (band_count, height, width) = _find_time_dim(cube), _read_dates(cube), cube.shape[-3:]
    date_count = cube.sizes[dim] if dim else 1
    if dim and len(dates) and (np.diff(dates) < np.timedelta64(0, "s")).any():
        order = np.argsort(dates, kind="stable")
        cube, dates = cube.isel({dim: order}), dates[order]
    band_coords = {name: np.tile(values, date_count) for name, values in read_band_coordinates(cube).items()}
    band_coords["stack_date"] = np.repeat(np.arange(date_count) + date_offset + 1, band_count)
    band_coords[ACQUISITION_COORDINATE] = np.repeat(
        dates if len(dates) else np.full(date_count, "NaT", dates.dtype), band_count
    )
    if MASK_COORDINATE in cube.coords and cube[MASK_COORDINATE].ndim:
        cube = apply_mask_coordinate(cube)
    coords = {
        name: coord.variable
        for name, coord in cube.coords.items()
        if not {dim, "band"} & set(coord.dims) and name != "time"
    }
    coords |= {name: xarray.Variable("band", values) for name, values in band_coords.items()}
    attrs = {name: value for name, value in cube.attrs.items() if name not in band_coords}
    stack = xarray.DataArray(
        cube.data.reshape(-1, height, width), coords, cube.dims[-3:], read_sensor_hint(cube), attrs
    )
    stack.encoding = cube.encoding
    return stack
