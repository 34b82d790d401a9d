import logging
import traceback

import numpy as np
import pytest
from rasterio.windows import Window

from rsfeature import RsfeatureError
from rsfeature.storage.urls import redact_credentials
from tests.helpers import make_three_class_scene, read_raster, write_raster
from tests.range_server import serve_directory
from tests.scenes import find_single_scene, read_block

PIXELS, LABELS = make_three_class_scene(512, 512)


@pytest.fixture(scope="module")
def cog(tmp_path_factory):
    return write_raster(
        tmp_path_factory.mktemp("cog") / "a.tif", PIXELS, driver="COG", blocksize=128, compress="deflate"
    )


@pytest.fixture
def server(cog, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.01")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    directory = cog.copy(tmp_path_factory.mktemp("served") / "tile.tif").parent
    with serve_directory(directory) as server:
        server.url = server.url.replace("://", "://user:secret1@") + "/tile.tif?sig=secret2"
        yield server


def test_window_read_requests_only_its_tiles(server, cog):
    scene = find_single_scene(server.url)
    assert scene.name == "tile"
    np.testing.assert_array_equal(read_block(scene, window=Window(0, 0, 99, 99)).pixels, PIXELS[:, :99, :99])
    assert server.sent_bytes < cog.stat().st_size / 5


def test_transient_errors_are_retried_without_logging_credentials(server, caplog):
    failed_offsets = set()

    def fail_once(request):
        is_first = request.offset not in failed_offsets
        failed_offsets.add(request.offset)
        return 503 if is_first else None

    server.get_fault = fail_once
    with caplog.at_level(logging.DEBUG):
        scene = find_single_scene(server.url)
        np.testing.assert_array_equal(read_block(scene).pixels, PIXELS)
    assert any(failed_offsets)
    assert "secret" not in caplog.text + repr(scene)


@pytest.mark.parametrize("fault", [503, 403, 404, "truncate"])
def test_persistent_error_raises_after_bounded_retries(server, fault, caplog, capfd):
    scene = find_single_scene(server.url)
    server.get_fault = lambda request: fault if request.offset else None
    with pytest.raises(RsfeatureError, match=r"tile\.tif") as failure:
        read_block(scene)
    assert len(server.requests) < 100
    assert "secret" not in "".join(
        [*traceback.format_exception(failure.value), caplog.text, *capfd.readouterr()]
    )


def test_stalled_response_times_out(server, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_LOW_SPEED_TIME", "1")
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    scene = find_single_scene(server.url)
    server.get_fault = lambda request: "stall" if request.offset else None
    with pytest.raises(RsfeatureError, match=r"tile\.tif"):
        read_block(scene, window=Window(400, 400, 9, 9))


def test_fingerprint_ignores_url_signature_but_not_content(server):
    fingerprint = find_single_scene(server.url).compute_fingerprint()
    assert find_single_scene(server.url + "3").compute_fingerprint() == fingerprint
    write_raster(server.directory / "tile.tif", PIXELS + 1, driver="COG", blocksize=128)
    assert find_single_scene(server.url + "4").compute_fingerprint() != fingerprint


def test_run_on_remote_scene_stores_no_credentials(server, cli, tmp_path):
    labels = write_raster(tmp_path / "labels.tif", LABELS * (np.arange(512) < 8)[:, None])
    result = cli("run", server.url, "--labels", labels, "-k", 2, "-o", tmp_path / "out")
    np.testing.assert_array_equal(read_raster(tmp_path / "out/tile_classes.tif"), LABELS)
    output_bytes = b"".join(file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())
    assert b"secret1" not in output_bytes
    assert b"secret2" not in output_bytes
    assert "secret" not in result.output


def test_s3_scene_is_read_from_custom_endpoint(cog, bucket):
    scene = find_single_scene(bucket.upload_file(cog, "2020/a.tif"))
    np.testing.assert_array_equal(read_block(scene).pixels, PIXELS)
    with pytest.raises(RsfeatureError, match=rf"{bucket.url}/b\.tif"):
        find_single_scene(f"{bucket.url}/b.tif")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cannot read https://me:p@ss@host/a.tif?x=1&y=2: gone.", "Cannot read https://host/a.tif: gone."),
        ("a.tif?sig=abc%3D, band 1: failed_offsets", "a.tif, band 1: failed_offsets"),
        ("'/vsicurl?header.key=1&url=https%3A%2F%2Fhost'", "'/vsicurl'"),
        ("s3://KEY:se/cr+et@bucket/a and https://me:a?b@host/b", "s3://bucket/a and https://host/b"),
        ("/work/https:/me:secret@host/a?key=secret", "/work/https:/host/a"),
        ("(http://host:8080/a@2x.png?key=secret)", "(http://host:8080/a@2x.png)"),
        ("Is /data/me@home/a.tif whole? No.", "Is /data/me@home/a.tif whole? No."),
    ],
)
def test_redact_credentials_removes_user_password_and_query(text, expected):
    assert redact_credentials(text) == expected
