"""Version tokens: values that are equal only if an input is provably unchanged."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from uuid import uuid4

from rsfeature.errors import RsfeatureError
from rsfeature.storage.archives import get_container_path
from rsfeature.storage.http_files import read_http_etag
from rsfeature.storage.input_files import get_file_name, map_concurrently, parse_url
from rsfeature.storage.object_url import ObjectUrl

type OpenFunction = Callable[[str], AbstractContextManager[Any]]  # yields a rasterio dataset

# These drivers list every file that they read. Others, such as GTI and WMS, read sources that they omit.
_LISTING_DRIVERS = {
    *("GTiff", "LIBERTIFF", "JP2OpenJPEG", "PNG", "JPEG", "NITF", "GPKG", "HFA", "PCIDSK", "KEA", "VRT"),
    *("ENVI", "EHdr", "ERS", "ISIS3", "RST", "SAGA", "RRASTER", "AIG", "AAIGrid", "GSAG", "GSBG", "GS7BG"),
    *("netCDF", "HDF4Image", "HDF5Image", "GRIB", "Zarr"),
}
_SELF_CONTAINED_SUFFIXES = ".tif", ".tiff", ".jp2"


def create_unique_token() -> str:
    """Return the token of an input whose version is unknown. It equals no other token."""
    return uuid4().hex


def read_raster_version(path: str, open_raster: OpenFunction) -> object:
    """Return the version token of the raster at `path`, which covers every file that GDAL reads for it."""
    # A GIS may add statistics and overviews at any time. The scene's fingerprint has the other metadata.
    ignored_files = {f"{path}.aux.xml", f"{path}.ovr"}
    try:
        dependencies = map(get_container_path, _list_dependencies(path, open_raster, set()))
        files = [file for file in dict.fromkeys(dependencies) if file not in ignored_files]
        return map_concurrently(read_file_version, files, is_enabled=any(map(parse_url, files)))
    except RsfeatureError, OSError:
        return create_unique_token()


def read_file_version(location: str) -> object:
    """Return the version token of one file: its ETag if it is remote, and otherwise its status."""
    if url := parse_url(location):
        # Last-Modified is no proof, since copying a file can keep it.
        etag = url.read_metadata()["e_tag"] if isinstance(url, ObjectUrl) else read_http_etag(url)
        return etag or create_unique_token()
    status = Path(location).stat()
    age = time.time() - status.st_ctime
    if status.st_ctime_ns % 10**9 == 0 and 0 <= age < 1:
        time.sleep(1 - age)  # with timestamps in whole seconds, as on Lustre, a write now would be invisible
    # A program can restore the modification time, but not the status change time.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _list_dependencies(path: str, open_raster: OpenFunction, visited: set[str]) -> Iterator[str]:
    """Yield the files that GDAL reads for `path`, through nested VRTs. Raise if they are unknown."""
    if path in visited:
        return
    visited.add(path)
    # A mosaic may have thousands of these, so they are not opened.
    is_file = parse_url(path) or Path(get_container_path(path)).is_file()
    if is_file and get_file_name(path).lower().endswith(_SELF_CONTAINED_SUFFIXES):
        yield path
        yield from filter(os.path.isfile, (path + suffix for suffix in (".msk", ".aux.xml", ".ovr")))
        return
    try:
        with open_raster(path) as dataset:
            driver, files = dataset.driver, dataset.files
    except RsfeatureError:
        if not Path(path).is_file():
            raise
        driver, files = "VRT", [path]  # raw pixels, which only the VRT describes
    if driver not in _LISTING_DRIVERS or not files:
        raise RsfeatureError(f"The {driver} driver does not list the sources of {path}.")
    for file in files:
        if driver == "Zarr":
            yield from _list_zarr_files(Path(file))
        elif driver == "VRT" and file != path:
            yield from _list_dependencies(file, open_raster, visited)
        else:
            yield file


def _list_zarr_files(path: Path) -> list[str]:
    """List the chunks below `path`, which is a local directory or an array's metadata. GDAL omits them."""
    directory = path.parent if path.name in (".zarray", "zarr.json") else path
    if not directory.is_dir():
        raise RsfeatureError(f"The chunks of {path} cannot be listed.")
    return sorted(
        str(root / name) for root, _, names in directory.walk(follow_symlinks=True) for name in names
    )
