"""Turn STAC items into acquisitions, opening as few of their assets as possible.

A plan needs none, if the items declare their grids. Before pixels are read, the headers of one item of each
layout give the tile sizes. If they contradict that item, the headers of every item of the layout are read.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.io.discovery.acquisitions import FOOTPRINT_TOLERANCE, Acquisition, catch_scene_error
from rsfeature.io.discovery.candidate_files import CandidateFile
from rsfeature.io.discovery.grouping import group_by_footprint, group_items
from rsfeature.io.discovery.product_metadata import declares_scaling
from rsfeature.io.discovery.stac.assets import Asset
from rsfeature.io.discovery.stac.documents import MALFORMED_ERRORS, LocatedItem
from rsfeature.io.discovery.stac.duplicates import find_superseded_items
from rsfeature.io.discovery.stac.layers import ItemLayers, select_layers
from rsfeature.io.discovery.stac.offsets import Outcome, has_doubtful_offset, resolve_offset
from rsfeature.io.discovery.stac.rasters import (
    build_declared_header,
    build_raster,
    has_declared_header,
    has_declared_values,
)
from rsfeature.io.sources.declared_source import is_same_grid
from rsfeature.io.sources.gdal_metadata import RasterMetadata, read_raster_metadata
from rsfeature.options import SceneOptions
from rsfeature.raster.scene import UnreadableScene
from rsfeature.storage.input_files import map_concurrently
from rsfeature.storage.urls import is_remote
lazy from rsfeature.io.sources.aoi_source import read_area

log = logging.getLogger(__name__)

type Result = RasterMetadata | UnreadableScene

_OFFSET_NOTES: dict[Outcome, str] = {
    "corrected": "The pixels of {} contradict what is declared about the offset of -0.1, and were followed.",
    "assumed": "No clear water or vegetation shows whether {} has the offset of -0.1. Its flag is followed.",
}


def build_acquisitions(
    sources: Mapping[LocatedItem, int], options: SceneOptions, is_plan: bool
) -> dict[LocatedItem, Acquisition]:
    """Build the acquisition of each of `sources`, except the duplicates among those of one group index.

    With `is_plan`, the results only describe the items, and their pixels must not be read.
    """
    selections = {source: catch_scene_error(source.item.id, _select_layers, source) for source in sources}
    items = [item for item in selections.values() if isinstance(item, ItemLayers)]
    groups = group_items(items, lambda item: sources[item.source])
    if superseded := {item for group in groups for item in find_superseded_items(group)}:
        names = format_names([item.id for item in items if item in superseded], 3)
        log.info("Skipped as a duplicate or an earlier version of another item: %s.", names)
        items = [item for item in items if item not in superseded]
    opened = set() if is_plan else _select_in_area(items, options.aoi)
    headers = _collect_headers(items, opened)

    def describe_item(item: ItemLayers) -> tuple[Result, Outcome]:
        try:
            raster = build_raster(
                item, {asset: _unwrap(headers[asset]) for asset in item.assets}, item in opened
            )
            if item in opened and options.offset is None and has_doubtful_offset(item):
                return resolve_offset(item, raster)
        except RsfeatureError as error:
            return UnreadableScene(item.id, error.message), "confirmed"
        return raster, "confirmed"

    descriptions = map_concurrently(describe_item, items, is_enabled=bool(opened) and _has_url(items))
    results: dict[LocatedItem, Result] = {
        source: item for source, item in selections.items() if isinstance(item, UnreadableScene)
    }
    results |= _add_offset_notes(dict(zip(items, descriptions, strict=True)))
    grids = {item.source: item.band_assets[0].grid for item in items}
    return {
        source: Acquisition(
            [CandidateFile(source.path)],
            result,
            result.grid if isinstance(result, RasterMetadata) else grids.get(source),
            source.timestamp,
        )
        for source, result in results.items()
    }


def _select_layers(source: LocatedItem) -> ItemLayers:
    try:
        return select_layers(source)
    except RsfeatureError:
        raise
    except MALFORMED_ERRORS as error:
        raise RsfeatureError(
            f"The STAC item {source.item.id} has a malformed field: {error}. Correct it, or fetch it again."
        ) from None


def _select_in_area(items: Sequence[ItemLayers], aoi: Any) -> set[ItemLayers]:
    """Return `items` without the footprints whose declared grids all miss `aoi`, if that is not None."""
    if aoi is None:
        return set(items)
    area, outside = read_area(aoi), set[ItemLayers]()
    grids = {item: grid for item in items if (grid := item.band_assets[0].grid) and area.crs}
    for group in group_by_footprint(grids, FOOTPRINT_TOLERANCE):
        if all(area.project_to_pixels(grids[item]).is_empty for item in group):
            outside.update(group)
    return set(items) - outside


def _has_url(items: Iterable[ItemLayers]) -> bool:
    return any(is_remote(item.band_assets[0].href) for item in items)


def _unwrap(result: Result) -> RasterMetadata:
    if isinstance(result, UnreadableScene):
        raise RsfeatureError(result.error)
    return result


def _collect_headers(items: Sequence[ItemLayers], opened: Collection[ItemLayers]) -> dict[Asset, Result]:
    """Return the header of every asset of `items`: read if that is necessary, and otherwise as declared."""

    def is_declared(item: ItemLayers, asset: Asset) -> bool:
        return has_declared_header(asset) and (item not in opened or has_declared_values(item, asset))

    def read_headers(assets: list[Asset]) -> dict[Asset, Result]:
        results = map_concurrently(_read_header, assets, is_enabled=_has_url(items))
        return dict(zip(assets, results, strict=True))

    pairs = [(item, asset) for item in items for asset in item.assets]
    declared = [(item, asset) for item, asset in pairs if is_declared(item, asset)]
    groups = group_items((pair for pair in declared if pair[0] in opened), _build_layout_key)
    layouts = [[asset for _, asset in group] for group in groups]
    undeclared = [asset for item, asset in pairs if not is_declared(item, asset)]
    headers = read_headers([*undeclared, *(first for first, *_ in layouts)])
    doubtful = []
    for first, *others in layouts:
        if isinstance(header := headers[first], RasterMetadata) and _confirms_item(header, first):
            headers |= {asset: build_declared_header(asset, header) for asset in (first, *others)}
        else:
            doubtful += others
    headers |= read_headers(doubtful)
    # A band that is unreadable fails its scene only if it is read.
    unread = (asset for _, asset in declared if not isinstance(headers.get(asset), RasterMetadata))
    return headers | {asset: build_declared_header(asset) for asset in unread}


def _build_layout_key(pair: tuple[ItemLayers, Asset]) -> tuple:
    """Build a key that is equal for the assets whose files one program wrote alike."""
    item, asset = pair
    dtypes = tuple(band.dtype for band in asset.bands)
    has_scale = tuple(band.scale is not None for band in asset.bands)
    return (
        item.source.item.collection_id,
        item.product,
        asset.key,
        asset.fields.get("type"),
        dtypes,
        has_scale,
    )


def _read_header(asset: Asset) -> Result:
    header = catch_scene_error(asset.key, read_raster_metadata, asset.href)
    if isinstance(header, UnreadableScene) or header.grid.has_transform or not asset.grid:
        return header
    # Only the item locates this file.
    is_declared = is_same_grid(asset.grid, header.grid) and len(asset.bands) == len(header.source_bands)
    source = replace(header.source_bands[0].source, grid=asset.grid)
    bands = tuple(replace(band, source=source) for band in header.source_bands)
    return replace(header, source_bands=bands) if is_declared else header


def _confirms_item(header: RasterMetadata, asset: Asset) -> bool:
    """Return whether the `header` of `asset` agrees with its item, and adds nothing but its storage."""
    if not asset.grid or len(header.source_bands) != len(asset.bands) or header.masks:
        return False
    return is_same_grid(asset.grid, header.grid) and not any(
        band.is_alpha or (declares_scaling(band) and None in (declared.scale, declared.offset))
        for band, declared in zip(header.source_bands, asset.bands, strict=True)
    )


def _add_offset_notes(descriptions: Mapping[ItemLayers, tuple[Result, Outcome]]) -> dict[LocatedItem, Result]:
    """Give the items of each outcome one note that names them all, so that a stack has it once."""
    ids = defaultdict(list)
    for item, (_, outcome) in descriptions.items():
        ids[outcome].append(item.id)
    results = {}
    for item, (result, outcome) in descriptions.items():
        if isinstance(result, RasterMetadata) and outcome in _OFFSET_NOTES:
            note = f"{_OFFSET_NOTES[outcome].format(format_names(ids[outcome], 5))} --offset overrides this."
            result = replace(result, notes=(*result.notes, note))
        results[item.source] = result
    return results
