"""Nearest-neighbour resampling between grids with parallel axes."""

import numpy as np

from rsfeature.kernels.jit import kernel


@kernel(_nrt=False)
def _take_pixels(source: np.ndarray, rows: np.ndarray, columns: np.ndarray, target: np.ndarray) -> None:
    for y in range(len(rows)):
        if y and rows[y] == rows[y - 1]:  # in an enlarged band, copying the previous row vectorises
            previous, row = target[y - 1], target[y]
            for x in range(len(columns)):
                row[x] = previous[x]
        else:
            source_row, row = source[rows[y]], target[y]
            for x in range(len(columns)):
                row[x] = source_row[columns[x]]


def take_pixels(source: np.ndarray, rows: np.ndarray, columns: np.ndarray, target: np.ndarray) -> None:
    """Set `target[:, y, x]` to `source[:, rows[y], columns[x]]`. The indices are not checked.

    Each (y, x) plane of `target` must be contiguous.
    """
    bits, columns = f"u{target.itemsize}", columns.astype(np.uint32)
    for plane, target_plane in zip(source, target, strict=True):
        plane = np.ascontiguousarray(plane, target.dtype).view(bits)
        plane.flags.writeable = False  # writable and read-only input then share one compiled signature
        _take_pixels(plane, rows, columns, target_plane.view(bits))
