"""Open raster files with GDAL options that make reads fast and turn every failure into an error."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import rasterio
from rasterio.io import DatasetReader
lazy from rasterio.vrt import WarpedVRT

from rsfeature.errors import RsfeatureError
from rsfeature.io.sources.direct.file_reader import FileReader, GdalReader
from rsfeature.io.sources.direct.layout import StorageLayout
from rsfeature.io.sources.direct.remote_file import open_gdal_file, supports_range_requests
from rsfeature.io.sources.gdal_access import build_environment, retry_remote, translate_read_errors
from rsfeature.raster.source import Source
from rsfeature.storage.archives import get_container_path
from rsfeature.storage.gdal_scope import enter_gdal_scope
from rsfeature.storage.urls import is_remote, redact_credentials, to_gdal_path
from rsfeature.storage.versions import read_raster_version


def _open_dataset(path: str) -> DatasetReader:
    """Open `path` in the environment that `build_environment` has set, with retries if it is remote."""

    def open_once() -> DatasetReader:
        with ExitStack() as rollback:
            dataset = rollback.enter_context(closing(rasterio.open(to_gdal_path(path))))
            if dataset.driver == "HFA" and is_remote(path):
                raise RsfeatureError(
                    f"{redact_credentials(path)} is a remote ERDAS file, in which GDAL would read a failed "
                    "request as zeros. Download it, or convert it to a COG."
                )
            if dataset.driver == "GTiff" and supports_range_requests(path):
                with open_gdal_file(path) as file:
                    file.validate_header()
            rollback.pop_all()
        return dataset

    return retry_remote(path, open_once)


@contextmanager
def open_raster(location: str | os.PathLike[str]) -> Iterator[DatasetReader]:
    """Open the local or remote raster at `location`. Any read failure raises `RsfeatureError`."""
    path = os.fspath(location)
    with (
        enter_gdal_scope(),
        translate_read_errors(path),
        build_environment(path),
        _open_dataset(path) as dataset,
    ):
        yield dataset


@dataclass(frozen=True, eq=False, repr=False)
class GdalSource(Source):
    """A raster that GDAL opens."""

    path: str
    files: tuple[str, ...] | None  # None for a VRT, which may have thousands
    layout: StorageLayout | None = None  # of an ENVI file. That of a TIFF is read on opening
    reads_validity_mask: bool = False  # read GDAL's mask of each band instead of its values
    is_warped: bool = False  # `grid` differs from the grid of the file

    def open(self) -> GdalReader:
        if self.is_warped or self.reads_validity_mask:
            return GdalReader(self.path, self._open_dataset, self.reads_validity_mask)
        return FileReader(self, self.path, self._open_dataset, self.layout)

    @contextmanager
    def _open_dataset(self) -> Iterator[DatasetReader]:
        with enter_gdal_scope(), closing(_open_dataset(self.path)) as dataset:
            if not self.is_warped:
                yield dataset
                return
            grid = {name: getattr(self.grid, name) for name in ("crs", "transform", "height", "width")}
            # With a larger tolerance, the approximate transformation would depend on the window.
            with closing(WarpedVRT(dataset, src_nodata=None, nodata=None, tolerance=1e-9, **grid)) as warped:
                yield warped

    def list_files(self) -> Sequence[str]:
        if self.files is not None:
            return self.files
        with open_raster(self.path) as dataset:
            return [get_container_path(file) for file in dataset.files]

    def get_version_token(self) -> object:
        return read_raster_version(self.path, open_raster)
