"""Keep one of the items that describe the same acquisition: the one that was processed last."""

import json
import re
from collections.abc import Sequence
from datetime import timedelta
from itertools import chain

lazy import shapely

from rsfeature.io.discovery.acquisitions import FOOTPRINT_TOLERANCE
from rsfeature.io.discovery.grouping import group_by_footprint, group_items
from rsfeature.io.discovery.naming import build_natural_sort_key
from rsfeature.io.discovery.stac.layers import ItemLayers
from rsfeature.io.discovery.stac.offsets import find_baseline
from rsfeature.products.schema import DEFAULT_ROLES, build_band_key
from rsfeature.products.stac import DATATAKE_PATTERN, REVISION_PROPERTIES

_MAX_TIME_DIFFERENCE = timedelta(seconds=60)  # processing again shifts the mean sensing time
_MAX_DATATAKE_DURATION = timedelta(minutes=45)  # some providers date a tile by the start of its datatake
_MIN_OVERLAP = 0.8  # a lower one indicates the two parts of a tile that was downlinked in two strips


def find_superseded_items(items: Sequence[ItemLayers]) -> set[ItemLayers]:
    """Return those of `items` for which there is a later version, or an equal one earlier in the list."""
    superseded = set()
    for group in chain.from_iterable(map(_split_by_footprint, group_items(items, _build_group_key))):
        kept: list[ItemLayers] = []
        keys = _list_revision_keys(group)
        ranks = {item: (_list_revisions(item, keys), build_natural_sort_key(item.id)) for item in group}
        for item in sorted(group, key=ranks.__getitem__, reverse=True):
            if any(_is_same_acquisition(item, other) for other in kept):
                superseded.add(item)
            else:
                kept.append(item)
    return superseded


def _build_group_key(item: ItemLayers) -> tuple:
    assets = [asset for asset in item.band_assets if not asset.layer or asset.layer.role in DEFAULT_ROLES]
    platform = re.sub(r"[\W_]", "", str(item.get_property(["platform"])).lower())
    band_keys = frozenset(build_band_key(asset.name) for asset in assets)
    return item.source.timestamp.date(), platform, item.product, band_keys


def _split_by_footprint(items: list[ItemLayers]) -> list[list[ItemLayers]]:
    """Group `items` by their declared grids, or if any has none, by their bounding boxes."""
    grids = {item: grid for item in items if (grid := item.band_assets[0].grid)}
    if len(grids) == len(items):
        return group_by_footprint(grids, FOOTPRINT_TOLERANCE)
    return group_items(
        items, lambda item: tuple(round(edge, 1) for edge in item.source.item.bbox or ()) or item.id
    )


def _list_revision_keys(items: Sequence[ItemLayers]) -> list[str]:
    return [key for key in REVISION_PROPERTIES if all(key in item.source.item.properties for item in items)]


def _list_revisions(item: ItemLayers, keys: Sequence[str]) -> list:
    """List the values that order the versions of `item`: its baseline and its properties `keys`."""
    return [
        find_baseline(item) or 0,
        *(build_natural_sort_key(str(item.get_property([key]))) for key in keys),
    ]


def _is_same_acquisition(first: ItemLayers, second: ItemLayers) -> bool:
    datatakes = [re.findall(DATATAKE_PATTERN, item.product_id) for item in (first, second)]
    time_difference = abs(first.source.timestamp - second.source.timestamp)
    if first.product:
        is_same_datatake = set(datatakes[0]) & set(datatakes[1])
        is_same_time = time_difference <= (
            _MAX_DATATAKE_DURATION if is_same_datatake else _MAX_TIME_DIFFERENCE
        )
    else:  # one placeholder for the time of unrelated images is no evidence
        keys = _list_revision_keys((first, second))
        is_revised = _list_revisions(first, keys) != _list_revisions(second, keys)
        is_same_time = not time_difference and (first.id == second.id or is_revised)
    return is_same_time and _has_same_extent(first, second)


def _has_same_extent(first: ItemLayers, second: ItemLayers) -> bool:
    """Return whether two items of one footprint have their valid pixels in the same part of it."""
    texts = [json.dumps(item.source.item.geometry) for item in (first, second)]
    shapes = shapely.make_valid(shapely.from_geojson(texts, on_invalid="ignore"))
    overlap = shapely.area(shapely.intersection(*shapes))  # NaN if either has no geometry
    return not overlap < _MIN_OVERLAP * shapely.area(shapes).max()
