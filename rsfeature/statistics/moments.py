"""Counts, means and scatter matrices, which can be merged without rereading the pixels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from rsfeature.kernels.moments import BUFFER_PIXEL_COUNT, accumulate_runs
from rsfeature.statistics.gaussians import ClassStatistics


@dataclass(frozen=True, eq=False)
class Moments:
    """The float64 moments of a set of pixels. `+` merges the moments of two disjoint sets."""

    count: int
    mean: np.ndarray  # (n,)
    scatter: np.ndarray  # (n, n), the sum of the outer products of deviations from the mean

    @classmethod
    def from_samples(cls, samples: np.ndarray) -> Self:
        """Compute the moments of (pixel, band) `samples`."""
        return cls.from_runs(samples.T, np.array([[0, len(samples)]]))

    @classmethod
    def from_runs(cls, pixels: np.ndarray, runs: np.ndarray) -> Self:
        """Compute the moments of (band, pixel) `pixels` within `runs`, which has rows of (start, stop)."""
        # Shifting by the first pixel limits cancellation, and gives a constant band a scatter of exactly 0.
        origin, n = pixels[:, runs[0, 0]].astype(float), len(pixels)
        sums, products, count = np.zeros(n), np.zeros((n, n)), int(np.diff(runs).sum())
        pixels = np.ascontiguousarray(pixels).view()
        pixels.flags.writeable = False  # writable and read-only input then share one compiled signature
        accumulate_runs(pixels, runs, origin, np.empty((n, BUFFER_PIXEL_COUNT)), sums, products)
        products += np.tril(products, -1).T
        return cls(count, origin + sums / count, products - np.outer(sums, sums) / count)

    def __add__(self, other: Moments) -> Moments:
        count, delta = self.count + other.count, other.mean - self.mean
        scatter = self.scatter + other.scatter + np.outer(delta, delta) * (self.count * other.count / count)
        return Moments(count, self.mean + delta * (other.count / count), scatter)


def compute_class_statistics(moments: Mapping[int, Moments]) -> ClassStatistics:
    """Convert `moments` to Gaussians with unbiased covariances. The sorted keys become `owners`."""
    owners = sorted(moments)
    means, counts = [moments[owner].mean for owner in owners], [moments[owner].count for owner in owners]
    covariances = [moments[owner].scatter / max(moments[owner].count - 1, 1) for owner in owners]
    return ClassStatistics(means, covariances, counts, owners=owners)
