"""Every command with its outputs in a bucket, compared with the same command on disk."""

import socket
import traceback
from pathlib import Path

import boto3
import numpy as np
import pyogrio
import pytest

import rsfeature
from rsfeature.storage import object_stores
from tests.helpers import make_three_class_scene, read_maps, read_raster, write_raster, write_tiles
from tests.object_store import ACCESS_KEY, SECRET_KEY, Bucket


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    return write_tiles(tmp_path_factory.mktemp("tiles"), 3)


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return write_raster(tmp_path_factory.mktemp("labels") / "labels.tif", make_three_class_scene()[1])


def list_statuses(cli, *arguments):
    return [scene["status"] for scene in cli.run_json(*arguments)["scenes"]]


@pytest.mark.parametrize("prefix", ["maps", "forêt 100%/a+b#1"])
def test_run_writes_same_files_as_on_disk(cli, tiles, labels, bucket, tmp_path, prefix):
    arguments, url = (
        ("run", tiles, "--labels", labels, "-k", 2, "--confidence", "-o"),
        f"{bucket.url}/{prefix}",
    )
    cli(*arguments, local := tmp_path / "local")
    assert f"Report: {url}/report.html" in cli(*arguments, f"{url}/").stdout
    remote = bucket.download_prefix(prefix, tmp_path / "remote")
    assert bucket.list_keys() == sorted(f"{prefix}/{path.name}" for path in local.iterdir())
    assert read_maps(remote) == read_maps(local)
    for name in "model.json", "classes.vrt", "confidence.vrt", "tile000_classes.tif.aux.xml":
        assert (remote / name).read_bytes() == (local / name).read_bytes()
    content = b"".join(path.read_bytes() for path in remote.iterdir())
    assert ACCESS_KEY.encode() not in content
    assert SECRET_KEY.encode() not in content
    assert (
        bucket.client.head_object(Bucket=bucket.name, Key=f"{prefix}/report.html")["ContentType"]
        == "text/html"
    )

    assert list_statuses(cli, *arguments, url) == ["kept"] * 3
    assert "--overwrite" in cli(*arguments, url, "-k", 3, status=1).stderr
    assert list_statuses(cli, *arguments, url, "-k", 3, "--overwrite") == ["done"] * 3
    assert rsfeature.load_model(f"{url}/model.json").k == 3


def test_shards_share_prefix(cli, model_file, tiles, bucket):
    arguments = "classify", bucket.upload_file(model_file), tiles, "-o", bucket.url
    cli(*arguments, "--shard", "0/2", "--confidence")
    assert list_statuses(cli, *arguments) == ["kept", "done", "kept"]
    assert {"summary-0-of-2.json", "summary.json", "classes.vrt"} <= set(bucket.list_keys())
    cli(*arguments, "--context", "--overwrite")
    assert not [key for key in bucket.list_keys() if "confidence" in key]


def test_rerun_reads_only_header_of_multipart_output(model_file, bucket, tmp_path):
    pixels = make_three_class_scene(1200, 1200, noise=600)[0]
    scene, url = write_raster(tmp_path / "a.tif", pixels), f"{bucket.url}/out/a.tif"
    [result] = rsfeature.reduce(model_file, scene, url)
    assert result.outputs == {"reduced": url}
    assert rsfeature.reduce(model_file, scene, url)[0].status == "kept"
    path = bucket.download_prefix("out", tmp_path / "out") / "a.tif"
    assert bucket.read_counts()[f"/{bucket.name}/out/a.tif"] < path.stat().st_size / 50
    np.testing.assert_array_equal(read_raster(path), rsfeature.load_model(model_file).reduce(pixels))


def test_other_objects_and_inputs_are_not_replaced(cli, model_file, tiles, bucket):
    url = bucket.upload_file(tiles / "tile000.tif")
    assert "--overwrite" in cli("classify", model_file, tiles / "tile001.tif", "-o", url, status=1).stderr
    assert "also an input" in cli("classify", model_file, url, "-o", url, "--overwrite", status=1).stderr
    with pytest.raises(rsfeature.RsfeatureError, match="not a model"):
        rsfeature.load_model(model_file).save(bucket.upload_file(tiles / "tile000.tif", "a.json"))


def test_commands_read_maps_and_write_files_in_bucket(cli, model_file, tiles, labels, bucket, tmp_path):
    for root in tmp_path / "local", f"{bucket.url}/out":
        for options in [], ["--context", "--overwrite"]:  # GDAL must not serve the first maps from its cache
            cli("classify", model_file, tiles, "-o", f"{root}/maps", "--confidence", *options)
            cli("assess", f"{root}/maps", "--labels", labels, "-o", f"{root}/assess.csv", "--overwrite")
        cli("assess", f"{root}/maps/classes.vrt", "--labels", labels, "-o", f"{root}/mosaic.csv")
        cli("points", f"{root}/maps/*_classes.tif", "-o", f"{root}/points.csv")
        cli("points", f"{root}/maps/", "-o", f"{root}/points.gpkg")
        cli("report", model_file, tiles, "-o", f"{root}/report.html")
        for subcommand, name in ("train", "model.json"), ("rank", "rank.csv"), ("sample", "sample.csv"):
            cli(subcommand, tiles, "--labels", labels, "-o", f"{root}/{name}")
    local, remote = tmp_path / "local", bucket.download_prefix("out", tmp_path / "remote")
    assert {path.name for path in remote.iterdir()} == {path.name for path in local.iterdir()}
    for path in *local.glob("*.csv"), local / "model.json", local / "report.html":
        assert (remote / path.name).read_bytes() == path.read_bytes(), path.name
    assert pyogrio.read_info(remote / "points.gpkg")["features"] == 150


@pytest.mark.parametrize(("subcommand", "key"), [("run", "out"), ("classify", "a.tif"), ("train", "a.json")])
@pytest.mark.parametrize(
    ("fault", "cause"), [("absent", "bucket does not exist"), ("read-only", "AccessDenied")]
)
def test_unusable_bucket_is_refused_before_any_work(
    cli, model_file, tiles, labels, bucket, caplog, subcommand, key, fault, cause
):
    url = "s3://absent" if fault == "absent" else Bucket(bucket.endpoint, fault).url
    scene = tiles / "tile000.tif"
    inputs = (model_file, scene) if subcommand == "classify" else (scene, "--labels", labels)
    [message] = cli(subcommand, *inputs, "-o", f"{url}/{key}", status=1).stderr.splitlines()
    assert f"Cannot write {url}" in message
    assert cause in message
    assert ACCESS_KEY not in message
    assert not caplog.records  # not even progress


@pytest.mark.parametrize(
    "url", ["s3://key:se/cret@b/a.json", "az://b/a.json?sig=cret", Path("s3://b/a.json")]
)
def test_malformed_url_is_refused_without_its_credentials(model_file, bucket, url):
    with pytest.raises(rsfeature.RsfeatureError, match=r"URL|BUCKET") as failure:
        rsfeature.load_model(model_file).save(url)
    assert "cret" not in "".join(traceback.format_exception(failure.value))


def test_unreachable_endpoint_is_reported(model_file, bucket, monkeypatch):
    monkeypatch.setitem(object_stores.RETRY_CONFIG, "max_retries", 0)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{bound_socket.getsockname()[1]}")
        with pytest.raises(rsfeature.RsfeatureError, match="Check the endpoint"):
            rsfeature.load_model(model_file).save(f"{bucket.url}/model.json")


def test_s3_settings_are_those_of_gdal(bucket, monkeypatch, tmp_path):
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL":
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_S3_ENDPOINT", bucket.endpoint.removeprefix("http://"))
    monkeypatch.setenv("AWS_HTTPS", "NO")
    assert (
        object_stores.open_store("s3", bucket.name).config["skip_signature"] == "true"
    )  # no metadata look-up
    (tmp_path / "credentials").write_text("[work]\naws_access_key_id = a\naws_secret_access_key = b\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    store = object_stores.open_store("s3", bucket.name)
    assert (store.config["access_key_id"], store.config["endpoint"]) == ("a", bucket.endpoint)
    store.put("a", b"")
    assert bucket.list_keys() == ["a"]


def test_region_is_that_of_bucket(bucket, monkeypatch):
    client = boto3.client("s3", "eu-west-1")
    client.create_bucket(Bucket="europe", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"})
    monkeypatch.setattr(object_stores, "_BUCKET_URL", f"{bucket.endpoint}/{{bucket}}")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert object_stores.open_store("s3", "europe").config["region"] == "eu-west-1"


def test_google_and_azure_settings_are_those_of_gdal(monkeypatch):
    """Creating a client sends no request."""
    monkeypatch.setenv("GS_NO_SIGN_REQUEST", "YES")
    assert object_stores.open_store("gs", "maps").config["bearer_token"]  # it prevents a metadata look-up
    connection = "AccountName=account;AccountKey=ZHVtbXk=;BlobEndpoint=http://127.0.0.1/account;"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
    config = object_stores.open_store("az", "maps").config
    assert (config["account_name"], config["account_key"]) == ("account", "ZHVtbXk=")
    assert config["endpoint"] == "http://127.0.0.1/account"
