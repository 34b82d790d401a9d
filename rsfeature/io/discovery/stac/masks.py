"""Find the encoding of an asset that is a mask: in the table of products, or in its declared classes."""

import re

from rsfeature.io.discovery.stac.assets import Asset
from rsfeature.io.discovery.stac.documents import Fields
from rsfeature.io.sources.gdal_metadata import get_file_stem
from rsfeature.products.file_names import list_quality_layers
from rsfeature.products.quality import BINARY_MASK, MaskEncoding
from rsfeature.products.table import COMMON_MASKS

_CLOUD_ROLES = {"cloud", "cloud-shadow"}
MASK_ROLES = {*_CLOUD_ROLES, "data-mask", "mask", "quality"}
_EXCLUDED_CLASS_PATTERN = re.compile(r"cloud|shadow|cirrus|haze|no.?data|fill|invalid|defective")
_CLEAR_CLASS_PATTERN = re.compile(
    r"(?<![a-z])(not?|non)[\W_]?(cloud|shadow|cirrus|haze|fill)|clear|free|less"
)


def find_mask_encoding(asset: Asset, hint: str) -> MaskEncoding | None:
    """Return the encoding of `asset` in an item that `hint` describes, or None if it is not a known mask."""
    layer = asset.layer
    if layer and layer.encoding and layer not in COMMON_MASKS:
        return layer.encoding
    if (layer and layer.role not in ("ancillary", "quality")) or asset.bands[1:]:
        return None
    stem = get_file_stem(asset.href)
    layers = list_quality_layers(asset.name, hint) or list_quality_layers(stem, hint)
    if not (layers or asset.roles & MASK_ROLES):
        return None
    fallback = layers[0].encoding if layers else BINARY_MASK if asset.roles & _CLOUD_ROLES else None
    return _read_classification(asset.fields.maps[0]) or fallback


def _read_classification(fields: Fields) -> MaskEncoding | None:
    """Build the encoding that the classification extension declares, if it names anything to exclude."""
    for entry in (*(fields.get("bands") or fields.get("raster:bands") or ()), fields):
        classes, bit_fields = (entry.get(f"classification:{key}") or () for key in ("classes", "bitfields"))
        if excluded := [int(item["value"]) for item in classes if _is_excluded(item)]:
            kept = [int(item["value"]) for item in classes if not _is_excluded(item)] or [0]
            return MaskEncoding.from_codes(f"mask of the classes other than {kept}", kept, excluded)
        if bits := [int(item["offset"]) for item in bit_fields if item["length"] == 1 and _is_excluded(item)]:
            return MaskEncoding.from_bits(f"mask of the bits {bits}", *("1" + "." * bit for bit in bits))
    return None


def _is_excluded(entry: Fields) -> bool:
    name = str(entry.get("name") or entry.get("title") or entry.get("description") or "").lower()
    is_named = _EXCLUDED_CLASS_PATTERN.search(name) and not _CLEAR_CLASS_PATTERN.search(name)
    return bool(entry.get("nodata") or is_named)
