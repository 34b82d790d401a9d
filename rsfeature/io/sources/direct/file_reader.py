"""The read function of a raster file: a direct reader if the file has a layout, and otherwise GDAL."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from rsfeature.errors import RsfeatureError
from rsfeature.io.sources.direct.compressed import GdalTileReader, TiffTileReader
from rsfeature.io.sources.direct.layout import Compression, StorageLayout, read_tiff_layout
from rsfeature.io.sources.direct.local_file import Handle, LocalFile
from rsfeature.io.sources.direct.remote_file import (
    RemoteFile,
    get_request_pool,
    open_gdal_file,
    supports_range_requests,
)
from rsfeature.io.sources.direct.tile_cache import TileCache
from rsfeature.io.sources.direct.uncompressed import UncompressedReader
from rsfeature.io.sources.gdal_access import build_environment, retry_remote, translate_read_errors
from rsfeature.raster.source import ReadFunction, Source

type DatasetOpener = Callable[[], AbstractContextManager[DatasetReader]]

_MAX_PREFETCHED_HEADERS = 256  # GDAL's cache holds a thousand
_MIN_LOCAL_TILE_SIZE = 2**14  # bytes. GDAL's loop over smaller tiles is faster than Python's


@dataclass
class _SharedState:
    """What the readers of one source share within a process."""

    remote_layout: Future[StorageLayout | None] | None = None
    tile_caches: dict[object, TileCache] = field(default_factory=dict)  # by the version of the file


_shared_states, _lock = WeakKeyDictionary[Source, _SharedState](), threading.Lock()


class GdalReader(ExitStack):
    """A `ReadFunction` for the values or the validity masks of a dataset, which opens on first use."""

    def __init__(self, path: str, open_dataset: DatasetOpener, reads_validity_mask: bool = False) -> None:
        super().__init__()
        self._path, self._reads_validity_mask = path, reads_validity_mask
        self._dataset = self.enter_context(Handle(open_dataset))
        self._error: RsfeatureError | None = None

    def __call__(self, bands: Sequence[int], window: Window, out: np.ndarray) -> np.ndarray:
        if self._error:  # a VRT reports an unreadable source only once, and then reads it as empty
            raise self._error
        try:
            with translate_read_errors(self._path):
                return self._read_window(bands, window, out)
        except RsfeatureError as error:
            self._error = error
            raise

    def _read_window(self, bands: Sequence[int], window: Window, out: np.ndarray) -> np.ndarray:
        return self._read_with_gdal(bands, window, out)

    def _read_with_gdal(self, bands: Sequence[int], window: Window, out: np.ndarray) -> np.ndarray:
        with build_environment(self._path), self._dataset.use() as dataset:
            read = dataset.read_masks if self._reads_validity_mask else dataset.read
            retry_remote(self._path, lambda: read([band + 1 for band in bands], window=window, out=out))
        return out

    def prefetch(self, bands: Sequence[int], window: Window) -> None:
        """Do nothing: GDAL fetches as it reads."""


class FileReader(GdalReader):
    """A `ReadFunction` for the values of `source`, the file at `path`. `layout` is given unless it is a TIFF.

    The header of a remote file is requested at once, and awaited on first use.
    """

    def __init__(
        self, source: Source, path: str, open_dataset: DatasetOpener, layout: StorageLayout | None
    ) -> None:
        super().__init__(path, open_dataset)
        self._source, self._layout = source, layout
        self._remote_file = (
            self.enter_context(closing(RemoteFile(path))) if supports_range_requests(path) else None
        )
        with _lock:
            self._state = state = _shared_states.setdefault(source, _SharedState())
            request = state.remote_layout
            if self._remote_file and not layout and (not request or (request.done() and request.exception())):
                state.remote_layout = request = get_request_pool().submit(_read_remote_layout, path)
        self._layout_request = request
        self.callback(vars(self).pop, "_read_window", None)  # it refers to this object and its cached tiles

    def prefetch(self, bands: Sequence[int], window: Window) -> None:
        if self._remote_file:
            with translate_read_errors(self._path):
                if isinstance(read := self._read_window, UncompressedReader | TiffTileReader):
                    for ranges in read.list_ranges(bands, window):
                        self._remote_file.prefetch_ranges(ranges)

    @cached_property
    def _read_window(self) -> ReadFunction:
        file: RemoteFile | LocalFile | None = self._remote_file
        layout, version = self._layout_request.result() if self._layout_request else self._layout, None
        if not file and Path(self._path).is_file():
            file = self.enter_context(local_file := LocalFile(self._path))
            layout, version = layout or _read_local_layout(local_file), local_file.version
        with _lock:
            cache = self._state.tile_caches.setdefault(version, TileCache())
        if not (file and layout):
            return self._create_gdal_reader(cache)
        if layout.shape != self._source.grid.shape:
            raise OSError(f"its rows and columns are {layout.shape}, and not {self._source.grid.shape}")
        if layout.compression == Compression.NONE:
            return UncompressedReader(file, layout)
        return self.enter_context(closing(TiffTileReader(file, layout, cache, self._read_with_gdal)))

    def _create_gdal_reader(self, cache: TileCache) -> ReadFunction:
        with build_environment(self._path), self._dataset.use() as dataset:
            if dataset.driver != "JP2OpenJPEG" or dataset.count > 1:
                return self._read_with_gdal
            geometry = dataset.shape, dataset.block_shapes[0], dataset.dtypes[0]
        return self.enter_context(closing(GdalTileReader(self._read_with_gdal, *geometry, cache)))


def prefetch_headers[Item](items: Collection[Item], get_path: Callable[[Item], str]) -> Iterator[Item]:
    """Yield each of `items` once GDAL has cached its header, if it is remote, while later ones are fetched.

    Opening the files on other threads would cost each thread a connection to PROJ's database.
    """

    def fetch_header(item: Item) -> Item:
        if supports_range_requests(path := get_path(item)):
            with suppress(OSError):  # opening the file reports it
                _read_remote_layout(path)
        return item

    if not any(supports_range_requests(get_path(item)) for item in items):
        return iter(items)
    return get_request_pool().map(fetch_header, items, buffersize=_MAX_PREFETCHED_HEADERS)


def _read_remote_layout(path: str) -> StorageLayout | None:
    with open_gdal_file(path) as file:
        return read_tiff_layout(file.read_bytes, file.size)


def _read_local_layout(file: LocalFile) -> StorageLayout | None:
    layout = read_tiff_layout(file.read_bytes, file.size)
    is_slow = (
        layout and not layout.is_striped and layout.tile_shape[0] * layout.row_size < _MIN_LOCAL_TILE_SIZE
    )
    return None if is_slow else layout
