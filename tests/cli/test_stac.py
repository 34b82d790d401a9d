"""STAC items through the commands and the Python functions."""

import json
import logging
import shutil

import geopandas
import numpy as np
import pystac
import pytest
import xarray
from affine import Affine
from shapely import box

import rsfeature
from tests.helpers import read_raster, write_raster
from tests.range_server import serve_directory
from tests.stac import (
    SENTINEL_BANDS,
    SPECTRA,
    WAVELENGTHS,
    build_sentinel_item,
    make_class_ids,
    write_item_collection,
    write_sentinel_item,
    write_sentinel_labels,
)
from tests.test_docs import read_code_blocks

EXPECTED_MAP = np.where(np.arange(72)[:, None] < 12, 0, make_class_ids(10))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """items.json with three dates, of which the second keeps the offset; labels.tif; and model.json."""
    directory = tmp_path_factory.mktemp("stac")
    items = [write_sentinel_item(directory, 1000 * (index == 1), day=10 * index) for index in range(3)]
    path = write_item_collection(directory / "items.json", items)
    labels = write_sentinel_labels(directory / "labels.tif")
    rsfeature.train(path, labels, datetime="2023-06-01", k=2).save(directory / "model.json")
    return directory


def read_items(directory):
    return json.loads((directory / "items.json").read_text())["features"]


def locate_items(items, prefix, suffix=""):
    for asset in (asset for item in items for asset in item["assets"].values()):
        asset["href"] = f"{prefix}/{asset['href'][2:]}{suffix}"
    return items


def list_statuses(result):
    return [scene["status"] for scene in result["scenes"]]


def test_classify_maps_each_item_and_rerun_redoes_only_changed_one(cli, directory, tmp_path):
    directory = shutil.copytree(directory, tmp_path / "copy")
    arguments = "classify", directory / "model.json", directory / "items.json", "-o", tmp_path / "maps"
    assert list_statuses(cli.run_json(*arguments)) == ["done"] * 3
    for item in read_items(directory):
        np.testing.assert_array_equal(read_raster(tmp_path / f"maps/{item['id']}_classes.tif"), EXPECTED_MAP)
    write_sentinel_item(directory, day=20)
    write_item_collection(directory / "items.json", read_items(directory)[::-1])
    assert list_statuses(cli.run_json(*arguments)) == ["kept", "kept", "done"]


def test_every_command_takes_items(cli, directory, tmp_path):
    items, labels, model = (directory / name for name in ("items.json", "labels.tif", "model.json"))
    cli("run", items, "--stack", "--labels", labels, "-o", tmp_path / "run")
    (path,) = (tmp_path / "run").glob("*_classes.tif")
    np.testing.assert_array_equal(read_raster(path), EXPECTED_MAP)
    cli("reduce", model, items, "--datetime", "2023-06-05/2023-06-15", "-o", tmp_path / "reduced.tif")
    assert read_raster(tmp_path / "reduced.tif").shape == (2, 72, 72)
    assert "B08" in cli("rank", items, "--labels", labels).stdout
    cli("sample", items, "--labels", labels, "--bands", "B04,nir", "-o", tmp_path / "samples.csv")
    table = np.genfromtxt(tmp_path / "samples.csv", delimiter=",", names=True)
    assert table.dtype.names[-2:] == ("B04", "B08")
    assert (table["B08"].min(), table["B08"].max()) == pytest.approx((0.02, 0.365), abs=0.01)
    assert "suspects" in cli.run_json("audit", items, "--labels", labels)
    cli("report", model, items, "-o", tmp_path / "report.html")
    assert "S2A_33TAA_20230611_0_L2A" in (tmp_path / "report.html").read_text()


def test_functions_take_objects(directory, tmp_path):
    items = pystac.ItemCollection(locate_items(read_items(directory), directory))
    model = rsfeature.train(items, directory / "labels.tif", stack=True)
    np.testing.assert_array_equal(model.classify(items, stack=True), EXPECTED_MAP)
    model = rsfeature.load_model(directory / "model.json")
    assert len(rsfeature.classify(model, iter(items), tmp_path)) == 3
    for scene in items[1], items[1].to_dict(), rsfeature.open_scene(items[1]):
        np.testing.assert_array_equal(model.classify(scene), EXPECTED_MAP)


def test_plan_of_thousand_items_opens_no_raster(cli, directory, tmp_path):
    items = [build_sentinel_item(day, tile) for day in range(20) for tile in range(50)]
    write_item_collection(tmp_path / "items.json", items)
    with serve_directory(tmp_path) as server:
        arguments = f"{server.url}/items.json", "--dry-run", "-o", tmp_path / "maps"
        plans = cli.run_json("classify", directory / "model.json", *arguments)["scenes"]
        stacks = cli.run_json("run", *arguments, "--stack", "--labels", directory / "labels.tif")["scenes"]
    assert {request.name for request in server.requests} == {"items.json"}
    assert [(plan["size"], len(plan["bands"])) for plan in plans] == [("72 x 72", 6)] * 1000
    assert "The Sentinel-2 SCL masks its pixels." in plans[0]["notes"]
    assert [len(plan["files"]) for plan in stacks] == [20 * 7] * 50


def test_shard_opens_only_its_items_and_one_of_each_layout(cli, directory, tmp_path):
    items = [write_sentinel_item(tmp_path, 1000, tile=tile) for tile in range(4)]
    for item in items:  # without these, the offset can be trusted
        del item["properties"]["earthsearch:boa_offset_applied"], item["properties"]["s2:sequence"]
    write_item_collection(tmp_path / "items.json", items)
    with serve_directory(tmp_path) as server:
        cli(
            "classify",
            directory / "model.json",
            f"{server.url}/items.json",
            "--shard",
            "3/4",
            "-o",
            tmp_path / "maps",
        )
    (path,) = (tmp_path / "maps").glob("*_classes.tif")
    np.testing.assert_array_equal(read_raster(path), EXPECTED_MAP)
    opened = {request.name.partition("/")[0] for request in server.requests}
    assert opened == {"items.json", items[0]["id"], path.stem.removesuffix("_classes")}


def test_item_that_contradicts_its_file_or_has_no_bands_fails_alone(cli, directory, tmp_path):
    items = locate_items(read_items(directory), directory)
    items[1]["assets"]["red"]["proj:transform"][2] += 30
    items[2]["assets"] = {}
    path = write_item_collection(tmp_path / "items.json", items)
    result = cli.run_json("classify", directory / "model.json", path, "-o", tmp_path / "maps", status=1)
    assert list_statuses(result) == ["done", "failed", "failed"]
    assert "from (499980, 5000040) in EPSG:32633, but its STAC item declares" in result["scenes"][1]["error"]
    assert "has no asset with bands" in result["scenes"][2]["error"]


def test_period_without_items_is_refused(cli, directory, tmp_path):
    arguments = (
        directory / "model.json",
        directory / "items.json",
        "--datetime",
        "2020",
        "-o",
        tmp_path / "maps",
    )
    assert "The dates run from 2023-06-01" in cli.run_refused("classify", *arguments)


def test_signatures_reach_no_message_or_output_and_may_change_between_runs(cli, directory, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    texts, output = [], tmp_path / "out"
    with serve_directory(directory) as server:
        for signature, expected in ("secret1", "done"), ("secret2", "kept"):
            items = locate_items(read_items(directory), server.url, f"?se=2030&sig={signature}%3D")
            items[2]["assets"]["red"]["href"] = f"{server.url}/absent/B04.tif?sig={signature}"
            path = write_item_collection(tmp_path / "items.json", items)
            arguments = "run", path, "--labels", directory / "labels.tif", "-o", output, "--json"
            texts += [cli(*arguments, "--dry-run").output, (result := cli(*arguments, status=1)).output]
            assert list_statuses(json.loads(result.stdout)) == [expected, expected, "failed"]
        array = rsfeature.open_scene(items[0])
        texts += [repr(array), repr(array.attrs), repr(array.data.dask), caplog.text]
    assert "absent/B04.tif" in texts[1]
    assert not [text for text in texts if "secret" in text]
    assert not [path for path in output.iterdir() if b"secret" in path.read_bytes()]


def test_documented_example_writes_zarr(directory, tmp_path, monkeypatch):
    write_item_collection(tmp_path / "items.json", locate_items(read_items(directory), directory))
    stripes = [box(499_980 + left, 4_999_320, 500_220 + left, 5_000_040) for left in (0, 240, 480)]
    geopandas.GeoDataFrame({"class": [1, 2, 3]}, geometry=stripes, crs=32633).to_file(
        tmp_path / "fields.gpkg"
    )
    monkeypatch.chdir(tmp_path)
    (code,) = [block for block in read_code_blocks("docs/stac.md", "python") if "to_zarr" in block]
    exec(code, namespace := {})
    assert namespace["classes"].chunks
    result = xarray.open_zarr("map.zarr", decode_coords="all", mask_and_scale=False)
    np.testing.assert_array_equal(result.classes, EXPECTED_MAP)
    assert (result.classes.dtype, result.classes.rio.nodata, result.rio.crs) == ("uint8", 0, "EPSG:32633")
    assert result.rio.transform()[:6] == (10, 0, 499_980, 0, -10, 5_000_040)
    assert result.confidence[12:].min() > 0.5


def classify_area(cli, model, directory, bounds):
    """Serve `directory`, map `bounds` of its items.json to a.tif, and return the server."""
    geopandas.GeoDataFrame(geometry=[box(*bounds)], crs=32633).to_file(aoi := directory / "aoi.gpkg")
    with serve_directory(directory) as server:
        cli("classify", model, f"{server.url}/items.json", "--aoi", aoi, "-o", directory / "a.tif")
    return server


def test_items_outside_area_are_not_opened(cli, directory, tmp_path):
    items = [build_sentinel_item(tile=0), write_sentinel_item(tmp_path, tile=1), build_sentinel_item(tile=2)]
    write_item_collection(tmp_path / "items.json", items)
    server = classify_area(cli, directory / "model.json", tmp_path, (500_800, 4_999_400, 501_200, 4_999_800))
    np.testing.assert_array_equal(read_raster(tmp_path / "a.tif"), EXPECTED_MAP[24:64, 10:50])
    assert {request.name.partition("/")[0] for request in server.requests} == {"items.json", items[1]["id"]}


def test_area_of_one_percent_fetches_at_most_five_percent_of_bytes(cli, directory, tmp_path):
    item, rng = build_sentinel_item(is_offset_applied=False), np.random.default_rng(0)
    for asset in item["assets"].values():
        name, pixel_size = asset["href"][-7:-4], asset["proj:transform"][0]
        asset["proj:shape"] = shape = [40_960 // pixel_size] * 2
        pixels = np.full(shape, 4, "uint8")
        if name != "SCL":
            mean = 1000 + round(10_000 * np.interp(SENTINEL_BANDS[name], WAVELENGTHS, SPECTRA[0]))
            pixels = rng.integers(mean - 16, mean + 16, shape, "uint16")
        profile = {"driver": "COG", "compress": "zstd", "level": 1, "blocksize": 2560 // pixel_size}
        transform = Affine(*asset["proj:transform"])
        write_raster(tmp_path / asset["href"], pixels, crs="EPSG:32633", transform=transform, **profile)
    write_item_collection(tmp_path / "items.json", [item])
    left, top = 499_980 + 9_500, 5_000_040 - 9_500  # across three tiles in each direction
    server = classify_area(cli, directory / "model.json", tmp_path, (left, top - 4100, left + 4100, top))
    np.testing.assert_array_equal(read_raster(tmp_path / "a.tif"), np.ones((410, 410)))
    assert server.sent_bytes <= 0.05 * sum(path.stat().st_size for path in tmp_path.glob("*/*.tif"))
