"""Read what an item declares about each of its rasters, in the fields of STAC 1.0 or 1.1."""

import functools
import json
import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from affine import Affine
from rasterio.crs import CRS
from rasterio.env import ensure_env

from rsfeature.io.discovery.candidate_files import RASTER_PATTERN
from rsfeature.io.discovery.stac.documents import Fields, LocatedItem, resolve_href
from rsfeature.products.quality import MaskEncoding
from rsfeature.products.schema import Layer
from rsfeature.raster.grid import Grid
from rsfeature.storage.input_files import get_file_name

_RASTER_TYPE_PATTERN = re.compile(r"(?i)image/|.*(geotiff|netcdf|hdf|vrt)")
_PICTURE_PATTERN = re.compile(r"(?i)[./](png|jpe?g|webp|gif)\b")
_PREVIEW_ROLES = {"thumbnail", "overview", "graphic"}
_CRS_KEYS = "proj:code", "proj:epsg", "proj:wkt2", "proj:projjson"
_BAND_LIST_KEYS = "bands", "eo:bands", "raster:bands"
# The keys of each number of a band: in STAC 1.1, and in the lists of version 1.0.
_NUMBER_KEYS = {
    "nodata": ("nodata",),
    "scale": ("raster:scale", "scale"),
    "offset": ("raster:offset", "offset"),
    "wavelength": ("eo:center_wavelength", "center_wavelength"),
}


@dataclass(frozen=True)
class DeclaredBand:
    """What an item says of one band. None stands for what it omits."""

    name: str | None = None
    dtype: str | None = None
    nodata: float | None = None
    scale: float | None = None
    offset: float | None = None
    wavelength: float | None = None  # micrometres


@dataclass(frozen=True, eq=False)
class Asset:
    """A raster of an item."""

    key: str
    href: str  # absolute; may contain credentials
    roles: frozenset[str]
    fields: ChainMap[str, Any]  # its own, and then those of its item
    grid: Grid | None
    bands: tuple[DeclaredBand, ...]  # empty if their number is unknown
    name: str = ""  # of its only band, as the product's files spell it
    layer: Layer | None = None
    encoding: MaskEncoding | None = None  # if it is a mask


def list_raster_assets(source: LocatedItem) -> list[Asset]:
    """List the assets of the item that are rasters, except previews."""
    assets = []
    for key, asset in source.item.assets.items():
        own_fields = {**source.asset_defaults.get(key, {}), **asset.to_dict()}
        roles = frozenset({key} & {"visual", "mask", *_PREVIEW_ROLES}).union(own_fields.get("roles") or ())
        media_type = own_fields.get("type") or ""
        if media_type.startswith(("text/", "application/json", "application/xml")):
            continue
        file_name, is_data = get_file_name(asset.href), "data" in roles
        is_raster = _RASTER_TYPE_PATTERN.match(media_type) or RASTER_PATTERN.search(file_name)
        is_preview = roles & _PREVIEW_ROLES or _PICTURE_PATTERN.search(f"{media_type} {file_name}")
        if (is_raster or (is_data and not media_type)) and (is_data or not is_preview):
            fields, href = ChainMap(own_fields, source.item.properties), resolve_href(source.base, asset.href)
            assets.append(Asset(key, href, roles, fields, _read_grid(fields), read_bands(own_fields, fields)))
    return assets


def _read_grid(fields: ChainMap[str, Any]) -> Grid | None:
    """Read the grid in the projection extension. Return None if that is incomplete."""
    shape, transform, bbox = (fields.get(f"proj:{key}") or [] for key in ("shape", "transform", "bbox"))
    values = (owner[key] for owner in fields.maps for key in _CRS_KEYS if owner.get(key))
    crs = next((crs for value in values if (crs := _parse_crs(json.dumps(value))) is not None), None)
    if crs is None or not (shape and (transform or bbox)) or min(shape) < 1:
        return None
    height, width = map(int, shape)
    if not transform:
        (left, bottom), (right, top) = bbox[:2], bbox[len(bbox) // 2 :][:2]
        transform = (right - left) / width, 0, left, 0, (bottom - top) / height, top
    affine = Affine(*map(float, transform[:6]))
    return Grid(height, width, affine, crs) if affine.determinant else None


@functools.lru_cache(maxsize=256)
@ensure_env  # or else GDAL prints its own error
def _parse_crs(encoded_value: str) -> CRS | None:
    try:
        return CRS.from_user_input(json.loads(encoded_value))
    except ValueError:
        return None


def read_bands(owner: Fields, inherited: Fields) -> tuple[DeclaredBand, ...]:
    """Merge the lists of bands in `owner`. A band takes the fields that it lacks from `inherited`."""
    rows = zip_longest(*(owner.get(key) or () for key in _BAND_LIST_KEYS))
    bands = tuple(read_band(list(filter(None, row)), inherited) for row in rows)
    # rio-stac names bands by their position, which is not their number in a sensor.
    is_positional = all(band.name == f"b{number}" for number, band in enumerate(bands, 1))
    return tuple(replace(band, name=None) for band in bands) if is_positional else bands


def read_band(entries: Sequence[Fields], inherited: Fields) -> DeclaredBand:
    """Read one band from its `entries` in the lists of bands, and then from `inherited`."""
    own = {key: value for entry in reversed(entries) for key, value in entry.items() if value is not None}

    def get_value(*keys: str) -> Any:
        values = (fields.get(key) for fields in (own, inherited) for key in keys)
        return next((value for value in values if value is not None), None)

    name = own.get("name") or get_value("eo:common_name", "common_name")
    numbers = {field: get_value(*keys) for field, keys in _NUMBER_KEYS.items()}
    return DeclaredBand(
        name and str(name),
        get_value("data_type"),
        **{field: float(value) for field, value in numbers.items() if value is not None},
    )
