"""The same ground gets the same class at the same coordinates, however an array or a file stores it."""

import netCDF4
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

import rsfeature
from rsfeature import RsfeatureError
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, write_raster
from tests.scenes import find_single_scene, list_band_names, read_measurements

WAVELENGTHS = [0.48, 0.56, 0.66, 0.83]
CF_ATTRIBUTES = {dim: {"axis": dim.upper(), "standard_name": f"projection_{dim}_coordinate"} for dim in "yx"}


def make_cube(height, width):
    """Return a north-up (wavelength, y, x) DataArray with no symmetry, and its (y, x) class ids."""
    pixels, labels = make_three_class_scene(height, width)
    order = np.random.default_rng(0).permutation(height * width)
    pixels, labels = pixels.reshape(4, -1)[:, order], labels.ravel()[order]
    coords = {"y": 3_999_985.0 - 30 * np.arange(height), "x": 500_015.0 + 30 * np.arange(width)}
    cube = xr.DataArray(pixels.reshape(4, height, width), {"wavelength": WAVELENGTHS, **coords}, name="image")
    return cube.astype("i2"), xr.DataArray(labels.reshape(height, width), coords)


@pytest.fixture(scope="module")
def model():
    return rsfeature.train(*(array.values for array in make_cube(24, 24)), k=2)


def write_geotiff(path, cube):
    """Write `cube` in its own order of rows and columns, which the transform describes."""
    row_dim, column_dim = (dim for dim in cube.dims if dim != "wavelength")
    x_step, y_step = (float(cube[dim][1] - cube[dim][0]) for dim in "xy")
    left, top = float(cube.x[0]) - x_step / 2, float(cube.y[0]) - y_step / 2
    transform = Affine(x_step, 0, left, 0, y_step, top)
    transform = transform if row_dim == "y" else transform @ Affine.permutation()
    return write_raster(path, cube.transpose("wavelength", row_dim, column_dim).values, transform=transform)


@settings(max_examples=120)
@given(
    container=st.sampled_from(["GeoTIFF", "NetCDF", "NetCDF variables", "DataArray", "lazy", "Dataset"]),
    dims=st.permutations(["wavelength", "y", "x"]),
    steps=st.tuples(st.sampled_from([1, -1]), st.sampled_from([1, -1])),
    width=st.sampled_from([12, 17]),
    metadata=st.sampled_from(["none", "CF", "CRS", "stale transform"]),
    netcdf_format=st.sampled_from(["NETCDF4", "NETCDF3_CLASSIC"]),
)
def test_same_ground_gets_same_class_at_same_coordinates(
    tmp_path_factory, model, container, dims, steps, width, metadata, netcdf_format
):
    directory, (cube, labels) = tmp_path_factory.mktemp("orientation"), make_cube(12, width)
    if metadata == "CF":
        cube = cube.assign_coords({dim: cube[dim].assign_attrs(CF_ATTRIBUTES[dim]) for dim in "yx"})
    if metadata != "none":
        cube = cube.rio.write_crs(CRS)
    if metadata == "stale transform":
        cube = cube.rio.write_transform(TRANSFORM)
    cube = cube.isel(y=np.s_[:: steps[0]], x=np.s_[:: steps[1]]).transpose(*dims)
    dataset = cube.assign_coords(wavelength=list("abcd")).to_dataset("wavelength")
    if container in ("DataArray", "lazy", "Dataset"):
        scene = {"DataArray": cube, "lazy": cube.chunk(5), "Dataset": dataset}[container]
        classes = model.classify(scene).sel(y=labels.y, x=labels.x).transpose("y", "x")
        np.testing.assert_array_equal(classes, labels)
    elif container == "GeoTIFF":
        scene = write_geotiff(directory / "scene.tif", cube)
    else:
        scene = directory / "scene.nc"
        (cube if container == "NetCDF" else dataset).to_netcdf(scene, format=netcdf_format)
    rsfeature.classify(model, scene, directory / "map.tif")
    x, y = np.meshgrid(labels.x, labels.y)
    with rasterio.open(directory / "map.tif") as raster:
        columns, rows = ~raster.transform @ (x, y)
        np.testing.assert_allclose([columns % 1, rows % 1], 0.5)
        np.testing.assert_array_equal(raster.read(1)[rows.astype(int), columns.astype(int)], labels)
        assert metadata == "none" or raster.crs == CRS


@pytest.mark.parametrize(
    "dims", [("wavelength", "y", "x"), ("wavelength", "x", "y"), ("y", "x", "wavelength")]
)
def test_netcdf_trains_with_its_wavelengths_in_any_order(tmp_path, dims):
    cube, labels = make_cube(20, 20)
    cube["wavelength"].attrs["units"] = "um"
    cube.transpose(*dims).isel(y=np.s_[::-1]).to_netcdf(tmp_path / "cube.nc")
    model = rsfeature.train(tmp_path / "cube.nc", write_raster(tmp_path / "labels.tif", labels.values), k=2)
    assert [band.wavelength for band in model.bands] == [480, 560, 660, 830]
    assert model.validation.error == 0


def test_netcdf_group_with_packing_band_names_and_degrees(tmp_path):
    cube = make_cube(8, 9)[0].rename(wavelength="band", y="latitude", x="longitude")
    coords = {
        "band": ["B02", "B03", "B04", "B08"],
        "latitude": 50 - np.arange(8) / 8,
        "longitude": np.arange(9) / 4,
    }
    cube = (cube.assign_coords(coords) / 4).where(cube.values != cube.values[0, 0, 0]).expand_dims("time")
    encoding = {"image": {"dtype": "int16", "scale_factor": 0.25, "_FillValue": -1, "zlib": True}}
    cube.transpose("longitude", "band", "time", "latitude").to_netcdf(
        tmp_path / "a.nc", group="g", encoding=encoding
    )
    scene = find_single_scene(tmp_path / "a.nc")
    assert (scene.grid.transform, scene.grid.crs) == (
        Affine(0.25, 0, -0.125, 0, -0.125, 50.0625),
        "EPSG:4326",
    )
    assert list_band_names(scene) == coords["band"]
    np.testing.assert_array_equal(read_measurements(scene, [3, 0]), cube[0, [3, 0]])


def test_netcdf_without_coordinates_keeps_its_row_order(tmp_path):
    cube, _ = make_cube(8, 9)
    cube.drop_vars(["y", "x"]).to_netcdf(tmp_path / "a.nc")
    np.testing.assert_array_equal(read_measurements(find_single_scene(tmp_path / "a.nc")), cube)


def test_netcdf_with_uneven_coordinates_is_refused(tmp_path):
    make_cube(8, 9)[0].to_netcdf(tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        file["x"][4:] += 100
    with pytest.raises(RsfeatureError, match="'x' is not evenly spaced"):
        find_single_scene(tmp_path / "a.nc")


@pytest.mark.parametrize("shift", [15, 0], ids=["top left", "centre"])
@pytest.mark.parametrize("chunks", [None, 7])
def test_stackstac_array_has_grid_of_its_attributes(tmp_path, model, shift, chunks):
    cube, labels = make_cube(12, 17)
    cube = cube.rename(wavelength="band").assign_coords(
        band=list("abcd"), y=cube.y + shift, x=cube.x - shift, epsg=32617
    )
    cube = cube.assign_attrs(crs="epsg:32617", transform=TRANSFORM, resolution=30)[:, 2:, 3:]
    cube = cube.chunk(chunks) if chunks else cube
    model.classify(cube).rio.to_raster(tmp_path / "array.tif")
    rsfeature.classify(model, cube, tmp_path / "file.tif")
    for name in "array.tif", "file.tif":
        classes = rioxarray.open_rasterio(tmp_path / name)
        assert (classes.rio.crs, classes.rio.transform()) == (CRS, TRANSFORM @ Affine.translation(3, 2))
        np.testing.assert_array_equal(classes[0], labels[2:, 3:])
    assert cube.attrs["transform"] == TRANSFORM
