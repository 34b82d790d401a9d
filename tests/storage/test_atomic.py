"""Output paths: the format that a suffix names, and the files that may be replaced."""

import json

import pytest

import rsfeature
from tests.helpers import make_three_class_scene, write_raster


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", make_three_class_scene()[0])


@pytest.mark.parametrize(
    ("subcommand", "name"),
    [
        *(
            ("classify", name)
            for name in ("out.zarr", "out.zarr/", "out.nc", "out.GPKG", "out.png", "out.vrt")
        ),
        ("reduce", "out.nc"),
        ("run", "out.zarr"),
        ("sample", "out.parquet"),
        ("sample", "out.csv.gz"),
        ("rank", "out.xlsx"),
        ("assess", "out.json"),
        ("train", "out.pkl"),
        ("report", "out.pdf"),
        ("points", "out.shp"),
    ],
)
def test_suffix_of_other_format_is_refused(cli, model_file, scene, tmp_path, subcommand, name):
    labels = write_raster(tmp_path / "labels.tif", make_three_class_scene()[1])
    arguments = {
        **dict.fromkeys(["classify", "reduce", "report"], (model_file, scene)),
        "assess": (labels, "--labels", labels),
        "points": (labels,),
    }.get(subcommand, (scene, "--labels", labels))
    assert name.rstrip("/") in cli.run_refused(subcommand, *arguments, "-o", f"{tmp_path}/{name}")


@pytest.mark.parametrize("name", ["results.v2", "maps_2024.06", "S2A_MSIL2A.SAFE"])
def test_directory_name_may_contain_dot(model_file, scene, tmp_path, name):
    rsfeature.classify(model_file, scene, tmp_path / name)
    assert (tmp_path / name / "scene_classes.tif").exists()


def test_save_replaces_only_model_file(model_file, scene, tmp_path):
    model, content = rsfeature.load_model(model_file), model_file.read_bytes()
    (tmp_path / "fields.json").write_text('{"type": "FeatureCollection", "features": []}')
    (tmp_path / "cube").write_bytes(scene.read_bytes())
    for path in scene, tmp_path / "fields.json", tmp_path / "cube":
        previous_content = path.read_bytes()
        with pytest.raises(rsfeature.RsfeatureError, match=path.name):
            model.save(path)
        assert path.read_bytes() == previous_content
    for previous_content in b"", content[:100], json.dumps(json.loads(content), indent=2).encode():
        (tmp_path / "model.json").write_bytes(previous_content)
        model.save(tmp_path / "model.json")
        assert (tmp_path / "model.json").read_bytes() == content
