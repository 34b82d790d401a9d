import runpy
import sys

import numpy as np
import pandas as pd
import pytest

import rsfeature
from tests.helpers import read_raster


@pytest.fixture
def run_workflow(samples, tmp_path, monkeypatch):
    """A function that runs a workflow as a script, and returns its CSV tables by name."""

    def run_script(name):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
        runpy.run_path(str(samples.parent / "workflows" / name), run_name="__main__")
        assert len(list(tmp_path.glob("*.png"))) == 1
        return {path.stem: pd.read_csv(path, index_col=0) for path in tmp_path.glob("*.csv")}

    return run_script


def test_reflections_workflow_decreases_bound_toward_best_known(run_workflow):
    tables = run_workflow("compression_by_reflections.py")
    assert np.all(np.diff(tables["bound_by_reflection"].to_numpy().ravel()) < 1e-9)
    assert tables["conjecture"].loc[6, "best known"] == pytest.approx(0.11482, rel=0.005)
    # The columns descend: k reflections, 5k reflections, the best known bound, the Monte Carlo error.
    assert np.all(np.diff(tables["conjecture"]) <= 0)


def test_sequential_workflow_reproduces_table_ii_and_threshold_tradeoff(run_workflow):
    tables = run_workflow("sequential_recognition.py")
    assert tables["table_ii"].loc["effective, J"].round(2).tolist()[:4] == [4.22, 8.44, 11.33, 13.33]
    tradeoff = tables["sequential"]
    assert tradeoff["mean bands"].is_monotonic_increasing
    assert tradeoff.loc[1.0, "mean bands"] == 20
    assert tradeoff.loc[0.99, "mean bands"] < 20
    assert tradeoff.loc[0.99, "error"] < tradeoff.loc[1.0, "error"] + 0.01 < tradeoff.loc[0.5, "error"]


def test_discriminants_workflow_halves_nearest_mean_error(run_workflow):
    rules = run_workflow("linear_discriminants.py")["rules"]
    assert rules.loc["original space", "(0.5, -0.5)"] == 2
    assert rules["held-out error"].iloc[1:].max() < rules.loc["original space", "held-out error"] / 2


def test_sequential_rule_with_threshold_one_matches_gaussian_rule(samples):
    scene, labels = (read_raster(samples / "north_carolina" / name) for name in ("scene.tif", "labels.tif"))
    options = {"k": 4, "method": "select", "regularize": "none"}
    expected = rsfeature.train(scene, labels, **options).classify(scene)
    model = rsfeature.train(scene, labels, rule="sequential", **options)
    np.testing.assert_array_equal(model.classify(scene, threshold=1), expected)
