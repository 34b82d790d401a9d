"""Expansion of label arguments to files, and the reader of each format."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

from rsfeature.errors import RsfeatureError
from rsfeature.io.discovery.candidate_files import find_envi_data_file
from rsfeature.io.labels.raster_labels import LabelRaster, open_label_raster
from rsfeature.options import LabelOptions, Location
from rsfeature.storage.archives import list_archive_members
from rsfeature.storage.input_files import list_remote_files, open_local_copy
from rsfeature.storage.paths import expand_location
from rsfeature.storage.urls import is_remote, make_absolute, redact_credentials
lazy from rsfeature.io.labels.csv_labels import has_coordinates, read_csv_labels, read_workbook_labels
lazy from rsfeature.io.labels.feature_table import FeatureTable
lazy from rsfeature.io.labels.vector_labels import read_vector_layers

RASTER_SUFFIXES = {".tif", ".tiff", ".gtif", ".img", ".vrt", ".jp2", ".png", ".asc", ".kea"}
RASTER_SUFFIXES |= {".bsq", ".bil", ".bip"}
_VECTOR_SUFFIXES = {".shp", ".gpkg", ".geojson", ".geojsonl", ".fgb", ".kml", ".kmz", ".gml", ".tab", ".mif"}
_VECTOR_SUFFIXES |= {".gdb", ".sqlite", ".gpx"}
_CSV_SUFFIXES = {".csv", ".tsv", ".txt"}
_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".ods", ".xls"}
_SUFFIXES = {".hdr", ".csv", ".tsv"} | RASTER_SUFFIXES | _VECTOR_SUFFIXES | _WORKBOOK_SUFFIXES
_GENERIC_SUFFIXES = {".json", ".txt", ".zip"}
_HEAD_BYTES = 2**20  # that are read to recognise labels in a .json or .txt file


def get_suffix(path: Location) -> str:
    return Path(redact_credentials(str(path))).suffix.lower()


def list_label_files(locations: Iterable[Location]) -> dict[str, str | None]:
    """Expand files, directories, globs and URLs to absolute paths and URLs.

    Map each to its name relative to the directory or glob that matched it, or to None if it was given itself.
    """
    files: dict[str, str | None] = {}
    for location in (os.fspath(item) for item in locations):
        files |= {path: name and files.get(path, name) for path, name in _expand_location(location).items()}
    return dict(sorted(files.items()))


def _expand_location(location: str) -> dict[str, str | None]:
    if is_remote(location) or location.startswith("/vsi"):
        return _expand_url(location)
    matches, path = expand_location(location), Path(make_absolute(location))
    if path.exists() and not _is_plain_directory(path):
        return {_resolve_data_file(path): None}
    # Filter by suffix, because a directory or a glob such as "fields.*" also contains sidecar files.
    if files := [file for match in matches for file in _walk_files(match) if _is_label_file(file)]:
        root = os.path.commonpath([path] if path.is_dir() else [match.parent for match in matches])
        return {_resolve_data_file(file): str(file.relative_to(root)) for file in files}
    if path.is_dir():
        raise RsfeatureError(f"{location} contains no label file. Give a raster, vector or CSV file.")
    return dict.fromkeys(map(str, matches))


def _expand_url(url: str) -> dict[str, str | None]:
    """Expand a prefix or a glob pattern in a bucket, as a directory. GDAL opens a .gdb prefix itself."""
    if get_suffix(url) == ".gdb" or (files := list_remote_files(url, recursive=True)) == [url]:
        return {url: None}

    def is_label_file(file: str) -> bool:
        if not _has_suffix(Path(file), _GENERIC_SUFFIXES):
            return _has_suffix(Path(file), _SUFFIXES - {".hdr"})
        with open_local_copy(file) as path:
            return _is_label_file(Path(path))

    if names := {file: file.removeprefix(url).lstrip("/") for file in files if is_label_file(file)}:
        return dict(names)
    raise RsfeatureError(f"{url} contains no label file. Give a raster, vector or CSV file.")


def _is_plain_directory(path: Path) -> bool:
    return path.is_dir() and path.suffix.lower() != ".gdb"


def _walk_files(path: Path) -> Iterator[Path]:
    """Yield `path` or, for a directory, all that it contains outside hidden directories."""
    if not _is_plain_directory(path):
        yield path
        return
    for directory, subdirectories, file_names in path.walk():
        yield from (directory / name for name in (*file_names, *subdirectories))
        subdirectories[:] = [n for n in subdirectories if n[0] != "." and _is_plain_directory(directory / n)]


def _is_label_file(path: Path) -> bool:
    """Recognise a label file by its suffix or, if files of all kinds have that suffix, by its content."""
    if not (_has_suffix(path, _GENERIC_SUFFIXES) and path.is_file()):
        return _has_suffix(path, _SUFFIXES)
    if path.suffix.lower() == ".zip":
        members = map(Path, list_archive_members(str(path)))
        return any(_has_suffix(member, _VECTOR_SUFFIXES | RASTER_SUFFIXES) for member in members)
    with path.open(encoding="ascii", errors="ignore") as file:
        head = file.read(_HEAD_BYTES).lower()
    if path.suffix.lower() == ".json":
        return bool(re.search(r'"(geometry|arcs)"\s*:', head)) and '"stac_version"' not in head
    return any(has_coordinates(re.split("[\t;|,]", line)) for line in head.splitlines()[:10])


def _has_suffix(path: Path, suffixes: set[str]) -> bool:
    """Test the suffix of a file that is neither hidden nor the lock file of an open workbook."""
    return path.suffix.lower() in suffixes and not path.name.startswith((".", "~$"))


def _resolve_data_file(path: Path) -> str:
    return find_envi_data_file(path) if path.suffix.lower() == ".hdr" else str(path)


def open_label_file(path: str, options: LabelOptions) -> LabelRaster | list[FeatureTable]:
    """Open a label raster, or read the layers, sheets or rows of any other label file."""
    suffix = get_suffix(path)
    if suffix not in RASTER_SUFFIXES:  # a raster avoids the slow import of the vector libraries
        with nullcontext(path) if suffix == ".gdb" else open_local_copy(path) as local_path:
            tables = _read_tables(local_path, suffix, options)
        if tables or suffix in _WORKBOOK_SUFFIXES | _VECTOR_SUFFIXES - {".gpkg"}:
            return tables
    return open_label_raster(path, options.encoding)


def _read_tables(path: str, suffix: str, options: LabelOptions) -> list[FeatureTable]:
    if suffix in _CSV_SUFFIXES:
        return [read_csv_labels(path, options)]
    if suffix in _WORKBOOK_SUFFIXES:
        return read_workbook_labels(path, options)
    tables = read_vector_layers(path, options, strict=suffix in _VECTOR_SUFFIXES)
    if not tables and suffix == ".zip" and not is_remote(path):
        for member in list_archive_members(path):  # GDAL finds shapefiles only in the archive's root
            if _has_suffix(Path(member), _VECTOR_SUFFIXES):
                tables += read_vector_layers(member, options, strict=True)
    return tables
