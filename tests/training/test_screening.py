"""Command-line training on degenerate data: singular classes, and constant or dependent bands."""

import json

import numpy as np
import pytest

from tests.helpers import make_three_class_scene, read_raster, write_raster


@pytest.fixture
def write_inputs(tmp_path):
    def write_rasters(scene, labels, name="scene"):
        scene_path = write_raster(tmp_path / f"{name}.tif", scene)
        return scene_path, "--labels", write_raster(tmp_path / f"{name}_labels.tif", labels)

    return write_rasters


@pytest.fixture
def train_and_classify(cli, write_inputs, tmp_path):
    """Return a function that trains and classifies, and returns the model summary, the map and stderr."""

    def run_commands(scene, labels, *options, name="scene"):
        arguments = write_inputs(scene, labels, name)
        model, output = tmp_path / f"{name}.json", tmp_path / f"{name}_map.tif"
        result = cli("train", *arguments, "-o", model, *options, "--json")
        cli("classify", model, arguments[0], "-o", output)
        return json.loads(result.stdout), read_raster(output), " ".join(result.stderr.split())

    return run_commands


def make_overlapping_scene():
    """Make a scene whose classes overlap, so that any change in the model changes the map."""
    return make_three_class_scene(noise=400)


def make_undersized_classes():
    rng = np.random.default_rng(0)
    labels = np.zeros(32 * 32, np.uint8)
    for class_id, count in enumerate([1, 5, 20, 21], 1):
        labels[200 * class_id :][:count] = class_id
    scene = rng.uniform(1000, 4000, (20, 5))[:, labels] + rng.normal(0, 20, (20, labels.size))
    return scene.reshape(20, 32, 32).astype(np.uint16), labels.reshape(32, 32)


def test_train_keeps_and_reports_classes_with_fewer_pixels_than_bands(train_and_classify):
    scene, labels = make_undersized_classes()
    model, classes, messages = train_and_classify(scene, labels)
    assert [map_class["pixels"] for map_class in model["classes"]] == [1, 5, 20, 21]
    assert np.array_equal(classes[labels > 0], labels[labels > 0])
    assert "class 1 with 1, class 2 with 5, class 3 with 20, class 4 with 21" in messages


def test_unregularized_train_rejects_singular_classes(cli, write_inputs, tmp_path):
    message = cli.run_refused(
        "train", *write_inputs(*make_undersized_classes()), "-o", tmp_path / "m.json", "--regularize", "none"
    )
    assert all(f"lass {class_id} " in message for class_id in (1, 2, 3))
    assert "lass 4" not in message
    assert "--regularize auto" in message


def test_train_reports_class_of_identical_pixels(train_and_classify):
    scene, labels = make_three_class_scene()
    scene[:, :5, :10], labels[:5, :10] = 777, 4
    model, classes, messages = train_and_classify(scene, labels)
    assert np.isfinite(model["matrix"]).all()
    assert np.array_equal(classes, labels)
    assert "identical, so check the labels: class 4" in messages


@pytest.mark.parametrize(
    ("get_value", "get_mask", "expected_note"),
    [
        (lambda labels: 500, lambda labels: labels == 2, "band 3 in class 2"),
        (lambda labels: 500, lambda labels: labels > 0, "constant over all labelled pixels: band 3"),
        (lambda labels: 500 + labels.astype(int), lambda labels: labels > 0, "band 3 in class 1"),
    ],
)
def test_train_reports_constant_band(train_and_classify, get_value, get_mask, expected_note):
    scene, labels = make_three_class_scene()
    scene[2] = np.where(get_mask(labels), get_value(labels), scene[2])
    _, classes, messages = train_and_classify(scene, labels)
    assert np.array_equal(classes, labels)
    assert expected_note in messages


@pytest.mark.parametrize("options", [[], ["--regularize", "none"], ["--method", "pca", "-k", 2]])
def test_linearly_dependent_bands_do_not_change_the_map(train_and_classify, options):
    scene, labels = make_overlapping_scene()
    padded = np.concatenate([scene, scene[1:2], scene[:1] + scene[2:3]])
    model, classes, messages = train_and_classify(padded, labels, *options, name="six")
    assert np.array_equal(classes, train_and_classify(scene, labels, *options)[1])
    assert not np.array(model["matrix"])[:, 4:].any()
    assert "earlier bands: band 5, band 6" in messages


def test_rank_excludes_duplicate_band(cli, write_inputs):
    scene, labels = make_overlapping_scene()
    bands = cli.run_json("rank", *write_inputs(np.concatenate([scene, scene[1:2]]), labels))["bands"]
    assert sorted(bands) == [1, 2, 3, 4]


@pytest.mark.parametrize("options", [[], ["-k", 1], ["--subclasses", "auto"], ["--subclasses", 3]])
def test_bound_and_map_are_invariant_to_band_units(train_and_classify, options):
    scene, labels = make_overlapping_scene()
    scales, offsets = np.array([[1e-4, 1, -3e3, 1e-7], [-0.2, 1e5, 0, 0]])[..., None, None]
    model, classes, _ = train_and_classify(scene, labels, *options)
    rescaled_model, rescaled_classes, _ = train_and_classify(
        scene * scales + offsets, labels, *options, name="other"
    )
    assert rescaled_model["bound"] == pytest.approx(model["bound"], rel=1e-6)
    assert np.array_equal(classes, rescaled_classes)
    assert (classes != labels).any()


def test_train_rejects_single_class(cli, write_inputs, tmp_path):
    scene, labels = make_three_class_scene()
    assert "one class" in cli.run_refused(
        "train", *write_inputs(scene, np.ones_like(labels)), "-o", tmp_path / "m.json"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [(["-k", 0], "at least 1"), (["-k", 5], "4 usable bands"), (["-k", 3, "--method", "lda"], "from 1 to 2")],
)
def test_train_rejects_k_out_of_range(cli, write_inputs, tmp_path, options, message):
    scene, labels = make_three_class_scene()
    padded = np.concatenate([scene, scene[:1]])
    assert message in cli.run_refused(
        "train", *write_inputs(padded, labels), "-o", tmp_path / "m.json", *options
    )
