"""--merge and --exclude-classes: find the classes that they name, and replace the ids of those."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.legend import Legend, LegendEntry, MapClass, build_name_key, normalize_name, validate_class_ids
from rsfeature.options import LabelOptions

EXCLUDED_ID = -1


@dataclass(frozen=True)
class ClassRecoding:
    """The ids of the members of each merged class, by its name, and the excluded ids. False if empty.

    A merged class takes the id of its first member.
    """

    merged_ids: Mapping[str, Sequence[int]] = field(default_factory=dict)
    excluded_ids: Sequence[int] = ()

    def __bool__(self) -> bool:
        return bool(self.merged_ids or self.excluded_ids)

    @property
    def targets(self) -> dict[int, int]:
        """The new id of each class that is merged or excluded."""
        merged = {class_id: ids[0] for ids in self.merged_ids.values() for class_id in ids}
        return merged | dict.fromkeys(self.excluded_ids, EXCLUDED_ID)

    def recode_ids(self, class_ids: np.ndarray) -> np.ndarray:
        """Return the new id of each of the signed integers `class_ids`."""
        if not self:
            return class_ids
        sources, targets = np.array(sorted(self.targets.items()), class_ids.dtype).T
        indices = np.searchsorted(sources, class_ids).clip(max=len(sources) - 1)
        return np.where(sources[indices] == class_ids, targets[indices], class_ids)

    def recode_legend(self, entries: Iterable[LegendEntry]) -> Legend:
        """Build the legend of the new ids from `entries`, all of which have an id."""
        merged = [LegendEntry(ids[0], name) for name, ids in self.merged_ids.items() if name != str(ids[0])]
        return Legend([*merged, *entries])

    def describe(self, classes: Iterable[MapClass]) -> Iterator[str]:
        """Yield notes that name the members among the original `classes`."""
        titles = {map_class.id: map_class.title for map_class in classes}
        for name, ids in self.merged_ids.items():
            yield f"Merged {format_names([titles[item] for item in ids if item in titles])} into {name}."
        if self.excluded_ids:
            yield f"Excluded {format_names([titles[class_id] for class_id in self.excluded_ids])}."


def list_requested_ids(options: LabelOptions) -> set[int]:
    """List the class ids that the lists of --merge and --exclude-classes contain."""
    items = [*(item for _, members in options.merges for item in members), *options.exclusions]
    return {int(word) for item in items for word in item.split(",") if word.strip().isdecimal()}


def resolve_recoding(
    options: LabelOptions, classes: Sequence[MapClass], aliases: Mapping[str, int]
) -> ClassRecoding:
    """Find the `classes` that `options` name. `aliases` maps further name keys to ids, and takes precedence.

    Merges apply in order, so that a later one, or an exclusion, can name the result of an earlier one.
    """
    ids_by_key = {str(item.id): item.id for item in classes}
    ids_by_key |= {build_name_key(item.name): item.id for item in classes} | dict(aliases)
    groups: dict[str, list[int]] = {}  # by name

    def take_members(key: str, option: str) -> list[int]:
        """Return the ids that `key` names, and remove any merged class of that name from `groups`."""
        if name := next((name for name in groups if build_name_key(name) == key), None):
            return groups.pop(name)
        if key not in ids_by_key:
            titles = format_names([map_class.title for map_class in classes], 30)
            remedy = f"Give the name or id of one of: {titles}" if titles else "Give its id, or --class-names"
            raise RsfeatureError(f"{option} names the unknown class '{key}'. {remedy}.")
        if name := next((name for name, ids in groups.items() if ids_by_key[key] in ids), None):
            raise RsfeatureError(f"{option} names '{key}', which is already merged into '{name}'. Name that.")
        return [ids_by_key[key]]

    for name, items in options.merges:
        name, known_keys = normalize_name(name), {*ids_by_key, *map(build_name_key, groups)}
        if name.isdecimal() and name not in known_keys:
            validate_class_ids(int(name), int(name), "--merge")
            ids_by_key[name] = int(name)
        own_key = build_name_key(name)
        own_ids = take_members(own_key, "--merge") if own_key in known_keys or name.isdecimal() else []
        keys = [key for key in _split_class_list(items, known_keys) if key != own_key]
        member_ids = sorted(class_id for key in keys for class_id in take_members(key, "--merge"))
        groups[name] = list(dict.fromkeys([*own_ids, *member_ids]))
    keys = _split_class_list(options.exclusions, {*ids_by_key, *map(build_name_key, groups)})
    excluded_ids = {class_id for key in keys for class_id in take_members(key, "--exclude-classes")}
    return ClassRecoding(groups, sorted(excluded_ids & {item.id for item in classes}))


def _split_class_list(items: Iterable[str], known_keys: set[str]) -> list[str]:
    """Split `items` at commas into distinct name keys, except within the longest of `known_keys`."""
    keys: list[str] = []
    for words in (item.split(",") for item in items):
        while words:
            prefixes = {build_name_key(",".join(words[:stop])): stop for stop in range(1, len(words) + 1)}
            key = max(prefixes.keys() & known_keys, key=len, default=build_name_key(words[0]))
            keys, words = [*keys, key], words[prefixes[key] :]
    return list(dict.fromkeys(filter(None, keys)))
