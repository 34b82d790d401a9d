import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsfeature
from rsfeature import RsfeatureError
from tests.helpers import TRANSFORM, write_raster
from tests.labelling import (
    compute_fingerprint,
    extract_labels,
    get_class_names,
    get_pixel_counts,
    make_field,
    write_vectors,
)

NAMES = np.array(["", "cloud", "oak", "Trees, evergreen", "water"])
TRUTH = np.repeat(np.arange(1, 5, dtype=np.uint8), 8)[None].repeat(32, axis=0)
PIXELS = np.random.default_rng(0).normal(100.0 * TRUTH, 5, (3, 32, 32))
POLYGONS = [make_field(left, 0, 8, 32) for left in range(0, 32, 8)]
OPTIONS = {"merge": "forest=OAK, Trees, evergreen", "exclude_classes": "cloud"}


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", PIXELS)


@pytest.fixture
def class_names(tmp_path):
    pd.DataFrame({"id": range(1, 5), "name": NAMES[1:]}).to_csv(tmp_path / "names.csv")
    return tmp_path / "names.csv"


@pytest.fixture
def polygons(tmp_path):
    return write_vectors(tmp_path / "a.gpkg", POLYGONS, {"class": NAMES[1:]})


@pytest.fixture
def spectra():
    return pd.DataFrame(PIXELS.reshape(3, -1).T).add_prefix("band_").assign(label=NAMES[TRUTH.ravel()])


@pytest.mark.parametrize(
    "options",
    [
        OPTIONS,
        {"merge": {"forest": [3, "oak"]}, "exclude_classes": [1]},
        {"merge": ["wood=2", "forest=wood,3"], "exclude_classes": 1},
    ],
)
def test_recoding_equals_editing_labels_of_every_kind(
    scene, polygons, class_names, spectra, tmp_path, options
):
    edited = np.take([0, 0, 2, 2, 4], TRUTH)
    expected = compute_fingerprint(extract_labels(scene, edited))[1:]
    (tmp_path / "list.csv").write_text("path,labels\nscene.tif,a.gpkg\n")
    for training_set in (
        extract_labels(scene, polygons, **options),
        extract_labels(None, None, scenes=tmp_path / "list.csv", **options),
        extract_labels(scene, TRUTH, class_names=class_names, **options),
        extract_labels(scene, write_raster(tmp_path / "a.tif", TRUTH), class_names=class_names, **options),
    ):
        assert get_class_names(training_set) == {2: "forest", 4: "water"}
        assert compute_fingerprint(training_set)[1:] == expected
    assert get_pixel_counts(extract_labels(None, spectra, **options)) == {2: 512, 4: 256}


@pytest.mark.parametrize(
    ("merge", "expected"),
    [
        ("water=1,2", {3: "Trees, evergreen", 4: "water"}),
        ("4=1,2,4", {3: "Trees, evergreen", 4: "water"}),
        ("10=1,2,3", {4: "water", 10: "10"}),
        (["land=1,2", "land=3"], {1: "land", 4: "water"}),
    ],
)
def test_merged_class_keeps_id_of_class_that_it_is_named_after(scene, polygons, merge, expected):
    assert get_class_names(extract_labels(scene, polygons, merge=merge)) == expected


def test_overlaps_of_merged_or_excluded_classes_do_not_conflict(scene, tmp_path):
    path = write_vectors(tmp_path / "a.gpkg", [POLYGONS[0]] * 3 + [POLYGONS[3]], {"class": NAMES[1:]})
    assert get_pixel_counts(extract_labels(scene, path, **OPTIONS)) == {2: 256, 4: 256}
    assert rsfeature.assess(np.take([0, 2, 2, 2, 4], TRUTH), TRUTH, merge="a=1,2,3").overall_accuracy == 1


@pytest.mark.parametrize("verb", ["run", "train", "rank", "sample", "assess"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            ["--merge", "a=1,9"],
            "--merge names the unknown class '9'. Give the name or id of one of: 1, 2, 3, 4.",
        ),
        (["--exclude-classes", "1", "--exclude-classes", "oak"], "unknown class 'oak'"),
        (["--merge", "a=1,2", "--merge", "b=2,3"], "'2', which is already merged into 'a'"),
        (["--merge", "1,2"], "Give NAME=A,B"),
    ],
)
def test_invalid_class_is_rejected_by_every_command(cli, scene, tmp_path, verb, options, cause):
    labels = write_raster(tmp_path / "a.tif", TRUTH)
    output = tmp_path / {"run": "out", "train": "out.json"}.get(verb, "out.csv")
    arguments = verb, labels if verb == "assess" else scene, "-l", labels, "-o", output, *options
    assert cause in cli.run_refused(*arguments)
    assert verb == "assess" or cause in cli.run_refused(*arguments, "--dry-run")


@pytest.mark.parametrize("options", [OPTIONS, {"merge": "forest=2,3", "exclude_classes": "1"}])
@pytest.mark.parametrize("is_model_recoded", [False, True])
def test_assess_takes_same_options_as_training(
    scene, polygons, spectra, class_names, options, is_model_recoded
):
    model = rsfeature.train(scene, polygons, k=2, regularize="none", **options if is_model_recoded else {})
    class_map = model.classify(scene)
    for result in (
        rsfeature.assess(class_map, polygons, **options),
        rsfeature.assess(class_map, TRUTH, class_names=class_names, **options),
        rsfeature.assess(model, spectra, **options),
    ):
        assert [(item.id, item.name) for item in result.classes] == [(2, "forest"), (4, "water")]
        assert result.confusion.tolist() == [[512, 0], [0, 256]]
        assert not any("class called" in note or "in the map and" in note for note in result.notes)


def test_assess_applies_name_on_one_side_to_id_on_other(scene, polygons, class_names, tmp_path):
    named_map = rsfeature.train(scene, polygons, k=2, regularize="none").classify(scene)
    renumbered = write_vectors(tmp_path / "b.gpkg", POLYGONS, {"id": [4, 3, 2, 1], "class": NAMES[1:]})
    for result in (
        rsfeature.assess(named_map, TRUTH, **OPTIONS),
        rsfeature.assess(TRUTH, TRUTH, class_names=class_names, **OPTIONS),
        rsfeature.assess(named_map, renumbered, merge="forest=2,3", exclude_classes="1"),
    ):
        assert result.confusion.tolist() == [[512, 0], [0, 256]]
    with pytest.raises(RsfeatureError, match="the map has only ids"):
        rsfeature.assess(
            write_raster(tmp_path / "map.tif", TRUTH), polygons, merge=["a=cloud,oak", "b=water"]
        )


@given(st.integers(0, 1000), st.permutations(range(1, 6)))
def test_assess_equals_editing_map_and_reference(seed, ids):
    class_map, reference = np.random.default_rng(seed).integers(1, 6, (2, 16, 16))
    lookup = np.arange(6)
    lookup[ids[:2]], lookup[ids[2]] = min(ids[:2]), 0
    result = rsfeature.assess(class_map, reference, merge={"a": ids[:2]}, exclude_classes=ids[2:3])
    np.testing.assert_array_equal(
        result.confusion, rsfeature.assess(lookup[class_map], lookup[reference]).confusion
    )


def test_probability_sample_keeps_its_strata_when_classes_are_recoded(tmp_path):
    generator = np.random.default_rng(0)
    class_map = np.repeat([1, 2, 3], [26, 2, 4])[None].repeat(32, axis=0).astype(np.uint8)
    rows, columns = np.mgrid[:32, :3].reshape(2, -1)
    columns = np.take([0, 26, 31], columns)
    x, y = TRANSFORM @ (columns + 0.5, rows + 0.5)
    points = pd.DataFrame({"x": x, "y": y, "class": generator.integers(1, 5, len(x))})
    inputs = write_raster(tmp_path / "map.tif", class_map), points
    areas = rsfeature.assess(*inputs, probability_sample=True).estimates.areas
    merged = rsfeature.assess(*inputs, probability_sample=True, merge="a=1,2", exclude_classes="4")
    np.testing.assert_allclose(merged.estimates.areas, [areas[0] + areas[1], areas[2]])
