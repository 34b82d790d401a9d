import geopandas
import pytest

from rsfeature import RsfeatureError
from tests.helpers import CRS
from tests.labelling import extract_labels, get_pixel_counts, make_field, write_vectors

POLYGONS = [make_field(4 * index, 2, 3, 3) for index in range(5)]
FIELDS = {
    "class": [1, 2, 3, 4, 5],
    "Sown": ["Fallow", "maïs", "MAÏS ", "wheat", None],
    "year": ["999", "2021", "2021", "2022", "2022"],
    "day": ["2024-05-01", "2024-06-01", "2024-07-01", "2024-08-01", "2024-09-01"],
}


@pytest.fixture(params=["gpkg", "shp", "geojson", "fgb", "csv", "xlsx", "frame"])
def labels(request, tmp_path):
    frame, path = geopandas.GeoDataFrame(FIELDS, geometry=POLYGONS, crs=CRS), tmp_path / f"a.{request.param}"
    if request.param == "frame":
        return frame
    if request.param in ("csv", "xlsx"):
        (frame.to_wkt().to_csv if request.param == "csv" else frame.to_wkt().to_excel)(path, index=False)
        return path
    return write_vectors(path, POLYGONS, FIELDS)


def test_where_has_one_meaning_for_all_formats(scene, labels):
    for where, expected in {
        "sown <> 'fallow'": [2, 3, 4],
        "\"SOWN\" IN ('Maïs', 'x')": [2, 3],
        "sown IS NULL OR sown LIKE 'W%'": [4, 5],
        "year > 1000 AND year <> '2022'": [2, 3],
        "day >= '2024-07-15' -- late": [4, 5],
        "class BETWEEN 2 AND 3": [2, 3],
    }.items():
        assert list(get_pixel_counts(extract_labels(scene, labels, where=where))) == expected, where


def test_where_rejects_unknown_quoted_field(scene, labels):
    with pytest.raises(RsfeatureError, match=r"no such column: .?swon.* the fields are fid, class, sown"):
        extract_labels(scene, labels, where="\"swon\" <> 'fallow'")


@pytest.mark.parametrize("where", ["fid NOT IN (1, 3)", "parcel NOT IN (1, 3)"])
def test_where_selects_by_feature_id(scene, tmp_path, where):
    path = write_vectors(tmp_path / "a.gpkg", POLYGONS, FIELDS, layer_options={"FID": "parcel"})
    assert list(get_pixel_counts(extract_labels(scene, path, where=where))) == [2, 4, 5]
