"""Edge cases of nodata, radiometry and band matching, tested through the command line."""

import numpy as np
import pytest
import rasterio
import rioxarray

import rsfeature
from tests.helpers import make_three_class_scene, read_raster, write_raster
from tests.scenes import (
    CLEAR,
    CLOUD,
    LANDSAT_7,
    LANDSAT_8,
    make_transform,
    write_landsat_product,
    write_sentinel_product,
)

PIXELS, TRUTH = make_three_class_scene()
BORDER = np.arange(32)[:, None].repeat(32, axis=1) < 4
BAND_NAMES = ["B08", "B8A", "B11", "B12"]


class SceneCommandRunner:
    """Writes scenes to `directory`, trains on the labels `TRUTH`, and classifies."""

    def __init__(self, cli, directory):
        self.cli, self.directory = cli, directory
        self.model, self.output = directory / "model.json", directory / "map.tif"
        self.labels = write_raster(directory / "labels.tif", TRUTH)

    def write_file(self, name, pixels=PIXELS, **profile):
        return write_raster(self.directory / name, pixels, **profile)

    def train_model(self, *scene):
        options = "-k", 2, "--method", "lda", "--overwrite"
        return self.cli.run_json("train", *scene, "--labels", self.labels, *options, "-o", self.model)

    def classify_scene(self, *scene):
        """Classify `scene` and return the class map, with 0 for nodata."""
        self.stderr = self.cli("classify", self.model, *scene, "-o", self.output, "--overwrite").stderr
        with rasterio.open(self.output) as dataset:
            return dataset.read(1, masked=True).filled(0)

    def get_classify_error(self, *scene):
        return self.cli.run_refused("classify", self.model, *scene, "-o", self.directory / "rejected.tif")

    def assert_excluded(self, excluded, *scene):
        """Assert that the `excluded` pixels are absent from the class statistics and the class map."""
        payload = self.train_model(*scene)
        pixel_counts = [map_class["pixels"] for map_class in payload["classes"]]
        assert pixel_counts == np.bincount(TRUTH[~excluded])[1:].tolist()
        np.testing.assert_array_equal(self.classify_scene(*scene), TRUTH * ~excluded)
        return payload


@pytest.fixture
def runner(cli, tmp_path):
    return SceneCommandRunner(cli, tmp_path)


def list_used_bands(payload):
    return np.flatnonzero(np.any(payload["matrix"], axis=0)).tolist()


@pytest.mark.parametrize(
    ("dtype", "fill", "nodata"),
    [
        ("uint16", 0, 0),
        ("int16", -9999, -9999),
        ("float32", np.nan, np.nan),
        ("float32", np.nan, None),
        ("float32", np.inf, None),
        ("float32", -3.4e38, -3.4e38),
    ],
)
def test_nodata_border_is_excluded(runner, dtype, fill, nodata):
    scene = runner.write_file("a.tif", np.where(BORDER, fill, PIXELS.astype(dtype)), nodata=nodata)
    runner.assert_excluded(BORDER, scene)


@pytest.mark.parametrize("internal", [True, False])
def test_gdal_mask_band_is_excluded(runner, internal):
    scene = runner.write_file("a.tif")
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), rasterio.open(scene, "r+") as dataset:
        dataset.write_mask(~BORDER)
    runner.assert_excluded(BORDER, scene)


def test_per_band_dtype_and_nodata_are_applied(runner):
    bands = ""
    for index, (dtype, gdal_type, fill) in enumerate(
        [("u2", "UInt16", 65535), ("f4", "Float32", -1e30), ("i2", "Int16", -9), ("i4", "Int32", 5)]
    ):
        plane = PIXELS[index].astype(dtype)
        plane[index] = fill
        file = runner.write_file(f"{index}.tif", plane)
        bands += (
            f'<VRTRasterBand dataType="{gdal_type}" band="{index + 1}"><NoDataValue>{fill}</NoDataValue>'
            f"<SimpleSource><SourceFilename>{file}</SourceFilename></SimpleSource></VRTRasterBand>"
        )
    georeferencing = "<SRS>EPSG:32617</SRS><GeoTransform>500000, 30, 0, 4000000, 0, -30</GeoTransform>"
    (runner.directory / "a.vrt").write_text(
        f'<VRTDataset rasterXSize="32" rasterYSize="32">{georeferencing}{bands}</VRTDataset>'
    )
    runner.assert_excluded(BORDER, runner.directory / "a.vrt")


def test_untagged_zero_border_is_excluded(runner, cli):
    scene = runner.write_file("a.tif", PIXELS * ~BORDER)
    runner.assert_excluded(BORDER, scene)
    assert "0 in every band" in runner.stderr
    result = cli("train", scene, "--labels", runner.labels, "-o", runner.directory / "m.json")
    assert "0 in every band" in result.output
    assert runner.classify_scene(scene, "--nodata", "none").all()
    assert runner.classify_scene(scene, "--nodata", 65535).all()


def test_files_and_arrays_exclude_same_zeros_with_single_band_model(runner):
    pixels = PIXELS * ~BORDER
    model = rsfeature.train(runner.write_file("a.tif", pixels), runner.labels, k=1, method="select")
    model.save(runner.model)
    pixels[model.matrix.any(axis=0), 9] = 0
    path = runner.write_file("a.tif", pixels)
    expected = runner.classify_scene(path)
    np.testing.assert_array_equal(expected == 0, BORDER)
    for array in pixels, rsfeature.open_scene(path), rioxarray.open_rasterio(path, chunks=7):
        np.testing.assert_array_equal(model.classify(array), expected)


def test_nodata_in_one_band_excludes_pixel_only_if_band_is_used(runner):
    pixels = PIXELS.copy()
    pixels[2, 5, 5] = 9
    runner.assert_excluded(pixels[2] == 9, runner.write_file("a.tif", pixels, nodata=9))
    runner.train_model(runner.directory / "a.tif", "--exclude-bands", 3)
    np.testing.assert_array_equal(runner.classify_scene(runner.directory / "a.tif"), TRUTH)


def test_bad_band_list_excludes_band(runner):
    scene = runner.write_file("a.bsq", driver="ENVI")
    scene.with_suffix(".bsq.aux.xml").unlink(missing_ok=True)
    with scene.with_suffix(".hdr").open("a") as header:
        header.write("bbl = {1, 0, 1, 1}\n")
    assert list_used_bands(runner.train_model(scene)) == [0, 2, 3]
    np.testing.assert_array_equal(runner.classify_scene(runner.write_file("b.tif")), TRUTH)


def test_alpha_band_is_used_as_mask(runner):
    scene = runner.write_file("a.tif", np.concatenate([PIXELS, 65535 * ~BORDER[None]]).astype("u2"))
    with rasterio.open(scene, "r+") as dataset:
        dataset.colorinterp = [*dataset.colorinterp[:4], rasterio.enums.ColorInterp.alpha]
    assert list_used_bands(runner.assert_excluded(BORDER, scene)) == [0, 1, 2, 3]
    np.testing.assert_array_equal(runner.classify_scene(runner.write_file("no_alpha.tif")), TRUTH)


def test_declared_offset_is_applied_and_can_be_overridden(runner):
    runner.train_model(runner.write_file("a.tif"))
    scene = runner.write_file("b.tif", PIXELS + 1000, offsets=[-1000] * 4)
    np.testing.assert_array_equal(runner.classify_scene(scene), TRUTH)
    corrected = runner.write_file("c.tif", offsets=[-1000] * 4)
    assert "--offset" in runner.get_classify_error(corrected)
    np.testing.assert_array_equal(runner.classify_scene(corrected, "--offset", 0), TRUTH)


def test_reflectance_model_rejects_unscaled_digital_numbers(runner):
    runner.train_model(runner.write_file("a.tif", (PIXELS / 10000).astype("f4")))
    digital_numbers = runner.write_file("b.tif")
    assert all(
        word in runner.get_classify_error(digital_numbers)
        for word in ("unlike the training data", "--scale", "--offset", "--force")
    )
    np.testing.assert_array_equal(runner.classify_scene(digital_numbers, "--scale", 0.0001), TRUTH)
    assert runner.classify_scene(digital_numbers, "--force").all()


def test_cloudy_dark_uniform_and_empty_scenes_are_classified(runner):
    runner.train_model(runner.write_file("a.tif"))
    noise = PIXELS % 50
    for pixels in np.where(TRUTH > 1, 9000 + noise, PIXELS), 9000 + noise, 100 + noise, PIXELS[:, :, :8]:
        assert runner.classify_scene(runner.write_file("b.tif", pixels)).all()
    assert not runner.classify_scene(runner.write_file("b.tif", PIXELS * 0, nodata=0)).any()


@pytest.mark.parametrize(("name", "clear", "cloud"), [("m", 0, 1), ("SCL", 4, 9), ("QA_PIXEL", CLEAR, CLOUD)])
def test_mask_option_excludes_clouds(runner, name, clear, cloud):
    mask = runner.write_file(
        f"{name}.tif", np.where(BORDER, cloud, clear).astype("u2")[::2, ::2], transform=make_transform(60)
    )
    scene = runner.write_file("a.tif", PIXELS + 5000 * BORDER.astype("u2"))
    runner.assert_excluded(BORDER, scene, "--mask", mask)


def test_bands_are_matched_by_name(runner):
    files = [runner.write_file(f"{name}.tif", plane) for name, plane in zip(BAND_NAMES, PIXELS, strict=True)]
    runner.train_model(*files)
    np.testing.assert_array_equal(runner.classify_scene(*files[::-1]), TRUTH)
    scene = runner.write_file("a.tif", PIXELS[::-1], names=BAND_NAMES[::-1])
    np.testing.assert_array_equal(runner.classify_scene(scene), TRUTH)
    assert "B8A" in runner.get_classify_error(files[0], *files[2:])
    assert "has 5 bands" in runner.get_classify_error(runner.write_file("b.tif", PIXELS[[0, 1, 2, 3, 3]]))


def test_band_subset_model_accepts_full_scene_or_subset(runner):
    full = runner.write_file("a.tif", names=BAND_NAMES)
    assert list_used_bands(runner.train_model(full, "--bands", "B8A,1600-2300nm")) == [1, 2, 3]
    for scene in (
        full,
        runner.write_file("b.tif", PIXELS[1:], names=BAND_NAMES[1:]),
        runner.write_file("c.tif"),
    ):
        np.testing.assert_array_equal(runner.classify_scene(scene), TRUTH)


def test_landsat_7_model_classifies_landsat_8(runner):
    write_landsat_product(runner.directory / "landsat_7", LANDSAT_7)
    write_landsat_product(runner.directory / "landsat_8", LANDSAT_8)
    assert len(list_used_bands(runner.assert_excluded(BORDER, runner.directory / "landsat_7"))) == 6
    np.testing.assert_array_equal(runner.classify_scene(runner.directory / "landsat_8"), TRUTH * ~BORDER)
    assert "SR_B1, SR_B2" in runner.stderr


def test_multiresolution_product_is_classified_on_finest_grid(runner):
    safe, _ = write_sentinel_product(runner.directory)
    truth = make_three_class_scene(36, 36)[1]
    runner.labels = runner.write_file("fine.tif", truth, transform=make_transform(10))
    assert len(list_used_bands(runner.train_model(safe))) == 12
    np.testing.assert_array_equal(runner.classify_scene(safe), truth * (np.arange(36) >= 6)[:, None])


def test_stack_of_two_real_dates_masks_clouds(cli, data, tmp_path):
    dates = sorted((data / "chiapas_landsat7").glob("*stack.gtif"))
    labels = data / "chiapas_landsat7/training_data.shp"
    arguments = "--stack", "--labels", labels, "--class-field", "class", "-k", 3, "-o", tmp_path / "m.json"
    assert "of date 2" in cli("train", *dates[::-1], *arguments).output
    stderr = cli("classify", tmp_path / "m.json", *dates, "--stack", "-o", tmp_path / "map.tif").stderr
    cloudy = np.isin(read_raster(dates[1])[7], [2, 4])
    assert f"{cloudy.mean():.1%}" in stderr
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif") == 0, cloudy)


@pytest.mark.parametrize(
    "band_names",
    [
        ["B02_10m", "B08_10m", "B11_20m", "B12_20m"],
        ["Blue", "Near Infrared", "SWIR 1", "Shortwave Infrared 2"],
    ],
)
def test_alternative_band_name_spellings_match(runner, band_names):
    runner.train_model(runner.write_file("a.tif", names=["B02", "B08", "B11", "B12"]))
    scene = runner.write_file("b.tif", PIXELS[::-1], names=band_names[::-1])
    np.testing.assert_array_equal(runner.classify_scene(scene), TRUTH)


def test_land_cover_map_among_band_files_is_excluded(runner):
    for name, plane in zip([*BAND_NAMES, "landcover_2020"], [*PIXELS, TRUTH], strict=True):
        runner.write_file(f"bands/{name}.tif", plane)
    assert list_used_bands(runner.train_model(runner.directory / "bands")) == [0, 1, 2, 3]


def test_level_2_map_does_not_depend_on_mtl_file(runner):
    write_landsat_product(runner.directory / "product")
    runner.train_model(runner.directory / "product")
    expected = runner.classify_scene(runner.directory / "product")
    (runner.directory / f"product/{LANDSAT_8}_MTL.txt").write_text("")
    np.testing.assert_array_equal(runner.classify_scene(runner.directory / "product"), expected)
