"""Byte ranges of local files, and a limit on the handles that readers keep open."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from io import FileIO
from typing import Protocol

import numpy as np

from rsfeature.io.sources.direct.layout import ByteRange

MAX_OPEN_FILES = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 512
# A dataset may open two files, and outputs and connections need descriptors too.
_handle_slots = threading.Semaphore(MAX_OPEN_FILES // 4)


class RangeFile(Protocol):
    """A file that one thread reads by byte ranges."""

    def read_ranges(self, ranges: Sequence[ByteRange], out: np.ndarray) -> None:
        """Fill the uint8 array `out` with the concatenated `ranges`, or raise `OSError`."""

    def discard_ranges(self, ranges: Sequence[ByteRange]) -> None:
        """Release `ranges`, if they were prefetched, because they are no longer needed."""


class Handle[Resource](ExitStack):
    """A lazily opened resource. It stays open until `close`, unless too many do; then each use opens it."""

    def __init__(self, open_resource: Callable[[], AbstractContextManager[Resource]]) -> None:
        super().__init__()
        self._open_resource = open_resource
        self._resource: Resource | None = None

    @contextmanager
    def use(self) -> Iterator[Resource]:
        if self._resource is not None:
            yield self._resource
            return
        with ExitStack() as stack:
            resource = stack.enter_context(self._open_resource())
            if _handle_slots.acquire(blocking=False):
                self._resource = resource
                self.callback(_handle_slots.release)
                self.callback(setattr, self, "_resource", None)
                self.push(stack.pop_all())
            yield resource


class LocalFile(Handle[FileIO]):
    """A `RangeFile` on a filesystem."""

    def __init__(self, path: str) -> None:
        super().__init__(lambda: FileIO(path))
        with self.use() as file:
            self.version = _read_version(file)
            self.size = file.seek(0, os.SEEK_END)

    def read_bytes(self, offset: int, size: int) -> bytes:
        with self.use() as file:
            file.seek(offset)
            return file.read(size)

    def read_ranges(self, ranges: Sequence[ByteRange], out: np.ndarray) -> None:
        remainder = out.data
        with self.use() as file:
            for offset, size in merge_ranges(ranges):
                file.seek(offset)
                while size and (read_size := file.readinto(remainder[:size])):  # one call reads up to 2 GB
                    remainder, size = remainder[read_size:], size - read_size
                if size:
                    raise OSError(
                        f"the file is truncated, and lacks {size:,} bytes at offset {file.tell():,}"
                    )
            if _read_version(file) != self.version:
                raise OSError("the file changed while it was being read")

    def discard_ranges(self, ranges: Sequence[ByteRange]) -> None:
        """Nothing is prefetched."""


def _read_version(file: FileIO) -> tuple[int, int]:
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def merge_ranges(ranges: Iterable[ByteRange]) -> list[ByteRange]:
    """Join each of `ranges` to its predecessor if it starts where that ends. Empty ranges are dropped."""
    merged, start, stop = [], 0, 0
    for offset, size in ranges:
        if offset != stop:
            merged.append((start, stop - start))
            start = offset
        stop = offset + size
    return [(offset, size) for offset, size in (*merged, (start, stop - start)) if size]
