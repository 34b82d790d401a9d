"""The overlap of two grids."""

import numpy as np

from rsfeature.raster.coordinates import compute_footprint
from rsfeature.raster.grid import Grid

# The fraction of a scene that its mask is expected to cover. Adjacent tiles overlap by far less.
MIN_MASK_COVERAGE = 0.9


def compute_coverage(grid: Grid, other: Grid) -> float:
    """Return the fraction of the bounds of `grid` within those of `other`; 1 if either has no transform."""
    if not (grid.has_transform and other.has_transform):
        return 1.0
    bounds = compute_footprint(grid, other.crs)
    overlap = np.minimum(bounds[2:], other.bounds[2:]) - np.maximum(bounds[:2], other.bounds[:2])
    return float(np.prod(overlap / (bounds[2:] - bounds[:2]))) if (overlap > 0).all() else 0.0
