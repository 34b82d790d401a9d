import json
import os
import socket
import subprocess
import sys

import dask
import numpy as np
import pyogrio
import pytest
from distributed import Client

import rsfeature
from rsfeature.options import RunOptions
from rsfeature.parallel.factory import open_runner
from tests.helpers import make_three_class_scene, read_maps, wait_until, write_raster


@pytest.fixture(scope="module")
def workers(cluster):
    processes = [cluster.add_worker(), cluster.add_worker()]
    with Client(scheduler_file=cluster.file, set_as_default=False) as client:
        client.wait_for_workers(2)
    return processes


@pytest.fixture(scope="module")
def large_scene(tmp_path_factory):
    pixels, _ = make_three_class_scene(2500, 2300, noise=700)
    return write_raster(tmp_path_factory.mktemp("large") / "large.tif", pixels, tiled=True)


def test_cluster_results_equal_thread_results(cli, batch, cluster, workers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # not the workers' directory
    tiles, labels = os.path.relpath(batch.tiles), os.path.relpath(batch.labels)
    cli("run", tiles, "--labels", labels, "-o", "out", "--scheduler", cluster.file)
    assert (tmp_path / "out/model.json").read_bytes() == batch.model.read_bytes()
    assert read_maps(tmp_path / "out") == batch.maps


@pytest.mark.parametrize("arguments", [["classify", "--context", "--confidence"], ["reduce"]], ids=str)
def test_large_scene_is_split_across_workers(cli, batch, cluster, workers, large_scene, tmp_path, arguments):
    address = json.loads(cluster.file.read_text())["address"]
    cli(*arguments, batch.model, large_scene, "-o", tmp_path / "threads")
    with Client(address, set_as_default=False) as client:
        counts_before = client.run(lambda dask_worker: dask_worker.state.executed_count)
        cli(*arguments, batch.model, large_scene, "-o", tmp_path / "cluster", "--scheduler", address)
        counts_after = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert all(counts_after[worker] > counts_before[worker] for worker in counts_before)
    assert read_maps(tmp_path / "cluster") == read_maps(tmp_path / "threads")
    assert not list(tmp_path.glob("*/.*"))


def test_open_runner_uses_active_client(batch, cluster, workers):
    with Client(scheduler_file=cluster.file), open_runner(RunOptions()) as runner:
        assert set(runner.map(lambda _: os.getpid(), range(8))) <= {worker.pid for worker in workers}
        assert runner.map_reduce(str, range(9), lambda a, b: a + b) == "012345678"
        lazy_map = rsfeature.load_model(batch.model).classify(
            rsfeature.open_scene(batch.tiles / "tile000.tif")
        )
        assert lazy_map.values.tobytes() == batch.maps["tile000_classes.tif"]


def test_truncated_tile_does_not_fail_other_tiles(cli, batch, cluster, workers, large_scene, tmp_path):
    (tmp_path / "damaged_tile.tif").write_bytes(large_scene.read_bytes()[:-3_000_000])
    options = "-o", tmp_path / "out", "--scheduler", cluster.file
    result = cli("classify", batch.model, batch.tiles, tmp_path / "damaged_tile.tif", *options, status=1)
    assert "damaged_tile" in result.stderr
    assert read_maps(tmp_path / "out") == batch.maps
    assert not list(tmp_path.glob("out/.*"))


def test_run_recovers_from_killed_worker(cli, batch, cluster, workers, large_scene, tmp_path):
    inputs = batch.model, large_scene, batch.tiles, "--context"
    cli("classify", *inputs, "-o", tmp_path / "threads")
    command = [sys.executable, "-m", "rsfeature", "classify", *inputs, "-o", tmp_path / "cluster"]
    with subprocess.Popen([*command, "--scheduler", cluster.file]) as process:
        wait_until(lambda: list(tmp_path.glob("cluster/.large*/*")))
        workers[0].kill()
        assert not (tmp_path / "cluster/large_classes.tif").exists()
    workers[0] = cluster.add_worker()
    assert process.returncode == 0
    assert read_maps(tmp_path / "cluster") == read_maps(tmp_path / "threads")
    assert not list(tmp_path.glob("cluster/.*"))


def test_task_that_kills_workers_returns_killed_result():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"),
        open_runner(RunOptions()) as runner,
    ):
        assert runner.map(lambda _: os._exit(1), [0], killed_result="killed") == ["killed"]
        assert runner.map(str, [1, 2]) == ["1", "2"]


def test_unreachable_scheduler_is_reported(cli, batch, tmp_path):
    arguments = "classify", batch.model, batch.tiles, "-o", tmp_path / "out", "--scheduler"
    assert "no scheduler file" in cli.run_refused(*arguments, tmp_path / "absent.json")
    with socket.socket() as bound_socket, dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        bound_socket.bind(("127.0.0.1", 0))
        assert "Cannot connect" in cli.run_refused(*arguments, f"127.0.0.1:{bound_socket.getsockname()[1]}")


def test_audit_on_cluster_equals_audit_on_threads(cli, cluster, workers, tmp_path):
    pixels, truth = make_three_class_scene(1100, 60)
    labels = truth * (np.arange(1100) % 100 < 30)[:, None]
    labels[1000:1030, :20] = 3  # crosses the boundary of two tiles
    arguments = (
        "audit",
        write_raster(tmp_path / "a.tif", pixels),
        "-l",
        write_raster(tmp_path / "b.tif", labels),
    )
    options = "--merge", "a=1", "--overwrite", "-o", tmp_path / "suspects.gpkg"
    expected = cli.run_json(*arguments, *options, "--workers", 2)
    assert [(item["suggested_class"], item["pixels"]) for item in expected["suspects"]] == [("a", 600)]
    assert cli.run_json(*arguments, *options, "--scheduler", cluster.file) == expected
    assert pyogrio.read_dataframe(tmp_path / "suspects.gpkg").area.tolist() == [600 * 30**2]
