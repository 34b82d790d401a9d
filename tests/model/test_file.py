import functools
import json
import operator
from pathlib import Path

import numpy as np
import pytest

import rsfeature
from rsfeature.model import file
from tests.helpers import make_three_class_scene
from tests.test_docs import read_code_blocks

VERSION_1 = Path(__file__).with_name("version_1.json")


def test_model_file_round_trips_exactly(model_file, tmp_path):
    rsfeature.load_model(model_file).save(tmp_path / "copy.json")
    assert (tmp_path / "copy.json").read_bytes() == model_file.read_bytes()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "lda-per-class"},
        {"subclasses": 2},
        {"priors": {1: 0.2, 2: 0.3, 3: 0.5}},
        {"k": np.int64(2)},
    ],
    ids=str,
)
def test_loaded_model_produces_identical_map(tmp_path, options):
    pixels, truth = make_three_class_scene(noise=600)
    model = rsfeature.train(pixels, truth, **options)
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(
        rsfeature.load_model(tmp_path / "model.json").classify(pixels), model.classify(pixels)
    )


def iterate_key_paths(value, path=()):
    """Yield the key path of each node of a JSON document, descending into only the first item of a list."""
    if not isinstance(value, dict | list):
        return
    children = value.items() if isinstance(value, dict) else enumerate(value[:1])
    for key, child in children:
        yield (*path, key)
        yield from iterate_key_paths(child, (*path, key))


def test_version_1_file_loads_without_loss():
    stored, encoded = VERSION_1.read_bytes(), file.encode_model(rsfeature.load_model(VERSION_1))
    documents = json.loads(stored), json.loads(encoded)
    assert [document.pop("version") for document in documents] == [1, file.VERSION]
    for path in iterate_key_paths(documents[0]):
        expected, actual = (functools.reduce(operator.getitem, path, document) for document in documents)
        assert isinstance(expected, dict | list) or expected == actual, path


def test_version_1_map_matches_documented_formula():
    namespace = {}
    exec(*read_code_blocks("docs/model-file.md", "python"), namespace)
    pixels, truth = make_three_class_scene(seed=1, noise=600)
    model = rsfeature.load_model(VERSION_1)
    classes = model.classify(pixels)
    np.testing.assert_array_equal(
        classes.ravel(), namespace["predict_class_ids"](VERSION_1, pixels.reshape(4, -1).T)
    )
    assert 0.8 < np.mean(classes == truth) < np.mean(model.classify(pixels, context=True) == truth)


@pytest.mark.parametrize("replacement", [None, "text", [], -7, 10**9, "delete"], ids=str)
def test_corrupt_field_is_rejected_or_model_stays_usable(model_file, tmp_path, replacement):
    pixels, error_count = make_three_class_scene()[0], 0
    for *parents, key in iterate_key_paths(json.loads(model_file.read_text())):
        node = document = json.loads(model_file.read_text())
        for parent in parents:
            node = node[parent]
        if replacement == "delete":
            del node[key]
        else:
            node[key] = replacement
        (tmp_path / "corrupt.json").write_text(json.dumps(document))
        try:
            model = rsfeature.load_model(tmp_path / "corrupt.json")
            assert model.classify(pixels, context=True).shape == pixels.shape[1:]
            assert repr(model)
        except rsfeature.RsfeatureError:
            error_count += 1
    assert error_count > 20


@pytest.mark.parametrize(
    "content", [b"", b"{}", b"[1]", b"II*\x00\xff", b'{"format": "other", "version": 1}']
)
def test_load_model_rejects_other_files(tmp_path, content):
    (tmp_path / "x.json").write_bytes(content)
    with pytest.raises(rsfeature.RsfeatureError, match="not a model"):
        rsfeature.load_model(tmp_path / "x.json")


def test_load_model_rejects_oversized_file(tmp_path):
    with (tmp_path / "huge.json").open("wb") as stream:
        stream.truncate(file.MAX_MODEL_BYTES + 1)
    with pytest.raises(rsfeature.RsfeatureError, match="limit"):
        rsfeature.load_model(tmp_path / "huge.json")
