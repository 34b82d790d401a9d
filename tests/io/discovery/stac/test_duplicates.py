from datetime import datetime, timedelta

import pytest
from shapely import box

from rsfeature.io.discovery.scene_finder import find_scenes
from rsfeature.options import SceneOptions
from tests.stac import build_sentinel_item


def list_kept_ids(items):
    results = [
        [scene.name for scene in find_scenes(order, SceneOptions(), is_plan=True)]
        for order in (items, items[::-1])
    ]
    assert results[0] == results[1]
    return results[0]


def build_version(sequence, seconds=0, bounds=(0, 0, 1, 1), tile=0, **properties):
    item = build_sentinel_item(tile=tile, sequence=sequence) | {"geometry": box(*bounds).__geo_interface__}
    time = datetime(2023, 6, 1, 10) + timedelta(seconds=seconds)
    item["properties"] |= {"datetime": f"{time.isoformat()}Z", **properties}
    return item


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (build_version(0), build_version(0)),
        (build_version(9), build_version(10, seconds=3)),
        (build_version(1, **{"s2:processing_baseline": "04.00"}), build_version(0)),
        tuple(
            build_version(1 - year % 2, **{"s2:generation_time": f"{year}-01-01"}) for year in (2024, 2025)
        ),
    ],
)
def test_latest_version_remains(earlier, later):
    assert list_kept_ids([earlier, later]) == [later["id"]]


@pytest.mark.parametrize(
    "other",
    [
        build_version(1, seconds=420),
        build_version(1, tile=1),
        build_version(1, platform="sentinel-2b"),
        build_version(1, seconds=3, bounds=(0, 0.9, 1, 2)),
    ],
    ids=["later overpass", "adjacent tile", "other satellite", "other part of the tile"],
)
def test_other_acquisition_remains(other):
    assert len(list_kept_ids([build_version(0), other])) == 2


def test_providers_of_one_datatake_count_once():
    uri = "S2A_MSIL2A_20230601T095321_N0509_R079_T33TAA_20230601T125701"
    items = [
        build_version(0, **{"s2:product_uri": f"{uri}.SAFE"}),
        build_version(0, seconds=-399) | {"id": uri},
    ]
    assert len(list_kept_ids(items)) == 1


def test_unknown_product_needs_evidence_of_revision():
    items = [build_version(0) | {"id": name} for name in ("a", "b")]
    assert list_kept_ids(items) == ["a", "b"]
    for item, year in zip(items, (2025, 2024), strict=True):
        item["properties"]["updated"] = f"{year}-01-01T00:00:00Z"
    assert list_kept_ids(items) == ["a"]
