"""The shape and georeferencing of a raster."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.io import DatasetReader
from rasterio.rpc import RPC
from rasterio.windows import Window


@dataclass(frozen=True)
class Grid:
    """A raster shape and its georeferencing. If there is none, `transform` is the identity and `crs` None."""

    height: int
    width: int
    transform: Affine = field(default_factory=Affine.identity)
    crs: CRS | None = None  # the CRS of `gcps`, if there are any
    gcps: tuple[GroundControlPoint, ...] = ()
    rpcs: RPC | None = None
    source_crs: CRS | None = field(default=None, compare=False)  # of the files, if --crs reprojects them

    @classmethod
    def from_dataset(cls, raster: DatasetReader) -> Self:
        """Read the grid of an open rasterio dataset."""
        gcps, crs = raster.gcps if raster.transform.is_identity else ((), None)
        crs = crs or raster.crs or None
        return cls(raster.height, raster.width, raster.transform, crs, tuple(gcps), raster.rpcs)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def has_transform(self) -> bool:
        """Whether `transform` is a geotransform, and not the identity."""
        return not self.transform.is_identity

    @cached_property
    def pixel_size(self) -> tuple[float, float]:
        """The width and height of a pixel in CRS units."""
        column_step, row_step, _ = self.transform.column_vectors
        return math.hypot(*column_step), math.hypot(*row_step)

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        """The (min x, min y, max x, max y) of the four corners."""
        a, b, c, d, e, f = self.transform[:6]
        corners = [(column, row) for column in (0, self.width) for row in (0, self.height)]
        xs, ys = [a * i + b * j + c for i, j in corners], [d * i + e * j + f for i, j in corners]
        return min(xs), min(ys), max(xs), max(ys)

    def compute_relative_transform(self, other: Grid) -> np.ndarray:
        """Return the 2 x 3 matrix from (column, row, 1) here to (column, row) of `other`, in the same CRS."""
        source_matrix, target_matrix = (np.reshape(grid.transform[:9], (3, 3)) for grid in (self, other))
        return np.linalg.solve(target_matrix, source_matrix)[:2]

    def has_same_crs(self, other: Grid) -> bool:
        """Return whether the CRSs are equal, or either is missing."""
        return self.crs is None or other.crs is None or self.crs == other.crs

    def has_same_footprint(self, other: Grid, relative_tolerance: float = 0.0) -> bool:
        """Return whether all edges agree within `compute_edge_tolerance(relative_tolerance)`.

        Grids without a geotransform must have equal shapes and ground control points.
        """
        if not (self.has_transform and other.has_transform):
            gcps, other_gcps = ([(gcp.x, gcp.y) for gcp in grid.gcps] for grid in (self, other))
            return (self.has_transform, self.shape, gcps) == (other.has_transform, other.shape, other_gcps)
        tolerance = max(grid.compute_edge_tolerance(relative_tolerance) for grid in (self, other))
        edge_pairs = zip(self.bounds, other.bounds, strict=True)
        return all(abs(a - b) <= tolerance for a, b in edge_pairs) and self.has_same_crs(other)

    def compute_edge_tolerance(self, relative_tolerance: float) -> float:
        """Return the edge tolerance in CRS units.

        It is one pixel (at most a quarter of the shorter side), or `relative_tolerance` times the shorter
        side if that is larger.
        """
        shorter_side = min(self.width * self.pixel_size[0], self.height * self.pixel_size[1])
        return max(min(max(self.pixel_size), shorter_side / 4), relative_tolerance * shorter_side)

    def crop_to_window(self, window: Window) -> Grid:
        """Return the grid of the pixels in `window`."""
        transform = self.transform @ Affine.translation(window.col_off, window.row_off)
        return Grid(window.height, window.width, transform, self.crs, source_crs=self.source_crs)

    def with_resolution(self, resolution: float) -> Grid:
        """Return a grid of the same footprint with square pixels of `resolution` CRS units."""
        x_scale, y_scale = (resolution / size for size in self.pixel_size)
        height, width = math.ceil(self.height / y_scale - 1e-6), math.ceil(self.width / x_scale - 1e-6)
        a, b, c, d, e, f = self.transform[:6]
        return Grid(height, width, Affine(a * x_scale, b * y_scale, c, d * x_scale, e * y_scale, f), self.crs)


def split_into_rectangles(mask: np.ndarray, max_height: int, max_width: int) -> Iterator[tuple[slice, ...]]:
    """Partition the true cells of `mask` into rectangles, merging the runs of consecutive identical rows."""
    top = 0
    for row, identical_rows in itertools.groupby(mask.tolist()):
        bottom = top + len(list(identical_rows))
        for left, right in np.flatnonzero(np.diff([False, *row, False])).reshape(-1, 2):
            for y, x in itertools.product(range(top, bottom, max_height), range(left, right, max_width)):
                yield slice(y, min(y + max_height, bottom)), slice(x, min(x + max_width, right))
        top = bottom
