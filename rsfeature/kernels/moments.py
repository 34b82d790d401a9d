"""Sums and cross products of runs of pixels, copied only through a small buffer."""

import numpy as np

from rsfeature.kernels.jit import kernel

BUFFER_PIXEL_COUNT = 256


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def _add_products(deviations: np.ndarray, pixel_count: int, sums: np.ndarray, products: np.ndarray) -> None:
    for i in range(len(deviations)):
        total = 0.0
        for pixel in range(pixel_count):
            total += deviations[i, pixel]
        sums[i] += total
        for j in range(i + 1):
            total = 0.0
            for pixel in range(pixel_count):
                total += deviations[i, pixel] * deviations[j, pixel]
            products[i, j] += total


@kernel(_nrt=False)
def accumulate_runs(
    pixels: np.ndarray,
    runs: np.ndarray,
    origin: np.ndarray,
    buffer: np.ndarray,
    sums: np.ndarray,
    products: np.ndarray,
) -> None:
    """Add (band, pixel) `pixels` minus `origin` to `sums`, and their outer products to `products`.

    `runs` has rows of (start, stop) pixel indices. Only the lower triangle of `products` is updated.
    """
    filled = 0
    for run in range(len(runs)):
        start, stop = runs[run, 0], runs[run, 1]
        while start < stop:
            pixel_count = min(stop - start, BUFFER_PIXEL_COUNT - filled)
            for band in range(len(pixels)):
                source, target, band_origin = pixels[band, start:], buffer[band, filled:], origin[band]
                for pixel in range(pixel_count):
                    target[pixel] = source[pixel] - band_origin
            start, filled = start + pixel_count, filled + pixel_count
            if filled == BUFFER_PIXEL_COUNT or (start == stop and run == len(runs) - 1):
                _add_products(buffer, filled, sums, products)
                filled = 0
