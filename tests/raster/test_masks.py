import numpy as np
import pytest
import rasterio
from rasterio.warp import Resampling, calculate_default_transform, reproject
from rasterio.windows import Window

from rsfeature import RsfeatureError
from rsfeature.raster.inspection import diagnose_scene
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, write_raster
from tests.scenes import (
    find_single_scene,
    make_transform,
    read_block,
    read_measurements,
    write_landsat_product,
)

PIXELS, LABELS = make_three_class_scene()
UINT8_PIXELS = (PIXELS // 20).astype(np.uint8)


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", PIXELS)


@pytest.mark.parametrize(
    ("name", "values", "excluded"),
    [
        ("clouds", [0, 1, 2, 255], [1, 2, 255]),
        ("x_SCL_20m", range(12), [0, 1, 3, 8, 9, 10]),
        ("scl", [0, 1], [1]),
        ("x_QA_PIXEL_clip", [1, 21824, 21826, 21952, 22280, 23888, 30048], [1, 21826, 22280, 23888]),
        ("fmask", [0, 1, 2, 3, 4, 255], [2, 4, 255]),
        ("qa60", [0, 1024, 2048], [1024, 2048]),
        ("fmask_binary", [0, 1], [1]),
        ("QA60_clouds", [0, 1], [1]),
        ("scl_cloud_mask", [0, 1], [1]),
        ("LE70220491999322EDC01_fmask", [0, 1], []),
        ("x_BQA", [1, 672, 752, 2720, 2752, 2800, 2976, 3744, 6816], [1, 752, 2800, 2976, 6816]),
        ("x_BQA", [1, 20480, 20512, 23552, 28672, 36864, 53248], [1, 28672, 53248]),
        ("x_reliability", [0, 1, 2, 3, 255], [2, 3, 255]),
        ("x_reliability", [0, 1], []),
        ("x_state_1km", [8, 9, 10, 11, 12, 264, 776, 1032, 4104, 65535], [9, 10, 12, 776, 1032, 65535]),
        ("oa_fmask", range(6), [0, 2, 3]),
    ],
)
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_mask_file_uses_encoding_of_its_name(scene, name, values, excluded, dtype):
    codes = np.resize(np.array(values, dtype), (32, 32))
    mask = write_raster(scene.with_name(f"{name}.tif"), codes)
    np.testing.assert_array_equal(
        read_block(find_single_scene(scene, mask=mask)).masked, np.isin(codes, excluded)
    )


def test_fmask_with_one_cloud_pixel_outside_the_sample_is_not_binary(tmp_path):
    codes = np.ones((1024, 1024), "u1")
    codes[-1, -1] = 4
    scene = write_raster(tmp_path / "a.tif", np.stack([codes, codes]))
    mask = write_raster(tmp_path / "fmask.tif", codes, tiled=True)
    np.testing.assert_array_equal(read_block(find_single_scene(scene, mask=mask)).masked, codes == 4)


def test_mask_is_aligned_by_transform_and_excludes_nothing_outside_its_extent(scene):
    mask = write_raster(
        scene.with_name("m.tif"), np.ones((4, 4), "u1"), transform=make_transform(60, 500_060, 3_999_970)
    )
    expected = np.zeros((32, 32), bool)
    expected[1:9, 2:10] = True
    np.testing.assert_array_equal(read_block(find_single_scene(scene, mask=mask)).masked, expected)


def test_mask_in_other_crs_is_warped_independently_of_window(scene):
    transform, width, height = calculate_default_transform(
        CRS, "EPSG:4326", 96, 96, 5e5, 3_999_040, 500_960, 4e6
    )
    warped = np.zeros((height, width), "u1")
    grids = {"src_crs": CRS, "src_transform": TRANSFORM, "dst_crs": "EPSG:4326", "dst_transform": transform}
    reproject((LABELS == 2).astype("u1"), warped, resampling=Resampling.nearest, **grids)
    mask = write_raster(scene.with_name("m.tif"), warped, crs="EPSG:4326", transform=transform)
    masked_scene = find_single_scene(scene, mask=mask)
    np.testing.assert_array_equal(read_block(masked_scene).masked, LABELS == 2)
    np.testing.assert_array_equal(
        read_block(masked_scene, window=Window(9, 3, 5, 7)).masked, LABELS[3:10, 9:14] == 2
    )


def test_mask_without_georeferencing_requires_scene_shape(scene):
    no_georeferencing = {"crs": None, "transform": None}
    mask = write_raster(scene.with_name("m.tif"), LABELS - 1, **no_georeferencing)
    np.testing.assert_array_equal(read_block(find_single_scene(scene, mask=mask)).masked, LABELS > 1)
    with pytest.raises(RsfeatureError, match="cannot be aligned to"):
        find_single_scene(scene, mask=write_raster(mask, LABELS[1:], **no_georeferencing))


def test_mask_detection_requires_matching_values(tmp_path):
    rgbn_path = write_raster(tmp_path / "rgbn.tif", UINT8_PIXELS)
    with rasterio.open(rgbn_path) as raster:
        assert raster.colorinterp[3].name == "alpha"
    misnamed_path = write_raster(tmp_path / "named.tif", PIXELS, names=["a", "cloud", "SCL", "alpha"])
    for scene in map(find_single_scene, [rgbn_path, misnamed_path]):
        assert (scene.selected_bands, scene.masks) == ((0, 1, 2, 3), ())


def test_infrared_band_of_nearly_empty_scene_is_not_alpha(tmp_path):
    pixels = np.zeros((4, 1024, 1024), np.uint8)
    pixels[:, 10:42, 900:932] = UINT8_PIXELS
    assert len(find_single_scene(write_raster(tmp_path / "a.tif", pixels, tiled=True)).selected_bands) == 4


def test_alpha_band_disables_fill_detection(tmp_path):
    pixels = np.zeros((4, 32, 32), np.uint8)
    pixels[3, 8:] = 255
    path = write_raster(tmp_path / "a.tif", pixels)
    np.testing.assert_array_equal(read_block(find_single_scene(path), [0]).masked, pixels[3] == 0)
    assert not find_single_scene(path, mask="none").masks


def test_fill_detection_uses_all_bands_for_any_selection(tmp_path):
    pixels = np.ones((4, 600, 600), np.uint16)
    pixels[:, :, -2:] = pixels[:3, 5] = 0
    scene = find_single_scene(write_raster(tmp_path / "a.tif", pixels))
    for bands in [0], [2, 1], [0, 1, 2, 3]:
        np.testing.assert_array_equal(read_block(scene, bands).masked, ~pixels.any(axis=0))
    assert "0 in every band" in diagnose_scene(scene)[0]
    assert diagnose_scene(find_single_scene(write_raster(tmp_path / "b.tif", pixels + 1))) == ()


def test_mask_file_is_combined_with_product_mask(tmp_path):
    write_landsat_product(tmp_path / "product")
    scene = find_single_scene(
        tmp_path / "product", mask=write_raster(tmp_path / "lakes.tif", (LABELS == 2).astype("u1"))
    )
    expected = LABELS == 2
    expected[:4] = True
    np.testing.assert_array_equal(read_block(scene).masked, expected)
    assert sum(" masks " in note for note in diagnose_scene(scene)) == 2


@pytest.mark.parametrize(("fill", "dtype"), [(-9999, "i2"), (-32768, "i2"), (np.finfo("f4").min, "f4")])
def test_negative_fill_is_detected_without_nodata_tag(tmp_path, fill, dtype):
    pixels = np.where(LABELS == 3, fill, PIXELS.astype(dtype))
    path = write_raster(tmp_path / "a.tif", pixels)
    np.testing.assert_array_equal(read_block(find_single_scene(path), [1]).masked, LABELS == 3)
    (note,) = diagnose_scene(find_single_scene(path))
    assert f"{fill:.9g} in every band" in note
    np.testing.assert_array_equal(read_measurements(find_single_scene(path, nodata="none")), pixels)
