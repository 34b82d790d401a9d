import shutil

import pytest

from rsfeature import RsfeatureError
from tests.helpers import make_three_class_scene, write_raster
from tests.labelling import (
    extract_labels,
    get_class_names,
    get_pixel_counts,
    join_notes,
    make_field,
    make_three_fields,
    write_vectors,
)

POLYGONS = [make_field(left, top, 6, 6) for top in (2, 20) for left in (2, 13, 24)]
CLASS_NAMES = ["water", "forest", "town"] * 2
NAMES_BY_ID = {1: "forest", 2: "town", 3: "water"}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"Class": CLASS_NAMES, "surveyor": list("aabbcc"), "area": [1.5] * 6}, NAMES_BY_ID),
        ({"id": range(6), "vegetation": CLASS_NAMES}, NAMES_BY_ID),
        ({"id": [7, 8, 9] * 2, "label": CLASS_NAMES}, {7: "water", 8: "forest", 9: "town"}),
        ({"class_id": [7.0, 8.0, 9.0] * 2, "name": CLASS_NAMES}, {7: "water", 8: "forest", 9: "town"}),
        ({"class": ["7.0", " 8", "9"] * 2}, {7: "7", 8: "8", 9: "9"}),
        ({"gml_id": list("abcdef"), "name": CLASS_NAMES, "extrude": [0] * 6}, NAMES_BY_ID),
        ({"id": [7, 8, 9] * 2}, {7: "7", 8: "8", 9: "9"}),
        ({"id": [7, 8, 9] * 2, "year": [2020] * 3 + [2021] * 3}, {7: "7", 8: "8", 9: "9"}),
        ({"kind": CLASS_NAMES, "split": ["train"] * 3 + ["test"] * 3}, NAMES_BY_ID),
        ({"class": CLASS_NAMES, "id": [1, 2, 3, 1, 2, 2]}, NAMES_BY_ID),
        ({"class": CLASS_NAMES, "id": [None] * 6, "notes": [None] * 5 + ["wet"]}, NAMES_BY_ID),
        ({"class": ["1.1", "1.2", "2.1"] * 2}, {1: "1.1", 2: "1.2", 3: "2.1"}),
    ],
)
def test_class_field_detection_finds_unambiguous_field(scene, tmp_path, fields, expected):
    path = write_vectors(tmp_path / "a.gpkg", POLYGONS, fields)
    assert get_class_names(extract_labels(scene, path)) == expected


def test_id_0_without_name_is_unlabelled_unless_its_field_is_given(scene, tmp_path):
    fields = {"LULC_ID": [0, 2, 8] * 2, "LULC_NAME": [None, "forest", "town"] * 2}
    path = write_vectors(tmp_path / "a.gpkg", POLYGONS, fields)
    assert get_class_names(extract_labels(scene, path)) == {2: "forest", 8: "town"}
    assert get_class_names(extract_labels(scene, path, class_field="lulc_id")) == {
        0: "0",
        2: "forest",
        8: "town",
    }


def test_ambiguous_class_field_error_lists_fields_with_values(cli, scene, tmp_path):
    path = write_vectors(
        tmp_path / "a.gpkg", POLYGONS, {"coarse": ["wet", "dry", "dry"] * 2, "fine": CLASS_NAMES}
    )
    for options in (), ("--class-field", "finer"):
        message = cli.run_refused("train", scene, "--labels", path, "-o", tmp_path / "model.json", *options)
        assert "--class-field: coarse (wet, dry); fine (water, forest, town)" in message
    assert get_class_names(extract_labels(scene, path, class_field="FINE")) == NAMES_BY_ID


def test_unnormalised_class_names_get_order_independent_ids(cli, scene, tmp_path):
    values = ["water", "Forêt", "", "water ", "Fore\u0302t", None]
    for name, step in ("a.gpkg", 1), ("b.shp", -1):
        path = write_vectors(tmp_path / name, POLYGONS[::step], {"class": values[::step]})
        result = cli.run_json("train", scene, "--labels", path, "-o", path.with_suffix(".json"))
        classes = [(entry["id"], entry["name"], entry["pixels"]) for entry in result["classes"]]
        assert classes == [(1, "Forêt", 72), (2, "water", 72)]
        assert "left out 2 of 6 features whose class is empty" in join_notes(extract_labels(scene, path))


def test_color_field_sets_class_colors(scene, tmp_path):
    fields = {"class": [1, 2, 3], "Colour": ["#0000FF", "0, 128, 0", None]}
    training_set = extract_labels(scene, write_vectors(tmp_path / "a.gpkg", make_three_fields(), fields))
    assert [entry.color for entry in training_set.classes] == ["#0000ff", "#008000", "#e69f00"]


def test_layer_names_are_classes_without_class_field(scene, tmp_path):
    for index, name in enumerate(CLASS_NAMES[:3]):
        fields = {"id": [1, 2], "name": ["north", "south"]}
        path = write_vectors(tmp_path / "a.gpkg", POLYGONS[index::3], fields, layer=name)
        write_vectors(tmp_path / f"{name}.shp", POLYGONS[index::3], {"id": [0, 0]})
    for labels in path, tmp_path / "*.shp":
        assert get_class_names(extract_labels(scene, labels)) == NAMES_BY_ID


def test_layers_are_pooled_unless_layer_is_set(scene, tmp_path):
    for layer, polygons in ("north", POLYGONS[:3]), ("south", POLYGONS[3:]):
        path = write_vectors(tmp_path / "a.gpkg", polygons, {"class": CLASS_NAMES[:3]}, layer=layer)
    assert get_pixel_counts(extract_labels(scene, path)) == {1: 72, 2: 72, 3: 72}
    assert get_pixel_counts(extract_labels(scene, path, layer="South")) == {1: 36, 2: 36, 3: 36}
    with pytest.raises(RsfeatureError, match="no layer 'east', only: north, south"):
        extract_labels(scene, path, layer="east")


def test_files_with_inconsistent_ids_are_matched_by_class_name(scene, tmp_path):
    first_path = write_vectors(tmp_path / "a.gpkg", POLYGONS[:3], {"id": [1, 2, 3], "class": CLASS_NAMES[:3]})
    renumbered_fields = {"id": [3, 1, 2], "class": ["Water", "forest", "town"]}
    second_path = write_vectors(tmp_path / "b.gpkg", POLYGONS[3:], renumbered_fields)
    training_set = extract_labels(scene, [second_path, first_path])
    assert get_class_names(training_set) == NAMES_BY_ID
    assert get_pixel_counts(training_set) == {1: 72, 2: 72, 3: 72}


def test_inconsistent_name_field_does_not_override_class_ids(scene, tmp_path):
    first_path = write_vectors(tmp_path / "a.gpkg", POLYGONS[:3], {"class": [1, 2, 3], "name": list("abc")})
    second_path = write_vectors(tmp_path / "b.gpkg", POLYGONS[3:], {"class": [1, 2, 3], "name": list("def")})
    assert get_class_names(extract_labels(scene, [first_path, second_path])) == {1: "1", 2: "2", 3: "3"}


def test_empty_class_field_is_rejected_without_fallback(scene, tmp_path):
    path = write_vectors(tmp_path / "a.gpkg", POLYGONS, {"class": [""] * 6, "surveyor": CLASS_NAMES})
    with pytest.raises(RsfeatureError, match=r"'class' of a\.gpkg is empty"):
        extract_labels(scene, path)


def test_mixing_class_names_and_raster_ids_requires_class_names_file(scene, tmp_path):
    labels = [
        write_vectors(tmp_path / "a.gpkg", POLYGONS, {"class": CLASS_NAMES}),
        make_three_class_scene()[1],
    ]
    with pytest.raises(RsfeatureError, match="`class_names`"):
        extract_labels(scene, labels)
    (tmp_path / "names.csv").write_text("id,name\n1,water\n2,forest\n3,town\n")
    training_set = extract_labels(scene, labels, class_names=tmp_path / "names.csv")
    assert get_pixel_counts(training_set) == {1: 352, 2: 352, 3: 320}


def test_class_names_file_assigns_ids_to_names(scene, tmp_path):
    (tmp_path / "names.csv").write_text("id,name\n10,Water\n20,forest\n")
    path = write_vectors(tmp_path / "a.gpkg", POLYGONS, {"class": CLASS_NAMES})
    training_set = extract_labels(scene, path, class_names=tmp_path / "names.csv")
    assert get_class_names(training_set) == {1: "town", 10: "Water", 20: "forest"}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([0.5, 1.5, 2.5] * 200, "no integers"),
        (range(600), "more than 500"),
        ([-1, 1, 2] * 200, "ids run from 0"),
    ],
)
def test_class_field_with_invalid_values_is_rejected(scene, tmp_path, values, cause):
    path = write_vectors(tmp_path / "a.gpkg", POLYGONS * 100, {"v": values})
    with pytest.raises(RsfeatureError, match=cause):
        extract_labels(scene, path, class_field="v")


def test_class_field_detection_rejects_two_level_hierarchy(scene, tmp_path):
    path = write_vectors(tmp_path / "a.gpkg", POLYGONS, {"MC_ID": [1, 2, 3] * 2, "C_ID": range(1, 7)})
    with pytest.raises(RsfeatureError, match="no unambiguous class field"):
        extract_labels(scene, path)


@pytest.mark.parametrize("name", ["points.csv", "points.gpkg"])
def test_assess_rejects_points_with_empty_class_field(cli, tmp_path, name):
    class_map = write_raster(tmp_path / "map.tif", make_three_class_scene()[1])
    cli("points", class_map, "-o", tmp_path / name)
    message = cli.run_refused("assess", class_map, "--labels", tmp_path / name)
    assert f"'class' of {name} is empty. Fill in" in message


def test_load_labels_finds_shapefile_in_zipped_directory(scene, tmp_path):
    (tmp_path / "fields").mkdir()
    write_vectors(tmp_path / "fields/a.shp", POLYGONS, {"class": CLASS_NAMES})
    (tmp_path / "fields/._a.shp").write_text("macOS resource fork")
    archive = shutil.make_archive(tmp_path / "a", "zip", tmp_path, "fields")
    assert get_class_names(extract_labels(scene, archive)) == NAMES_BY_ID


@pytest.mark.parametrize("location", ["truth", "truth/a.hdr", "truth/a.*"])
def test_load_labels_finds_envi_raster_by_directory_header_or_glob(scene, tmp_path, location):
    write_raster(tmp_path / "truth/a.dat", make_three_class_scene()[1], driver="ENVI")
    assert get_pixel_counts(extract_labels(scene, tmp_path / location)) == {1: 352, 2: 352, 3: 320}


def test_class_field_detection_ignores_data_split_layer_names(scene, tmp_path):
    for layer, polygons in ("train", POLYGONS[:3]), ("Validation", POLYGONS[3:]):
        path = write_vectors(tmp_path / "a.gpkg", polygons, {"name": CLASS_NAMES[:3]}, layer=layer)
    assert get_class_names(extract_labels(scene, path)) == NAMES_BY_ID


def test_class_field_detection_ignores_observer_column(scene, tmp_path):
    for index, layer in enumerate(CLASS_NAMES[:3]):
        polygons = [*POLYGONS[index::3], POLYGONS[index]]
        path = write_vectors(tmp_path / "a.gpkg", polygons, {"observer": list("aab")}, layer=layer)
    assert get_class_names(extract_labels(scene, path)) == NAMES_BY_ID
