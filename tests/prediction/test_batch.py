"""Batches: names, reruns, failures, shards and mosaics."""

import json
import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from rio_cogeo import cog_validate

import rsfeature
from tests.helpers import make_three_class_scene, read_maps, read_raster, write_raster, write_tiles


@pytest.fixture
def tiles(tmp_path):
    return write_tiles(tmp_path / "tiles", 5)


def list_statuses(payload):
    return [scene["status"] for scene in payload["scenes"]]


def test_batch_writes_maps_summary_and_mosaic(cli, model_file, tiles, tmp_path):
    output = tmp_path / "out"
    payload = cli.run_json("classify", model_file, tiles, "-o", output, "--confidence")
    assert json.loads((output / "summary.json").read_text())["scenes"] == payload["scenes"]
    assert list_statuses(payload) == ["done"] * 5
    moved_output = output.rename(tmp_path / "moved")
    for output_name in "classes", "confidence":
        expected = np.hstack(
            [read_raster(path) for path in sorted(moved_output.glob(f"*_{output_name}.tif"))]
        )
        np.testing.assert_array_equal(read_raster(moved_output / f"{output_name}.vrt"), expected)
    with (
        rasterio.open(moved_output / "classes.vrt") as mosaic,
        rasterio.open(moved_output / "tile000_classes.tif") as first_map,
    ):
        assert (mosaic.transform, mosaic.crs, mosaic.nodata) == (
            first_map.transform,
            first_map.crs,
            first_map.nodata,
        )
        assert mosaic.colormap(1)[2] == first_map.colormap(1)[2]


def test_batch_writes_no_mosaic_for_dates_of_one_footprint(cli, model_file, tmp_path):
    scenes = [
        write_raster(tmp_path / date / "a.tif", make_three_class_scene()[0]) for date in ("may", "july")
    ]
    cli("classify", model_file, *scenes, "-o", tmp_path / "out")
    assert len(read_maps(tmp_path / "out")) == 2
    assert not list((tmp_path / "out").glob("*.vrt"))


@pytest.mark.parametrize("subcommand", ["classify", "run"])
@pytest.mark.parametrize("kept_byte_count", [10, 5000], ids=["no header", "no pixels"])
def test_batch_isolates_unreadable_scene_and_rerun_processes_only_it(
    cli, model_file, tiles, tmp_path, kept_byte_count, subcommand
):
    corrupt_path, output = tiles / "tile002.tif", tmp_path / "out"
    labels = write_raster(tmp_path / "labels.tif", make_three_class_scene()[1])
    inputs = [model_file, tiles] if subcommand == "classify" else [tiles, "--labels", labels]
    content = corrupt_path.read_bytes()
    corrupt_path.write_bytes(content[:kept_byte_count])
    assert "tile002" in cli(subcommand, *inputs, "-o", output, status=1).stderr
    summary = json.loads((output / "summary.json").read_text())
    assert list_statuses(summary) == ["done", "done", "failed", "done", "done"]
    assert len(read_maps(output)) == 4
    corrupt_path.write_bytes(content)
    (output / ".tile002_classes.tif.0123456789ab.partial").write_text("left by a kill")
    payload = cli.run_json(subcommand, *inputs, "-o", output)
    assert list_statuses(payload) == ["kept", "kept", "done", "kept", "kept"]
    assert all(sum(scene["counts"].values()) == 32 * 32 for scene in payload["scenes"])
    assert not list(output.glob(".*"))


@pytest.mark.parametrize("change", ["model", "scene", "option", "scale", "foreign", "truncated"])
def test_classify_replaces_different_output_only_with_overwrite(cli, model_file, tiles, tmp_path, change):
    scene, output, extra_options = tiles / "tile000.tif", tmp_path / "map.tif", []
    cli("classify", model_file, scene, "-o", output)
    if change == "model":
        model_file = tmp_path / "other.json"
        rsfeature.train(*make_three_class_scene(seed=5, noise=600)).save(model_file)
    elif change == "scene":
        scene = tiles / "tile001.tif"
    elif change == "foreign":
        write_raster(output, make_three_class_scene()[1])
    elif change == "truncated":
        output.write_bytes(output.read_bytes()[:-200])
    else:
        extra_options = ["--context"] if change == "option" else ["--scale", "1.01"]
    previous_content = output.read_bytes()
    assert "--overwrite" in cli.run_refused("classify", model_file, scene, "-o", output, *extra_options)
    assert output.read_bytes() == previous_content
    assert list_statuses(
        cli.run_json("classify", model_file, scene, "-o", output, *extra_options, "--overwrite")
    ) == ["done"]


def test_output_path_must_not_be_an_input(cli, model_file, tiles, tmp_path):
    scene, labels = tiles / "tile000.tif", write_raster(tmp_path / "labels.tif", make_three_class_scene()[1])
    (tmp_path / "link.tif").symlink_to(scene)
    for output in scene, tmp_path / "link.tif":
        assert "also an input" in cli.run_refused("classify", model_file, scene, "-o", output, "--overwrite")
    assert "also an input" in cli.run_refused("train", scene, "--labels", labels, "-o", labels, "--overwrite")


def test_train_replaces_different_model_only_with_overwrite(cli, tiles, tmp_path):
    labels = write_raster(tmp_path / "labels.tif", make_three_class_scene()[1])
    train = "train", tiles / "tile000.tif", "--labels", labels, "-o", tmp_path / "model.json"
    cli(*train, "-k", 2)
    cli(*train, "-k", 2)
    assert "--overwrite" in cli.run_refused(*train, "-k", 3)
    cli(*train, "-k", 3, "--overwrite")
    assert rsfeature.load_model(tmp_path / "model.json").k == 3


def test_batch_preserves_summary_of_other_program(cli, model_file, tiles):
    (tiles / "summary.json").write_text('{"mine": 1}')
    assert "summary.json" in cli.run_refused("classify", model_file, tiles, "-o", tiles)
    (tiles / "summary.json").unlink()
    cli("classify", model_file, tiles, "-o", tiles)
    assert list_statuses(cli.run_json("classify", model_file, tiles, "-o", tiles)) == ["kept"] * 5


def test_overwrite_removes_stale_sidecars(cli, model_file, tiles, tmp_path):
    output = write_raster(tmp_path / "map.tif", make_three_class_scene()[1])
    stale_metadata = (
        '<PAMDataset><PAMRasterBand band="1"><Description>stale</Description></PAMRasterBand></PAMDataset>'
    )
    (tmp_path / "map.tif.aux.xml").write_text(stale_metadata)
    shutil.copy(output, tmp_path / "map.tif.ovr")
    cli("classify", model_file, tiles / "tile000.tif", "-o", output, "--overwrite")
    assert "stale" not in (tmp_path / "map.tif.aux.xml").read_text()
    assert not (tmp_path / "map.tif.ovr").exists()


def test_shards_share_directory_and_unsharded_run_completes_batch(cli, model_file, tiles, tmp_path):
    output = tmp_path / "out"
    for shard in "0/3", "2/3", "7/8":
        cli("classify", model_file, tiles, "-o", output, "--shard", shard)
    summaries = [json.loads((output / f"summary-{i}-of-3.json").read_text()) for i in (0, 2)]
    assert [[scene["scene"] for scene in summary["scenes"]] for summary in summaries] == [
        ["tile000", "tile003"],
        ["tile002"],
    ]
    payload = cli.run_json("classify", model_file, tiles, "-o", output)
    assert list_statuses(payload) == ["kept", "done", "kept", "kept", "done"]
    cli("classify", model_file, tiles, "-o", tmp_path / "plain")
    assert read_maps(output) == read_maps(tmp_path / "plain")
    assert "I/N" in cli.run_refused("classify", model_file, tiles, "-o", tmp_path / "x", "--shard", "3/3")


def test_cog_overviews_contain_only_class_ids(cli, tmp_path):
    pixels, truth = make_three_class_scene(1100, 1200, noise=900)
    rsfeature.train(pixels[:, :20], np.where(truth[:20] == 2, 200, 10), k=2, regularize="none").save(
        tmp_path / "m.json"
    )
    scene = write_raster(tmp_path / "a.tif", pixels)
    cli("classify", tmp_path / "m.json", scene, "-o", tmp_path / "plain.tif")
    cli("classify", tmp_path / "m.json", scene, "-o", tmp_path / "map.tif", "--cog", "--confidence")
    for name in "map.tif", "map_confidence.tif":
        assert cog_validate(tmp_path / name, strict=True)[0]
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif"), read_raster(tmp_path / "plain.tif"))
    for level in 0, 1:
        with rasterio.open(tmp_path / "map.tif", overview_level=level) as overview:
            assert set(np.unique(overview.read())) == {10, 200}


def test_output_preserves_crs_that_geotiff_cannot_encode(cli, model_file, tmp_path):
    scene = write_raster(
        tmp_path / "a.tif", make_three_class_scene()[0], crs="+proj=eqearth +lon_0=10 +datum=WGS84"
    )
    for subcommand in "classify", "reduce":
        cli(subcommand, model_file, scene, "-o", tmp_path / f"{subcommand}.tif")
        with rasterio.open(tmp_path / f"{subcommand}.tif") as result:
            assert result.crs.to_dict()["proj"] == "eqearth"


@pytest.mark.parametrize(
    ("subcommand", "size_fraction"),
    [("classify", 0.3), ("classify", 0.999), ("reduce", 0.3), ("reduce", 0.99999)],
)
def test_write_error_preserves_previous_output(cli, model_file, tmp_path, subcommand, size_fraction):
    scene = write_raster(tmp_path / "a.tif", make_three_class_scene(600, 600, noise=900)[0])
    output = tmp_path / "out/map.tif"
    cli(subcommand, model_file, scene, "-o", output)
    previous_content = {path: path.read_bytes() for path in output.parent.iterdir()}
    os.utime(scene, (0, 0))
    max_file_size = int(output.stat().st_size * size_fraction)
    process = subprocess.run(
        [sys.executable, "-m", "rsfeature", subcommand, model_file, scene, "-o", output, "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert "free space" in process.stderr
    assert "Traceback" not in process.stderr
    assert {path: path.read_bytes() for path in output.parent.iterdir()} == previous_content


def test_run_excludes_unreadable_labelled_scene_from_training(cli, tiles, tmp_path):
    labels = write_raster(tmp_path / "labels.tif", np.tile(make_three_class_scene()[1], 3))
    corrupt_path = tiles / "tile001.tif"
    corrupt_path.write_bytes(corrupt_path.read_bytes()[:5000])
    assert "tile001" in cli.run_refused("train", tiles, "--labels", labels, "-o", tmp_path / "model.json")
    payload = cli.run_json("run", tiles, "--labels", labels, "-o", tmp_path / "out", status=1)
    assert list_statuses(payload) == ["done", "failed", "done", "done", "done"]
    assert sum(record["pixels"] for record in payload["classes"]) == 2 * 32 * 32
    assert "tile001" in payload["notes"][-1]


def test_run_replaces_partial_model_once_scene_is_readable(cli, tiles, tmp_path):
    labels = write_raster(tmp_path / "labels.tif", np.tile(make_three_class_scene()[1], 3))
    label_subset = write_raster(tmp_path / "fewer.tif", np.tile(make_three_class_scene()[1], 2))
    arguments, output, corrupt_path = (
        ("run", tiles, "-k", 2, "--labels"),
        tmp_path / "out",
        tiles / "tile001.tif",
    )
    content = corrupt_path.read_bytes()
    corrupt_path.write_bytes(content[:5000])
    cli(*arguments, labels, "-o", output, status=1)
    corrupt_path.write_bytes(content)
    assert "another result" in cli.run_refused(*arguments, label_subset, "-o", output)
    assert list_statuses(cli.run_json(*arguments, labels, "-o", output)) == ["done"] * 5
    cli(*arguments, labels, "-o", tmp_path / "fresh")
    assert read_maps(output) == read_maps(tmp_path / "fresh")
    assert list_statuses(cli.run_json(*arguments, labels, "-o", output)) == ["kept"] * 5

    (output / "report.html").write_text("written by the user")
    assert "report.html" in cli.run_refused(*arguments, labels, "-o", output)


def test_overwrite_removes_stale_confidence_and_mosaics(cli, model_file, tiles, tmp_path):
    output = tmp_path / "out"
    cli("classify", model_file, tiles, "-o", output, "--confidence")
    cli("classify", model_file, tiles, "-o", output, "--overwrite")
    assert len(list(output.glob("*confidence*"))) == 6  # the maps are the same, so these are still valid
    user_file = write_raster(output / "tile000_confidence.tif", make_three_class_scene()[1])
    cli("classify", model_file, tiles, "-o", output, "--context", "--overwrite", "--shard", "0/1")
    assert list(output.glob("*confidence*")) == [user_file]
    assert not list(output.glob("*.vrt"))


def test_classify_applies_band_selection_before_band_matching(cli, model_file, tmp_path):
    pixels, _ = make_three_class_scene(noise=600)
    plain = write_raster(tmp_path / "a.tif", pixels)
    padded = write_raster(tmp_path / "b.tif", pixels[[3, 0, 1, 2, 3]])
    cli("classify", model_file, plain, "-o", tmp_path / "plain.tif", "--bands", "1-4")
    cli("classify", model_file, padded, "-o", tmp_path / "padded.tif", "--exclude-bands", "1")
    assert np.array_equal(read_raster(tmp_path / "plain.tif"), read_raster(tmp_path / "padded.tif"))
    assert "3 bands" in cli.run_refused(
        "classify", model_file, plain, "-o", tmp_path / "few.tif", "--bands", "1-3"
    )


@pytest.mark.parametrize("subcommand", ["train", "rank", "sample"])
def test_output_must_be_regular_file(cli, tiles, tmp_path, monkeypatch, subcommand):
    monkeypatch.chdir(tmp_path)
    arguments = subcommand, tiles, "--labels", write_raster(tiles / "labels.tif", make_three_class_scene()[1])
    os.mkfifo("pipe")
    for output in "http://127.0.0.1/out", "pipe", "new/":
        cli.run_refused(*arguments, "-o", output, "--overwrite")
    assert len(cli.run_json(*arguments, "-o", "out", "--dry-run")["scenes"]) == 5
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pipe", "tiles"]


def test_error_message_omits_url_credentials(cli):
    assert "secret" not in cli.run_refused("info", "https://me:secret@127.0.0.1/model.json?key=secret")
