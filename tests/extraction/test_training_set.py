import functools
import operator
import pickle

import numpy as np
import pytest
import rasterio
from affine import Affine

from rsfeature import RsfeatureError
from rsfeature.extraction import labelled_tiles
from rsfeature.extraction.plan import ExtractionPlan
from rsfeature.io.discovery.inputs import open_scenes
from rsfeature.io.labels.loading import load_labels
from rsfeature.options import LabelOptions, SceneOptions
from rsfeature.parallel.runner import Runner
from tests.helpers import TRANSFORM, make_three_class_scene, read_raster, write_raster
from tests.labelling import (
    compute_fingerprint,
    extract_labels,
    get_pixel_counts,
    join_notes,
    make_field,
    make_three_fields,
    write_vectors,
)

PIXELS, TRUTH = make_three_class_scene()
TILED_LAYOUT = {"tiled": True, "blockxsize": 16, "blockysize": 16}


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(labelled_tiles, "MAX_TILE_VALUE_COUNT", 4 * 64 * 64)


def shift_transform(columns, rows=0):
    return TRANSFORM @ Affine.translation(columns, rows)


@pytest.mark.parametrize("layout", [TILED_LAYOUT, {}], ids=["tiled", "striped"])
def test_moments_samples_and_patches_match_labelled_pixels(tmp_path, small_tiles, layout):
    pixels, truth = make_three_class_scene(150, 170)
    rng = np.random.default_rng(0)
    labels = truth * 10 * np.kron(rng.random((8, 9)) < 0.6, np.ones((20, 20), np.uint8))[:150, :170]
    pixels[rng.random(pixels.shape) < 0.01] = 9
    scene = write_raster(tmp_path / "a.tif", pixels, nodata=9, scales=[0.5] * 4, offsets=[-3] * 4, **layout)
    training_set = extract_labels(scene, labels, patches=True)
    for index in range(3):
        values = pixels[:, (labels == 10 * index + 10) & (pixels != 9).all(axis=0)].T * 0.5 - 3
        moments_by_fold = {
            key[0]: moments for key, moments in training_set.moments.items() if key[1] == index
        }
        total = functools.reduce(operator.add, moments_by_fold.values())
        assert total.count == training_set.classes[index].pixels == len(values)
        np.testing.assert_allclose(total.mean, values.mean(axis=0), rtol=1e-13)
        np.testing.assert_allclose(total.scatter / (total.count - 1), np.cov(values.T), atol=1e-10)

        sampled = training_set.samples.values[training_set.samples.classes == index]
        assert len(sampled) == 2000
        assert set(map(tuple, sampled)) <= set(map(tuple, values))
        for fold, moments in moments_by_fold.items():
            patch_values = [
                patch.values[:, (patch.classes == index) & (patch.folds == fold)]
                for patch in training_set.patches
            ]
            np.testing.assert_allclose(np.hstack(patch_values).mean(axis=1, dtype=float), moments.mean)


def test_training_set_is_independent_of_layout_workers_and_file_order(tmp_path, small_tiles):
    pixels, truth = make_three_class_scene(200, 120)
    pixels = (pixels / 7).astype(np.float32)
    expected = compute_fingerprint(extract_labels(pixels, truth, patches=True))
    labels = [
        write_raster(tmp_path / f"{top}.tif", truth[top : top + 110], transform=shift_transform(0, top))
        for top in (0, 90)
    ]
    for layout, options, step in (
        (TILED_LAYOUT, {"workers": 1}, 1),
        ({}, {"workers": 3, "block_size": 16}, -1),
    ):
        scene = write_raster(tmp_path / "scene.tif", pixels, **layout)
        assert compute_fingerprint(extract_labels(scene, labels[::step], patches=True, **options)) == expected


def test_blocks_without_labels_are_not_read(tmp_path):
    pixels, truth = make_three_class_scene(48, 48)
    scene = write_raster(tmp_path / "a.tif", pixels, nodata=0, compress="deflate", **TILED_LAYOUT)
    with rasterio.open(scene) as raster, scene.open("r+b") as file:
        file.seek(int(raster.get_tag_item("BLOCK_OFFSET_1_1", "TIFF", bidx=1)))
        file.write(bytes(50))
    with pytest.raises(RsfeatureError, match="Cannot read"):
        extract_labels(scene, truth)
    truth[16:32, 16:32] = 0
    assert get_pixel_counts(extract_labels(scene, truth)) == {1: 768, 2: 512, 3: 768}


def test_pickled_tile_contains_only_its_labels(tmp_path, small_tiles):
    pixels, truth = make_three_class_scene(512, 512)
    scenes = open_scenes(write_raster(tmp_path / "a.tif", pixels, **TILED_LAYOUT), SceneOptions())
    polygons = [make_field(left, top, 4, 4) for left in range(0, 512, 16) for top in range(0, 512, 16)]
    for labels in truth, write_vectors(tmp_path / "a.gpkg", polygons, {"class": [1, 2] * 512}):
        plan = ExtractionPlan.from_labels(scenes, load_labels(labels, LabelOptions()), Runner())
        assert len(plan.tiles) == 64
        assert max(len(pickle.dumps(tile)) for tile in plan.tiles) < 7000


@pytest.mark.parametrize("border_width", [0, 3], ids=["no border", "nodata border"])
def test_field_in_overlap_of_two_scenes_counts_once(cli, tmp_path, border_width):
    west = PIXELS[:, :, :18].copy()
    west[:, :, 18 - border_width :] = 0
    write_raster(tmp_path / "tiles/west.tif", west, nodata=0)
    write_raster(tmp_path / "tiles/x_east.tif", PIXELS[:, :, 12:], transform=shift_transform(12))
    write_raster(tmp_path / "tiles/y_unlabelled.tif", PIXELS, transform=shift_transform(100))
    polygons = [make_field(left, top, 6, 3) for left in (2, 13, 24) for top in (0, 10, 20, 29)]
    labels = write_vectors(tmp_path / "a.gpkg", polygons, {"class": np.repeat([1, 2, 3], 4)})
    training_set = extract_labels(tmp_path / "tiles", labels)
    assert [moments.count for moments in training_set.moments.values()] == [18] * 12
    assert "No labels overlap y_unlabelled" in join_notes(training_set)
    assert "repeated in overlapping tiles" in join_notes(training_set)
    assert "gave no pixel" not in join_notes(training_set)
    cli("run", tmp_path / "tiles", "--labels", labels, "-o", tmp_path / "out")
    np.testing.assert_array_equal(read_raster(tmp_path / "out/y_unlabelled_classes.tif"), TRUTH)
    assert len(list(tmp_path.glob("out/*_classes.tif"))) == 3


@pytest.mark.parametrize(
    ("names", "shift", "pixel_count"),
    [(["a", "b"], 0, 240), (["a_20240501", "b_20240601"], -2, 240), (["a_20240501", "b_20240501"], -1, 120)],
)
def test_dates_of_one_footprint_are_pooled(tmp_path, names, shift, pixel_count):
    scenes = [
        write_raster(
            tmp_path / f"{name}.tif",
            make_three_class_scene(seed=index)[0],
            transform=shift_transform(0, shift * index),
        )
        for index, name in enumerate(names)
    ]
    labels = write_vectors(tmp_path / "a.gpkg", make_three_fields(), {"class": [1, 2, 3]})
    training_set = extract_labels(scenes, labels)
    assert get_pixel_counts(training_set) == dict.fromkeys((1, 2, 3), pixel_count)
    assert ("--stack" in join_notes(training_set)) == (pixel_count == 240)
    assert compute_fingerprint(extract_labels(scenes[::-1], labels)) == compute_fingerprint(training_set)


def test_scene_list_assigns_labels_per_scene(tmp_path):
    for name, classes in ("a", ["oats", "rye", "fallow"]), ("b", ["rye", "rye", "fallow"]):
        write_raster(tmp_path / f"{name}.tif", PIXELS)
        write_vectors(tmp_path / f"{name}.gpkg", make_three_fields(), {"crop": classes})
    (tmp_path / "list.csv").write_text("path,labels\na.tif,a.gpkg\nb.tif,b.gpkg\n")
    training_set = extract_labels([], [], scenes=tmp_path / "list.csv")
    pixel_counts = {map_class.name: map_class.pixels for map_class in training_set.classes}
    assert pixel_counts == {"fallow": 240, "oats": 120, "rye": 360}


def test_bands_are_matched_across_scenes(tmp_path):
    names = ["blue", "green", "red", "nir"]
    labels = write_raster(tmp_path / "labels.tif", np.tile(TRUTH, 2))
    first_scene = write_raster(tmp_path / "a.tif", PIXELS, names=names)
    same_order = write_raster(tmp_path / "b.tif", PIXELS, names=names, transform=shift_transform(32))
    reordered = write_raster(
        tmp_path / "c.tif", PIXELS[::-1], names=names[::-1], transform=shift_transform(32)
    )
    expected = compute_fingerprint(extract_labels([first_scene, same_order], labels))
    assert compute_fingerprint(extract_labels([first_scene, reordered], labels)) == expected


def test_scenes_in_different_units_are_rejected(cli, tmp_path):
    labels = write_raster(tmp_path / "labels.tif", np.tile(TRUTH, 2))
    scenes = (
        write_raster(tmp_path / "a.tif", PIXELS),
        write_raster(tmp_path / "b.tif", PIXELS / 1e4, transform=shift_transform(32)),
    )
    message = cli.run_refused("train", *scenes, "-l", labels, "-o", tmp_path / "model.json")
    assert "b and a are in different units" in message
    assert len(extract_labels(scenes, labels, force=True).classes) == 3


@pytest.mark.parametrize(
    ("is_missing", "note"),
    [(TRUTH > 0, "nodata at every labelled pixel"), (TRUTH == 2, "missing over all of class 2")],
    ids=["everywhere", "over one class"],
)
def test_missing_band_is_dropped_and_model_accepts_all_bands(cli, tmp_path, is_missing, note):
    pixels = PIXELS.copy()
    pixels[2, is_missing] = 0
    scene = write_raster(tmp_path / "a.tif", pixels, nodata=0)
    labels = write_raster(tmp_path / "b.tif", TRUTH)
    assert f"Dropped band 3: {note}" in cli("run", scene, "--labels", labels, "-o", tmp_path / "out").stderr
    np.testing.assert_array_equal(read_raster(tmp_path / "out/a_classes.tif"), TRUTH)


def test_class_with_missing_pixels_is_reported():
    pixels = PIXELS.astype(float)
    pixels[1:, TRUTH == 2] = np.nan
    with pytest.raises(RsfeatureError, match="Class 2 has no pixel with band 2, band 3, band 4"):
        extract_labels(pixels, TRUTH)
    pixels[0, TRUTH == 2] = pixels[3, 1:, :11] = np.nan
    notes = join_notes(extract_labels(pixels, TRUTH))
    assert "Class 2 is left out" in notes
    assert "used 11 pixels and left out 341 nodata or masked, mostly in band 4" in notes
    with pytest.raises(RsfeatureError, match="Every labelled pixel is nodata"):
        extract_labels(pixels * np.nan, TRUTH)


@pytest.mark.parametrize(
    ("scene", "labels", "class_count", "band_count", "note"),
    [
        ("indian_pines/scene.tif", "indian_pines/labels.tif", 16, 200, ""),
        ("nc_landsat7/bands", "nc_landsat7/landsat96_polygons.shp", 7, 5, "all of class 2 (agriculture)"),
        ("nc_landsat7/bands", "nc_landsat7/landsat96_labelled_pixels.tif", 7, 5, "all of class 2"),
        ("nc_landsat7/landsat_multiband.tif", "nc_landsat7/landsat96_points.shp", 7, 5, "gave no pixel"),
        ("potsdam_enmap/images", "potsdam_enmap/labels", 6, 218, "130"),
        ("chiapas_landsat7/LE70220492002106EDC00_stack.gtif", "chiapas_landsat7/training_data.shp", 5, 7, ""),
        ("para_landsat5/product", "para_landsat5/training.gpkg", 4, 6, ""),
        ("sinop_modis/ndvi", "sinop_modis/samples_sinop_crop.csv", 4, 12, "'label'"),
        (None, "statlog/train.csv", 6, 36, "'classes'"),
    ],
)
def test_extraction_reads_real_label_files(data, scene, labels, class_count, band_count, note):
    training_set = extract_labels(scene and data / scene, data / labels)
    assert (len(training_set.classes), len(training_set.used)) == (class_count, band_count)
    assert note in join_notes(training_set)


def test_sample_is_proportional_to_pixel_count_per_tile(monkeypatch):
    monkeypatch.setattr(labelled_tiles, "MAX_TILE_VALUE_COUNT", 2 * 256 * 256)
    labels = np.ones((256, 512), np.uint8)
    labels[64:, 256:] = 2
    training_set = extract_labels(np.indices(labels.shape, np.uint16) + 1, labels)
    rows, columns = training_set.samples.values[training_set.samples.classes == 0].T - 1
    assert len({*zip(rows, columns, strict=True)}) == 2000
    assert (columns >= 256).mean() == pytest.approx(0.2, abs=0.03)
    assert (columns % 32 < 16).mean() == pytest.approx(0.5, abs=0.04)
