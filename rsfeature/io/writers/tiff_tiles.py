"""Encode and append GeoTIFF tiles without GDAL, which would compress them under one lock.

ISA-L deflates a map nearly three times as fast, on the thread or worker that computed it.
"""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import tifffile
from imagecodecs import isal_encode
from rasterio.windows import Window

from rsfeature.io.writers.output_spec import OutputSpec
from rsfeature.raster.grid import Grid

_TILE_SIZE = 512  # pixels per side, if the block shape permits

type EncodedTile = tuple[int, bytes | memoryview]  # the tile's index in the file, and its stored bytes


@dataclass(frozen=True)
class TileLayout:
    """Tiles or strips of `rows` x `columns` pixels, indexed by band, then row, then column."""

    height: int
    width: int
    rows: int
    columns: int
    is_striped: bool
    is_compressed: bool

    @classmethod
    def from_block_shape(cls, grid: Grid, spec: OutputSpec, block_shape: tuple[int, int]) -> Self:
        """Return a layout whose tiles divide `block_shape`, so that no tile spans two blocks."""
        (rows, columns), is_striped = block_shape, block_shape[1] == grid.width
        if not is_striped:
            rows, columns = (
                math.gcd(size, _TILE_SIZE) if size % 128 == 0 else math.ceil(size / 16) * 16
                for size in block_shape
            )
        elif rows == grid.height:
            rows = min(rows, _TILE_SIZE)  # GDAL reports no offset for a single tall strip, so none to verify
        # Floats barely compress, and compressing them costs many times as much as computing them.
        return cls(grid.height, grid.width, rows, columns, is_striped, np.dtype(spec.dtype).kind != "f")

    @property
    def profile(self) -> dict[str, Any]:
        """GDAL's creation options for a sparse file with this layout and no tiles yet."""
        profile = {"sparse_ok": True, "interleave": "band", "endianness": "native", "blockysize": self.rows}
        profile |= {} if self.is_striped else {"tiled": True, "blockxsize": self.columns}
        return profile | ({"compress": "deflate"} if self.is_compressed else {})

    def encode_tiles(self, window: Window, pixels: np.ndarray) -> Iterator[EncodedTile]:
        """Yield the encoded tiles of the (band, y, x) `pixels` of `window`."""
        row_count, column_count = math.ceil(self.height / self.rows), math.ceil(self.width / self.columns)
        top, left = window.row_off // self.rows, window.col_off // self.columns
        tile_counts = math.ceil(window.height / self.rows), math.ceil(window.width / self.columns)
        for band, y, x in np.ndindex(len(pixels), *tile_counts):
            tile = pixels[band, y * self.rows :, x * self.columns :][: self.rows, : self.columns]
            if not self.is_striped and tile.shape != (self.rows, self.columns):  # only strips may be partial
                tile = np.pad(tile, ((0, self.rows - len(tile)), (0, self.columns - tile.shape[1])))
            content = np.ascontiguousarray(tile).data.cast("B")
            tile_index = (band * row_count + top + y) * column_count + left + x
            yield tile_index, bytes(isal_encode(content, 1)) if self.is_compressed else content


class TileAppender:
    """Appends tiles, from any thread and in any order, to a file created with `TileLayout.profile`."""

    def __init__(self, path: Path) -> None:
        self._path, self._file, self._lock = path, path.open("ab"), threading.Lock()
        self._byte_ranges: dict[int, tuple[int, int]] = {}  # (offset, size) by tile index

    def append_tile(self, tile_index: int, content: bytes | memoryview) -> None:
        """Write `content` at the end of the file, and record its byte range."""
        with self._lock:
            self._byte_ranges[tile_index] = self._file.tell(), self._file.write(content)

    def write_tile_index(self) -> None:
        """Close the file, and write the offsets and sizes of all tiles to its image file directory."""
        self.close()
        offsets, sizes = zip(*(self._byte_ranges[i] for i in range(len(self._byte_ranges))), strict=True)
        with tifffile.TiffFile(self._path, mode="r+") as tiff:
            page, dtype = tiff.pages.first, "Q" if tiff.is_bigtiff else "I"
            tag_prefix = "Tile" if page.is_tiled else "Strip"
            page.tags[f"{tag_prefix}Offsets"].overwrite(offsets, dtype=dtype)
            page.tags[f"{tag_prefix}ByteCounts"].overwrite(sizes, dtype=dtype)

    def close(self) -> None:
        with self._lock:
            self._file.close()
