"""`Model` methods give the same outputs for every array type as for the file."""

import dask.array
import numpy as np
import pytest
import rioxarray
import xarray
from hypothesis import given
from hypothesis import strategies as st

import rsfeature
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, read_raster, write_raster


def raise_on_compute(*_, **__):
    raise AssertionError("computed too early")


@pytest.fixture(scope="module")
def model(model_file):
    return rsfeature.load_model(model_file)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    pixels, _ = make_three_class_scene(37, 53, noise=900)
    pixels[1, 4:9, 20:30] = 65535
    return write_raster(tmp_path_factory.mktemp("scene") / "a.tif", pixels, nodata=65535)


@pytest.fixture(scope="module")
def expected(model, scene):
    output_directory = scene.with_name("out")
    rsfeature.classify(model, scene, output_directory / "plain.tif")
    rsfeature.classify(model, scene, output_directory / "context.tif", context=True, confidence=True)
    rsfeature.reduce(model, scene, output_directory / "reduced.tif")
    return {path.stem: read_raster(path) for path in output_directory.glob("*.tif")}


@given(st.integers(1, 4), st.integers(3, 40), st.integers(5, 60), st.permutations(["band", "y", "x"]))
def test_classify_is_lazy_and_matches_file_for_any_chunks_and_dimension_order(
    model, scene, expected, bands, rows, columns, order
):
    cube = rioxarray.open_rasterio(scene).load().chunk(band=bands, y=rows, x=columns).transpose(*order)
    with dask.config.set(scheduler=raise_on_compute):
        context, confidence = model.classify(cube, context=True, confidence=True)
        lazy_result = {
            "plain": model.classify(cube),
            "reduced": model.reduce(cube),
            "context": context,
            "context_confidence": confidence,
        }
    assert lazy_result["reduced"].dims == cube.dims
    for name, array in lazy_result.items():
        assert array.chunks
        np.testing.assert_array_equal(array.transpose(..., "y", "x"), expected[name])


@pytest.mark.parametrize(
    "open_input",
    [
        str,
        rsfeature.open_scene,
        rioxarray.open_rasterio,
        lambda path: rioxarray.open_rasterio(path, masked=True, chunks=True),
        lambda path: rioxarray.open_rasterio(path, band_as_variable=True, chunks=16),
    ],
    ids=["path", "open_scene", "eager", "masked", "dataset"],
)
def test_classify_preserves_coordinates_crs_and_nodata(model, scene, expected, open_input, tmp_path):
    classes = model.classify(open_input(scene))
    np.testing.assert_array_equal(classes, expected["plain"])
    assert (classes.rio.crs, classes.rio.transform(), classes.rio.nodata) == (CRS, TRANSFORM, 0)
    model.reduce(open_input(scene)).rio.to_raster(tmp_path / "reduced.tif")
    np.testing.assert_array_equal(read_raster(tmp_path / "reduced.tif"), expected["reduced"])


@pytest.mark.parametrize("chunks", [None, {"time": 2, "x": 20}], ids=["eager", "lazy"])
def test_classify_broadcasts_over_time(model, chunks):
    dates = np.stack([make_three_class_scene(seed=seed, noise=900)[0] for seed in range(3)], axis=1)
    cube = xarray.DataArray(dates, {"time": [1990, 2000, 2010]}, ("band", "time", "y", "x"))
    classes = model.classify(cube.chunk(chunks) if chunks else cube, context=True)
    assert classes.dims == ("time", "y", "x")
    np.testing.assert_array_equal(classes.sel(time=2000), model.classify(dates[:, 1], context=True))


@pytest.mark.parametrize("context", [False, True])
def test_classify_accepts_empty_chunks(model, scene, expected, context):
    cube = rioxarray.open_rasterio(scene).load().chunk(y=(0, 20, 0, 17), x=(53, 0))
    classes = model.classify(cube, context=context)
    np.testing.assert_array_equal(classes, expected["context" if context else "plain"])


@pytest.mark.filterwarnings("error")
def test_classify_ignores_nodata_outside_dtype_range(model):
    pixels, _ = make_three_class_scene()
    np.testing.assert_array_equal(model.classify(pixels, nodata=np.finfo(float).min), model.classify(pixels))


def test_classify_returns_ndarray_for_ndarray(model, scene, expected):
    pixels = read_raster(scene)
    np.testing.assert_array_equal(model.classify(pixels, nodata=65535), expected["plain"])
    np.testing.assert_array_equal(model.classify(np.ma.masked_equal(pixels, 65535)), expected["plain"])
    np.testing.assert_array_equal(model.reduce(pixels, nodata=65535), expected["reduced"])
    tiled = np.tile(pixels, (1, 40, 30))
    np.testing.assert_array_equal(
        model.classify(tiled, nodata=65535, workers=3), np.tile(expected["plain"], (40, 30))
    )


def test_lazy_classify_rejects_other_units_on_compute(model):
    cube = xarray.DataArray(make_three_class_scene()[0] / 10_000, dims=("band", "y", "x")).chunk(x=8)
    lazy_result = model.classify(cube)
    with pytest.raises(rsfeature.RsfeatureError, match="scale"):
        lazy_result[:2, :2].compute()
    assert model.classify(cube, force=True).values.all()
    np.testing.assert_array_equal(model.classify(cube, scale=10_000), make_three_class_scene()[1])


def test_train_gives_same_model_for_paths_and_arrays(tmp_path):
    pixels, truth = make_three_class_scene(noise=600)
    scene, labels = write_raster(tmp_path / "a.tif", pixels), write_raster(tmp_path / "labels.tif", truth)
    from_files = rsfeature.train(scene, labels, k=2)
    for inputs in (pixels, truth), (rsfeature.open_scene(scene), labels):
        np.testing.assert_allclose(rsfeature.train(*inputs, k=2).matrix, from_files.matrix, rtol=1e-6)


def test_classify_names_misspelt_keyword(model):
    with pytest.raises(TypeError, match="contxt"):
        model.classify(make_three_class_scene()[0], contxt=True)


def test_html_repr_escapes_class_names(tmp_path):
    (tmp_path / "names.csv").write_text("id,name\n1,<b>x</b>\n2,b\n3,c\n")
    model = rsfeature.train(*make_three_class_scene(), class_names=tmp_path / "names.csv")
    assert "<b>x</b>" in repr(model)
    assert "&lt;b&gt;x&lt;/b&gt;" in model._repr_html_()


def test_lazy_classify_reads_chunks_and_validates_units_once(model, monkeypatch):
    calls = []
    monkeypatch.setattr(type(model.radiometry), "validate_units", lambda *_: calls.append("check"))
    pixels = dask.array.from_array(make_three_class_scene()[0], chunks=(4, 8, 8))
    counted = pixels.map_blocks(lambda chunk: calls.append("read") or chunk, meta=pixels._meta)
    dask.compute(*model.classify(xarray.DataArray(counted, dims=("band", "y", "x")), confidence=True))
    assert (calls.count("read"), calls.count("check")) == (16, 1)


@pytest.mark.parametrize("keyword", [{"priors": "training"}, {"bands": "1-2"}, {"mask": np.zeros((37, 53))}])
def test_classify_rejects_inapplicable_keyword(model, scene, keyword):
    with pytest.raises(rsfeature.RsfeatureError, match=next(iter(keyword))):
        model.classify(scene, **keyword)


def test_open_scene_applies_band_selection(scene):
    assert np.array_equal(rsfeature.open_scene(scene, bands="2,4"), read_raster(scene)[[1, 3]])
    assert rsfeature.open_scene(scene, exclude_bands=[0]).band.values.tolist() == [2, 3, 4]


def test_save_expands_user_directory(model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    model.save("~/model.json")
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]
    assert rsfeature.load_model("~/model.json").bound == model.bound
