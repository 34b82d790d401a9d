"""The class names and colours of a raster: its attribute table, category names and palette."""

import math
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp

from rsfeature.colors import format_hex_color, parse_color
from rsfeature.legend import LegendEntry
from rsfeature.storage.encodings import redecode_text, translate_decode_errors

# Values of GDAL's GDALRATFieldUsage and GDALRATFieldType.
_NAME_USAGE, _MIN_USAGE, _VALUE_USAGE, _RGB_USAGES, _STRING_TYPE = "2", "3", "5", "678", "2"
_VALUE_COLUMN_PATTERN = re.compile(r"(class|pixel|grid)?[ _]?(value|code)|class[ _]?id")
_DRIVERS_WITHOUT_ENCODING = "ENVI", "HFA", "RST"


def read_raster_legend(dataset: Any, name: str, encoding: str | None) -> tuple[LegendEntry, ...]:
    """Read the legend of the first band. `encoding` applies to the formats that declare none."""
    # rasterio exposes neither names nor attribute tables, so parse them from a VRT copy.
    with rasterio.MemoryFile(ext=".vrt") as vrt:
        rasterio.shutil.copy(dataset, vrt.name, driver="VRT")
        band = ElementTree.fromstring(vrt.read().decode("latin-1")).findall("VRTRasterBand")[0]
    categories = enumerate(band.iterfind("CategoryNames/Category"))
    entries = [entry for table in band.iterfind("GDALRasterAttributeTable") for entry in _parse_table(table)]
    entries += [LegendEntry(class_id, category.text) for class_id, category in categories]
    encoding = encoding if dataset.driver in _DRIVERS_WITHOUT_ENCODING else None
    with translate_decode_errors(f"The legend of {name}", encoding):
        entries = [
            item._replace(name=redecode_text(item.name or "", encoding).strip() or None) for item in entries
        ]
    if dataset.colorinterp[0] == ColorInterp.palette:
        palette = dataset.colormap(1).items()
        entries = [
            *(LegendEntry(class_id, None, format_hex_color(color)) for class_id, color in palette),
            *entries,
        ]
    # Formats pad a short palette with black.
    entries = [entry._replace(color=None) if entry.color == "#000000" else entry for entry in entries]
    return tuple(entry for entry in entries if entry.name or entry.color)


def _parse_table(table: ElementTree.Element) -> Iterator[LegendEntry]:
    """Yield an entry for each row of an attribute table. A row of a range describes its first integer."""
    fields = table.findall("FieldDefn")
    usages = {field.findtext("Usage"): index for index, field in reversed(list(enumerate(fields)))}
    names = [field.findtext("Name", "").lower() for field in fields]
    value_column = usages.get(_VALUE_USAGE, usages.get(_MIN_USAGE))
    if value_column is None and "Row0Min" not in table.attrib:  # the table does not say what a row describes
        value_column = next(
            (i for i, name in enumerate(names) if _VALUE_COLUMN_PATTERN.fullmatch(name)), None
        )
    text_columns = (i for i, field in enumerate(fields) if field.findtext("Type") == _STRING_TYPE)
    name_column = usages.get(_NAME_USAGE, next((i for i in text_columns if i != value_column), None))
    first_value, bin_size = float(table.get("Row0Min", 0)), float(table.get("BinSize", 1))
    for row_index, row in enumerate(table.iterfind("Row")):
        cells = [cell.text or "" for cell in row]
        if value_column is None:
            value = first_value + row_index * bin_size
        elif re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", cells[value_column]):
            value = float(cells[value_column])
        else:
            continue
        channels = [cells[usages[usage]] for usage in _RGB_USAGES if usage in usages]
        color = parse_color(",".join(channels)) if all(map(str.isdigit, channels)) else None
        yield LegendEntry(math.ceil(value), None if name_column is None else cells[name_column], color)
