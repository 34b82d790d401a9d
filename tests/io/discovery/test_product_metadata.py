import json
import math
import shutil

import numpy as np
import pytest

import rsfeature
from rsfeature import RsfeatureError
from tests.helpers import make_three_class_scene, write_raster
from tests.scenes import find_single_scene, list_band_names, read_measurements

PIXELS, LABELS = make_three_class_scene(band_count=6, noise=300)
REFLECTANCE = PIXELS.clip(1) / 10000
LEVEL_1 = "LC08_L1TP_016035_20200609_20200824_02_T1"
ARD = "LC08_CU_016008_20200609_20210504_02"


def write_level_1_product(directory, sun_elevation, extension="txt"):
    """Write `REFLECTANCE` as Landsat 8 would measure it, and return the path of the MTL file."""
    stored = (REFLECTANCE * abs(math.sin(math.radians(sun_elevation))) + 0.1) / 2e-5
    values = {"SUN_ELEVATION": sun_elevation}
    for band_id, plane in enumerate(stored.round().astype("u2"), 2):
        write_raster(directory / f"{LEVEL_1}_B{band_id}.TIF", plane)
        values |= {f"REFLECTANCE_MULT_BAND_{band_id}": 2e-5, f"REFLECTANCE_ADD_BAND_{band_id}": -0.1}
    lines = "".join(f"{key} = {value}\n" for key, value in values.items())
    texts = {"txt": f"GROUP = ALL\n{lines}END_GROUP = ALL\nEND\n", "json": json.dumps({"ALL": values})}
    (path := directory / f"{LEVEL_1}_MTL.{extension}").write_text(texts[extension])
    return path


def copy_real_mtl(source, directory, band_ids):
    """Copy the MTL file `source` beside constant bands, and return the path of the copy."""
    for band_id in band_ids:
        write_raster(
            directory / f"{source.stem.removesuffix('MTL')}B{band_id}.TIF", np.full((4, 4), 200, "u2")
        )
    return shutil.copyfile(source, directory / source.name)


def convert_to_version_1(model, path):
    """Save `model` at `path` without the keys on units, as release 0.1.0 would have, and load it."""
    model.save(path)
    document = json.loads(path.read_text()) | {"version": 1}
    del document["product_units"]
    for band in document["bands"]:
        del band["units"]
    path.write_text(json.dumps(document))
    return rsfeature.load_model(path)


@pytest.mark.parametrize("extension", ["txt", "xml", "json"])
def test_each_mtl_format_gives_sun_corrected_reflectance(data, tmp_path, extension):
    source = data / f"product_metadata/LC08_L1GT_089074_20220506_20220512_02_T2_MTL.{extension}"
    groups = json.loads(source.with_suffix(".json").read_text())["LANDSAT_METADATA_FILE"]
    sine = math.sin(math.radians(float(groups["IMAGE_ATTRIBUTES"]["SUN_ELEVATION"])))
    path = copy_real_mtl(source, tmp_path, [2, 3, 10])
    for location in tmp_path, path:
        scene = find_single_scene(location)
        expected = [(200 * 2e-5 - 0.1) / sine] * 2 + [200 * 3.342e-4 + 0.1]
        np.testing.assert_allclose(read_measurements(scene)[:, 0, 0], expected)
        assert [band.units for band in scene.bands] == ["reflectance", "reflectance", "radiance"]


@pytest.mark.parametrize("extension", ["txt", "xml", "json"])
def test_truncated_mtl_is_rejected_unless_another_format_is_intact(data, tmp_path, extension):
    source = data / f"product_metadata/LC08_L1GT_089074_20220506_20220512_02_T2_MTL.{extension}"
    path, content = copy_real_mtl(source, tmp_path, [2, 3]), source.read_bytes()
    expected = read_measurements(find_single_scene(tmp_path))
    for size in range(0, len(content) - 50, len(content) // 12):
        path.write_bytes(content[:size])
        with pytest.raises(RsfeatureError, match=f"MTL.{extension} is corrupt or truncated"):
            find_single_scene(tmp_path)
    copy_real_mtl(source.with_suffix(".xml" if extension == "json" else ".json"), tmp_path, [])
    np.testing.assert_array_equal(read_measurements(find_single_scene(tmp_path)), expected)


@pytest.mark.parametrize("has_file", [True, False])
def test_band_that_is_null_in_mtl_is_left_out(data, tmp_path, has_file):
    source = data / "product_metadata/LM01_L1GS_007019_19771009_20200907_02_T2_MTL.xml"
    copy_real_mtl(source, tmp_path, [4] * has_file + [5, 6, 7])
    scene = find_single_scene(tmp_path)
    assert list_band_names(scene) == ["B5", "B6", "B7"]
    expected = (200 * 1.3219e-3 - 0.001526) / math.sin(math.radians(18.09490652))
    np.testing.assert_allclose(read_measurements(scene)[0], expected)


def test_renamed_level_2_bands_are_not_sun_corrected(data, tmp_path):
    source = data / "product_metadata/LC09_L2SP_010065_20220129_20220131_02_T1_MTL.txt"
    shutil.copyfile(source, tmp_path / "site_MTL.txt")
    for band in "SR_B2", "SR_B3":
        write_raster(tmp_path / f"site_{band}.tif", np.full((4, 4), 10000, "u2"))
    np.testing.assert_allclose(read_measurements(find_single_scene(tmp_path)), 0.075)


def test_product_without_mtl_is_rejected_by_model_in_other_units(tmp_path):
    mtl = write_level_1_product(tmp_path, 65)
    model = rsfeature.train(tmp_path, LABELS)
    mtl.unlink()
    for scene in tmp_path, rsfeature.open_scene(tmp_path):
        with pytest.raises(RsfeatureError, match=r"in digital numbers.*no MTL file"):
            model.classify(scene)
    sine = math.sin(math.radians(65))
    assert np.mean(model.classify(tmp_path, scale=2e-5 / sine, offset=-0.1 / sine) == LABELS) > 0.9
    assert np.mean(rsfeature.train(tmp_path, LABELS).classify(tmp_path) == LABELS) > 0.9


def test_map_does_not_depend_on_sun_elevation(tmp_path):
    write_level_1_product(tmp_path / "summer", 65)
    write_level_1_product(tmp_path / "winter", 28)
    model = rsfeature.train(rsfeature.open_scene(tmp_path / "summer"), LABELS)
    np.testing.assert_allclose(
        read_measurements(find_single_scene(tmp_path / "winter")), REFLECTANCE, atol=3e-5
    )
    for scene in tmp_path / "winter", rsfeature.open_scene(tmp_path / "winter"):
        assert np.mean(model.classify(scene) == model.classify(tmp_path / "summer")) > 0.998


@pytest.mark.parametrize("sun_elevation", [-30, 0])
def test_night_scene_is_not_corrected_and_matches_no_daytime_model(tmp_path, sun_elevation):
    write_level_1_product(tmp_path / "day", 65)
    write_level_1_product(tmp_path / "night", sun_elevation)
    assert {band.scale for band in find_single_scene(tmp_path / "night").source_bands} == {2e-5}
    with pytest.raises(RsfeatureError, match="SUN_ELEVATION"):
        rsfeature.train(tmp_path / "day", LABELS).classify(tmp_path / "night")


def test_scale_or_offset_option_disables_sun_correction(tmp_path):
    write_level_1_product(tmp_path, 30)
    for options in {"scale": 2e-5}, {"offset": -0.1}:
        measurements = read_measurements(find_single_scene(tmp_path, **options))
        np.testing.assert_allclose(measurements, REFLECTANCE / 2, atol=2e-5)


@pytest.mark.parametrize(
    ("product", "version_1_options"),
    [
        ("txt", {"scale": 2e-5, "offset": -0.1}),
        ("json", {"scale": 1, "offset": 0}),
        ("ARD", {"scale": 1, "offset": 0}),
    ],
)
def test_version_1_model_reads_products_as_it_was_trained(tmp_path, product, version_1_options):
    directory = tmp_path / "product"
    if product == "ARD":
        for band_id, plane in enumerate(PIXELS + 8000, 2):
            write_raster(directory / f"{ARD}_SR_B{band_id}.TIF", plane)
    else:
        write_level_1_product(directory, 42, product)
    original = rsfeature.train(directory, LABELS, **version_1_options)
    expected = original.classify(directory, **version_1_options).values
    model = convert_to_version_1(original, tmp_path / "old.json")
    model.save(tmp_path / "saved_again.json")
    array = rsfeature.open_scene(directory)
    for scene in directory, array, array.compute(), array.isel(band=slice(None, None, -1)):
        np.testing.assert_array_equal(model.classify(scene), expected)
    rsfeature.classify(tmp_path / "saved_again.json", directory, tmp_path / "map.tif")
    np.testing.assert_array_equal(rsfeature.open_scene(tmp_path / "map.tif")[0], expected)
    for name, sampled_model, options in ("a.csv", model, {}), ("b.csv", original, version_1_options):
        rsfeature.sample(directory, LABELS, tmp_path / name, model=sampled_model, **options)
    tables = [np.genfromtxt(tmp_path / name, delimiter=",")[1:, -1] for name in ("a.csv", "b.csv")]
    np.testing.assert_allclose(*tables, atol=1e-4)


def test_version_1_reflectance_model_uses_json_mtl_without_sun_correction(tmp_path):
    write_level_1_product(tmp_path / "text", 42)
    write_level_1_product(tmp_path / "json", 42, "json")
    original = rsfeature.train(tmp_path / "text", LABELS, scale=2e-5, offset=-0.1)
    model = convert_to_version_1(original, tmp_path / "old.json")
    np.testing.assert_array_equal(model.classify(tmp_path / "json"), model.classify(tmp_path / "text"))


def test_version_1_model_that_took_hls_l30_for_sentinel_2_still_matches_l30(tmp_path):
    names = [f"B0{number}" for number in range(2, 8)]
    original = rsfeature.train(write_raster(tmp_path / "S2.tif", PIXELS, names=names), LABELS)
    model = convert_to_version_1(original, tmp_path / "old.json")
    scene = write_raster(tmp_path / "HLSL30.020_stack.tif", PIXELS, names=names)
    np.testing.assert_array_equal(model.classify(scene), original.classify(tmp_path / "S2.tif"))
    with pytest.raises(RsfeatureError, match="lacks"):
        original.classify(scene)
