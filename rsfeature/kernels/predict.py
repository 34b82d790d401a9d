"""The fused pixel kernel: convert, mask, project and score in one pass, for every dtype and shape.

A missing pixel is loaded as NaN, which propagates through the arithmetic and compares false. Every lane
performs the same operations in the same order, so results do not depend on the position of a block.
"""

import numpy as np

from rsfeature.kernels.costs import QuadraticCosts, select_class_codes
from rsfeature.kernels.jit import kernel
from rsfeature.kernels.projection import (
    BANDS_PER_GROUP,
    VECTORS_PER_RUN,
    Projection,
    get_vector_column,
    project_pixels,
)
from rsfeature.kernels.simd_float32 import LANES, load, read, store, write


@kernel(_nrt=False)
def predict_pixels(
    pixels: np.ndarray,
    masked: np.ndarray,
    projection: Projection,
    costs: QuadraticCosts,
    scratch: tuple[np.ndarray, np.ndarray],
    reduced: np.ndarray,
    scores: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Fill `reduced` (k, y, x), `scores` (class, y, x) and `codes` (1, y, x) from `pixels` (band, y, x).

    `masked` is (1, y, x) uint8. `masked` and each output are skipped if their first axis has length 0.
    Rows of `pixels` must be contiguous, and padded to LANES values if they are shorter.
    """
    x, y = scratch
    _, height, width = codes.shape
    # With a single band group, a short run overlaps loading the next pixels with scoring the current ones.
    run_length = VECTORS_PER_RUN if len(pixels) > BANDS_PER_GROUP else 2
    for row in range(height):
        for start in range(0, width, run_length * LANES):
            vector_count = min(run_length, (width - start + LANES - 1) // LANES)
            project_pixels(pixels, row, start, vector_count, projection, x, y)
            for vector in range(vector_count):
                column = get_vector_column(start, vector, width)
                # Every factor row uses the first reduced band, so a NaN in that band reaches every cost.
                first_band = load(y, (vector, 0, 0))
                missing = first_band - first_band  # NaN if missing, else 0
                if len(masked):
                    missing = missing + read(masked, (0, row, column), width - column, 0.0, 1.0)
                store(y, (vector, 0, 0), first_band + missing)
                for i in range(len(reduced)):
                    write(reduced, (i, row, column), width - column, load(y, (vector, i, 0)) + missing)
                if len(codes):
                    class_codes = select_class_codes(costs, y, vector, scores, row, column)
                    write(codes, (0, row, column), width - column, class_codes)


@kernel(_nrt=False)
def count_codes(codes: np.ndarray, class_codes: np.ndarray, counts: np.ndarray) -> None:
    """Add to `counts[i]` the number of occurrences of `class_codes[i]` in the flat array `codes`."""
    # One vectorised comparison per class is faster than a histogram, whose updates depend on each other.
    for start in range(0, len(codes), 16384):
        chunk = codes[start : start + 16384]
        for index in range(len(class_codes)):
            code, count = class_codes[index], np.uint16(0)
            for pixel in range(len(chunk)):
                count = np.uint16(count + (chunk[pixel] == code))
            counts[index] += count
