"""Expand locations into candidate raster files, and parse their file names."""

import datetime
import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from rsfeature.errors import RsfeatureError
from rsfeature.io.sources.gdal_metadata import get_file_stem
from rsfeature.io.sources.sensors import find_date
from rsfeature.products import table
from rsfeature.products.file_names import FileName, list_mask_paths, parse_file_name
from rsfeature.storage.archives import is_archive, list_archive_members
from rsfeature.storage.paths import expand_location
from rsfeature.storage.urls import is_remote, redact_credentials

RASTER_PATTERN = re.compile(
    r"(?i)\.(g?tiff?|jp2|img|vrt|nc4?|hdf|h5|bil|bip|bsq|ers|pix|ntf|rst|kea|asc|grd|sdat|png|jpe?g)$"
)
_SIDECAR_PATTERN = re.compile(
    r"(?i)\.(xml|txt|md|json|csv|html?|pdf|hdr|ovr|msk|aux|rrd|sta|enp|prj|wld|ti?fw|j2w|qml|rpb|imd"
    r"|dbf|shx|cpg)$"
)
# BEAM-DIMAP, the format of SNAP, stores the bands of NAME.dim in NAME.data, with its geolocation grids.
_TIE_POINT_GRID_PATTERN = re.compile(r"\.data/tie_point_grids/")
_EXCLUDED_PATH_PATTERN = re.compile(rf"/(\.[^/]*|__MACOSX)(/|$)|{table.ANCILLARY_SUBDIRECTORY_PATTERN}")


@dataclass(frozen=True)
class CandidateFile:
    """A file that may be a scene or one band of a scene."""

    path: str
    root: str | None = None  # the directory or archive whose listing contained it
    mask_path: str | None = None  # the multiband mask that its product stores in a separate file

    @property
    def is_explicit(self) -> bool:
        """Whether the user specified this file, rather than a directory or archive that contains it."""
        return self.root is None

    @cached_property
    def stem(self) -> str:
        return get_file_stem(self.path)

    @cached_property
    def name(self) -> FileName:
        """`stem`, parsed with the table of products."""
        return parse_file_name(self.stem)

    @cached_property
    def directory(self) -> str:
        """The parent directory. Sentinel-2's per-resolution directories, such as R10m, count as one."""
        parent = (redact_credentials(self.path) if is_remote(self.path) else self.path).rpartition("/")[0]
        return re.sub(table.RESOLUTION_SUBDIRECTORY_PATTERN, "", parent)

    @cached_property
    def product_directory(self) -> str:
        """The top-level directory of the product."""
        return re.sub(table.IMAGE_SUBDIRECTORY_PATTERN, "", self.directory)

    @property
    def product_id(self) -> str | None:
        """The id of the acquisition, if the file name is that of a known product."""
        return self.name.product_id

    @property
    def product_directory_name(self) -> str:
        """The name of `product_directory` if it is a Landsat or Sentinel-2 product name, else empty."""
        name = PurePosixPath(self.product_directory).name
        return name if re.match(table.PRODUCT_DIRECTORY_PATTERN, name) else ""

    @property
    def product_key(self) -> tuple[str, str]:
        """A key that is equal for all files of one product."""
        return self.directory, self.product_id or self.prefix

    @cached_property
    def date(self) -> datetime.date | None:
        return find_date(self.stem)

    @property
    def band(self) -> str | None:
        """The band or mask name in the file name. Of several band ids, the last is used."""
        return self.name.band

    @property
    def prefix(self) -> str:
        """The part of `stem` before `band`."""
        return self.name.prefix

    @property
    def suffix(self) -> str:
        """The part of `stem` after `band`, without a resolution such as _10m."""
        return re.sub(r"[\W_]\d+m\b", "", self.name.suffix)


def list_candidate_files(locations: Collection[str]) -> list[CandidateFile]:
    """List the distinct files in the absolute `locations`, sorted, without ancillary files of products."""
    files: dict[str, CandidateFile] = {}
    for location in locations:
        for file in _list_files(location, keep_sidecar=len(locations) == 1):
            if file.is_explicit or file.path not in files:
                files[file.path] = file
    files = _attach_mask_paths(files)
    band_counts = Counter((file.directory, file.product_id) for file in files.values() if file.band)

    def is_ancillary(file: CandidateFile) -> bool:
        band_count = band_counts[file.directory, file.product_id]
        if file.product_id:
            return not file.band and band_count > (0 if file.name.is_ancillary else 1)
        return file.name.is_ancillary and band_count > 1

    return [files[path] for path in sorted(files) if not is_ancillary(files[path])]


def _attach_mask_paths(files: dict[str, CandidateFile]) -> dict[str, CandidateFile]:
    """Move each multiband mask among `files`, or on disk beside them, to the `mask_path` of its images."""
    attached = {}
    for path, file in files.items():
        mask_paths = (mask for mask in list_mask_paths(path) if mask in files or os.path.isfile(mask))  # noqa: PTH113
        attached[path] = replace(file, mask_path=mask) if (mask := next(mask_paths, None)) else file
    masks = {file.mask_path for file in attached.values()}
    return {path: file for path, file in attached.items() if path not in masks}


def _list_files(location: str, keep_sidecar: bool) -> Iterator[CandidateFile]:
    """Yield the candidates in `location`. If it is a sidecar file, it is one only with `keep_sidecar`."""
    path = Path(location)
    if is_remote(location) or re.match(r'/vsi|\w+:"', location):
        yield CandidateFile(location)
    elif not os.path.exists(location):  # noqa: PTH110 (accepts any string)
        matches = expand_location(location)
        for match in matches:
            yield from _list_files(str(match), keep_sidecar and len(matches) == 1)
    elif path.is_dir() and path.suffix != ".zarr" and not (path / "hdr.adf").exists():
        paths = [f"{parent}/{name}" for parent, _, names in os.walk(path, followlinks=True) for name in names]
        if not (files := _select_rasters(paths, location)):
            raise RsfeatureError(f"{location} contains no raster. Pass a directory of scenes or band files.")
        yield from files
    elif is_archive(location):
        if not (files := _select_rasters([location], str(path.parent))):
            raise RsfeatureError(f"{location} contains no raster. Pass the archive of a product.")
        yield from files
    elif metadata_match := re.search(table.METADATA_FILE_PATTERN, location):
        prefix = location[: metadata_match.start()]
        yield from (file for file in _list_files(str(path.parent), False) if file.path.startswith(prefix))
    elif path.suffix == ".dim" and path.with_suffix(".data").is_dir():
        yield from _list_files(str(path.with_suffix(".data")), False)
    elif path.suffix.lower() == ".hdr":
        yield CandidateFile(find_envi_data_file(path))
    elif keep_sidecar or not _SIDECAR_PATTERN.search(location):
        yield CandidateFile(location)


def find_envi_data_file(header: Path) -> str:
    """Return the path of the data file that the ENVI `header` describes, or of `header` if there is none."""
    siblings = map(str, header.parent.glob(f"{glob.escape(header.stem)}*"))
    data_paths = (path for path in siblings if _has_envi_header(path, {str(header).lower()}))
    return min(data_paths, key=len, default=str(header))


def _select_rasters(paths: list[str], root: str) -> list[CandidateFile]:
    """Select the rasters among `paths`, which are below `root`, including those inside archives."""
    headers = {path.lower() for path in paths if path.lower().endswith(".hdr")}
    files = []
    for path in paths:
        if _EXCLUDED_PATH_PATTERN.search(path.partition(root)[2]) or _TIE_POINT_GRID_PATTERN.search(path):
            continue
        if is_archive(path) and not path.startswith("/vsi"):
            try:
                files += _select_rasters(list_archive_members(path), path)
            except RsfeatureError:
                files.append(CandidateFile(path, root))  # opening it raises again, for this scene only
        elif RASTER_PATTERN.search(path) or _has_envi_header(path, headers):
            files.append(CandidateFile(path, root))
    return files


def _has_envi_header(path: str, headers: Collection[str]) -> bool:
    """Return whether `path`, with any extension, is the data file of one of the lower-case `headers`."""
    path = path.lower()
    suffix = PurePosixPath(path).suffix
    if f"{path}.hdr" not in headers and f"{path.removesuffix(suffix)}.hdr" not in headers:
        return False
    return not _SIDECAR_PATTERN.search(path) and suffix not in (".shp", ".gpkg", ".png", ".jpg", ".zip")
