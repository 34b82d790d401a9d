import json
import shutil
import zipfile

import geopandas
import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely

import rsfeature
from rsfeature import RsfeatureError
from tests.helpers import CRS, make_three_class_scene, write_raster
from tests.labelling import (
    compute_fingerprint,
    extract_labels,
    get_class_names,
    join_notes,
    make_field,
    write_vectors,
)

POLYGONS = [make_field(left, top, 6, 6) for left in (2, 13, 24) for top in (0, 8, 16, 24)]
CLASS_NAMES = np.repeat(["eau", "forêt", "prairie"], 4)
NAMES_BY_ID = {1: "eau", 2: "forêt", 3: "prairie"}
PIXELS, TRUTH = make_three_class_scene()


@pytest.fixture
def points():
    x, y = shapely.get_coordinates(shapely.centroid(POLYGONS)).T + 1.125
    return pd.DataFrame({"X": x, "Y": y, "Class": CLASS_NAMES})


def write_kmz(path, folders):
    """Write `folders`, pairs of a name and four placemark names, with the consecutive `POLYGONS`."""
    rings = (polygon.exterior.coords for polygon in geopandas.GeoSeries(POLYGONS, crs=CRS).to_crs(4326))
    text = '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>training</name>'
    for folder_name, names in folders:
        text += f"<Folder><name>{folder_name}</name>"
        for index, name in enumerate(names):
            coordinates = " ".join(f"{x},{y},0" for x, y in next(rings))
            text += (
                f"<Placemark><name>{name}</name><visibility>{index % 2}</visibility><Polygon>"
                f"<outerBoundaryIs><LinearRing><coordinates>{coordinates}</coordinates></LinearRing></outerBoundaryIs>"
                "</Polygon></Placemark>"
            )
        text += "</Folder>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("doc.kml", f"{text}</Document></kml>")
    return path


@pytest.mark.parametrize("names", [["pond", *["Untitled Polygon"] * 3], list("1234"), ["a", "a", "b", "c"]])
def test_kml_folders_are_classes(scene, tmp_path, names):
    path = write_kmz(tmp_path / "a.kmz", [(name, names) for name in NAMES_BY_ID.values()])
    assert get_class_names(extract_labels(scene, path)) == NAMES_BY_ID


def test_kml_folders_of_same_name_are_one_class(scene, tmp_path):
    path = write_kmz(tmp_path / "a.kmz", [(name, "abcd") for name in ("eau", "forêt", "eau")])
    assert get_class_names(extract_labels(scene, path)) == {1: "eau", 2: "forêt"}


def test_kml_with_repeated_names_in_every_folder_needs_class_field(scene, tmp_path):
    path = write_kmz(tmp_path / "a.kmz", [(name, ["eau", "forêt"] * 2) for name in ("north", "south")])
    with pytest.raises(RsfeatureError, match="class_field='layer' or class_field='name'"):
        extract_labels(scene, path)
    assert get_class_names(extract_labels(scene, path, class_field="name")) == {1: "eau", 2: "forêt"}


def test_layer_names_are_not_mixed_with_detected_field(scene, tmp_path):
    for name, sites in ("eau", list("aabc")), ("forêt", list("defg")):
        write_vectors(tmp_path / f"{name}.gpkg", POLYGONS[:4], {"site": sites})
    with pytest.raises(RsfeatureError, match="layer names or the field 'site'"):
        extract_labels(scene, tmp_path / "*.gpkg")


def test_ten_digit_codes_are_names(scene, tmp_path):
    codes = np.repeat(["3301010400", "3301010600", "3302000000"], 4)
    fields = {"EC_trans_n": list("aabbccddeeff"), "EC_hcat_n": CLASS_NAMES, "EC_hcat_c": codes}
    path = write_vectors(tmp_path / "a.shp", POLYGONS, fields)
    for class_field in None, "EC_hcat_c", "EC_hcat_n":
        assert get_class_names(extract_labels(scene, path, class_field=class_field)) == NAMES_BY_ID
    path = write_vectors(tmp_path / "b.gpkg", POLYGONS, {"code": codes.astype(np.int64)})
    assert get_class_names(extract_labels(scene, path)) == dict(enumerate(codes[::4], 1))


@pytest.mark.parametrize("encoding", ["UTF-8", "GBK"])
def test_shapefile_without_cpg_is_utf_8_unless_encoding_is_given(cli, scene, tmp_path, encoding):
    names = ["林地", "水体", "耕地"]
    path = write_vectors(tmp_path / "a.shp", POLYGONS, {"类别": np.repeat(names, 4)}, encoding=encoding)
    assert list(get_class_names(extract_labels(scene, path, encoding="cp1252")).values()) == names
    path.with_suffix(".cpg").unlink()
    if encoding == "GBK":
        assert "--encoding" in cli.run_refused("train", scene, "-l", path, "-o", tmp_path / "model.json")
    training_set = extract_labels(
        scene, path, class_field="类别", encoding=None if encoding == "UTF-8" else "gbk"
    )
    assert list(get_class_names(training_set).values()) == names


@pytest.mark.parametrize(("stored", "encoding"), [("ISO-8859-1", None), ("UTF-8", "utf-8")])
def test_ansi_shapefile_is_latin_1_unless_encoding_is_given(scene, tmp_path, stored, encoding):
    path = write_vectors(tmp_path / "a.shp", POLYGONS, {"class": CLASS_NAMES}, encoding=stored)
    path.with_suffix(".cpg").unlink()
    content = path.with_suffix(".dbf").read_bytes()
    path.with_suffix(".dbf").write_bytes(content[:29] + b"\x57" + content[30:])
    assert get_class_names(extract_labels(scene, path, encoding=encoding)) == NAMES_BY_ID


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t")])
def test_csv_that_is_not_utf_8_needs_encoding(cli, scene, points, tmp_path, encoding, separator):
    points.to_csv(tmp_path / "a.csv", encoding=encoding, sep=separator)
    points.to_csv(tmp_path / "b.csv", encoding="utf-8-sig")
    arguments = "train", scene, "-l", tmp_path / "a.csv", "-o", tmp_path / "model.json"
    assert "a.csv is not UTF-8 text" in (message := cli.run_refused(*arguments))
    assert "--encoding" in message
    assert "`--encoding 'ansi-8'` is invalid" in cli.run_refused(*arguments, "--encoding", "ansi-8")
    assert get_class_names(extract_labels(scene, tmp_path / "*.csv", encoding=encoding)) == NAMES_BY_ID


@pytest.mark.parametrize("name", ["a.tif", "a.bsq"])
def test_raster_legend_that_is_not_utf_8_needs_encoding(scene, tmp_path, name):
    path = write_raster(tmp_path / name, TRUTH, driver="GTiff" if name == "a.tif" else "ENVI")
    if name == "a.tif":
        path.with_suffix(".csv").write_text("id;name\n1;eau\n2;forêt\n3;prairie\n", "cp1252")
    else:
        with path.with_suffix(".hdr").open("a", encoding="cp1252") as header:
            header.write("classes = 4\nclass names = {none, eau, forêt, prairie}\n")
    with pytest.raises(RsfeatureError, match="encoding='cp1252'"):
        extract_labels(scene, path)
    assert get_class_names(extract_labels(scene, path, encoding="cp1252")) == NAMES_BY_ID


def test_geojson_that_is_not_utf_8_is_rejected(scene, tmp_path):
    path = write_vectors(tmp_path / "a.geojson", POLYGONS, {"class": CLASS_NAMES})
    path.write_text(path.read_text("utf-8"), "cp1252")
    with pytest.raises(RsfeatureError, match="Save it as UTF-8"):
        extract_labels(scene, path)


def test_workbook_and_frames_give_same_training_set_as_csv(scene, points, tmp_path):
    points.to_csv(tmp_path / "a.csv")
    workbook = openpyxl.Workbook()
    workbook.active.append(["Surveyed in May"])
    sheet = workbook.create_sheet("Points")
    for row in ["Ground truth"], [], list(points), *points.to_numpy().tolist():
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    frame = geopandas.GeoDataFrame(points[["Class"]], geometry=shapely.points(points[["X", "Y"]]), crs=CRS)
    irregular = frame.to_crs(4326).astype({"Class": "category"}).rename_geometry("shape").set_axis([7] * 12)
    expected = compute_fingerprint(extract_labels(scene, tmp_path / "a.csv"))
    for labels in tmp_path / "a.xlsx", points, frame, irregular, [frame[:5], points[5:]]:
        assert compute_fingerprint(extract_labels(scene, labels)) == expected
    assert rsfeature.assess(rsfeature.train(scene, frame).classify(scene), frame).overall_accuracy == 1


def test_workbook_error_names_row(scene, points, tmp_path):
    points.astype({"X": object}).replace(points.X[4], "east").to_excel(tmp_path / "a.xlsx")
    with pytest.raises(RsfeatureError, match=r"Line 6 of a\.xlsx has 'east'"):
        extract_labels(scene, tmp_path / "a.xlsx")


def test_spectra_in_workbook_and_dataframe_give_same_training_set_as_csv(tmp_path):
    spectra = pd.DataFrame(PIXELS[:, 0].T / 1e4, columns=["B2", "B3", "B4", "B8"]).assign(label=TRUTH[0])
    spectra.to_csv(tmp_path / "a.csv", index=False)
    spectra.to_excel(tmp_path / "a.xlsx", index=False)
    expected = extract_labels(None, tmp_path / "a.csv")
    for labels in tmp_path / "a.xlsx", spectra:
        training_set = extract_labels(None, labels)
        assert training_set.bands == expected.bands
        assert compute_fingerprint(training_set) == compute_fingerprint(expected)


@pytest.mark.parametrize("pattern", ["", "**/*.*", "*"])
def test_directory_uses_every_label_file(scene, points, tmp_path, pattern):
    directory = tmp_path / "labels"
    (directory / "june").mkdir(parents=True)
    points = points.assign(Class=list("abcdefghijkl"))
    for index, name in enumerate(["a.geojson", "b.geojson", "june/c.gpkg", "../d.shp"]):
        write_vectors(directory / name, POLYGONS[index : index + 1], {"class": [points.Class[index]]})
    (directory / "b.geojson").rename(directory / "b.json")
    with zipfile.ZipFile(directory / "d.zip", "w") as archive:
        for path in tmp_path.glob("d.*"):
            archive.write(path, path.name)
    points[4:6].to_csv(directory / "gps.csv")
    points[6:8].to_csv(directory / "gps.txt", sep="\t")
    points[8:].to_excel(directory / "field.xlsx")
    shutil.copy(directory / "field.xlsx", directory / "~$field.xlsx")
    (directory / "README.txt").write_text("Relevé de juin", "cp1252")
    (directory / "budget.csv").write_text("item,cost\nfuel,30\n")
    item = json.loads((directory / "a.geojson").read_text())["features"][0] | {"stac_version": "1.1.0"}
    (directory / "item.json").write_text(json.dumps(item | {"properties": {}}))
    rsfeature.run(scene, TRUTH, directory / "results", k=2)
    training_set = extract_labels(scene, directory / pattern)
    assert "".join(get_class_names(training_set).values()) == "abcdefghijkl"
    assert [map_class.pixels for map_class in training_set.classes] == [36] * 4 + [1] * 8
    assert "rsfeature wrote: budget.csv, results/scene_classes.tif." in join_notes(training_set)
