import numpy as np
import pytest
import rasterio
import rioxarray
import xarray
from hypothesis import given
from hypothesis import strategies as st
from rasterio.warp import Resampling, reproject
from rasterio.windows import Window

import rsfeature
from rsfeature import RsfeatureError
from rsfeature.raster import resampling
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, read_raster, write_raster
from tests.scenes import find_single_scene, make_transform, read_block, read_measurements

PIXELS = np.random.default_rng(0).integers(1000, 4000, (3, 60, 72), np.uint16)


def warp_with_gdal(pixels, grid, method):
    output = np.full((len(pixels), *grid.shape), np.nan)
    grids = {"src_crs": CRS, "src_transform": TRANSFORM, "dst_crs": grid.crs, "dst_transform": grid.transform}
    return reproject(
        pixels.astype(float), output, resampling=method, dst_nodata=np.nan, tolerance=0, **grids
    )[0]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("scene") / "a.tif", PIXELS)


@pytest.mark.parametrize("resolution", [45, 60, 90, 360])
def test_coarser_resolution_equals_gdal_average(path, resolution):
    scene = find_single_scene(path, resolution=resolution)
    expected = warp_with_gdal(PIXELS, scene.grid, Resampling.average)
    np.testing.assert_allclose(read_measurements(scene), expected, rtol=1e-6)
    np.testing.assert_allclose(rsfeature.open_scene(path, resolution=resolution), expected, rtol=1e-6)


def test_georeferenced_array_is_resampled_like_its_file(tmp_path, model_file):
    model, (pixels, _) = rsfeature.load_model(model_file), make_three_class_scene(noise=600)
    path, options = write_raster(tmp_path / "a.tif", pixels), {"crs": 32618, "resolution": 70}
    expected = model.classify(path, **options)
    xarray.testing.assert_equal(model.classify(rioxarray.open_rasterio(path), **options), expected)
    with pytest.raises(RsfeatureError, match="has no pixel size"):
        model.classify(pixels, resolution=70)


def test_means_exclude_nodata_fill_and_masked_pixels(tmp_path, model_file):
    pixels, _ = make_three_class_scene(12, 12)
    is_masked, expected = np.zeros((12, 12), "u1"), pixels.astype(float)
    is_masked[:4, :5] = 1
    pixels[:, 7:, 10:] = 65535
    pixels[2, 6:8, :4] = 7
    expected[(pixels == 7) | (pixels == 65535) | (is_masked == 1)] = np.nan
    boxes = np.ma.masked_invalid(expected.reshape(4, 4, 3, 4, 3))
    expected = np.where(boxes.count(axis=(2, 4)) >= 5, boxes.mean(axis=(2, 4)), np.nan)
    path, mask = (
        write_raster(tmp_path / "a.tif", pixels, nodata=7),
        write_raster(tmp_path / "m.tif", is_masked),
    )
    model = rsfeature.load_model(model_file)
    reduced = model.reduce(path, mask=mask, resolution=90, force=True)
    np.testing.assert_allclose(reduced, model.reduce(expected, force=True), atol=1e-3)
    assert 0 < np.isnan(reduced[0]).sum() < 8


def test_quality_band_is_not_averaged(tmp_path):
    scl = np.random.default_rng(0).choice(np.array([4, 6], "u2"), (1, 60, 72))
    path = write_raster(tmp_path / "a.tif", np.concatenate([PIXELS, scl]), names=["B02", "B03", "B04", "SCL"])
    np.testing.assert_array_equal(
        read_block(find_single_scene(path, resolution=90)).pixels[3], scl[0, 1::3, 1::3]
    )


def test_coarse_training_matches_training_on_block_means(tmp_path):
    pixels, labels = make_three_class_scene(90, 90, noise=400)
    fine = write_raster(tmp_path / "fine.tif", pixels)
    means = write_raster(
        tmp_path / "means.tif", pixels.reshape(4, 30, 3, 30, 3).mean((2, 4)), transform=make_transform(90)
    )
    labels = write_raster(tmp_path / "labels.tif", labels)
    models = rsfeature.train(fine, labels, resolution=90, k=2), rsfeature.train(means, labels, k=2)
    np.testing.assert_allclose(*(model.statistics.covariances for model in models), rtol=1e-4)


@pytest.mark.parametrize(
    ("crs", "resolution"), [("EPSG:32618", None), ("EPSG:4326", 0.0002), ("EPSG:3857", 20)]
)
def test_other_crs_equals_gdal_nearest_neighbour(path, crs, resolution):
    scene = find_single_scene(path, crs=crs, resolution=resolution)
    size, _, left, _, _, top = scene.grid.transform[:6]
    assert (scene.grid.crs, size) == (crs, resolution or 30)
    np.testing.assert_allclose(
        [left / size, top / size], np.round([left / size, top / size]), atol=1e-6, rtol=0
    )
    values, expected = read_measurements(scene), warp_with_gdal(PIXELS, scene.grid, Resampling.nearest)
    assert np.isclose(values, expected, equal_nan=True).mean() > 0.998  # the rest are on a pixel edge


@given(
    st.sampled_from([(None, 70), ("EPSG:32618", 30), ("EPSG:32618", 75)]),
    st.integers(0, 12),
    st.integers(1, 12),
)
def test_result_depends_on_no_window_or_read_limit(path, options, start, size):
    scene = find_single_scene(path, crs=options[0], resolution=options[1])
    expected = read_measurements(scene)[:, start : start + size, 3 : 3 + size]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resampling, "_MAX_SOURCE_VALUES", 200)
        np.testing.assert_array_equal(read_measurements(scene, window=Window(3, start, size, size)), expected)


def test_batch_across_utm_zones_has_one_grid_and_mosaic(tmp_path, model_file):
    pixels, labels = make_three_class_scene(60, 60)
    corners = {"EPSG:32617": (767_980, 3_988_100), "EPSG:32618": (229_600, 3_988_100)}  # either side of 78° W
    for crs, corner in corners.items():
        write_raster(
            tmp_path / "in" / f"{crs[5:]}.tif", pixels, crs=crs, transform=make_transform(30, *corner)
        )
    rsfeature.classify(model_file, tmp_path / "in", tmp_path / "out", crs="EPSG:32617", resolution=20)
    (mosaic,) = (tmp_path / "out").glob("*.vrt")
    with rasterio.open(mosaic) as raster:
        assert (raster.crs, raster.res) == ("EPSG:32617", (20, 20))
        for crs, (left, top) in corners.items():
            x, y = rasterio.warp.transform(
                crs, raster.crs, left + 30 * np.array([10, 30, 50]), [top - 900] * 3
            )
            assert [value for (value,) in raster.sample(zip(x, y, strict=True))] == labels[0, 10::20].tolist()
    with pytest.raises(RsfeatureError, match="overwrite"):
        rsfeature.classify(model_file, tmp_path / "in", tmp_path / "out", crs="EPSG:32618", resolution=20)


def test_scene_across_antimeridian_gets_compact_geographic_grid(tmp_path, model_file):
    pixels, labels = make_three_class_scene(60, 60)
    path = write_raster(
        tmp_path / "a.tif", pixels, crs="EPSG:32760", transform=make_transform(30, 818_900, 8_140_000)
    )
    rsfeature.classify(model_file, path, tmp_path / "map.tif", crs="EPSG:4326")
    with rasterio.open(tmp_path / "map.tif") as raster:
        assert 179.9 < raster.bounds.left < 180 < raster.bounds.right < 180.1
    assert set(read_raster(tmp_path / "map.tif")[30]) - {0} == set(labels[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"crs": "EPSG:99999999"}, "is invalid"), ({"crs": "EPSG:4326", "resolution": 30}, "out of range")],
)
def test_invalid_crs_or_resolution_is_refused(path, options, message):
    with pytest.raises(RsfeatureError, match=message):
        find_single_scene(path, **options)
