"""Write a GeoTIFF tile by tile to a temporary file, verify it, and publish it atomically."""

import contextlib
import html
import logging
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import rasterio
import rasterio.shutil
import tifffile
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from rsfeature.errors import RsfeatureError
from rsfeature.io.writers.gdal_legend import build_legend_elements, build_legend_tags, build_palette
from rsfeature.io.writers.output_spec import OutputSpec
from rsfeature.io.writers.tiff_tiles import EncodedTile, TileAppender, TileLayout
from rsfeature.raster.grid import Grid
from rsfeature.storage.atomic import (
    append_suffix,
    open_staging_path,
    remove_files,
    translate_write_errors,
    write_atomically,
    write_file,
)
from rsfeature.storage.gdal_scope import enter_gdal_scope
from rsfeature.storage.object_url import OutputPath

SIDECAR_SUFFIXES = ".aux.xml", ".ovr", ".msk", ".vat.dbf"
SIDECAR_TAG = "RSFEATURE_SIDECAR"  # the suffix of a sidecar without which the output is incomplete
_WRITE_ERRORS = OSError, RasterioError, CPLE_BaseError, tifffile.TiffFileError


class GeoTiffWriter:
    """A thread-safe writer of a temporary file for `path`. Always call `discard`, also after `commit`."""

    def __init__(
        self, path: OutputPath, grid: Grid, spec: OutputSpec, layout: TileLayout, thread_count: int = 1
    ) -> None:
        self.path, self.spec, self.thread_count = path, spec, thread_count
        with _enter_write_scope(path), contextlib.ExitStack() as cleanup:
            self.temporary_path = cleanup.enter_context(open_staging_path(path))
            cleanup.callback(Path(f"{self.temporary_path}.aux.xml").unlink, missing_ok=True)
            with rasterio.open(
                self.temporary_path, "w", "GTiff", grid.width, grid.height, len(spec.band_names),
                crs=grid.crs, transform=grid.transform if grid.has_transform else None,
                gcps=list(grid.gcps) or None, rpcs=grid.rpcs,
                dtype=spec.dtype, nodata=spec.nodata, bigtiff="if_safer", **layout.profile,
            ) as raster:  # fmt: skip
                raster.descriptions = spec.band_names
                if palette := build_palette(spec):
                    raster.write_colormap(1, palette | {int(spec.nodata): (0, 0, 0, 0)})
            self._appender = TileAppender(self.temporary_path)
            self._cleanup = cleanup.pop_all()

    def write_tile(self, tile: EncodedTile) -> None:
        """Append `tile` to the temporary file."""
        with translate_write_errors(self.path):
            self._appender.append_tile(*tile)

    def commit(self, tags: dict[str, str], cog: bool = False) -> None:
        """Finalise the file with `tags`, as a COG if `cog`, and replace `path` and its sidecar files."""
        with _enter_write_scope(self.path):
            self._appender.write_tile_index()
            sidecar = self._build_sidecar()
            tags = tags | ({SIDECAR_TAG: ".aux.xml"} if sidecar else {})
            with rasterio.open(self.temporary_path, "r+", driver="GTiff") as raster:
                raster.update_tags(**tags, **build_legend_tags(self.spec))
            _verify_file(self.temporary_path, tags)
            with write_atomically(self.path) as staging_path:
                if cog:
                    self._copy_as_cog(staging_path)
                    _verify_file(staging_path, tags)
                else:
                    self.temporary_path.replace(staging_path)
                Path(f"{staging_path}.aux.xml").unlink(missing_ok=True)
                remove_files(append_suffix(self.path, suffix) for suffix in SIDECAR_SUFFIXES)
            if sidecar:
                write_file(append_suffix(self.path, ".aux.xml"), sidecar)

    def discard(self) -> None:
        """Close and remove the temporary files."""
        with contextlib.suppress(OSError):
            self._appender.close()
        self._cleanup.close()

    def _build_sidecar(self) -> bytes | None:
        """Return any PAM XML: the legend, and what GDAL could not store in the TIFF, such as a custom CRS."""
        path = Path(f"{self.temporary_path}.aux.xml")
        root = ElementTree.parse(path).getroot() if path.exists() else ElementTree.Element("PAMDataset")
        ElementTree.SubElement(root, "PAMRasterBand", band="1").extend(build_legend_elements(self.spec))
        has_content = root.find(".//*/*") is not None or root.find("SRS") is not None
        return ElementTree.tostring(root, "utf-8") if has_content else None

    def _copy_as_cog(self, target_path: Path) -> None:
        # Averaging a class map would put invalid ids in the overviews.
        resampling = "nearest" if self.spec.classes else "average"
        rasterio.shutil.copy(
            self.temporary_path, target_path, driver="COG", compress="deflate", level=1,
            resampling=resampling, bigtiff="if_safer", num_threads=self.thread_count,
        )  # fmt: skip


def read_tags_if_complete(path: OutputPath) -> dict[str, str]:
    """Return GDAL's tags of the GeoTIFF `path`, or {} if it is none or has an incomplete block.

    Only the header is read, and not through GDAL, which caches remote files.
    """
    try:
        with path.open("rb") as file, _silence_tifffile(), tifffile.TiffFile(file) as tiff:
            page, file_size = tiff.pages.first, tiff.filehandle.size
            byte_ranges = list(zip(page.dataoffsets, page.databytecounts, strict=True))
            is_complete = all(0 < offset < offset + size <= file_size for offset, size in byte_ranges)
            if is_complete and len(byte_ranges) == math.prod(page.chunked):
                items = ElementTree.fromstring(page.tags["GDAL_METADATA"].value)
                return {item.attrib["name"]: html.unescape(item.text or "") for item in items}
    except RsfeatureError:
        raise
    except OSError, LookupError, ValueError, struct.error, ElementTree.ParseError:
        pass
    return {}


@contextlib.contextmanager
def _silence_tifffile() -> Iterator[None]:
    """Keep tifffile's warnings about a truncated file from the logging module's last-resort handler."""
    logger, handler = logging.getLogger("tifffile"), logging.NullHandler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _verify_file(path: Path, tags: dict[str, str]) -> None:
    """Raise `OSError` unless `path` is complete and has `tags`. GDAL ignores write errors on closing."""
    if not tags.items() <= read_tags_if_complete(path).items():
        raise OSError("the file is truncated")


@contextlib.contextmanager
def _enter_write_scope(path: OutputPath) -> Iterator[None]:
    with translate_write_errors(path, _WRITE_ERRORS), enter_gdal_scope(), rasterio.Env():
        yield
