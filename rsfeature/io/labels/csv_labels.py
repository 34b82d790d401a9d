"""Labels in CSV files, workbooks and DataFrames: points, geometries, spectra and class names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from rasterio.crs import CRS
from rasterio.errors import CRSError
lazy import shapely
lazy from matplotlib.colors import CSS4_COLORS

from rsfeature.bands import Band
from rsfeature.colors import parse_color
from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.io.labels.class_field import CLASS_FIELD_PATTERN, NON_CLASS_FIELD_PATTERN
from rsfeature.io.labels.dated_samples import find_dated_samples
from rsfeature.io.labels.feature_table import FeatureTable, select_layers
from rsfeature.io.labels.row_filter import match_rows
from rsfeature.io.sources.sensors import identify_bands
from rsfeature.legend import LegendEntry, normalize_name
from rsfeature.limits import MAX_BANDS
from rsfeature.options import LabelOptions, Location, SceneOptions
from rsfeature.storage.csv_files import read_csv_table
from rsfeature.storage.urls import redact_credentials
lazy from rsfeature.io.labels.geometry import WGS84, FeatureGeometry
lazy from rsfeature.storage.workbooks import read_workbook

# Patterns of the (x, y) column names, after removing units and all characters but letters and digits.
_GEOGRAPHIC_AXES = [
    f"(decimal|gps)?({axis})(dd|deg|wgs84)?" for axis in ("lon|long|lng|longitude", "lat|latitude")
]
_PROJECTED_AXES = [
    f"(point|utm|coord)?({axis})(utm|coord(inate)?)?" for axis in ("x|easting|utme", "y|northing|utmn")
]
_WKT_COLUMNS = "wkt", "geometry", "wkt_geom"
# Any number format, so that a numeric column is never skipped as text. Dates do not match.
_NUMERIC_CELL_PATTERN = re.compile(r"(?!\d+\.\d\d?\.)[-+−(]?[\d\s.,'’]+([eE][-+]?\d+)?[-%)]?")
_SUMMARY_CELL_PATTERN = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)
_NON_BAND_PATTERN = re.compile(
    r"row|col|column|cell|crs|random|sample|point|pixel|series|plot|site|time(stamp)?"
    r"|unnamed: \d+|.*[ _.](id|no|nr)"
)


@dataclass(frozen=True, eq=False)
class SpectraTable:
    """The labelled rows of CSV files of spectra."""

    bands: tuple[Band, ...]
    headings: tuple[str, ...]  # the column name of each band
    values: np.ndarray  # (row, band), NaN where missing
    class_ids: np.ndarray  # (row,)
    group_ids: np.ndarray | None  # (row,) equal for the rows of one feature
    feature_indices: np.ndarray  # (row,) among the rows of all files
    # Only if each row is one date of a sample:
    row_dates: np.ndarray | None = None  # (row,) `datetime.date` objects
    sample_ids: np.ndarray | None = None  # (row,)

    def apply_scene_options(self, options: SceneOptions) -> SpectraTable:
        """Return the table with the nodata, scale and offset of `options` applied."""
        if options.mask not in ("auto", "none") or options.resolution is not None:
            raise RsfeatureError("A table of spectra has no grid. Remove --mask and --resolution.")
        overrides = options.overrides
        values = np.where(self.values == overrides.get("nodata", np.nan), np.nan, self.values)
        return replace(self, values=values * overrides.get("scale", 1) + overrides.get("offset", 0))


def read_csv_labels(path: str, options: LabelOptions) -> FeatureTable:
    """Read a CSV file as a feature table, with geometries if it has coordinate or WKT columns."""
    file, fields = (
        Path(redact_credentials(path)),
        read_csv_table(path, parse_numbers=True, encoding=options.encoding),
    )
    return _build_feature_table(fields, file.name, file.stem, options)


def read_workbook_labels(path: str, options: LabelOptions) -> list[FeatureTable]:
    """Read the sheets of a workbook that have coordinates or else a class column or, if none has, all."""
    file, sheets = Path(redact_credentials(path)), read_workbook(path, parse_numbers=True)
    names = select_layers(list(sheets), options.layer, file.name)
    if len(sheets) == 1:
        return [_build_feature_table(sheets[names[0]], file.name, file.stem, options)]
    located = [name for name in names if has_coordinates(sheets[name])]
    labelled = [name for name in names if any(map(CLASS_FIELD_PATTERN.fullmatch, sheets[name]))]
    return [
        _build_feature_table(sheets[name], f"{file.name}:{name}", name, options)
        for name in located or labelled or names
    ]


def wrap_dataframe(frame: pd.DataFrame, name: str, options: LabelOptions) -> FeatureTable:
    """Convert a DataFrame to a feature table, like a CSV file. Its index supplies the feature ids."""
    headings = {str(heading).strip().lower(): str(heading).strip() for heading in frame}
    if len(headings) < len(frame.columns):
        raise RsfeatureError(f"{name} has two columns of the same name. Rename or remove one.")
    fields = frame.set_axis(list(headings), axis=1)
    for column, cells in fields.select_dtypes(exclude="number").items():
        fields[column] = cells.astype(object).where(cells.notna(), "").map(str)
    fields.attrs = {"headings": headings}
    return _build_feature_table(fields, name, name, options)


def _build_feature_table(
    fields: pd.DataFrame, file_name: str, layer_name: str, options: LabelOptions
) -> FeatureTable:
    _validate_no_summary_row(fields, file_name)
    fields = fields[match_rows(fields, options.where, file_name)]
    geometries, geographic_columns = None, _find_coordinate_columns(fields, _GEOGRAPHIC_AXES)
    if columns := geographic_columns or _find_coordinate_columns(fields, _PROJECTED_AXES):
        points = np.column_stack([_parse_numeric_column(fields[name], file_name) for name in columns])
        geometries = shapely.points(points)
        geometries[~np.isfinite(points).all(axis=1)] = None
    elif column := next((name for name in _WKT_COLUMNS if name in fields), None):
        geometries = shapely.from_wkt(fields.pop(column).astype(str).to_numpy(object), on_invalid="ignore")
    crs = WGS84 if geographic_columns else _parse_crs_column(fields, file_name)
    geometry = None if geometries is None else FeatureGeometry(file_name, geometries, crs, not crs)
    return FeatureTable(file_name, layer_name, fields, geometry, is_csv=True)


def _is_axis_column(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, re.sub(r"[(\[].*|[\W_]", "", name)))


def _find_coordinate_columns(fields: pd.DataFrame | list[str], patterns: list[str]) -> list[str]:
    """Return the first column that matches each of `patterns`, or [] unless both match."""
    names = [next((name for name in fields if _is_axis_column(name, pattern)), "") for pattern in patterns]
    return names if all(names) else []


def has_coordinates(fields: pd.DataFrame | list[str]) -> bool:
    """Return whether the lower-case column names of `fields` include coordinates or geometries."""
    has_axes = any(_find_coordinate_columns(fields, axes) for axes in (_GEOGRAPHIC_AXES, _PROJECTED_AXES))
    return has_axes or any(name in fields for name in _WKT_COLUMNS)


def _validate_no_summary_row(fields: pd.DataFrame, file_name: str) -> None:
    """Raise if the last row is a spreadsheet's totals, which would otherwise become a class."""
    for line, row in fields.tail(1).iterrows():
        for column, cell in row.items():
            if _SUMMARY_CELL_PATTERN.fullmatch(str(cell)) and fields[column].eq(cell).sum() == 1:
                raise RsfeatureError(f"Line {line} of {file_name} is a summary row ('{cell}'). Remove it.")


def _parse_crs_column(fields: pd.DataFrame, file_name: str) -> CRS | None:
    values = set(fields.get("crs", pd.Series()).dropna()) - {""}
    try:
        (crs,) = map(CRS.from_user_input, values) if values else (None,)
    except CRSError, ValueError:
        raise RsfeatureError(
            f"The column 'crs' of {file_name} must contain one CRS, such as EPSG:32633; "
            f"got {format_names(sorted(map(str, values)), 3)}."
        ) from None
    return crs


def _parse_numeric_column(cells: pd.Series, file_name: str) -> np.ndarray:
    """Convert `cells` to floats, NaN where empty. Raise for the first cell that is not a number."""
    values = pd.to_numeric(cells, errors="coerce")
    if (is_invalid := values.isna() & cells.notna() & cells.ne("")).any():
        line, cell = next(cells[is_invalid].items())
        raise RsfeatureError(
            f"Line {line} of {file_name} has '{cell}' in the column '{cells.name}'. "
            "Write plain numbers there, all with the same decimal separator."
        )
    return values.to_numpy(float)


def is_band_column(name: str) -> bool:
    """Return whether the lower-case column `name` can be a band: it is no class, id or coordinate."""
    patterns = _NON_BAND_PATTERN, NON_CLASS_FIELD_PATTERN, CLASS_FIELD_PATTERN
    is_coordinate = any(_is_axis_column(name, pattern) for pattern in _GEOGRAPHIC_AXES + _PROJECTED_AXES)
    return bool(name) and not is_coordinate and not any(pattern.fullmatch(name) for pattern in patterns)


def _extract_band_values(table: FeatureTable) -> pd.DataFrame:
    """Return the band columns of `table`: those whose non-empty cells are mostly numeric."""
    bands = {}
    for name, cells in table.fields.items():
        if name not in table.class_fields and is_band_column(name):
            is_numeric = (bool(_NUMERIC_CELL_PATTERN.fullmatch(cell)) for cell in cells if cell)
            if cells.dtype.kind in "iuf" or np.mean(list(is_numeric) or 0) > 0.5:
                bands[name] = _parse_numeric_column(cells, table.name)
    if not 0 < len(bands) <= MAX_BANDS:
        raise RsfeatureError(
            f"{table.name} has {len(bands)} columns of band values; expected 1 to {MAX_BANDS}. "
            "Give a scene, or a table with one column per band."
        )
    return pd.DataFrame(bands)


def join_spectra(tables: Sequence[FeatureTable], class_ids: np.ndarray) -> SpectraTable:
    """Concatenate `tables`, which must have the same band columns. Drop rows whose `class_ids` are -1."""
    frames = [_extract_band_values(table) for table in tables]
    for table, frame in zip(tables, frames, strict=True):
        if mismatches := set(frame) ^ set(frames[0]):
            raise RsfeatureError(
                f"Only one of {tables[0].name} and {table.name} has the column '{min(mismatches)}'. "
                "Give tables with the same bands."
            )
    has_class, values, group_ids = class_ids >= 0, pd.concat(frames).to_numpy(float), None
    values = np.where(np.isfinite(values), values, np.nan)
    if all("feature" in table.fields for table in tables):
        features = pd.concat(table.fields["feature"].astype(str) for table in tables)
        group_ids = pd.factorize(features)[0][has_class]
    headings = tuple(tables[0].fields.attrs["headings"][name] for name in frames[0])
    band_names = [None if re.fullmatch(r"band_\d+", name, re.IGNORECASE) else name for name in headings]
    bands = tuple(identify_bands(band_names))
    series = (column[has_class] for column in find_dated_samples(tables, class_ids))
    return SpectraTable(
        bands,
        headings,
        values[has_class],
        class_ids[has_class],
        group_ids,
        np.flatnonzero(has_class),
        *series,
    )


def read_class_names(path: Location, encoding: str | None) -> list[LegendEntry]:
    """Read a CSV file, or the first sheet of a workbook, with the columns id, name and optionally color."""
    if Path(path).suffix.lower() in (".xlsx", ".ods"):
        table = next(iter(read_workbook(str(path)).values()))
    else:
        table = read_csv_table(path, encoding=encoding)

    def find_column(*aliases: str) -> pd.Series | None:
        return next((table[name] for name in aliases if name in table), None)

    ids = find_column("id", "class_id", "value", "code")
    names, colors = find_column("name", "class_name", "class", "label"), find_column("color", "colour")
    if ids is None or names is None:
        raise RsfeatureError(f"{path} needs the columns id and name, and has: {', '.join(table)}.")
    if has_coordinates(table):
        raise RsfeatureError(f"{path} lists points, not classes.")
    entries: dict[int, LegendEntry] = {}
    for line, text in ids.items():
        class_id = int(match[1]) if (match := re.fullmatch(r"\+?(\d+)([.,]0*)?", text)) else None
        if class_id is None or class_id in entries:
            raise RsfeatureError(f"Line {line} of {path} has the id '{text}'. Ids must be unique integers.")
        color = _parse_css_color(colors[line]) if colors is not None and colors[line] else None
        entries[class_id] = LegendEntry(class_id, normalize_name(names[line]) or None, color)
    return list(entries.values())


def _parse_css_color(text: str) -> str:
    """Convert a colour code or a CSS colour name to "#rrggbb"."""
    if color := parse_color(text) or CSS4_COLORS.get(text.lower()):
        return str(color).lower()
    raise RsfeatureError(f"'{text}' is not a colour. Write it as #rrggbb.")
