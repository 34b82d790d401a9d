"""Read the items of STAC documents and objects. Nothing is validated, since that would fetch schemas."""

import json
import logging
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urljoin
from urllib.request import url2pathname

import pystac

from rsfeature.errors import RsfeatureError, redact_credentials
from rsfeature.storage.input_files import map_concurrently, parse_url, read_file, resolve_sibling
from rsfeature.storage.urls import make_absolute

log = logging.getLogger(__name__)

type Fields = Mapping[str, Any]

# What pystac, and reading the fields of a document, raise for a missing key or a value of the wrong type.
MALFORMED_ERRORS = pystac.STACError, pystac.STACTypeError, LookupError, TypeError, ValueError, AttributeError
_CLASSES: dict[Any, Any] = {
    pystac.STACObjectType.ITEM: pystac.Item,
    pystac.STACObjectType.COLLECTION: pystac.Collection,
    pystac.STACObjectType.CATALOG: pystac.Catalog,
}


@dataclass(frozen=True, eq=False)
class LocatedItem:
    """An item, with what its containers contribute to it."""

    item: pystac.Item
    path: str  # identifies it in messages and in the names of scenes; need not exist
    base: str  # the location from which its relative hrefs start
    timestamp: datetime  # in UTC: its datetime, or else the start of its period
    asset_defaults: Mapping[str, Fields]  # the `item_assets` of its Collection

    def list_hrefs(self) -> list[str]:
        return [resolve_href(self.base, asset.href) for asset in self.item.assets.values()]


@dataclass(frozen=True)
class _Node:
    """A document to visit: at `location` if `content` is None."""

    location: str | None
    content: Any = None
    asset_defaults: Mapping[str, Fields] = field(default_factory=dict)
    is_optional: bool = False  # it need not be STAC

    @property
    def name(self) -> str:
        return self.location or f"The {type(self.content).__name__}"


def resolve_href(base: str, href: str) -> str:
    """Return the absolute path or URL of `href`, which occurs in the document at `base`."""
    if href.startswith("file:"):
        return url2pathname(href, require_scheme=True)
    if re.match("(?i)https?://", base) and re.match("/(?!vsi)", href):
        return urljoin(base, href)
    return str(resolve_sibling(base, href))


def read_items(sources: Sequence[Any], sidecars: Collection[str] = ()) -> list[list[LocatedItem]]:
    """List the items of each of `sources`: an absolute location, a pystac object or its dict.

    The locations in `sidecars` may be other JSON files, which have no items.
    """
    nodes = [
        (
            index,
            _Node(source, is_optional=source in sidecars) if isinstance(source, str) else _Node(None, source),
        )
        for index, source in enumerate(sources)
    ]
    required = {index: node.name for index, node in nodes if not node.is_optional}
    results: list[list[LocatedItem]] = [[] for _ in sources]
    visited = set[tuple[int, object]]()
    while nodes:  # one level of the catalogues at a time, so that the requests of a level overlap
        has_url = any(node.content is None and parse_url(node.location or "") for _, node in nodes)
        contents = map_concurrently(_read_content, [node for _, node in nodes], is_enabled=has_url)
        level, nodes = zip(nodes, contents, strict=True), []
        for (index, node), content in level:
            for member in _list_members(node, content):
                if isinstance(member, LocatedItem):
                    results[index].append(member)
                elif (key := (index, member.location or id(member.content))) not in visited:
                    visited.add(key)
                    nodes.append((index, member))
    for index, name in required.items():
        if not results[index]:
            raise RsfeatureError(
                f"{name} has no STAC item. Widen the search, or if it belongs to an API, search that with "
                "pystac-client and pass the result."
            )
    return results


def _read_content(node: _Node) -> Any:
    if node.content is not None or node.location is None:
        return node.content
    try:
        content = read_file(node.location)
        return [] if node.is_optional and b"stac_version" not in content else json.loads(content)
    except OSError as error:
        raise RsfeatureError(
            f"Cannot read {node.location}: {error.strerror}. Check the path or URL."
        ) from None
    except (ValueError, RecursionError) as error:
        raise RsfeatureError(
            f"{node.location} is not valid JSON: {error}. Save or download it again."
        ) from None


def _list_members(node: _Node, content: Any) -> list[LocatedItem | _Node]:
    """List the items in `content`, and the documents that it links to."""
    try:
        with warnings.catch_warnings(action="ignore"):  # on deprecated items and extensions
            return list(_iterate_members(node, _parse_content(node, content)))
    except RsfeatureError:
        raise
    except MALFORMED_ERRORS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200].rstrip(".")
        raise RsfeatureError(
            f"{node.name} is malformed STAC: {cause}. Correct it, or fetch it again."
        ) from None


def _parse_content(node: _Node, content: Any) -> Any:
    """Convert JSON `content` to a pystac object, or for an ItemCollection to a list of items."""
    if isinstance(content, pystac.Item | pystac.Catalog):
        return content
    if isinstance(content, pystac.ItemCollection):
        return content.items
    is_mapping = isinstance(content, Mapping)
    features = content.get("features") if is_mapping else content
    if isinstance(features, list) and all(_identify_class(item) is pystac.Item for item in features):
        if is_mapping and any(link.get("rel") == "next" for link in content.get("links") or ()):
            log.warning(
                "%s is one page of a search, and its other pages are not read. Save all of them with "
                "pystac-client.",
                redact_credentials(node.name),
            )
        return [_build_object(pystac.Item, feature) for feature in features]
    if cls := _identify_class(content):
        return _build_object(cls, content)
    raise RsfeatureError(
        f"{node.name} is not a STAC Item, ItemCollection, Collection or Catalog. Pass one, or a raster."
    )


def _identify_class(content: Any) -> Any:
    is_mapping = isinstance(content, Mapping)
    return _CLASSES.get(pystac.serialization.identify_stac_object_type(content) if is_mapping else None)


def _build_object(cls: Any, content: Fields) -> Any:
    # A migration would copy every document, whereas the readers of fields accept each version.
    content = {"links": []} | dict(content)
    if cls is pystac.Item:
        content["properties"] = dict(content["properties"])  # pystac writes the datetime back
    return cls.from_dict(content, migrate=False, preserve_dict=False)


def _iterate_members(node: _Node, content: Any) -> Iterator[LocatedItem | _Node]:
    if isinstance(content, list):
        document = node.location or make_absolute("items")
        directory = re.sub(r"(?i)\.(geo)?json$", "", redact_credentials(document))
        for item in content:
            self_href = _get_self_href(item)
            base = resolve_href(document, self_href) if self_href else document
            yield _locate_item(item, f"{directory}/{item.id}.json", base, node)
    elif isinstance(content, pystac.Item):
        base = node.location or _get_self_href(content) or ""
        path = base or make_absolute(f"{content.collection_id or 'items'}/{content.id}.json")
        yield _locate_item(content, redact_credentials(path), make_absolute(base or "item"), node)
    else:
        base = node.location or make_absolute(_get_self_href(content) or "catalog")
        node = replace(node, asset_defaults=content.extra_fields.get("item_assets") or node.asset_defaults)
        for link in content.links:
            if link.rel in ("child", "item") and link.is_resolved():
                yield _Node(None, link.target, node.asset_defaults)
            elif link.rel in ("child", "item"):
                yield _Node(resolve_href(base, link.get_target_str()), None, node.asset_defaults)


def _get_self_href(content: Any) -> str | None:
    link = content.get_single_link("self")
    return link.get_target_str() if link else None


def _locate_item(item: pystac.Item, path: str, base: str, node: _Node) -> LocatedItem:
    time = item.datetime or item.common_metadata.start_datetime
    if not (isinstance(item.id, str) and item.id and time):
        raise ValueError(f"the item {item.id!r} needs an id and a datetime")
    timestamp = time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    return LocatedItem(item, path, base, timestamp, node.asset_defaults)
