"""Which rasters of a directory are scenes and bands."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp

import rsfeature
from rsfeature.io.sources.gdal_metadata import read_raster_metadata
from rsfeature.raster.content import detect_content
from tests.helpers import make_three_class_scene, read_raster, write_raster
from tests.scenes import find_all_scenes, find_single_scene, list_band_names, make_transform, read_block

PIXELS, TRUTH = make_three_class_scene()
RGB = (PIXELS[:3] // 20).astype("u1")
BORDER = np.arange(32)[:, None].repeat(32, axis=1) < 4
RANDOM = np.random.default_rng(0)
CLASS_RASTERS = {
    "stripes": TRUTH,
    "float": TRUTH.astype("f4"),
    "speckle": RANDOM.integers(1, 6, (32, 32)).astype("u2"),
    "60 classes": RANDOM.integers(1, 250, (8, 8)).repeat(4, 0).repeat(4, 1).astype("u1"),
    "points": np.where(RANDOM.random((32, 32)) < 0.02, TRUTH, 0),
    "empty": TRUTH * 0,
}


def write_bands(directory, template, pixels=PIXELS, **profile):
    return [
        write_raster(directory / template.format(i), plane, **profile) for i, plane in enumerate(pixels, 1)
    ]


def list_skip_notes(scenes):
    return [note for scene in scenes for note in scene.notes if note.startswith("Skipped")]


@pytest.mark.parametrize("pixels", [PIXELS, RGB], ids=["uint16", "RGB"])
def test_words_in_scene_names_exclude_nothing(tmp_path, pixels):
    names = ["labels", "north", "preview_2024", "tci_providenciales", "visual_check_site"]
    for index, name in enumerate(names):
        write_raster(tmp_path / f"{name}.tif", pixels, transform=make_transform(30, x=960 * index))
    assert [scene.name for scene in find_all_scenes(tmp_path)] == names


def test_words_in_band_paths_exclude_nothing(tmp_path):
    templates = "training_area/img_{}", "reference/masks/x_{}", "a/B{}_roi", "b/B{}_clip", "c/preview_B{}"
    for template in templates:
        write_bands(tmp_path, f"{template}.tif")
    scenes = find_all_scenes(tmp_path)
    assert [len(scene.selected_bands) for scene in scenes] == [4] * len(templates)
    assert not list_skip_notes(scenes)


@pytest.mark.parametrize(
    ("scene_pixels", "name", "pixels", "profile"),
    [
        (PIXELS, "a_tci.tif", RGB, {}),
        (PIXELS, "a.png", RGB, {"driver": "PNG"}),
        (RGB, "a.jpg", RGB, {"driver": "JPEG", "crs": None, "transform": None}),
        (RGB, "a_quicklook.tif", RGB[:, ::4, ::4], {"transform": make_transform(120)}),
    ],
)
def test_preview_is_skipped_and_listed(tmp_path, scene_pixels, name, pixels, profile):
    path = write_raster(tmp_path / "a.tif", scene_pixels)
    write_raster(tmp_path / "extra" / name, pixels, **profile)
    scene = find_single_scene(tmp_path)
    assert scene.files == (str(path),)
    assert f": extra/{name}." in list_skip_notes([scene])[0]


@pytest.mark.parametrize("kind", CLASS_RASTERS)
@pytest.mark.parametrize("template", ["x_B{}.tif", "x_{}.tif"])
@pytest.mark.parametrize("name", ["nlcd_1996.tif", "export_band1.tif", "other/x_1.tif"])
def test_class_raster_beside_band_files_is_skipped_and_listed(tmp_path, kind, template, name):
    files = write_bands(tmp_path, template)
    write_raster(tmp_path / name, CLASS_RASTERS[kind])
    scene = find_single_scene(tmp_path)
    assert scene.files == tuple(map(str, files))
    assert f": {name}." in list_skip_notes([scene])[0]


@pytest.mark.parametrize(("name", "pattern"), [("x_5", ""), ("nlcd", "*.tif")], ids=["same name", "explicit"])
def test_class_raster_that_may_be_a_band_needs_bands_option(tmp_path, name, pattern):
    write_bands(tmp_path, "x_{}.tif")
    path = write_raster(tmp_path / f"{name}.tif", TRUTH)
    scene = find_single_scene(tmp_path / pattern)
    selected = [scene.source_bands[index].source.name for index in scene.selected_bands]
    assert (len(selected), str(path) in selected) == (4, False)
    assert "only if --bands names" in scene.notes[-1]
    assert len(find_single_scene(tmp_path / pattern, bands="1-5").selected_bands) == 5


def test_bands_with_few_values_are_kept(tmp_path):
    write_bands(tmp_path / "named", "x_B{}.tif", [PIXELS[0], TRUTH])
    write_bands(tmp_path / "empty", "x_{}.tif", PIXELS[:2] * 0, transform=make_transform(30, x=0))
    write_bands(
        tmp_path / "series", "x_2020-0{}-01.tif", [TRUTH * 0, PIXELS[0]], transform=make_transform(30, y=0)
    )
    write_raster(tmp_path / "words/reference.tif", PIXELS[0])
    write_raster(tmp_path / "words/landcover.tif", PIXELS[1])
    assert [len(scene.selected_bands) for scene in find_all_scenes(tmp_path)] == [2] * 4


def test_content_of_large_band_is_found_beyond_untagged_fill(tmp_path):
    pixels = np.full((600, 600), 65535, "u2")
    for values, expected in (PIXELS[0], "continuous"), (TRUTH, "categorical"), (65535, "constant"):
        pixels[80:112, 80:112] = values
        (band,) = read_raster_metadata(str(write_raster(tmp_path / "a.tif", pixels))).source_bands
        assert detect_content(band) == expected


def test_long_list_of_skipped_masks_names_their_directory(tmp_path):
    for day in range(1, 25):
        write_raster(tmp_path / f"scenes/x_202001{day:02}.tif", PIXELS)
        write_raster(tmp_path / f"qa/x_202001{day:02}_clouds.tif", (day == TRUTH).astype("u1"))
    write_raster(tmp_path / "dem.tif", PIXELS[0])
    scenes = find_all_scenes(tmp_path)
    assert len(scenes) == 24
    assert ": dem.tif, 24 files in qa/." in list_skip_notes(scenes)[0]


def test_outputs_below_scene_directory_are_not_scenes(tmp_path, model_file):
    for index, name in enumerate(["a", "b"]):
        write_raster(tmp_path / f"{name}.tif", PIXELS, transform=make_transform(30, x=960 * index))
    rsfeature.reduce(model_file, tmp_path, tmp_path / "out")
    assert list((tmp_path / "out").glob("*.vrt"))
    assert [(scene.name, scene.notes) for scene in find_all_scenes(tmp_path)] == [("a", ()), ("b", ())]
    assert len(find_all_scenes(tmp_path / "out")) == 2


def test_band_files_with_alpha_bands_form_one_scene(tmp_path):
    alpha = (65535 * ~BORDER).astype("u2")
    for name, plane in zip(["green", "red", "red edge", "nir"], PIXELS, strict=True):
        path = write_raster(tmp_path / f"farm_{name}.tif", np.stack([plane, alpha]), alpha="YES")
    with rasterio.open(path) as dataset:
        assert dataset.colorinterp[1] == ColorInterp.alpha
    for scene in find_single_scene(tmp_path), find_single_scene(tmp_path / "*.tif", stack=True):
        assert sorted(name.replace(" ", "_") for name in list_band_names(scene)) == [
            "green",
            "nir",
            "red",
            "red_edge",
        ]
        np.testing.assert_array_equal(read_block(scene).masked, BORDER)


@pytest.mark.parametrize("location", ["subset.data", "subset.dim", "."])
def test_beam_dimap_product_is_one_scene(tmp_path, location):
    for name, plane in zip(["Sigma0_VH_db", "Sigma0_VV_db"], PIXELS, strict=False):
        write_raster(tmp_path / f"subset.data/{name}.img", plane.astype("f4") * ~BORDER, driver="ENVI")
    for name in "latitude", "longitude":
        path = tmp_path / f"subset.data/tie_point_grids/{name}.img"
        write_raster(path, RANDOM.random((11, 11), "f4"), driver="ENVI", crs=None, transform=None)
    (tmp_path / "subset.dim").write_text("<Dimap_Document/>")
    scene = find_single_scene(tmp_path / location)
    assert (scene.name, len(scene.bands)) == ("subset", 2)
    np.testing.assert_array_equal(read_block(scene).masked, BORDER)


def test_real_class_rasters_and_bands_are_distinguished(data):
    patterns = {
        "categorical": [
            "nc_landsat7/*[as].tif",
            "slovenia_s2/labels.tif",
            "chiapas_landsat7/training_data.gtif",
        ],
        "continuous": [
            "nc_landsat7/bands/*",
            "slovenia_s2/dem.tif",
            "sinop_modis/ndvi/*",
            "formats/jp2/s2_*",
        ],
    }
    for expected, group in patterns.items():
        for path in (path for pattern in group for path in data.glob(pattern)):
            assert detect_content(read_raster_metadata(str(path)).source_bands[0]) == expected, path


def test_real_land_cover_raster_is_not_a_band(data, tmp_path):
    for path in (data / "nc_landsat7/bands").iterdir():
        shutil.copyfile(path, tmp_path / path.name)
    write_raster(tmp_path / "nlcd_1996.tif", read_raster(data / "nc_landsat7/strata.tif"), **read_grid(path))
    scene = find_single_scene(tmp_path)
    assert [Path(file).name[:5] for file in scene.files] == ["lsat7"] * 6


def read_grid(path):
    with rasterio.open(path) as dataset:
        return {"crs": dataset.crs, "transform": dataset.transform}
