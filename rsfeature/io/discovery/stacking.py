"""Join the acquisitions of each footprint into one scene."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from rsfeature.io.discovery.acquisitions import Acquisition, catch_scene_error, group_acquisitions
from rsfeature.io.discovery.naming import build_natural_sort_key, find_common_name, get_directory_name
from rsfeature.io.discovery.timestamps import list_path_words
from rsfeature.io.sources.gdal_metadata import RasterMetadata
from rsfeature.io.sources.scene_builder import stack_dates
from rsfeature.raster.scene import UnreadableScene


def stack_acquisitions(acquisitions: Sequence[Acquisition], name: str = "") -> list[Acquisition]:
    """Stack the `acquisitions` of each footprint in time order, or in name order if any date is unknown.

    A stack with an unreadable acquisition is unreadable. A non-empty `name` replaces the derived names.
    """
    if not (groups := group_acquisitions(acquisitions)):
        return list(acquisitions)
    for group in groups:
        group.sort(key=lambda item: tuple(map(build_natural_sort_key, (item.metadata.name, item.path))))
        if all(item.timestamp for item in group):
            group.sort(key=lambda item: item.timestamp or datetime.min)
    prefixes = [find_common_name([item.metadata.name for item in group]) for group in groups]
    prefix_counts = Counter(prefixes)
    failures = _assign_unreadable(groups, [item for item in acquisitions if not item.grid])
    stacks = []
    for index, (group, prefix) in enumerate(zip(groups, prefixes, strict=True)):
        first = group[0]
        derived_name = prefix or get_directory_name(first.files[0].product_directory)
        derived_name = derived_name if prefix_counts[prefix] == 1 else f"{first.metadata.name}_stack"
        members = [*group, failures[index]] if index in failures else group
        metadata = _stack_members(members, derived_name)
        stacks.append(replace(first, metadata=replace(metadata, name=name or metadata.name)))
    return stacks


def _stack_members(members: list[Acquisition], name: str) -> RasterMetadata | UnreadableScene:
    if len(members) == 1:
        return members[0].metadata
    rasters = []
    for member in members:
        if isinstance(member.metadata, UnreadableScene):
            return UnreadableScene(name, member.metadata.error)
        rasters.append(member.metadata)
    return catch_scene_error(name, stack_dates, rasters, name)


def _assign_unreadable(
    groups: list[list[Acquisition]], unreadable: list[Acquisition]
) -> dict[int, Acquisition]:
    """Return, by index in `groups`, one of the `unreadable` acquisitions that may belong to that stack.

    Their footprints are unknown. A word that all paths of a stack share, such as a tile id, identifies it. An
    acquisition that has no such word, or conflicting ones, may belong to every stack.
    """
    indices_by_word = defaultdict[str, set[int]](set)
    for index, group in enumerate(groups if unreadable else ()):
        for word in set.intersection(*(set(list_path_words(item.path)) for item in group)):
            indices_by_word[word].add(index)
    failures: dict[int, Acquisition] = {}
    for item in unreadable:
        index_sets = sorted(filter(None, map(indices_by_word.get, list_path_words(item.path))), key=len)
        indices = set.intersection(*index_sets) if index_sets else set()
        failures |= dict.fromkeys(indices or range(len(groups)), item)
    return failures
