"""Divide a scene into blocks, and group the blocks into tasks."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Self

from rasterio.windows import Window

from rsfeature.raster.scene import Scene

# Sizes are counts of values: pixels times the bands that are read or computed.
BLOCK_VALUES = 4_000_000  # large enough to amortise Python's overhead, and small enough for the CPU cache
MAX_BLOCK_VALUES = 32_000_000  # above this, memory matters more than decoding each stored tile only once
TASK_VALUES = 100_000_000
TILE_ALIGNMENT = 16  # the sides of a TIFF's tiles are multiples of this


@dataclass(frozen=True)
class BlockPlan:
    """Blocks over a `height` x `width` grid, indexed in row-major order of groups, and within each group.

    A group is the blocks in one stored tile. A task that reads them in succession decodes that tile once.
    """

    height: int
    width: int
    block_height: int
    block_width: int
    values_per_pixel: int
    group_shape: tuple[int, int] = (1, 1)  # in blocks

    @classmethod
    def from_scene(
        cls, scene: Scene, values_per_pixel: int, block_size: int | None = None, halo: int = 0
    ) -> Self:
        """Plan square blocks of side `block_size` or, by default, multiples of the stored tiles or strips."""
        height, width = scene.grid.height, scene.grid.width
        if block_size:
            rows = columns = max(block_size // TILE_ALIGNMENT, 1) * TILE_ALIGNMENT
        else:
            rows, columns = _select_block_shape(scene, values_per_pixel, halo)
        is_tiled = scene.tile_shape[1] < width
        group_shape = max(scene.tile_shape[0] // rows, 1), max(scene.tile_shape[1] // columns, 1)
        block_shape = min(rows, height), min(columns, width)
        return cls(height, width, *block_shape, values_per_pixel, group_shape if is_tiled else (1, 1))

    def enlarge_blocks(self, worker_count: int) -> Self:
        """Return a plan of taller blocks, for zero-copy reads, whose blocks need not fit the CPU cache."""
        blocks_per_worker = math.ceil(self.value_count / MAX_BLOCK_VALUES / worker_count)
        block_count = max(blocks_per_worker, 4 if worker_count > 1 else 1) * worker_count
        return replace(self, block_height=max(self.block_height, math.ceil(self.height / block_count)))

    def __len__(self) -> int:
        return math.ceil(self.height / self.block_height) * math.ceil(self.width / self.block_width)

    @property
    def value_count(self) -> int:
        """The number of values in the scene, as a measure of the work."""
        return self.height * self.width * self.values_per_pixel

    def _locate_block(self, index: int) -> tuple[int, int, int]:
        """Return the row and the column of the block `index`, and its position in its group."""
        row_count, column_count = -(-self.height // self.block_height), -(-self.width // self.block_width)
        group_row, remainder = divmod(index, self.group_shape[0] * column_count)
        group_height = min(self.group_shape[0], row_count - (top := group_row * self.group_shape[0]))
        group_column, position = divmod(remainder, group_height * self.group_shape[1])
        group_width = min(self.group_shape[1], column_count - (left := group_column * self.group_shape[1]))
        return top + position // group_width, left + position % group_width, position

    def get_window(self, index: int) -> Window:
        row, column, _ = self._locate_block(index)
        top, left = row * self.block_height, column * self.block_width
        return Window(
            left, top, min(self.block_width, self.width - left), min(self.block_height, self.height - top)
        )

    def split_into_tasks(self, worker_count: int) -> list[range]:
        """Split the blocks into ranges: enough to balance the load, and about `TASK_VALUES` or one group."""
        task_count = min(8 * worker_count, math.ceil(self.value_count / BLOCK_VALUES))
        if worker_count == 1 or task_count <= 1:
            return [range(len(self))]
        tasks_per_worker = math.ceil(max(task_count, self.value_count / TASK_VALUES) / worker_count)
        task_count = min(tasks_per_worker * worker_count, len(self))
        starts = [len(self) * index // task_count for index in range(task_count)]
        group_starts = sorted({start - self._locate_block(start)[2] for start in starts})
        starts = group_starts if len(group_starts) >= worker_count else starts
        return [range(start, stop) for start, stop in itertools.pairwise([*starts, len(self)])]


def _select_block_shape(scene: Scene, values_per_pixel: int, halo: int) -> tuple[int, int]:
    """Return the rows and columns of a block: multiples of the stored tile, unless that is too large."""
    height, width = scene.grid.height, scene.grid.width
    rows, columns = min(scene.tile_shape[0], height), min(scene.tile_shape[1], width)
    pixel_count = BLOCK_VALUES // values_per_pixel
    if columns == width:
        rows = _round_to_multiple(max(pixel_count // width, 8 * halo), rows)
    else:
        # A halo requires decoding all adjacent tiles, so a block with a halo spans at least 2 x 2 tiles.
        columns = _round_to_multiple(max(math.isqrt(pixel_count), 2 * columns if halo else 0), columns)
        rows = _round_to_multiple(max(pixel_count // columns, 2 * rows if halo else 0), rows)
    while rows * columns * values_per_pixel > MAX_BLOCK_VALUES and rows > 1:
        rows, columns = (rows, columns // 2) if rows < columns < width else (rows // 2, columns)
    if columns < width:
        rows, columns = (math.ceil(side / TILE_ALIGNMENT) * TILE_ALIGNMENT for side in (rows, columns))
    return rows, columns


def _round_to_multiple(value: int, step: int) -> int:
    """Return the positive multiple of `step` that is nearest to `value`."""
    return step * max(1, round(value / step))
