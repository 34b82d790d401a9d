"""Serialise the class names and colours of a map for GDAL, QGIS and rsfeature."""

import re
from xml.etree.ElementTree import Element, SubElement

import msgspec

from rsfeature.io.writers.output_spec import OutputSpec
from rsfeature.legend import MapClass

LEGEND_TAG = "RSFEATURE_LEGEND"
_INVALID_XML_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# The (GDALRATFieldType, GDALRATFieldUsage) of the columns of the raster attribute table.
_TABLE_COLUMNS = {"Value": (0, 5), "Class": (2, 2), "Red": (0, 6), "Green": (0, 7), "Blue": (0, 8)}


def build_legend_tags(spec: OutputSpec) -> dict[str, str]:
    """Return the tags that embed the legend of `spec` in the file, where it survives a lost sidecar."""
    return (
        {LEGEND_TAG: msgspec.json.encode([spec.classes, spec.rejected_id]).decode()} if spec.classes else {}
    )


def parse_legend_tag(tag: str | None) -> tuple[tuple[MapClass, ...], int | None]:
    """Return the classes and the id of rejected pixels in `tag`, or ((), None) for a map without one."""
    return msgspec.json.decode(tag or "[[], null]", type=tuple[tuple[MapClass, ...], int | None])


def build_palette(spec: OutputSpec) -> dict[int, tuple[int, ...]]:
    """Return opaque RGBA colours by class id, or none if `spec.dtype` does not support a colour table."""
    classes = spec.legend if spec.dtype in ("uint8", "uint16") else ()
    return {map_class.id: (*bytes.fromhex(map_class.color[1:]), 255) for map_class in classes}


def build_legend_elements(spec: OutputSpec) -> list[Element]:
    """Return the category names and the raster attribute table, for a band of a PAM sidecar or a VRT."""
    if not spec.classes:
        return []
    names = {map_class.id: _INVALID_XML_PATTERN.sub(" ", map_class.name) for map_class in spec.legend}
    table = Element("GDALRasterAttributeTable", tableType="thematic")
    for index, (name, (field_type, usage)) in enumerate(_TABLE_COLUMNS.items()):
        column = SubElement(table, "FieldDefn", index=str(index))
        for tag, text in {"Name": name, "Type": field_type, "Usage": usage}.items():
            SubElement(column, tag).text = str(text)
    for index, map_class in enumerate(spec.legend):
        row = SubElement(table, "Row", index=str(index))
        for value in (map_class.id, names[map_class.id], *bytes.fromhex(map_class.color[1:])):
            SubElement(row, "F").text = str(value)
    categories = Element("CategoryNames")
    for class_id in range(max(build_palette(spec), default=-1) + 1):
        SubElement(categories, "Category").text = names.get(class_id)
    return [categories, table]
