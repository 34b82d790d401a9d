"""Scenes tiled from real imagery, whose pixels compress and decode as those of a product do."""

import os
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine

from benchmarks.scenes import TILED, SceneGenerator

NODATA = -9999


def read_patches():
    """Return square (patch, band, y, x) images: the clear Sentinel-2 dates of Rondônia, or Indian Pines."""
    if "RSFEATURE_TEST_DATA" not in os.environ:
        with rasterio.open(Path(__file__).parents[1] / "sample_scenes/indian_pines/scene.tif") as scene:
            return scene.read()[:96].reshape(8, 12, *scene.shape)
    patches = []
    for path in sorted(Path(os.environ["RSFEATURE_TEST_DATA"], "rondonia_s2/scenes").glob("*.tif")):
        with rasterio.open(path) as scene:
            pixels = scene.read()
        if (pixels == NODATA).mean() < 0.01:
            patches.append(pixels)
    # The dates have ten bands, so two more come from the previous date.
    return np.concatenate([patches, np.roll(patches, 1, axis=0)[:, :2]], axis=1).clip(1)


class RealSceneGenerator(SceneGenerator):
    """Mosaics of randomly mirrored patches. The classes are nine quantiles of a band ratio."""

    def __init__(self, rng, band_count=12, dtype="uint16"):
        patches = read_patches()[:, :band_count]
        self.rng, self.patches = (
            rng,
            ((patches / 20).clip(1, 255) if dtype == "uint8" else patches).astype(dtype),
        )
        self.spectra = self.patches[0].reshape(band_count, -1)  # for its length and dtype

    def generate_pixels(self, height, width):
        side = self.patches.shape[-1]
        pixels = np.empty((len(self.spectra), height, width), self.patches.dtype)
        for top in range(0, height, side):
            for left in range(0, width, side):
                patch = np.rot90(self.rng.choice(self.patches), self.rng.integers(4), axes=(1, 2))
                patch = patch[..., :: self.rng.choice([1, -1])]
                pixels[:, top : top + side, left : left + side] = patch[:, : height - top, : width - left]
        band_ratio = pixels[3].astype("float32") / pixels[2]
        limits = np.quantile(band_ratio[::8, ::8], np.arange(9) / 9)
        return pixels, np.searchsorted(limits[1:], band_ratio).astype("uint8") + 1

    def train_model(self, k, directory=None):
        """Train on a mosaic of many patches, so that every scene fits the model."""
        patches, self.patches = self.patches, self.patches[..., ::4, ::4]
        try:
            return super().train_model(k, directory)
        finally:
            self.patches = patches


def write_band_files(scene_path, name_pattern, pixel_ratios=None, **profile):
    """Split a scene into a file per band, named by `name_pattern.format(index)`, and return their paths.

    `pixel_ratios` makes each band that many times coarser. A callable in `profile` is given that ratio.
    """
    paths = []
    with rasterio.open(scene_path) as scene:
        for band, ratio in zip(scene.indexes, pixel_ratios or [1] * scene.count, strict=True):
            pixels = scene.read(band)[::ratio, ::ratio]
            grid = {"crs": scene.crs, "transform": scene.transform @ Affine.scale(ratio)}
            options = {name: value(ratio) if callable(value) else value for name, value in profile.items()}
            paths.append(scene_path.with_name(name_pattern.format(band)))
            options |= {"height": len(pixels), "width": pixels.shape[1], "count": 1, "dtype": pixels.dtype}
            with rasterio.open(paths[-1], "w", **grid, **options) as raster:
                raster.write(pixels, 1)
    return paths


def write_scene_files(generator, directory, side, band_suffix=None, **profile):
    """Write a scene in the new `directory`, as a file per band if `band_suffix` is set. Return the paths."""
    directory.mkdir(parents=True)
    if not band_suffix:
        return [
            generator.write_scene(
                directory / ("scene.img" if "driver" in profile else "scene.tif"), side, **profile
            )
        ]
    multiband = generator.write_scene(directory / "multiband.tif", side, **TILED)
    paths = write_band_files(multiband, f"{directory.name}_{{:02}}{band_suffix}", **profile)
    multiband.unlink()
    os.sync()
    return paths
