"""A static catalogue in a bucket gives the model and the map of its local files."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import geopandas
import pytest
import rasterio
from shapely import Point

from tests.helpers import read_maps, read_raster
from tests.stac import write_slovenia_catalog

WORKFLOW = Path(__file__).parents[2] / "workflows/stac_cluster.py"


@pytest.fixture(scope="module")
def slovenia(cli, data, tmp_path_factory):
    """The catalogue, the area and the labels, and the output of `run` on the local files."""
    directory, source = tmp_path_factory.mktemp("slovenia"), data / "slovenia_s2"
    write_slovenia_catalog(data, directory / "catalog")
    aoi, labels = directory / "district.gpkg", directory / "fields.gpkg"
    geopandas.GeoSeries([Point(465_700, 5_079_760).buffer(450)], crs=32633).to_crs(4326).to_file(aoi)
    fields = geopandas.read_file(source / "labels.gpkg").query("LULC_ID > 1")
    fields[["LULC_NAME", "geometry"]].rename(columns={"LULC_NAME": "class"}).to_file(labels)
    options = "--stack", "--aoi", aoi, "--labels", labels
    cli("run", source / "scenes", "--mask", source / "masks", *options, "-o", directory / "local")
    return SimpleNamespace(directory=directory, aoi=aoi, labels=labels, options=options)


@pytest.fixture
def catalog_url(slovenia, bucket):
    for path in filter(Path.is_file, (slovenia.directory / "catalog").rglob("*")):
        bucket.upload_file(path, str(path.relative_to(slovenia.directory)))
    return f"{bucket.url}/catalog/items.json"


def assert_matches_local_run(slovenia, bucket, directory):
    local, remote = slovenia.directory / "local", bucket.download_prefix("maps", directory)
    assert {path.name for path in remote.iterdir()} == {path.name for path in local.iterdir()}
    assert (remote / "model.json").read_text() == (local / "model.json").read_text()
    assert read_maps(remote) == read_maps(local)
    with rasterio.open(remote / "S2_L1C_classes.tif") as raster:
        assert raster.shape == pytest.approx((90, 90), abs=1)
    assert 0.75 < read_raster(remote / "S2_L1C_classes.tif").astype(bool).mean() < 0.8  # the disc


def test_threads(cli, slovenia, bucket, catalog_url, tmp_path):
    cli("run", catalog_url, *slovenia.options, "-o", f"{bucket.url}/maps")
    assert_matches_local_run(slovenia, bucket, tmp_path)


def test_workflow_on_cluster_without_shared_directory(
    slovenia, bucket, catalog_url, cluster, tmp_path, monkeypatch
):
    for index in range(2):
        (directory := tmp_path / f"worker{index}").mkdir()
        with monkeypatch.context() as context:
            context.setenv("TMPDIR", str(directory))
            cluster.add_worker()
    # This path names another directory in each process.
    aoi, labels = (f"/proc/self/cwd/{path.name}" for path in (slovenia.aoi, slovenia.labels))
    command = (
        sys.executable,
        WORKFLOW,
        catalog_url,
        aoi,
        labels,
        f"{bucket.url}/maps",
        "--scheduler",
        cluster.file,
    )
    subprocess.run(command, cwd=slovenia.directory, check=True, timeout=600)
    assert_matches_local_run(slovenia, bucket, tmp_path / "maps")
