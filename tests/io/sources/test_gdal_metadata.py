import os

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray
from hypothesis import given
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint
from rasterio.windows import Window

import rsfeature
from rsfeature import RsfeatureError
from rsfeature.io.sources.array_source import open_array_scene
from rsfeature.io.sources.xarray_export import export_dataarray
from rsfeature.options import SceneOptions
from rsfeature.raster.inspection import read_pixel_sample
from tests.helpers import CRS, make_three_class_scene, read_raster, write_raster
from tests.scenes import find_single_scene, list_band_names, make_transform, read_block, read_measurements

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
LARGE_PIXELS = np.random.default_rng(0).integers(1, 9999, (3, 1030, 1050), np.uint16)
TILED = {"tiled": True, "blockxsize": 256, "blockysize": 256}
LAYOUTS = {
    "tiled.tif": TILED | {"interleave": "band"},
    "tiled_by_pixel.tif": TILED,
    "striped.tif": {"interleave": "band"},
    "striped_by_pixel.tif": {},
    "big_endian.tif": TILED | {"endianness": "big"},
    "deflate.tif": TILED | {"compress": "deflate", "zlevel": 1},
    "envi.bsq": {"driver": "ENVI"},
    "envi.bil": {"driver": "ENVI", "interleave": "bil"},
    "envi.dat": {"driver": "ENVI", "interleave": "bip"},
    "lossless.jp2": {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100},
    "erdas.img": {"driver": "HFA"},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_reads_correctly_and_fails_when_truncated(tmp_path, name):
    path = write_raster(tmp_path / name, LARGE_PIXELS, **LAYOUTS[name])
    scene = find_single_scene(tmp_path)
    with scene.open([2, 0]) as reader:
        for window in Window(0, 0, 1050, 1030), Window(250, 1000, 800, 30), Window(3, 5, 7, 11):
            block = reader(window)
            assert block.pixels.dtype == np.uint16
            np.testing.assert_array_equal(block.pixels, LARGE_PIXELS[[2, 0]][:, *window.toslices()])
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(RsfeatureError, match=name):
        read_block(scene)
    with pytest.raises(RsfeatureError, match=name):
        read_block(find_single_scene(path))


@pytest.mark.parametrize("name", ["striped.tif", "tiled.tif", "envi.bsq"])
def test_direct_io_rejects_file_missing_last_bytes(tmp_path, name):
    path = write_raster(tmp_path / name, LARGE_PIXELS, **LAYOUTS[name])
    os.truncate(path, path.stat().st_size - 2)
    with pytest.raises(RsfeatureError):
        read_block(find_single_scene(path))


@pytest.mark.parametrize(("name", "driver"), [("a.png", "PNG"), ("a.pix", "PCIDSK")])
def test_truncated_png_and_pcidsk_are_rejected(tmp_path, name, driver):
    pixels = LARGE_PIXELS[:, :200, :300].astype(np.uint8)
    path = write_raster(tmp_path / name, pixels, driver=driver)
    np.testing.assert_array_equal(read_block(find_single_scene(path)).pixels, pixels)
    os.truncate(path, path.stat().st_size * 4 // 5)
    with pytest.raises(RsfeatureError, match=name):
        read_block(find_single_scene(path))


def test_omitted_blocks_of_sparse_file_read_as_nodata(tmp_path):
    pixels = LARGE_PIXELS.copy()
    pixels[:, :512] = 7
    path = write_raster(tmp_path / "a.tif", pixels, nodata=7, sparse_ok=True, **TILED)
    np.testing.assert_array_equal(read_block(find_single_scene(path)).pixels, pixels)


@pytest.mark.parametrize(
    "properties", ["", '<SourceProperties RasterXSize="32" RasterYSize="32" DataType="UInt16"/>']
)
def test_vrt_with_missing_source_fails_on_every_read(tmp_path, properties):
    pixels, _ = make_three_class_scene()
    tiles = [
        write_raster(tmp_path / f"{name}.tif", pixels, tiled=True, blockxsize=16, blockysize=16)
        for name in "ab"
    ]
    sources = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">{tile.name}</SourceFilename>{properties}'
        '<SrcRect xOff="0" yOff="0" xSize="32" ySize="32"/>'
        f'<DstRect xOff="{32 * index}" yOff="0" xSize="32" ySize="32"/></SimpleSource>'
        for index, tile in enumerate(tiles)
    )
    mosaic = tmp_path / "mosaic.vrt"
    mosaic.write_text(
        '<VRTDataset rasterXSize="64" rasterYSize="32"><VRTRasterBand dataType="UInt16" band="1">'
        f"{sources}</VRTRasterBand></VRTDataset>"
    )
    scene = find_single_scene(mosaic)
    assert scene.tile_shape == (16, 16)
    assert set(scene.files) == set(map(str, [mosaic, *tiles]))
    fingerprint = scene.compute_fingerprint()
    tiles[1].unlink()
    assert scene.compute_fingerprint() != fingerprint
    with find_single_scene(mosaic).open([0]) as reader:
        for _ in range(2):
            with pytest.raises(RsfeatureError, match=r"b\.tif"):
                reader(Window(0, 0, 64, 32))


def test_envi_header_sets_names_wavelengths_bad_bands_and_scale(tmp_path):
    pixels, _ = make_three_class_scene()
    write_raster(tmp_path / "cube.raw", pixels, driver="ENVI", names=["a", "b", "c", "d"])
    (tmp_path / "cube.raw.aux.xml").unlink(missing_ok=True)
    with (tmp_path / "cube.hdr").open("a") as header:
        header.write(
            "wavelength = {0.45, 0.55, 1.4, 2.2}\nbbl = {1, 1, 0, 1.0}\nreflectance scale factor = 10000\n"
        )
    scene = find_single_scene(tmp_path / "cube.hdr")
    assert list_band_names(scene) == ["a", "b", "d"]
    assert [band.wavelength for band in scene.bands] == [450, 550, 1400, 2200]
    assert "band 3 (c)" in scene.notes[0]
    np.testing.assert_allclose(read_measurements(scene), pixels / 10000)


def test_netcdf_variables_become_bands(tmp_path, monkeypatch):
    pixels = make_three_class_scene()[0].astype("i2")
    path = tmp_path / "cube.nc"
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", pixels), path, driver="netCDF", FORMAT="NC")
    np.testing.assert_array_equal(read_measurements(find_single_scene(path)), pixels)
    monkeypatch.chdir(tmp_path)
    variable = find_single_scene("netcdf:cube.nc:Band2")
    monkeypatch.chdir("/")
    np.testing.assert_array_equal(read_measurements(variable), pixels[1:2])
    os.truncate(path, path.stat().st_size - 4000)
    with pytest.raises(RsfeatureError, match="truncated"):
        find_single_scene(path)


def test_ground_control_points_are_preserved(tmp_path):
    points = [
        GroundControlPoint(y, x, 500_000 + 30 * x, 4_000_000 - 30 * y) for y in (0, 32) for x in (0, 32)
    ]
    scene = find_single_scene(
        write_raster(tmp_path / "a.tif", make_three_class_scene()[0], transform=None, gcps=points)
    )
    grid, subset_grid = scene.grid, open_array_scene(export_dataarray(scene)[:, 5:, 3:], SceneOptions()).grid
    assert (subset_grid.has_transform, subset_grid.gcps[0].row, subset_grid.gcps[0].col) == (False, -5, -3)
    assert (grid.crs, grid.has_transform) == (CRS, False)
    assert [point.x for point in grid.gcps] == [point.x for point in points]


def test_complex_dtype_is_rejected(tmp_path):
    with pytest.raises(RsfeatureError, match="complex"):
        find_single_scene(write_raster(tmp_path / "a.tif", np.ones((2, 4, 4), np.complex64)))


@pytest.fixture(scope="module")
def mixed_resolution_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mixed")
    for band, size in ("B02", 10), ("B05", 20), ("B09", 60), ("B11", 25):
        write_raster(
            directory / f"{band}.tif",
            LARGE_PIXELS[0, : 600 // size, : 600 // size],
            transform=make_transform(size),
        )
    return directory


@given(st.sampled_from([None, 7, 12]), st.integers(0, 10), st.integers(0, 10), st.integers(1, 7))
def test_mixed_resolutions_resample_by_nearest_neighbour(
    mixed_resolution_directory, resolution, top, left, size
):
    scene = find_single_scene(mixed_resolution_directory, resolution=resolution)
    pixels = read_block(scene, window=Window(left, top, size, size)).pixels
    rows, columns = np.mgrid[top : top + size, left : left + size].reshape(2, -1)
    centres = list(zip(*rasterio.transform.xy(scene.grid.transform, rows, columns), strict=True))
    for plane, file in zip(pixels, scene.files, strict=True):
        with rasterio.open(file) as dataset:
            assert plane.ravel().tolist() == [value for (value,) in dataset.sample(centres)]


def test_pixel_sample_reads_little_of_dense_scene_and_finds_sparse_data(tmp_path):
    pixels = np.ones((2, 2048, 2048), np.uint8)
    profile = {"tiled": True, "blockxsize": 128, "blockysize": 128, "nodata": 0}
    for name, max_fraction in ("dense.tif", 0.03), ("sparse.tif", 1):
        scene, windows = find_single_scene(write_raster(tmp_path / name, pixels, **profile)), []
        with scene.open([0, 1]) as reader:
            sample = read_pixel_sample(
                scene, lambda window, requests=windows: requests.append(window) or reader(window)
            )
        assert sum(window.width * window.height for window in windows) <= max_fraction * 2048**2
        assert np.isfinite(sample).all(axis=1).sum() >= 100
        pixels[:] = 0
        pixels[:, 1900:1960, 30:90] = 1


def test_format_samples_match_gdal_values(data):
    files = [file for file in (data / "formats").glob("*/*") if file.suffix not in (".hdr", ".xml")]
    assert len(files) == 9
    for file in files:
        with rasterio.open(file) as dataset:
            locations = dataset.subdatasets or [file]
        expected = []
        for location in locations:
            with rasterio.open(location) as dataset:
                expected.extend(dataset.read())
        if file.name.startswith("L3B"):  # GDAL ignores its coordinates, and reverses its rows
            expected = xarray.load_dataset(file, mask_and_scale=False).to_dataarray()
        np.testing.assert_array_equal(read_block(find_single_scene(file)).pixels, expected)


def test_truncated_envi_source_of_nested_vrt_is_rejected(tmp_path):
    path = write_raster(tmp_path / "cube.dat", make_three_class_scene()[0], driver="ENVI")
    rasterio.shutil.copy(path, tmp_path / "inner.vrt", driver="VRT")
    (tmp_path / "outer.vrt").write_text((tmp_path / "inner.vrt").read_text().replace("cube.dat", "inner.vrt"))
    np.testing.assert_array_equal(
        read_measurements(find_single_scene(tmp_path / "outer.vrt")), make_three_class_scene()[0]
    )
    os.truncate(path, 7000)
    with pytest.raises(RsfeatureError, match=r"cube\.dat is truncated"):
        find_single_scene(tmp_path / "outer.vrt")


def test_envi_header_accepts_latin_1_wavelength_unit(tmp_path):
    path = write_raster(tmp_path / "cube.dat", make_three_class_scene()[0], driver="ENVI")
    with path.with_suffix(".hdr").open("a", encoding="latin-1") as header:
        header.write("wavelength units = µm\nwavelength = {0.48, 0.56, 0.66, 0.83}\n")
    assert [band.wavelength for band in find_single_scene(path).bands] == [480, 560, 660, 830]


@pytest.mark.parametrize(
    ("unit", "values", "expected"),
    [
        ("Micrometers", "0.5, 1, 2, 10", [500, 1000, 2000, 10000]),
        ("Wavenumber", "20000, 10000, 5000, 1000", [500, 1000, 2000, 10000]),
        ("Millimeters", "0.0005, 0.001, 0.002, 0.01", [500, 1000, 2000, 10000]),
        ("Unknown", "500, 1000, 2000, 10000", [500, 1000, 2000, 10000]),
        ("Index", "1, 2, 3, 4", [None] * 4),
    ],
)
def test_envi_keys_ignore_case_and_wavelength_units_apply(tmp_path, unit, values, expected):
    pixels, _ = make_three_class_scene()
    path = write_raster(tmp_path / "cube.dat", pixels, driver="ENVI")
    with path.with_suffix(".hdr").open("a") as header:
        header.write(f"Wavelength Units = {unit}\nWAVELENGTH = {{{values}}}\nBBL = {{1, 0, 1, 1}}\n")
        header.write("Reflectance Scale Factor = 10000\n")
    scene = find_single_scene(path)
    assert ([band.wavelength for band in scene.bands], scene.selected_bands) == (expected, (0, 2, 3))
    np.testing.assert_allclose(read_measurements(scene), pixels / 10000)


@pytest.mark.parametrize("layout", ["tiled.tif", "striped_by_pixel.tif", "deflate.tif"])
def test_float16_is_mapped_with_its_rounded_nodata(tmp_path, layout):
    pixels, labels = make_three_class_scene(768, 768)
    pixels = pixels.astype("f4") / 10000
    pixels[1, :6] = -9999  # stored as -10000
    path = write_raster(tmp_path / "a.tif", pixels, nodata=-9999, nbits=16, **LAYOUTS[layout])
    model = rsfeature.train(path, labels * (np.arange(768) < 40)[:, None], k=2)
    rsfeature.classify(model, path, tmp_path / "map.tif")
    expected = labels * (np.arange(768) >= 6)[:, None]
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif"), expected)
    np.testing.assert_array_equal(model.classify(path), expected)
