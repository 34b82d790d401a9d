from dataclasses import replace

import numpy as np
import pytest
import rioxarray
from hypothesis import given
from hypothesis import strategies as st

import rsfeature
from rsfeature.io.sources.array_source import open_array_scene
from rsfeature.options import SceneOptions
from rsfeature.raster.fill import DataRange
from tests.helpers import make_three_class_scene, read_raster, write_raster
from tests.scenes import read_block

PIXELS, LABELS = make_three_class_scene(48, 48, 5)
IS_FILL = np.zeros((48, 48), bool)
IS_FILL[:5] = IS_FILL[20:27, 14:19] = True  # a border, and a region that reaches no edge


@pytest.fixture(scope="module")
def model():
    return rsfeature.train(PIXELS, LABELS, k=2)


def get_pixel_counts(model):
    return [map_class.pixels for map_class in model.classes]


@pytest.mark.parametrize(
    ("value", "dtype", "nodata"),
    [
        (65535, "u2", None), (65535, "u2", 0), (0, "u2", 65535), (12345, "u2", None), (1, "u2", 0),
        (32767, "i2", -9999), (-1, "i2", None), (-999, "f4", np.nan), (9.96921e36, "f4", None),
    ],
)  # fmt: skip
def test_region_of_one_far_value_is_nodata_in_training_and_map(tmp_path, value, dtype, nodata):
    path = write_raster(tmp_path / "a.tif", np.where(IS_FILL, value, PIXELS.astype(dtype)), nodata=nodata)
    model = rsfeature.train(path, LABELS, k=2)
    assert get_pixel_counts(model) == np.bincount(LABELS[~IS_FILL])[1:].tolist()
    (result,) = rsfeature.classify(model, path, tmp_path / "map.tif")
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif"), LABELS * ~IS_FILL)
    for notes in model.notes, result.notes:
        assert f"{np.array(value, dtype).item():.9g} in every band are treated as nodata" in " ".join(notes)


def test_nodata_none_keeps_fill(tmp_path, model):
    path = write_raster(tmp_path / "a.tif", np.where(IS_FILL, 65535, PIXELS))
    assert model.classify(path, nodata="none", force=True).values.all()
    assert model.classify(rsfeature.open_scene(path, nodata="none"), force=True).values.all()


@given(
    st.sampled_from(["file", "ndarray", "lazy", "open_scene"]), st.integers(7, 48), st.integers(6000, 65535)
)
def test_fill_is_same_for_any_container_and_block_size(tmp_path_factory, model, container, size, value):
    directory, pixels = tmp_path_factory.mktemp("fill"), np.where(IS_FILL, value, PIXELS)
    path = write_raster(directory / "a.tif", pixels, nodata=0)
    if container == "file":
        rsfeature.classify(model, path, directory / "map.tif", block_size=size)
        classes = read_raster(directory / "map.tif")
    elif container == "ndarray":
        classes = model.classify(pixels, block_size=size)
    else:
        array = rioxarray.open_rasterio(path) if container == "lazy" else rsfeature.open_scene(path)
        classes = model.classify(array.chunk(size))
    np.testing.assert_array_equal(classes, LABELS * ~IS_FILL)


def test_fill_on_one_date_of_stack_is_nodata(tmp_path):
    write_raster(tmp_path / "a.tif", PIXELS)
    write_raster(tmp_path / "b.tif", np.where(IS_FILL, 20000, PIXELS[::-1]))
    model = rsfeature.train(tmp_path, LABELS, stack=True, k=2)
    np.testing.assert_array_equal(model.classify(tmp_path, stack=True), LABELS * ~IS_FILL)


def test_pixel_that_is_far_in_only_some_bands_is_data(model):
    pixels = PIXELS.copy()
    pixels[:4, :2] = 65535
    assert model.classify(pixels, force=True).all()


@pytest.mark.parametrize("spectrum", [[2500] * 5, [9000, 9000, 9000, 9000, 50]])
def test_constant_class_is_data_unless_it_is_one_far_value(spectrum):
    pixels = np.where(LABELS == 2, np.array(spectrum, "u2")[:, None, None], PIXELS)
    np.testing.assert_array_equal(rsfeature.train(pixels, LABELS, k=2).classify(pixels), LABELS)


def make_8_bit_scene(brightest_mean):
    means = np.array([[40, 70, 50], [90, 80, 60], [brightest_mean] * 3]).T
    noise = np.random.default_rng(0).normal(0, 5, (3, 48, 48))
    return (means[:, LABELS - 1] + noise).round().clip(1, 255).astype("u1")


def test_saturated_pixels_of_bright_class_are_data():
    pixels = make_8_bit_scene(255)
    assert (pixels == 255).all(axis=0).sum() > 50
    model = rsfeature.train(pixels, LABELS, k=2)
    assert get_pixel_counts(model) == [768] * 3
    assert (model.classify(pixels)[LABELS == 3] == 3).all()


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_white_far_from_8_bit_data_is_fill_but_grey_is_data(dtype):
    pixels = np.where(IS_FILL, 255, make_8_bit_scene(130)).astype(dtype)
    model = rsfeature.train(pixels, LABELS, k=2)
    pixels[:, 40] = 220
    np.testing.assert_array_equal(model.classify(pixels) == 0, IS_FILL)


def test_single_band_loses_only_conventional_values():
    pixels = np.where(IS_FILL, 65535, PIXELS[:1])
    model = rsfeature.train(pixels, LABELS)
    pixels[0, 40] = 20000
    np.testing.assert_array_equal(model.classify(pixels, force=True) == 0, IS_FILL)


def test_white_corner_close_to_data_gets_note_with_working_option(tmp_path):
    pixels = make_8_bit_scene(240)
    model, path = (
        rsfeature.train(pixels, LABELS, k=2),
        write_raster(tmp_path / "a.tif", np.where(IS_FILL, 255, pixels)),
    )
    (result,) = rsfeature.classify(model, path, tmp_path / "map.tif")
    assert result.notes[-1].endswith("pass `--nodata 255`.")
    assert not model.classify(path, nodata=255).values[IS_FILL].any()


def test_version_1_model_keeps_zeros_beside_declared_nodata(tmp_path, model):
    pixels = np.where(IS_FILL, 0, PIXELS)
    pixels[:, 40] = 65535
    classes = replace(model, product_units=False).classify(
        write_raster(tmp_path / "a.tif", pixels, nodata=7), force=True
    )
    assert np.unique(np.nonzero(classes.values == 0)[0]).tolist() == [40]


@given(
    st.lists(st.sampled_from([0, 20, 700, 2500, 4600, 9999, 12345]), min_size=1, max_size=3),
    st.sampled_from([0.01, 0.3, 1]),
    st.sampled_from(["u2", "f4", "i8"]),
    st.sampled_from([[0, 1, 2, 3, 4], [3], [4, 1]]),
)
def test_detection_follows_documented_rule_for_any_density(values, share, dtype, bands):
    rng = np.random.default_rng(0)
    pixels = np.where(rng.random((48, 48)) < share, rng.choice(values, (48, 48)), PIXELS).astype(dtype)
    pixels[2, :3] += 1
    data_range = DataRange.from_limits(np.array([400, 1000, 1000]), np.array([3000, 3000, 4000]))
    block = read_block(open_array_scene(pixels, SceneOptions()).with_data_range(data_range), bands)
    expected = (pixels == pixels[0]).all(axis=0) & ((pixels[0] < 100) | (pixels[0] > 4900))
    np.testing.assert_array_equal(block.find_missing_values()[0], expected)
