import numpy as np
import pandas as pd
import pyogrio
import pyproj
import pytest
import shapely
from affine import Affine
from sklearn.metrics import confusion_matrix

import rsfeature
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, read_raster, write_raster

NAMES = {1: "water", 2: "Forêt", 3: "=1+1"}


def write_points(path, rows, columns, **fields):
    x, y = TRANSFORM @ (np.add(columns, 0.5), np.add(rows, 0.5))
    pd.DataFrame({"x": x, "y": y, **fields}).to_csv(path, index=False)
    return path


def get_column(payload, name):
    return [record[name] for record in payload["classes"]]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A directory with a map of three stripes, whose first row is nodata and whose second is rejected."""
    directory, (scene, truth) = tmp_path_factory.mktemp("results"), make_three_class_scene()
    pd.DataFrame({"id": NAMES.keys(), "name": NAMES.values()}).to_csv(directory / "names.csv", index=False)
    model = rsfeature.train(scene, truth, k=2, regularize="none", class_names=directory / "names.csv")
    scene[:, 0], scene[:, 1] = 0, 9000 + np.arange(4)[:, None]  # one value in every band would be fill
    path = write_raster(directory / "scene.tif", scene, nodata=0)
    rsfeature.classify(model, path, directory / "maps", reject=1e-9, confidence=True)
    return directory / "maps"


def test_assess_reproduces_olofsson_worked_example(cli, tmp_path):
    confusion = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    sizes = np.array([200_000, 150_000, 3_200_000, 6_450_000])
    path = write_raster(tmp_path / "map.tif", np.repeat(np.uint8([1, 2, 3, 4]), sizes).reshape(2000, 5000))
    pixel_indices = np.concatenate(
        [end - 1 - 7 * np.arange(n) for end, n in zip(sizes.cumsum(), confusion.sum(1), strict=True)]
    )
    reference = np.repeat(np.tile([1, 2, 3, 4], 4), confusion.ravel())
    points = write_points(tmp_path / "points.csv", *np.divmod(pixel_indices, 5000), label=reference)

    payload = cli.run_json("assess", path, "--labels", points, "--probability-sample")
    assert payload["confusion"] == confusion.tolist()
    assert np.round(get_column(payload, "area")).tolist() == [21_158, 11_686, 285_770, 581_386]
    assert np.round(get_column(payload, "area_margin")).tolist() == [6158, 3756, 15_510, 16_282]
    assert np.round([payload["overall_accuracy"], payload["overall_margin"]], 4).tolist() == [0.9465, 0.0185]
    assert "21,158 ± 6,158" in cli("assess", path, "--labels", points, "--probability-sample").stdout

    undeclared = cli.run_json("assess", path, "--labels", points)
    assert undeclared["overall_accuracy"] == 587 / 640
    assert "overall_margin" not in undeclared
    assert "area" not in undeclared["classes"][0]


@pytest.mark.parametrize(("dtype", "ids"), [("uint8", [1, 2, 3]), ("float32", [43, 65, 31_100])])
def test_assess_matches_sklearn_confusion_for_raster_reference(cli, tmp_path, dtype, ids):
    mapped, reference = np.random.default_rng(0).choice([0, *ids], (2, 600, 50)).astype(dtype)
    paths = write_raster(tmp_path / "map.tif", mapped), write_raster(tmp_path / "true.tif", reference)
    payload = cli.run_json("assess", paths[0], "--labels", paths[1])
    assert payload["confusion"] == confusion_matrix(mapped.ravel(), reference.ravel(), labels=ids).tolist()
    assert payload["on_nodata"] == np.sum((mapped == 0) & (reference > 0))


def test_assess_reports_null_for_unpredicted_or_unsampled_class(cli, tmp_path):
    path = write_raster(tmp_path / "map.tif", np.uint8([[1, 1, 2]]))
    points = write_points(tmp_path / "points.csv", [0, 0, 0], [0, 1, 2], label=[1, 7, 1])
    payload = cli.run_json("assess", path, "--labels", points)
    assert get_column(payload, "id") == [1, 2, 7]
    assert get_column(payload, "users_accuracy") == [0.5, 0, None]
    assert get_column(payload, "producers_accuracy") == [0.5, None, 0]


def test_assess_treats_zero_as_class_if_reference_declares_it(tmp_path):
    path = write_raster(tmp_path / "map.tif", np.uint8([[0, 1]]))
    points = write_points(tmp_path / "points.csv", [0, 0], [0, 1], label=[0, 1])
    assert rsfeature.assess(path, points).confusion.tolist() == [[1, 0], [0, 1]]


def test_assess_distinguishes_nodata_rejected_and_outside_points(cli, results, tmp_path):
    points = write_points(tmp_path / "points.csv", [0, 1, 1, 5, 5, 99], [0, 0, 1, 0, 31, 0], label=[1] * 6)
    payload = cli.run_json("assess", results, "--labels", points)
    assert (payload["on_nodata"], payload["on_rejected"], payload["pixels"]) == (1, 2, 2)
    assert any("1 features that lie off the maps" in note for note in payload["notes"])


@pytest.mark.parametrize(
    "fields",
    [
        {"label": ["WATER", "forêt ", "=1+1"]},
        {"label": ["water", "2", "3"]},
        {"class_id": [3, 1, 2], "class_name": list(NAMES.values())},
        {"class_id": [1, 2, 3], "class_name": ["eau", "forest", "two"]},
    ],
)
def test_assess_matches_classes_by_name_before_id(results, tmp_path, fields):
    result = rsfeature.assess(results, write_points(tmp_path / "points.csv", [5] * 3, [0, 16, 31], **fields))
    assert result.confusion.tolist() == np.eye(3).tolist()
    assert [map_class.name for map_class in result.classes] == list(NAMES.values())


def test_assess_adds_class_for_unmatched_reference_name(results, tmp_path):
    points = write_points(tmp_path / "points.csv", [5, 5], [0, 1], label=["water", "bare"])
    result = rsfeature.assess(results, points)
    assert [(map_class.id, map_class.name) for map_class in result.classes][3:] == [(4, "bare")]
    assert result.confusion[0].tolist() == [1, 0, 0, 1]


def test_assess_requires_class_names_for_text_labels_and_unnamed_map(cli, results, tmp_path):
    path = write_raster(tmp_path / "map.tif", np.uint8([[1, 2]]))
    points = write_points(tmp_path / "points.csv", [0, 0], [0, 1], label=["water", "Forêt"])
    assert "--class-names" in cli.run_refused("assess", path, "--labels", points)
    assert rsfeature.assess(path, points, class_names=results.parent / "names.csv").overall_accuracy == 1


@pytest.mark.parametrize("crs", [CRS, None])
def test_assess_of_overlapping_tiles_equals_whole_map(tmp_path, crs):
    mapped, reference = np.random.default_rng(0).integers(4, size=(2, 40, 60)).astype(np.uint8)
    left = mapped[:, :40].copy()
    left[:10, 30:] = 0  # the second tile must fill this nodata region
    write_raster(tmp_path / "tiles/a.tif", left, crs=crs)
    write_raster(
        tmp_path / "tiles/b.tif", mapped[:, 20:], crs=crs, transform=TRANSFORM @ Affine.translation(20, 0)
    )
    reference = write_raster(tmp_path / "true.tif", reference, crs=crs)
    whole, tiled = (
        rsfeature.assess(maps, reference, probability_sample=True)
        for maps in (write_raster(tmp_path / "map.tif", mapped, crs=crs), tmp_path / "tiles")
    )
    assert tiled.confusion.tolist() == whole.confusion.tolist()
    assert tiled.on_nodata == whole.on_nodata
    np.testing.assert_allclose(tiled.mapped_areas, whole.mapped_areas)


@pytest.mark.parametrize(("code", "size", "top"), [(4326, 0.01, 60), (3857, 1000, 8_400_000)])
def test_assess_measures_ellipsoidal_area_in_degrees_and_web_mercator(tmp_path, code, size, top):
    grid = {"crs": f"EPSG:{code}", "transform": Affine(size, 0, 0, 0, -size, top)}
    path = write_raster(tmp_path / "map.tif", np.repeat(np.uint8([1, 2]), 3000).reshape(600, 10), **grid)
    to_degrees, expected = pyproj.Transformer.from_crs(code, 4326, always_xy=True), []
    for row in (0, 300):
        corners = grid["transform"] @ (np.array([0, 0, 10, 10]), row + np.array([0, 300, 300, 0]))
        expected.append(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*to_degrees.transform(*corners))[0])
    areas = rsfeature.assess(path, path, probability_sample=True).estimates.areas
    np.testing.assert_allclose(areas, np.divide(expected, 10_000), rtol=1e-4)


def test_assess_rejects_polygons_as_probability_sample(cli, results, tmp_path):
    shape, path = shapely.box(*(TRANSFORM @ (8, 10)), *(TRANSFORM @ (14, 5))), tmp_path / "fields.gpkg"
    pyogrio.raw.write(
        path, shapely.to_wkb([shape]), [np.array([1])], ["class"], crs=CRS, geometry_type="Polygon"
    )
    assert [row[0] for row in cli.run_json("assess", results, "--labels", path)["confusion"]] == [15, 15, 0]
    assert "not independent" in cli.run_refused("assess", results, "--labels", path, "--probability-sample")


def test_assess_csv_contains_metrics_and_escapes_formulas(cli, results, tmp_path):
    reference, output = (
        write_raster(tmp_path / "true.tif", make_three_class_scene()[1]),
        tmp_path / "accuracy.csv",
    )
    cli("assess", results, "--labels", reference, "-o", output)
    table = pd.read_csv(output)
    assert table["name"].tolist() == ["water", "Forêt", "'=1+1", "(all)"]
    assert table["reference_1"].tolist() == [330, 0, 0, 330]
    assert table["overall_accuracy"].iloc[-1] == 1
    assert "--overwrite" in cli.run_refused("assess", results, "--labels", reference, "-o", output)
    assert "input" in cli.run_refused(
        "assess", results, "--labels", reference, "-o", reference, "--overwrite"
    )


def test_assess_rejects_invalid_maps(cli, tmp_path):
    scene, truth = make_three_class_scene()
    reference = write_raster(tmp_path / "true.tif", truth)
    truncated = write_raster(tmp_path / "truncated.tif", truth)
    truncated.write_bytes(truncated.read_bytes()[:-300])
    for path, cause in {
        tmp_path / "missing.tif": "missing.tif",
        truncated: "truncated.tif",
        write_raster(tmp_path / "scene.tif", scene): "4 bands",
        write_raster(tmp_path / "index.tif", truth / 7): "measurements",
        write_raster(tmp_path / "empty.tif", 0 * truth): "nodata",
        write_raster(tmp_path / "far.tif", truth, transform=Affine.translation(9000, 0) @ TRANSFORM): "span",
        tmp_path / "model.json": "table of spectra",
    }.items():
        assert cause in cli.run_refused(
            "assess", path, "--labels", reference, "-o", tmp_path / "accuracy.csv"
        )


def test_assess_scores_model_on_statlog_table(cli, data, tmp_path):
    train, test = (next((data / "statlog").glob(f"*{name}*")) for name in ("train", "test"))
    rsfeature.train(labels=train, method="none", regularize="none").save(tmp_path / "model.json")
    payload = cli.run_json("assess", tmp_path / "model.json", "--labels", test)
    assert (payload["pixels"], round(payload["overall_accuracy"], 3)) == (2000, 0.857)


@pytest.mark.parametrize("crs", [CRS, None])
@pytest.mark.filterwarnings("ignore:'crs' was not provided")
@pytest.mark.parametrize("name", ["points.csv", "points.gpkg"])
def test_points_round_trip_through_labelling_and_assess(cli, tmp_path, name, crs):
    mapped = np.random.default_rng(0).choice(4, (600, 40), p=[0.2, 0.7, 0.099, 0.001]).astype(np.uint8)
    path, output = write_raster(tmp_path / "map.tif", mapped, crs=crs), tmp_path / name
    rare_count = np.sum(mapped == 3)
    payload = cli.run_json("points", path, "-o", output, "--count", 300)
    assert get_column(payload, "points") == [250 - rare_count, 50, rare_count]
    cli.run_refused("assess", path, "--labels", output)
    assert "--overwrite" in cli.run_refused("points", path, "-o", output)

    def read_classes(x, y):
        columns, rows = np.array(~TRANSFORM @ (np.asarray(x), np.asarray(y))).astype(int)
        return read_raster(path)[rows, columns].astype(str).astype(object)

    if name.endswith("csv"):
        table = pd.read_csv(output)
        x, y = table.iloc[:, 1:3].to_numpy().T
        x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(x, y) if crs else (x, y)
        table.assign(**{"class": read_classes(x, y)}).to_csv(output, index=False)
    else:
        metadata, _, shapes, (point_ids, _) = pyogrio.raw.read(output)
        fields = [point_ids, read_classes(*shapely.get_coordinates(shapely.from_wkb(shapes)).T)]
        pyogrio.raw.write(
            output, shapes, fields, metadata["fields"], crs=metadata["crs"], geometry_type="Point"
        )
    payload = cli.run_json("assess", path, "--labels", output, "--probability-sample")
    assert payload["confusion"] == np.diag([250 - rare_count, 50, rare_count]).tolist()
    np.testing.assert_allclose(
        get_column(payload, "area"), np.bincount(mapped.ravel())[1:] * (0.09 if crs else 1)
    )


def test_points_depend_only_on_seed_and_exclude_rejected_pixels(results, tmp_path):
    def draw_points_csv(**options):
        classes = rsfeature.draw_points(results, tmp_path / "points.csv", overwrite=True, **options)
        assert [(item.name, item.pixels) for item in classes] == [(name, 50) for name in NAMES.values()]
        return (tmp_path / "points.csv").read_text()

    assert draw_points_csv(workers=1) == draw_points_csv(workers=3) != draw_points_csv(seed=1)


def test_points_are_uniform_by_area(tmp_path):
    grid = {"crs": "EPSG:4326", "transform": Affine(0.01, 0, 0, 0, -0.01, 90)}
    path = write_raster(tmp_path / "map.tif", np.ones((9000, 20), np.uint8), **grid)
    rsfeature.draw_points(path, tmp_path / "points.csv", per_class=3000)
    assert (pd.read_csv(tmp_path / "points.csv")["latitude"] < 30).mean() == pytest.approx(0.5, abs=0.03)


def test_assess_gives_same_result_for_arrays_and_files(results, tmp_path):
    scene, truth = make_three_class_scene()
    model = rsfeature.train(scene, truth, k=2, regularize="none", class_names=results.parent / "names.csv")
    lazy_map = model.classify(results.parent / "scene.tif", reject=1e-9)
    lazy_map.rio.to_raster(tmp_path / "saved.tif")
    points = write_points(tmp_path / "p.csv", [0, 1, 5, 5], [0, 0, 0, 31], name=["water"] * 4)
    expected = rsfeature.assess(results, points)
    assert (expected.on_nodata, expected.on_rejected, expected.overall_accuracy) == (1, 1, 0.5)
    for maps in lazy_map, lazy_map.compute().T, tmp_path / "saved.tif":
        assert repr(rsfeature.assess(maps, points)) == repr(expected)


def test_assess_treats_zero_as_class_if_raster_reference_contains_it(tmp_path):
    mapped, reference = np.random.default_rng(0).integers(3, size=(2, 20, 30)).astype(np.uint8)
    result = rsfeature.assess(mapped, write_raster(tmp_path / "true.tif", reference, nodata=255))
    assert result.confusion.tolist() == confusion_matrix(mapped.ravel(), reference.ravel()).tolist()
    assert rsfeature.assess(mapped, reference).confusion.tolist() == result.confusion[1:, 1:].tolist()


def test_mask_excludes_pixels_from_assess_and_points(cli, tmp_path):
    truth = make_three_class_scene()[1]
    path = write_raster(tmp_path / "map.tif", truth)
    mask = write_raster(tmp_path / "m.tif", (truth == 2) * truth)
    payload = cli.run_json("assess", path, "--labels", path, "--mask", mask)
    assert (get_column(payload, "id"), payload["on_nodata"]) == ([1, 3], (truth == 2).sum())
    assert get_column(cli.run_json("points", path, "--mask", mask, "-o", tmp_path / "p.csv"), "id") == [1, 3]


def test_assess_ignores_auxiliary_outputs(tmp_path):
    scene, truth = make_three_class_scene()
    model = rsfeature.train(scene, truth, rule="sequential", k=3, regularize="none")
    rsfeature.classify(model, write_raster(tmp_path / "a.tif", scene), tmp_path / "out")
    assert rsfeature.assess(tmp_path / "out/*.tif", truth).overall_accuracy == 1


@pytest.mark.parametrize("shift", [8, 7.75])
def test_assess_counts_area_of_overlapping_tile_grid_once(tmp_path, shift):
    for row, column_index in np.ndindex(3, 3):
        transform = TRANSFORM @ Affine.translation(column_index * shift, row * 8)
        write_raster(
            tmp_path / f"tiles/{row}{column_index}.tif", np.ones((12, 12), np.uint8), transform=transform
        )
    points = write_points(tmp_path / "p.csv", [9, 17], [9, 1], id=[1, 1])
    result = rsfeature.assess(tmp_path / "tiles", points, probability_sample=True, class_field="id")
    assert result.confusion.tolist() == [[2]]
    assert result.mapped_areas == pytest.approx([28 * 28 * 0.09])
