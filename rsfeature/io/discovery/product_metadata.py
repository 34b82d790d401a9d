"""Set the scale, offset and nodata that the files of a product omit, from its metadata or from the table."""

import functools
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from xml.etree import ElementTree

from rsfeature.bands import DIGITAL_NUMBERS, UNCORRECTED_REFLECTANCE
from rsfeature.errors import RsfeatureError
from rsfeature.io.discovery.candidate_files import CandidateFile
from rsfeature.products.lookup import NUMBERED_KEY_PATTERN, find_layers
from rsfeature.products.schema import Layer, Scaling
from rsfeature.products.sensors import MSI
from rsfeature.raster.source import SourceBand
from rsfeature.storage.archives import read_text

_PARSE_ERRORS = ValueError, ElementTree.ParseError, RecursionError
# The templates of the MTL keys of a scale (MULT) and an offset (ADD), in order of preference, by units.
_MTL_KEYS = {
    "kelvin": "TEMPERATURE_{}_BAND_ST_B{}",
    "reflectance": "REFLECTANCE_{}_BAND_{}",
    "radiance": "RADIANCE_{}_BAND_{}",
}


@dataclass(frozen=True)
class _LandsatMetadata:
    """The content of an MTL file."""

    path: str
    values: Mapping[str, str]  # by key, without the groups

    def get_number(self, key: str) -> float:
        """Return the value of `key`, or NaN if it is absent or NULL."""
        text = self.values.get(key, "NULL")
        try:
            return math.nan if text.upper() == "NULL" else float(text)
        except ValueError:
            raise RsfeatureError(f"{self.path} is corrupt: {key} is '{text}'. Download it again.") from None


def apply_scale_and_offset(
    source_bands: Sequence[SourceBand], files: Sequence[CandidateFile]
) -> list[SourceBand | None]:
    """Set the scale, offset, nodata and units of `source_bands`, each of which is in one of `files`.

    A band whose dtype is not the product's has been converted already, and is returned unchanged. A band that
    the metadata declares missing becomes None.
    """
    read_mtl, read_sentinel_scalings = functools.cache(_read_mtl), functools.cache(_read_sentinel_scalings)
    layers = find_layers([band.band.name for band in source_bands], files[0].stem, is_product=True)

    def calibrate_band(
        source_band: SourceBand, file: CandidateFile, layer: Layer | None
    ) -> SourceBand | None:
        key, product = source_band.band.key or "", file.name.product
        role = layer.role if layer else None if key else "reflectance"
        scaling = product.scalings.get(role) if product and role else None
        metadata_format = product.metadata if product else None
        is_unsigned = source_band.dtype.startswith("uint")
        if scaling and scaling.dtype == source_band.dtype and not (metadata_format and is_unsigned):
            return _apply_table_scaling(source_band, scaling)
        if not (is_unsigned and NUMBERED_KEY_PATTERN.fullmatch(key)):
            return source_band
        scaled = source_band if source_band.nodata is not None else replace(source_band, nodata=0)
        if metadata_format != "MTL" and (pair := read_sentinel_scalings(file.product_directory).get(key)):
            return _set_units(scaled, "reflectance", scale=pair[0], offset=pair[1])
        if mtl := read_mtl(f"{file.directory}/{file.product_id or file.prefix.rstrip('_')}_MTL"):
            return _apply_mtl_scaling(scaled, mtl)
        if metadata_format == "MTL" and not declares_scaling(source_band):
            return _set_units(scaled, DIGITAL_NUMBERS)
        return scaled if product else source_band

    return list(map(calibrate_band, source_bands, files, layers, strict=True))


def apply_mtl_file(source_bands: Sequence[SourceBand], path: str) -> list[SourceBand]:
    """Scale the unsigned `source_bands` by the MTL file at `path`, without those that it declares missing."""
    if not (mtl := _read_mtl(path.rpartition(".")[0])):
        raise RsfeatureError(f"{path} does not exist. Download it.")
    bands = (replace(band, nodata=0) if band.nodata is None else band for band in source_bands)
    return [scaled for band in bands if (scaled := _apply_mtl_scaling(band, mtl))]


def declares_scaling(source_band: SourceBand) -> bool:
    """Return whether `source_band` has a scale or an offset."""
    return (source_band.scale, source_band.offset) != (1, 0)


def _set_units(source_band: SourceBand, units: str, **fields: Any) -> SourceBand:
    return replace(source_band, band=replace(source_band.band, units=units), **fields)


def _apply_table_scaling(source_band: SourceBand, scaling: Scaling) -> SourceBand:
    """Apply the parts of `scaling` that the file of `source_band` does not declare."""
    if source_band.nodata is None:
        source_band = replace(source_band, nodata=scaling.nodata)
    if declares_scaling(source_band):
        return source_band
    return _set_units(
        source_band, scaling.units, scale=scaling.scale, offset=scaling.offset, is_scale_inferred=True
    )


def _apply_mtl_scaling(source_band: SourceBand, mtl: _LandsatMetadata) -> SourceBand | None:
    """Convert `source_band` to the first units for which `mtl` has coefficients. None if they are NULL."""
    band = (source_band.band.key or "")[1:].upper().replace("VCID", "_VCID_")
    units = next((units for units, key in _MTL_KEYS.items() if key.format("MULT", band) in mtl.values), None)
    if units is None:
        return source_band if declares_scaling(source_band) else _set_units(source_band, DIGITAL_NUMBERS)
    scale, offset = (mtl.get_number(_MTL_KEYS[units].format(term, band)) for term in ("MULT", "ADD"))
    if not math.isfinite(scale + offset):
        return None
    sine = 1.0
    if units == "reflectance" and "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS" not in mtl.values:
        if (elevation := mtl.get_number("SUN_ELEVATION")) > 0:
            sine = math.sin(math.radians(elevation))
        else:
            units = UNCORRECTED_REFLECTANCE
    return _set_units(
        source_band, units, scale=scale / sine, offset=offset / sine, sun_sine=sine,
        is_scale_inferred=not mtl.path.endswith(".txt"),
    )  # fmt: skip


def _read_mtl(stem: str) -> _LandsatMetadata | None:
    """Read the first intact MTL file with the path `stem` plus an extension. None if no such file exists."""
    errors = []
    for extension, parse in _MTL_PARSERS.items():
        if (text := read_text(path := f"{stem}.{extension}")) is not None:
            try:
                # A Level-2 file repeats its keys with Level-1 values further down, so the first applies.
                pairs = [(key.upper(), value.strip()) for key, value in parse(text.lstrip("\ufeff"))]
                return _LandsatMetadata(path, dict(reversed(pairs)))
            except _PARSE_ERRORS as error:
                errors.append(f"{path} is corrupt or truncated: {error}. Download it again.")
    if errors:
        raise RsfeatureError(errors[0])
    return None


def _parse_odl(text: str) -> Iterator[tuple[str, str]]:
    """Yield the keys and values of the plain-text format. A group is a key with an empty value."""
    pairs = [(key.upper(), value) for key, value in re.findall(r"(\w+)[^\S\r\n]*=([^\r\n]*)", text)]
    keys = [key for key, _ in pairs]
    if "GROUP" not in keys:
        raise ValueError("it has no GROUP line in UTF-8")
    if keys.count("GROUP") > keys.count("END_GROUP") and not re.search(r"(?im)^END\s", text):
        raise ValueError("it ends inside a GROUP")
    for key, value in pairs:
        yield (value.strip(), "") if key == "GROUP" else (key, value.strip().strip('"'))


def _parse_xml(text: str) -> Iterator[tuple[str, str]]:
    """Yield the tag, without its namespace, and the text of each element."""
    for element in ElementTree.fromstring(text).iter():
        yield element.tag.rpartition("}")[2], element.text or ""


def _flatten_json(node: object) -> Iterator[tuple[str, str]]:
    """Yield the keys and values of the nested objects in `node`."""
    if not isinstance(node, dict):
        raise ValueError("it is not a JSON object")
    for key, value in node.items():
        yield key, "NULL" if value is None or isinstance(value, dict) else str(value)
        if isinstance(value, dict):
            yield from _flatten_json(value)


_MTL_PARSERS: dict[str, Callable[[str], Iterator[tuple[str, str]]]] = {
    "txt": _parse_odl,
    "xml": _parse_xml,
    "json": lambda text: _flatten_json(json.loads(text)),
}


def _read_sentinel_scalings(product_directory: str) -> dict[str, tuple[float, float]]:
    """Read the scale and offset of each band key. There are none unless `product_directory` is a SAFE."""
    for path in (f"{product_directory}/MTD_MSIL{level}.xml" for level in ("2A", "1C")):
        if (text := read_text(path)) is not None:
            try:
                return _parse_sentinel_scalings(text)
            except _PARSE_ERRORS as error:
                raise RsfeatureError(f"{path} is corrupt or truncated: {error}. Download it again.") from None
    return {}


def _parse_sentinel_scalings(text: str) -> dict[str, tuple[float, float]]:
    divisor, offsets = 0.0, {}
    for element in ElementTree.fromstring(text).iter():
        tag = element.tag.rpartition("}")[2]
        if re.fullmatch(r"(L2A_)?(BOA_)?QUANTIFICATION_VALUE", tag):
            divisor = float(element.text or "")
        elif tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET"):
            offsets[element.get("band_id")] = float(element.text or "")
    if not divisor:
        raise ValueError("QUANTIFICATION_VALUE is missing or 0")
    return {
        key: (1 / divisor, offsets.get(str(MSI.bands.index(layer)), 0) / divisor)
        for key, layer in MSI.bands_by_key.items()
    }
