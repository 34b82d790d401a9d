"""Polygon, line and point labels in any format that pyogrio reads, and in GeoDataFrames."""

import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS

from rsfeature.errors import RsfeatureError, format_option
from rsfeature.io.labels.class_field import SPLIT_NAME_PATTERN
from rsfeature.io.labels.feature_table import FeatureTable, select_layers
from rsfeature.io.labels.geometry import FeatureGeometry
from rsfeature.io.labels.row_filter import match_rows
from rsfeature.options import LabelOptions
from rsfeature.raster.coordinates import parse_vector_crs
from rsfeature.storage.encodings import TextEncodingError, redecode_text, translate_decode_errors
from rsfeature.storage.urls import redact_credentials

_KML_DISPLAY_FIELDS = "timestamp begin end altitudemode tessellate extrude visibility draworder icon snippet"
_ANSI_LANGUAGE_DRIVER = b"\x57"  # byte 29 of a .dbf file; it stands for the code page of the writer's system


def read_vector_layers(path: str, options: LabelOptions, strict: bool) -> list[FeatureTable]:
    """Read the layers of `path` that have geometries. An unreadable file gives [] unless `strict`."""
    file_name = Path(redact_credentials(path)).name
    # GDAL warns about input that it repairs or reads anyway, such as a newer GeoPackage version.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        try:
            layers = [layer for layer, geometry_type in pyogrio.list_layers(path) if geometry_type]
            tables = [
                _read_layer(path, file_name, layer, len(layers) > 1, options)
                for layer in select_layers(layers, options.layer, file_name)
            ]
        except (DataSourceError, DataLayerError) as error:
            if not strict:
                return []
            cause = str(error).partition("; It might help")[0].rstrip(".")
            message = f"Cannot read {file_name}: {cause}. Check that the file is complete."
            raise RsfeatureError(redact_credentials(message)) from None
        except UnicodeError:
            raise TextEncodingError(
                f"{file_name} is not in the encoding that it or its format declares, which --encoding does "
                "not replace. Save it as UTF-8."
            ) from None
    if file_name.lower().endswith((".kml", ".kmz")):
        return _adapt_kml_folders([table for table in tables if len(table.fields)], file_name, options)
    return tables


def _read_layer(
    path: str, file_name: str, layer: str, has_siblings: bool, options: LabelOptions
) -> FeatureTable:
    """Read the features of `layer` that satisfy `options.where`."""
    name = f"{file_name}:{layer}" if has_siblings else file_name
    metadata, feature_ids, wkb, columns = pyogrio.raw.read(
        path, layer=layer, force_2d=True, return_fids=True, datetime_as_string=True
    )
    fields = pd.DataFrame(dict(zip(metadata["fields"], columns, strict=True)), feature_ids)
    # pyogrio reads a shapefile that declares no encoding as Latin-1.
    if metadata["encoding"] == "ISO-8859-1" or (options.encoding and _declares_only_ansi(Path(path))):
        with translate_decode_errors(file_name, options.encoding):
            fields = _redecode_fields(fields, options.encoding)
    fields = _lower_field_names(fields)
    # The primary key of a GeoPackage or a geodatabase has a name, but is not among the fields.
    key = pyogrio.read_info(path, layer=layer)["fid_column"].lower() if options.where else ""
    keyed_fields = fields.assign(**{key: feature_ids}) if key and key not in fields else fields
    is_match = match_rows(keyed_fields, options.where, name)
    crs = parse_vector_crs(metadata["crs"])
    geometry = FeatureGeometry(name, shapely.from_wkb(wkb[is_match], on_invalid="fix"), crs)
    return FeatureTable(name, layer if has_siblings else Path(file_name).stem, fields[is_match], geometry)


def _lower_field_names(fields: pd.DataFrame) -> pd.DataFrame:
    """Lower-case the column names. Of those that are then equal, the last is kept."""
    fields = fields.rename(columns=lambda name: str(name).lower())
    return fields.loc[:, ~fields.columns.duplicated(keep="last")]


def _declares_only_ansi(path: Path) -> bool:
    """Return whether `path` is a local shapefile with no .cpg file, whose .dbf file names no code page."""
    if not (table := path.with_suffix(".dbf")).is_file() or path.with_suffix(".cpg").exists():
        return False
    with table.open("rb") as file:
        return path.suffix == ".shp" and file.read(30)[29:] == _ANSI_LANGUAGE_DRIVER


def _redecode_fields(fields: pd.DataFrame, encoding: str | None) -> pd.DataFrame:
    for name, cells in fields.select_dtypes(exclude=["number", "bool"]).items():
        fields[name] = cells.map(
            {cell: redecode_text(str(cell), encoding) for cell in cells.dropna().unique()}
        )
    return fields.rename(columns=lambda name: redecode_text(name, encoding))


def _adapt_kml_folders(
    tables: list[FeatureTable], file_name: str, options: LabelOptions
) -> list[FeatureTable]:
    """Exclude from class field detection the display settings and, in folders, the placemark names."""
    name_counts = [table.fields.get("name", pd.Series()).value_counts() for table in tables]
    has_default_names = any(
        re.match("Untitled ", str(name)) for counts in name_counts for name in counts.index
    )
    has_folders = len(tables) > 1 and not all(
        SPLIT_NAME_PATTERN.fullmatch(item.layer_name) for item in tables
    )
    # Folders may also be regions, each with several placemarks of every class.
    has_class_names = all(len(counts) > 1 and counts.min() > 1 for counts in name_counts)
    if has_folders and has_class_names and not has_default_names and not options.class_field:
        raise RsfeatureError(
            f"The classes of {file_name} may be its folders or the names of its placemarks. "
            f"Pass {format_option('class_field', 'layer')} or {format_option('class_field', 'name')}."
        )
    ignored_fields = (*_KML_DISPLAY_FIELDS.split(), *["name"] * (has_folders or has_default_names))
    return [
        # GDAL numbers the folders that have the same name.
        replace(
            table, layer_name=re.sub(r" \(#\d+\)$", "", table.layer_name), non_class_fields=ignored_fields
        )
        for table in tables
    ]


def wrap_geodataframe(frame: Any, name: str, options: LabelOptions) -> FeatureTable:
    """Convert a GeoDataFrame to a feature table. Its index supplies the feature ids."""
    fields = _lower_field_names(pd.DataFrame(frame.select_dtypes(exclude="geometry")))
    is_match = match_rows(fields, options.where, name)
    geometries = shapely.force_2d(np.asarray(frame.geometry.array, object)[is_match])
    crs = CRS.from_user_input(frame.crs) if frame.crs else None
    return FeatureTable(name, name, fields[is_match], FeatureGeometry(name, geometries, crs))
