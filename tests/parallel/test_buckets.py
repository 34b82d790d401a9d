"""Outputs in a bucket, written by a cluster with no shared directory, and by processes that are killed."""

import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from distributed import Client

import rsfeature
from rsfeature.storage.object_stores import RETRY_CONFIG
from tests.helpers import make_three_class_scene, read_maps, write_raster, write_tiles
from tests.object_store import Bucket


def test_cluster_needs_no_shared_directory(cli, batch, bucket, cluster, tmp_path, monkeypatch):
    large_scene = write_raster(
        tmp_path / "large.tif", make_three_class_scene(1500, 1500, noise=700)[0], tiled=True
    )
    cli("classify", batch.model, large_scene, "-o", tmp_path / "threads")
    tiles = [bucket.upload_file(path) for path in sorted(batch.tiles.iterdir())]
    for index in range(2):
        (tmp_path / f"worker{index}").mkdir()
        with monkeypatch.context() as context:
            context.setenv("TMPDIR", str(tmp_path / f"worker{index}"))
            cluster.add_worker()
    with Client(scheduler_file=cluster.file) as client:
        client.wait_for_workers(2)
        cli("run", *tiles, "--labels", bucket.upload_file(batch.labels), "-o", f"{bucket.url}/run")
        model = f"{bucket.url}/run/model.json"
        cli("classify", model, bucket.upload_file(large_scene), "-o", f"{bucket.url}/large")
        bucket.upload_file(batch.tiles / "tile001.tif", "tile000.tif")  # the workers have cached the first
        rsfeature.classify(model, tiles[0], f"{bucket.url}/changed")
        monkeypatch.chdir(tmp_path)
        with pytest.raises(rsfeature.RsfeatureError, match="workers cannot access"):
            rsfeature.classify(model, tiles, "/proc/self/cwd/out")  # another directory in each process
    assert any(".partial/" in path for path in bucket.read_counts() if path.startswith(f"/{bucket.name}"))
    remote = bucket.download_prefix("run", tmp_path / "run")
    assert (remote / "model.json").read_bytes() == batch.model.read_bytes()
    assert read_maps(remote) == batch.maps
    assert read_maps(bucket.download_prefix("large", tmp_path / "large")) == read_maps(tmp_path / "threads")
    changed_maps = read_maps(bucket.download_prefix("changed", tmp_path / "changed"))
    assert changed_maps == {"tile000_classes.tif": batch.maps["tile001_classes.tif"]}
    assert not [key for key in bucket.list_keys() if "/." in key]
    assert not list(tmp_path.glob("worker*/.*"))


def test_twenty_kills_and_failing_requests_leave_no_wrong_partial_or_missing_object(
    model_file, bucket, tmp_path, monkeypatch
):
    bucket, tiles = Bucket(bucket.endpoint, "flaky"), write_tiles(tmp_path / "tiles", 2, size=128)
    rsfeature.classify(model_file, tiles, local := tmp_path / "local", confidence=True)
    expected_maps, expected_names = read_maps(local), sorted(path.name for path in local.iterdir())
    monkeypatch.setitem(RETRY_CONFIG, "backoff", {"init_backoff": timedelta(milliseconds=1)})
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temporary"))

    def kill_and_rerun(index):
        """Kill a run once it has stored a random number of its objects, and return whether it was running."""
        rng, url = random.Random(index), f"{bucket.url}/{index}"
        key_count = rng.randrange(1, len(expected_names) - 2)
        command = [
            sys.executable,
            "-m",
            "rsfeature",
            "classify",
            model_file,
            tiles,
            "--confidence",
            "-o",
            url,
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and len(bucket.list_keys(f"{index}/")) < key_count:
                time.sleep(rng.uniform(0, 0.2))
            process.kill()
        assert (
            read_maps(bucket.download_prefix(index, tmp_path / f"killed{index}")).items()
            <= expected_maps.items()
        )
        assert not any(result.error for result in rsfeature.classify(model_file, tiles, url, confidence=True))
        remote = bucket.download_prefix(index, tmp_path / f"rerun{index}")
        assert sorted(path.name for path in remote.iterdir()) == expected_names
        assert read_maps(remote) == expected_maps
        for path in *local.glob("*.xml"), *local.glob("*.vrt"):
            assert (remote / path.name).read_bytes() == path.read_bytes()
        return process.returncode == -signal.SIGKILL

    kill_count = run_count = 0
    with ThreadPoolExecutor(4) as pool:  # a run mostly waits to retry
        while kill_count < 20 and run_count < 40:
            indices = range(run_count, run_count + 20 - kill_count)
            kill_count, run_count = kill_count + sum(pool.map(kill_and_rerun, indices)), indices.stop
    assert kill_count == 20
    assert bucket.read_counts()["faults"] > 100
    assert not list((tmp_path / "temporary").iterdir())
