"""Models, labels, class names and scene lists at URLs. No message or output contains their credentials."""

import base64
import json
import traceback
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely

import rsfeature
from tests import range_server
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, read_maps, write_raster

PIXELS, TRUTH = make_three_class_scene()
NAMES = np.array(["crop", "forest", "water"], object)


class PasswordHandler(range_server.RangeRequestHandler):
    def do_GET(self):
        authorization = f"Basic {base64.b64encode(b'me:secret1').decode()}"
        if self.headers["Authorization"] == authorization and self.path.endswith("?sig=secret2"):
            return super().do_GET()
        return self.send_error(401)

    do_HEAD = do_GET


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    write_raster(directory / "scene.tif", PIXELS)
    write_raster(directory / "truth.tif", TRUTH)
    (directory / "truth.csv").write_text("id,name\n1,crop\n2,forest\n3,water\n")
    (directory / "names.csv").write_text("id,name\n1,a\n2,b\n3,c\n")
    (directory / "list.csv").write_text("path,labels\nscene.tif,truth.tif\n")
    (directory / "broken.csv").write_text("a,b\n1,2\n")
    rows, columns = np.indices((8, 32)).reshape(2, -1)
    (x, y), names = TRANSFORM @ (columns + 0.5, rows + 0.5), NAMES[TRUTH[rows, columns] - 1]
    lines = [f"{x},{y},{name}" for x, y, name in zip(x, y, names, strict=True)]
    (directory / "my points.csv").write_text("\n".join(["x,y,class", *lines]))
    (directory / "vectors").mkdir()
    for name in "fields.gpkg", "vectors/fields.shp":
        wkb = shapely.to_wkb(shapely.points(x, y))
        pyogrio.raw.write(directory / name, wkb, [names], ["class"], geometry_type="Point", crs=CRS)
    return directory


@pytest.fixture
def server(inputs, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with range_server.serve_directory(inputs) as server:
        server.RequestHandlerClass = PasswordHandler
        base = server.url.replace("://", "://me:secret1@")
        server.build_url = lambda name: f"{base}/{name.replace(' ', '%20')}?sig=secret2"
        yield server


@pytest.fixture(params=["http", "s3"])
def build_url(request, inputs):
    if request.param == "http":
        return request.getfixturevalue("server").build_url
    bucket = request.getfixturevalue("bucket")
    for path in inputs.rglob("*.*"):
        bucket.upload_file(path, f"in/{path.relative_to(inputs)}")
    return lambda name: f"{bucket.url}/in/{name}"


@pytest.mark.parametrize(
    "arguments",
    [
        ["scene.tif", "--labels", "my points.csv"],
        ["scene.tif", "--labels", "fields.gpkg"],
        ["scene.tif", "--labels", "vectors/fields.shp"],
        ["scene.tif", "--labels", "truth.tif"],
        ["scene.tif", "--labels", "truth.tif", "--class-names", "names.csv"],
        ["--scenes", "list.csv"],
    ],
    ids=lambda arguments: arguments[-1],
)
def test_urls_give_model_of_local_files(cli, inputs, build_url, tmp_path, arguments):
    for name, locate in ("local", inputs.joinpath), ("remote", build_url):
        located = [item if item.startswith("--") else locate(item) for item in arguments]
        cli("train", *located, "-k", 2, "--subclasses", 1, "-o", tmp_path / name)
    assert (tmp_path / "remote").read_bytes() == (tmp_path / "local").read_bytes()


def test_prefix_is_label_directory(inputs, bucket):
    for path in (inputs / "vectors").iterdir():
        bucket.upload_file(path, f"labels/2024/{path.name}")
    model = rsfeature.train(inputs / "scene.tif", f"{bucket.url}/labels/", k=2)
    assert [item.name for item in model.classes] == list(NAMES)


def test_run_stores_no_credentials(cli, server, tmp_path):
    result = cli("run", f"--scenes={server.build_url('list.csv')}", "-k", 2, "-o", tmp_path)
    assert read_maps(tmp_path) == {"scene_classes.tif": TRUTH.tobytes()}
    content = result.output.encode() + b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"secret1" not in content
    assert b"secret2" not in content


def test_model_is_read_from_url_despite_faults(cli, model_file, inputs, server):
    (inputs / "model.json").write_bytes(model_file.read_bytes())
    faults = iter([503, "reset", "truncate"])
    server.get_fault = lambda request: next(faults, None)
    expected = json.loads(cli("info", model_file, "--json").stdout)
    assert cli.run_json("info", server.build_url("model.json")) == expected


@pytest.mark.parametrize("name", ["absent.csv", "broken.csv", "absent.gpkg"])
@pytest.mark.parametrize("keyword", ["labels", "scenes", "class_names", "model"])
def test_error_names_url_without_credentials(inputs, server, keyword, name):
    def use_location(location):
        if keyword == "model":
            return rsfeature.load_model(location)
        return rsfeature.train(inputs / "scene.tif", **{"labels": inputs / "truth.tif", keyword: location})

    for location in server.build_url(name), Path(server.build_url(name)):
        with pytest.raises(rsfeature.RsfeatureError, match=name) as failure:
            use_location(location)
        assert "secret" not in "".join(traceback.format_exception(failure.value))
        assert "/rsfeature-" not in str(failure.value)


@pytest.mark.parametrize("arguments", [["info", "model.json"], [], ["classify", "--workers"]], ids=str)
def test_usage_error_omits_credentials(cli, arguments):
    message = cli(*arguments, "https://me:secret@127.0.0.1/a.tif?sig=secret", status=2).stderr
    assert "127.0.0.1/a.tif" in message
    assert "secret" not in message
