"""Resolve locations and scene lists into scenes."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.io.discovery.acquisitions import (
    Acquisition,
    catch_scene_error,
    complete_timestamps,
    join_headers,
    read_headers,
)
from rsfeature.io.discovery.candidate_files import CandidateFile, list_candidate_files
from rsfeature.io.discovery.grouping import filter_with_fallback
from rsfeature.io.discovery.manifest import ManifestGroup, ManifestRow, read_manifest
from rsfeature.io.discovery.mask_pairing import pair_masks
from rsfeature.io.discovery.naming import build_natural_sort_key, make_names_unique
from rsfeature.io.discovery.period import PeriodFilter
from rsfeature.io.discovery.stac.arguments import open_items, separate_items
from rsfeature.io.discovery.stacking import stack_acquisitions
from rsfeature.io.sources.gdal_metadata import RasterMetadata
from rsfeature.io.sources.scene_builder import apply_scene_options, build_scene
from rsfeature.options import Location, SceneOptions, is_location
from rsfeature.raster.scene import Scene, UnreadableScene
from rsfeature.storage.input_files import map_concurrently
from rsfeature.storage.urls import is_remote, make_absolute, redact_credentials

type MaskCollections = dict[str, list[CandidateFile]]  # the files of each directory or glob of masks


def find_scenes(
    inputs: Sequence[Any], options: SceneOptions, ignore: Sequence[Location] = (), is_plan: bool = False
) -> list[Scene | UnreadableScene]:
    """Find the scenes in `inputs`, which are locations or STAC objects, and in `options.scenes`.

    They are sorted, and have unique names. The files and directories in `ignore`, such as labels, are
    skipped. With `is_plan`, the scenes of STAC items are only described, and must not be read. Raise
    `RsfeatureError` if a path does not exist or no scene is readable.
    """
    rows = tuple(ManifestRow(make_absolute(os.fspath(value))) for value in inputs if is_location(value))
    objects = [value for value in inputs if not is_location(value)]
    groups = [ManifestGroup(rows)] if inputs else []
    groups += read_manifest(options.scenes) if options.scenes else []
    stacks, others = list[Acquisition](), list[Acquisition]()
    member_lists = _find_acquisitions(groups, objects, options, ignore, is_plan)
    for group, members in zip(groups, member_lists, strict=True):
        joined = stack_acquisitions(members, group.name) if group.name else members
        (stacks if len(joined) < len(members) else others).extend(joined)
    items = stacks + (stack_acquisitions(others) if options.stack else others)
    items.sort(key=lambda item: (build_natural_sort_key(item.metadata.name), item.files[0].path))

    directories = [item.files[0].product_directory for item in items]
    names = make_names_unique([item.metadata.name for item in items], directories)
    scenes = [
        catch_scene_error(name, build_scene, replace(item.metadata, name=name), options)
        if isinstance(item.metadata, RasterMetadata)
        else replace(item.metadata, name=name)
        for item, name in zip(items, names, strict=True)
    ]
    errors = [scene.error for scene in scenes if isinstance(scene, UnreadableScene)]
    if len(errors) == len(scenes):
        raise RsfeatureError(errors[0] if errors else "There is no scene. Pass a raster or a directory.")
    return scenes


def _find_acquisitions(
    groups: list[ManifestGroup],
    objects: Sequence[Any],
    options: SceneOptions,
    ignore: Sequence[Location],
    is_plan: bool,
) -> list[list[Acquisition]]:
    """List the acquisitions of each of `groups` within --datetime, with `options` and their masks applied."""
    default_mask = os.fspath(options.mask)
    default_mask = default_mask if options.mask in ("auto", "none") else make_absolute(default_mask)
    mask_locations = {default_mask, *(row.mask for group in groups for row in group.rows if row.mask)}
    collections = {path: list_candidate_files([path]) for path in mask_locations if _is_collection(path)}
    ignored = {make_absolute(os.fspath(location)) for location in ignore} | mask_locations
    ignored |= {file.path for files in collections.values() for file in files}
    ignored |= {path for group in groups for path in group.labels}

    file_groups, stac_items = separate_items(groups, objects, ignored)
    rows = {path: row for group in file_groups for path, row in group.index_rows_by_file().items()}
    listed_timestamps = {path: row.timestamp for path, row in rows.items() if row.timestamp}
    period = PeriodFilter(options)
    file_lists = [
        period.filter_files(_list_files(group, ignored), listed_timestamps) for group in file_groups
    ]
    headers = read_headers(dict.fromkeys(file for files in file_lists for file in files), listed_timestamps)
    headers = {header.files[0]: header for header in period.filter_acquisitions(headers.values())}
    group_indices: dict[Acquisition, int] = {}
    for index, (group, files) in enumerate(zip(groups, file_lists, strict=True)):
        group_headers = {file: headers[file] for file in files if file in headers}
        group_indices |= dict.fromkeys(join_headers(group_headers, options.stack or group.lists_dates), index)
    group_indices = dict(zip(complete_timestamps(list(group_indices)), group_indices.values(), strict=True))
    for acquisition, stac_item in open_items(stac_items, period, options, is_plan).items():
        group_indices[acquisition], rows[acquisition.files[0].path] = stac_item.group_index, stac_item.row
    acquisitions = period.filter_acquisitions(group_indices)
    period.validate_acquisitions(acquisitions)

    masks = {item: _get_listed_mask(item, rows) or default_mask for item in acquisitions}
    masks |= _pair_mask_collections(masks, collections, options, allow_undated_surplus=bool(period.excluded))

    def apply_options(item: Acquisition) -> Acquisition:
        return _apply_options(item, replace(options, mask=masks[item]), groups[group_indices[item]].labels)

    # The encoding of a mask is checked against a sample of its pixels.
    has_url = any(is_remote(item.files[0].path) or is_remote(masks[item]) for item in acquisitions)
    results: list[list[Acquisition]] = [[] for _ in groups]
    for item, result in zip(
        acquisitions, map_concurrently(apply_options, acquisitions, has_url), strict=True
    ):
        results[group_indices[item]].append(result)
    return results


def _is_collection(mask: str) -> bool:
    """Return whether the value `mask` of --mask is a directory or a glob pattern, and not one raster."""
    if is_remote(mask) or mask in ("auto", "none"):
        return False
    if Path(mask).exists():
        return Path(mask).is_dir() and list_candidate_files([mask])[0].path != mask  # Zarr is a directory
    return any(character in mask for character in "*?[")


def _list_files(group: ManifestGroup, ignored: Collection[str]) -> list[CandidateFile]:
    """List the files of `group`, except the `ignored` files and those in `ignored` directories."""
    files = list_candidate_files([row.path for row in group.rows])
    files = [file for file in files if file.path not in ignored] or files
    return filter_with_fallback(files, lambda file: file.directory not in ignored)


def _get_listed_mask(item: Acquisition, rows: dict[str, ManifestRow]) -> str:
    """Return the mask that `rows`, by file path, give to `item`, or else an empty string."""
    masks = sorted({rows[file.path].mask for file in item.files if file.path in rows} - {""})
    if len(masks) > 1:
        raise RsfeatureError(
            f"The scene list gives the band files of {item.metadata.name} several masks: "
            f"{redact_credentials(format_names(masks, 2))}. Give one mask, or a date for each row."
        )
    return masks[0] if masks else ""


def _pair_mask_collections(
    masks: dict[Acquisition, str],
    collections: MaskCollections,
    options: SceneOptions,
    allow_undated_surplus: bool,
) -> dict[Acquisition, str]:
    """Return the mask file of each acquisition whose location in `masks` is one of `collections`."""
    scenes_by_location, pairs = defaultdict(list), dict[Acquisition, Acquisition]()
    for scene, location in masks.items():
        scenes_by_location[location].append(scene)
    for location in sorted(collections.keys() & scenes_by_location.keys()):
        scenes, period = scenes_by_location[location], PeriodFilter(options)
        mask_paths = {file.path for file in collections[location]}
        if overlap := [scene for scene in scenes if scene.files[0].path in mask_paths]:
            raise RsfeatureError(
                f"--mask includes the scene {overlap[0].path}. Give a directory or a glob of masks alone."
            )
        headers = read_headers(period.filter_files(collections[location], {}), {})
        pairs |= pair_masks(scenes, period.filter_acquisitions(headers.values()), allow_undated_surplus)
    return {scene: mask.files[0].path for scene, mask in pairs.items()}


def _apply_options(item: Acquisition, options: SceneOptions, labels: tuple[str, ...]) -> Acquisition:
    """Give the metadata of `item` its date and `labels`, and apply `options` to it."""
    if isinstance(item.metadata, UnreadableScene):
        return item
    raster = replace(item.metadata, labels=labels, date=item.timestamp and item.timestamp.date())
    return replace(item, metadata=catch_scene_error(raster.name, apply_scene_options, raster, options))
