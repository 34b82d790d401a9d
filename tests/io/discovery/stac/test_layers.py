"""The bands and masks of items that belong to no known product."""

from datetime import datetime

import numpy as np
import pytest

from tests.helpers import CRS, TRANSFORM, make_three_class_scene, write_raster
from tests.scenes import find_single_scene, list_band_names, read_measurements
from tests.stac import build_item, write_json

PIXELS = make_three_class_scene()[0]
GRID = {"proj__code": CRS, "proj__shape": PIXELS.shape[1:], "proj__transform": TRANSFORM[:6]}
NAMES = ["blue", "green", "red", "nir"]


def open_item(directory, assets, **properties):
    item = build_item("item", datetime(2020, 6, 1), assets, "1.1.0", **properties)
    return find_single_scene(write_json(directory / "item.json", item))


def write_asset(path, pixels, fields=(), **profile):
    return {"href": write_raster(path, pixels, **profile).name, **dict(fields)}


@pytest.mark.parametrize(
    "fields",
    [
        {
            "bands": [{"name": name} for name in NAMES],
            "raster:scale": 0.5,
            "raster:offset": 2,
            "nodata": "nan",
        },
        {"bands": [{"eo:common_name": name, "raster:scale": 0.5, "raster:offset": 2} for name in NAMES]},
        {"eo:bands": [{"name": name} for name in NAMES], "raster:bands": [{"scale": 0.5, "offset": 2}] * 4},
    ],
)
def test_bands_and_scale_in_each_version(tmp_path, fields):
    scene = open_item(tmp_path, {"data": write_asset(tmp_path / "a.tif", PIXELS, fields)}, **GRID)
    assert list_band_names(scene) == NAMES
    np.testing.assert_array_equal(read_measurements(scene), PIXELS * 0.5 + 2)


@pytest.mark.parametrize("grid", [GRID, {}])
@pytest.mark.parametrize("fields", [{}, {"eo:bands": [{"name": f"b{number}"} for number in range(1, 5)]}])
def test_header_supplies_what_item_omits(tmp_path, grid, fields):
    asset = write_asset(tmp_path / "a.tif", PIXELS, fields, names=NAMES, scales=[0.5] * 4)
    scene = open_item(tmp_path, {"asset": asset}, **grid)
    assert (list_band_names(scene), scene.grid.transform) == (NAMES, TRANSFORM)
    np.testing.assert_array_equal(read_measurements(scene), PIXELS * 0.5)


def test_item_locates_file_without_georeferencing(tmp_path):
    asset = write_asset(
        tmp_path / "a.tif", PIXELS, {"bands": [{"name": name} for name in NAMES]}, crs=None, transform=None
    )
    bbox = [500_000, 4_000_000 - 960, 500_960, 4_000_000]
    grid = open_item(tmp_path, {"data": asset}, proj__epsg=32617, proj__shape=[32, 32], proj__bbox=bbox).grid
    assert (grid.crs, grid.transform) == (CRS, TRANSFORM)


def test_band_assets_are_in_spectral_order_and_others_are_auxiliary(tmp_path):
    assets = {
        name: write_asset(tmp_path / f"{name}.tif", PIXELS[NAMES.index(name)]) for name in sorted(NAMES)
    }
    for key, roles in {"dem": ["data"], "visual": ["visual"], "truth": ["labels"]}.items():
        assets[key] = write_asset(tmp_path / f"{key}.tif", PIXELS[0], {"roles": roles})
    scene = open_item(tmp_path, assets | {"quicklook": {"href": "absent.png"}}, **GRID)
    assert (list_band_names(scene), len(scene.bands)) == (NAMES, 5)
    np.testing.assert_array_equal(read_measurements(scene, scene.selected_bands), PIXELS)


def test_visual_asset_is_used_if_there_is_no_other(tmp_path):
    asset = write_asset(tmp_path / "a.tif", PIXELS[:3], {"roles": ["visual"]})
    np.testing.assert_array_equal(read_measurements(open_item(tmp_path, {"visual": asset})), PIXELS[:3])


CLASSES = [{"value": 7, "name": "cloud_free"}, {"value": 3, "name": "cloud_shadow"}]
BITS = [{"offset": 0, "length": 1, "name": "water"}, {"offset": 2, "length": 1, "name": "cloud"}]


@pytest.mark.parametrize(
    ("key", "file_name", "fields", "values", "note"),
    [
        ("cloud", "m.tif", {}, (0, 1), None),
        ("qa", "m.tif", {"roles": ["cloud"]}, (0, 1), None),
        ("mask", "a_CLM.tif", {"roles": ["data-mask"]}, (0, 1), None),
        ("scl", "m.tif", {"roles": ["data"]}, (4, 9), None),
        ("flags", "m.tif", {"roles": ["data-mask"], "classification:classes": CLASSES}, (7, 3), None),
        ("flags", "m.tif", {"roles": ["cloud"], "classification:bitfields": BITS}, (1, 5), None),
        ("probability", "m.tif", {"roles": ["cloud"]}, (3, 90), "'probability' is not binary"),
        ("mask", "m.tif", {"roles": ["data-mask"]}, (1, 0), "'mask' does not declare its classes"),
    ],
)
def test_mask_asset(tmp_path, key, file_name, fields, values, note):
    mask = np.full((32, 32), values[0], "uint8")
    mask[:5] = values[1]
    assets = {
        "data": write_asset(tmp_path / "a.tif", PIXELS),
        key: write_asset(tmp_path / file_name, mask, fields),
    }
    scene = open_item(tmp_path, assets, **GRID)
    measurements = read_measurements(scene)
    assert measurements.shape == PIXELS.shape
    assert np.isnan(measurements[0]).any(axis=1).tolist() == [not note] * 5 + [False] * 27
    assert [note in text for text in scene.notes] == [True] * bool(note)
