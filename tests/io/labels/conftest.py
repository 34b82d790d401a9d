import pytest

from tests.helpers import make_three_class_scene, write_raster


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", make_three_class_scene()[0])
