"""Read rasters whose tiles can only be decoded as a whole."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from rasterio.windows import Window

from rsfeature.io.sources.direct.decoding import MAX_STORED_SIZE, decode_tiles
from rsfeature.io.sources.direct.layout import ByteRange, StorageLayout
from rsfeature.io.sources.direct.local_file import RangeFile
from rsfeature.io.sources.direct.parts import ReadPart, copy_samples, get_buffer, split_read
from rsfeature.io.sources.direct.tile_cache import CACHE_BYTES, KeptTiles, TileCache
from rsfeature.raster.source import ReadFunction

_MIN_DECODED_SIZE = 2**17  # smaller strips are decoded in groups, to amortise Python's overhead
_MAX_SMALL_STRIP_SIZE = (
    2**22
)  # every band needs its strip for several blocks, so larger ones must stay cached


class _TileUser:
    """Keeps the large tiles of one read in the cache."""


class _TileReader(ABC):
    """Reads a raster of `shape` from (y, x, sample) tiles, and caches those that a read uses in part."""

    def __init__(
        self, shape: tuple[int, int], tile_shape: tuple[int, int, int], dtype: np.dtype, cache: TileCache
    ) -> None:
        self._shape, self._tile_shape, self._dtype, self._cache = shape, tile_shape, dtype, cache
        max_small_size = _MAX_SMALL_STRIP_SIZE if tile_shape[1] == shape[1] else CACHE_BYTES // 2
        self._tile_size = math.prod(tile_shape) * dtype.itemsize
        self._has_large_tiles = self._tile_size > max_small_size
        self._last_user: _TileUser | None = None
        self._kept_tiles = KeptTiles()

    def __call__(self, bands: Sequence[int], window: Window, out: np.ndarray) -> np.ndarray:
        user = _TileUser() if self._has_large_tiles else None
        # A window that starts inside a tile probably has a halo, so that the next one overlaps it.
        is_aligned = window.col_off % self._tile_shape[1] == 0
        keeps_tiles = not user and window.height * window.width < math.prod(self._tile_shape[:2])
        for part in self._split_read(bands, window):
            target, value_count = (
                part.get_target(out),
                math.prod(self._get_valid_shape(part)) * self._tile_shape[2],
            )
            is_whole_tile = target[0].size * len(set(part.samples)) == value_count
            if is_aligned and is_whole_tile and not self._has_tile(part):
                pixels, is_target = get_buffer(target, self._tile_shape, self._dtype)
                self._decode_tile(part, pixels)
                if is_target:
                    continue
            else:
                tile = self._cache.get_tile(part.tile_index, self._tile_size, value_count, target.size, user)
                pixels = tile.get_pixels(partial(self._load_tile, part))
                self._discard_stored_tile(part)
                if (part.rows.in_tile.stop, part.columns.in_tile.stop) == self._get_valid_shape(part):
                    self._kept_tiles.remove_tile(part.tile_index)  # no later block needs it
                elif keeps_tiles:
                    self._kept_tiles.add_tile(part.tile_index, pixels)
            copy_samples(pixels[part.rows.in_tile, part.columns.in_tile], part.samples, target)
        self._last_user = user
        return out

    def close(self) -> None:
        self._kept_tiles.close()

    def _split_read(self, bands: Sequence[int], window: Window) -> Iterator[ReadPart]:
        rows, columns, sample_count = self._tile_shape
        return split_read(bands, window, (rows, columns), sample_count > 1, rows)

    def _get_valid_shape(self, part: ReadPart) -> tuple[int, int]:
        """Return the rows and columns of the tile of `part` that lie within the raster."""
        (height, width), (rows, columns, _), (_, y, x) = self._shape, self._tile_shape, part.tile_index
        return min(rows, height - y * rows), min(columns, width - x * columns)

    def _has_tile(self, part: ReadPart) -> bool:
        return (
            part.tile_index in self._cache.tiles or self._kept_tiles.get_pixels(part.tile_index) is not None
        )

    def _load_tile(self, part: ReadPart) -> np.ndarray:
        if (pixels := self._kept_tiles.get_pixels(part.tile_index)) is None:
            self._decode_tile(part, pixels := np.empty(self._tile_shape, self._dtype))
        return pixels

    @abstractmethod
    def _decode_tile(self, part: ReadPart, out: np.ndarray) -> None:
        """Fill the valid rows and columns of `out` from the tile of `part`."""

    @abstractmethod
    def _discard_stored_tile(self, part: ReadPart) -> None:
        """Release what was prefetched for `part`, whose tile is cached."""


class TiffTileReader(_TileReader):
    """Decodes the tiles of `file`. `read_with_gdal` gives the value of those that a sparse file omits."""

    def __init__(
        self, file: RangeFile, layout: StorageLayout, cache: TileCache, read_with_gdal: ReadFunction
    ) -> None:
        self._file, self._layout, self._read_with_gdal = file, layout, read_with_gdal
        self._fill_values: dict[int, np.ndarray] = {}
        rows, columns = layout.tile_shape
        group_size = _MIN_DECODED_SIZE // (rows * layout.row_size) if layout.is_striped else 1
        self._group_size = min(max(group_size, 1), layout.offsets.shape[1])
        tile_shape = rows * self._group_size, columns, layout.sample_count
        super().__init__(layout.shape, tile_shape, layout.dtype.newbyteorder("="), cache)

    def list_ranges(self, bands: Sequence[int], window: Window) -> list[list[ByteRange]]:
        """List the ranges of each call of `read_ranges` that this read would make, unless it streams."""
        parts = (part for part in self._split_read(bands, window) if not self._has_tile(part))
        return [ranges for ranges in map(self._locate_part, parts) if ranges[0][1] <= MAX_STORED_SIZE]

    def _locate_part(self, part: ReadPart) -> list[ByteRange]:
        plane, y, x = part.tile_index
        index = plane, slice(y * self._group_size, (y + 1) * self._group_size), x
        return list(
            zip(self._layout.offsets[index].tolist(), self._layout.sizes[index].tolist(), strict=True)
        )

    def _decode_tile(self, part: ReadPart, out: np.ndarray) -> None:
        ranges, rows = self._locate_part(part), self._layout.tile_shape[0]
        decode_tiles(self._file, self._layout, ranges, self._get_valid_shape(part)[0], out)
        for index, (_, size) in enumerate(ranges):
            if not size:
                out[index * rows : (index + 1) * rows] = self._read_fill_values(part, index * rows)

    def _read_fill_values(self, part: ReadPart, row: int) -> np.ndarray:
        """Return the samples of the plane of `part` where tiles are omitted, as at `row` of its tile."""
        (plane, y, x), (rows, columns, sample_count) = part.tile_index, self._tile_shape
        if plane not in self._fill_values:
            bands, out = range(plane, plane + sample_count), np.empty((sample_count, 1, 1), self._dtype)
            self._fill_values[plane] = self._read_with_gdal(
                bands, Window(x * columns, y * rows + row, 1, 1), out
            )
        return self._fill_values[plane].ravel()

    def _discard_stored_tile(self, part: ReadPart) -> None:
        self._file.discard_ranges(self._locate_part(part))


class GdalTileReader(_TileReader):
    """Lets GDAL decode whole tiles of one band. Its own cache would evict them before they are finished."""

    def __init__(
        self,
        read_with_gdal: ReadFunction,
        shape: tuple[int, int],
        tile_shape: tuple[int, int],
        dtype: str,
        cache: TileCache,
    ) -> None:
        self._read_with_gdal = read_with_gdal
        super().__init__(shape, (*tile_shape, 1), np.dtype(dtype), cache)

    def _decode_tile(self, part: ReadPart, out: np.ndarray) -> None:
        (band, y, x), (height, width) = part.tile_index, self._get_valid_shape(part)
        window = Window(x * self._tile_shape[1], y * self._tile_shape[0], width, height)
        self._read_with_gdal([band], window, out[None, :height, :width, 0])

    def _discard_stored_tile(self, part: ReadPart) -> None:
        """Nothing is prefetched."""
