"""The URL of an object in a bucket, with the methods of `Path` that outputs need."""

import contextlib
import io
import itertools
import mimetypes
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Self

lazy import obstore

from rsfeature.errors import RsfeatureError
from rsfeature.storage.object_stores import open_store

type OutputPath = Path | ObjectUrl

_CHUNK_BYTES = 8 * 2**20  # of a multipart upload, which has at most 10,000 parts
_MAX_ATTEMPTS = 3


def is_object_url(location: str) -> bool:
    """Return whether `location` starts with s3://, gs:// or az://."""
    return bool(re.match("(?i)(s3|gs|az)://", location))


class ObjectUrl(str):
    """A string such as s3://bucket/key. A prefix of keys stands for a directory.

    Reading a missing object raises `FileNotFoundError`, and any other failure `RsfeatureError`.
    """

    __slots__ = ()

    def __new__(cls, url: str) -> Self:
        scheme, _, address = url.partition("://")
        if "?" in address or not re.match(r"[\w.-]+(/|$)", address):
            raise RsfeatureError(
                f"{url} must have the form {scheme}://BUCKET/KEY, with no password or "
                "query. Set the credentials in the environment."
            )
        return super().__new__(cls, f"{scheme.lower()}://{PurePosixPath(address)}")

    @property
    def key(self) -> str:
        return self.partition("://")[2].partition("/")[2]

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def stem(self) -> str:
        return PurePosixPath(self.key).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> ObjectUrl:
        return ObjectUrl(self.rpartition("/")[0]) if self.key else self

    def __truediv__(self, name: str) -> ObjectUrl:
        return ObjectUrl(f"{self}/{name}")

    def with_name(self, name: str) -> ObjectUrl:
        return self.parent / name

    def with_stem(self, stem: str) -> ObjectUrl:
        return self.with_name(stem + self.suffix)

    def absolute(self) -> Self:
        return self

    def exists(self) -> bool:
        """Return whether an object has this key."""
        with contextlib.suppress(FileNotFoundError):
            return bool(self.key and self.read_metadata())
        return False

    is_file = exists

    def read_metadata(self) -> Any:
        """Return the object's "size" and "e_tag", by key."""
        return self._send_request("read", lambda store: store.head(self.key))

    def read_bytes(self, start: int = 0, stop: int | None = None) -> bytes:
        options = {} if stop is None else {"range": (start, stop)}
        return self._send_request("read", lambda store: bytes(store.get(self.key, options=options).bytes()))

    def open(self, mode: Literal["rb"], buffering: int = 2**16) -> io.BufferedReader:
        """Open the object for reading, in requests of at least `buffering` bytes."""
        return io.BufferedReader(_RangeReader(self), buffering)

    def write_bytes(self, content: bytes) -> None:
        self.upload_content(content)

    def upload_content(self, content: bytes | Path) -> None:
        """Store `content`, or the file that it names. The object appears only once it is complete."""
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        options = {
            "attributes": {"Content-Type": mimetypes.guess_file_type(self.name)[0] or "binary/octet-stream"},
            "chunk_size": max(_CHUNK_BYTES, size // 9999),
            "max_concurrency": 4,
        }
        self._send_request("write", lambda store: store.put(self.key, content, **options))

    def unlink(self, missing_ok: Literal[True]) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._send_request("delete", lambda store: store.delete(self.key))

    def iterdir(self, recursive: bool = False) -> list[ObjectUrl]:
        """List the objects and prefixes directly below this prefix or, if `recursive`, all its objects."""

        def list_keys(store: Any) -> list[str]:
            if recursive:
                return [item["path"] for item in store.list(self.key or None).collect()]
            listing = store.list_with_delimiter(self.key or None)
            return [*listing["common_prefixes"], *(item["path"] for item in listing["objects"])]

        # Another program's key with "?" has no URL, since that would start a query.
        keys = (key for key in self._send_request("list", list_keys) if key != self.key and "?" not in key)
        return [self / key.removeprefix(self.key) for key in keys]

    def _send_request[Result](self, verb: str, send: Callable[[Any], Result]) -> Result:
        """Return `send(store)`, which must be idempotent. obstore itself retries only some failures."""
        scheme, _, bucket = self.split("/")[:3]
        for attempt in itertools.count(1):
            try:
                return send(open_store(scheme.rstrip(":"), bucket))
            except RsfeatureError:
                raise
            except (obstore.exceptions.BaseError, OSError, ValueError) as error:
                if isinstance(error, FileNotFoundError) and verb in ("read", "delete"):
                    raise FileNotFoundError(None, "No such object") from None
                if attempt == _MAX_ATTEMPTS or not isinstance(error, obstore.exceptions.GenericError):
                    # The original error is not chained, because it may contain credentials.
                    raise RsfeatureError(self._describe_error(verb, error)) from None
        raise AssertionError

    def _describe_error(self, verb: str, error: Exception) -> str:
        """Describe `error` without the body of the response, in which a store may echo the access key."""
        location = self.parent if self.name.startswith(".") else self  # a lock or a temporary file
        if isinstance(error, FileNotFoundError):
            return f"Cannot {verb} {location}: the bucket does not exist. Create it, or check its name."
        text = str(error)
        status, code = re.search(r"status code: (\d+[\w ]*)", text), re.search(r"<Code>(\w+)</Code>", text)
        cause = status[1] if status else text.partition("\n")[0].rpartition(" - ")[2]
        details = f"{cause} ({code[1]})" if code else cause
        remedy = f"Check the endpoint, and that the credentials may {verb} there."
        return f"Cannot {verb} {location}: {details}. {remedy}"


class _RangeReader(io.RawIOBase):
    """Reads an object with one request for each call of `readinto`."""

    def __init__(self, url: ObjectUrl) -> None:
        self.url, self.size, self.offset = url, url.read_metadata()["size"], 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.offset = offset + (0, self.offset, self.size)[whence]
        return self.offset

    def readinto(self, buffer: Any) -> int:
        stop = min(self.offset + len(buffer), self.size)
        content = self.url.read_bytes(self.offset, stop) if self.offset < stop else b""
        buffer[: len(content)] = content
        self.offset += len(content)
        return len(content)
