import numpy as np
import pytest

from tests.helpers import read_raster


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("sample", "original"),
    [
        ("indian_pines/scene.tif", "indian_pines/scene.tif"),
        ("indian_pines/labels.tif", "indian_pines/labels.tif"),
        ("north_carolina/scene.tif", "nc_landsat7/landsat_multiband.tif"),
        ("north_carolina/labels.tif", "nc_landsat7/landsat96_labelled_pixels.tif"),
    ],
)
def test_sample_scene_preserves_valid_pixels_of_original(samples, data, sample, original):
    np.testing.assert_array_equal(read_raster(samples / sample), read_raster(data / original).clip(0))
