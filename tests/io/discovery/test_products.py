import shutil

import numpy as np
import pytest
import rasterio

from rsfeature import RsfeatureError
from rsfeature.raster.scene import UnreadableScene
from tests.helpers import make_three_class_scene, write_raster
from tests.scenes import (
    LANDSAT_7,
    LANDSAT_8,
    SAFE,
    find_all_scenes,
    find_single_scene,
    list_band_names,
    make_transform,
    read_block,
    read_measurements,
    write_landsat_product,
    write_sentinel_product,
)


@pytest.fixture(scope="module")
def safe(tmp_path_factory):
    return write_sentinel_product(tmp_path_factory.mktemp("sentinel"))


@pytest.mark.parametrize("input_form", ["directory", "parent", "zip", "metadata", "files"])
def test_safe_reads_masked_reflectance_on_finest_grid(safe, tmp_path, input_form):
    directory, reflectance = safe
    locations = {
        "directory": [directory],
        "parent": [directory.parent],
        "zip": [shutil.make_archive(tmp_path / "download", "zip", directory.parent, directory.name)],
        "metadata": [directory / "MTD_MSIL2A.xml"],
        "files": list(directory.glob("GRANULE/*/IMG_DATA/*/*")),
    }
    scene = find_single_scene(*locations[input_form])
    assert scene.name == ("T17SNV_20230823T095559" if input_form == "files" else SAFE)
    assert list_band_names(scene) == list(reflectance)
    assert str(scene.date) == "2023-08-23"
    assert scene.grid.transform == make_transform(10)
    expected = np.stack(list(reflectance.values()))
    expected[:, :6] = np.nan
    np.testing.assert_allclose(read_measurements(scene), expected)


def test_safe_matches_gdal_sentinel2_driver(safe):
    scene = find_single_scene(safe[0])
    with rasterio.open(f"SENTINEL2_L2A:{safe[0]}/MTD_MSIL2A.xml:10m:EPSG_32617") as dataset:
        assert (dataset.transform, dataset.crs) == (scene.grid.transform, scene.grid.crs)
        gdal_bands = {dataset.tags(band)["BANDNAME"].lower(): band for band in dataset.indexes}
        for key in "b2", "b3", "b4", "b8":
            index = [band.key for band in scene.bands].index(key)
            block = read_block(scene, [index])
            np.testing.assert_array_equal(block.pixels[0], dataset.read(gdal_bands[key]))
            assert block.offset / block.scale == pytest.approx(
                float(dataset.tags(gdal_bands[key])["BOA_ADD_OFFSET"])
            )


def test_processing_baselines_give_equal_reflectance(safe, tmp_path):
    old_baseline, _ = write_sentinel_product(tmp_path, offset=0)
    np.testing.assert_allclose(
        read_measurements(find_single_scene(old_baseline)), read_measurements(find_single_scene(safe[0]))
    )


def test_resolution_option_sets_grid(safe):
    scene = find_single_scene(safe[0], resolution=20, mask="none", bands="B8A,B11")
    assert (scene.grid.shape, scene.grid.transform) == ((18, 18), make_transform(20))
    np.testing.assert_allclose(read_measurements(scene, scene.selected_bands)[1], safe[1]["B11"][::2, ::2])
    with pytest.raises(RsfeatureError, match="units of the scene's CRS"):
        find_single_scene(safe[0], resolution=0.0001)


def test_corrupt_safe_metadata_is_rejected(safe, tmp_path):
    copy = shutil.copytree(safe[0], tmp_path / safe[0].name)
    (copy / "MTD_MSIL2A.xml").write_text("<n1:Level-2A_User")
    with pytest.raises(RsfeatureError, match="corrupt"):
        find_single_scene(copy)


@pytest.mark.parametrize("input_form", ["directory", "tar", "gztar", "mtl", "all files", "no mtl"])
def test_landsat_product_reads_surface_reflectance(tmp_path, input_form):
    directory = tmp_path / LANDSAT_8
    expected = write_landsat_product(directory, with_mtl=input_form != "no mtl")
    expected[:, :4] = np.nan
    locations = {"mtl": list(directory.glob("*MTL.txt")), "all files": list(directory.iterdir())}
    if "tar" in input_form:
        locations[input_form] = [shutil.make_archive(directory, input_form, directory)]
    scene = find_single_scene(*locations.get(input_form, [directory]))
    assert scene.name == LANDSAT_8
    assert list_band_names(scene) == [f"SR_B{band_id}" for band_id in range(1, 8)]
    np.testing.assert_allclose(read_measurements(scene, scene.selected_bands[1:]), expected)


def test_thermal_band_is_selectable(tmp_path):
    write_landsat_product(tmp_path)
    scene = find_single_scene(tmp_path, bands="B4,B10")
    assert list_band_names(scene) == ["SR_B4", "ST_B10"]
    assert 280 < np.nanmean(read_measurements(scene, scene.selected_bands)[1]) < 300


def test_panchromatic_band_does_not_set_grid(tmp_path):
    product = LANDSAT_8.replace("L2SP", "L1TP")
    for band_id, size in (3, 30), (4, 30), (8, 15):
        write_raster(
            tmp_path / f"{product}_B{band_id}.TIF",
            np.ones((960 // size,) * 2, "u2"),
            transform=make_transform(size),
        )
    scene = find_single_scene(tmp_path)
    assert (list_band_names(scene), scene.grid.shape) == (["B3", "B4"], (32, 32))


def test_products_in_one_directory_are_separate_scenes(tmp_path):
    write_landsat_product(tmp_path, LANDSAT_7)
    write_landsat_product(tmp_path, LANDSAT_8)
    assert [scene.name for scene in find_all_scenes(tmp_path)] == [LANDSAT_8, LANDSAT_7]
    assert [band.date for band in find_single_scene(tmp_path, stack=True).bands] == [1] * 7 + [2] * 8


def test_corrupt_band_or_archive_fails_only_its_product(tmp_path):
    write_landsat_product(tmp_path / "a", LANDSAT_7)
    write_landsat_product(tmp_path / "b", LANDSAT_8)
    (tmp_path / "b" / f"{LANDSAT_8}_SR_B4.TIF").write_bytes(b"II*\0")
    (tmp_path / "c.zip").write_bytes(b"PK\3\4")
    readable, *unreadable = find_all_scenes(tmp_path)
    assert len(readable.selected_bands) == 6
    assert [type(scene) for scene in unreadable] == [UnreadableScene] * 2
    assert "SR_B4" in unreadable[0].error
    assert "archive" in unreadable[1].error


def test_hls_product_is_masked_by_fmask_bits(tmp_path):
    flags = np.resize(np.array([64, 66, 68, 72, 80, 96, 255, 128], np.uint8), (32, 32))
    planes = dict(zip(["B02", "B05", "B06", "SZA"], make_three_class_scene()[0].astype("i2"), strict=True))
    for band, plane in (planes | {"Fmask": flags}).items():
        write_raster(tmp_path / f"HLS.L30.T17SNV.2021152T155320.v2.0.{band}.tif", plane)
    scene = find_single_scene(tmp_path)
    assert [band.wavelength for band in scene.bands] == [482, 865, 1609]
    assert str(scene.date) == "2021-06-01"
    np.testing.assert_array_equal(read_block(scene).masked, np.isin(flags, [66, 68, 72, 255]))


def test_real_landsat_5_product_reads_radiance(data):
    scene = find_single_scene(data / "para_landsat5/product")
    assert list_band_names(scene) == ["B1", "B2", "B3", "B4", "B5", "B7"]
    with rasterio.open(data / "para_landsat5/product/LT52240631988227CUB02_B4.TIF") as dataset:
        np.testing.assert_allclose(read_measurements(scene, [3])[0], dataset.read(1) * 0.876 - 2.38602)


def test_sentinel_band_files_exclude_ancillary_files(tmp_path):
    pixels, truth = make_three_class_scene()
    files = {"B02": pixels[0], "B04": pixels[1], "AOT": pixels[2], "TCI": pixels[:3], "SCL": 6 + truth}
    paths = [write_raster(tmp_path / f"{name}.tif", values) for name, values in files.items()]
    for scene in find_single_scene(tmp_path), find_single_scene(*paths):
        assert list_band_names(scene) == ["B02", "B04"]
        np.testing.assert_array_equal(read_block(scene).masked, truth > 1)
