"""Remote reads against a real HTTP server that injects faults."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from rasterio.windows import Window

from rsfeature import RsfeatureError
from tests.helpers import make_three_class_scene, write_raster
from tests.range_server import serve_directory
from tests.scenes import find_single_scene, read_block

PIXELS, LABELS = make_three_class_scene(512, 512)
TRANSIENT_FAULTS = "close", "reset", "truncate", 429, 503
PROFILES = {
    "deflate.tif": {"driver": "COG", "blocksize": 128, "compress": "deflate"},
    "lerc.tif": {"driver": "COG", "blocksize": 128, "compress": "lerc"},
    "lossless.jp2": {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100},
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("served")
    for name, profile in PROFILES.items():
        write_raster(directory / name, PIXELS, **profile)
    return directory


@pytest.fixture
def server(directory, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.001")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve_directory(directory) as server:
        yield server


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize("fault", TRANSIENT_FAULTS)
@pytest.mark.parametrize("first_index", range(3))  # the HEAD request, the header, or the pixels
def test_three_consecutive_faults_are_retried(server, name, fault, first_index):
    indices = itertools.count(-first_index)
    server.get_fault = lambda _: fault if 0 <= next(indices) < 3 else None
    scene = find_single_scene(f"{server.url}/{name}")
    np.testing.assert_array_equal(read_block(scene).pixels, PIXELS)
    assert scene.grid.crs
    assert next(indices) > 3


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize("fault", [*TRANSIENT_FAULTS, 403, 404])
def test_persistent_fault_is_an_error_and_not_nodata(server, name, fault):
    scene = find_single_scene(f"{server.url}/{name}")
    server.get_fault = lambda request: fault if request.offset else None
    with pytest.raises(RsfeatureError, match=name):
        read_block(scene)


def test_absent_file_is_not_retried(server):
    with pytest.raises(RsfeatureError, match="404"):
        find_single_scene(f"{server.url}/absent.tif")
    assert len(server.requests) == 1


def test_envi_file_fails_instead_of_reading_zeros(server, directory):
    path = write_raster(directory / "cube.dat", PIXELS, driver="ENVI")
    # rasterio holds the GIL while it probes for sidecar files, which would block this process's server.
    local_source = find_single_scene(path).source_bands[0].source
    window, out = Window(0, 0, 512, 512), np.empty_like(PIXELS)
    with replace(local_source, path=f"{server.url}/cube.dat").open() as read:
        np.testing.assert_array_equal(read(range(4), window, out), PIXELS)
        server.get_fault = lambda _: "truncate"
        with pytest.raises(RsfeatureError, match=r"cube\.dat"):
            read(range(4), window, out)


def test_erdas_file_is_refused(server, directory):
    write_raster(directory / "scene.img", PIXELS, driver="HFA")
    with pytest.raises(RsfeatureError, match="Download it"):
        find_single_scene(f"{server.url}/scene.img")


def test_truncated_header_does_not_lose_tags(server, directory):
    """The response ends after the image file directory, but before the values of its last tags."""
    write_raster(directory / "tags.tif", PIXELS[0], nodata=12345, **PROFILES["deflate.tif"])
    server.truncated_size = (directory / "tags.tif").read_bytes().index(b"12345")
    faults = iter([None, "truncate"])
    server.get_fault = lambda _: next(faults, None)
    assert find_single_scene(f"{server.url}/tags.tif").source_bands[0].nodata == 12345


def test_small_file_is_read_from_a_server_without_range_requests(server, directory):
    write_raster(directory / "small.tif", PIXELS[:, :64, :64])
    server.supports_ranges = False
    np.testing.assert_array_equal(
        read_block(find_single_scene(f"{server.url}/small.tif")).pixels, PIXELS[:, :64, :64]
    )
