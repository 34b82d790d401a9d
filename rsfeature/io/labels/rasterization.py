"""Scanline rasterisation of geometries into runs of pixels.

All features of a scene are rasterised in one pass. That is far faster than one GDAL call per block, and it
keeps every label of a pixel where features overlap.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from rasterio.windows import Window

from rsfeature.io.labels.aligned import LabelledPixels


@dataclass(frozen=True, eq=False)
class RasterizedFeatures:
    """Run-length encoded features on a grid; an `AlignedLabelSource`."""

    runs: np.ndarray  # (run, 5): row, start column, stop column, class id, feature index; sorted by row

    @property
    def bounding_boxes(self) -> np.ndarray:
        """The (top, left, bottom, right) of each run."""
        return self.runs[:, [0, 1, 0, 2]] + np.array([0, 0, 1, 0], np.int32)

    def clip_to_window(self, window: Window) -> Self | None:
        """Return the runs that intersect `window`, or None if there are none."""
        rows, (left, right) = window.toranges()
        runs = self.runs[slice(*np.searchsorted(self.runs[:, 0], np.array(rows, np.int32)))]
        runs = np.asfortranarray(runs[(runs[:, 1] < right) & (runs[:, 2] > left)])
        return type(self)(runs) if len(runs) else None

    def read(self, window: Window) -> LabelledPixels:
        """Decode the runs, all of which must intersect `window`."""
        rows, starts, stops, class_ids, feature_indices = self.runs.T
        starts, stops = np.clip([starts - window.col_off, stops - window.col_off], 0, window.width)
        run_indices, columns = expand_ranges(starts, stops)
        pixel_indices = (rows[run_indices] - window.row_off) * window.width + columns
        return LabelledPixels(window, pixel_indices, class_ids[run_indices], feature_indices[run_indices])


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate the ranges [start, stop). Return each element's range index, and the elements."""
    lengths = stops - starts
    range_indices = np.repeat(np.arange(len(starts)), lengths)
    return range_indices, np.arange(len(range_indices)) + (stops - np.cumsum(lengths))[range_indices]


def fill_polygons(
    vertices: np.ndarray, rings: np.ndarray, polygons: np.ndarray, window: Window
) -> np.ndarray:
    """Return (row, start, stop, polygon index) runs of the pixel centres inside, by the even-odd rule.

    `vertices` are the (column, row) points of closed rings. `rings` and `polygons` have the indices of each
    vertex. The runs are clipped to `window`, so some may be empty, and are sorted by polygon and row.
    """
    (top, bottom), (left, right) = window.toranges()
    edge_starts = np.flatnonzero(rings[1:] == rings[:-1])
    # Orient every edge downward, so that adjacent polygons get bit-identical crossings on a shared edge.
    is_downward = vertices[edge_starts, 1] < vertices[edge_starts + 1, 1]
    (x0, y0), (x1, y1) = vertices[edge_starts + ~is_downward].T, vertices[edge_starts + is_downward].T
    edges, rows = expand_ranges(*np.ceil(np.clip([y0, y1], top, bottom) - 0.5).astype(np.int64))
    crossings = x0[edges] + (rows + 0.5 - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
    columns = (crossings + 0.5).clip(left, right).astype(np.int64)
    # Sorting packed integers is several times faster than a lexicographic sort.
    row_bits, column_bits = int(bottom).bit_length(), int(right).bit_length()
    keys = np.sort(
        (polygons[edge_starts].astype(np.int64)[edges] << row_bits | rows) << column_bits | columns
    )
    lines, columns = keys[::2] >> column_bits, keys & (1 << column_bits) - 1
    return np.array([lines & (1 << row_bits) - 1, columns[::2], columns[1::2], lines >> row_bits]).T
