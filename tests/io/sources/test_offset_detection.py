import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st

from rsfeature.io.sources.offset_detection import judge_offset
from tests.helpers import write_raster
from tests.range_server import serve_directory
from tests.scenes import find_single_scene, read_measurements
from tests.stac import SPECTRA, build_sentinel_item, write_json, write_sentinel_item

BAND_NAMES = {"blue": "B02", "red": "B04", "nir": "B08", "swir": "B12"}


def read_bands(path):
    with rasterio.open(path) as raster:
        pixels = dict(
            zip(raster.descriptions, raster.read(masked=True).astype(float).filled(np.nan), strict=True)
        )
    return {key: pixels[name].ravel() for key, name in BAND_NAMES.items()}


@pytest.mark.parametrize("name", ["rondonia_s2", "slovenia_s2"])
def test_real_scenes_are_never_misjudged(data, name):
    verdicts = []
    for path in sorted((data / name / "scenes").iterdir()):
        values = read_bands(path)
        if (mask_path := data / name / f"masks/{path.stem}_CLM.tif").exists():
            with rasterio.open(mask_path) as mask:
                is_clear = mask.read(1).ravel() == 0
            values = {key: band[is_clear] for key, band in values.items()}
        if np.isfinite(values["red"]).sum() > 1000:
            verdicts.append(
                [judge_offset({key: band + offset for key, band in values.items()}) for offset in (0, 1000)]
            )
    without_offset, with_offset = zip(*verdicts, strict=True)
    assert True not in without_offset
    assert False not in with_offset
    assert verdicts.count([False, True]) > 0.7 * len(verdicts)


@given(st.integers(0, 2**32 - 1), st.floats(-0.015, 0.3))
def test_values_with_offset_are_never_taken_to_lack_it(seed, min_reflectance):
    reflectance = np.random.default_rng(seed).uniform(min_reflectance, min_reflectance + 0.3, (4, 500))
    assert judge_offset(dict(zip(BAND_NAMES, reflectance * 10_000 + 1000, strict=True))) is not False


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("class_index", [0, 2], ids=["vegetation", "water"])
def test_pixels_overrule_wrong_flag(tmp_path, class_index, offset):
    item = write_sentinel_item(tmp_path, offset, SPECTRA[[class_index] * 3], is_offset_applied=bool(offset))
    scene = find_single_scene(write_json(tmp_path / "item.json", item))
    assert np.nanmean(read_measurements(scene)[2]) == pytest.approx(SPECTRA[class_index, 3], abs=0.001)
    assert f"The pixels of {item['id']} contradict" in scene.notes[0]


@pytest.mark.parametrize("offset", [0, 1000])
def test_bright_ground_follows_flag_with_note(tmp_path, offset):
    path = write_json(tmp_path / "item.json", write_sentinel_item(tmp_path, offset, SPECTRA[[1] * 3]))
    scene = find_single_scene(path)
    assert np.nanmean(read_measurements(scene)[2]) == pytest.approx(SPECTRA[1, 3], abs=0.001)
    assert "Its flag is followed. --offset overrides this." in scene.notes[0]
    scene = find_single_scene(path, offset=-0.05)
    assert {band.offset for band in scene.source_bands} == {-0.05}
    assert not [note for note in scene.notes if "offset" in note]


@pytest.mark.parametrize("driver", ["COG", "GTiff"])
def test_decision_fetches_small_share_of_bytes(tmp_path, driver):
    item, rng = build_sentinel_item(), np.random.default_rng(0)
    item["assets"] = {key: item["assets"][key] for key in ("blue", "red", "nir")}
    for asset, mean in zip(item["assets"].values(), (1300, 1350, 4600), strict=True):
        pixels = rng.integers(mean, mean + 64, (2560, 2560), "uint16")
        pixels[:, 1000:] = 0  # the edge of the swath
        profile = {"tiled": True} if driver == "GTiff" else {"blocksize": 256}
        write_raster(tmp_path / asset["href"], pixels, driver=driver, nodata=0, compress="zstd", **profile)
    write_json(tmp_path / "item.json", item)
    with serve_directory(tmp_path) as server:
        assert find_single_scene(f"{server.url}/item.json").source_bands[0].offset == -0.1
    assert server.sent_bytes < 0.05 * sum(path.stat().st_size for path in tmp_path.glob("*/*.tif"))
