"""Pair the masks in a directory or glob with acquisitions, by footprint, date, time and name."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

from rsfeature.errors import RsfeatureError
from rsfeature.io.discovery.acquisitions import Acquisition, format_paths, group_acquisitions
from rsfeature.io.discovery.grouping import group_items
from rsfeature.io.discovery.timestamps import list_path_words
from rsfeature.raster.coverage import MIN_MASK_COVERAGE, compute_coverage
from rsfeature.raster.scene import UnreadableScene

type Pairs = dict[Acquisition, Acquisition]  # the mask of each scene


def pair_masks(
    scenes: Sequence[Acquisition], masks: Sequence[Acquisition], allow_undated_surplus: bool = False
) -> Pairs:
    """Return the mask of each of `scenes`. Raise `RsfeatureError` if a mask or a readable scene is unpaired.

    A mask is paired through a key that no other mask has, so never by elimination. With
    `allow_undated_surplus`, an undated mask may remain, since its scene may be outside --datetime.
    """
    groups = group_acquisitions([*scenes, *masks])
    footprints = {item: index for index, group in enumerate(groups) for item in group}
    pairs: Pairs = {}
    for keys in _list_keys(scenes, masks):
        footprint_keys = {item: (key, footprints.get(item)) for item, key in keys.items()}
        for mask, matches in _match_keys(scenes, masks, footprint_keys, keys):
            for scene, *others in group_items(matches, footprints.get):
                is_aligned = footprints.get(scene) == footprints.get(mask)
                if not others and scene not in pairs and _is_compatible(scene, mask, is_aligned):
                    pairs[scene] = mask
    # The only mask of a footprint applies to all its dates, unless its date or name identifies one of them.
    paired_masks = set(pairs.values())
    for mask, matches in _match_keys(scenes, masks, footprints):
        if not mask.timestamp and mask not in paired_masks:
            pairs |= {scene: mask for scene in matches if scene.timestamp and scene not in pairs}
    _validate_pairs(scenes, masks, pairs, allow_undated_surplus)
    return pairs


def _list_keys(
    scenes: Sequence[Acquisition], masks: Sequence[Acquisition]
) -> Iterator[Mapping[Acquisition, Hashable]]:
    """Yield each kind of key by which `scenes` and `masks` may correspond, for those that have such a key."""
    timestamps = {item: item.timestamp for item in (*scenes, *masks) if item.timestamp}
    yield {item: timestamp.date() for item, timestamp in timestamps.items()}
    yield timestamps
    for words in _list_shared_words(scenes, masks):
        yield {item: (words[item], timestamps[item].date()) for item in words if item in timestamps}
        yield words
    yield dict.fromkeys((*scenes, *masks))


def _list_shared_words(
    scenes: Sequence[Acquisition], masks: Sequence[Acquisition]
) -> Iterator[Mapping[Acquisition, Hashable]]:
    """Yield the words of each path that occur among both `scenes` and `masks`: in order, and then as a set.

    A mask has no key if it has a word that occurs in no scene and only in some masks. Otherwise mask_3 would
    match image_2, if neither had a counterpart.
    """
    words = {item: list_path_words(item.path) for item in (*scenes, *masks)}
    scene_words, mask_words = ({word for item in items for word in words[item]} for items in (scenes, masks))
    foreign_words = mask_words - scene_words - mask_words.intersection(*(words[mask] for mask in masks))
    shared_words = scene_words & mask_words
    for container in tuple, frozenset:
        yield {
            item: container(word for word in item_words if word in shared_words)
            for item, item_words in words.items()
            if foreign_words.isdisjoint(item_words)
        }


def _match_keys(
    scenes: Sequence[Acquisition], masks: Sequence[Acquisition], *key_maps: Mapping[Acquisition, Hashable]
) -> Iterator[tuple[Acquisition, list[Acquisition]]]:
    """For each of `key_maps`, yield the masks whose key is unique, with the scenes that have the same key."""
    for keys in key_maps:
        scene_groups, mask_groups = (
            group_items(filter(keys.__contains__, items), keys.get) for items in (scenes, masks)
        )
        scenes_by_key = {keys[group[0]]: group for group in scene_groups}
        yield from ((mask, scenes_by_key.get(keys[mask], [])) for mask, *others in mask_groups if not others)


def _is_compatible(scene: Acquisition, mask: Acquisition, is_aligned: bool) -> bool:
    """Return whether the dates and the extents of `scene` and `mask` agree, as far as they are known."""
    if scene.timestamp and mask.timestamp and scene.timestamp.date() != mask.timestamp.date():
        return False
    return (
        is_aligned
        or not (scene.grid and mask.grid)
        or compute_coverage(scene.grid, mask.grid) >= MIN_MASK_COVERAGE
    )


def _validate_pairs(
    scenes: Sequence[Acquisition], masks: Sequence[Acquisition], pairs: Pairs, allow_undated_surplus: bool
) -> None:
    paired_masks = set(pairs.values())
    surplus = [mask for mask in masks if mask not in paired_masks]
    surplus = [mask for mask in surplus if mask.timestamp or not allow_undated_surplus]
    for mask in surplus:
        if isinstance(mask.metadata, UnreadableScene):
            raise RsfeatureError(mask.metadata.error)
    unmasked = [
        item for item in scenes if item not in pairs and not isinstance(item.metadata, UnreadableScene)
    ]
    problems = [f"There is no mask for {format_paths(unmasked)}."] if unmasked else []
    problems += [f"There is no scene for the mask {format_paths(surplus)}."] if surplus else []
    if problems:
        is_series = any(len({file.date for file in scene.files}) > 1 for scene in scenes)
        remedy = "Pass --stack" if is_series else "Add or remove files, or pair them in a --scenes list"
        raise RsfeatureError(f"{' '.join(problems)} --mask pairs by footprint, date and name. {remedy}.")
