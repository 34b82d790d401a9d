"""Labels aligned to one grid, in a representation that is common to all label formats."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from rasterio.windows import Window

from rsfeature.raster.aoi import clip_area, rasterize_area
from rsfeature.raster.grid import Grid


@dataclass(frozen=True, eq=False)
class LabelledPixels:
    """The labelled pixels of a window."""

    window: Window
    pixel_indices: np.ndarray  # (pixel,) flat indices into the window
    class_ids: np.ndarray  # (pixel,)
    feature_indices: np.ndarray  # (pixel,) indices into the features of all tables; -1 in a raster
    # One id per class and pixel that was dropped because the pixel has labels of several classes.
    conflicting_class_ids: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @property
    def rows(self) -> np.ndarray:
        """The grid row of each pixel."""
        return self.pixel_indices // self.window.width + self.window.row_off

    @property
    def columns(self) -> np.ndarray:
        """The grid column of each pixel."""
        return self.pixel_indices % self.window.width + self.window.col_off

    def __len__(self) -> int:
        return len(self.pixel_indices)

    def __getitem__(self, selection: np.ndarray) -> LabelledPixels:
        arrays = self.pixel_indices[selection], self.class_ids[selection], self.feature_indices[selection]
        return LabelledPixels(self.window, *arrays, self.conflicting_class_ids)


class AlignedLabelSource(Protocol):
    """The part of one label source that overlaps a grid."""

    @property
    def bounding_boxes(self) -> np.ndarray:
        """(box, 4) rows of (top, left, bottom, right) that together contain all labelled pixels."""

    def clip_to_window(self, window: Window) -> Self | None:
        """Return the part that `read` needs for `window`, or None if there is no overlap."""

    def read(self, window: Window) -> LabelledPixels:
        """Read the labelled pixels of `window`. A pixel may occur more than once."""


@dataclass(frozen=True, eq=False)
class AlignedLabels:
    """All label sources that overlap one grid. False if there are none."""

    grid: Grid
    sources: Sequence[AlignedLabelSource]
    notes: tuple[str, ...] = ()
    ungeoreferenced_name: str | None = None  # of a label raster that was matched to the grid by shape alone
    area: Any = None  # polygons in pixel coordinates; labels outside them are not read

    def __bool__(self) -> bool:
        return bool(self.sources)

    def list_windows(self, shape: tuple[int, int]) -> list[Window]:
        """List, in row-major order, the tiles of `shape` (rows, columns) that may contain labels."""
        height, width = shape
        has_labels = np.zeros((-(-self.grid.height // height), -(-self.grid.width // width)), bool)
        for source in self.sources:
            spans = (source.bounding_boxes - [0, 0, 1, 1]) // [height, width, height, width]
            has_labels[spans[:, 0], spans[:, 1]] = True
            for top, left, bottom, right in spans[(spans[:, :2] != spans[:, 2:]).any(axis=1)]:
                has_labels[top : bottom + 1, left : right + 1] = True
        return [
            Window(left, top, min(width, self.grid.width - left), min(height, self.grid.height - top))
            for top, left in (np.argwhere(has_labels) * shape).tolist()
        ]

    def clip_to_window(self, window: Window) -> AlignedLabels:
        """Return the part that `read` needs for `window`, which is small enough to serialise with a task."""
        parts = [part for source in self.sources if (part := source.clip_to_window(window))]
        return AlignedLabels(
            self.grid, parts, area=None if self.area is None else clip_area(self.area, window)
        )

    def read(self, window: Window) -> LabelledPixels:
        """Read each labelled pixel of `window` once, by ascending index. Drop pixels with several classes."""
        parts = [source.read(window) for source in self.clip_to_window(window).sources]
        if self.area is not None:
            is_inside = rasterize_area(self.area, window).ravel()
            parts = [part[is_inside[part.pixel_indices]] for part in parts]
        if len(parts) == 1 and (parts[0].pixel_indices[1:] > parts[0].pixel_indices[:-1]).all():
            return parts[0]
        pixels, ids, features = (
            np.concatenate([np.empty(0, np.int32), *(getattr(part, name) for part in parts)])
            for name in ("pixel_indices", "class_ids", "feature_indices")
        )
        order = np.argsort(pixels, kind="stable")
        equals_next = pixels[order[1:]] == pixels[order[:-1]]
        positions = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
        # Per pixel, keep the lowest feature index of each class, and none if several classes remain.
        duplicates = order[positions]
        duplicates = duplicates[np.lexsort((features[duplicates], ids[duplicates], pixels[duplicates]))]
        order[positions] = duplicates
        is_first = _find_boundaries(pixels[duplicates])[:-1] | _find_boundaries(ids[duplicates])[:-1]
        boundaries = _find_boundaries(pixels[duplicates[is_first]])
        conflicting = positions[is_first][~(boundaries[:-1] & boundaries[1:])]
        kept = np.delete(order, np.concatenate([positions[~is_first], conflicting]))
        return LabelledPixels(window, pixels[kept], ids[kept], features[kept], ids[order[conflicting]])


def _find_boundaries(values: np.ndarray) -> np.ndarray:
    """Return a mask of length n + 1 that is true at both ends of every run of equal non-negative `values`."""
    return np.diff(values, prepend=-1, append=-1) != 0


def group_indices(keys: np.ndarray) -> dict[int, np.ndarray]:
    """Map each distinct value of the non-negative `keys` to its ascending indices."""
    if not len(keys):
        return {}
    keys = keys.astype(np.min_scalar_type(keys.max()))  # NumPy sorts 8-bit and 16-bit keys in linear time
    order = np.argsort(keys, kind="stable")
    sorted_keys = keys[order]
    boundaries = [0, *(np.flatnonzero(sorted_keys[1:] != sorted_keys[:-1]) + 1).tolist(), len(keys)]
    return {int(sorted_keys[start]): order[start:stop] for start, stop in itertools.pairwise(boundaries)}
