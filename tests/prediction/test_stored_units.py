"""A model trained on files, on STAC items or on an odc-stac cube applies to the other two."""

import itertools
import json

import numpy as np
import odc.stac
import pystac
import pytest
from affine import Affine

import rsfeature
from tests.helpers import read_raster, write_raster
from tests.stac import (
    CLOUD_HEIGHT,
    build_sentinel_encoder,
    encode_dea,
    encode_landsat,
    make_class_ids,
    write_assets,
    write_item_collection,
    write_json,
    write_sentinel_item,
    write_sentinel_labels,
    write_slovenia_catalog,
)

CASES = {
    "S2B_MSIL2A_20190629T212529_R043_T06VVN_20201006T080531": (
        build_sentinel_encoder(0),
        ["B02", "B04", "B08"],
    ),
    "S2B_33TWN_20220130_0_L2A": (build_sentinel_encoder(0), ["blue", "green", "red", "nir", "swir22", "scl"]),
    "S2B_33TWN_20220226_0_L2A": (build_sentinel_encoder(1000), ["blue", "green", "red", "nir", "swir22"]),
    "LC08_L2SP_047027_20201204_02_T1": (encode_landsat, ["blue", "green", "red", "nir08", "qa_pixel"]),
    "ga_ls8c_ard_3-1-0_088080_2020-05-25_final": (
        encode_dea,
        ["nbart_blue", "nbart_red", "nbart_nir", "oa_fmask"],
    ),
}
PROJECTION = ["https://stac-extensions.github.io/projection/v1.1.0/schema.json"]
RASTER = ["https://stac-extensions.github.io/raster/v1.1.0/schema.json"]


def load_cube(paths, **options):
    items = [pystac.Item.from_file(path).make_asset_hrefs_absolute() for path in paths]
    return odc.stac.load(items, **options)


@pytest.mark.parametrize("name", CASES)
def test_model_applies_to_other_forms_of_product(data, tmp_path, name):
    encode, keys = CASES[name]
    item = json.loads((data / f"stac_items/{name}.json").read_text())
    item["assets"] = {key: item["assets"][key] for key in keys}
    path = write_json(tmp_path / "item.json", write_assets(item, tmp_path, encode))
    grid = rsfeature.open_scene(path).odc.geobox
    cubes = [load_cube([path], geobox=grid, chunks=chunks) for chunks in (None, {})]
    pixel_size = int(grid.resolution.x)
    expected = make_class_ids(pixel_size)
    labels = write_raster(
        tmp_path / "labels.tif", expected, crs=grid.crs.to_wkt(), transform=Affine(*grid.transform[:6])
    )
    scenes = [path, tmp_path / item["id"], *cubes]
    models = [rsfeature.train(scene, labels, k=2) for scene in scenes[:3]]
    for model, scene in itertools.product(models, scenes):
        classes = model.classify(scene).to_numpy().squeeze()
        np.testing.assert_array_equal(*(array[CLOUD_HEIGHT // pixel_size :] for array in (classes, expected)))
        reduced = [np.nanmean(model.reduce(value).to_numpy().squeeze()[:, -1], 1) for value in (scene, path)]
        np.testing.assert_allclose(*reduced, atol=1e-2)


def test_dates_of_cube_get_their_own_offsets(tmp_path):
    items = [write_sentinel_item(tmp_path, 1000 * (index % 2), day=10 * index) for index in range(3)]
    labels, path = (
        write_sentinel_labels(tmp_path / "labels.tif"),
        write_item_collection(tmp_path / "items.json", items),
    )
    model = rsfeature.train(path, labels, stack=True, k=2)
    paths = [
        write_json(tmp_path / f"{item['id']}.json", item | {"stac_extensions": PROJECTION + RASTER})
        for item in items
    ]
    expected = model.reduce(path, stack=True)
    for cube in load_cube(paths), load_cube(paths, chunks={}):
        np.testing.assert_allclose(model.reduce(cube, stack=True), expected, atol=1e-2)
    # Without --stack, each time step is a scene.
    model = rsfeature.train(path, labels, k=2)
    reduced = model.reduce(load_cube(paths, chunks={}, dtype="float32")).transpose("time", ...)
    np.testing.assert_allclose(reduced, [model.reduce(paths[0])] * 3, atol=1e-2)


def test_model_of_stored_values_maps_real_scene_that_declares_its_scale(data, tmp_path):
    (path,) = write_slovenia_catalog(data, tmp_path, step=100)
    labels = data / "slovenia_s2/labels.tif"
    cube = rsfeature.open_scene(path).drop_vars("masked").drop_attrs(deep=False)
    models = [rsfeature.train(scene, labels, k=4, subclasses=1) for scene in (path, cube)]
    for index, model in enumerate(models):
        (result,) = rsfeature.classify(model, path, tmp_path / f"{index}.tif")
        assert any("trained on stored values" in note for note in result.notes) == bool(index)
        assert (read_raster(tmp_path / f"{index}.tif") == model.classify(cube)).mean() > 0.999


def test_given_scale_and_eight_bit_models_get_no_conversion(tmp_path):
    item = write_sentinel_item(tmp_path)
    path, labels = write_json(tmp_path / "item.json", item), write_sentinel_labels(tmp_path / "labels.tif")
    with pytest.raises(rsfeature.RsfeatureError, match="unlike the training data"):
        rsfeature.classify(rsfeature.train(path, labels), tmp_path / item["id"], tmp_path / "a.tif", scale=1)
    with pytest.raises(rsfeature.RsfeatureError, match="unlike the training data"):
        rsfeature.classify(rsfeature.train(path, labels, scale=0.05), path, tmp_path / "a.tif")
