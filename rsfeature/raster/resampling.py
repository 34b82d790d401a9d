"""Read a scene on another grid than that of its files: a crop, a coarser grid, or one in another CRS.

Masks, nodata and fill apply on the source grid first, so that no excluded pixel enters a mean.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from rasterio.windows import Window, subdivide

from rsfeature.block import Block
from rsfeature.raster import coordinates
from rsfeature.raster.grid import Grid
from rsfeature.raster.reader import BlockReader
lazy from rsfeature.kernels import resample

MIN_AVERAGING_RATIO = 1.25  # of the pixel sizes; below it, a mean would blur more than it aggregates
_LATTICE_SPACING = 16  # pixels between the positions that are reprojected exactly
_MAX_SOURCE_VALUES = 2**25  # per read


@dataclass(frozen=True, eq=False)
class GridMapping:
    """The relation between the pixels of a `target` grid and those of a `source` grid."""

    source: Grid
    target: Grid

    @cached_property
    def offset(self) -> tuple[int, int] | None:
        """The (row, column) of the target's origin in the source, if the target is a crop of it."""
        if self.source.crs != self.target.crs:
            return None
        matrix = self.target.compute_relative_transform(self.source)
        left, top = matrix[:, 2].round().astype(int).tolist()
        is_translation = np.allclose(matrix, [[1, 0, left], [0, 1, top]], 0, [1e-10, 1e-10, 1e-6])
        is_inside = (
            0 <= top <= self.source.height - self.target.height
            and 0 <= left <= self.source.width - self.target.width
        )
        return (top, left) if is_translation and is_inside else None

    @cached_property
    def box_shape(self) -> tuple[float, float]:
        """The height and width of a target pixel in source pixels, at the centre of the source."""
        points = np.array([[0, 0], [1, 0], [0, 1]]) + np.array(self.source.shape[::-1]) / 2
        steps = _convert_pixels(points, self.source, self.target)
        width, height = np.hypot(*np.linalg.inv(steps[1:] - steps[0])).round(9).tolist()
        return height, width

    @property
    def is_averaging(self) -> bool:
        return self.offset is None and max(self.box_shape) >= MIN_AVERAGING_RATIO

    def scale_tile_shape(self, tile_shape: tuple[int, int]) -> tuple[int, int]:
        """Return the target's (rows, columns) that are cheap to read, given those of the source."""
        if self.offset:
            return tile_shape
        rows, columns = (
            max(round(side / size), 1) for side, size in zip(tile_shape, self.box_shape, strict=True)
        )
        # A strip of a rotated grid would cross many strips of the source.
        return (rows, columns) if self.source.crs == self.target.crs else (max(rows, 256), min(columns, 2048))

    def list_source_windows(self, window: Window) -> list[Window]:
        """List the window of the source that `window` of the target needs, unless it is outside."""
        if self.offset:
            top, left = window.row_off + self.offset[0], window.col_off + self.offset[1]
            return [Window(left, top, window.width, window.height)]
        return (
            [source_window] if (source_window := self._enclose_centres(self._compute_centres(window))) else []
        )

    def _compute_centres(self, window: Window) -> np.ndarray:
        """Return the (y, x, 2) rows and columns of the source at the pixel centres of `window`."""
        # The lattice is fixed in the CRS, so that the result depends neither on the window nor on a crop.
        anchor = (
            coordinates.apply_transform(~self.target.transform, np.zeros((1, 2)))[0, ::-1].round().astype(int)
        )
        top, left = ((np.array([window.row_off, window.col_off]) - anchor) % _LATTICE_SPACING).tolist()
        rows, columns = (
            np.arange(start - phase, stop + _LATTICE_SPACING, _LATTICE_SPACING)
            for (start, stop), phase in zip(window.toranges(), (top, left), strict=True)
        )
        lattice = self._convert_centres(rows, columns)
        # Interpolation fails at the edge of a projection's domain, and at the seam of a global source.
        if not np.isfinite(lattice).all() or np.abs(
            np.diff(lattice, axis=1)
        ).max() > 4 * _LATTICE_SPACING * max(self.box_shape):
            return self._convert_centres(*(np.arange(*span) for span in window.toranges()))
        centres = np.empty((int(window.height), int(window.width), 2))
        resample.interpolate_lattice(lattice, _LATTICE_SPACING, top, left, centres)
        return centres

    def _convert_centres(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        points = np.stack(np.meshgrid(columns, rows), axis=-1) + 0.5
        converted = _convert_pixels(points.reshape(-1, 2), self.target, self.source)
        return np.ascontiguousarray(converted[:, ::-1]).reshape(points.shape)

    def _enclose_centres(self, centres: np.ndarray) -> Window | None:
        """Return the window of the source that contains the boxes around `centres`, if any."""
        outline = np.concatenate([centres[0], centres[-1], centres[:, 0], centres[:, -1]])
        if not np.isfinite(outline).all():  # the outline is partly beyond the domain of a projection
            outline = centres[np.isfinite(centres).all(axis=2)]
        margin = np.array(self.box_shape) / 2 - 1e-6 if self.is_averaging else 1e-5
        start = np.floor(outline.min(axis=0, initial=math.inf) - margin).clip(0, self.source.shape)
        stop = np.ceil(outline.max(axis=0, initial=-math.inf) + margin).clip(0, self.source.shape)
        (top, left), (height, width) = start.astype(int).tolist(), (stop - start).astype(int).tolist()
        return Window(left, top, width, height) if height > 0 and width > 0 else None

    def read_block(
        self, read_source: BlockReader, empty: Block, coded_planes: Sequence[int], window: Window
    ) -> Block:
        """Read `window` of the target. `empty` is a block of no pixels, with the dtype of the result.

        The bands at `coded_planes` hold codes, and are never averaged.
        """
        if self.offset:
            return read_source(*self.list_source_windows(window))
        centres = self._compute_centres(window)
        if not (source_window := self._enclose_centres(centres)):
            return join_blocks(empty, window, [])
        value_count = source_window.height * source_window.width * len(empty.pixels)
        if value_count > _MAX_SOURCE_VALUES and window.height * window.width > 1:
            is_wide = window.width > 4 * window.height or window.height == 1
            halves = subdivide(window, -(-window.height // (2 - is_wide)), -(-window.width // (1 + is_wide)))
            parts = ((half, self.read_block(read_source, empty, coded_planes, half)) for half in halves)
            return join_blocks(empty, window, parts)

        block, origin = read_source(source_window), (source_window.row_off, source_window.col_off)
        pixels = np.empty((len(block.pixels), *centres.shape[:2]), empty.pixels.dtype)
        indices = np.empty(centres.shape[:2], np.intp)
        resample.find_nearest_indices(centres, *origin, *block.pixels.shape[1:], indices)
        masked = indices < 0
        if self.is_averaging:
            source_mask = np.zeros(block.pixels.shape[1:], bool) if block.masked is None else block.masked
            resample.average_boxes(
                block.pixels, block.nodata, source_mask, origin, centres, self.box_shape, pixels, masked
            )
        elif block.masked is not None:
            masked |= block.masked.take(indices, mode="clip")
        for plane in coded_planes if self.is_averaging else range(len(pixels)):
            pixels[plane] = block.pixels[plane].take(indices, mode="clip")
        return replace(block, pixels=pixels, masked=masked if masked.any() else None)


def _convert_pixels(points: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Convert (point, 2) columns and rows of the grid `source` to those of the grid `target`."""
    points = coordinates.apply_transform(source.transform, points)
    points = coordinates.reproject_points(points, source.crs, target.crs)
    with np.errstate(invalid="ignore"):
        if target.crs != source.crs and target.crs and target.crs.is_geographic:
            west = (target.bounds[0] + target.bounds[2]) / 2 - 180
            points = np.column_stack([(points[:, 0] - west) % 360 + west, points[:, 1]])
        return coordinates.apply_transform(~target.transform, points)


def join_blocks(empty: Block, window: Window, parts: Iterable[tuple[Window, Block]]) -> Block:
    """Assemble the block of `window` from `parts`, and mask the rest. `empty` has the dtype and metadata."""
    shape = int(window.height), int(window.width)
    pixels, masked = np.zeros((len(empty.pixels), *shape), empty.pixels.dtype), np.ones(shape, bool)
    for part, block in parts:
        region = Window(
            part.col_off - window.col_off, part.row_off - window.row_off, part.width, part.height
        ).toslices()
        pixels[:, *region], masked[region] = block.pixels, False if block.masked is None else block.masked
    return replace(empty, pixels=pixels, masked=masked)
