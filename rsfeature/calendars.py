"""The dates to which a model resamples a time series, and how other dates are aligned with them."""

import datetime
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rsfeature.bands import Band
from rsfeature.errors import RsfeatureError

type Dates = Sequence[datetime.date]

MIN_LONG_SERIES = 8  # dates from which neighbours in time predict each other
MIN_SEASON_COVERAGE = 2 / 3
MAX_DATE_DISTANCE = 40  # days within which an acquisition represents a calendar date
_MAX_IRREGULAR_DATES, _MAX_EVEN_DATES = 12, 24  # acquisitions that are kept as the calendar
_DEFAULT_INTERVAL, _MAX_DEFAULT_INTERVAL = 16, 30


@dataclass(frozen=True)
class Calendar:
    """A model band whose `date` is i belongs to `dates[i - 1]` of the series `series[i - 1]`.

    Each sensor type, such as optical or radar, is one series with its own ascending dates.
    """

    dates: tuple[datetime.date, ...]
    series: tuple[int, ...]
    is_regular: bool = False  # the dates are even steps; otherwise they are the training acquisitions
    fills_gaps: bool = True

    def describe(self) -> str:
        periods = [
            f"{len(dates)} dates from {format_period(dates)}"
            + (f", every {np.diff(to_days(dates)).min()} days" if self.is_regular and dates[1:] else "")
            for dates in self.list_series_dates()
        ]
        return f"Each pixel's clear observations are resampled to {' and '.join(periods)}."

    def describes_bands(self, bands: Sequence[Band]) -> bool:
        """Return whether the calendar is sorted, and each date of a series has equally many of `bands`."""
        if (
            len(self.dates) != len(self.series)
            or self.series[:1] != (0,)
            or not set(np.diff(self.series)) <= {0, 1}
        ):
            return False
        if any(dates != sorted(set(dates)) for dates in self.list_series_dates()):
            return False
        counts = Counter(band.date for band in bands)
        sizes = [{counts[index + 1] for index in indices} for indices in self.list_date_indices()]
        return not self.fills_gaps or all(len(size) == 1 and size != {0} for size in sizes)

    def list_date_indices(self) -> list[list[int]]:
        """List the indices into `dates` of each series."""
        return [
            np.flatnonzero(np.equal(self.series, index)).tolist() for index in range(max(self.series) + 1)
        ]

    def list_series_dates(self) -> list[list[datetime.date]]:
        return [[self.dates[index] for index in indices] for indices in self.list_date_indices()]

    def align_dates(self, series_dates: Sequence[Dates], scene_name: str) -> list[np.ndarray]:
        """Return the day number of each acquisition of each series, moved by whole years into the season.

        Raise if the acquisitions cover too little of the season, or cover it in several years.
        """
        pairs = list(zip(self.list_series_dates(), series_dates, strict=True))
        if not self.is_regular and all(_correspond(*pair) for pair in pairs):
            return [
                to_days(steps)[np.unique(to_days(dates), return_inverse=True)[1]] for steps, dates in pairs
            ]
        all_dates = [date for dates in series_dates for date in dates]
        first, last = min(self.dates).year - max(all_dates).year, max(self.dates).year - min(all_dates).year
        coverages = {
            years: [
                _find_covered_steps(to_days(steps), to_days(dates, years)).mean() for steps, dates in pairs
            ]
            for years in range(first - 1, last + 2)
        }
        years = max(coverages, key=lambda years: (sum(coverages[years]), -abs(years)))
        for (steps, dates), coverage in zip(pairs, coverages[years], strict=True):
            if coverage < MIN_SEASON_COVERAGE:
                raise RsfeatureError(
                    f"{scene_name} has {len(dates)} dates from {format_period(dates)}, which cover "
                    f"{coverage:.0%} "
                    f"of the model's season, {format_period(steps)}. Give that season, of any year, or train "
                    "again on a shorter one with --datetime."
                )
        complete = [other for other in coverages if sum(coverages[other]) > 0.9 * sum(coverages[years])]
        if len(complete) > 1 and 0 not in complete:
            raise RsfeatureError(
                f"{scene_name} runs from {format_period(all_dates)}, so it holds the model's season, "
                f"{format_period(self.dates)}, in several years. Select one with --datetime."
            )
        return [to_days(dates, 0 if 0 in complete else years) for dates in series_dates]


def build_calendar(
    dates_by_scene: Sequence[Sequence[Dates]], interval: int | Literal["auto", "none"]
) -> Calendar:
    """Choose the calendar for scenes that each have the dates of one or more series.

    A few dates, or evenly spaced ones, that all scenes share are kept. Otherwise the calendar is regular, in
    the year of the first scene.
    """
    series_scenes = list(zip(*dates_by_scene, strict=True))
    series_steps = [sorted(set(scenes[0])) for scenes in series_scenes]
    is_regular = isinstance(interval, int) or not all(
        interval == "none" or (_can_keep(steps) and all(_correspond(steps, dates) for dates in scenes))
        for steps, scenes in zip(series_steps, series_scenes, strict=True)
    )
    if is_regular:
        series_steps = [_space_evenly(scenes, interval) for scenes in series_scenes]
    series = (index for index, steps in enumerate(series_steps) for _ in steps)
    dates = (date for steps in series_steps for date in steps)
    return Calendar(tuple(dates), tuple(series), is_regular, interval != "none")


def _can_keep(dates: Dates) -> bool:
    if len(dates) <= _MAX_IRREGULAR_DATES:
        return True
    spacings = np.diff(to_days(dates))
    return len(dates) <= _MAX_EVEN_DATES and spacings.max() <= 1.5 * spacings.min()


def _space_evenly(scenes: Sequence[Dates], interval: int | str) -> list[datetime.date]:
    """Return even steps over the median period of `scenes`. Their dates set the default step."""
    days = [to_days(dates, count_years_between(dates, scenes[0])) for dates in scenes]
    start, end, count = np.median([(row.min(), row.max(), len(set(row))) for row in days], axis=0)
    span = end - start
    if not isinstance(interval, int):
        max_count = max(_MAX_EVEN_DATES, span / _MAX_DEFAULT_INTERVAL)
        count = min(count, np.clip(span / _DEFAULT_INTERVAL + 1, _MAX_IRREGULAR_DATES, max_count))
        interval = max(round(span / max(count - 1, 1)), 1)
    step_count = round(span / interval) + 1
    start = math.floor(start + (span - interval * (step_count - 1)) / 2)
    steps = start + interval * np.arange(step_count)
    # A part of the season that most scenes lack, such as a monsoon, gets no steps.
    is_covered = np.mean([_find_covered_steps(steps, row) for row in days], axis=0) >= 0.5
    return [datetime.date.fromordinal(step) for step in steps[is_covered | ~is_covered.any()].tolist()]


def count_years_between(dates: Dates, reference: Dates) -> int:
    """Return the whole years to add to `dates` to bring them into the period of `reference`."""
    middle = (min(dates).toordinal() + max(dates).toordinal()) / 2
    start, end = min(reference).toordinal(), max(reference).toordinal()
    return 0 if start <= middle <= end else round(((start + end) / 2 - middle) / 365.25)


def shift_date(date: datetime.date, years: int) -> datetime.date:
    """Add whole `years` to `date`. 29 February becomes 1 March in a common year."""
    return datetime.date(date.year + years, date.month, 1) + datetime.timedelta(date.day - 1)


def to_days(dates: Dates, years: int = 0) -> np.ndarray:
    """Return the day number of each of `dates`, shifted by `years`."""
    return np.array([shift_date(date, years).toordinal() for date in dates])


def format_period(dates: Dates) -> str:
    return f"{min(dates)} to {max(dates)}"


def _correspond(steps: Dates, dates: Dates) -> bool:
    """Return whether there is one distinct date for each of `steps`, at nearly the same time of year."""
    days = np.unique(to_days(dates))
    if len(days) != len(steps):
        return False
    tolerance = MAX_DATE_DISTANCE if len(steps) < MIN_LONG_SERIES else np.diff(to_days(steps)).min() / 4
    return bool((abs((days - to_days(steps) + 182) % 365.25 - 182) <= tolerance).all())


def _find_covered_steps(steps: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Return which of `steps` have one of `days` nearby."""
    return abs(steps[:, None] - days).min(axis=1) <= MAX_DATE_DISTANCE


def compute_bin_weights(steps: np.ndarray, days: np.ndarray, is_regular: bool) -> np.ndarray:
    """Return the (step, acquisition) weights with which observations are averaged around each step.

    A weight falls linearly to 0 at the neighbouring steps. Between the distant dates of an irregular calendar
    it falls faster, so that near observations dominate.
    """
    margin = np.diff(steps).min() if is_regular and len(steps) > 1 else 1.5 * MAX_DATE_DISTANCE
    knots = np.r_[steps[0] - margin, steps, steps[-1] + margin]
    weights = np.array([np.interp(days, knots[i : i + 3], [0, 1, 0]) for i in range(len(steps))])
    return weights if is_regular else weights * np.exp(-np.minimum(((days - steps[:, None]) / 20) ** 2, 12))
