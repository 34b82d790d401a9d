import datetime
from unittest import mock

import numpy as np
import xarray
from hypothesis import given
from hypothesis import strategies as st
from rasterio.windows import Window

from rsfeature.features import temporal
from rsfeature.features.series import apply_training_calendar
from rsfeature.io.sources.array_source import open_array_scene
from rsfeature.kernels.temporal import SPIKE_DAYS, SPIKE_NEIGHBOURS, SPIKE_RISE
from rsfeature.options import SceneOptions
from tests.time_series import BAND_NAMES

START = datetime.date(2020, 3, 1)


def resample(values, days, interval="auto"):
    """Resample (date, band, pixel) `values`. Return the days of the steps, the result and the block."""
    coords = {"time": np.datetime64(START) + days, "band": list(BAND_NAMES)}
    cube = xarray.DataArray(values[:, :, None], coords, ("time", "band", "y", "x"), attrs={"nodata": 0})
    (scene,), calendar = apply_training_calendar([open_array_scene(cube, SceneOptions(stack=True))], interval)
    with scene.open(range(len(scene.bands))) as read_block:
        block = read_block(Window(0, 0, values.shape[2], 1))
    result = block.compute_measurements(np.arange(values.shape[2])).T.reshape(-1, *values.shape[1:])
    return np.array([(date - START).days for date in calendar.dates]), result, block


def resample_reference(series, days, steps):
    """Resample the (date, band) values of one pixel to regular `steps`, as the manual describes it."""
    interval = np.diff(steps).min()
    knots = np.r_[steps[0] - interval, steps, steps[-1] + interval]
    weights = np.array([np.interp(days, knots, row) for row in np.eye(len(knots))[1:-1]])
    series, days, weights = (
        series[weights.any(axis=0)],
        days[weights.any(axis=0)],
        weights[:, weights.any(axis=0)],
    )
    is_valid = (series != 0).all(axis=1) & np.isfinite(series).all(axis=1)
    is_clear, blue, lags = (
        is_valid.copy(),
        series[:, 0],
        np.subtract.outer(range(len(days)), range(len(days))),
    )
    for index in np.flatnonzero(is_valid) if len(steps) >= 8 else ():
        is_near = is_valid & (abs(lags[index]) <= SPIKE_NEIGHBOURS) & (abs(days - days[index]) <= SPIKE_DAYS)
        sides = [
            blue[side].min() for sign in (-1, 1) if (side := is_near & (np.sign(lags[index]) == sign)).any()
        ]
        rises = [
            blue[index] - max(sides) if len(sides) == 2 else 0,
            (blue[index] - min(sides, default=np.inf)) / 3,
        ]
        is_clear[index] = max(rises) <= SPIKE_RISE * series[index].max()
    if is_clear.sum() < (3 if len(steps) >= 8 else 2):
        return np.full((len(steps), series.shape[1]), np.nan)
    weights = weights[:, is_clear][weights[:, is_clear].any(axis=1)]
    weights /= weights.sum(axis=1, keepdims=True)
    knot_days = weights @ days[is_clear] + 1e-9 * np.arange(len(weights))
    return np.transpose([np.interp(steps, knot_days, knots) for knots in (weights @ series[is_clear]).T])


@given(
    st.integers(0, 1000),
    st.integers(4, 60),
    st.sampled_from([7, 20, 60]),
    st.floats(0, 0.9),
    st.sampled_from(["uint16", "float32"]),
    st.booleans(),
)
def test_kernel_equals_numpy_reference(seed, date_count, interval, gap_share, dtype, is_batched):
    rng = np.random.default_rng(seed)
    days = np.sort(np.r_[0, 240, rng.integers(0, 240, date_count - 2)])
    values = rng.uniform(1, 3000, (date_count, 4, 37)).astype(dtype)
    values[rng.random(values.shape) < gap_share / 3] = np.nan if dtype == "float32" and seed % 2 else 0
    with mock.patch.object(temporal, "BATCH_BYTES", 1 if is_batched else temporal.BATCH_BYTES):
        steps, result, _ = resample(values, days, interval)
    expected = [resample_reference(series.astype(float), days, steps) for series in values.transpose(2, 0, 1)]
    np.testing.assert_allclose(result, np.transpose(expected, (1, 2, 0)), atol=0.5)


def test_result_does_not_depend_on_batch_size():
    values = np.random.default_rng(0).integers(0, 9, (70, 4, 1100)).astype(np.uint16) * 300
    expected = resample(values, np.arange(70) * 5)[1]
    with mock.patch.object(temporal, "BATCH_BYTES", 1):
        np.testing.assert_array_equal(resample(values, np.arange(70) * 5)[1], expected)


def test_gaps_in_evenly_spaced_dates_are_interpolated_linearly():
    days, rng = np.arange(20) * 16, np.random.default_rng(0)
    values = rng.uniform(1000, 1100, (20, 4, 50)).astype(np.float32)
    is_clear = rng.random((20, 50)) > 0.4
    steps, result, _ = resample(values * is_clear[:, None], days)
    np.testing.assert_array_equal(steps, days)
    for band, pixel in np.ndindex(4, 50):
        expected = np.interp(days, days[is_clear[:, pixel]], values[is_clear[:, pixel], band, pixel])
        np.testing.assert_allclose(result[:, band, pixel], expected, rtol=1e-6)


def test_reliability_falls_with_fewer_observations_until_pixel_is_masked():
    values = np.full((24, 4, 25), 1000, np.uint16) * (np.arange(24)[:, None] >= np.arange(25))[:, None]
    block = resample(values.astype(np.uint16), np.arange(24) * 15)[2]
    assert block.reliability[0, 0] == 1
    assert (np.diff(block.reliability[0]) < 0).all()
    np.testing.assert_array_equal(block.masked[0], np.arange(25) > 21)
