"""Members of zip and tar archives, which GDAL reads without extraction."""

import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rsfeature.errors import RsfeatureError

ARCHIVE_SUFFIX_PATTERN = r"\.(?:zip|tar|tar\.gz|tgz)"


def is_archive(path: str) -> bool:
    """Return whether `path` has the suffix of a zip or tar archive."""
    return bool(re.search(f"{ARCHIVE_SUFFIX_PATTERN}$", path, re.IGNORECASE))


def list_archive_members(path: str) -> list[str]:
    """Return the GDAL virtual paths of the files in the archive at `path`."""
    with _open_archive(path) as archive:
        if isinstance(archive, zipfile.ZipFile):
            return [f"/vsizip/{path}/{name}" for name in archive.namelist() if not name.endswith("/")]
        return [f"/vsitar/{path}/{member.name.removeprefix('./')}" for member in archive if member.isfile()]


def get_container_path(path: str) -> str:
    """Return the path of the archive that contains `path`, or `path` if it is not an archive member."""
    match = re.match(rf"/vsi(?:zip|tar)/(.*?{ARCHIVE_SUFFIX_PATTERN})/", path, re.IGNORECASE)
    return match[1] if match else path


def read_text(path: str) -> str | None:
    """Read a local file or archive member as UTF-8. Return None if `path` does not exist."""
    archive_path = get_container_path(path)
    if archive_path == path:
        return Path(path).read_text("utf-8", "replace") if Path(path).is_file() else None
    name = path.partition(f"{archive_path}/")[2]
    with _open_archive(archive_path) as archive:
        if isinstance(archive, zipfile.ZipFile):
            return archive.read(name).decode("utf-8", "replace") if name in archive.namelist() else None
        member = next((member for member in archive if member.name.removeprefix("./") == name), None)
        stream = archive.extractfile(member) if member else None
        return stream.read().decode("utf-8", "replace") if stream else None


@contextmanager
def _open_archive(path: str) -> Iterator[zipfile.ZipFile | tarfile.TarFile]:
    try:
        with zipfile.ZipFile(path) if path.lower().endswith(".zip") else tarfile.open(path) as archive:
            yield archive
    except (OSError, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise RsfeatureError(f"Cannot read the archive {path}: {cause}. Download it again.") from None
