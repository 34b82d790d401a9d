import pickle

import dask
import numpy as np
import pytest
import rioxarray
import xarray as xr
from affine import Affine

from rsfeature import RsfeatureError
from rsfeature.io.sources.array_source import build_chunk_reader, open_array_scene
from rsfeature.io.sources.xarray_export import export_dataarray
from rsfeature.io.sources.xarray_import import normalize_dataarray
from rsfeature.options import SceneOptions
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, write_raster
from tests.scenes import (
    find_single_scene,
    list_band_names,
    read_block,
    read_measurements,
    write_landsat_product,
    write_sentinel_product,
)

PIXELS, TRUTH = make_three_class_scene()
BAND_NAMES = ["B02", "B03", "B04", "B08"]


def open_array(array, **options):
    return open_array_scene(array, SceneOptions(**options))


def raise_on_compute(*_, **__):
    raise AssertionError("a lazy array was computed")


@pytest.fixture(scope="module", params=["fill", "tagged", "rotated", "alpha", "landsat", "sentinel", "stack"])
def scene(request, tmp_path_factory):
    directory, pixels = tmp_path_factory.mktemp("scene"), PIXELS.copy()
    pixels[:, :, :3] = pixels[1:3, 9] = 0
    match request.param:
        case "fill":
            write_raster(directory / "a.tif", pixels)
        case "tagged":
            write_raster(
                directory / "a.tif", pixels, names=BAND_NAMES, nodata=0, scales=[1, 2, 3, 4], offsets=[-9] * 4
            )
        case "rotated":
            write_raster(directory / "a.tif", pixels, transform=Affine(24, 18, 500_000, 18, -24, 4_000_000))
        case "alpha":
            write_raster(directory / "a.tif", np.stack([*pixels[:3] // 20, 255 * (TRUTH > 1)]).astype("u1"))
        case "landsat":
            write_landsat_product(directory)
        case "sentinel":
            write_sentinel_product(directory)
        case "stack":
            write_raster(directory / "20200101.tif", pixels, names=BAND_NAMES)
            write_raster(directory / "20200201.tif", PIXELS, names=BAND_NAMES, nodata=7)
    return find_single_scene(directory, stack=True)


def test_exported_dataarray_round_trips(scene):
    with dask.config.set(scheduler=raise_on_compute):
        array = export_dataarray(scene)
        chunk_reader = pickle.loads(
            pickle.dumps(build_chunk_reader(normalize_dataarray(array), SceneOptions()))
        )
    assert array.dims == ("band", "y", "x")
    assert (array.rio.crs, array.rio.transform()) == (CRS, scene.grid.transform)
    np.testing.assert_array_equal(array, read_block(scene).pixels)
    # In a stack, a mask applies only to the bands of its date.
    expected = np.concatenate([read_measurements(scene, [index]) for index in range(len(scene.bands))])
    for imported in open_array(array), open_array(array.compute().transpose("x", "band", "y")):
        assert (imported.bands, imported.selected_bands) == (scene.bands, scene.selected_bands)
        assert imported.grid == scene.grid
        np.testing.assert_array_equal(read_measurements(imported), expected)
    assert chunk_reader.bands == scene.bands
    block = chunk_reader.read_block(normalize_dataarray(array).values[:, 2:12, 1:9], [2, 0], origin=(2, 1))
    np.testing.assert_array_equal(
        block.compute_measurements(np.arange(80)).T,
        expected[[2, 0], 2:12, 1:9].reshape(2, 80),
    )


def test_sliced_dataarray_keeps_bands_masks_and_georeferencing(scene):
    subset = open_array(export_dataarray(scene).isel(band=[2, 1], y=slice(3, 30), x=slice(1, None)))
    assert subset.bands == (scene.bands[2], scene.bands[1])
    a, b, c, d, e, f = scene.grid.transform[:6]
    assert subset.grid.transform.almost_equals(Affine(a, b, c + a + 3 * b, d, e, f + d + 3 * e))
    np.testing.assert_array_equal(read_measurements(subset), read_measurements(scene)[[2, 1], 3:30, 1:])


def test_rioxarray_writes_exported_dataarray(tmp_path):
    scene = find_single_scene(
        write_raster(tmp_path / "a.tif", PIXELS, nodata=PIXELS[0, 0, 0], scales=[0.5] * 4)
    )
    export_dataarray(scene).rio.to_raster(tmp_path / "b.tif")
    np.testing.assert_array_equal(
        read_measurements(find_single_scene(tmp_path / "b.tif")), read_measurements(scene)
    )


@pytest.mark.parametrize(
    "open_options",
    [{}, {"chunks": 9}, {"masked": True}, {"mask_and_scale": True}, {"band_as_variable": True}],
)
def test_rioxarray_array_matches_file_scene(tmp_path, open_options):
    profile = {"names": BAND_NAMES, "nodata": PIXELS[0, 0, 0], "scales": [0.5] * 4, "offsets": [-3] * 4}
    file_scene = find_single_scene(write_raster(tmp_path / "a.tif", PIXELS, **profile))
    array = rioxarray.open_rasterio(tmp_path / "a.tif", **open_options)
    assert (open_array(array).bands, open_array(array).grid) == (file_scene.bands, file_scene.grid)
    np.testing.assert_array_equal(read_measurements(open_array(array)), read_measurements(file_scene))
    if "band" in array.dims:
        subset = open_array(array.sel(band=[4, 1])[:, ::-1, ::2])
        assert list_band_names(subset) == ["B08", "B02"]
        assert subset.grid.transform == Affine(60, 0, 499_985, 0, 30, 3_999_040)


def test_dataset_variables_become_bands_and_mask():
    variables = {
        name: (("time", "y", "x"), plane[None], {"nodata": 0})
        for name, plane in zip(BAND_NAMES, PIXELS, strict=True)
    }
    variables["SCL"] = ("time", "y", "x"), np.where(TRUTH == 2, 9, 4).astype("u1")[None]
    dataset = xr.Dataset(variables).rio.write_crs(CRS).rio.write_transform(TRANSFORM)
    scene = open_array(dataset)
    assert (list_band_names(scene), scene.grid.transform, scene.grid.crs) == (BAND_NAMES, TRANSFORM, CRS)
    np.testing.assert_array_equal(read_block(scene).masked, TRUTH == 2)
    series = xr.concat([dataset, dataset], "time", data_vars="all").chunk()
    with dask.config.set(scheduler=raise_on_compute):
        cube = normalize_dataarray(series)
        chunk_reader = build_chunk_reader(cube, SceneOptions())
    assert cube.dims == ("time", "band", "y", "x")
    np.testing.assert_array_equal(chunk_reader.read_block(cube.values[1], [0]).masked, TRUTH == 2)
    with pytest.raises(RsfeatureError, match="extra dimension 'time'"):
        open_array(series)


def test_alternative_dimension_names_are_recognised():
    coords = {"wavelength": [0.45, 0.55, 0.65, 0.85], "lat": 50 - np.arange(32) / 8, "lon": np.arange(32) / 4}
    scene = open_array(
        xr.DataArray(PIXELS.transpose(2, 1, 0), coords, ("lon", "lat", "wavelength")), bands="500-700nm"
    )
    assert scene.selected_bands == (1, 2)
    assert scene.grid.transform == Affine(0.25, 0, -0.125, 0, -0.125, 50.0625)
    np.testing.assert_array_equal(read_measurements(scene), PIXELS)


@pytest.mark.parametrize("dtype", ["bool", "float16", ">u2", "int64"])
def test_ndarray_is_converted_to_kernel_dtype(dtype):
    pixels = read_block(open_array(PIXELS.astype(dtype))).pixels
    assert pixels.dtype.isnative
    assert pixels.dtype.name in ("uint8", "float32", "uint16", "int64")
    np.testing.assert_array_equal(pixels, PIXELS.astype(dtype))


def test_ndarray_is_read_without_copy_and_with_its_mask():
    assert np.shares_memory(read_block(open_array(PIXELS)).pixels, PIXELS)
    np.testing.assert_array_equal(
        np.isnan(read_measurements(open_array(np.ma.masked_greater(PIXELS, 3000)))), PIXELS > 3000
    )


@pytest.mark.parametrize("array", [PIXELS[0, 0], PIXELS[:, :0], PIXELS.astype(complex), PIXELS.astype(str)])
def test_invalid_array_shape_or_dtype_is_rejected(array):
    with pytest.raises(RsfeatureError):
        open_array(array)
