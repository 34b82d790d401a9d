"""Reading of scattered pixels, from only the file blocks that contain them."""

from dataclasses import replace

import numpy as np
from rasterio.windows import Window

from rsfeature.block import Block
from rsfeature.io.labels.aligned import group_indices
from rsfeature.parallel.runner import raise_if_cancelled
from rsfeature.raster.grid import split_into_rectangles
from rsfeature.raster.prefetch import prefetch_windows
from rsfeature.raster.reader import BlockReader
from rsfeature.raster.scene import Scene

DENSE_PIXEL_SHARE = 0.5  # above this share of a window's pixels, the size of a read is not limited
SPARSE_WINDOW_SIZE = 512  # otherwise the maximum side of a read, unless the file's blocks are larger


def read_pixels(scene: Scene, reader: BlockReader, window: Window, pixel_indices: np.ndarray) -> Block:
    """Read the flat `pixel_indices` of `window` as a single-row block. Skip file blocks that contain none."""
    pixel_count, area = len(pixel_indices), window.height * window.width
    if pixel_count == area and (pixel_indices[1:] > pixel_indices[:-1]).all():
        return _flatten_block(reader(window))
    if pixel_count >= area:
        return _take_pixels(reader(window), pixel_indices)
    rows = pixel_indices // window.width + window.row_off
    columns = pixel_indices % window.width + window.col_off
    block_rows, block_columns = rows // scene.tile_shape[0], columns // scene.tile_shape[1]
    block_rows, block_columns = block_rows - block_rows.min(), block_columns - block_columns.min()
    is_needed = np.zeros((block_rows.max() + 1, block_columns.max() + 1), bool)
    block_indices = block_rows * is_needed.shape[1] + block_columns
    is_needed.ravel()[block_indices] = True
    sparse_shape = [max(SPARSE_WINDOW_SIZE // size, 1) for size in scene.tile_shape]
    max_shape = is_needed.shape if pixel_count > DENSE_PIXEL_SHARE * area else sparse_shape
    rectangle_indices = np.zeros(is_needed.shape, np.int32)
    for index, rectangle in enumerate(split_into_rectangles(is_needed, *max_shape)):
        rectangle_indices[rectangle] = index
    if not rectangle_indices.any():
        return _read_window_pixels(reader, *compute_enclosing_window(rows, columns))
    groups = list(group_indices(rectangle_indices.ravel()[block_indices]).values())
    reads = [compute_enclosing_window(rows[group], columns[group]) for group in groups]
    prefetch_windows(reader, [window for window, _ in reads])
    parts = [_read_window_pixels(reader, *read) for read in reads]
    order = np.empty(pixel_count, np.int64)
    order[np.concatenate(groups)] = np.arange(pixel_count)
    masks = [np.zeros(part.pixels.shape[1:], bool) if part.masked is None else part.masked for part in parts]
    pixels = np.concatenate([part.pixels for part in parts], axis=2).take(order, axis=2)
    return replace(parts[0], pixels=pixels, masked=np.concatenate(masks, axis=1).take(order, axis=1))


def _read_window_pixels(reader: BlockReader, window: Window, pixel_indices: np.ndarray) -> Block:
    """Read the flat `pixel_indices` of `window` with one call of `reader`."""
    raise_if_cancelled()
    return _take_pixels(reader(window), pixel_indices)


def _flatten_block(block: Block) -> Block:
    masked = None if block.masked is None else block.masked.reshape(1, -1)
    pixels = np.ascontiguousarray(block.pixels).reshape(len(block.pixels), 1, -1)
    return replace(block, pixels=pixels, masked=masked)


def _take_pixels(block: Block, indices: np.ndarray) -> Block:
    row = _flatten_block(block)
    pixels = row.pixels.take(indices, axis=2, mode="wrap")  # the fastest mode
    return replace(row, pixels=pixels, masked=None if row.masked is None else row.masked.take(indices, 1))


def compute_enclosing_window(rows: np.ndarray, columns: np.ndarray) -> tuple[Window, np.ndarray]:
    """Return the smallest window that contains the pixels, and their flat indices into it."""
    top, left = int(rows.min()), int(columns.min())
    window = Window(left, top, int(columns.max()) + 1 - left, int(rows.max()) + 1 - top)
    return window, (rows - top).astype(np.intp) * window.width + (columns - left)
