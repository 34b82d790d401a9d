import numpy as np
import pytest
import rasterio.warp
import shapely
from affine import Affine

import rsfeature
from rsfeature.raster.coordinates import reproject_points
from tests.helpers import make_three_class_scene, write_raster
from tests.labelling import write_vectors

PIXELS, LABELS = make_three_class_scene(30, 30)
WGS84, UTM_60_SOUTH = rasterio.CRS.from_epsg(4326), rasterio.CRS.from_epsg(32760)


def make_transform(west):
    return Affine(0.001, 0, west, 0, -0.001, -16.8)


def count_training_pixels(directory, west, labels):
    scene = write_raster(directory / "scene.tif", PIXELS, crs=WGS84, transform=make_transform(west))
    model = rsfeature.train(scene, labels, k=2)
    assert model.validation.error == 0
    return [map_class.pixels for map_class in model.classes]


@pytest.mark.parametrize("west", [179.985, -180.015])
@pytest.mark.parametrize("crs", [WGS84, UTM_60_SOUTH], ids=str)
def test_polygons_label_both_sides_of_antimeridian(tmp_path, west, crs):
    def convert_points(points):
        points[:, 0] = (points[:, 0] + 180) % 360 - 180
        return reproject_points(points, WGS84, crs)

    lefts = 179.985 + 0.01 * np.arange(3)  # the second polygon crosses 180°
    polygons = shapely.transform(shapely.box(lefts, -16.83, lefts + 0.01, -16.8), convert_points)
    labels = write_vectors(tmp_path / "labels.gpkg", polygons, {"class": [1, 2, 3]}, crs.to_string())
    assert count_training_pixels(tmp_path, west, labels) == [300] * 3


@pytest.mark.parametrize(("west", "label_west"), [(179.985, -180.015), (200, -160)])
def test_label_raster_in_other_convention_of_longitude(tmp_path, west, label_west):
    labels = write_raster(tmp_path / "labels.tif", LABELS, crs=WGS84, transform=make_transform(label_west))
    assert count_training_pixels(tmp_path, west, labels) == [300] * 3
