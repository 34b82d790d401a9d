"""Byte ranges of remote files, fetched ahead of their use by a shared pool of threads.

The requests are GDAL's, so that credentials, endpoints, redirects and proxies work as for any other read.
rasterio does not wrap GDAL's file functions, so they are called through ctypes.
"""

import ctypes
import functools
import itertools
import os
import re
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p

import numpy as np
import rasterio._io

from rsfeature.io.sources.direct.layout import ByteRange
from rsfeature.io.sources.direct.local_file import MAX_OPEN_FILES, merge_ranges
from rsfeature.io.sources.gdal_access import build_environment, retry_remote
from rsfeature.storage.gdal_scope import enter_gdal_scope
from rsfeature.storage.urls import to_gdal_path

# A thread starts its requests in batches, so that adjacent ranges merge. It keeps two or three batches ahead
# of its reads, which covers 100 ms of decoding, and never holds more than four.
BATCH_SIZE = 12 * 2**20
_MAX_REQUEST_SIZE = 2**21  # a larger request would wait on the bandwidth of one connection
_MAX_GAP_SIZE = 1024  # a COG has a few bytes between its tiles
_HEADER_SIZE = 2**14  # GDAL's first request
_SIGNATURES = {
    "VSIFOpenExL": (c_void_p, c_char_p, c_char_p, c_int),
    "VSIFSeekL": (c_int, c_void_p, c_uint64, c_int),
    "VSIFTellL": (c_uint64, c_void_p),
    "VSIFReadL": (c_size_t, c_void_p, c_size_t, c_size_t, c_void_p),
    "VSIFReadMultiRangeL": (c_int, c_int, POINTER(c_void_p), POINTER(c_uint64), POINTER(c_size_t), c_void_p),
    "VSIFCloseL": (c_int, c_void_p),
    "VSIGetLastErrorMsg": (c_char_p,),
    "VSIErrorReset": (None,),
}

type _RangeKey = tuple[RemoteFile, int, int]


def supports_range_requests(path: str) -> bool:
    """Return whether `path` is a whole remote file, and not a member of an archive or a subdataset."""
    # Windows finds no function of GDAL through rasterio's module.
    return os.name == "posix" and bool(
        re.match(r"/vsi(curl|s3|gs|az|adls|oss|swift)[/?]", to_gdal_path(path))
    )


@functools.cache
def _load_gdal() -> ctypes.CDLL:
    """Return the GDAL library that rasterio has loaded."""
    library = ctypes.CDLL(rasterio._io.__file__)
    for name, (result_type, *argument_types) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result_type, argument_types
    return library


@functools.cache
def get_request_pool() -> ThreadPoolExecutor:
    """Return the threads that wait for responses. They outlive a read, because each keeps its connection."""
    thread_count = min(32 * (os.process_cpu_count() or 1), 256, MAX_OPEN_FILES // 8)
    return ThreadPoolExecutor(thread_count, "rsfeature-request")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=get_request_pool.cache_clear)


class GdalFile:
    """An open file of GDAL's virtual filesystem. Each method raises `OSError` if its request fails."""

    def __init__(self, path: str, handle: int) -> None:
        self._path, self._handle = path, handle

    @functools.cached_property
    def size(self) -> int:
        _load_gdal().VSIFSeekL(self._handle, 0, os.SEEK_END)
        return _load_gdal().VSIFTellL(self._handle)

    def read_bytes(self, offset: int, size: int) -> bytes:
        """Read with retries, through GDAL's cache, which holds the headers that it has read."""
        if offset + size > self.size:
            raise OSError(f"the file is truncated: it has {self.size:,} of {offset + size:,} bytes")
        return retry_remote(self._path, lambda: self._read_once(offset, size))

    def _read_once(self, offset: int, size: int) -> bytes:
        gdal, buffer = _load_gdal(), ctypes.create_string_buffer(size)
        gdal.VSIFSeekL(self._handle, offset, os.SEEK_SET)
        if gdal.VSIFReadL(buffer, 1, size, self._handle) != size:
            raise OSError(f"the request for {size:,} bytes at offset {offset:,} failed")
        return buffer.raw

    def fetch_range(self, offset: int, size: int) -> np.ndarray:
        """Read with one request that bypasses GDAL's cache. GDAL does not retry it, so `read_bytes` does."""
        buffer, half = np.empty(size, np.uint8), size // 2
        # GDAL joins the halves into one request, whereas it would pass a single range to its cache.
        addresses = (c_void_p * 2)(buffer.ctypes.data, buffer.ctypes.data + half)
        offsets, sizes = (c_uint64 * 2)(offset, offset + half), (c_size_t * 2)(half, size - half)
        is_cached = offset + size <= _HEADER_SIZE
        if (
            not is_cached
            and _load_gdal().VSIFReadMultiRangeL(2, addresses, offsets, sizes, self._handle) == 0
        ):
            return buffer
        return np.frombuffer(self.read_bytes(offset, size), np.uint8)

    def validate_header(self) -> None:
        """Raise if GDAL has cached a truncated header, from which it reads a TIFF without its last tags."""
        self._read_once(0, min(self.size, _HEADER_SIZE))


@contextmanager
def open_gdal_file(path: str) -> Iterator[GdalFile]:
    """Open the remote file at `path`, or raise `OSError`."""
    gdal = _load_gdal()
    with enter_gdal_scope(), build_environment(path):
        gdal.VSIErrorReset()
        if not (handle := gdal.VSIFOpenExL(to_gdal_path(path).encode(), b"rb", True)):
            raise OSError(gdal.VSIGetLastErrorMsg().decode(errors="replace") or "it is absent or unreachable")
        try:
            yield GdalFile(path, handle)
        finally:
            gdal.VSIFCloseL(handle)


class _Request:
    """A request for bytes of `path`. It is not sent if nothing refers to it any more when its turn comes."""

    def __init__(self, path: str, start: int, stop: int) -> None:
        def fetch_if_needed() -> np.ndarray:
            if reference() is None:
                raise CancelledError
            with open_gdal_file(path) as file:
                return file.fetch_range(start, stop - start)

        reference = weakref.ref(self)
        self._start, self.future = start, get_request_pool().submit(fetch_if_needed)

    def wait_for_range(self, offset: int, size: int) -> np.ndarray:
        return self.future.result()[offset - self._start :][:size]


# By path, offset and size. The tasks of two threads need the same tile where their blocks meet within it.
_unread_requests = weakref.WeakValueDictionary[tuple[str, int, int], _Request]()


class _FetchQueue:
    """The ranges that one thread will read from any of its files, in that order."""

    def __init__(self) -> None:
        self.waiting: OrderedDict[_RangeKey, None] = OrderedDict()
        self.started: dict[_RangeKey, _Request] = {}
        self.started_size = 0

    def add_ranges(self, keys: Sequence[_RangeKey]) -> None:
        self.waiting.update((key, None) for key in keys if key not in self.started)

    def take_range(self, key: _RangeKey) -> np.ndarray:
        """Wait for the bytes of `key`, which has been added, and start more requests if there is room."""
        if key not in self.started:
            has_room = self.started_size < 3 * BATCH_SIZE
            self._start_batch(itertools.dropwhile(key.__ne__, self.waiting) if has_room else iter([key]))
        request = self.started[key]
        self.discard_ranges([key])
        while self.waiting and self.started_size < 2 * BATCH_SIZE:
            self._start_batch(iter(self.waiting))
        return request.wait_for_range(*key[1:])

    def discard_ranges(self, keys: Sequence[_RangeKey]) -> None:
        for key in keys:
            self.waiting.pop(key, None)
            if self.started.pop(key, None):
                self.started_size -= key[2]

    def _start_batch(self, waiting_keys: Iterator[_RangeKey]) -> None:
        """Request the first `BATCH_SIZE` bytes of `waiting_keys`, with adjacent ranges merged."""
        ranks: dict[_RangeKey, int] = {}
        stop_size = self.started_size + BATCH_SIZE
        while self.started_size < stop_size and (key := next(waiting_keys, None)):
            ranks[key] = len(ranks)
            self.started_size += key[2]
        for key in ranks:
            del self.waiting[key]
            if shared_request := _unread_requests.get((key[0].path, *key[1:])):
                self.started[key] = shared_request
        groups = _group_adjacent_ranges([key for key in ranks if key not in self.started])
        for group in sorted(groups, key=lambda group: ranks[group[0]]):
            (file, start, _), stop = group[0], max(offset + size for _, offset, size in group)
            request = _Request(file.path, start, stop)
            for key in group:
                self.started[key] = _unread_requests[file.path, *key[1:]] = request


def _group_adjacent_ranges(keys: list[_RangeKey]) -> list[list[_RangeKey]]:
    """Group `keys` into requests, each for nearly consecutive bytes of one file."""
    groups: list[list[_RangeKey]] = []
    for key in sorted(keys, key=lambda key: (id(key[0]), key[1])):
        file, offset, size = key
        if groups:
            (last_file, start, _), (_, last_offset, last_size) = groups[-1][0], groups[-1][-1]
            is_adjacent = file is last_file and offset <= last_offset + last_size + _MAX_GAP_SIZE
            if is_adjacent and offset + size - start <= _MAX_REQUEST_SIZE:
                groups[-1].append(key)
                continue
        groups.append([key])
    return groups


_thread_state = threading.local()


class RemoteFile:
    """A `RangeFile` at a URL. All the files of one thread share its queue, and the bound on its buffer."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._queue: _FetchQueue = vars(_thread_state).setdefault("queue", _FetchQueue())

    def prefetch_ranges(self, ranges: Sequence[ByteRange]) -> None:
        """Announce a later `read_ranges(ranges)`. Requests start with the thread's next read."""
        self._queue.add_ranges(self._build_keys(ranges))

    def read_ranges(self, ranges: Sequence[ByteRange], out: np.ndarray) -> None:
        start = 0
        for key in (keys := self._build_keys(ranges)):
            self._queue.add_ranges([key] if start else keys)
            out[start : start + key[2]] = self._queue.take_range(key)
            start += key[2]

    def discard_ranges(self, ranges: Sequence[ByteRange]) -> None:
        self._queue.discard_ranges(self._build_keys(ranges))

    def close(self) -> None:
        """Discard the unread ranges, which cancels the requests that have not been sent."""
        queue = self._queue
        queue.discard_ranges([key for key in (*queue.waiting, *queue.started) if key[0] is self])

    def _build_keys(self, ranges: Sequence[ByteRange]) -> list[_RangeKey]:
        """Merge consecutive `ranges`, and split any that is too large for one request."""
        return [
            (self, start, min(_MAX_REQUEST_SIZE, offset + size - start))
            for offset, size in merge_ranges(ranges)
            for start in range(offset, offset + size, _MAX_REQUEST_SIZE)
        ]
