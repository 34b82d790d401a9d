"""Read a stack of acquisitions as its values on a calendar, with memory that does not grow with the dates."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import date

import numpy as np
from rasterio.windows import Window

from rsfeature.bands import Band
from rsfeature.block import Block
from rsfeature.calendars import MIN_LONG_SERIES
from rsfeature.kernels.temporal import SPIKE_NEIGHBOURS, Acquisitions, allocate_scratch, resample_series
from rsfeature.raster.derived import DerivedScene
from rsfeature.raster.fill import DataRange
from rsfeature.raster.prefetch import forward_prefetch
from rsfeature.raster.reader import BlockReader, SourceBandReader
from rsfeature.raster.scene import Scene

BATCH_BYTES = 2**27  # of stored values that are held at once
_BLUE_WAVELENGTHS = 450, 520  # nanometres


@dataclass(frozen=True, eq=False)
class Series:
    """The acquisitions of one sensor type, and the steps of the calendar that they fill."""

    start: int  # the index of its first band in the resampled scene, whose bands run step by step
    bands: tuple[Band, ...]  # of one step
    steps: np.ndarray  # (step,) float32 days
    days: np.ndarray  # (acquisition,) float32, on the same axis
    weights: np.ndarray  # (step, acquisition) float32
    scenes: list[Scene]  # of each acquisition, with its `date`
    band_indices: list[dict[int, int]]  # for each acquisition, the index in its scene of each of `bands`

    @property
    def min_clear_count(self) -> int:
        """The clear observations that a pixel needs."""
        return min(len(self.steps), 2 if len(self.steps) < MIN_LONG_SERIES else 3)

    def select_cloud_bands(self, positions: Sequence[int]) -> np.ndarray:
        """Return which of the `bands` at `positions` must all rise for an observation to count as cloud."""
        bands = [self.bands[position] for position in positions]
        is_blue = np.array(
            [_BLUE_WAVELENGTHS[0] < (band.wavelength or 0) < _BLUE_WAVELENGTHS[1] for band in bands]
        )
        is_cloud_band = is_blue if is_blue.any() else np.full(len(bands), len(bands) > 2)
        return is_cloud_band & (len(self.steps) >= MIN_LONG_SERIES)


@dataclass(frozen=True, kw_only=True, eq=False)
class ResampledScene(DerivedScene):
    """A time series on a calendar. A pixel with too few clear observations is masked."""

    series: tuple[Series, ...] = field(repr=False)

    def read_clear_pixels(self, window: Window) -> Iterator[tuple[date, np.ndarray]]:
        """Yield the date of each acquisition, and which (y, x) pixels of `window` are valid in it."""
        for series in self.series:
            for scene, mapping in zip(series.scenes, series.band_indices, strict=True):
                with scene.open([mapping[min(mapping)]]) as read_block:
                    yield scene.date or date.min, ~read_block(window).find_missing_values()[0]

    def explain_nodata(self) -> str:
        counts = (
            f"{series.min_clear_count} clear observations among {len(series.days)}" for series in self.series
        )
        return (
            f"these pixels have fewer than {' or '.join(counts)} acquisitions. Add dates, or check the masks."
        )

    @contextmanager
    def open(
        self, band_indices: Sequence[int], band_reader: SourceBandReader | None = None
    ) -> Iterator[BlockReader]:
        indices = np.array([self.source_bands[index].index for index in band_indices])
        with ExitStack() as stack:
            band_reader = band_reader or stack.enter_context(SourceBandReader(self.source_grid))
            readers, planes, plane_count = [], np.empty_like(indices), 0
            for series in self.series:
                steps, positions = np.divmod(indices - series.start, len(series.bands))
                if (is_member := (steps >= 0) & (steps < len(series.steps))).any():
                    positions, columns = np.unique(positions[is_member], return_inverse=True)
                    planes[is_member] = plane_count + steps[is_member] * len(positions) + columns
                    plane_count += len(series.steps) * len(positions)
                    readers.append(
                        _SeriesReader(series, positions.tolist(), self.data_range, band_reader, stack)
                    )

            def read_block(window: Window) -> Block:
                shape = int(window.height), int(window.width)
                values = band_reader.get_buffer("resampled", (plane_count, *shape), np.dtype(np.float32))
                masked, reliability, start = np.zeros(shape, bool), np.ones(shape, np.float32), 0
                for reader in readers:
                    series, start = reader.series, start + reader.plane_count
                    clear_counts, filled = reader.resample(window, values[start - reader.plane_count : start])
                    masked |= clear_counts < series.min_clear_count
                    # The longer a series, the better its neighbours replace a missing step.
                    exponent = min(max(len(series.steps) // MIN_LONG_SERIES, 1), 3)
                    reliability *= 1 - (1 - filled) ** exponent
                pixels = values if np.array_equal(planes, range(plane_count)) else values[planes]
                ones = np.ones(len(pixels))
                return Block(pixels, ones * np.nan, ones, ones * 0, masked, reliability)

            yield forward_prefetch(read_block, (item for reader in readers for item in reader.date_readers))


def find_resampled_scene(scene: Scene) -> ResampledScene | None:
    """Return the time series that `scene` is, or derives from."""
    while isinstance(scene, DerivedScene) and not isinstance(scene, ResampledScene):
        scene = scene.base
    return scene if isinstance(scene, ResampledScene) else None


class _SeriesReader:
    """Streams the bands at `positions` of each acquisition of `series` through the kernel, in batches."""

    def __init__(
        self,
        series: Series,
        positions: list[int],
        data_range: DataRange | None,
        buffers: SourceBandReader,
        stack: ExitStack,
    ) -> None:
        self.series, self._buffers, self.date_readers, dtypes = series, buffers, [], set()
        for scene, mapping in zip(series.scenes, series.band_indices, strict=True):
            indices = [mapping[position] for position in positions]
            self.date_readers.append(
                stack.enter_context(scene.with_data_range(data_range).open(indices, buffers))
            )
            dtypes.add(scene.get_block_dtype(indices))
        self.plane_count = len(series.steps) * len(positions)
        self._cloud_bands = series.select_cloud_bands(positions)
        self._dtype = np.result_type(*dtypes)
        has_weight = series.weights > 0
        starts = has_weight.argmax(axis=1)
        self._ranges = np.column_stack([starts, starts + has_weight.sum(axis=1)])
        shape = len(series.days), len(positions)
        self._nodata = np.empty(shape, np.promote_types(self._dtype, np.float32))
        self._scale, self._offset = np.empty((2, *shape), np.float32)

    def resample(self, window: Window, output: np.ndarray) -> np.ndarray:
        """Fill the (step × band, y, x) `output`. Return the kernel's (2, y, x) `support`."""
        series, get_buffer = self.series, self._buffers.get_buffer
        (date_count, band_count), size = self._nodata.shape, math.prod(output.shape[1:])
        capacity = min(
            max(BATCH_BYTES // (band_count * size * self._dtype.itemsize), 3 * SPIKE_NEIGHBOURS), date_count
        )
        pixels = get_buffer("batch", (capacity, band_count, size), self._dtype)
        masked = get_buffer("batch masks", (capacity, size), np.dtype(np.uint8))
        totals = get_buffer(
            "totals", (len(series.steps), 2, size * (capacity < date_count)), np.dtype(np.float32)
        )
        values, support = output.reshape(-1, band_count, size), np.empty((2, size), np.float32)
        scratch = allocate_scratch(capacity, len(series.steps))
        start = added = loaded = 0  # the first date in the buffer, and the dates already added and read
        while added < date_count:
            for index in range(loaded, loaded := min(start + capacity, date_count)):
                self._load_date(index, window, pixels[index - start], masked[index - start])
            stop = loaded if loaded == date_count else loaded - SPIKE_NEIGHBOURS
            nodata, scale, offset, days = (
                array[start:loaded] for array in (self._nodata, self._scale, self._offset, series.days)
            )
            weights, ranges = series.weights[:, start:loaded].copy(), self._ranges.clip(added, stop) - start
            batch = Acquisitions(pixels, masked, nodata, scale, offset, days, weights, ranges)
            new_dates, phase = (added - start, stop - start), (added == 0, stop == date_count)
            resample_series(
                batch, new_dates, phase, series.steps, self._cloud_bands, scratch, totals, values, support
            )
            if (added := stop) < date_count:  # keep the neighbours on both sides of the next date
                for buffer in pixels, masked:
                    buffer[: 2 * SPIKE_NEIGHBOURS] = buffer[-2 * SPIKE_NEIGHBOURS :]
                start = added - SPIKE_NEIGHBOURS
        return support.reshape(2, *output.shape[1:])

    def _load_date(self, index: int, window: Window, pixels: np.ndarray, masked: np.ndarray) -> None:
        block = self.date_readers[index](window)
        masked[:] = False if block.masked is None else block.masked.ravel()
        if not masked.all():
            pixels.reshape(block.pixels.shape)[...] = block.pixels
        with np.errstate(over="ignore"):  # a nodata value that the dtype cannot hold matches no pixel
            self._nodata[index], self._scale[index], self._offset[index] = (
                block.nodata,
                block.scale,
                block.offset,
            )
