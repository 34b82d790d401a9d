"""The classes of a map: ids, names and colours."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from rsfeature.colors import assign_colors
from rsfeature.errors import RsfeatureError
from rsfeature.limits import MAX_CLASS_ID, MAX_CLASSES


@dataclass(frozen=True)
class MapClass:
    """The id, name and colour of one class of a map."""

    id: int
    name: str
    color: str  # "#rrggbb"
    pixels: int = 0  # the number of valid labelled pixels

    @property
    def title(self) -> str:
        """The id and name, for messages."""
        return str(self.id) if self.name == str(self.id) else f"{self.id} ({self.name})"


class LegendEntry(NamedTuple):
    """The id, name and colour of a class, as far as one file specifies them."""

    id: int | None = None
    name: str | None = None
    color: str | None = None


def normalize_name(name: str) -> str:
    """Return `name` in NFC form, stripped, with runs of whitespace and control characters as one space."""
    return re.sub(r"[\s\x00-\x1f]+", " ", unicodedata.normalize("NFC", name)).strip()


def build_name_key(name: str) -> str:
    """Return a comparison key of `name` that ignores case, character width, spacing and a final full stop."""
    return unicodedata.normalize("NFKC", normalize_name(name)).casefold().removesuffix(".")


def validate_class_count(count: int, source: str) -> None:
    """Raise `RsfeatureError`, naming `source`, if `count` exceeds `MAX_CLASSES`."""
    if count > MAX_CLASSES:
        raise RsfeatureError(
            f"{source} has more than {MAX_CLASSES} distinct values, which suggests measurements or "
            "serial numbers. Labels need one value per class."
        )


def validate_class_ids(min_id: float, max_id: float, source: str) -> None:
    """Raise `RsfeatureError`, naming `source`, unless `min_id` and `max_id` are in [0, `MAX_CLASS_ID`]."""
    if min_id < 0 or max_id > MAX_CLASS_ID:
        raise RsfeatureError(
            f"{source} has the class id {min_id if min_id < 0 else max_id:.10g}, but ids run from 0 to "
            f"{MAX_CLASS_ID}. Renumber it or, if it means unlabelled, tag it as nodata."
        )


class Legend:
    """The merged ids, names and colours of `entries`. In a conflict, the earlier entry takes precedence.

    Names without an id get the lowest unused ids from 1, in alphabetical order.
    """

    def __init__(self, entries: Iterable[LegendEntry]) -> None:
        entries = list(entries)[::-1]  # in a dict comprehension, the last value takes precedence
        keyed_ids = [(build_name_key(entry.name), entry.id) for entry in entries if entry.name]
        self.ids_by_name_key = {key: class_id for key, class_id in keyed_ids if class_id is not None}
        unused_ids = sorted(set(range(1, len(entries) + 2)) - {entry.id for entry in entries})
        self.ids_by_name_key.update(
            zip(sorted(dict(keyed_ids).keys() - self.ids_by_name_key.keys()), unused_ids, strict=False)
        )
        self._names = {self.get_class_id(entry): entry.name for entry in entries if entry.name}
        self._colors = {self.get_class_id(entry): entry.color for entry in entries if entry.color}

    def get_class_id(self, entry: LegendEntry) -> int:
        """Return the class id of `entry`, which must be one of `entries`."""
        return self.ids_by_name_key[build_name_key(entry.name or "")] if entry.id is None else entry.id

    def describe_classes(self, class_ids: Iterable[int]) -> tuple[MapClass, ...]:
        """Return the classes of `class_ids` in ascending order. Missing names and colours get defaults."""
        ids = sorted(map(int, class_ids))
        names = [self._names.get(class_id, str(class_id)) for class_id in ids]
        colors = assign_colors(names, [self._colors.get(class_id) for class_id in ids])
        return tuple(map(MapClass, ids, names, colors, strict=True))
