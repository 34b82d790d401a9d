import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import rsfeature
from rsfeature import RsfeatureError
from rsfeature.storage import locks
from rsfeature.storage.atomic import list_hidden_files, resolve_output_path
from rsfeature.storage.locks import lock_outputs
from tests.helpers import make_three_class_scene, read_maps, wait_until, write_raster, write_tiles


@pytest.fixture(params=["disk", "bucket"])
def directory(request, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.2)
    return tmp_path if request.param == "disk" else resolve_output_path(request.getfixturevalue("bucket").url)


def test_second_run_is_refused_until_first_is_killed(cli, tmp_path):
    pixels, truth = make_three_class_scene()
    output = tmp_path / "out"
    commands = [
        ["run", write_raster(tmp_path / f"{name}.tif", pixels), "-k", "2", "-o", output, "--labels", labels]
        for name, class_ids in (("a", truth), ("b", 4 - truth))
        for labels in [write_raster(tmp_path / f"{name}_labels.tif", class_ids)]
    ]
    with subprocess.Popen([sys.executable, "-m", "rsfeature", *commands[0]]) as process:
        try:
            wait_until(lambda: any(path.stat().st_size for path in output.glob(".*.lock")))
            process.send_signal(signal.SIGSTOP)
            assert "Another command is writing" in cli.run_refused(*commands[1])
        finally:
            process.kill()
    cli(*commands[1], "--overwrite")
    assert not list(output.glob(".*.lock"))


def test_lock_refuses_only_commands_that_write_its_outputs(cli, model_file, tmp_path, directory):
    arguments = "classify", model_file, write_tiles(tmp_path / "tiles", 2), "-o", directory
    with lock_outputs(directory, [directory / "tile000_classes.tif"]):
        cli(*arguments, "--shard", "1/2")
        assert "tile000_classes.tif" in cli(*arguments, "--shard", "0/2", status=1).stderr
        assert "Another command" in cli(*arguments, "--overwrite", status=1).stderr
    assert [scene["status"] for scene in cli.run_json(*arguments)["scenes"]] == ["done", "kept"]
    assert not list_hidden_files(directory)


def test_concurrent_shards_share_directory(cli, model_file, tmp_path):
    tiles = write_tiles(tmp_path / "tiles", 8)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda i: rsfeature.classify(model_file, tiles, tmp_path / "out", shard=f"{i}/4"), range(4)
            )
        )
    cli("classify", model_file, tiles, "-o", tmp_path / "expected")
    assert read_maps(tmp_path / "out") == read_maps(tmp_path / "expected")


def test_exactly_one_of_simultaneous_commands_gets_lock(directory, monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 1)
    start, finish = threading.Barrier(4), threading.Barrier(4)

    def try_lock(_):
        start.wait(60)
        try:
            with lock_outputs(directory, [directory / "a.tif"]):
                finish.wait(60)
                return True
        except RsfeatureError:
            finish.wait(60)
            return False

    with ThreadPoolExecutor(4) as pool:
        assert [sum(pool.map(try_lock, range(4))) for _ in range(3)] == [1, 1, 1]


def test_lock_of_other_machine_holds_while_heartbeat_continues(directory, monkeypatch):
    with lock_outputs(directory, [directory / "a.tif"]):
        monkeypatch.setattr(locks, "_get_machine_id", lambda: "other")
        with (
            pytest.raises(RsfeatureError, match="Another command"),
            lock_outputs(directory, [directory / "a.tif"]),
        ):
            pass


@pytest.mark.parametrize("content", [json.dumps(["a.tif"]).encode(), b""], ids=["complete", "empty"])
def test_lock_of_other_machine_expires_without_heartbeat(directory, monkeypatch, content):
    monkeypatch.setattr(locks, "TIMEOUT_SECONDS", 0.2)
    (directory / ".rsfeature-1-other-1-1.lock").write_bytes(content)
    with lock_outputs(directory, [directory / "a.tif"]) as lock_path:
        assert list_hidden_files(directory) == [lock_path]
