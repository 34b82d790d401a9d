import numpy as np
import pytest
import rasterio
import rioxarray
from affine import Affine
from rasterio.warp import calculate_default_transform, reproject

from rsfeature import RsfeatureError
from tests.helpers import CRS, TRANSFORM, make_three_class_scene, read_raster, write_raster
from tests.labelling import compute_fingerprint, extract_labels, get_class_names, get_pixel_counts, join_notes

PIXELS, TRUTH = make_three_class_scene()
PIXEL_COUNTS = {1: 352, 2: 352, 3: 320}


def test_class_0_is_kept_when_nodata_is_255(cli, scene, tmp_path):
    values = TRUTH - 1
    values[:2] = 255
    labels = write_raster(tmp_path / "a.tif", values, nodata=255)
    result = cli.run_json("run", scene, "--labels", labels, "-o", tmp_path / "out")
    assert {entry["id"]: entry["pixels"] for entry in result["classes"]} == {0: 330, 1: 330, 2: 300}
    np.testing.assert_array_equal(read_raster(tmp_path / "out/scene_classes.tif"), TRUTH - 1)


@pytest.mark.parametrize(
    ("fill", "nodata"), [(0, None), (np.nan, None), (np.nan, np.nan), (-3.4e38, -3.4e38)]
)
def test_float_raster_fill_values_are_unlabelled(scene, tmp_path, fill, nodata):
    values = TRUTH.astype(np.float32)
    values[16:] = fill
    training_set = extract_labels(scene, write_raster(tmp_path / "a.tif", values, nodata=nodata))
    assert get_pixel_counts(training_set) == {1: 176, 2: 176, 3: 160}


@pytest.mark.parametrize("shift", [0, 0.2])
def test_masked_pixels_are_unlabelled(scene, tmp_path, shift):
    path = write_raster(tmp_path / "a.tif", TRUTH, transform=TRANSFORM @ Affine.translation(shift, 0))
    with rasterio.open(path, "r+") as raster:
        raster.write_mask(np.repeat([True, False], 512).reshape(32, 32))
    assert get_pixel_counts(extract_labels(scene, path)) == {1: 176, 2: 176, 3: 160}


@pytest.mark.parametrize(("shift", "is_resampled"), [((5, -3), False), ((5.3, -3.4), True)])
def test_raster_is_aligned_by_georeferencing(cli, scene, tmp_path, shift, is_resampled):
    values = np.pad(TRUTH, 5, mode="edge")[2:34, 10:42]
    labels = write_raster(tmp_path / "a.tif", values, transform=TRANSFORM @ Affine.translation(*shift))
    result = cli("run", scene, "--labels", labels, "-o", tmp_path / "out")
    assert ("nearest neighbour" in result.stderr) == is_resampled
    assert get_pixel_counts(extract_labels(scene, labels)) == {1: 6 * 29, 2: 11 * 29, 3: 10 * 29}
    np.testing.assert_array_equal(read_raster(tmp_path / "out/scene_classes.tif"), TRUTH)


def test_finer_raster_in_another_crs_gives_same_training_set(scene, tmp_path):
    bounds = rasterio.transform.array_bounds(32, 32, TRANSFORM)
    transform, width, height = calculate_default_transform(CRS, "EPSG:4326", 160, 160, *bounds)
    grids = {"src_transform": TRANSFORM, "src_crs": CRS, "dst_transform": transform, "dst_crs": "EPSG:4326"}
    values, _ = reproject(TRUTH, np.zeros((height, width), np.uint8), **grids)
    path = write_raster(tmp_path / "a.tif", values, transform=transform, crs="EPSG:4326")
    expected = compute_fingerprint(extract_labels(scene, TRUTH))
    assert compute_fingerprint(extract_labels(scene, path)) == expected
    assert compute_fingerprint(extract_labels(scene, rioxarray.open_rasterio(path))) == expected


def test_global_raster_labels_whole_scene(scene, tmp_path):
    values = np.full((180, 360), 7, np.uint8)
    path = write_raster(tmp_path / "a.tif", values, transform=Affine(1, 0, -180, 0, -1, 90), crs="EPSG:4326")
    assert get_pixel_counts(extract_labels(scene, path)) == {7: 1024}


def test_label_arrays_of_all_supported_types(scene, tmp_path):
    data_array = rioxarray.open_rasterio(write_raster(tmp_path / "a.tif", TRUTH))
    data_arrays = data_array, data_array[0].T, data_array[0, ::-1], data_array.chunk(8)
    for labels in TRUTH, TRUTH[None] * 1.0, *data_arrays:
        assert get_pixel_counts(extract_labels(scene, labels)) == PIXEL_COUNTS
    assert get_pixel_counts(extract_labels(PIXELS, data_array)) == PIXEL_COUNTS
    assert get_pixel_counts(extract_labels(PIXELS, np.ma.masked_equal(TRUTH - 1, 2))) == {0: 352, 1: 352}
    with pytest.raises(RsfeatureError, match="same size"):
        extract_labels(scene, TRUTH[:, :30])


def test_ungeoreferenced_rasters_are_matched_by_name(tmp_path):
    for name, row_count in ("a", 32), ("b", 16):
        write_raster(tmp_path / f"scenes/{name}.tif", PIXELS, crs=None, transform=None)
        values = TRUTH * (np.arange(32) < row_count)[:, None]
        write_raster(tmp_path / f"labels/{name}.tif", values, crs=None, transform=None)
    training_set = extract_labels(tmp_path / "scenes", tmp_path / "labels")
    assert get_pixel_counts(training_set) == {1: 528, 2: 528, 3: 480}
    (tmp_path / "labels/b.tif").rename(tmp_path / "labels/c.tif")
    with pytest.raises(RsfeatureError, match="which label raster belongs to b"):
        extract_labels(tmp_path / "scenes", tmp_path / "labels")


def test_label_arrays_are_matched_to_scenes_in_order():
    training_set = extract_labels([PIXELS, PIXELS[:, :8]], [TRUTH, TRUTH[:8]])
    assert get_pixel_counts(training_set) == {1: 440, 2: 440, 3: 400}


def test_ungeoreferenced_raster_is_rejected_for_two_footprints(scene, tmp_path):
    labels = write_raster(tmp_path / "labels.tif", TRUTH, crs=None, transform=None)
    assert "pixel for pixel" in join_notes(extract_labels(scene, labels))
    other_scene = write_raster(
        tmp_path / "other.tif", PIXELS, transform=TRANSFORM @ Affine.translation(32, 0)
    )
    with pytest.raises(RsfeatureError, match="cannot label both"):
        extract_labels([scene, other_scene], labels)


CATEGORY_NAMES_XML = """<CategoryNames>
<Category/><Category>water</Category><Category>Forêt</Category>
</CategoryNames>"""
ATTRIBUTE_TABLE_XML = """<GDALRasterAttributeTable>
<FieldDefn index="0"><Name>VALUE</Name><Type>0</Type><Usage>5</Usage></FieldDefn>
<FieldDefn index="1"><Name>Cover</Name><Type>2</Type><Usage>2</Usage></FieldDefn>
<Row index="0"><F>2</F><F>Forêt</F></Row><Row index="1"><F>1</F><F>water</F></Row>
</GDALRasterAttributeTable>"""


@pytest.mark.parametrize(
    "sidecar", [CATEGORY_NAMES_XML, ATTRIBUTE_TABLE_XML], ids=["categories", "attributes"]
)
def test_category_names_and_palette_set_legend(scene, tmp_path, sidecar):
    path = write_raster(tmp_path / "a.tif", TRUTH)
    with rasterio.open(path, "r+") as raster:
        raster.write_colormap(1, {1: (0, 0, 255), 2: (0, 128, 0)})
    xml = f'<PAMDataset><PAMRasterBand band="1">{sidecar}</PAMRasterBand></PAMDataset>'
    (tmp_path / "a.tif.aux.xml").write_text(xml, encoding="utf-8")
    training_set = extract_labels(scene, path)
    assert get_class_names(training_set) == {1: "water", 2: "Forêt", 3: "3"}
    assert [entry.color for entry in training_set.classes] == ["#0000ff", "#008000", "#e69f00"]


def test_class_names_sidecar_is_detected(scene, tmp_path):
    path = write_raster(tmp_path / "labels/a.tif", TRUTH)
    path.with_suffix(".csv").write_text("ID;Name;Color\n1;water;blue\n2;forest;#080\n")
    for labels in path, path.parent, path.parent / "a.*":
        training_set = extract_labels(scene, labels)
        assert get_class_names(training_set) == {1: "water", 2: "forest", 3: "3"}
    assert [entry.color for entry in training_set.classes[:2]] == ["#0000ff", "#008800"]
    path.with_suffix(".csv").write_bytes("something,else\né,1\n".encode())
    assert "a.csv" in join_notes(extract_labels(scene, path))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (PIXELS[0] / 1e4, "looks like measurements"),
        (np.arange(1024, dtype=np.uint16).reshape(32, 32), "more than 500"),
        (np.where(TRUTH == 3, -9999, TRUTH.astype(np.int16)), "tag it as nodata"),
        (PIXELS, "has 4 bands"),
        (TRUTH * 0, "overlap no pixel"),
    ],
)
def test_invalid_label_raster_is_rejected(cli, scene, tmp_path, values, cause):
    labels = write_raster(tmp_path / "a.tif", values)
    assert cause in cli.run_refused("train", scene, "--labels", labels, "-o", tmp_path / "model.json")


@pytest.mark.parametrize("name", ["a.tif", "a.gpkg", "a.shp", "a.csv", "a.geojson", "a"])
@pytest.mark.parametrize("content", [None, b"", b"\x89nonsense\x00" * 20])
def test_missing_or_corrupt_file_error_names_file(cli, scene, tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert name in cli.run_refused("train", scene, "--labels", tmp_path / name, "-o", tmp_path / "model.json")


@pytest.mark.parametrize(
    ("binning", "column", "usage", "values"),
    [
        ("", "Code", 5, [3, 1, 2]),
        ("", "Pixel", 3, [3, 1, 2]),
        ("", "Code", 0, [3, 1, 2]),
        ('Row0Min="1" BinSize="1"', "Value", 1, [70, 80, 90]),
    ],
)
def test_attribute_table_rows_are_matched_by_usage_or_binning(
    scene, tmp_path, binning, column, usage, values
):
    columns = [(column, 0, usage), ("Source", 2, 0), ("Cover", 2, 2), ("R", 0, 6), ("G", 0, 7), ("B", 0, 8)]
    xml = "".join(
        f'<FieldDefn index="{index}"><Name>{name}</Name><Type>{kind}</Type><Usage>{usage}</Usage></FieldDefn>'
        for index, (name, kind, usage) in enumerate(columns)
    )
    for index, value in enumerate(values):
        class_id = index + 1 if binning else value
        cells = value, "survey", "abc"[class_id - 1], class_id, 0, 255
        xml += f'<Row index="{index}">{"".join(f"<F>{cell}</F>" for cell in cells)}</Row>'
    xml = f'<PAMRasterBand band="1"><GDALRasterAttributeTable {binning}>{xml}</GDALRasterAttributeTable>'
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{xml}</PAMRasterBand></PAMDataset>")
    classes = extract_labels(scene, write_raster(tmp_path / "a.tif", TRUTH)).classes
    assert [(item.name, item.color) for item in classes] == [
        ("a", "#0100ff"),
        ("b", "#0200ff"),
        ("c", "#0300ff"),
    ]
