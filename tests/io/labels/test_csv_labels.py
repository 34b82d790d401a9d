import numpy as np
import pandas as pd
import pyproj
import pytest

from rsfeature import RsfeatureError
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, write_raster
from tests.labelling import (
    compute_fingerprint,
    extract_labels,
    get_class_names,
    get_pixel_counts,
    join_notes,
    make_three_fields,
)

PIXELS, TRUTH = make_three_class_scene()
CLASS_NAMES = np.array(["", "water", "forest", "town"])


@pytest.fixture
def spectra():
    bands = {f"b{band + 1}": PIXELS[band, :4].ravel() / 1e4 for band in range(4)}
    return pd.DataFrame({"id": range(128), **bands, "label": CLASS_NAMES[TRUTH[:4].ravel()]})


@pytest.mark.parametrize(
    ("axes", "crs"), [(["Longitude", "Latitude"], "EPSG:4326"), (["X", "Y"], CRS), (["x", "y"], "EPSG:3857")]
)
def test_coordinate_columns_are_read_as_points(scene, tmp_path, axes, crs):
    rows, columns = np.mgrid[1:32:4, 1:32:4].reshape(2, -1)
    points = pyproj.Transformer.from_crs(CRS, crs, always_xy=True).transform(
        *TRANSFORM @ (columns + 0.5, rows + 0.5)
    )
    table = pd.DataFrame(dict(zip(axes, points, strict=True)) | {"class": TRUTH[rows, columns]})
    table.assign(**{"crs": crs} if crs == "EPSG:3857" else {}).to_csv(
        tmp_path / "a.csv", sep=";", decimal=","
    )
    raster = np.zeros_like(TRUTH)
    raster[rows, columns] = TRUTH[rows, columns]
    expected = compute_fingerprint(extract_labels(scene, raster))
    assert compute_fingerprint(extract_labels(scene, tmp_path / "a.csv")) == expected


def test_wkt_column_is_read_as_polygons(scene, tmp_path):
    wkt = [polygon.wkt for polygon in make_three_fields()]
    pd.DataFrame({"WKT": wkt, "class": [4, 5, 6]}).to_csv(tmp_path / "a.csv")
    assert get_pixel_counts(extract_labels(scene, tmp_path / "a.csv")) == {4: 120, 5: 120, 6: 120}


def test_csv_without_header_is_rejected(spectra, tmp_path):
    spectra.to_csv(tmp_path / "a.csv", header=False, index=False)
    with pytest.raises(RsfeatureError, match="no header"):
        extract_labels([], tmp_path / "a.csv")


def test_spectra_table_trains_without_scene(cli, spectra, tmp_path):
    spectra.assign(day="13.05.2024", checked=True).to_csv(tmp_path / "a.csv")
    training_set = extract_labels([], tmp_path / "a.csv")
    assert get_class_names(training_set) == {1: "forest", 2: "town", 3: "water"}
    assert "The bands are the columns b1, b2, b3, b4." in join_notes(training_set)
    assert sorted(training_set.samples.values.tolist()) == sorted(spectra.iloc[:, 1:5].to_numpy().tolist())
    result = cli.run_json(
        "train", "--labels", tmp_path / "a.csv", "--bands", "b2,b4", "-o", tmp_path / "model.json"
    )
    assert np.any(result["matrix"], axis=0).tolist() == [False, True, False, True]


def test_spreadsheet_dialect_gives_same_training_set(spectra, tmp_path):
    spectra.to_csv(tmp_path / "a.csv", index=False)
    text = (
        spectra.rename(columns=str.upper)
        .to_csv(index=False, sep=";", decimal=",")
        .replace("\n1", "\n;;;;;\n1")
    )
    (tmp_path / "b.csv").write_text("Spectra, May 2024;;;;;\n\n" + text, encoding="utf-8-sig", newline="\r\n")
    expected = compute_fingerprint(extract_labels([], tmp_path / "a.csv"))
    assert compute_fingerprint(extract_labels([], tmp_path / "b.csv")) == expected


def test_tables_are_joined_by_column_name_and_filtered(spectra, tmp_path):
    spectra.to_csv(tmp_path / "whole.csv")
    spectra[:50].to_csv(tmp_path / "part1.csv")
    spectra.iloc[50:, ::-1].to_csv(tmp_path / "part2.csv")
    expected = compute_fingerprint(extract_labels([], tmp_path / "whole.csv"))
    assert compute_fingerprint(extract_labels([], tmp_path / "part*")) == expected
    filtered = extract_labels([], tmp_path / "whole.csv", where="id < 32 AND label <> 'town'")
    assert get_pixel_counts(filtered) == {1: 11, 2: 11}


def test_non_numeric_cell_error_names_line_and_column(spectra, tmp_path):
    spectra.assign(b2=["1"] * 5 + ["cloud"] * 2 + ["1"] * 121).to_csv(tmp_path / "a.csv")
    with pytest.raises(RsfeatureError, match=r"Line 7 of a.csv has 'cloud' in the column 'b2'"):
        extract_labels([], tmp_path / "a.csv")
    spectra.assign(b2="1\N{NARROW NO-BREAK SPACE}234").to_csv(tmp_path / "a.csv")
    with pytest.raises(RsfeatureError, match="in the column 'b2'"):
        extract_labels([], tmp_path / "a.csv")


def test_missing_values_drop_row_or_band(spectra, tmp_path):
    spectra.loc[0, "b1"] = spectra.loc[spectra.label == "town", "b3"] = np.nan
    spectra.to_csv(tmp_path / "a.csv")
    training_set = extract_labels([], tmp_path / "a.csv")
    assert (training_set.used, get_pixel_counts(training_set)) == ((0, 1, 3), {1: 44, 2: 40, 3: 43})


def test_rows_of_one_feature_share_fold(spectra, tmp_path):
    spectra.assign(feature=spectra.id % 32, b1=spectra.id % 32).to_csv(tmp_path / "a.csv")
    samples = extract_labels([], tmp_path / "a.csv").samples
    assert pd.Series(samples.folds).groupby(samples.values[:, 0]).nunique().max() == 1
    assert set(samples.folds) == set(range(5))


def test_spectra_table_with_scene_is_rejected(scene, spectra, tmp_path):
    spectra.to_csv(tmp_path / "a.csv")
    with pytest.raises(RsfeatureError, match="no coordinate columns"):
        extract_labels(scene, tmp_path / "a.csv")


@pytest.mark.parametrize(
    "axes",
    [
        ("x_coord", "y_coord"),
        ("UTM_E", "UTM_N"),
        ("Easting (m)", "Northing (m)"),
        ("decimalLongitude", "decimalLatitude"),
        ("Longitude (°E)", "Latitude (°N)"),
        ("long_dd", "lat_dd"),
    ],
)
def test_coordinate_columns_are_detected_under_common_aliases(scene, tmp_path, axes):
    points = TRANSFORM @ (np.array([1.5, 15.5, 30.5]), np.full(3, 4.5))
    if "lon" in axes[0].lower():
        points = pyproj.Transformer.from_crs(CRS, 4326, always_xy=True).transform(*points)
    pd.DataFrame(dict(zip(axes, points, strict=True)) | {"class": [1, 2, 3]}).to_csv(tmp_path / "a.csv")
    np.testing.assert_array_equal(
        extract_labels(scene, tmp_path / "a.csv").samples.values, PIXELS[:, 4, [1, 15, 30]].T
    )


def test_metadata_columns_are_not_bands(spectra, tmp_path):
    metadata_columns = ["sample_id", "site_no", "random", "Unnamed: 0", "cell", "year", "lat_dd", "x_coord"]
    spectra.assign(**dict.fromkeys(metadata_columns, range(128))).to_csv(tmp_path / "a.csv", index=False)
    assert [band.name for band in extract_labels(None, tmp_path / "a.csv").bands] == ["b1", "b2", "b3", "b4"]


def test_summary_row_is_rejected(spectra, tmp_path):
    (tmp_path / "a.csv").write_text(spectra.to_csv(index=False) + ",30.1,25.2,41.3,19.4,Total\n")
    with pytest.raises(RsfeatureError, match=r"Line 130 of a\.csv is a summary"):
        extract_labels(None, tmp_path / "a.csv")


def test_scale_offset_and_nodata_apply_to_spectra_table(cli, spectra, tmp_path):
    spectra.to_csv(tmp_path / "a.csv", index=False)
    cli("train", "--labels", tmp_path / "a.csv", "-k", 2, "-o", tmp_path / "model.json")
    unscaled = spectra.assign(**{name: spectra[name] * 1e4 + 1000 for name in ("b1", "b2", "b3", "b4")})
    unscaled.loc[:2, "b2"] = -9999
    unscaled.to_csv(tmp_path / "b.csv", index=False)
    arguments = "assess", tmp_path / "model.json", "--labels", tmp_path / "b.csv"
    options = "--scale", 1e-4, "--offset", -0.1, "--nodata", -9999
    result = cli.run_json(*arguments, *options)
    assert (result["overall_accuracy"], np.sum(result["confusion"])) == (1, 125)
    model = cli.run_json("train", "--labels", tmp_path / "b.csv", *options, "-o", tmp_path / "scaled.json")
    assert sum(entry["pixels"] for entry in model["classes"]) == 125
    result = cli.run_json("assess", tmp_path / "scaled.json", "--labels", tmp_path / "a.csv")
    assert result["overall_accuracy"] == 1
    assert "has no grid" in cli.run_refused(*arguments, "--mask", tmp_path / "clouds.tif")


def test_assess_rejects_scale_for_class_map(cli, scene):
    message = cli.run_refused("assess", scene, "--labels", write_raster(scene, TRUTH), "--scale", 2)
    assert "is for spectra, not class maps" in message
