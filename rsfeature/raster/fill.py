"""Detect undeclared fill: pixels that hold one value, far from the data, in every band of a date.

The test needs only the pixel and the range of the training data, so blocks, chunks and crops all agree.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rsfeature.raster.source import SourceBand

# Values that writers use as fill. Any magnitude of at least `_MIN_HUGE_VALUE` is one too.
_CONVENTIONAL_VALUES = -32768, -32767, -9999, -999, -1, 0, 255, 9999, 32767, 65535
_MIN_HUGE_VALUE = 1e20
_MARGIN = 0.25  # the share of a range's width by which a value must exceed it
# The bands that must be equal before a value that is not conventional counts. Grey is common in 8-bit data.
_MIN_BAND_COUNT, _MIN_8_BIT_BAND_COUNT = 2, 5


@dataclass(frozen=True)
class DataRange:
    """The intervals of measurements outside which a value is far from the data."""

    typical: tuple[float, float]  # that of the median band, which applies to conventional fill values
    overall: tuple[float, float]  # that of all bands, which applies to any value

    @classmethod
    def from_limits(cls, lows: np.ndarray, highs: np.ndarray) -> Self:
        """Build the intervals from a low and a high quantile of each band."""
        typical = _add_margins(float(np.median(lows)), float(np.median(highs)))
        is_grey = not (np.ptp(lows) or np.ptp(highs))  # then the data too hold one value in every band
        return cls(typical, (-math.inf, math.inf) if is_grey else _add_margins(lows.min(), highs.max()))

    def restrict_to_conventional_values(self) -> Self:
        """Return the range with which only conventional values are fill."""
        return replace(self, overall=(-math.inf, math.inf))


# Every value is far from this range, so a sample that is read with it contains no fill.
EMPTY_RANGE = DataRange((math.inf, -math.inf), (math.inf, -math.inf))


def _add_margins(low: float, high: float) -> tuple[float, float]:
    """Widen a range. That of positive data remains positive, so that zero is far from them."""
    margin = _MARGIN * (high - low)
    return float(max(low - margin, low * _MARGIN if low > 0 else -math.inf)), float(high + margin)


def _match_default_values(values: np.ndarray) -> np.ndarray:
    """Return which `values` are fill whatever the data, in bands that declare no nodata value."""
    matches = values == 0
    if values.dtype.kind != "u":
        matches |= (values == -9999) | (values == -32768) | (values < np.float32(-1e30))
    return matches


def _is_sparse(mask: np.ndarray) -> bool:
    """Return whether indices select the pixels of `mask` faster than operations on whole planes."""
    return bool(np.count_nonzero(mask) < mask.size // 16)


class FillDetector:
    """Finds the fill in `bands`, the spectral bands of one date."""

    def __init__(self, bands: Sequence[SourceBand], data_range: DataRange | None) -> None:
        self.bands, first = bands, bands[0]
        self._is_untagged = all(band.nodata is None for band in bands)
        self._has_mixed_types = self._is_untagged and len({band.dtype for band in bands}) > 1

        def convert_to_stored(interval: tuple[float, float]) -> list[float]:
            limits = [(limit - first.offset) / first.scale for limit in interval]
            return limits if first.scale > 0 else limits[::-1]

        self._typical = self._overall = [-math.inf, math.inf]
        if data_range:
            self._typical, overall = map(convert_to_stored, (data_range.typical, data_range.overall))
            # The test is on the values, so that it holds for 8-bit data that were converted to floats.
            is_8_bit = 16 < overall[1] <= 255 * (1 + _MARGIN)
            if len(bands) >= (_MIN_8_BIT_BAND_COUNT if is_8_bit else _MIN_BAND_COUNT):
                self._overall = overall
        # No value within these limits is fill.
        markers = np.array([-_MIN_HUGE_VALUE, *_CONVENTIONAL_VALUES, _MIN_HUGE_VALUE])
        below, above = markers[markers < self._typical[0]], markers[markers > self._typical[1]]
        self._low = max(self._overall[0], 0 if self._is_untagged else -math.inf, *below.tolist())
        self._high = min([self._overall[1], *above.tolist()])

    def find_fill(
        self, planes: Iterable[np.ndarray], unread_planes: Iterable[np.ndarray]
    ) -> np.ndarray | None:
        """Return the (y, x) mask of fill, or None if it is empty.

        `planes` are bands in memory, and `unread_planes` reads the others. The extremes of the first band
        nearly always show that there is no fill, and otherwise two bands do.
        """
        planes, unread_planes = iter(planes), iter(unread_planes)
        first = next(planes, None)
        first = next(unread_planes).copy() if first is None else first
        if self._low < float(first.min()) and (self._high == math.inf or float(first.max()) < self._high):
            return None
        second = next(planes, None)
        is_candidate = np.ones(first.shape, bool) if second is None else self._compare_planes(first, second)
        if not _is_sparse(is_candidate):
            is_candidate &= self._match_extreme_values(first)
        candidates: Any = (
            np.divmod(np.flatnonzero(is_candidate), first.shape[1]) if _is_sparse(is_candidate) else ...
        )
        values = first[candidates]
        is_fill = self._select_fill_values(values, is_candidate[candidates])
        remaining_planes = itertools.chain(planes, unread_planes)
        while is_fill.any() and (plane := next(remaining_planes, None)) is not None:
            is_fill &= self._compare_planes(values, plane[candidates])
        if not is_fill.any():
            return None
        is_candidate[candidates] = is_fill
        return is_candidate

    def _compare_planes(self, first: np.ndarray, plane: np.ndarray) -> np.ndarray:
        is_equal = plane == first
        if self._has_mixed_types:  # whose default fill values differ
            is_equal |= _match_default_values(first) & _match_default_values(plane)
        return is_equal

    def _match_extreme_values(self, plane: np.ndarray) -> np.ndarray:
        """Return which values of `plane` may be fill. Limits of its own kind avoid a conversion."""
        limits: Any = self._low, self._high
        if plane.dtype.kind != "f":
            limits = np.clip(limits, -(2.0**63), 2.0**64).tolist()
            limits = math.floor(limits[0]), math.ceil(limits[1])
        matches = (plane <= limits[0]) | (plane >= limits[1])
        nodata = self.bands[0].stored_nodata
        return matches & (plane != int(nodata)) if nodata.is_integer() and abs(nodata) < 2**32 else matches

    def _select_fill_values(self, values: np.ndarray, is_candidate: np.ndarray) -> np.ndarray:
        """Return which of the candidates among `values` are fill if every band holds them."""
        if not is_candidate.any():
            return is_candidate
        first_value = values.flat[[is_candidate.argmax()]]
        if (is_candidate & (values != first_value)).any():
            is_candidate[is_candidate] = self._match_fill_values(values[is_candidate])
        elif not self._match_fill_values(first_value).item():  # one test serves a whole border
            is_candidate[...] = False
        return is_candidate

    def _match_fill_values(self, values: np.ndarray) -> np.ndarray:
        numbers = values.astype(float)
        is_conventional = np.isin(numbers, _CONVENTIONAL_VALUES) | (np.abs(numbers) >= _MIN_HUGE_VALUE)
        matches = is_conventional & ((numbers < self._typical[0]) | (numbers > self._typical[1]))
        matches |= (numbers < self._overall[0]) | (numbers > self._overall[1])
        if self._is_untagged:
            matches |= _match_default_values(values)
        return matches & (numbers != self.bands[0].stored_nodata)  # which is missing already


def build_fill_detectors(bands: Sequence[SourceBand], data_range: DataRange | None) -> list[FillDetector]:
    """Build a detector for each date of `bands` in which fill can be found."""
    spectral_bands = (band for band in bands if not (band.band.auxiliary or band.is_bad_band))
    groups = [list(group) for _, group in itertools.groupby(spectral_bands, lambda band: band.band.date)]
    return [
        FillDetector(group, data_range)
        for group in groups
        if not any(band.keeps_fill for band in group)
        and (data_range or all(band.nodata is None for band in group))
    ]
