"""The public signatures, the keywords that they accept, and the spelling of options in their errors."""

import inspect
import math
import re
import typing

import numpy as np
import pytest
import rioxarray

import rsfeature
from rsfeature import Model, RsfeatureError, errors, keywords
from rsfeature.options import DEFAULTS, Settings
from tests.helpers import make_three_class_scene, read_raster, write_raster

PIXELS, TRUTH = make_three_class_scene(noise=600)
FUNCTIONS = [
    *filter(inspect.isfunction, (getattr(rsfeature, name) for name in rsfeature.__all__)),
    *(method for name, method in inspect.getmembers(Model, inspect.isfunction) if not name.startswith("_")),
]
FIELD_TYPES = [
    item for group in vars(Settings()).values() for item in typing.get_type_hints(type(group)).items()
]


@pytest.fixture(scope="module")
def model(model_file):
    return rsfeature.load_model(model_file)


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", PIXELS)


def list_keyword_names(function):
    parameters = inspect.signature(function).parameters.values()
    return {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__qualname__)
def test_public_function_names_annotates_and_documents_parameters(function):
    parameters = {
        name: item for name, item in inspect.signature(function).parameters.items() if name != "self"
    }
    assert not {item.kind for item in parameters.values()} & {
        inspect.Parameter.VAR_POSITIONAL,
        inspect.Parameter.VAR_KEYWORD,
    }
    hints = typing.get_type_hints(function)
    assert hints.keys() == {*parameters, "return"}
    assert typing.Any not in hints.values()
    section = inspect.getdoc(function).partition("\nParameters\n")[2].partition("\nReturns\n")[0]
    entries = re.findall(r"^(\w+(?:, \w+)*)(?: :|$)", section, re.MULTILINE)
    assert {name for entry in entries for name in entry.split(", ")} == parameters.keys()


def test_keyword_types_match_option_fields():
    groups = filter(typing.is_typeddict, vars(keywords).values())
    keyword_types = {
        (keyword.name, keyword.annotation) for group in groups for keyword in keywords.list_keywords(group)
    }
    assert keyword_types == set(FIELD_TYPES)


def test_option_in_two_groups_has_one_default():
    for group in vars(Settings()).values():
        assert vars(group).items() <= DEFAULTS.items()


def test_flag_options_match_boolean_fields():
    assert set(errors.FLAG_OPTIONS) == {name for name, annotation in FIELD_TYPES if annotation is bool}


def test_keyword_of_another_function_is_rejected(model, scene):
    with pytest.raises(RsfeatureError, match="open_scene does not take k=3"):
        rsfeature.open_scene(scene, k=3)
    with pytest.raises(RsfeatureError, match=r"train does not take reject=0\.01"):
        rsfeature.train(PIXELS, TRUTH, reject=0.01)
    with pytest.raises(RsfeatureError, match=r"Model\.classify does not take buffer=5"):
        model.classify(PIXELS, buffer=5)


def test_scene_list_is_rejected_for_array(model, scene):
    for array in PIXELS, rioxarray.open_rasterio(scene), rsfeature.open_scene(scene):
        with pytest.raises(RsfeatureError, match=r"scenes='list\.csv' has no effect"):
            model.classify(array, scenes="list.csv")


@pytest.mark.parametrize("name", ["scenes", "scheduler"])
def test_rejected_keyword_omits_url_credentials(model, name):
    with pytest.raises(RsfeatureError, match=name) as failure:
        model.classify(PIXELS, **{name: "https://user:secret@127.0.0.1/list.csv?key=secret"})
    assert "secret" not in str(failure.value)


def test_threshold_is_rejected_for_gaussian_model(model, scene, tmp_path):
    with pytest.raises(RsfeatureError, match=r"threshold=0\.9 has no effect.*rule='sequential'"):
        model.classify(PIXELS, threshold=0.9)
    with pytest.raises(RsfeatureError, match=r"threshold=0\.9 has no effect"):
        rsfeature.classify(model, scene, tmp_path / "map.tif", threshold=0.9)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"threshold": 0.9}, "threshold=0.9 has no effect on a model of rule='gaussian'"),
        (
            {"rule": "sequential", "context": True},
            "context=True has no effect on a model of rule='sequential'",
        ),
        ({"rule": "sequential", "confidence": True}, "confidence=True has no effect"),
        ({"rule": "nearest-mean", "reject": 0.01}, "reject=0.01 has no effect"),
        ({"method": "lda-per-class", "reject": 0.01}, "no effect on a model of method='lda-per-class'"),
    ],
)
def test_run_rejects_unsupported_option_before_training(scene, tmp_path, options, expected):
    single_class_labels = np.ones_like(TRUTH)  # training would raise a different error
    with pytest.raises(RsfeatureError, match=re.escape(expected)):
        rsfeature.run(scene, single_class_labels, tmp_path / "output", **options)
    assert not (tmp_path / "output").exists()


def test_dry_run_rejects_unsupported_option(cli, scene, tmp_path):
    labels = write_raster(tmp_path / "labels.tif", TRUTH)
    arguments = "run", scene, "--labels", labels, "-o", tmp_path / "output", "--dry-run"
    assert "--threshold 0.9" in cli.run_refused(*arguments, "--threshold", 0.9)


@pytest.mark.parametrize("name", ["classify", "reduce"])
def test_method_takes_keywords_of_function_except_file_and_cluster_options(name):
    expected = list_keyword_names(getattr(rsfeature, name)) - {"overwrite", "cog", "shard", "scheduler"}
    assert list_keyword_names(getattr(Model, name)) == expected


@pytest.mark.parametrize(
    ("band_order", "selection"),
    [
        ([0, 1, 2, 3], {"bands": "1-4"}),
        ([3, 0, 1, 2, 3], {"bands": "2-5"}),
        ([0, 1, 3, 2, 3], {"bands": [0, 1, 3, 4]}),
        ([3, 0, 1, 2, 3], {"exclude_bands": "1"}),
        ([0, 1, 2, 0, 3, 1], {"bands": "1-5", "exclude_bands": [3]}),
    ],
    ids=str,
)
@pytest.mark.parametrize("has_mask", [False, True])
def test_band_selection_gives_same_map_for_every_input_type(model, tmp_path, band_order, selection, has_mask):
    pixels = PIXELS[band_order]
    path = write_raster(tmp_path / "scene.tif", pixels, crs=None, transform=None)
    expected, mask_option = model.classify(PIXELS), {}
    if has_mask:
        mask = np.eye(32, dtype=np.uint8)
        mask_option = {"mask": write_raster(tmp_path / "mask.tif", mask, crs=None, transform=None)}
        expected[mask > 0] = 0
    inputs = [(source, mask_option) for source in (path, pixels, rioxarray.open_rasterio(path, chunks=16))]
    for index, (source, options) in enumerate([*inputs, (rsfeature.open_scene(path, **mask_option), {})]):
        np.testing.assert_array_equal(model.classify(source, **selection, **options), expected)
        rsfeature.classify(model, source, tmp_path / f"{index}.tif", **selection, **options)
        np.testing.assert_array_equal(read_raster(tmp_path / f"{index}.tif"), expected)


@pytest.mark.parametrize(
    ("name", "value", "keyword_text", "command_text"),
    [
        ("scale", 0, "scale=0 ", "--scale 0.0"),
        ("scale", math.nan, "scale=nan ", "--scale nan"),
        ("offset", math.inf, "offset=inf ", "--offset inf"),
        ("reject", 2, "reject=2 ", "--reject 2.0"),
        ("block_size", 0, "block_size=0 ", "--block-size 0"),
        ("shard", "3/3", "shard='3/3' ", "--shard '3/3'"),
    ],
)
def test_error_spells_option_as_caller_does(cli, model_file, scene, name, value, keyword_text, command_text):
    output = scene.with_name("output")
    with pytest.raises(RsfeatureError, match=re.escape(keyword_text)) as failure:
        rsfeature.classify(model_file, scene, output, **{name: value})
    assert "--" not in str(failure.value)
    flag = command_text.split()[0]
    assert command_text in cli.run_refused("classify", model_file, scene, "-o", output, flag, value)


def test_scene_result_error_spells_option_as_caller_does(cli, model_file, scene, tmp_path):
    scenes = scene, write_raster(tmp_path / "unscaled.tif", PIXELS / 10_000)
    error = rsfeature.classify(model_file, scenes, tmp_path / "python")[1].error
    assert "force=True" in error
    assert "--" not in error
    payload = cli.run_json("classify", model_file, *scenes, "-o", tmp_path / "command", status=1)
    assert "--force" in payload["scenes"][1]["error"]
