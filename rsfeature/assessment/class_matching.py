"""Match the classes of the reference to the classes of a map."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.io.labels.collection import Labels
from rsfeature.io.labels.recoding import ClassRecoding, resolve_recoding
from rsfeature.legend import Legend, LegendEntry, MapClass, build_name_key


@dataclass(frozen=True)
class JointRecoding:
    """The classes that --merge and --exclude-classes name, in the ids of the reference and of the map."""

    reference: ClassRecoding
    mapped: ClassRecoding  # has the same merged names, some of them with no member

    @classmethod
    def from_classes(cls, reference: Labels, legend: Sequence[MapClass], mapped_ids: set[int]) -> Self:
        """Resolve the options of `reference`. An id is the map's and a name either's, and selects both."""
        originals = reference.list_original_classes()
        original_ids = {item.id for item in originals}
        matches, classes, _ = match_classes(reference, original_ids, legend, mapped_ids, original_ids)
        aliases = {
            build_name_key(item.name): matches[item.id] for item in originals if item.name != str(item.id)
        }
        # The map of a model that was trained with the same --merge no longer has the ids of the members.
        merged_keys = {build_name_key(name) for name, _ in reference.options.merges}
        unmerged_ids = mapped_ids - {item.id for item in legend if build_name_key(item.name) in merged_keys}
        aliases |= {str(i): match for i, match in matches.items() if not {i, match} & unmerged_ids}
        aliases |= {build_name_key(item.name): item.id for item in legend if item.name != str(item.id)}
        joint = resolve_recoding(reference.options, classes, aliases)

        def list_reference_ids(ids: Sequence[int]) -> list[int]:
            return [source for class_id in ids for source in sorted(matches) if matches[source] == class_id]

        unmapped_ids = set(matches.values()) - mapped_ids  # the counts may renumber these
        reference_ids = {name: list_reference_ids(ids) for name, ids in joint.merged_ids.items()}
        merged_ids = {
            name: [class_id for class_id in ids if class_id not in unmapped_ids]
            for name, ids in joint.merged_ids.items()
        }
        return cls(
            ClassRecoding(
                {name: ids for name, ids in reference_ids.items() if ids},
                list_reference_ids(joint.excluded_ids),
            ),
            ClassRecoding(merged_ids, [i for i in joint.excluded_ids if i in mapped_ids]),
        )

    def match_classes(
        self, reference: Labels, reference_ids: set[int], legend: Sequence[MapClass], mapped_ids: set[int]
    ) -> tuple[dict[int, int], ClassRecoding, tuple[MapClass, ...], list[str]]:
        """Call `match_classes` and recode its classes. Also return the recoding of the matched ids."""
        settled_ids = {*self.reference.excluded_ids}
        for name, ids in self.reference.merged_ids.items():
            settled_ids.update(ids if self.mapped.merged_ids[name] else ())
        reference_ids = reference_ids | self.reference.targets.keys()
        matches, classes, notes = match_classes(reference, reference_ids, legend, mapped_ids, settled_ids)
        merged_ids = {
            name: list(dict.fromkeys([*ids, *(matches[i] for i in self.reference.merged_ids.get(name, ()))]))
            for name, ids in self.mapped.merged_ids.items()
        }
        excluded_ids = sorted({*self.mapped.excluded_ids, *(matches[i] for i in self.reference.excluded_ids)})
        recoding = ClassRecoding(merged_ids, excluded_ids)
        class_ids = {
            recoding.targets.get(item.id, item.id) for item in classes if item.id not in excluded_ids
        }
        # A map that is already merged has lost the names of the members.
        originals = reference.describe_classes(self.reference.targets)
        members = [replace(item, id=matches[item.id]) for item in originals if item.name != str(item.id)]
        recoded_legend = recoding.recode_legend(
            LegendEntry(item.id, item.name, item.color) for item in classes
        )
        return (
            matches,
            recoding,
            recoded_legend.describe_classes(class_ids),
            [*recoding.describe([*classes, *members]), *notes],
        )


def match_classes(
    reference: Labels,
    reference_ids: set[int],
    legend: Sequence[MapClass],
    mapped_ids: set[int],
    settled_ids: Collection[int] = (),
) -> tuple[dict[int, int], tuple[MapClass, ...], list[str]]:
    """Return the map's id for each of `reference_ids`, the union of the classes of both, and notes.

    Classes match by name if both sides have the name, and otherwise by id. An id that was generated for a
    class with only a name never matches. The reference's `settled_ids` need no match, and get no note.
    """
    classes, entries = reference.describe_classes(reference_ids), reference.entries
    keys = {item.id: build_name_key(item.name) for item in classes}
    keys_lacking_id = {build_name_key(entry.name or "") for entry in entries if entry.id is None}
    keys_lacking_id -= {build_name_key(entry.name or "") for entry in entries if entry.id is not None}
    generated_ids = {class_id for class_id, key in keys.items() if key in keys_lacking_id}
    names = {item.id: item.name for item in classes if item.id in generated_ids or item.name != str(item.id)}
    map_names = {item.id: item.name for item in legend if item.name != str(item.id)}

    # A column of names may also contain ids.
    map_ids_by_key = {str(class_id): class_id for class_id in mapped_ids}
    map_ids_by_key |= {build_name_key(name): class_id for class_id, name in map_names.items()}
    matches = {source: map_ids_by_key[keys[source]] for source in names if keys[source] in map_ids_by_key}
    is_renumbered = any(source != target for source, target in matches.items() if source not in generated_ids)
    unmatched = [item for item in names if item not in matches and (is_renumbered or item in generated_ids)]
    matches = {class_id: class_id for class_id in reference_ids - set(unmatched)} | matches

    notes = ["The reference has other ids than the map, so classes are matched by name."] * is_renumbered
    notes += [
        f"Class {class_id} is '{map_names[class_id]}' in the map and '{name}' in the reference."
        for class_id, name in names.items()
        if matches.get(class_id) == class_id
        and build_name_key(map_names.get(class_id, name)) != keys[class_id]
        and class_id not in generated_ids
        and class_id not in settled_ids
    ]
    if unmatched_names := format_names([names[item] for item in unmatched if item not in settled_ids]):
        if not map_names or not (matches or settled_ids):
            raise RsfeatureError(
                f"The reference has {unmatched_names}, but the map has "
                f"{format_names(list(map_names.values())) or 'only ids'}. Give their ids with --class-names."
            )
        notes.append(f"The map has no class called {unmatched_names}, so those pixels count as errors.")
    first_new_id = max([0, *mapped_ids, *matches.values()]) + 1
    matches |= {source: target for target, source in enumerate(unmatched, first_new_id)}

    entries = [LegendEntry(item.id, map_names.get(item.id), item.color) for item in legend]
    entries += [LegendEntry(matches[class_id], name) for class_id, name in names.items()]
    merged_legend = Legend([*entries, *reference.legend_entries])
    return matches, merged_legend.describe_classes(mapped_ids | set(matches.values())), notes
