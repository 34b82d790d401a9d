"""Read small input files, such as models and tables, from a path or a URL."""

import contextlib
import errno
import fnmatch
import math
import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from rsfeature.errors import RsfeatureError, redact_credentials
from rsfeature.options import Location
from rsfeature.storage.http_files import download_url
from rsfeature.storage.object_url import ObjectUrl, is_object_url
from rsfeature.storage.urls import make_absolute

_MAX_CONCURRENT_REQUESTS = 64
_URL_PREFIXES = {"/vsicurl/": "", "/vsis3/": "s3://", "/vsigs/": "gs://", "/vsiaz/": "az://"}
# The other files of a multi-file vector format.
_COMPANION_SUFFIXES = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".gml": (".xsd",),
}


def parse_url(location: Location) -> str | None:
    """Return the web or bucket URL that `location` names, also as a GDAL virtual path, or else None."""
    url = os.fspath(location)
    for prefix, scheme in _URL_PREFIXES.items():
        if url.startswith(prefix):
            url = scheme + url.removeprefix(prefix)
    return ObjectUrl(url) if is_object_url(url) else url if re.match("(?i)https?://", url) else None


def map_concurrently[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], is_enabled: bool = True
) -> list[Result]:
    """Return `function(item)` for all `items`; if `is_enabled`, on threads, to overlap their latency."""
    items = list(items)
    if len(items) < 2 or not is_enabled:
        return list(map(function, items))
    with ThreadPoolExecutor(_MAX_CONCURRENT_REQUESTS) as pool:
        return list(pool.map(function, items))


def read_file(location: Location, max_size: float = math.inf) -> bytes:
    """Return the content at a path or URL. Raise `OSError` on a failure, or above `max_size` bytes."""
    url = parse_url(location)
    if url and not isinstance(url, ObjectUrl):
        content = download_url(url, max_size)
        _validate_size(len(content), max_size)
        return content
    path = ObjectUrl(url) if url else Path(os.path.expanduser(location))  # noqa: PTH111 - Path.expanduser raises for an unknown ~name
    if max_size < math.inf:
        _validate_size(
            path.stat().st_size if isinstance(path, Path) else path.read_metadata()["size"], max_size
        )
    return path.read_bytes()


def _validate_size(size: int, max_size: float) -> None:
    if size > max_size:
        raise OSError(errno.EFBIG, f"it exceeds the limit of {max_size:,} bytes")


def has_file(location: str) -> bool:
    """Return whether there is a file at a path or URL."""
    url = parse_url(location)
    if isinstance(url, ObjectUrl):
        return url.is_file()
    if not url:
        return Path(location).is_file()
    try:
        download_url(url, max_size=0)
    except FileNotFoundError:
        return False
    except OSError as error:
        raise _build_read_error(location, error) from None
    return True


def _build_read_error(location: Location, error: OSError) -> RsfeatureError:
    return RsfeatureError(f"Cannot read {location}: {error.strerror}. Check the URL and its credentials.")


def get_file_name(location: Location) -> str:
    """Return the last component of a path or URL, without the query."""
    url = parse_url(location)
    is_web_url = url and not isinstance(url, ObjectUrl)
    return PurePosixPath(unquote(urlsplit(url or "").path) if is_web_url else location).name


def resolve_sibling(base: Location, location: str) -> str:
    """Resolve `location` against the directory of the file `base`. A URL passes on its credentials."""
    url = parse_url(base)
    if not url or re.match(r"/|~|\w+:", location):
        return make_absolute(location, None if url else Path(base).expanduser().absolute().parent)
    if isinstance(url, ObjectUrl):
        scheme, _, directory = url.parent.partition("://")
        return f"{scheme}://{posixpath.normpath(f'{directory}/{location}')}"
    parts, (path, _, query) = urlsplit(url), location.partition("?")
    path = posixpath.normpath(posixpath.join(posixpath.dirname(parts.path), quote(path, "/%")))
    return parts._replace(path=path, query=query or parts.query).geturl()


def list_remote_files(location: str, recursive: bool = False) -> list[str]:
    """Expand a bucket's prefix, or a glob pattern in the last component of a key. Other URLs are files."""
    url = parse_url(location)
    if not isinstance(url, ObjectUrl) or url.exists():
        return [location]
    is_pattern = re.search(r"[*\[]", url.name)
    directory, pattern = (url.parent, url.name) if is_pattern else (url, "[!.]*")
    if matches := sorted(
        str(item) for item in directory.iterdir(recursive) if fnmatch.fnmatchcase(item.name, pattern)
    ):
        return matches
    raise RsfeatureError(f"{url} does not exist. Check the URL.")


@contextlib.contextmanager
def open_local_copy(location: Location) -> Iterator[str]:
    """Yield `location` if it is no URL, or else a temporary copy, with the other files of its format."""
    if not parse_url(location):
        yield os.path.expanduser(location)  # noqa: PTH111
        return
    with tempfile.TemporaryDirectory(prefix="rsfeature-") as directory:
        path = Path(directory, get_file_name(location) or "download")
        change_case = str.upper if path.suffix.isupper() else str.lower
        try:
            path.write_bytes(read_file(location))
            for suffix in _COMPANION_SUFFIXES.get(path.suffix.lower(), ()):
                companion = path.with_suffix(change_case(suffix))
                with contextlib.suppress(FileNotFoundError):
                    companion.write_bytes(read_file(resolve_sibling(location, companion.name)))
        except OSError as error:
            raise _build_read_error(location, error) from None
        try:
            yield str(path)
        except RsfeatureError as error:
            error.args = (error.message.replace(str(path), redact_credentials(str(location))),)
            raise
