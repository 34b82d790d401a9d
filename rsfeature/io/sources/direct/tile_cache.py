"""Decoded tiles that a read uses only in part, shared by the threads that read one source.

A coarse band, a halo and a strip that is taller than a block would otherwise be decoded many times.
"""

import threading
import weakref
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

type TileIndex = tuple[int, int, int]  # plane, row and column

KEPT_BYTES = 2**30  # per thread; one tile of each band of 90 Sentinel-2 dates
_KEPT_TILE_COUNT = 4  # per plane; the blocks of a cropped scene straddle tiles
CACHE_BYTES = 96 * 2**20  # holds two rows of tiles of the 20 m bands of Sentinel-2


@dataclass(eq=False)
class CachedTile:
    """A tile, which is decoded by the first thread that needs it."""

    unread_count: int  # the values that no read has used yet
    pixels: np.ndarray | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)
    users: weakref.WeakSet = field(default_factory=weakref.WeakSet)  # prevent eviction while they exist

    def get_pixels(self, decode: Callable[[], np.ndarray]) -> np.ndarray:
        with self.lock:
            if self.pixels is None:
                self.pixels = decode()
            return self.pixels


class _EvictionQueue:
    """The sizes of the tiles of all sources, with the next to evict first."""

    def __init__(self, capacity: int) -> None:
        self.free_size = capacity
        self.sizes: OrderedDict[tuple[weakref.ref[TileCache], TileIndex], int] = OrderedDict()

    def add_tile(self, cache: TileCache, key: TileIndex, size: int) -> None:
        """Add the tile `key` of `cache`, and evict others until the total is within the capacity."""
        self.free_size -= size
        evicted = []
        for (reference, old_key), old_size in self.sizes.items():
            if self.free_size >= 0:
                break
            if (owner := reference()) and owner.tiles[old_key].users:
                continue
            evicted.append((reference, old_key))
            self.free_size += old_size
            if owner:
                del owner.tiles[old_key]
        for item in evicted:
            del self.sizes[item]
        self.sizes[weakref.ref(cache), key] = size


_lock = threading.Lock()
# Large tiles stay only while they are in use, or until another is decoded. They outlast the gap between
# two tasks, because small tiles do not evict them.
_small_tiles, _large_tiles = _EvictionQueue(CACHE_BYTES), _EvictionQueue(0)


class TileCache:
    """The cached tiles of one source. They are freed with this object, if they are not evicted before."""

    def __init__(self) -> None:
        self.tiles: dict[TileIndex, CachedTile] = {}

    def get_tile(
        self, key: TileIndex, size: int, value_count: int, read_count: int, user: object = None
    ) -> CachedTile:
        """Return the tile `key`, of `size` bytes and `value_count` values, and count `read_count` as read.

        A large tile needs a `user`, and is kept for as long as that object exists.
        """
        queue = _small_tiles if user is None else _large_tiles
        with _lock:
            if key not in self.tiles:
                queue.add_tile(self, key, size)
                self.tiles[key] = CachedTile(value_count)
            tile = self.tiles[key]
            tile.unread_count -= read_count
            # A tile that has been read exactly once is finished, so it is evicted first.
            queue.sizes.move_to_end((weakref.ref(self), key), last=tile.unread_count != 0)
            if user is not None:
                tile.users.add(user)
            return tile


_thread_state = threading.local()


class KeptTiles:
    """The last unfinished tiles of one reader whose windows are smaller than a tile.

    A time series has such blocks, and so many files that the shared cache cannot hold a tile of each.
    """

    def __init__(self) -> None:
        self._planes: defaultdict[int, dict[TileIndex, np.ndarray]] = defaultdict(dict)
        self._usage: Counter[str] = vars(_thread_state).setdefault("usage", Counter())

    def get_pixels(self, index: TileIndex) -> np.ndarray | None:
        return self._planes[index[0]].get(index)

    def add_tile(self, index: TileIndex, pixels: np.ndarray) -> None:
        """Keep `pixels` as the most recent tile of its plane, unless the thread keeps `KEPT_BYTES`."""
        self.remove_tile(index)
        if len(tiles := self._planes[index[0]]) == _KEPT_TILE_COUNT:
            self.remove_tile(next(iter(tiles)))
        if self._usage["bytes"] + pixels.nbytes <= KEPT_BYTES:
            tiles[index] = pixels
            self._usage["bytes"] += pixels.nbytes

    def remove_tile(self, index: TileIndex) -> None:
        if (pixels := self._planes[index[0]].pop(index, None)) is not None:
            self._usage["bytes"] -= pixels.nbytes

    def close(self) -> None:
        for index in [index for tiles in self._planes.values() for index in tiles]:
            self.remove_tile(index)
