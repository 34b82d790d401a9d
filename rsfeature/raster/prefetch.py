"""Announce reads, so that the tiles of remote files arrive before they are needed.

A block reader with a remote source has a `prefetch` function; for any other, all of this does nothing.
Announce only windows that will be read, in the order of the reads: an unread tile occupies the buffer until
its reader closes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from rasterio.windows import Window

from rsfeature.block import Block

_BATCH_VALUES = 2**25  # about the values that a thread's buffer holds, when they are compressed


class Stage(Enum):
    """Each window is announced twice, because masks can show that its pixels are not needed."""

    MASKS = auto()
    PIXELS = auto()  # may wait for the masks


# A reader is for one thread, and a call may overwrite the block that the previous call returned.
type BlockReader = Callable[[Window], Block]
type PrefetchFunction = Callable[[Window, Stage], None]


@dataclass(frozen=True)
class PrefetchingReader:
    """A `BlockReader` with a remote source."""

    read_block: BlockReader
    prefetch: PrefetchFunction

    def __call__(self, window: Window) -> Block:
        return self.read_block(window)


def get_prefetch_function(reader: BlockReader) -> PrefetchFunction | None:
    """Return the `prefetch` of `reader`. A decorator such as `functools.lru_cache` preserves it."""
    return getattr(reader, "prefetch", None)


def prefetch_windows(reader: BlockReader, windows: Sequence[Window]) -> None:
    """Announce that `reader` will read `windows` next."""
    if prefetch := get_prefetch_function(reader):
        for stage in Stage:
            for window in windows:
                prefetch(window, stage)


def iterate_windows(reader: BlockReader, windows: Iterable[Window], band_count: int) -> Iterator[Window]:
    """Yield any number of `windows`, each of which must be read, and announce the next ones meanwhile."""
    if not (prefetch := get_prefetch_function(reader)):
        yield from windows
        return
    masked_batch, ready_batch = list[Window](), list[Window]()
    for batch in *_split_into_batches(windows, band_count), [], []:
        for window in batch:
            prefetch(window, Stage.MASKS)
        for window in masked_batch:
            prefetch(window, Stage.PIXELS)
        yield from ready_batch
        masked_batch, ready_batch = batch, masked_batch


def _split_into_batches(windows: Iterable[Window], band_count: int) -> Iterator[list[Window]]:
    batch, value_count = [], 0
    for window in windows:
        batch.append(window)
        if (value_count := value_count + window.height * window.width * band_count) >= _BATCH_VALUES:
            yield batch
            batch, value_count = [], 0
    yield batch


def forward_prefetch(
    read_block: BlockReader,
    inner_readers: Iterable[BlockReader],
    list_windows: Callable[[Window], Sequence[Window]] = lambda window: [window],
) -> BlockReader:
    """Give `read_block` a `prefetch`, given that it reads `list_windows(window)` from all `inner_readers`."""
    if not (functions := list(filter(None, map(get_prefetch_function, inner_readers)))):
        return read_block
    announced: dict[Window, Sequence[Window]] = {}

    def prefetch(window: Window, stage: Stage) -> None:
        if window not in announced:
            announced[window] = list_windows(window)
        for inner_window in announced[window]:
            for function in functions:
                function(inner_window, stage)

    def read_announced_block(window: Window) -> Block:
        if window not in announced:  # the inner reads are then at least concurrent
            for stage in Stage:
                prefetch(window, stage)
        del announced[window]
        return read_block(window)

    return PrefetchingReader(read_announced_block, prefetch)
