import numpy as np
import pyproj
import pytest
from affine import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from rsfeature.raster.grid import Grid
from rsfeature.raster.pixel_area import compute_pixel_hectares


@pytest.mark.parametrize(
    ("epsg_code", "transform"),
    [
        (4326, Affine(0.1, 0, 10, 0, -0.1, 70)),
        (4326, Affine(0.01, 0, 179.5, 0, 0.01, -20)),
        (3857, Affine(1000, 0, 0, 0, -1000, 8_400_000)),
        (3857, Affine(10, 0, 0, 0, -10, 1000)),
        (3413, Affine(100, 0, -5000, 0, -100, 5000)),
        (3857, Affine(80, 60, 0, 60, -80, 5_000_000)),
    ],
)
def test_pixel_areas_sum_to_geodesic_area(epsg_code, transform):
    steps = np.arange(100.0)
    outline = np.r_[steps, [100] * 100, 100 - steps, [0] * 100]
    ring = transform @ (outline, np.roll(outline, 100))
    degrees = pyproj.Transformer.from_crs(epsg_code, 4326, always_xy=True).transform(*ring)
    expected = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*degrees)[0]) / 10_000
    grid = Grid(100, 100, transform, CRS.from_epsg(epsg_code))
    areas = compute_pixel_hectares(grid, Window(0, 0, 100, 100))
    assert areas.sum() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("epsg_code", "pixel_metres"), [(32617, 30), (2264, 30 * 1200 / 3937)])
def test_local_projection_uses_nominal_pixel_area(epsg_code, pixel_metres):
    grid = Grid(10, 10, Affine(30, 0, 700_000, 0, -30, 700_000), CRS.from_epsg(epsg_code))
    assert compute_pixel_hectares(grid) == pytest.approx(pixel_metres**2 / 10_000, rel=1e-12)


def test_grid_without_crs_has_no_pixel_area():
    assert compute_pixel_hectares(Grid(10, 10, Affine.scale(30))) is None
