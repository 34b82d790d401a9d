"""Split a read into its parts in each tile, and copy those to the output."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

lazy from rsfeature.kernels.deinterleave import deinterleave_bands


class Span(NamedTuple):
    """The part of a window, along one axis, that lies in one tile."""

    tile_index: int
    in_tile: slice
    in_window: slice


class ReadPart(NamedTuple):
    """The part of a read that lies in one tile of one plane."""

    plane: int
    samples: Sequence[int]
    bands: slice  # of the output
    rows: Span
    columns: Span

    @property
    def tile_index(self) -> tuple[int, int, int]:
        return self.plane, self.rows.tile_index, self.columns.tile_index

    def get_target(self, out: np.ndarray) -> np.ndarray:
        return out[self.bands, self.rows.in_window, self.columns.in_window]


def split_read(
    bands: Sequence[int], window: Window, tile_shape: tuple[int, int], is_interleaved: bool, max_height: int
) -> Iterator[ReadPart]:
    """Split a read at the edges of tiles and planes, into parts of at most `max_height` rows."""
    rows = _split_range(int(window.row_off), int(window.height), tile_shape[0], max_height)
    columns = _split_range(int(window.col_off), int(window.width), tile_shape[1], tile_shape[1])
    planes: list[tuple[int, Sequence[int], slice]] = (
        [(0, bands, slice(None))]
        if is_interleaved
        else [(band, (0,), slice(index, index + 1)) for index, band in enumerate(bands)]
    )
    return (
        ReadPart(plane, samples, indices, y, x)
        for (plane, samples, indices), y, x in itertools.product(planes, rows, columns)
    )


def _split_range(start: int, size: int, tile_size: int, max_size: int) -> Iterator[Span]:
    offset = 0
    while offset < size:
        tile_index, tile_offset = divmod(start + offset, tile_size)
        span_size = min(tile_size - tile_offset, size - offset, max_size)
        yield Span(tile_index, slice(tile_offset, tile_offset + span_size), slice(offset, offset + span_size))
        offset += span_size


def get_buffer(target: np.ndarray, shape: tuple[int, int, int], dtype: np.dtype) -> tuple[np.ndarray, bool]:
    """Return a (y, x, sample) array of `shape` and `dtype`, and whether it is a view of `target`."""
    if (*target.shape, 1) == (1, *shape) and target.dtype == dtype and target.flags.contiguous:
        return target.reshape(shape), True
    return np.empty(shape, dtype), False


def copy_samples(pixels: np.ndarray, samples: Sequence[int], target: np.ndarray) -> None:
    """Copy `samples` of the (y, x, sample) `pixels` to the (band, y, x) array `target`."""
    if pixels.shape[2] > 1 and pixels.strides[2] == pixels.itemsize:
        deinterleave_bands(pixels.astype(target.dtype, copy=False), samples, target)
    else:
        for sample, plane in zip(samples, target, strict=True):
            plane[...] = pixels[:, :, sample]
