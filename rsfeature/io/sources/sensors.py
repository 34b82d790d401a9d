"""Describe bands, and find the acquisition date, from file and band names."""

import datetime
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from rsfeature.bands import Band
from rsfeature.products.lookup import NUMBERED_KEY_PATTERN, find_layers, find_sensor
from rsfeature.products.schema import DEFAULT_ROLES, index_layers
from rsfeature.products.sensors import MSI
from rsfeature.products.table import COMMON_MASKS, PATH_ROW_PATTERN

_COMMON_MASKS = index_layers(COMMON_MASKS)
_WAVELENGTH_PATTERN = re.compile(r"(?i)(\d*\.?\d+) ?(?:nm|nanomet|[uµ]m|micromet)")
_DATE_FORMATS = {
    r"(?<!\d)((?:19|20)\d\d)([-_.]?)([01]\d)\2([0-3]\d)(?:\d{6})?(?!\d)": "%Y%m%d",
    rf"(?:(?<!\d)|(?<={PATH_ROW_PATTERN}))((?:19|20)\d\d)([0-3]\d\d)(?:000000)?(?!\d)": "%Y%j",
}


def identify_bands(
    names: Sequence[str | None],
    wavelengths: Sequence[float | None] = (),
    hint: str = "",
    is_product: bool = False,
) -> list[Band]:
    """Build bands from their `names`, any declared `wavelengths`, and the file or product name `hint`.

    `is_product` is passed to `find_layers`. A quality layer is not yet auxiliary: its values decide that.
    """
    sensor, layers = find_sensor(hint, names), find_layers(names, hint, is_product)
    bands = []
    for name, layer, declared in zip(names, layers, wavelengths or [None] * len(names), strict=True):
        match = _WAVELENGTH_PATTERN.search(name or "")
        wavelength = declared or (match and float(match[1])) or (layer and layer.wavelength)
        if wavelength and wavelength < 100:
            wavelength = round(wavelength * 1000, 6)  # from micrometres
        is_numbered = layer and NUMBERED_KEY_PATTERN.fullmatch(Band(name).key or "")
        sensor_name = sensor.name if sensor and is_numbered else None
        is_auxiliary = bool(layer and layer.role not in (*DEFAULT_ROLES, "quality"))
        is_auxiliary &= Band(name).key not in _COMMON_MASKS
        bands.append(
            Band(name or None, float(wavelength) if wavelength else None, sensor_name, None, is_auxiliary)
        )
    return bands


def remove_guessed_sensor(bands: tuple[Band, ...]) -> tuple[Band, ...]:
    """Clear the sensor and the wavelengths of the `bands` of a version 1 model, if they may be Landsat's.

    Version 1 took any zero-padded band number for Sentinel-2's, although HLS L30 has such names too.
    """
    names = [band.name for band in bands]
    if "B05" not in names or find_sensor("", names) is MSI:
        return bands
    return tuple(
        replace(band, sensor=None, wavelength=None) if band.sensor == MSI.name else band for band in bands
    )


def find_date(text: str) -> datetime.date | None:
    """Parse the first date in `text`: 2020-06-01, 20200601, or year and day of year (Landsat, MODIS)."""
    for pattern, date_format in _DATE_FORMATS.items():
        for match in re.finditer(pattern, text):
            with suppress(ValueError):
                return datetime.date.strptime("".join(filter(str.isdigit, match.groups())), date_format)
    return None
