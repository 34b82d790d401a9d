import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.control import GroundControlPoint
from rasterio.features import rasterize
from rasterio.windows import Window

from rsfeature import RsfeatureError
from rsfeature.io.labels.geometry import FeatureGeometry
from rsfeature.raster.grid import Grid
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, read_raster, write_raster
from tests.labelling import (
    compute_fingerprint,
    extract_labels,
    get_pixel_counts,
    join_notes,
    make_field,
    make_three_fields,
    to_map_coordinates,
    write_vectors,
)

CLASS_FIELDS = {"class": [1, 2, 3]}


def reproject_geometries(geometries, source_crs, target_crs):
    transformer = pyproj.Transformer.from_crs(source_crs, target_crs, always_xy=True)
    return list(shapely.transform(geometries, transformer.transform, interleaved=False))


@given(st.integers(0, 10_000), st.integers(3, 12), st.floats(0, 360))
def test_polygon_rasterization_matches_gdal(seed, vertex_count, angle):
    transform = TRANSFORM @ Affine.rotation(angle)
    self_intersecting = shapely.Polygon(np.random.default_rng(seed).uniform(-10, 50, (vertex_count, 2)))
    polygon = to_map_coordinates(self_intersecting, transform)
    runs = FeatureGeometry("", np.array([polygon]), None).align_to_grid(
        Grid(37, 41, transform), 0, np.array([1]), 0
    )
    pixel_indices = runs.read(Window(0, 0, 41, 37)).pixel_indices if runs else []
    np.testing.assert_array_equal(
        pixel_indices, np.flatnonzero(rasterize([polygon], (37, 41), transform=transform))
    )


def test_adjacent_polygons_share_no_pixel_on_edge_through_centres(scene, tmp_path):
    halves = [shapely.Polygon([(0.5, 0.5), (20.5, 20.5), corner]) for corner in [(0.5, 20.5), (20.5, 0.5)]]
    training_set = extract_labels(
        scene, write_vectors(tmp_path / "a.gpkg", list(map(to_map_coordinates, halves)), {"class": [1, 2]})
    )
    assert sum(get_pixel_counts(training_set).values()) == 400


@pytest.mark.parametrize(
    ("name", "crs"),
    [("a.gpkg", "EPSG:3857"), ("a.geojson", "EPSG:4326"), ("a.shp", "EPSG:32618"), ("a.fgb", "EPSG:4326")],
)
def test_polygons_in_another_crs_give_same_training_set(scene, tmp_path, name, crs):
    native_path = write_vectors(tmp_path / "plain.gpkg", make_three_fields(), CLASS_FIELDS)
    reprojected_path = write_vectors(
        tmp_path / name, reproject_geometries(make_three_fields(), CRS, crs), CLASS_FIELDS, crs
    )
    expected = compute_fingerprint(extract_labels(scene, native_path))
    assert compute_fingerprint(extract_labels(scene, reprojected_path)) == expected


def test_esri_wkt_without_epsg_code_is_reprojected(scene, tmp_path):
    crs = pyproj.CRS("+proj=laea +lat_0=36 +lon_0=-81 +datum=WGS84 +units=ft")
    path = write_vectors(
        tmp_path / "a.shp", reproject_geometries(make_three_fields(), CRS, crs), CLASS_FIELDS
    )
    path.with_suffix(".prj").write_text(crs.to_wkt("WKT1_ESRI"))
    assert get_pixel_counts(extract_labels(scene, path)) == {1: 120, 2: 120, 3: 120}


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg"])
def test_polygons_without_crs_are_rejected(cli, scene, tmp_path, name):
    path = write_vectors(tmp_path / name, make_three_fields(), CLASS_FIELDS, None)
    assert f"{name} has no CRS" in cli.run_refused("run", scene, "--labels", path, "-o", tmp_path / "out")


def test_polygons_in_pixel_coordinates_label_scene_without_crs(tmp_path):
    path = write_vectors(tmp_path / "a.shp", make_three_fields(Affine.identity()), CLASS_FIELDS, None)
    assert get_pixel_counts(extract_labels(make_three_class_scene()[0], path)) == {1: 120, 2: 120, 3: 120}


def test_no_overlap_error_states_both_extents(cli, scene, tmp_path):
    path = write_vectors(
        tmp_path / "a.gpkg", [make_field(100, 0, 5, 5), make_field(110, 0, 5, 5)], {"class": [1, 2]}
    )
    message = cli.run_refused("train", scene, "--labels", path, "-o", tmp_path / "model.json")
    assert "x 503000 to 503450" in message
    assert "x 500000 to 500960" in message


@pytest.mark.parametrize(
    "grid_transform", [Affine.rotation(30), Affine.scale(1, -1)], ids=["rotated", "south-up"]
)
def test_rotated_or_flipped_grid_is_labelled_and_preserved(cli, tmp_path, grid_transform):
    (pixels, truth), transform = make_three_class_scene(), TRANSFORM @ grid_transform
    scene = write_raster(tmp_path / "scene.tif", pixels, transform=transform)
    path = write_vectors(tmp_path / "a.gpkg", make_three_fields(transform), CLASS_FIELDS)
    result = cli.run_json("run", scene, "--labels", path, "-o", tmp_path / "out")
    assert [entry["pixels"] for entry in result["classes"]] == [120] * 3
    with rasterio.open(tmp_path / "out/scene_classes.tif") as class_map:
        assert class_map.transform.almost_equals(transform)
        np.testing.assert_array_equal(class_map.read(1), truth)


def test_gcp_scene_accepts_only_raster_with_same_gcps(cli, tmp_path):
    pixels, truth = make_three_class_scene()
    gcps = [
        GroundControlPoint(row, column, *TRANSFORM @ (column, row))
        for row, column in [(0, 0), (0, 32), (32, 0)]
    ]
    scene = write_raster(tmp_path / "scene.tif", pixels, transform=None, gcps=gcps)
    for labels in (
        write_vectors(tmp_path / "a.gpkg", make_three_fields(), CLASS_FIELDS),
        write_raster(tmp_path / "a.tif", truth),
    ):
        assert "ground control points" in cli.run_refused("run", scene, "-l", labels, "-o", tmp_path / "out")
    labels = write_raster(tmp_path / "b.tif", truth, transform=None, gcps=gcps)
    cli("run", scene, "-l", labels, "-o", tmp_path / "out")
    with rasterio.open(tmp_path / "out/scene_classes.tif") as class_map:
        assert len(class_map.gcps[0]) == 3
        np.testing.assert_array_equal(class_map.read(1), truth)


def test_overlapping_polygons_count_once_in_any_order(scene, tmp_path):
    geometries, classes = [make_field(0, 0, 6, 6), make_field(3, 0, 6, 6), make_field(7, 0, 6, 6)], [1, 1, 2]
    forward = extract_labels(scene, write_vectors(tmp_path / "a.gpkg", geometries, {"class": classes}))
    backward = extract_labels(
        scene, write_vectors(tmp_path / "b.gpkg", geometries[::-1], {"class": classes[::-1]})
    )
    assert get_pixel_counts(forward) == {1: 42, 2: 24}
    assert "12 also labelled as another class" in join_notes(forward)
    assert compute_fingerprint(forward) == compute_fingerprint(backward)


def test_irregular_geometries_follow_pixel_centre_rule(cli, scene, tmp_path):
    geometries = [
        make_field(1.6, 1.6, 0.3, 0.3),
        make_field(2, 4, 6, 6) - make_field(4, 6, 2, 2),
        to_map_coordinates(shapely.Polygon([(12, 0), (20, 6), (20, 0), (12, 6)])),
        to_map_coordinates(shapely.MultiPoint([(25.1, 3.9), (25.2, 3.2), (27.5, 8.5)])),
        to_map_coordinates(shapely.GeometryCollection([shapely.LineString([(23.5, 20.5), (90, 20.5)])])),
        None,
        shapely.Polygon(),
    ]
    path = write_vectors(tmp_path / "a.gpkg", geometries, {"class": [1, 1, 2, 3, 3, 3, 3]})
    result = cli.run_json("train", scene, "--labels", path, "-o", tmp_path / "model.json")
    self_intersecting_count = rasterize([geometries[2]], (32, 32), transform=TRANSFORM).sum()
    assert [entry["pixels"] for entry in result["classes"]] == [32, self_intersecting_count, 2 + 9]
    assert "3 of 7 features gave no pixel: 1, 6, 7." in join_notes(extract_labels(scene, path))


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326", "EPSG:3857", "EPSG:2264"])
def test_buffer_is_geodesic_distance_in_metres(scene, tmp_path, crs):
    geometries = reproject_geometries(
        [*make_three_fields()[:2], to_map_coordinates(shapely.Point(27.5, 9.5))], CRS, crs
    )
    path = write_vectors(tmp_path / "a.gpkg", geometries, CLASS_FIELDS, crs)
    assert get_pixel_counts(extract_labels(scene, path, buffer=-16)) == {1: 4 * 18, 2: 4 * 18, 3: 1}
    assert get_pixel_counts(extract_labels(scene, path, buffer=-14)) == {1: 120, 2: 120, 3: 1}
    assert get_pixel_counts(extract_labels(scene, path, buffer=31))[3] == 5


def test_class_removed_by_buffer_is_reported(scene, tmp_path):
    geometries = [*make_three_fields()[:2], make_field(24, 4, 1, 1)]
    training_set = extract_labels(
        scene, write_vectors(tmp_path / "a.gpkg", geometries, {"class": list("abc")}), buffer=-30
    )
    assert "Class 3 (c) is left out" in join_notes(training_set)


def test_where_filters_features(scene, tmp_path):
    path = write_vectors(
        tmp_path / "a.gpkg", make_three_fields(), CLASS_FIELDS | {"year": [2020, 2021, 2021]}
    )
    assert get_pixel_counts(extract_labels(scene, path, where="year = 2021")) == {2: 120, 3: 120}
    for where, cause in ("year = 1", "No features match"), ("month = 1", "no such column: month"):
        with pytest.raises(RsfeatureError, match=cause):
            extract_labels(scene, path, where=where)


@pytest.mark.parametrize("ids", [[43, 65, 311], [0, 1, 2], [0, 255, 65535]])
def test_class_ids_are_preserved_in_map(cli, scene, tmp_path, ids):
    path = write_vectors(tmp_path / "a.gpkg", make_three_fields(), {"class": ids})
    cli("run", scene, "--labels", path, "-o", tmp_path / "out")
    np.testing.assert_array_equal(
        read_raster(tmp_path / "out/scene_classes.tif"), np.take(ids, make_three_class_scene()[1] - 1)
    )
    with rasterio.open(tmp_path / "out/scene_classes.tif") as class_map:
        assert class_map.nodata not in ids
