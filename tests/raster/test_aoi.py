import types

import numpy as np
import pytest
import rasterio
import rioxarray
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.warp import transform_bounds

import rsfeature
from rsfeature import RsfeatureError
from rsfeature.raster.coordinates import WGS84, reproject_geometries
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, read_raster, write_raster, write_tiles
from tests.labelling import make_field, to_map_coordinates, write_vectors
from tests.scenes import make_transform

PIXELS, LABELS = make_three_class_scene(96, 96, noise=600)
POLYGON = shapely.Polygon(
    [(10.3, 20.2), (80.1, 30.4), (60.7, 70.9)], [[(50.2, 35.2), (60.2, 35.2), (55.2, 45.2)]]
)
IS_INSIDE = shapely.contains_xy(POLYGON, *np.meshgrid(np.arange(96) + 0.5, np.arange(96) + 0.5))
CROP = np.s_[20:71, 10:81]


def convert_polygon(polygon, crs):
    return reproject_geometries(np.array([to_map_coordinates(polygon)]), rasterio.CRS.from_string(CRS), crs)[
        0
    ]


def write_aoi(path, polygon=POLYGON, crs=CRS):
    return write_vectors(
        path, [convert_polygon(polygon, rasterio.CRS.from_string(crs))], {"name": ["a"]}, crs
    )


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return write_raster(
        tmp_path_factory.mktemp("scene") / "a.tif", PIXELS, tiled=True, blockxsize=16, blockysize=16
    )


@pytest.fixture(scope="module")
def expected(model_file):
    return (rsfeature.load_model(model_file).classify(PIXELS) * IS_INSIDE)[CROP]


@given(st.sampled_from([CRS, "EPSG:4326", "EPSG:3857", "shapely", "frame"]), st.sampled_from([None, 16, 48]))
def test_map_is_cropped_and_nodata_outside(tmp_path_factory, model_file, scene, expected, form, block_size):
    directory = tmp_path_factory.mktemp("aoi")
    if form == "shapely":
        aoi = convert_polygon(POLYGON, WGS84)
    elif form == "frame":  # the members of a GeoDataFrame
        aoi = types.SimpleNamespace(geometry=[to_map_coordinates(POLYGON), None], crs=CRS)
    else:
        aoi = write_aoi(directory / "aoi.gpkg", crs=form)
    (result,) = rsfeature.classify(model_file, scene, directory / "map.tif", aoi=aoi, block_size=block_size)
    with rasterio.open(directory / "map.tif") as raster:
        assert raster.transform == make_transform(30, 500_300, 3_999_400)
        np.testing.assert_array_equal(raster.read(1), expected)
    assert not any("nodata" in note for note in result.notes)


def test_arrays_are_cropped_like_files(tmp_path, model_file, scene, expected):
    model, aoi = rsfeature.load_model(model_file), write_aoi(tmp_path / "aoi.gpkg")
    for source in scene, rioxarray.open_rasterio(scene), rioxarray.open_rasterio(scene, chunks=40):
        np.testing.assert_array_equal(model.classify(source, aoi=aoi), expected)
    np.testing.assert_array_equal(model.classify(rsfeature.open_scene(scene, aoi=aoi)), expected)
    with pytest.raises(RsfeatureError, match="has no CRS"):
        model.classify(PIXELS, aoi=aoi)


def test_tiles_outside_area_are_not_read(tmp_path, model_file):
    pixels, labels = make_three_class_scene(1024, 1024)
    path = write_raster(
        tmp_path / "a.tif", pixels, tiled=True, blockxsize=128, blockysize=128, compress="deflate"
    )
    area = shapely.LineString([(200, 200), (820, 820)]).buffer(20)
    with rasterio.open(path) as raster, path.open("r+b") as file:
        for (y, x), window in raster.block_windows(1):
            if not area.intersects(shapely.box(*rasterio.windows.bounds(window, rasterio.Affine.identity()))):
                file.seek(int(raster.get_tag_item(f"BLOCK_OFFSET_{x}_{y}", "TIFF", bidx=1)))
                file.write(b"corrupt" * 20)
    aoi = write_aoi(tmp_path / "aoi.gpkg", area)
    _, (result,) = rsfeature.run(
        path, write_raster(tmp_path / "labels.tif", labels), tmp_path / "out", aoi=aoi, k=2
    )
    assert sum(result.counts.values()) == pytest.approx(area.area, rel=0.02)
    with pytest.raises(RsfeatureError, match="Cannot read"):
        rsfeature.classify(model_file, path, tmp_path / "whole.tif")


def test_check_samples_only_inside_area(tmp_path, model_file, expected):
    path = write_raster(tmp_path / "a.tif", np.where(IS_INSIDE, PIXELS, PIXELS * 100.0))
    rsfeature.classify(model_file, path, tmp_path / "map.tif", aoi=write_aoi(tmp_path / "aoi.gpkg"))
    np.testing.assert_array_equal(read_raster(tmp_path / "map.tif"), expected)


def test_only_labels_inside_area_are_used(tmp_path, cli, scene):
    aoi, labels = (
        write_aoi(tmp_path / "aoi.gpkg"),
        write_raster(tmp_path / "labels.tif", np.where(IS_INSIDE, LABELS, 4)),
    )
    counts = np.bincount(LABELS[IS_INSIDE])[1:].tolist()
    model = rsfeature.train(scene, labels, aoi=aoi, k=2)
    assert [map_class.pixels for map_class in model.classes] == counts
    assert not any("left out" in note for note in model.notes)
    rsfeature.classify(model, scene, tmp_path / "map.tif")
    assessment = rsfeature.assess(tmp_path / "map.tif", labels, aoi=aoi)
    assert (assessment.confusion.sum(axis=0).tolist(), assessment.on_nodata) == (counts, 0)
    cli("points", tmp_path / "map.tif", "--aoi", aoi, "-o", tmp_path / "points.csv")
    points = np.loadtxt(tmp_path / "points.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    assert shapely.contains_xy(convert_polygon(POLYGON, WGS84), *points.T).all()


def test_box_skips_scenes_outside_and_enters_fingerprint(tmp_path, cli, model_file):
    tiles = write_tiles(tmp_path / "tiles", 4)
    box = transform_bounds(CRS, WGS84, *make_field(40, 4, 40, 20).bounds)
    arguments = "classify", model_file, tiles, "-o", tmp_path / "out", "--aoi"
    assert "outside --aoi: tile000, tile003" in cli(*arguments, ",".join(map(str, box))).stderr
    assert sorted(path.name for path in (tmp_path / "out").glob("*.tif")) == [
        "tile001_classes.tif",
        "tile002_classes.tif",
    ]
    assert read_raster(next((tmp_path / "out").glob("*.vrt"))).shape == (20, 40)
    assert [result.status for result in rsfeature.classify(model_file, tiles, tmp_path / "out", aoi=box)] == [
        "kept"
    ] * 2
    triangle = shapely.Polygon([(40, 4), (80, 4), (80, 24), (63, 24), (40, 23)])
    assert "--overwrite" in cli.run_refused(*arguments, write_aoi(tmp_path / "aoi.gpkg", triangle))


def test_area_combines_with_stack_crs_and_resolution(tmp_path):
    for name, pixels in {"a": PIXELS, "b": PIXELS[::-1]}.items():
        write_raster(tmp_path / "in" / f"{name}.tif", pixels)
    options = {"stack": True, "crs": "EPSG:32618", "resolution": 50}
    model = rsfeature.train(tmp_path / "in", write_raster(tmp_path / "labels.tif", LABELS), k=2, **options)
    whole = model.classify(tmp_path / "in", **options)
    part = model.classify(tmp_path / "in", aoi=write_aoi(tmp_path / "aoi.gpkg"), **options)
    is_inside = shapely.contains_xy(convert_polygon(POLYGON, part.rio.crs), *np.meshgrid(part.x, part.y))
    np.testing.assert_array_equal(part, whole.sel(x=part.x, y=part.y) * is_inside)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", make_transform(0.001, 179.952, -16.8)),
        ("EPSG:32760", make_transform(100, 815_000, 8_140_000)),
    ],
)
def test_box_may_cross_antimeridian(tmp_path, crs, transform):
    path = write_raster(tmp_path / "a.tif", PIXELS, crs=crs, transform=transform)
    assert 20 <= rsfeature.open_scene(path, aoi=(179.99, -17, -179.99, -16)).sizes["x"] <= 25
    assert rsfeature.open_scene(path, aoi=(-180, -90, 180, 90)).shape == PIXELS.shape


@pytest.mark.parametrize(
    ("aoi", "message"),
    [
        ("10,45,11,46", "overlaps no scene. It spans x 10 to 11"),
        ("-81,36.2,-80.9", "is invalid"),
        ("500000,3990000,510000,4000000", "in degrees"),
        ("absent.gpkg", "Cannot read"),
        ("points.gpkg", "has no polygon"),
    ],
)
def test_bad_area_is_refused_before_any_output(tmp_path, monkeypatch, cli, model_file, scene, aoi, message):
    monkeypatch.chdir(tmp_path)
    write_vectors(tmp_path / "points.gpkg", [shapely.Point(TRANSFORM @ (5, 5))], {"name": ["a"]})
    assert message in cli.run_refused("classify", model_file, scene, "--aoi", aoi, "-o", tmp_path / "out")
