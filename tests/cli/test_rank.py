import numpy as np
import pandas as pd
import pytest

import rsfeature
from tests.gaussians import compute_sample_statistics
from tests.helpers import make_three_class_scene, write_raster

PIXELS, TRUTH = make_three_class_scene(noise=300)


@pytest.fixture
def inputs(tmp_path):
    scene = write_raster(tmp_path / "scene.tif", PIXELS, names=["blue", "green", "red", "=1+1"])
    return scene, "--labels", write_raster(tmp_path / "labels.tif", TRUTH)


def test_rank_json_matches_order_bands_with_one_based_indices(cli, inputs):
    statistics = compute_sample_statistics(
        PIXELS.reshape(4, -1).T.astype(float), TRUTH.ravel(), training_priors=True
    )
    expected = rsfeature.order_bands(statistics, "divergence")
    payload = cli.run_json(
        "rank", *inputs, "--criterion", "divergence", "--regularize", "none", "--priors", "training"
    )
    assert payload["bands"] == [band + 1 for band in expected.bands]
    assert payload["scores"] == pytest.approx(expected.scores)


def test_rank_table_and_csv_contain_band_names(cli, inputs, tmp_path):
    text = cli("rank", *inputs, "-o", tmp_path / "order.csv").stdout
    table = pd.read_csv(tmp_path / "order.csv").set_index("band")
    assert table["name"].sort_index().tolist() == ["blue", "green", "red", "'=1+1"]
    assert [int(line.split()[1]) for line in text.splitlines()[1:]] == table.index.tolist()
    assert "green" in text


def test_rank_keeps_scene_band_indices_and_omits_redundant_bands(cli, inputs):
    write_raster(inputs[0], np.concatenate([PIXELS, PIXELS[1:2], PIXELS[0:1] + PIXELS[2:3]]))
    assert sorted(cli.run_json("rank", *inputs)["bands"]) == [1, 2, 3, 4]
    assert sorted(cli.run_json("rank", *inputs, "--bands", "3-5")["bands"]) == [3, 4, 5]


def test_rank_agrees_with_select_method(cli, inputs, tmp_path):
    arguments = *inputs, "--regularize", "none", "-k", 2
    matrix = cli.run_json("train", *arguments, "--method", "select", "-o", tmp_path / "model.json")["matrix"]
    assert (
        sorted(cli.run_json("rank", *arguments)["bands"])
        == (np.flatnonzero(np.any(matrix, axis=0)) + 1).tolist()
    )


def test_rank_error_writes_and_replaces_no_file(cli, inputs, tmp_path):
    assert "1 to 4" in cli.run_refused("rank", *inputs, "--count", 5, "-o", tmp_path / "order.csv")
    assert "input" in cli.run_refused("rank", *inputs, "-o", inputs[2], "--overwrite")
    (tmp_path / "old.csv").write_text("kept")
    assert "--overwrite" in cli.run_refused("rank", *inputs, "-o", tmp_path / "old.csv")


def test_rank_function_accepts_arrays_and_returns_zero_based_indices():
    ranking = rsfeature.rank(PIXELS, TRUTH, search="exhaustive", count=4)
    assert sorted(ranking.bands) == [0, 1, 2, 3]
    assert np.all(np.diff(ranking.scores) >= 0)
