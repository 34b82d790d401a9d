"""Synthetic scenes and raster I/O shared by the tests."""

import time
import warnings

import numpy as np
import rasterio
from affine import Affine

TRANSFORM = Affine(30, 0, 500_000, 0, -30, 4_000_000)
CRS = "EPSG:32617"


def write_raster(path, pixels, *, names=None, scales=None, offsets=None, **profile):
    """Write (band, y, x) or (y, x) `pixels` as a GeoTIFF with `CRS` and `TRANSFORM`, or as `profile` sets."""
    pixels = pixels.reshape(-1, *pixels.shape[-2:])
    band_count, height, width = pixels.shape
    profile = {"driver": "GTiff", "crs": CRS, "transform": TRANSFORM, "dtype": pixels.dtype} | profile
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path, "w", count=band_count, height=height, width=width, **profile) as raster:
            raster.write(pixels)
            for attribute, values in {"descriptions": names, "scales": scales, "offsets": offsets}.items():
                if values is not None:
                    setattr(raster, attribute, values)
    return path


def read_raster(path):
    """Read the pixels of `path`: (y, x) for a single band, else (band, y, x)."""
    with rasterio.open(path) as raster:
        return raster.read(1) if raster.count == 1 else raster.read()


def make_three_class_scene(height=32, width=32, band_count=4, seed=0, noise=20.0):
    """Return a uint16 scene of three well-separated classes in vertical stripes, and its uint8 ids 1 to 3.

    The class means depend only on `band_count`, so that scenes of other seeds and sizes fit one model.
    """
    labels = np.broadcast_to(1 + np.arange(width) * 3 // width, (height, width)).astype(np.uint8)
    means = np.random.default_rng(band_count).uniform(1000, 4000, (band_count, 3))
    pixels = means[:, labels - 1] + np.random.default_rng(seed).normal(0, noise, (band_count, height, width))
    return pixels.round().clip(1, 65535).astype(np.uint16), labels


def write_tiles(directory, count, size=32, **profile):
    """Write `count` noisy `make_three_class_scene` tiles in one row of a grid, and return `directory`."""
    for index in range(count):
        pixels, _ = make_three_class_scene(size, size, seed=index, noise=600)
        transform = TRANSFORM @ Affine.translation(index * size, 0)
        write_raster(directory / f"tile{index:03}.tif", pixels, transform=transform, **profile)
    return directory


def read_maps(directory):
    """Read the pixels of the GeoTIFFs in `directory` as bytes, by file name."""
    return {path.name: read_raster(path).tobytes() for path in directory.glob("*.tif")}


def wait_until(condition, timeout=120):
    """Poll until `condition()` is true. `timeout`, in seconds, only keeps a broken test from hanging."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"condition is still false after timeout={timeout} seconds"
        time.sleep(0.005)
