"""Read windows of a scene into reused buffers, in the stored dtype."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace

import numpy as np
from rasterio.windows import Window

from rsfeature.block import Block
from rsfeature.raster.fill import DataRange, FillDetector, build_fill_detectors
from rsfeature.raster.grid import Grid
from rsfeature.raster.masks import Mask
from rsfeature.raster.prefetch import BlockReader, PrefetchingReader, Stage
from rsfeature.raster.source import ReadFunction, Source, SourceBand
from rsfeature.storage.urls import is_remote
lazy from rsfeature.kernels.nearest import take_pixels

_MAX_RESAMPLING_VALUES = 2**23  # values per read from a source on a different grid


class SourceBandReader(ExitStack):
    """Reads source bands onto `grid`. Sources not in `open_sources` open on first use and close on exit."""

    def __init__(self, grid: Grid, open_sources: Mapping[Source, ReadFunction] | None = None) -> None:
        super().__init__()
        self._grid = grid
        self._open_sources = dict(open_sources or {})
        self._buffers: dict[str, np.ndarray] = {}

    def read(self, bands: Sequence[SourceBand], window: Window, buffer: str = "pixels") -> np.ndarray:
        """Return the (band, y, x) stored values, valid until the next read into the same `buffer`."""
        return self.prepare_read(bands, buffer)(window)

    def prepare_read(self, bands: Sequence[SourceBand], buffer: str = "pixels") -> Callable[..., np.ndarray]:
        """Return `read` as a function of the window. Grouping hundreds of `bands` costs as much as a read."""
        dtype = np.result_type(*{band.buffer_dtype for band in bands})
        runs = _group_by_source(bands)

        def read_window(window: Window) -> np.ndarray:
            output = self.get_buffer(buffer, (len(bands), int(window.height), int(window.width)), dtype)
            start = 0
            for source, indices in runs:
                target = output[start : start + len(indices)]
                start += len(indices)
                if not self._has_same_grid(source):
                    self._read_resampled(source, indices, window, target)
                elif (pixels := self._open_source(source)(indices, window, target)) is not target:
                    if len(runs) == 1:
                        return pixels
                    target[...] = pixels
            return output

        return read_window

    def prepare_prefetch(self, bands: Sequence[SourceBand]) -> Callable[[Window], None] | None:
        """Return a function that announces a read of `bands`, or None if none is remote. See `prefetch.py`.

        The remote sources open now, so that their headers are fetched concurrently.
        """
        runs = [
            (source, indices, prefetch_source)
            for source, indices in _group_by_source(bands)
            if is_remote(source.name)
            and (prefetch_source := getattr(self._open_source(source), "prefetch", None))
        ]

        def prefetch(window: Window) -> None:
            for source, indices, prefetch_source in runs:
                if self._has_same_grid(source):
                    prefetch_source(indices, window)
                else:
                    prefetch_source(indices, _enclose_indices(*self._find_source_indices(source, window)))

        return prefetch if runs else None

    def _open_source(self, source: Source) -> ReadFunction:
        if source not in self._open_sources:
            self._open_sources[source] = self.enter_context(source.open())
        return self._open_sources[source]

    def find_outside_pixels(self, source: Source, window: Window) -> np.ndarray | None:
        """Return the (y, x) mask of pixels outside `source`, whose values are undefined, or None if empty."""
        if self._has_same_grid(source):
            return None
        rows, columns = self._find_nearest_indices(source.grid, window)
        rows = (rows < 0) | (rows >= source.grid.height)
        columns = (columns < 0) | (columns >= source.grid.width)
        return rows[:, None] | columns if rows.any() or columns.any() else None

    def _has_same_grid(self, source: Source) -> bool:
        return (source.grid.shape, source.grid.transform) == (self._grid.shape, self._grid.transform)

    def _find_nearest_indices(self, grid: Grid, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and columns of `grid`, whose axes must be parallel, at the centres of `window`."""
        (x_scale, _, left), (_, y_scale, top) = self._grid.compute_relative_transform(grid)
        y, x = (np.arange(*span) + 0.5 for span in window.toranges())
        # Add 1e-6 so that a centre on a pixel boundary always maps to the higher index.
        return np.floor(y * y_scale + top + 1e-6).astype(int), np.floor(x * x_scale + left + 1e-6).astype(int)

    def _find_source_indices(self, source: Source, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest rows and columns that `source` has."""
        rows, columns = self._find_nearest_indices(source.grid, window)
        return rows.clip(0, source.grid.height - 1), columns.clip(0, source.grid.width - 1)

    def _read_resampled(self, source: Source, indices: list[int], window: Window, output: np.ndarray) -> None:
        """Read the bands at `indices` into `output`, with nearest-neighbour resampling."""
        rows, columns = self._find_source_indices(source, window)
        y_scale = self._grid.pixel_size[1] / source.grid.pixel_size[1]
        width = _enclose_indices(rows, columns).width
        step = max(int(_MAX_RESAMPLING_VALUES / (len(indices) * width * y_scale)), 1)
        for start in range(0, len(rows), step):
            strip = _enclose_indices(strip_rows := rows[start : start + step], columns)
            buffer = self.get_buffer("native", (len(indices), strip.height, strip.width), output.dtype)
            pixels = self._open_source(source)(indices, strip, buffer)
            take_pixels(
                pixels, strip_rows - strip.row_off, columns - strip.col_off, output[:, start : start + step]
            )

    def get_buffer(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        byte_count = math.prod(shape) * dtype.itemsize
        if name not in self._buffers or len(self._buffers[name]) < byte_count:
            self._buffers[name] = np.empty(byte_count, np.uint8)
        return self._buffers[name][:byte_count].view(dtype).reshape(shape)


def _group_by_source(bands: Sequence[SourceBand]) -> list[tuple[Source, list[int]]]:
    """List the source and the band indices of each run of `bands` that one call can read."""
    groups = itertools.groupby(bands, lambda band: (band.source, band.dtype))
    return [(source, [band.index for band in group]) for (source, _), group in groups]


def _enclose_indices(rows: np.ndarray, columns: np.ndarray) -> Window:
    """Return the smallest window that contains the monotonic `rows` and `columns`."""
    (top, bottom), (left, right) = (sorted((int(axis[0]), int(axis[-1]))) for axis in (rows, columns))
    return Window(left, top, right + 1 - left, bottom + 1 - top)


def read_fill(
    reader: SourceBandReader,
    detector: FillDetector,
    unread_bands: Sequence[SourceBand],
    window: Window,
    planes: Iterable[np.ndarray] = (),
) -> np.ndarray | None:
    """Return the (y, x) fill that `detector` finds in `planes` and, if needed, in its `unread_bands`."""
    return detector.find_fill(planes, (reader.read([band], window, "other")[0] for band in unread_bands))


def build_empty_block(bands: Sequence[SourceBand]) -> Block:
    """Build a block of no pixels, with the dtype and the metadata of `bands`."""
    pixels = np.empty((len(bands), 0, 0), np.result_type(*{band.buffer_dtype for band in bands}))
    nodata = np.array([band.stored_nodata for band in bands])
    return Block(
        pixels, nodata, np.array([band.scale for band in bands]), np.array([band.offset for band in bands])
    )


def read_mask(reader: SourceBandReader, mask: Mask, window: Window) -> np.ndarray:
    """Return the (y, x) pixels of `window` that `mask` excludes. It excludes none outside its extent."""
    is_excluded = mask.encoding.find_excluded(reader.read([mask.source_band], window, "other")[0])
    is_outside = reader.find_outside_pixels(mask.source_band.source, window)
    return is_excluded if is_outside is None else is_excluded & ~is_outside


class _MaskReader:
    """Reads the union of `masks`. If it can exclude a whole block, it is read when that is announced."""

    def __init__(self, reader: SourceBandReader, masks: Sequence[Mask], skips_masked_blocks: bool) -> None:
        self._reader, self._masks = reader, masks
        self._prefetch = reader.prepare_prefetch([mask.source_band for mask in masks])
        self._packed_masks: dict[Window, np.ndarray] = {}
        self.is_remote, self.precedes_pixels = bool(self._prefetch), skips_masked_blocks and bool(masks)

    def prefetch(self, window: Window, stage: Stage) -> bool:
        """Announce a read of `window`, and return whether its pixels should be announced now."""
        if stage is Stage.PIXELS and self.precedes_pixels and (is_masked := self.read(window)) is not None:
            self._packed_masks[window] = np.packbits(is_masked, axis=1)
            return not is_masked.all()
        if self._prefetch and (stage is Stage.PIXELS or self.precedes_pixels):
            self._prefetch(window)
        return stage is Stage.PIXELS

    def read(self, window: Window) -> np.ndarray | None:
        """Return the (y, x) pixels of `window` that any mask excludes, or None if there is no mask."""
        if self._packed_masks and window in self._packed_masks:
            return np.unpackbits(self._packed_masks.pop(window), axis=1, count=int(window.width)).view(bool)
        if self._prefetch:
            self._prefetch(window)
        exclusions = [read_mask(self._reader, mask, window) for mask in self._masks]
        return functools.reduce(np.logical_or, exclusions) if exclusions else None


@contextmanager
def open_block_reader(
    grid: Grid,
    source_bands: Sequence[SourceBand],
    masks: Sequence[Mask],
    band_indices: Sequence[int],
    data_range: DataRange | None,
    band_reader: SourceBandReader | None = None,
    skips_masked_blocks: bool = False,
) -> Iterator[BlockReader]:
    """Yield a reader of `source_bands` at `band_indices`. Only the masks and fill of their dates apply.

    With `skips_masked_blocks`, a block that the masks exclude entirely is not read, and holds zeros.
    """
    bands = [source_bands[index] for index in band_indices]
    sources = {band.source for band in bands}
    dates = {None, *(band.band.date for band in bands)}
    masks = [mask for mask in masks if mask.source_band.band.date in dates]
    plane_index = {id(band): index for index, band in enumerate(bands)}
    fill_searches = [
        (
            detector,
            [band for band in detector.bands if id(band) not in plane_index],
            [plane_index[id(band)] for band in detector.bands if id(band) in plane_index],
        )
        for detector in build_fill_detectors(
            [band for band in source_bands if band.band.date in dates], data_range
        )
    ]
    empty = build_empty_block(bands)

    with nullcontext(band_reader) if band_reader else SourceBandReader(grid) as reader:
        read_pixels = reader.prepare_read(bands)
        mask_reader = _MaskReader(reader, masks, skips_masked_blocks)
        prefetch_pixels = reader.prepare_prefetch(bands)

        def prefetch(window: Window, stage: Stage) -> None:
            is_needed = mask_reader.prefetch(window, stage)
            if is_needed and prefetch_pixels:
                prefetch_pixels(window)

        def read_block(window: Window) -> Block:
            if prefetch_pixels and not mask_reader.precedes_pixels:  # any missing tiles then arrive together
                prefetch_pixels(window)
            exclusions = [is_masked := mask_reader.read(window)]
            if skips_masked_blocks and is_masked is not None and is_masked.all():
                pixels = np.zeros((len(bands), *is_masked.shape), empty.pixels.dtype)
                return replace(empty, pixels=pixels, masked=is_masked)
            if prefetch_pixels and mask_reader.precedes_pixels:
                prefetch_pixels(window)
            pixels = read_pixels(window)
            for detector, unread_bands, indices in fill_searches:
                exclusions += [
                    read_fill(reader, detector, unread_bands, window, (pixels[i] for i in indices))
                ]
            exclusions += [reader.find_outside_pixels(source, window) for source in sources]
            arrays = [array for array in exclusions if array is not None]
            masked = functools.reduce(np.logical_or, arrays) if arrays else None
            return Block(pixels, empty.nodata, empty.scale, empty.offset, masked)

        yield (
            PrefetchingReader(read_block, prefetch)
            if prefetch_pixels or mask_reader.is_remote
            else read_block
        )
