"""Resample each pixel's clear observations to the steps of a calendar.

Observations are averaged around each step, which gives a knot at their mean time. The value of a step is the
linear interpolation between the knots on its two sides, or the nearest knot at the ends of the series.
"""

from typing import Any, NamedTuple

import numpy as np

from rsfeature.kernels.jit import kernel
from rsfeature.kernels.simd_float32 import (
    LANES,
    any_less,
    fma,
    if_equal,
    if_less,
    load,
    load_splat,
    read,
    splat,
    store,
    write,
)

RUN_LENGTH = 512  # pixels whose intermediate values stay in the cache
SPIKE_NEIGHBOURS = 4  # acquisitions on each side with which an observation is compared
SPIKE_DAYS = 50
SPIKE_RISE = 0.2  # as a share of the observation's brightest band
ONE_SIDED_WEIGHT = 1 / 3
# The rows of the scratch arrays for each date and for each step.
DARKEST, BRIGHTEST, CLEAR = range(3)
INVERSE, PREVIOUS, CURRENT, FOLLOWING, TIME = range(5)


class Acquisitions(NamedTuple):
    """Consecutive acquisitions of a block."""

    pixels: np.ndarray  # (date, band, pixel) stored values
    masked: np.ndarray  # (date, pixel) uint8
    nodata: np.ndarray  # (date, band) floats that hold any stored value
    scale: np.ndarray  # (date, band) float32
    offset: np.ndarray  # (date, band) float32
    days: np.ndarray  # (date,) float32, on the time axis of the steps
    weights: np.ndarray  # (step, date) float32
    ranges: np.ndarray  # (step, 2): the start and stop of the dates to add to each step


def allocate_scratch(date_count: int, step_count: int) -> tuple[np.ndarray, ...]:
    """Allocate the vectors that `resample_series` needs for each date, for each step, and for one band."""
    vector_count = RUN_LENGTH // LANES
    shapes = (vector_count, date_count, 3), (vector_count, step_count, 5), (step_count, 2)
    return tuple(np.zeros((*shape, LANES), np.float32) for shape in shapes)


@kernel(forceinline=True, _nrt=False)
def _read_measurements(batch: Any, date: int, band: int, start: int, count: int) -> Any:
    stored = read(batch.pixels, (date, band, start), count, 0.0, batch.nodata[date, band])
    return fma(stored, load_splat(batch.scale, (date, band)), load_splat(batch.offset, (date, band)))


@kernel(forceinline=True, _nrt=False)
def _measure_observations(
    batch: Any, cloud_bands: Any, date: int, start: int, count: int, by_date: Any
) -> None:
    """Store an observation's darkest cloud band and its brightest band, and 1 if it is valid."""
    zero, darkest, brightest = splat(0.0), splat(np.inf), splat(0.0)
    missing = read(batch.masked, (date, start), count, 0.0, 1.0)  # NaN where masked, and otherwise 0
    for band in range(len(cloud_bands) if any_less(missing, splat(1.0)) else 0):
        value = _read_measurements(batch, date, band, start, count)
        missing = fma(value, zero, missing)
        brightest = if_less(brightest, value, value, brightest)
        if cloud_bands[band]:
            darkest = if_less(value, darkest, value, darkest)
    store(by_date, (date, DARKEST, 0), if_equal(missing, zero, darkest, splat(np.inf)))
    store(by_date, (date, BRIGHTEST, 0), brightest)
    store(by_date, (date, CLEAR, 0), if_equal(missing, zero, splat(1.0), zero))


@kernel(forceinline=True, _nrt=False)
def _find_darkest(days: Any, date: int, start: int, stop: int, by_date: Any) -> Any:
    darkest = splat(np.inf)
    for other in range(max(start, 0), min(stop, len(days))):
        if abs(days[other] - days[date]) <= SPIKE_DAYS:
            value = load(by_date, (other, DARKEST, 0))
            darkest = if_less(value, darkest, value, darkest)
    return darkest


@kernel(forceinline=True, _nrt=False)
def _remove_spikes(days: Any, date: int, by_date: Any) -> Any:
    """Discard the observations of `date` that lie far above the darkest neighbours on both sides."""
    before = _find_darkest(days, date, date - SPIKE_NEIGHBOURS, date, by_date)
    after = _find_darkest(days, date, date + 1, date + 1 + SPIKE_NEIGHBOURS, by_date)
    low, high = if_less(before, after, before, after), if_less(before, after, after, before)
    darkest, limit = (
        load(by_date, (date, DARKEST, 0)),
        load(by_date, (date, BRIGHTEST, 0)) * splat(SPIKE_RISE),
    )
    # The brighter side may be cloudy too, or absent, so a far greater rise over the darker side also counts.
    rise, one_sided_rise = darkest - high, (darkest - low) * splat(ONE_SIDED_WEIGHT)
    rise = if_less(rise, one_sided_rise, one_sided_rise, rise)
    clear = if_less(limit, rise, splat(0.0), load(by_date, (date, CLEAR, 0)))
    store(by_date, (date, CLEAR, 0), clear)
    return clear


@kernel(forceinline=True, _nrt=False)
def _compute_coefficients(steps: Any, by_step: Any) -> Any:
    """From the sums of weights and lags, store the factors of each step's previous, own and next knot.

    Return the share of the steps that have observations.
    """
    zero, one, infinity = splat(0.0), splat(1.0), splat(np.inf)
    filled, knot_time = zero, zero - infinity
    for step in range(len(steps)):
        total = load(by_step, (step, INVERSE, 0))
        inverse = if_less(zero, total, one / total, zero)
        lag = load(by_step, (step, TIME, 0)) * inverse
        store(by_step, (step, INVERSE, 0), inverse)
        store(by_step, (step, TIME, 0), lag)
        store(by_step, (step, PREVIOUS, 0), knot_time - load_splat(steps, (step,)))
        knot_time = if_less(zero, total, lag + load_splat(steps, (step,)), knot_time)
        filled = filled + if_less(total, one, total, one)
    knot_time = infinity
    for step in range(len(steps) - 1, -1, -1):
        lag, has_knot = (
            load(by_step, (step, TIME, 0)),
            if_less(zero, load(by_step, (step, INVERSE, 0)), one, zero),
        )
        is_right = if_less(zero, lag, has_knot, zero)
        is_left = has_knot - is_right
        left = if_less(zero, is_left, lag, load(by_step, (step, PREVIOUS, 0)))
        right = if_less(zero, is_right, lag, knot_time - load_splat(steps, (step,)))
        share = if_less(zero - infinity, left, if_less(left, right, left / (left - right), zero), one)
        store(by_step, (step, PREVIOUS, 0), (one - is_left) * (one - share))
        store(by_step, (step, CURRENT, 0), is_left * (one - share) + is_right * share)
        store(by_step, (step, FOLLOWING, 0), (one - is_right) * share)
        knot_time = if_less(zero, has_knot, lag + load_splat(steps, (step,)), knot_time)
    return filled / splat(len(steps))


@kernel(forceinline=True, _nrt=False)
def _add_weights(
    batch: Any, steps: Any, by_date: Any, by_step: Any, totals: Any, span: Any, phase: Any
) -> None:
    """Sum the weights and the weighted lags of the clear observations around each step."""
    (start, count), (is_first, is_last) = span, phase
    for step in range(len(steps)):
        total = splat(0.0) if is_first else read(totals, (step, 0, start), count, 0.0, np.nan)
        lag = splat(0.0) if is_first else read(totals, (step, 1, start), count, 0.0, np.nan)
        for date in range(batch.ranges[step, 0], batch.ranges[step, 1]):
            weight = load_splat(batch.weights, (step, date)) * load(by_date, (date, CLEAR, 0))
            total, lag = total + weight, fma(weight, splat(batch.days[date] - steps[step]), lag)
        store(by_step, (step, INVERSE, 0), total)
        store(by_step, (step, TIME, 0), lag)
        if not is_last:
            write(totals, (step, 0, start), count, total)
            write(totals, (step, 1, start), count, lag)


@kernel(forceinline=True, _nrt=False)
def _resample_band(batch: Any, band: int, scratch: Any, values: Any, span: Any, phase: Any) -> None:
    """Sum one band's clear observations around each step and, in the last batch, interpolate."""
    (by_date, by_step, knots), (start, count), (is_first, is_last) = scratch, span, phase
    zero = carry = splat(0.0)
    for step in range(len(values)):
        total = zero if is_first else read(values, (step, band, start), count, 0.0, np.nan)
        for date in range(batch.ranges[step, 0], batch.ranges[step, 1]):
            value = if_less(
                zero,
                load(by_date, (date, CLEAR, 0)),
                _read_measurements(batch, date, band, start, count),
                zero,
            )
            total = fma(load_splat(batch.weights, (step, date)), value, total)
        if is_last:
            inverse = load(by_step, (step, INVERSE, 0))
            knot = total * inverse
            partial = fma(load(by_step, (step, PREVIOUS, 0)), carry, load(by_step, (step, CURRENT, 0)) * knot)
            store(knots, (step, 0, 0), knot)
            store(knots, (step, 1, 0), partial)
            carry = if_less(zero, inverse, knot, carry)
        else:
            write(values, (step, band, start), count, total)
    for step in range(len(values) - 1 if is_last else -1, -1, -1):
        value = fma(load(by_step, (step, FOLLOWING, 0)), carry, load(knots, (step, 1, 0)))
        write(values, (step, band, start), count, value)
        carry = if_less(zero, load(by_step, (step, INVERSE, 0)), load(knots, (step, 0, 0)), carry)


@kernel(_nrt=False)
def resample_series(
    batch: Acquisitions,
    new_dates: tuple[int, int],
    phase: tuple[bool, bool],
    steps: np.ndarray,
    cloud_bands: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    totals: np.ndarray,
    values: np.ndarray,
    support: np.ndarray,
) -> None:
    """Add the range `new_dates` of `batch` to running sums, and after the last batch interpolate.

    The acquisitions around that range serve only to detect spikes in `cloud_bands`. `phase` says whether the
    batch is the first, and the last. Between batches, `totals` (step, 2, pixel) and `values` (step, band,
    pixel) hold the sums. Finally `values` holds the result, and `support` (2, pixel) the number of clear
    observations and the share of the steps that they fill.
    """
    by_date, by_step, knots = scratch
    size = values.shape[2]
    for run in range(0, size, RUN_LENGTH):
        vector_count = (min(RUN_LENGTH, size - run) + LANES - 1) // LANES
        for date in range(len(batch.days)):
            for vector in range(vector_count):
                start = run + vector * LANES
                _measure_observations(batch, cloud_bands, date, start, size - start, by_date[vector])
        for vector in range(vector_count):
            start = run + vector * LANES
            clear_count = splat(0.0) if phase[0] else read(support, (0, start), size - start, 0.0, np.nan)
            for date in range(new_dates[0], new_dates[1]):
                clear_count = clear_count + _remove_spikes(batch.days, date, by_date[vector])
            write(support, (0, start), size - start, clear_count)
            _add_weights(batch, steps, by_date[vector], by_step[vector], totals, (start, size - start), phase)
            if phase[1]:
                write(support, (1, start), size - start, _compute_coefficients(steps, by_step[vector]))
        for band in range(values.shape[1]):
            for vector in range(vector_count):
                start, vectors = run + vector * LANES, (by_date[vector], by_step[vector], knots)
                _resample_band(batch, band, vectors, values, (start, size - start), phase)
