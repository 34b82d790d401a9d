"""Expand local paths and glob patterns."""

import glob
from pathlib import Path

from rsfeature.errors import RsfeatureError
from rsfeature.storage.urls import make_absolute


def expand_location(location: str) -> list[Path]:
    """Return the absolute path of `location` if it exists, or else its sorted matches as a glob pattern."""
    path = make_absolute(location)
    matches = [path] if Path(path).exists() else sorted(glob.glob(path, recursive=True))  # noqa: PTH207
    if not matches:
        raise RsfeatureError(f"{location} does not exist. Check the path.")
    return list(map(Path, matches))
