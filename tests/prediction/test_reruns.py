"""A rerun keeps an output only if its input is provably unchanged."""

import os
import shutil
import zipfile

import numpy as np
import pytest
import rasterio.shutil
import rioxarray

import rsfeature
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, read_raster, write_raster, write_tiles
from tests.range_server import RangeRequestHandler, serve_directory

OLD_PIXELS = make_three_class_scene(noise=600)[0]
NEW_PIXELS = OLD_PIXELS[:, :, ::-1].copy()


def write_vrt(path, source=None, band_template=None):
    band_template = band_template or (
        '<VRTRasterBand dataType="UInt16" band="{band}"><SimpleSource><SourceFilename>{source}'
        "</SourceFilename><SourceBand>{band}</SourceBand></SimpleSource></VRTRasterBand>"
    )
    bands = "".join(band_template.format(band=i + 1, offset=i * 2048, source=source) for i in range(4))
    grid = f"<SRS>{CRS}</SRS><GeoTransform>{', '.join(map(str, TRANSFORM.to_gdal()))}</GeoTransform>"
    if not path.exists():
        path.write_text(f'<VRTDataset rasterXSize="32" rasterYSize="32">{grid}{bands}</VRTDataset>')
    return path


# Each of these writes `pixels` in `directory` and returns the scene. A second call changes only pixel data.
def write_geotiff_with_fixed_mtime(directory, pixels):
    content = write_raster(directory / "new/a.tif", pixels).read_bytes()
    (directory / "a.tif").write_bytes(content)
    os.utime(directory / "a.tif", ns=(10**18, 10**18))
    return directory / "a.tif"


def write_nested_vrt(directory, pixels):
    inner = write_vrt(directory / "inner.vrt", write_geotiff_with_fixed_mtime(directory, pixels))
    return write_vrt(directory / "outer.vrt", inner)


def write_raw_vrt(directory, pixels):
    pixels.tofile(directory / "pixels.dat")
    template = (
        '<VRTRasterBand dataType="UInt16" band="{band}" subClass="VRTRawRasterBand"><SourceFilename '
        'relativeToVRT="1">pixels.dat</SourceFilename><ImageOffset>{offset}</ImageOffset></VRTRasterBand>'
    )
    return write_vrt(directory / "raw.vrt", band_template=template)


def write_zarr(directory, pixels):
    shutil.rmtree(directory / "new", ignore_errors=True)
    rasterio.shutil.copy(write_raster(directory / "new/a.tif", pixels), directory / "new/a.zarr", "Zarr")
    if not (directory / "a.zarr").exists():
        shutil.copytree(directory / "new/a.zarr", directory / "a.zarr")
    for chunk in (directory / "new/a.zarr/a").glob("[0-9]*"):
        (directory / "a.zarr/a" / chunk.name).write_bytes(chunk.read_bytes())
    return directory / "a.zarr"


def write_vrt_of_zarr(directory, pixels):
    return write_vrt(directory / "a.vrt", f'ZARR:"{write_zarr(directory, pixels)}":/a')


def write_vrt_of_archive(directory, pixels):
    with zipfile.ZipFile(directory / "a.zip", "w") as archive:
        archive.write(write_raster(directory / "new/a.tif", pixels), "a.tif")
    return write_vrt(directory / "a.vrt", f"/vsizip/{directory}/a.zip/a.tif")


def write_envi(directory, pixels):
    if not (directory / "a.bsq").exists():
        write_raster(directory / "a.bsq", pixels, driver="ENVI")
    pixels.tofile(directory / "a.bsq")
    return directory / "a.bsq"


def assert_rerun_follows_input(model_file, output, write_scene):
    model = rsfeature.load_model(model_file)
    for pixels in OLD_PIXELS, NEW_PIXELS:
        scene = write_scene(pixels)
        for expected_status in "done", "kept":
            assert rsfeature.classify(model, scene, output)[0].status == expected_status
            np.testing.assert_array_equal(read_raster(output), model.classify(pixels))


@pytest.mark.parametrize(
    "write_scene",
    [
        write_geotiff_with_fixed_mtime,
        write_nested_vrt,
        write_raw_vrt,
        write_zarr,
        write_vrt_of_zarr,
        write_vrt_of_archive,
        write_envi,
    ],
)
def test_rerun_remakes_output_only_after_local_input_changes(model_file, tmp_path, write_scene):
    assert_rerun_follows_input(model_file, tmp_path / "map.tif", lambda pixels: write_scene(tmp_path, pixels))


@pytest.mark.parametrize("form", ["s3", "signed", "vrt"])
def test_rerun_remakes_output_only_after_etag_changes(model_file, tmp_path, bucket, form):
    def write_scene(pixels):
        url = bucket.upload_file(write_raster(tmp_path / "a.tif", pixels))
        vrt = write_vrt(tmp_path / "a.vrt", f"/vsis3/{bucket.name}/a.tif")
        return {"s3": url, "signed": bucket.sign_url("a.tif"), "vrt": vrt}[form]

    assert_rerun_follows_input(model_file, tmp_path / "map.tif", write_scene)


def test_rerun_never_keeps_output_of_lazy_array(model_file, tmp_path):
    model, output = rsfeature.load_model(model_file), tmp_path / "map.tif"
    for pixels in OLD_PIXELS, NEW_PIXELS:
        with rioxarray.open_rasterio(write_geotiff_with_fixed_mtime(tmp_path, pixels), chunks=True) as array:
            assert rsfeature.classify(model, array, output)[0].status == "done"
        np.testing.assert_array_equal(read_raster(output), model.classify(pixels))


def test_rerun_never_keeps_output_of_url_without_etag(model_file, tmp_path, monkeypatch):
    class Handler(RangeRequestHandler):
        def send_header(self, name, value):
            if name != "ETag":
                super().send_header(name, value)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_raster(tmp_path / "a.tif", OLD_PIXELS)
    with serve_directory(tmp_path) as server:
        server.RequestHandlerClass = Handler
        for _ in range(2):
            assert rsfeature.classify(model_file, f"{server.url}/a.tif", tmp_path / "out")[0].status == "done"


def test_other_array_does_not_replace_output(model_file, tmp_path):
    statuses = [rsfeature.classify(model_file, OLD_PIXELS, tmp_path / "a.tif")[0].status for _ in range(2)]
    assert statuses == ["done", "kept"]
    with pytest.raises(rsfeature.RsfeatureError, match="another result"):
        rsfeature.classify(model_file, NEW_PIXELS, tmp_path / "a.tif")


def test_rerun_keeps_output_after_gis_adds_statistics(model_file, tmp_path):
    scene = write_raster(tmp_path / "a.tif", OLD_PIXELS)
    rsfeature.classify(model_file, scene, tmp_path / "map.tif")
    with rasterio.open(scene) as raster:
        raster.stats()
    assert (tmp_path / "a.tif.aux.xml").exists()
    assert rsfeature.classify(model_file, scene, tmp_path / "map.tif")[0].status == "kept"


def test_rerun_remakes_changed_tile_and_removes_its_stale_confidence(model_file, tmp_path):
    tiles, output = write_tiles(tmp_path / "tiles", 3), tmp_path / "out"
    rsfeature.classify(model_file, tiles, output, confidence=True)
    write_raster(tiles / "tile000.tif", NEW_PIXELS, nodata=0)
    assert [result.status for result in rsfeature.classify(model_file, tiles, output)] == [
        "done",
        "kept",
        "kept",
    ]
    assert sorted(path.name[:7] for path in output.glob("*confidence*")) == ["tile001", "tile002"]


@pytest.mark.parametrize("predict", [rsfeature.classify, rsfeature.reduce])
def test_rerun_restores_lost_sidecar(model_file, tmp_path, predict):
    scene = write_raster(tmp_path / "a.tif", OLD_PIXELS, crs="+proj=eqearth +lon_0=10 +datum=WGS84")
    predict(model_file, scene, tmp_path / "map.tif")
    (tmp_path / "map.tif.aux.xml").unlink()
    assert predict(model_file, scene, tmp_path / "map.tif")[0].status == "done"
    assert (tmp_path / "map.tif.aux.xml").exists()
