"""A synthetic season of cloudy acquisitions, whose classes differ only in when they are green."""

import datetime

import numpy as np
import xarray

from tests.helpers import TRANSFORM, write_raster

BAND_NAMES = "blue", "green", "red", "nir"
SOIL, LEAF = np.array([700, 1000, 1400, 2200]), np.array([300, 600, 350, 4500])
CLOUD = 7000


def list_dates(start="2020-01-05", count=24, step=15):
    return [datetime.date.fromisoformat(start) + datetime.timedelta(step * index) for index in range(count)]


def make_labels(size=36):
    """Return the ids 1 to 3 in squares of 6 pixels."""
    rows, columns = np.indices((size, size)) // 6
    return (1 + (rows + columns) % 3).astype(np.uint8)


def make_season(dates, cloud_share=0.3, seed=0, size=36):
    """Return (date, band, y, x) uint16 pixels, and the (date, y, x) clouds that they show."""
    rng, labels = np.random.default_rng(seed), make_labels(size)
    days = np.array([date.timetuple().tm_yday for date in dates])[:, None, None]
    greenness = np.exp(-(((days - 90 * labels.astype(int)) / 50) ** 2))[:, None]
    pixels = SOIL[:, None, None] + greenness * (LEAF - SOIL)[:, None, None]
    pixels += rng.normal(0, 60, pixels.shape)
    is_cloud = rng.random((len(dates), size // 4, size // 4)).repeat(4, 1).repeat(4, 2) < cloud_share
    return np.where(is_cloud[:, None], CLOUD, pixels).round().astype(np.uint16), is_cloud


def write_season(directory, dates, transform=TRANSFORM, name="tile", **options):
    """Write a file for each date, in which clouds are nodata."""
    for date, pixels in zip(dates, make_season(dates, **options)[0], strict=True):
        write_raster(
            directory / f"{name}_{date}.tif", pixels, names=BAND_NAMES, nodata=CLOUD, transform=transform
        )
    return directory


def make_cube(dates, **options):
    """Return the same season as a (time, band, y, x) DataArray."""
    coords = {"time": np.array(dates, "datetime64[s]"), "band": list(BAND_NAMES)}
    return xarray.DataArray(
        make_season(dates, **options)[0], coords, ("time", "band", "y", "x"), attrs={"nodata": CLOUD}
    )
