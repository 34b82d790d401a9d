"""What is requested from a real HTTP server, and when."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window

import rsfeature
from rsfeature.block import Block
from rsfeature.extraction import labelled_tiles, plan
from rsfeature.io.sources.direct import remote_file, tile_cache
from rsfeature.raster.prefetch import PrefetchingReader, Stage, iterate_windows
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, read_raster, write_raster
from tests.range_server import serve_directory
from tests.scenes import find_single_scene, make_transform, read_block

SIDE, TILE_SIDE = 768, 128
PIXELS, LABELS = make_three_class_scene(SIDE, SIDE, noise=600)
TILED = {"tiled": True, "blockxsize": TILE_SIDE, "blockysize": TILE_SIDE, "compress": "deflate", "nodata": 0}
BAND_NAMES = [f"T17SNV_20230823T095559_B0{index}.tif" for index in range(2, 6)]
DATE_NAMES = [f"scene_2022-0{month}-01.tif" for month in range(1, 6)]
TILE_WINDOWS = [Window(x * TILE_SIDE, y * TILE_SIDE, TILE_SIDE, TILE_SIDE) for y, x in np.ndindex(6, 6)]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Band files, of which the last is coarser; and a series whose third date has clouds in the top half."""
    directory = tmp_path_factory.mktemp("served")
    for name, plane, step in zip(BAND_NAMES, PIXELS, (1, 1, 1, 2), strict=True):
        write_raster(directory / name, plane[::step, ::step], transform=make_transform(30 * step), **TILED)
    for index, name in enumerate(DATE_NAMES):
        write_raster(directory / name, make_three_class_scene(SIDE, SIDE, seed=index)[0], **TILED)
        clouds = np.zeros((SIDE, SIDE), np.uint8)
        clouds[: SIDE // 2] = index == 2
        write_raster(directory / f"mask_{index}.tif", clouds, **TILED | {"nodata": None})
    return directory


@pytest.fixture
def server(directory, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.001")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve_directory(directory) as server:
        server.band_urls = [f"{server.url}/{name}" for name in BAND_NAMES]
        yield server


def find_fetched_tiles(server, name):
    """Return the (row, column) of each tile of the file `name` that a request beyond its header contains."""
    with tifffile.TiffFile(server.directory / name) as tiff:
        page = tiff.pages.first
        centres = np.add(page.dataoffsets, np.floor_divide(page.databytecounts, 2))
        column_count = page.imagewidth // TILE_SIDE
    requests = [item for item in server.requests if item.name == name and (item.offset or item.size > 2**14)]
    return {
        divmod(int(index), column_count)
        for item in requests
        for index in np.flatnonzero((item.offset <= centres) & (centres < item.offset + item.size))
    }


def require_concurrent_requests(server, count, is_counted):
    """Refuse the first `count` requests that satisfy `is_counted`, unless all of them are open at once."""
    barrier, passed = threading.Barrier(count, timeout=30), threading.Event()

    def get_fault(request):
        try:
            if is_counted(request) and not passed.is_set():
                barrier.wait()
                passed.set()
        except threading.BrokenBarrierError:
            return 403
        return None

    server.get_fault = get_fault
    return passed


@given(st.lists(st.integers(1, 6000), max_size=12))
def test_each_window_is_announced_in_both_stages_before_it_is_read(sides):
    windows, events = [Window(index, 0, side, side) for index, side in enumerate(sides)], []
    reader = PrefetchingReader(
        lambda _: Block.from_values(np.ones((1, 1))), lambda *call: events.append(call)
    )
    for window in iterate_windows(reader, windows, 4):
        events.append((window, "read"))
    for stage in *Stage, "read":
        assert [window for window, name in events if name == stage] == windows
    for window in windows:
        assert [name for item, name in events if item == window] == [*Stage, "read"]


@pytest.mark.parametrize("options", [{}, {"context": True, "block_size": 200}, {"workers": 1}], ids=str)
def test_remote_map_equals_local_map_although_one_request_in_ten_fails(server, model_file, tmp_path, options):
    faults = iter(["close", "reset", "truncate", 429, 503] * 1000)
    server.get_fault = lambda _: None if len(server.requests) % 10 else next(faults)
    rsfeature.classify(model_file, server.band_urls, tmp_path / "remote.tif", **options)
    paths = [server.directory / name for name in BAND_NAMES]
    rsfeature.classify(model_file, paths, tmp_path / "local.tif", **options)
    np.testing.assert_array_equal(read_raster(tmp_path / "remote.tif"), read_raster(tmp_path / "local.tif"))


def test_headers_are_fetched_concurrently(server):
    passed = require_concurrent_requests(server, len(BAND_NAMES), lambda request: request.method == "GET")
    assert len(find_single_scene(*server.band_urls).bands) == len(BAND_NAMES)
    assert passed.is_set()


def test_unannounced_read_fetches_from_all_files_concurrently(server):
    scene = find_single_scene(*server.band_urls)
    passed = require_concurrent_requests(server, len(BAND_NAMES), lambda request: request.offset)
    with scene.open(range(4)) as reader:
        np.testing.assert_array_equal(reader(TILE_WINDOWS[-1]).pixels[:3], PIXELS[:3, -128:, -128:])
    assert passed.is_set()


def test_announced_tiles_are_fetched_once_in_one_request_per_file(server):
    scene = find_single_scene(*server.band_urls)
    server.requests.clear()
    with scene.open(range(4)) as reader:
        for window in iterate_windows(reader, TILE_WINDOWS, 4):
            np.testing.assert_array_equal(reader(window).pixels[0], PIXELS[0][window.toslices()])
    assert sorted(request.name for request in server.requests) == BAND_NAMES


def test_threads_share_a_request_for_the_same_tile(server):
    scene = find_single_scene(server.band_urls[0])
    server.requests.clear()
    with scene.open([0]) as reader, ThreadPoolExecutor(1) as pool:
        reader(next(iterate_windows(reader, TILE_WINDOWS, 1)))
        block = pool.submit(read_block, scene, [0], TILE_WINDOWS[-1]).result()
    np.testing.assert_array_equal(block.pixels[0], PIXELS[0, -128:, -128:])
    assert len(server.requests) == 1


def test_buffer_is_bounded_and_released(server, monkeypatch):
    monkeypatch.setattr(remote_file, "BATCH_SIZE", batch_size := 2**16)
    scene = find_single_scene(*server.band_urls)
    server.requests.clear()
    with scene.open(range(3)) as reader:
        reader(next(iterate_windows(reader, TILE_WINDOWS, 3)))
        queue = remote_file._thread_state.queue
        wait([request.future for request in queue.started.values()])
        first_block_size = 3 * TILE_SIDE**2 * 2
        assert 2 * batch_size < server.sent_bytes < first_block_size + 4 * batch_size
    assert (queue.waiting, queue.started, queue.started_size) == ({}, {}, 0)


def test_training_fetches_only_the_tiles_under_its_labels(server, tmp_path):
    labels, tiles = np.zeros_like(LABELS), {(1, 1), (4, 2), (4, 4)}
    for y, x in tiles:
        region = Window(x * TILE_SIDE + 40, y * TILE_SIDE + 40, 20, 20).toslices()
        labels[region] = LABELS[region]
    rsfeature.train(server.band_urls[:3], write_raster(tmp_path / "labels.tif", labels), k=2, subclasses=1)
    assert [find_fetched_tiles(server, name) for name in BAND_NAMES[:3]] == [tiles] * 3


def test_training_fetches_a_stored_tile_once_for_all_of_its_parts(server, tmp_path, monkeypatch):
    monkeypatch.setattr(labelled_tiles, "MAX_TILE_VALUE_COUNT", 3 * 64**2)
    monkeypatch.setattr(plan, "measure_data_range", lambda *_: None)  # which reads a patch of each class
    monkeypatch.setattr(tile_cache, "_small_tiles", tile_cache._EvictionQueue(0))
    labels = write_raster(tmp_path / "labels.tif", LABELS * (np.arange(SIDE) < TILE_SIDE)[:, None])
    rsfeature.train(server.band_urls[:3], labels, k=2, subclasses=1, regularize="none")
    assert sum(request.name == BAND_NAMES[0] and request.size > 2**14 for request in server.requests) == 6


def test_area_of_interest_fetches_only_the_tiles_that_it_touches(server, model_file, tmp_path):
    corners = [TRANSFORM @ point for point in ((140, 140), (370, 140), (140, 330))]
    crs = {"type": "name", "properties": {"name": CRS}}
    polygon = {"type": "Polygon", "coordinates": [[*corners, corners[0]]], "crs": crs}
    (area := tmp_path / "area.geojson").write_text(json.dumps(polygon))
    rsfeature.classify(model_file, server.band_urls, tmp_path / "map.tif", aoi=area)
    assert find_fetched_tiles(server, BAND_NAMES[0]) == {(1, 1), (1, 2), (2, 1)}


def test_series_fetches_no_tile_that_its_mask_excludes(server, tmp_path):
    def write_scene_list(root):
        rows = [f"scene,{root}/{name},{root}/mask_{index}.tif" for index, name in enumerate(DATE_NAMES)]
        (tmp_path / "scenes.csv").write_text("\n".join(["scene,path,mask", *rows]))
        return {"scenes": tmp_path / "scenes.csv", "stack": True}

    labels = write_raster(tmp_path / "labels.tif", LABELS * (np.arange(SIDE) % 100 == 0)[:, None])
    model = rsfeature.train([], labels, k=2, subclasses=1, **write_scene_list(server.directory))
    for name, root in {"local.tif": server.directory, "remote.tif": server.url}.items():
        rsfeature.classify(model, [], tmp_path / name, block_size=TILE_SIDE, **write_scene_list(root))
    with rasterio.open(tmp_path / "remote.tif") as remote:
        np.testing.assert_array_equal(remote.read(1), read_raster(tmp_path / "local.tif"))
    assert len(find_fetched_tiles(server, DATE_NAMES[1])) == 36
    assert find_fetched_tiles(server, DATE_NAMES[2]) == {(y, x) for y in range(3, 6) for x in range(6)}
