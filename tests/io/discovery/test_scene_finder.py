import os
import pickle

import numpy as np
import pytest

from rsfeature import RsfeatureError
from rsfeature.io.discovery.scene_finder import find_scenes
from rsfeature.options import SceneOptions
from rsfeature.raster.inspection import diagnose_scene
from rsfeature.raster.scene import UnreadableScene
from tests.helpers import make_three_class_scene, write_raster
from tests.scenes import (
    find_all_scenes,
    find_single_scene,
    list_band_names,
    make_transform,
    read_block,
    read_measurements,
)

PIXELS, TRUTH = make_three_class_scene()


def write_band_files(directory, stems, **profile):
    return [write_raster(directory / f"{stem}.tif", PIXELS[i % 4], **profile) for i, stem in enumerate(stems)]


def test_directory_listing_excludes_sidecars_previews_and_labels(tmp_path):
    for name in "t10.tif", "t2.TIF", "more/t3.tiff", ".partial.tif":
        write_raster(tmp_path / name, PIXELS)
    write_raster(tmp_path / "t2_preview.tif", (PIXELS[:3] // 20).astype("u1"))
    for name in "strata.tif", "t2_cloud.tif", "labels/2019.tif", "labels/2020.tif":
        write_raster(tmp_path / name, TRUTH)
    for name in "t2.TIF.aux.xml", "fields.gpkg", "notes.txt", "t10.tif.ovr":
        (tmp_path / name).write_text("")
    scenes = find_all_scenes(tmp_path)
    assert [scene.name for scene in scenes] == ["t2", "t3", "t10"]
    assert "labels/2019.tif, labels/2020.tif, strata.tif, t2_cloud.tif, t2_preview.tif." in scenes[1].notes[0]


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        (["B11", "B8A", "B08", "B02"], ["B02", "B08", "B8A", "B11"]),
        (["x_band10_clip", "x_band2_clip", "x_band1_clip"], ["B1", "B2", "B10"]),
        (["nir", "red", "blue", "green"], ["blue", "green", "red", "nir"]),
        (["site_vv_db", "site_vh_db"], ["vh", "vv"]),
        (["ndvi_2020-11-01", "ndvi_2020-02-01"], ["2020-02-01", "2020-11-01"]),
        (["20201101_B04", "20200201_B04", "20200501_B04"], ["B04"] * 3),
    ],
)
def test_band_files_join_into_one_scene_in_any_order(tmp_path, stems, expected):
    files = write_band_files(tmp_path / "site", stems)
    write_raster(tmp_path / "site/labels.tif", TRUTH)
    directory_scene = find_single_scene(tmp_path / "site")
    assert (directory_scene.name, list_band_names(directory_scene)) == ("site", expected)
    for ordered_files in files, files[::-1]:
        assert (
            find_single_scene(*ordered_files).compute_fingerprint() == directory_scene.compute_fingerprint()
        )


@pytest.mark.parametrize(
    "stems",
    [
        ["spring_B2", "spring_B3", "autumn_B2", "autumn_B3"],
        ["20200101_evi", "20200101_ndvi", "20200601_evi", "20200601_ndvi"],
        ["training/B2", "training/B3", "test/B2", "test/B3"],
    ],
)
def test_band_files_of_two_products_form_two_scenes(tmp_path, stems):
    files = write_band_files(tmp_path, stems)
    for scenes in find_all_scenes(tmp_path), find_all_scenes(*files):
        assert [len(scene.bands) for scene in scenes] == [2, 2]


def test_band_files_are_grouped_by_footprint_and_crs(tmp_path):
    write_band_files(tmp_path, ["a_vv", "a_vh"])
    write_band_files(tmp_path, ["b_vv", "b_vh"], transform=make_transform(30, x=500_960))
    write_band_files(tmp_path, ["c_vv", "c_vh"], crs="EPSG:32618")
    scenes = find_all_scenes(tmp_path)
    assert [(scene.name, len(scene.bands)) for scene in scenes] == [("a", 2), ("b", 2), ("c", 2)]


def test_ignored_label_file_is_excluded_from_scene(tmp_path):
    files = write_band_files(tmp_path, ["x_1", "x_2", "x_plots"])
    for locations in [tmp_path], files:
        (scene,) = find_scenes(locations, SceneOptions(), ignore=files[-1:])
        assert len(scene.bands) == 2


def test_label_files_from_unquoted_glob_are_rejected(tmp_path):
    label_file = write_raster(tmp_path / "labels/b.tif", TRUTH)
    for files in [write_raster(tmp_path / "a.tif", PIXELS)], write_band_files(tmp_path, ["B2", "B3"]):
        with pytest.raises(RsfeatureError, match="unquoted glob"):
            find_all_scenes(*files, label_file)


def test_scene_names_are_unique_and_order_independent(tmp_path):
    paths = "2020/x/a.tif", "2021/x/a.tif", "b.tif", "B.tiff", "b_2.tif"
    files = [write_raster(tmp_path / path, PIXELS) for path in paths]
    names = [scene.name for scene in find_all_scenes(*files, files[0])]
    assert names == [scene.name for scene in find_all_scenes(*files[::-1])]
    assert names == ["2020_x_a", "2021_x_a", "B", "b_3", "b_2"]


def test_missing_and_unreadable_inputs_are_reported(tmp_path):
    with pytest.raises(RsfeatureError, match="contains no raster"):
        find_all_scenes(tmp_path)
    readable, unreadable = write_raster(tmp_path / "a.tif", PIXELS), tmp_path / "b.tif"
    with pytest.raises(RsfeatureError, match="does not exist"):
        find_all_scenes(readable, unreadable)
    unreadable.write_text("no raster")
    with pytest.raises(RsfeatureError, match=r"b\.tif"):
        find_all_scenes(unreadable)
    scenes = find_all_scenes(tmp_path / "*.tif")
    assert [isinstance(scene, UnreadableScene) for scene in scenes] == [False, True]


def test_stack_sorts_by_date_and_aligns_by_georeferencing(tmp_path):
    write_raster(tmp_path / "a_2020-09-01.tif", PIXELS + 1, transform=make_transform(30, x=500_030))
    write_raster(tmp_path / "b_20200301.tif", PIXELS)
    write_raster(tmp_path / "far_20200301.tif", PIXELS, transform=make_transform(30, x=600_000))
    stack, distant = sorted(find_all_scenes(tmp_path, stack=True), key=lambda scene: -len(scene.bands))
    assert (len(stack.bands), distant.name) == (8, "far_20200301")
    values = read_measurements(stack)
    np.testing.assert_array_equal(values[:4, :, 1:], PIXELS[:, :, 1:])
    np.testing.assert_array_equal(values[4:, :, 1:], PIXELS[:, :, :-1] + 1)
    assert np.isnan(values[:, :, 0]).all()
    assert read_block(stack, [0, 1]).masked is None


def test_manifest_sets_names_labels_and_per_date_masks(tmp_path):
    for name in "one", "two", "other":
        write_raster(tmp_path / f"{name}.tif", PIXELS)
    write_raster(tmp_path / "m1.tif", (TRUTH == 1).astype("u1"))
    write_raster(tmp_path / "m2.tif", (TRUTH == 2).astype("u1"))
    manifest = tmp_path / "list.csv"
    manifest.write_text(
        "Path;Scene;Labels;Mask\none.tif;farm;f.gpkg;m1.tif\n\ntwo.tif;Farm;;m2.tif\nother.tif;;;\n"
    )
    farm, other = find_scenes([], SceneOptions(scenes=manifest))
    assert (farm.name, farm.labels) == ("farm", (str(tmp_path / "f.gpkg"),))
    assert (other.name, other.labels, other.masks) == ("other", (), ())
    np.testing.assert_array_equal(read_block(farm, [0]).masked, TRUTH == 1)
    np.testing.assert_array_equal(read_block(farm).masked, TRUTH < 3)
    assert "of date 2 (m2.tif) masks 34.4%" in diagnose_scene(farm)[-1]
    manifest.write_text("path,scene,mask\none.tif,farm,m1.tif\ntwo.tif,farm,\n")
    (farm,) = find_scenes([], SceneOptions(scenes=manifest))
    assert [mask.source_band.band.date for mask in farm.masks] == [1]
    manifest.write_text("file\none.tif\n")
    with pytest.raises(RsfeatureError, match="no column 'path'"):
        find_scenes([], SceneOptions(scenes=manifest))


def test_pickled_scene_reads_from_other_working_directory(tmp_path, monkeypatch):
    write_raster(tmp_path / "a b!.tif", PIXELS)
    monkeypatch.chdir(tmp_path)
    payload = pickle.dumps(find_single_scene("a b!.tif"))
    monkeypatch.chdir("/")
    assert len(payload) < 3000
    np.testing.assert_array_equal(read_measurements(pickle.loads(payload)), PIXELS)


def test_fingerprint_depends_on_files_and_options(tmp_path):
    path, mask = write_raster(tmp_path / "a.tif", PIXELS), write_raster(tmp_path / "m.tif", TRUTH)
    option_sets = (
        {},
        {"nodata": 1},
        {"nodata": "none"},
        {"scale": 2},
        {"offset": 1},
        {"mask": mask},
        {"resolution": 60},
    )
    fingerprints = [find_single_scene(path, **options).compute_fingerprint() for options in option_sets]
    assert fingerprints == [
        find_single_scene(path, **options).compute_fingerprint() for options in option_sets
    ]
    os.utime(path, ns=(0, 1))
    assert len({*fingerprints, find_single_scene(path).compute_fingerprint()}) == len(option_sets) + 1


@pytest.mark.parametrize(("column", "expected_column"), [("cloud_mask", "mask"), ("Label", "labels")])
def test_manifest_rejects_misnamed_column(tmp_path, column, expected_column):
    (tmp_path / "list.csv").write_text(f"path,{column}\na.tif,b.tif\n")
    with pytest.raises(RsfeatureError, match=f"would be ignored. Name it {expected_column}"):
        find_all_scenes(scenes=tmp_path / "list.csv")
