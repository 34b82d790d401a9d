"""The items of real providers. Stored values are encoded as each provider's documentation specifies."""

import json
from datetime import date

import numpy as np
import pytest

from tests.scenes import find_all_scenes, find_single_scene, list_band_names, read_measurements
from tests.stac import (
    CLOUD_HEIGHT,
    DEA_BANDS,
    LANDSAT_BANDS,
    SENTINEL_BANDS,
    build_sentinel_encoder,
    encode_dea,
    encode_landsat,
    make_cloud_layer,
    make_reflectance,
    write_assets,
    write_item_collection,
    write_json,
)

WITH_OFFSET, WITHOUT_OFFSET = build_sentinel_encoder(1000), build_sentinel_encoder(0)
# By file name: the encoder, the bands and the date.
PROVIDERS = {
    # Earth Search v0, baseline 02.14.
    "S2A_28QCH_20200714_0_L2A": (WITHOUT_OFFSET, SENTINEL_BANDS, date(2020, 7, 14)),
    # Earth Search v1: baseline 03.01, and then 04.00 and later with the offset subtracted or not.
    "S2A_33TWN_20220122_0_L2A": (WITHOUT_OFFSET, SENTINEL_BANDS, date(2022, 1, 22)),
    "S2B_33TWN_20220130_0_L2A": (WITHOUT_OFFSET, SENTINEL_BANDS, date(2022, 1, 30)),
    "S2B_33TWN_20220226_0_L2A": (WITH_OFFSET, SENTINEL_BANDS, date(2022, 2, 26)),
    "S2A_12RWT_20240106_0_L2A": (WITHOUT_OFFSET, SENTINEL_BANDS, date(2024, 1, 6)),
    # Planetary Computer, baseline 02.12.
    "S2B_MSIL2A_20190629T212529_R043_T06VVN_20201006T080531": (
        WITHOUT_OFFSET,
        SENTINEL_BANDS,
        date(2019, 6, 29),
    ),
    # Copernicus Data Space, STAC 1.1, baseline 05.11.
    "S2C_MSIL2A_20250330T100051_N0511_R122_T33UWP_20250330T145914": (
        WITH_OFFSET,
        SENTINEL_BANDS,
        date(2025, 3, 30),
    ),
    # Landsat with the fields of Planetary Computer and Earth Search, and with those of the USGS.
    "LC08_L2SP_047027_20201204_02_T1": (encode_landsat, LANDSAT_BANDS, date(2020, 12, 4)),
    "LC08_L2SP_028030_20200114_20200824_02_T1_SR": (encode_landsat, LANDSAT_BANDS, date(2020, 1, 14)),
    "ga_ls8c_ard_3-1-0_088080_2020-05-25_final": (encode_dea, DEA_BANDS, date(2020, 5, 25)),
}


def read_item(data, name):
    return json.loads((data / "stac_items" / f"{name}.json").read_text())


def assert_reflectance(scene, bands):
    pixel_size = int(scene.grid.pixel_size[0])
    expected = np.array([make_reflectance(wavelength, pixel_size) for wavelength in bands.values()])
    expected[:, : CLOUD_HEIGHT // pixel_size] = np.nan
    np.testing.assert_allclose(read_measurements(scene, scene.selected_bands), expected, atol=2e-5)


def test_every_item_has_a_case(data):
    assert {path.stem for path in (data / "stac_items").iterdir()} == set(PROVIDERS)


@pytest.mark.parametrize("keeps_shapes", [False, True], ids=["declared grid", "contradicted grid"])
@pytest.mark.parametrize("name", PROVIDERS)
def test_item_gives_reflectance_bands_date_and_mask(data, tmp_path, name, keeps_shapes):
    encode, bands, day = PROVIDERS[name]
    item = write_assets(read_item(data, name), tmp_path, encode, keeps_shapes)
    scene = find_single_scene(write_json(tmp_path / "item.json", item))
    assert (scene.name, scene.date, len(scene.masks)) == (item["id"], day, 1)
    assert list_band_names(scene) == list(bands)
    assert [scene.bands[index].wavelength for index in scene.selected_bands] == list(bands.values())
    assert {scene.bands[index].units for index in scene.selected_bands} == {"reflectance"}
    assert scene.grid.pixel_size[0] == (10 if bands is SENTINEL_BANDS else 30)
    assert not [note for note in scene.notes if "offset" in note]
    assert_reflectance(scene, bands)


def test_thermal_band_is_in_kelvin_and_only_used_if_named(data, tmp_path):
    item = write_assets(read_item(data, "LC08_L2SP_047027_20201204_02_T1"), tmp_path, encode_landsat)
    scene = find_single_scene(write_json(tmp_path / "item.json", item), bands="ST_B10")
    assert read_measurements(scene, scene.selected_bands)[0, -1, 0] == pytest.approx(
        44_000 * 0.00341802 + 149
    )


def test_baseline_implies_offset_that_planetary_computer_omits(data, tmp_path):
    item = read_item(data, "S2B_MSIL2A_20190629T212529_R043_T06VVN_20201006T080531")
    item["properties"]["s2:processing_baseline"] = "05.00"  # an acquisition of 2019 that was processed again
    path = write_json(tmp_path / "item.json", write_assets(item, tmp_path, WITH_OFFSET))
    assert_reflectance(find_single_scene(path), SENTINEL_BANDS)


@pytest.mark.parametrize("are_flags_wrong", [False, True])
def test_batch_mixes_items_with_and_without_offset(data, tmp_path, are_flags_wrong):
    items = []
    for name in "S2A_33TWN_20220122_0_L2A", "S2B_33TWN_20220130_0_L2A", "S2B_33TWN_20220226_0_L2A":
        items.append(write_assets(read_item(data, name), tmp_path, PROVIDERS[name][0]))
        items[-1]["properties"]["earthsearch:boa_offset_applied"] ^= are_flags_wrong
    path = write_item_collection(tmp_path / "items.json", items)
    scenes = find_all_scenes(path)
    for scene in scenes:
        assert_reflectance(scene, SENTINEL_BANDS)
    has_notes = [any("contradict" in note for note in scene.notes) for scene in scenes]
    assert has_notes == [False, are_flags_wrong, are_flags_wrong]
    dates = read_measurements(find_single_scene(path, stack=True)).reshape(3, -1)
    np.testing.assert_allclose(dates[1:], dates[[0, 0]], atol=1e-6)


def test_level_1_item_is_scaled_by_its_mtl_asset(data, tmp_path):
    item = json.loads(
        json.dumps(read_item(data, "LC08_L2SP_028030_20200114_20200824_02_T1_SR"))
        .replace("L2SP", "L1TP")
        .replace("_SR_B", "_B")
    )
    write_assets(item, tmp_path, lambda stem, size: make_cloud_layer(size, 21_824, 22_280, "uint16"))
    lines = [
        f"REFLECTANCE_{term}_BAND_{n} = {value}"
        for term, value in (("MULT", 2e-5), ("ADD", -0.1))
        for n in range(8)
    ]
    (tmp_path / item["assets"]["MTL.txt"]["href"]).write_text(
        "\n".join(["GROUP = LANDSAT_METADATA_FILE", "SUN_ELEVATION = 30", *lines, "END_GROUP = X", "END\n"])
    )
    scene = find_single_scene(write_json(tmp_path / "item.json", item))
    np.testing.assert_allclose(read_measurements(scene)[:, -1, 0], (21_824 * 2e-5 - 0.1) / 0.5, rtol=1e-6)
