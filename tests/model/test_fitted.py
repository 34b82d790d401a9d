import functools
import json
import operator

import pytest

import rsfeature
from tests.helpers import make_three_class_scene


@pytest.fixture(scope="module")
def model_json(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"
    rsfeature.train(*make_three_class_scene(), k=2).save(path)
    return path.read_text()


@pytest.mark.parametrize(
    ("key_path", "value"),
    [
        ("classes", []),
        ("used", [0, 1, 2, 9]),
        ("used", [-1, 1, 2, 3]),
        ("matrix", [1, 2, 3, 4]),
        ("matrix", [[1, 2, 3]] * 2),
        ("matrix", [[0, 0, 0, 0]] * 2),
        ("offset", [0]),
        ("rule.owners", [0, 1, 7]),
        ("rule.owners", [0, 2, 1]),
        ("rule.owners", [0.0, 1.0, 2.0]),
        ("rule.owners", 1),
        ("rule.biases", [0, 0]),
        ("rule.centres", [[0]] * 3),
        ("rule.factors", [[[1, 0]] * 3] * 3),
        ("rule.factors", [[[1, 1]] * 2] * 3),
        ("statistics.owners", [0, 0, 1]),
        ("radiometry.quantiles", [[1.0]]),
        ("bound", -1),
        ("validation.confusion", [[1]]),
        ("context.radius", 10**6),
        ("context.calibration.tail", -1),
        ("calibration.sharpness", 0),
    ],
)
def test_load_model_rejects_inconsistent_fields(model_json, tmp_path, key_path, value):
    model, (*parents, key) = json.loads(model_json), key_path.split(".")
    functools.reduce(operator.getitem, parents, model)[key] = value
    (tmp_path / "model.json").write_text(json.dumps(model))
    with pytest.raises(rsfeature.RsfeatureError, match="corrupt"):
        rsfeature.load_model(tmp_path / "model.json")
