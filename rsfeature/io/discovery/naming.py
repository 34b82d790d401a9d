"""Build scene names that sort naturally, are valid file names, and are unique in a batch."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from rsfeature.storage.archives import ARCHIVE_SUFFIX_PATTERN

WORD_PATTERN = re.compile(r"\d{4}[-_.]\d\d[-_.]\d\d|[^\W_]+")


def build_natural_sort_key(text: str) -> list[tuple[str, int]]:
    """Build a sort key for `text` under which B2 precedes B10, and B8 precedes B8A."""
    return [(word, int(digits or -1)) for word, digits in re.findall(r"(\D*)(\d*)", text.casefold())]


def count_common_prefix(sequences: Iterable[Sequence[str]]) -> int:
    """Return the length of the longest common prefix of `sequences`."""
    return len(list(itertools.takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False))))


def find_common_name(names: Sequence[str]) -> str:
    """Return the longest common prefix of `names` that ends at a word boundary."""
    word_count = count_common_prefix(map(WORD_PATTERN.findall, names))
    return names[0][: list(WORD_PATTERN.finditer(names[0]))[word_count - 1].end()] if word_count else ""


def get_directory_name(directory: str) -> str:
    """Return the last component of `directory` without a .SAFE, .data or archive suffix."""
    return re.sub(
        rf"(?i)(\.SAFE|\.data)?({ARCHIVE_SUFFIX_PATTERN})?$", "", PurePosixPath(directory).name, count=1
    )


def make_names_unique(names: Sequence[str], directories: Sequence[str]) -> list[str]:
    """Sanitise `names` and make them unique, ignoring case.

    Duplicates are prefixed with the components in which their `directories` differ. Any that remain get a
    numeric suffix.
    """
    keys = [_sanitize_name(name).casefold() for name in names]
    paths = [PurePosixPath(directory).parts for directory in directories]
    paths_by_key = defaultdict(list)
    for key, path in zip(keys, paths, strict=True):
        paths_by_key[key].append(path)
    prefix_lengths = {key: count_common_prefix(group) for key, group in paths_by_key.items()}
    prefixes = [path[prefix_lengths[key] :] for key, path in zip(keys, paths, strict=True)]
    names = [_sanitize_name("_".join([*prefix, name])) for prefix, name in zip(prefixes, names, strict=True)]

    reserved_names = {name.casefold() for name in names}
    counters: dict[str, itertools.count[int]] = {}
    for index, name in enumerate(names):
        if name.casefold() in counters:
            candidates = (f"{name}_{suffix}" for suffix in counters[name.casefold()])
            names[index] = next(text for text in candidates if text.casefold() not in reserved_names)
        else:
            counters[name.casefold()] = itertools.count(2)
    return names


def _sanitize_name(name: str) -> str:
    """Convert `name` to a valid, non-hidden file name of at most 160 characters."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", name)[-160:].lstrip(".") or "scene"
