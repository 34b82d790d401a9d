"""Every kind of STAC document and object, as a path or a URL, and the errors for other JSON."""

import json
import logging
import subprocess
import sys

import numpy as np
import pystac
import pytest

from rsfeature import RsfeatureError
from tests.helpers import make_three_class_scene, write_raster
from tests.range_server import serve_directory
from tests.scenes import find_all_scenes, find_single_scene, read_measurements
from tests.stac import (
    build_catalog,
    build_sentinel_item,
    write_item_collection,
    write_json,
    write_sentinel_item,
)

EXTENT = {"spatial": {"bbox": [[0, 0, 1, 1]]}, "temporal": {"interval": [[None, None]]}}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Two items: each in a file, in an ItemCollection, in a Collection and in a Catalog with a cycle."""
    directory = tmp_path_factory.mktemp("stac")
    items = [write_sentinel_item(directory / "items", day=day) for day in range(2)]
    for index, item in enumerate(items):
        write_json(directory / f"items/item{index}.json", item)
    write_item_collection(directory / "items/search.geojson", items)
    links = [{"rel": "item", "href": f"../items/item{index}.json"} for index in range(2)]
    links += [{"rel": "child", "href": "../catalog.json"}, {"rel": "root", "href": "absent.json"}]
    write_json(
        directory / "s2/collection.json",
        build_catalog(links, type="Collection", extent=EXTENT, license="MIT"),
    )
    write_json(directory / "catalog.json", build_catalog([{"rel": "child", "href": "./s2/collection.json"}]))
    return directory


def assert_has_both_items(scenes, directory):
    assert [scene.name for scene in scenes] == ["S2A_33TAA_20230601_0_L2A", "S2A_33TAA_20230602_0_L2A"]
    expected = read_measurements(find_single_scene(directory / "items/item1.json"))
    assert np.nanmax(expected) < 0.4
    np.testing.assert_array_equal(read_measurements(scenes[1]), expected)


@pytest.mark.parametrize(
    "name", ["items/search.geojson", "s2/collection.json", "catalog.json", "items/item*.json", "**/*.json"]
)
def test_path(directory, name):
    assert_has_both_items(find_all_scenes(directory / name), directory)


@pytest.mark.parametrize("name", ["items/search.geojson", "catalog.json"])
def test_web_url_passes_its_signature_to_relative_hrefs(directory, name):
    with serve_directory(directory) as server:
        scenes = find_all_scenes(f"{server.url}/{name}?sig=secret")
        assert_has_both_items(scenes, directory)
    assert all(file.endswith(".tif?sig=secret") for file in scenes[0].files)


def test_bucket_url(directory, bucket):
    for path in filter(lambda path: path.is_file(), directory.rglob("*")):
        bucket.upload_file(path, f"stac/{path.relative_to(directory)}")
    assert_has_both_items(find_all_scenes(f"{bucket.url}/stac/catalog.json"), directory)


def test_url_of_api_item_needs_no_extension(directory, tmp_path):
    item = json.loads((directory / "items/item0.json").read_text())
    (tmp_path / "data").symlink_to(directory / "items")
    with serve_directory(tmp_path) as server:
        for asset in item["assets"].values():
            asset["href"] = f"/{server.url.rpartition('/')[2]}/data/{asset['href'][2:]}"
        write_json(tmp_path / "collections/s2/items/first", item)
        assert (
            np.nanmax(read_measurements(find_single_scene(f"{server.url}/collections/s2/items/first"))) < 0.4
        )


def test_objects(directory):
    items = [pystac.Item.from_file(directory / f"items/item{index}.json") for index in range(2)]
    unsaved_catalog = pystac.Catalog("catalog", "Test")
    unsaved_catalog.add_items([item.clone().make_asset_hrefs_absolute() for item in items])
    collection, original = pystac.ItemCollection(items), items[0].to_dict()
    saved_catalog = pystac.Catalog.from_file(directory / "catalog.json")
    for inputs in items, [collection], [collection.to_dict()], [unsaved_catalog], [saved_catalog]:
        assert_has_both_items(find_all_scenes(*inputs), directory)
    assert items[0].to_dict() == original


def test_file_urls_and_list_of_items(directory, tmp_path):
    items = json.loads((directory / "items/search.geojson").read_text())["features"]
    for asset in (asset for item in items for asset in item["assets"].values()):
        asset["href"] = (directory / "items" / asset["href"]).as_uri()
    (tmp_path / "items.json").write_text(json.dumps(items), "utf-16")
    assert_has_both_items(find_all_scenes(tmp_path / "items.json"), directory)


def test_collection_supplies_fields_of_assets(tmp_path):
    item = write_sentinel_item(tmp_path)
    shared = {key: {"raster:bands": [{"scale": 0.5, "offset": 0}]} for key in item["assets"] if key != "scl"}
    for asset in item["assets"].values():
        del asset["raster:bands"]
    links = [{"rel": "item", "href": write_json(tmp_path / "item.json", item).name}]
    collection = build_catalog(links, type="Collection", extent=EXTENT, license="MIT", item_assets=shared)
    scene = find_single_scene(write_json(tmp_path / "collection.json", collection))
    assert {band.scale for band in scene.source_bands} == {0.5}


def test_scene_list_names_items_and_gives_labels(directory, tmp_path):
    rows = [f"{directory}/items/item{index}.json,farm,fields.gpkg" for index in range(2)]
    (tmp_path / "list.csv").write_text("\n".join(["path,scene,labels", *rows]))
    scene = find_single_scene(scenes=tmp_path / "list.csv")
    assert (scene.name, scene.labels, len(scene.bands)) == ("farm", (f"{tmp_path}/fields.gpkg",), 12)


def test_json_beside_rasters_adds_no_scene(tmp_path):
    path = write_raster(tmp_path / "a.tif", make_three_class_scene()[0])
    item = build_sentinel_item() | {"assets": {"data": {"href": path.name}}}
    sidecars = write_json(tmp_path / "item.json", item), write_json(tmp_path / "a.json", {"sensor": "x"})
    for locations in (path, *sidecars), (tmp_path / "*",):
        assert find_single_scene(*locations).name == "a"


def test_page_of_search_is_reported(tmp_path, caplog):
    links = [{"rel": "next", "href": "page2.json"}]
    content = {"type": "FeatureCollection", "features": [write_sentinel_item(tmp_path)], "links": links}
    with caplog.at_level(logging.WARNING):
        find_single_scene(write_json(tmp_path / "page.json", content))
    assert "one page of a search" in caplog.text


ITEM = build_sentinel_item()
POINT = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [0, 0]}, "properties": {}}
THUMBNAIL = {"href": "a.tif", "type": "image/tiff", "roles": ["thumbnail"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"name": "x"}, "bad.json is not a STAC Item"),
        (3, "bad.json is not a STAC Item"),
        (None, "bad.json is not a STAC Item"),
        ({"type": "FeatureCollection", "features": [POINT]}, "bad.json is not a STAC Item"),
        ({"type": "FeatureCollection", "features": []}, "bad.json has no STAC item"),
        (build_catalog([]), "bad.json has no STAC item"),
        (build_catalog([{"rel": "item", "href": "absent.json"}]), "Cannot read .*absent.json"),
        (ITEM | {"properties": {}}, "bad.json is malformed STAC: .*datetime"),
        (ITEM | {"properties": {"datetime": "June"}}, "bad.json is malformed STAC"),
        (ITEM | {"assets": {"red": {}}}, "bad.json is malformed STAC: it lacks 'href'"),
        (ITEM | {"assets": {"red": {"href": "a.tif", "bands": 3}}}, "item S2A_.* has a malformed field"),
        (ITEM | {"assets": {}}, "item S2A_.* has no asset with bands; its assets are none"),
        (ITEM | {"assets": {"small": THUMBNAIL, "scl": ITEM["assets"]["scl"]}}, "its assets are small, scl"),
    ],
)
def test_bad_document_is_refused(tmp_path, content, message):
    with pytest.raises(RsfeatureError, match=message):
        find_all_scenes(write_json(tmp_path / "bad.json", content))


def test_truncated_document_is_refused(tmp_path):
    (tmp_path / "items.json").write_text(json.dumps(ITEM)[:200])
    with pytest.raises(RsfeatureError, match=r"items\.json is not valid JSON"):
        find_all_scenes(tmp_path / "items.json")


def test_pystac_is_imported_only_for_stac(samples):
    code = "import rsfeature, sys; rsfeature.open_scene(sys.argv[1]); sys.exit('pystac' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, samples / "north_carolina/scene.tif"], check=True)
