"""Read uncompressed rasters, at little more than the cost of a memory copy."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from rasterio.windows import Window

from rsfeature.io.sources.direct.layout import ByteRange, StorageLayout
from rsfeature.io.sources.direct.local_file import LocalFile, RangeFile
from rsfeature.io.sources.direct.parts import ReadPart, copy_samples, get_buffer, split_read

_MAX_PART_SIZE = 2**21  # bytes, which stay in the CPU cache until they are copied
_MIN_SKIPPED_SIZE = 2**14  # copying this many bytes costs as much as another read of a local file


class UncompressedReader:
    """Reads only the requested rows of each tile, and of wide rows only the requested columns."""

    def __init__(self, file: RangeFile, layout: StorageLayout) -> None:
        self._file, self._layout = file, layout
        can_skip = isinstance(file, LocalFile) and not layout.is_line_interleaved
        self._min_skipped_size = _MIN_SKIPPED_SIZE if can_skip else math.inf

    def __call__(self, bands: Sequence[int], window: Window, out: np.ndarray) -> np.ndarray:
        layout = self._layout
        for part in self._split_read(bands, window):
            target, (columns, ranges) = part.get_target(out), self._locate_part(part)
            shape = target.shape[1], len(columns), layout.sample_count
            pixels, is_target = get_buffer(target, shape, layout.dtype)
            self._file.read_ranges(ranges, pixels.reshape(-1).view(np.uint8))
            if layout.is_line_interleaved:
                pixels = pixels.reshape(len(pixels), layout.sample_count, -1).swapaxes(1, 2)
            if not is_target:
                left = part.columns.in_tile.start - columns.start
                copy_samples(pixels[:, left : left + target.shape[2]], part.samples, target)
        return out

    def list_ranges(self, bands: Sequence[int], window: Window) -> list[list[ByteRange]]:
        """List the ranges of each call of `read_ranges` that this read would make."""
        return [self._locate_part(part)[1] for part in self._split_read(bands, window)]

    def _split_read(self, bands: Sequence[int], window: Window) -> Iterator[ReadPart]:
        """Split a read by columns of tiles. A part may cover many strips."""
        layout = self._layout
        shape, max_height = (layout.shape[0], layout.tile_shape[1]), max(_MAX_PART_SIZE // layout.row_size, 1)
        return split_read(bands, window, shape, layout.sample_count > 1, max_height)

    def _locate_part(self, part: ReadPart) -> tuple[range, list[ByteRange]]:
        """Return the columns of the tiles that are read for `part`, and their byte ranges."""
        row_size, (tile_height, tile_width) = self._layout.row_size, self._layout.tile_shape
        first_tile, first_row = divmod(part.rows.in_tile.start, tile_height)
        last_tile, last_row = divmod(part.rows.in_tile.stop - 1, tile_height)
        offsets = self._layout.offsets[
            part.plane, first_tile : last_tile + 1, part.columns.tile_index
        ].tolist()
        ranges = [(offset, tile_height * row_size) for offset in offsets]
        ranges[-1] = offsets[-1], (last_row + 1) * row_size
        ranges[0] = offsets[0] + first_row * row_size, ranges[0][1] - first_row * row_size

        columns = range(tile_width)[part.columns.in_tile]
        start, size = columns.start * row_size // tile_width, len(columns) * row_size // tile_width
        if row_size - size < self._min_skipped_size:
            return range(tile_width), ranges
        row_offsets = (row for offset, length in ranges for row in range(offset, offset + length, row_size))
        return columns, [(offset + start, size) for offset in row_offsets]
