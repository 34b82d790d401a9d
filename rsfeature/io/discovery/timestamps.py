"""Find the acquisition time of files in their names, their headers and the names of their directories."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from pathlib import PurePosixPath

from rsfeature.io.discovery.candidate_files import CandidateFile
from rsfeature.io.discovery.naming import count_common_prefix
from rsfeature.io.sources.sensors import find_date

_DATE = r"(?<!\d)(?:19|20)\d\d(?:[-_.]?[01]\d[-_.]?[0-3]\d|[0-3]\d\d)"
_TIME = r"[Tt_ -]?([0-2]\d)[-_:.]?([0-5]\d)[-_:.]?([0-5]\d)"
_TIMESTAMP_PATTERN = re.compile(rf"{_DATE}(?:{_TIME}Z?)?(?!\d)")
_NESTED_DATE_PATTERN = re.compile(r"/((?:19|20)\d\d)/(\d\d?)/(\d\d?)$")


def find_timestamp(text: str, day: date | None = None) -> datetime | None:
    """Return the first date in `text`, or else `day`, with the time of day that follows it in `text`."""
    if not (day := find_date(text) or day):
        return None
    with suppress(ValueError):
        if (match := _TIMESTAMP_PATTERN.search(text)) and match[1]:
            return datetime.combine(day, time(int(match[1]), int(match[2]), int(match[3])))
    return datetime.combine(day, time.min)


def remove_timestamps(text: str) -> str:
    """Remove the dates and times from `text`, which leaves the part that the files of a series share."""
    return _TIMESTAMP_PATTERN.sub("", text)


def list_path_words(path: str) -> list[str]:
    """List the lower-case words and numbers of `path`, without its timestamps and its extension."""
    words = re.findall(r"[^\W_]+", remove_timestamps(os.path.splitext(path)[0]).casefold())  # noqa: PTH122
    return [word.lstrip("0") or "0" for word in words]


def find_directory_timestamps(files: Collection[CandidateFile]) -> Mapping[CandidateFile, datetime]:
    """Return the timestamps in the directory names of `files`, such as 2020-06-01 or 2020/6/1.

    A directory that contains all `files` does not count: its date may be that of a download or an export.
    """
    common_depth = count_common_prefix(file.directory.split("/") for file in files)
    timestamps = {file: _find_directory_timestamp(file.directory, common_depth) for file in files}
    return {file: timestamp for file, timestamp in timestamps.items() if timestamp}


def _find_directory_timestamp(directory: str, common_depth: int) -> datetime | None:
    """Search `directory` and then its parents, as long as they have more than `common_depth` components."""
    while directory and directory.count("/") >= common_depth:
        match = _NESTED_DATE_PATTERN.search(directory)
        name = "{}-{:0>2}-{:0>2}".format(*match.groups()) if match else PurePosixPath(directory).name
        if timestamp := find_timestamp(name):
            return timestamp
        directory = directory.rpartition("/")[0]
    return None
