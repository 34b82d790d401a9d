"""Interpret the dimensions and coordinates of labelled arrays, in xarray objects and NetCDF files alike."""

import math
import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from rsfeature.errors import RsfeatureError

SPECTRAL_DIMS = "band", "bands", "wavelength", "wavelengths", "channel", "variable"
# The y axis, then the x axis: by a dimension's name, or by the CF attributes of its coordinate.
_AXIS_PATTERNS = (
    r"y|lat(itude)?|northing|rows?|lines?|projection_y_coordinate",
    r"x|lon(g|gitude)?|easting|col(umn)?s?|samples?|projection_x_coordinate",
)
# Nanometres per unit, or for the reciprocal units, the product of a value and its wavelength in nanometres.
_LENGTH_UNITS = {
    r"nm|nanomet.*": 1, r"[uµμ]m|microm.*|microns?": 1e3, r"mm|millimet.*": 1e6, r"cm|centimet.*": 1e7,
    r"m|met(er|re)s?": 1e9, r"angstroms?": 0.1,
}  # fmt: skip
_RECIPROCAL_UNITS = {r"wavenumbers?|cm\^?-1|1/cm": 1e7, "ghz": 299_792_458, "mhz": 299_792_458e3}


def find_spatial_dims[Dim: Hashable](attributes: Mapping[Dim, Mapping[str, Any]]) -> tuple[Dim, Dim]:
    """Return the y and x dimensions, given the coordinate `attributes` of two or more, in their order.

    If they are not recognised, they are the last two besides band and time.
    """
    for key in "axis", "standard_name", None:
        labels = {dim: str(values.get(key, "") if key else dim).lower() for dim, values in attributes.items()}
        y, x = ([dim for dim in labels if re.fullmatch(pattern, labels[dim])] for pattern in _AXIS_PATTERNS)
        if y and x:
            return y[-1], x[-1]
    candidates = [dim for dim in attributes if dim not in (*SPECTRAL_DIMS, "time")]
    *_, y_dim, x_dim = candidates if len(candidates) >= 2 else attributes
    return y_dim, x_dim


def infer_geographic_crs(y_dim: Hashable, x_dim: Hashable) -> CRS | None:
    """Return WGS 84 if the dimensions are named latitude and longitude."""
    is_geographic = str(y_dim).lower().startswith("lat") and str(x_dim).lower().startswith("lon")
    return CRS.from_epsg(4326) if is_geographic else None


def parse_transform(attributes: Mapping[str, Any]) -> Affine | None:
    """Return the attribute `transform`, as stackstac and others write it, if it is an affine transform."""
    values = np.ravel(attributes.get("transform", ()))
    return Affine(*values[:6].tolist()) if len(values) in (6, 9) and values.dtype.kind in "iuf" else None


def shift_to_centres(y: np.ndarray, x: np.ndarray, transform: Affine | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixel centres of coordinates, which are corners if they lie on the edges of `transform`."""
    if transform is None or transform.b or transform.d or not transform.determinant:
        return y, x
    positions = np.concatenate([(y - transform.f) / transform.e, (x - transform.c) / transform.a])
    is_on_edges = np.abs(positions - positions.round()).max() < 0.1
    return (y + transform.e / 2, x + transform.a / 2) if is_on_edges else (y, x)


def fit_axis(name: Hashable, centres: np.ndarray, step: float, origin: float) -> tuple[float, float]:
    """Return the step and the first edge of the pixel `centres` of the coordinate `name`.

    The stored `step` and `origin` are exact, so each is kept if it agrees with the measured value.
    """
    values = centres.astype(float)
    spacing = (values[-1] - values[0]) / (len(values) - 1) if len(values) > 1 else step
    deviations = np.abs(values - values[0] - spacing * np.arange(len(values)))
    if not spacing or not deviations.max() <= 0.4 * abs(spacing):
        raise RsfeatureError(f"The coordinate '{name}' is not evenly spaced. Resample to a regular grid.")
    step = step if math.isclose(spacing, step, rel_tol=1e-7) else float(spacing)
    edge = float(values[0]) - step / 2
    return step, origin if abs(edge - origin) < 1e-6 * abs(step) else edge


def convert_wavelength(value: Any, unit: str | None) -> float | None:
    """Convert `value` to nanometres, or return it unchanged if `unit` is unknown.

    The result is None unless `value` is a positive number that is not an index.
    """
    unit = str(unit or "").strip().lower()
    if not (isinstance(value, float | int) and value > 0) or unit == "index":
        return None
    for units, number in (_LENGTH_UNITS, value), (_RECIPROCAL_UNITS, 1 / value):
        for pattern, factor in units.items():
            if re.fullmatch(pattern, unit):
                return round(factor * number, 6)
    return value
