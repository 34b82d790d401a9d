import json
import subprocess
import sys
from pathlib import Path

import rasterio

from tests.helpers import read_maps, read_raster

WORKFLOWS = Path(__file__).parents[2] / "workflows"


def run_command(*command, **options):
    subprocess.run(list(map(str, command)), check=True, timeout=300, **options)


def test_train_and_classify_workflow_writes_map_on_scene_grid(samples, tmp_path):
    run_command(sys.executable, WORKFLOWS / "train_and_classify.py", tmp_path)
    with (
        rasterio.open(tmp_path / "classes.tif") as result,
        rasterio.open(samples / "north_carolina/scene.tif") as scene,
    ):
        assert (result.shape, result.nodata) == (scene.shape, 0)
        assert result.transform.almost_equals(scene.transform)
        assert set(result.read().ravel()) == set(range(8))


def test_local_cluster_workflow_matches_threads(batch, tmp_path):
    run_command(sys.executable, WORKFLOWS / "local_cluster.py", batch.tiles, batch.labels, tmp_path)
    assert read_maps(tmp_path) == batch.maps


def test_slurm_array_workflow_matches_threads(cli, batch, slurm, tmp_path):
    script = WORKFLOWS / "slurm_array.sh"
    run_command(
        "sbatch", "--wait", "--array=0-1", script, batch.model, batch.tiles, "maps", env=slurm, cwd=tmp_path
    )
    assert read_maps(tmp_path / "maps") == batch.maps
    assert len(json.loads((tmp_path / "maps/summary-1-of-2.json").read_text())["scenes"]) == 6
    scenes = cli.run_json("classify", batch.model, batch.tiles, "-o", tmp_path / "maps")["scenes"]
    assert {scene["status"] for scene in scenes} == {"kept"}


def test_slurm_cluster_workflow_matches_threads(batch, slurm, tmp_path):
    command = sys.executable, WORKFLOWS / "slurm_cluster.py", batch.tiles, batch.labels, "out"
    run_command(*command, "--interface", "lo", "--jobs", 2, "--cores", 1, env=slurm, cwd=tmp_path)
    assert (tmp_path / "out/model.json").read_bytes() == batch.model.read_bytes()
    assert read_maps(tmp_path / "out") == batch.maps


def test_time_series_workflow_maps_another_year(samples, tmp_path):
    run_command(sys.executable, WORKFLOWS / "time_series.py", tmp_path)
    earlier, later = (
        read_raster(path)
        for path in (*tmp_path.glob("2021/results/*_classes.tif"), tmp_path / "2023/map.tif")
    )
    assert (later > 0).sum() > 0.99 * read_raster(samples / "north_carolina/scene.tif").all(axis=0).sum()
    assert (earlier == later).mean() > 0.9
