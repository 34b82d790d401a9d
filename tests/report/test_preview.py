import re
import runpy
import sys

import numpy as np
import pytest
from affine import Affine
from matplotlib.colors import to_rgba_array
from matplotlib.image import imread

import rsfeature
from rsfeature.io.discovery.inputs import open_scenes
from rsfeature.legend import MapClass
from rsfeature.options import SceneOptions
from rsfeature.report import figures, preview
from tests.helpers import TRANSFORM, make_three_class_scene, read_raster, write_raster


@pytest.fixture(scope="module")
def model():
    return rsfeature.train(*make_three_class_scene(), k=2, regularize="none")


def classify_and_preview(model, directory):
    results = rsfeature.classify(model, directory / "tiles", directory / "maps")
    tiles = [(result.scene, str(result.outputs["classes"])) for result in results]
    return preview.build_previews(model.classes, tiles)


def get_class_colors(model, truth):
    return (255 * to_rgba_array([map_class.color for map_class in model.classes])).round()[truth - 1]


def sample_axes(image, axes, shape):
    """Sample the saved `image` of a figure at the cell centres of a grid of `shape` that fills `axes`."""
    box = axes.get_position()
    rows = (1 - box.y1 + box.height * (np.arange(shape[0]) + 0.5) / shape[0]) * image.shape[0]
    columns = (box.x0 + box.width * (np.arange(shape[1]) + 0.5) / shape[1]) * image.shape[1]
    return image[np.ix_(rows.astype(int), columns.astype(int))]


def test_adjacent_tiles_form_one_decimated_mosaic(model, tmp_path, monkeypatch):
    monkeypatch.setattr(preview, "MAX_SIDE", 30)
    monkeypatch.setattr(preview, "READ_SIZE", 16)
    scene, truth = make_three_class_scene(50, 80)
    scene[:, :3] = 0
    for name, left in [("a", 40), ("b", 0)]:
        transform = TRANSFORM @ Affine.translation(left, 0)
        write_raster(
            tmp_path / "tiles" / f"{name}.tif", scene[..., left : left + 40], transform=transform, nodata=0
        )
    (result,) = classify_and_preview(model, tmp_path)
    np.testing.assert_array_equal(result.class_map[1:], get_class_colors(model, truth[3::3, ::3]))
    np.testing.assert_array_equal(result.composite[..., 3], result.class_map[..., 3])
    assert not result.class_map[0, :, 3].any()


def test_distant_scenes_get_separate_previews(model, tmp_path):
    for index in range(6):
        transform = TRANSFORM @ Affine.translation(1000 * index, 0)
        write_raster(tmp_path / "tiles" / f"{index}.tif", make_three_class_scene()[0], transform=transform)
    assert [result.title for result in classify_and_preview(model, tmp_path)] == ["2", "4"]


def test_large_scene_preview_has_overview_and_diverse_crop(model, tmp_path, monkeypatch):
    monkeypatch.setattr(preview, "MAX_SIDE", 20)
    monkeypatch.setattr(preview, "MAX_VALUE_COUNT", 1000)
    write_raster(tmp_path / "tiles" / "a.tif", make_three_class_scene(100, 100)[0])
    (result,) = classify_and_preview(model, tmp_path)
    assert result.overview.shape == result.class_map.shape == result.composite.shape == (20, 20, 4)
    assert len(np.unique(result.class_map[0], axis=0)) == 2


def test_result_picture_workflow_saves_composite_and_class_map(samples, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path)])
    namespace = runpy.run_path(str(samples.parent / "workflows" / "result_picture.py"))
    model, truth = namespace["model"], read_raster(samples / "indian_pines" / "labels.tif")
    image = (255 * imread(tmp_path / "result.png")).round()
    composite, class_map = (sample_axes(image, axes, truth.shape) for axes in namespace["figure"].axes)
    is_correct = (class_map[truth > 0] == get_class_colors(model, truth[truth > 0])).all(axis=-1)
    assert is_correct.mean() > 0.9
    assert len(np.unique(composite.reshape(-1, 4), axis=0)) > 1000


@pytest.mark.parametrize("band_count", [3, 4, 5, 14])
def test_composite_of_unnamed_bands_uses_three_distinct_bands(tmp_path, band_count):
    scene, truth = make_three_class_scene(band_count=band_count)
    (source,) = open_scenes(write_raster(tmp_path / "a.tif", scene), SceneOptions())
    map_path = str(write_raster(tmp_path / "m.tif", truth))
    (result,) = preview.build_previews([MapClass(1, "a", "#000000")], [(source, map_path)])
    assert len(set(re.findall(r"\d+", result.band_caption))) == 3


def test_maps_figure_applies_scene_options_and_rejects_other_shapes(model, tmp_path):
    pixels, truth = make_three_class_scene()
    pixels[:, :4] = 7
    scene, class_map = write_raster(tmp_path / "a.tif", pixels), write_raster(tmp_path / "map.tif", truth)
    composite = figures.maps(model.classes, scene, class_map, nodata=7).axes[0].images[0].get_array()
    np.testing.assert_array_equal(composite[..., 3] == 0, pixels[0] == 7)
    with pytest.raises(rsfeature.RsfeatureError, match=r"class_map has shape \(8, 32\)"):
        figures.maps(model.classes, scene, write_raster(tmp_path / "small.tif", truth[:8]))
