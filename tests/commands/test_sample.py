from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rsfeature
from tests.helpers import TRANSFORM, make_three_class_scene, read_raster, write_raster
from tests.labelling import extract_labels, get_class_names, get_pixel_counts, make_field, write_vectors

PIXELS, TRUTH = make_three_class_scene()


@pytest.fixture
def inputs(tmp_path):
    pixels = PIXELS.copy()
    pixels[1, 2, 2] = 0
    shapes = [make_field(left, top, 6, 6) for top in (2, 20) for left in (2, 13, 24)]
    return (
        write_raster(
            tmp_path / "scene.tif", pixels, nodata=0, names=["B2", "B3", "B4", "B8"], scales=[1e-4] * 4
        ),
        write_vectors(tmp_path / "a.gpkg", shapes, {"id": [5, 6, 7] * 2, "class": ["=1+1", "b", "c"] * 2}),
    )


def test_sample_writes_one_row_per_valid_labelled_pixel(cli, inputs, tmp_path):
    assert cli.run_json("sample", inputs[0], "--labels", inputs[1], "-o", tmp_path / "a.csv")["rows"] == 215
    table = pd.read_csv(tmp_path / "a.csv")
    np.testing.assert_allclose(table[["B2", "B3", "B4", "B8"]].T, PIXELS[:, table.row, table.col] * 1e-4)
    np.testing.assert_allclose([table.x, table.y], TRANSFORM @ (table.col + 0.5, table.row + 0.5))
    np.testing.assert_array_equal(table.class_id, TRUTH[table.row, table.col] + 4)
    assert table.groupby("feature").size().to_dict() == {1: 35, 2: 36, 3: 36, 4: 36, 5: 36, 6: 36}
    assert set(table["class"]) == {"'=1+1", "b", "c"}
    assert (set(table.scene), set(table.crs)) == ({"scene"}, {"EPSG:32617"})


@pytest.mark.parametrize("from_raster", [False, True])
def test_sample_table_trains_model_that_classifies_scene(cli, inputs, tmp_path, from_raster):
    scene, labels = inputs[0], TRUTH + 4 if from_raster else inputs[1]
    rsfeature.sample(scene, labels, tmp_path / "a.csv")
    expected = extract_labels(scene, labels)
    for data in extract_labels([], tmp_path / "a.csv"), extract_labels(scene, tmp_path / "a.csv"):
        assert get_pixel_counts(data) == get_pixel_counts(expected)
        assert get_class_names(data) == get_class_names(expected)
        np.testing.assert_allclose(np.sort(data.samples.values, 0), np.sort(expected.samples.values, 0))
    cli("train", "--labels", tmp_path / "a.csv", "-o", tmp_path / "model.json")
    cli("classify", tmp_path / "model.json", scene, "-o", tmp_path / "map.tif")
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif")[3:], TRUTH[3:] + 4)


def test_sample_with_model_matches_reduced_raster(cli, inputs, tmp_path):
    scene, labels = inputs
    cli("train", scene, "--labels", labels, "-k", 2, "-o", tmp_path / "model.json")
    cli("reduce", tmp_path / "model.json", scene, "-o", tmp_path / "reduced.tif")
    cli("sample", scene, "--labels", labels, "--model", tmp_path / "model.json", "-o", tmp_path / "a.csv")
    table = pd.read_csv(tmp_path / "a.csv")
    expected = read_raster(tmp_path / "reduced.tif")[:, table.row, table.col]
    np.testing.assert_allclose(table[["reduced_1", "reduced_2"]].T, expected, rtol=1e-6)


def test_sample_replaces_file_only_with_overwrite(cli, inputs, tmp_path):
    command = "sample", inputs[0], "--labels", inputs[1], "-o"
    (tmp_path / "a.csv").write_text("mine")
    assert "--overwrite" in cli.run_refused(*command, tmp_path / "a.csv")
    assert "also an input" in cli.run_refused(*command, inputs[1], "--overwrite")
    cli(*command, tmp_path / "a.csv", "--overwrite")


def test_documented_cross_validation_is_not_inflated(tmp_path, monkeypatch):
    """On noise, the accuracy is that of chance unless the matrix has seen the held-out pixels."""
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).normal(size=(60, 10, 32))
    rsfeature.sample(noise, TRUTH[:10], "samples.csv")
    namespace = {}
    page = (Path(__file__).parents[2] / "docs/labels.md").read_text()
    exec(
        next(block for block in page.split("```") if "PredefinedSplit" in block).removeprefix("python"),
        namespace,
    )
    assert namespace["scores"].mean() == pytest.approx(1 / 3, abs=0.07)
    rsfeature.sample(noise, TRUTH[:10], "reduced.csv", rsfeature.train(noise, TRUTH[:10], k=4))
    assert "fold" not in pd.read_csv("reduced.csv")
