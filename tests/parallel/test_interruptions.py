"""Kills, signals and cold JIT caches, in real processes."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import rsfeature
from tests.helpers import make_three_class_scene, read_maps, wait_until, write_raster, write_tiles

COMMAND = sys.executable, "-m", "rsfeature"


@pytest.fixture(scope="module")
def job(cli, model_file, tmp_path_factory):
    """Arguments for a batch of small tiles and one scene that is split, and the expected maps."""
    directory = tmp_path_factory.mktemp("job")
    tiles = write_tiles(directory / "tiles", 8, size=128)
    write_raster(tiles / "large.tif", make_three_class_scene(1500, 1500, noise=700)[0], tiled=True)
    arguments = "classify", model_file, tiles, "--confidence", "--context", "--quiet"
    cli(*arguments, "-o", directory / "out")
    return arguments, read_maps(directory / "out")


def test_fifty_kills_leave_no_wrong_partial_or_missing_output(cli, job, tmp_path):
    arguments, expected = job
    rng, kill_count, max_delay = random.Random(0), 0, 0.2
    for attempt in range(500):
        output = tmp_path / str(attempt)
        with subprocess.Popen([*COMMAND, *arguments, "-o", output], stdout=subprocess.DEVNULL) as process:
            wait_until(output.exists)  # a kill during start-up would test nothing
            time.sleep(rng.uniform(0, max_delay))
            process.kill()
        was_killed = not (output / "summary.json").exists()
        kill_count += was_killed
        max_delay *= 1.05 if was_killed else 0.7  # adapt to the duration of the run
        assert read_maps(output).items() <= expected.items()
        cli(*arguments, "-o", output)
        assert read_maps(output) == expected
        assert len(list(output.glob("*.aux.xml"))) == 9
        assert not list(output.glob(".*"))
        shutil.rmtree(output)
        if kill_count == 50:
            break
    assert kill_count == 50


@pytest.mark.parametrize(
    "stop_signal", [signal.SIGINT, signal.SIGTERM], ids=lambda stop_signal: stop_signal.name
)
def test_signal_stops_run_and_removes_temporary_files(job, tmp_path, stop_signal):
    arguments, expected = job
    slow_command = [*COMMAND, *arguments, "--block-size", "16", "-o", tmp_path]
    with subprocess.Popen(
        slow_command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(stop_signal, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: list(tmp_path.glob(".*.partial")))
        process.send_signal(stop_signal)
        messages = process.stderr.read()
    assert process.returncode == 128 + stop_signal
    assert "Traceback" not in messages
    assert not list(tmp_path.glob(".*"))
    assert read_maps(tmp_path).items() < expected.items()


def test_eight_processes_share_cold_jit_cache(model_file, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    pixels, _ = make_three_class_scene(noise=600)
    dtypes = ["uint16", "float32"] * 4  # two kernels, which a race could swap
    scenes = [write_raster(tmp_path / f"{i}.tif", pixels.astype(dtype)) for i, dtype in enumerate(dtypes)]
    for output, inputs in (tmp_path / "cold", scenes), (tmp_path / "warm", scenes[:2]):
        commands = [[*COMMAND, "classify", model_file, scene, "-o", output / scene.name] for scene in inputs]
        processes = [
            subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
            for command in commands
        ]
        messages = "".join(process.communicate()[1] for process in processes)
        assert [process.returncode for process in processes] == [0] * len(inputs)
        assert ("Compiling" in messages) == (output.name == "cold")
    assert len({*read_maps(tmp_path / "cold").values(), *read_maps(tmp_path / "warm").values()}) == 1


def test_classify_runs_from_read_only_installation(cli, model_file, tmp_path):
    """Root ignores permissions, so a regular file blocks the path of every cache directory."""
    package = shutil.copytree(
        Path(rsfeature.__file__).parent, tmp_path / "rsfeature", ignore=lambda *_: ["__pycache__"]
    )
    blocking_file = package / "kernels/__pycache__"
    blocking_file.touch()
    environment = os.environ | dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocking_file)
    )
    scene = write_raster(tmp_path / "a.tif", make_three_class_scene(noise=600)[0])
    subprocess.run(
        [*COMMAND, "classify", model_file, scene, "-o", "read_only"],
        cwd=tmp_path,
        env=environment,
        check=True,
    )
    cli("classify", model_file, scene, "-o", tmp_path / "writable")
    assert read_maps(tmp_path / "read_only") == read_maps(tmp_path / "writable")
    assert not list(tmp_path.rglob("*.nbc"))
