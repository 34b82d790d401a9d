import re

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import rsfeature
from rsfeature import RsfeatureError
from rsfeature.commands.train import read_training_set
from rsfeature.options import Settings
from tests.helpers import CRS, make_three_class_scene, write_raster
from tests.labelling import compute_fingerprint, extract_labels, make_field

PIXELS, TRUTH = make_three_class_scene(48, 48, noise=100)
NAMES = np.array(["", "=crop", "<b>forest</b>", "water"])
CORNERS = [(left, top) for left in range(1, 48, 8) for top in range(1, 48, 8)]
TRUE_IDS = np.array([TRUTH[top, left] for left, top in CORNERS])
LABELLED_IDS = np.where(np.arange(36) == 3, 2, np.where(np.arange(36) == 30, 1, TRUE_IDS))
EXPECTED = {(3, NAMES[2], NAMES[1]), (30, NAMES[1], NAMES[3])}  # index, class and suggested class


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", PIXELS)


def make_polygons(class_ids):
    shapes = [make_field(left, top, 5, 5) for left, top in CORNERS]
    return geopandas.GeoDataFrame({"id": class_ids, "class": NAMES[class_ids]}, geometry=shapes, crs=CRS)


def list_suspects(records, offset=0):
    return {(int(item["feature"]) - offset, item["class"], item["suggested_class"]) for item in records}


def test_audit_lists_relabelled_polygons_and_writes_layer(cli, scene, tmp_path):
    make_polygons(LABELLED_IDS).to_crs(4326).to_file(tmp_path / "a.gpkg")
    arguments = "audit", scene, "--labels", tmp_path / "a.gpkg", "-o", tmp_path / "suspects.gpkg"
    suspects = cli.run_json(*arguments)["suspects"]
    assert list_suspects(suspects, offset=1) == EXPECTED
    assert suspects[0]["score"] >= suspects[1]["score"] > 3
    layer = geopandas.read_file(tmp_path / "suspects.gpkg")
    assert layer.drop(columns="geometry").to_dict("records") == suspects
    assert layer.crs == CRS
    expected = make_polygons(LABELLED_IDS).geometry[layer.feature.astype(int) - 1]
    assert shapely.equals_exact(layer.geometry.array, expected.array, 1e-3).all()
    assert "--overwrite" in cli.run_refused(*arguments)
    assert "also an input" in cli.run_refused(*arguments[:-1], tmp_path / "a.gpkg", "--overwrite")
    assert "2 of 36 labels" in cli(*arguments[:-1], tmp_path / "suspects.csv").stdout
    assert "'=crop" in set(pd.read_csv(tmp_path / "suspects.csv")["class"])


def test_clean_labels_give_empty_layer(cli, scene, tmp_path):
    audit = rsfeature.audit(scene, make_polygons(TRUE_IDS), tmp_path / "suspects.gpkg")
    assert (audit.suspects, audit.label_count) == ((), 36)
    info = pyogrio.read_info(tmp_path / "suspects.gpkg")
    assert (info["features"], list(info["fields"])) == (0, list(audit.to_frame()))


def test_audit_finds_points_alone_and_among_polygons(scene):
    polygons = make_polygons(LABELLED_IDS)
    for is_point in np.ones(36, bool), np.arange(36) % 2 == 0:
        labels = polygons.set_geometry(polygons.geometry.mask(is_point, polygons.centroid))
        assert list_suspects(rsfeature.audit(scene, labels).to_dict()["suspects"]) == EXPECTED


def test_audit_outlines_raster_patches_and_names_them_as_sample_does(scene, tmp_path):
    labels = np.zeros_like(TRUTH)
    for (left, top), class_id in zip(CORNERS, LABELLED_IDS, strict=True):
        labels[top : top + 5, left : left + 5] = class_id
    rsfeature.sample(scene, labels, tmp_path / "a.csv")
    features = pd.read_csv(tmp_path / "a.csv").set_index(["col", "row"]).feature
    expected = {features[CORNERS[index]]: make_field(*CORNERS[index], 5, 5) for index in (3, 30)}
    rsfeature.audit(scene, labels, tmp_path / "suspects.gpkg")
    layer = geopandas.read_file(tmp_path / "suspects.gpkg")
    assert set(layer.feature) == set(expected)
    assert all(row.geometry.equals(expected[row.feature]) for row in layer.itertuples())
    assert {item.feature for item in rsfeature.audit(None, tmp_path / "a.csv").suspects} == set(expected)


def test_audit_names_table_rows_by_line(cli, tmp_path):
    values = PIXELS[:, *np.transpose(CORNERS)[::-1]].T
    table = pd.DataFrame(values).add_prefix("b").assign(label=NAMES[LABELLED_IDS])
    table.loc[0, "label"], table.loc[1, "b0"] = None, np.nan
    table.to_csv(tmp_path / "a.csv", index=False)
    result = cli.run_json("audit", "--labels", tmp_path / "a.csv", "-o", tmp_path / "suspects.gpkg")
    assert (list_suspects(result["suspects"], offset=2), result["label_count"]) == (EXPECTED, 34)


def test_audit_names_time_series_by_their_first_row():
    table = pd.DataFrame(
        {"sample": index, "date": f"2024-0{month + 4}-01", "label": NAMES[class_id], "ndvi": value / 1e4}
        for index, ((left, top), class_id) in enumerate(zip(CORNERS, LABELLED_IDS, strict=True))
        for month, value in enumerate(PIXELS[:, top, left])
    )
    assert {item.feature for item in rsfeature.audit(None, table).suspects} == {"12", "120"}


def test_two_labels_with_same_error_are_both_strong_suspects(scene):
    class_ids = np.where(np.isin(np.arange(36), [3, 4]), 3, TRUE_IDS)
    suspects = rsfeature.audit(scene, make_polygons(class_ids)).suspects
    assert {item.feature for item in suspects if item.score > 3} == {"3", "4"}
    assert len(suspects) == 2


def test_class_of_two_modes_or_one_label_is_not_accused(scene):
    assert not rsfeature.audit(scene, make_polygons(TRUE_IDS), merge="a=1,3").suspects
    audit = rsfeature.audit(scene, make_polygons(TRUE_IDS)[:25])
    assert (audit.suspects, audit.notes) == ((), ("A class with a single label cannot be checked: water.",))
    assert not rsfeature.audit(scene, make_polygons(TRUE_IDS)[::12]).suspects
    with pytest.raises(RsfeatureError, match="at least two classes"):
        rsfeature.audit(scene, make_polygons(TRUE_IDS)[:12])


@given(
    st.integers(0, 1000),
    st.integers(2, 5),
    st.integers(1, 30),
    st.sampled_from([1, 3, 20]),
    st.integers(2, 12),
)
def test_well_separated_classes_have_no_suspect(seed, class_count, band_count, pixel_count, label_count):
    generator = np.random.default_rng(seed)
    features = np.arange(class_count * label_count).repeat(pixel_count)
    directions = np.linalg.qr(generator.normal(size=(30, 30)))[0][:class_count, :band_count] + 1
    means = 40 * np.arange(class_count)[:, None] * directions
    values = (
        generator.normal(means[features // label_count]) + generator.normal(size=(60, band_count))[features]
    )
    table = pd.DataFrame(values).add_prefix("b").assign(label=features // label_count, feature=features, b=7)
    assert not rsfeature.audit(None, table).suspects


def test_audit_of_more_rows_than_references_finds_all_errors():
    generator = np.random.default_rng(0)
    class_ids = np.arange(5000) % 4
    table = pd.DataFrame(generator.normal(10 * np.eye(4)[class_ids])).add_prefix("b")
    wrong_rows = generator.choice(5000, 100, replace=False)
    class_ids[wrong_rows] = (class_ids[wrong_rows] + generator.integers(1, 4, 100)) % 4
    suspects = rsfeature.audit(None, table.assign(label=class_ids)).suspects
    assert {int(item.feature) for item in suspects} == set(wrong_rows)


def test_groups_span_tiles_and_leave_training_set_unchanged(tmp_path):
    positions = np.mgrid[:1100, :1100].astype(np.uint16)
    scene = write_raster(tmp_path / "scene.tif", positions, tiled=True)
    shapes = [make_field(1000, 1000, 50, 60), make_field(5, 7, 3, 2)]
    labels = geopandas.GeoDataFrame({"class": [1, 2]}, geometry=shapes, crs=CRS)
    data = read_training_set(scene, labels, Settings(), groups=True)
    assert compute_fingerprint(data) == compute_fingerprint(extract_labels(scene, labels))
    assert (data.groups.pixel_counts.tolist(), data.groups.sample_counts.tolist()) == ([3000, 6], [128, 6])
    assert len(np.unique(data.groups.values, axis=0)) == 134
    np.testing.assert_allclose(data.groups.values[:128].mean(axis=0), [1029.5, 1024.5], atol=4)


@pytest.mark.parametrize("is_clean", [False, True])
def test_report_of_run_names_suspects_and_draws_labels(scene, tmp_path, is_clean):
    rsfeature.run(
        scene, make_polygons(TRUE_IDS if is_clean else LABELLED_IDS), tmp_path / "out", k=2, subclasses=1
    )
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert 'alt="The labels on the map of scene"' in page
    assert "<b>forest" not in page
    assert set(re.findall(r"[A-J]</td><td>(\d+)</td>", page)) == (set() if is_clean else {"3", "30"})
    markers = sorted((float(x), float(y)) for x, y in re.findall(r"left:([\d.]+)%;top:([\d.]+)%", page))
    expected = [] if is_clean else (np.array([CORNERS[3], CORNERS[30]]) + 2.5) / 0.48
    np.testing.assert_allclose(markers, expected, atol=2.5 / 0.48)


def test_relabelled_real_polygons_are_first_suspects(data):
    scene, polygons = (
        data / "para_landsat5/product",
        geopandas.read_file(data / "para_landsat5/training.gpkg"),
    )
    polygons = polygons[["class", "geometry"]]
    assert not rsfeature.audit(scene, polygons).suspects
    swapped = [polygons["class"].eq(name).idxmax() for name in ("forest", "cleared")]
    polygons.loc[swapped, "class"] = ["cleared", "forest"]
    assert {int(item.feature) for item in rsfeature.audit(scene, polygons).suspects[:2]} == set(swapped)


def test_scores_are_tempered_for_hard_classes_but_not_for_many_errors(scene, samples):
    audit = rsfeature.audit(samples / "indian_pines/scene.tif", samples / "indian_pines/labels.tif")
    assert sum(item.score > 3 for item in audit.suspects) <= 0.05 * audit.label_count
    class_ids = np.where(np.arange(36) % 6 == 0, TRUE_IDS % 3 + 1, TRUE_IDS)
    suspects = rsfeature.audit(scene, make_polygons(class_ids)).suspects
    assert {int(item.feature) for item in suspects if item.score > 3} == set(range(0, 36, 6))
