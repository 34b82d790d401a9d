"""Separate the STAC items of a batch from its files. pystac is imported only if there are any."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from rsfeature.io.discovery.acquisitions import Acquisition
from rsfeature.io.discovery.candidate_files import CandidateFile
from rsfeature.io.discovery.manifest import ManifestGroup, ManifestRow
from rsfeature.io.discovery.period import PeriodFilter
from rsfeature.options import SceneOptions
from rsfeature.products.table import METADATA_FILE_PATTERN
from rsfeature.storage.input_files import get_file_name, parse_url
from rsfeature.storage.paths import expand_location
from rsfeature.storage.urls import is_remote
lazy from rsfeature.io.discovery.stac.documents import read_items
lazy from rsfeature.io.discovery.stac.finder import build_acquisitions

if TYPE_CHECKING:  # a dataclass would resolve a lazy import
    from rsfeature.io.discovery.stac.documents import LocatedItem

_API_PATH_PATTERN = re.compile(r"/collections/[^/]+(/items(/[^/]+)?)?/?$|/search$")


@dataclass(frozen=True, eq=False)
class ListedItem:
    """An item, with the group and the row through which it was given."""

    source: LocatedItem
    group_index: int
    row: ManifestRow

    @property
    def timestamp(self) -> datetime:
        return self.row.timestamp or self.source.timestamp


def is_stac_object(value: Any) -> bool:
    """Return whether `value` is an object of pystac, or a mapping that may be the content of one."""
    if isinstance(value, Mapping):
        return not hasattr(value, "dims")
    return any(cls.__module__.partition(".")[0] == "pystac" for cls in type(value).__mro__)


def separate_items(
    groups: Sequence[ManifestGroup], objects: Sequence[Any], ignored: Collection[str]
) -> tuple[list[ManifestGroup], list[ListedItem]]:
    """Return `groups` without their STAC documents, and the items of those. `objects` join the first group.

    A glob may match other JSON files beside rasters. These are skipped, as are the `ignored` files and the
    items whose assets are among the files.
    """
    entries: list[tuple[Any, int, ManifestRow]] = [(value, 0, ManifestRow("")) for value in objects]
    file_groups, file_paths = [], list[set[str]]()
    for index, group in enumerate(groups):
        matches = {row: _expand_pattern(row.path) for row in group.rows}
        documents = {path: row for row, paths in matches.items() for path in paths if _is_document(path)}
        file_paths.append({path for paths in matches.values() for path in paths} - documents.keys())
        file_groups.append(ManifestGroup(tuple(row for row in matches if file_paths[-1] & set(matches[row]))))
        paths = [path for path in documents if path not in ignored]
        entries += [
            (path, index, documents[path]) for path in paths or documents if paths or not file_paths[-1]
        ]
    if not entries:
        return file_groups, []
    sidecars = {source for source, index, _ in entries if isinstance(source, str) and file_paths[index]}
    item_lists = read_items([source for source, *_ in entries], sidecars)
    return file_groups, [
        ListedItem(item, index, row)
        for (_, index, row), items in zip(entries, item_lists, strict=True)
        for item in items
        if not file_paths[index] or file_paths[index].isdisjoint(item.list_hrefs())
    ]


def _expand_pattern(location: str) -> list[str]:
    is_pattern = (
        not is_remote(location) and re.search(r"[*?\[]", location) and not re.match(r'/vsi|\w+:"', location)
    )
    return list(map(str, expand_location(location))) if is_pattern else [location]


def _is_document(path: str) -> bool:
    name = get_file_name(path).lower()
    if name.endswith((".json", ".geojson")):
        return name != "zarr.json" and not re.search(METADATA_FILE_PATTERN, name)
    url = parse_url(path) or ""
    is_endpoint = url.lower().startswith("http") and _API_PATH_PATTERN.search(urlsplit(url).path)
    return bool(is_endpoint) and not name.endswith((".tif", ".tiff", ".jp2"))


def open_items(
    items: Sequence[ListedItem], period: PeriodFilter, options: SceneOptions, is_plan: bool
) -> dict[Acquisition, ListedItem]:
    """Build the acquisitions of those `items` that are within `period`."""
    kept = {
        item.source: item
        for item in items
        if period.filter_files([CandidateFile(item.source.path)], {item.source.path: item.timestamp})
    }
    groups = {source: item.group_index for source, item in kept.items()}
    acquisitions = build_acquisitions(groups, options, is_plan) if kept else {}
    return {
        replace(value, timestamp=kept[source].timestamp): kept[source]
        for source, value in acquisitions.items()
    }
