"""The commands from labelled scenes to maps, compared with float64 reference implementations."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score

from tests.helpers import make_three_class_scene, read_raster, write_raster

NINE_CLASSES = [2, 3, 5, 6, 8, 10, 11, 12, 14]


def compute_reference_bound(means, covariances):
    total = 0
    for (m1, c1), (m2, c2) in itertools.combinations(zip(means, covariances, strict=True), 2):
        mean = (c1 + c2) / 2
        log_determinants = [np.linalg.slogdet(matrix)[1] for matrix in (mean, c1, c2)]
        total += np.exp(
            -(m1 - m2) @ np.linalg.solve(mean, m1 - m2) / 8
            - log_determinants[0] / 2
            + (log_determinants[1] + log_determinants[2]) / 4
        )
    return total / len(means)


@pytest.fixture
def files(tmp_path):
    pixels, truth = make_three_class_scene()
    return write_raster(tmp_path / "scene.tif", pixels), write_raster(tmp_path / "labels.tif", truth)


@pytest.mark.parametrize("name", ["indian_pines", "north_carolina"])
def test_run_classifies_sample_scene_on_input_grid(cli, samples, tmp_path, name):
    scene, labels = samples / name / "scene.tif", samples / name / "labels.tif"
    payload = cli.run_json("run", scene, "--labels", labels, "-o", tmp_path)
    with rasterio.open(scene) as source, rasterio.open(tmp_path / "scene_classes.tif") as result:
        assert (result.shape, result.transform, result.crs) == (source.shape, source.transform, source.crs)
        classes, valid = result.read(1), source.read_masks().all(axis=0)
        np.testing.assert_array_equal(classes != result.nodata, valid)
    truth = read_raster(labels)
    labelled = (truth > 0) & valid
    values, truth = read_raster(scene)[:, labelled].T.astype(float), truth[labelled]
    ids, pixels = np.unique(truth, return_counts=True)
    lda = (
        LinearDiscriminantAnalysis(priors=np.full(len(ids), 1 / len(ids))).fit(values, truth).predict(values)
    )
    assert balanced_accuracy_score(truth, classes[labelled]) > balanced_accuracy_score(truth, lda) + 0.02
    # Equal priors do not maximise the overall accuracy.
    assert np.mean(classes[labelled] == truth) > np.mean(lda == truth) - 0.01
    assert [(c["id"], c["pixels"]) for c in payload["classes"]] == list(zip(ids, pixels, strict=True))
    assert payload["scenes"][0]["counts"] == {str(class_id): (classes == class_id).sum() for class_id in ids}
    assert (tmp_path / "model.json").exists()
    assert (tmp_path / "report.html").exists()


def test_unregularised_model_and_map_match_scipy(cli, samples, tmp_path):
    scene, truth = samples / "indian_pines/scene.tif", read_raster(samples / "indian_pines/labels.tif")
    labels = write_raster(
        tmp_path / "nine.tif", truth * np.isin(truth, NINE_CLASSES), crs=None, transform=None
    )
    model = tmp_path / "model.json"
    payload = cli.run_json("train", scene, "--labels", labels, "-k", 6, "--regularize", "none", "-o", model)
    cli("classify", model, scene, "-o", tmp_path / "map.tif")
    cli("reduce", model, scene, "-o", tmp_path / "reduced.tif")

    bands = read_raster(scene).transpose(1, 2, 0).astype(float)
    reduced = bands @ np.transpose(payload["matrix"]) + payload["offset"]

    def estimate_gaussians(values):
        groups = [values[truth == class_id] for class_id in NINE_CLASSES]
        return [group.mean(axis=0) for group in groups], [np.cov(group.T) for group in groups]

    scores = [
        multivariate_normal(*moments).logpdf(reduced)
        for moments in zip(*estimate_gaussians(reduced), strict=True)
    ]
    assert (
        read_raster(tmp_path / "map.tif") == np.take(NINE_CLASSES, np.argmax(scores, axis=0))
    ).mean() >= 0.9995
    np.testing.assert_allclose(read_raster(tmp_path / "reduced.tif").transpose(1, 2, 0), reduced, atol=1e-3)
    assert payload["bound"] == pytest.approx(compute_reference_bound(*estimate_gaussians(reduced)), rel=1e-8)
    assert payload["full_bound"] == pytest.approx(
        compute_reference_bound(*estimate_gaussians(bands)), rel=1e-6
    )
    assert payload["bound"] < 0.18


@pytest.mark.parametrize("extra_options", [[], ["--context", "--confidence", "--reject", "0.05"]])
def test_model_and_map_are_independent_of_block_size_and_workers(cli, tmp_path, extra_options):
    pixels, truth = make_three_class_scene(37, 53, noise=900)
    pixels[:, 5:9, 10:30] = 0
    scene = write_raster(tmp_path / "a.tif", pixels, nodata=0)
    labels = write_raster(tmp_path / "l.tif", truth)
    contents = []
    for index, (size, worker_count) in enumerate([(1000, 1), (8, 3), (16, 2)]):
        model, maps = tmp_path / f"{index}.json", tmp_path / str(index)
        run_options = ["--block-size", size, "--workers", worker_count]
        cli("train", scene, "--labels", labels, "-o", model, *run_options)
        cli("classify", model, scene, "-o", maps, *run_options, *extra_options)
        contents.append(
            [model.read_bytes(), *(read_raster(path).tobytes() for path in sorted(maps.glob("*.tif")))]
        )
    assert len(contents[0]) == (3 if extra_options else 2)
    assert contents[0] == contents[1] == contents[2]


def test_classify_distinguishes_rejected_from_nodata(cli, model_file, tmp_path):
    pixels, truth = make_three_class_scene()
    pixels[:, 0, 0], pixels[:, 0, 1] = 0, 60_000
    scene = write_raster(tmp_path / "a.tif", pixels, nodata=0)
    payload = cli.run_json("classify", model_file, scene, "--reject", 0.001, "-o", tmp_path / "map.tif")
    (record,) = payload["scenes"]
    expected = truth.copy()
    expected[0, :2] = 0, 255
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif"), expected)
    assert (record["nodata"], record["rejected"]) == (1, 1)


def test_sequential_rule_writes_bands_used(cli, files, tmp_path):
    scene, labels = files
    options = "--rule", "sequential", "--method", "select", "-k", 3
    cli("train", scene, "--labels", labels, *options, "-o", tmp_path / "m.json")
    cli("classify", tmp_path / "m.json", scene, "-o", tmp_path / "map.tif")
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif"), read_raster(labels))
    assert read_raster(tmp_path / "map_bands_used.tif").mean() < 1.5
    assert "--rule gaussian" in cli.run_refused(
        "classify", tmp_path / "m.json", scene, "--context", "-o", tmp_path / "x"
    )


def test_info_lists_least_separable_pairs_first(cli, model_file):
    distances = [pair["jeffries_matusita"] for pair in cli.run_json("info", model_file)["pairs"]]
    assert len(distances) == 3
    assert distances == sorted(distances)
    assert "k = 2" in cli("info", model_file).stdout


def test_dry_run_lists_outputs_and_writes_nothing(cli, files, model_file, tmp_path):
    (plan,) = cli.run_json("classify", model_file, files[0], "-o", tmp_path / "out", "--dry-run")["scenes"]
    assert plan["outputs"] == [str(tmp_path / "out/scene_classes.tif")]
    assert len(plan["bands"]) == 4
    assert (
        "scene_classes.tif"
        in cli("run", files[0], "-l", files[1], "-o", tmp_path / "out", "--dry-run").stdout
    )
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("subcommand", ["run", "train", "classify", "reduce"])
@pytest.mark.parametrize("fault", ["missing", "text", "empty", "truncated striped", "truncated tiled"])
def test_commands_reject_unreadable_scene(cli, model_file, tmp_path, subcommand, fault):
    pixels, truth = make_three_class_scene(128, 128)
    scene, labels = tmp_path / "corrupt.tif", write_raster(tmp_path / "labels.tif", truth)
    if fault.startswith("truncated"):
        layout = {"tiled": True, "blockxsize": 32, "blockysize": 32} if "tiled" in fault else {}
        scene.write_bytes(write_raster(scene, pixels, **layout).read_bytes()[:90_000])
    elif fault != "missing":
        scene.write_text("not a raster" * (fault == "text"))
    inputs = [scene, "--labels", labels] if subcommand in ("run", "train") else [model_file, scene]
    assert "corrupt.tif" in cli.run_refused(subcommand, *inputs, "-o", tmp_path / "new/out")
    assert not (tmp_path / "new").exists()


def test_classify_rejects_wrong_band_count(cli, model_file, tmp_path):
    scene = write_raster(tmp_path / "a.tif", make_three_class_scene(band_count=5)[0])
    assert "5 bands" in cli.run_refused("classify", model_file, scene, "-o", tmp_path / "out")


def test_run_rejects_labels_outside_scene(cli, files, tmp_path):
    distant_labels = write_raster(
        tmp_path / "far.tif",
        make_three_class_scene()[1],
        transform=rasterio.Affine(30, 0, 700_000, 0, -30, 3e6),
    )
    assert "700" in cli.run_refused("run", files[0], "--labels", distant_labels, "-o", tmp_path / "out")


@pytest.mark.parametrize("option", [("-k", 0), ("-k", 5), ("--reject", 2), ("--threshold", 0)], ids=str)
def test_run_rejects_out_of_range_option(cli, files, tmp_path, option):
    assert str(option[1]) in cli.run_refused(
        "run", files[0], "--labels", files[1], *option, "-o", tmp_path / "out"
    )


def test_classify_rejects_newer_model_version(cli, files, model_file, tmp_path):
    (tmp_path / "new.json").write_text(
        json.dumps(json.loads(model_file.read_text()) | {"version": 99, "rule": 1})
    )
    assert "Upgrade" in cli.run_refused("classify", tmp_path / "new.json", files[0], "-o", tmp_path / "out")


def test_usage_error_exits_with_status_2(cli, files):
    cli("train", files[0], "-o", "model.json", status=2)
    cli("classify", "model.json", "-o", "out", status=2)


def list_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "rsfeature", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_classify_and_assess_import_no_unused_library(files, model_file, tmp_path):
    assert not list_imported_modules("--help") & {"numpy", "numba", "rasterio"}
    large_libraries = {
        "pandas",
        "xarray",
        "matplotlib",
        "pyproj",
        "pyogrio",
        "shapely",
        "distributed",
        "dask.array",
    }
    assert (
        not list_imported_modules("classify", model_file, files[0], "-o", tmp_path / "map.tif")
        & large_libraries
    )
    assert "numba" not in list_imported_modules("assess", tmp_path / "map.tif", "--labels", files[1])
