"""Synthetic scenes: square fields of overlapping Gaussian classes, so that maps have realistic speckle."""

import os

import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window

import rsfeature

FIELD_SIDE = 48
SPECTRA_PER_CLASS = 20_011
TILED = {"tiled": True, "blockxsize": 512, "blockysize": 512, "interleave": "band"}
DEFLATE = {"compress": "deflate", "num_threads": "all_cpus"}


class SceneGenerator:
    """A pool of spectra for each class, from which any number of scenes can be sampled."""

    def __init__(self, rng, band_count=12, class_count=9, dtype="uint16"):
        self.rng, self.class_count = rng, class_count
        m, n = class_count, band_count
        means = rng.uniform(1500, 3500, (n, 1)) + rng.normal(0, 450 / np.sqrt(n), (m, n, 1))
        covariance_factors = rng.normal(0, 110 / np.sqrt(n), (m, n, n)) + 60 * np.eye(n)
        spectra = np.hstack(means + covariance_factors @ rng.normal(size=(m, n, SPECTRA_PER_CLASS)))
        self.spectra = (spectra.clip(100, 5000) / {"uint8": 20, "float32": 1e4}.get(dtype, 1)).astype(dtype)

    def generate_pixels(self, height, width):
        """Return (band, y, x) pixels and their (y, x) class ids."""
        fields = self.rng.integers(self.class_count, size=(height // FIELD_SIDE + 1, width // FIELD_SIDE + 1))
        fields.flat[: self.class_count] = np.arange(self.class_count)[: fields.size]
        class_indices = fields.repeat(FIELD_SIDE, 0).repeat(FIELD_SIDE, 1)[:height, :width]
        offsets = self.rng.integers(SPECTRA_PER_CLASS, size=class_indices.shape)
        pixels = self.spectra.take(class_indices * SPECTRA_PER_CLASS + offsets, 1)
        return pixels, (class_indices + 1).astype("uint8")

    def train_model(self, k, directory=None):
        """Return a model with unregularised covariances, as the peers use, and its pixels and labels.

        With `directory`, also save model.json and the peers' inputs, peers.npz.
        """
        pixels, labels = self.generate_pixels(8 * FIELD_SIDE, 8 * FIELD_SIDE)
        model = rsfeature.train(pixels, labels, k=k, regularize="none")
        if directory:
            model.save(directory / "model.json")
            np.savez(directory / "peers.npz", **compute_peer_inputs(model, pixels, labels))
        return model, pixels, labels

    def write_scene(self, path, side, labels_path=None, **profile):
        """Write a square scene of `side` pixels and, with `labels_path`, a raster that labels every pixel."""
        transform = Affine(10, 0, 300_000, 0, -10, 5_900_000)
        grid = {"height": side, "width": side, "crs": "EPSG:32633", "transform": transform}
        profile |= {"count": len(self.spectra), "dtype": self.spectra.dtype}
        labels = np.empty((side, side), "uint8")
        with rasterio.open(path, "w", **grid, **profile) as scene:
            for top in range(0, side, 1536):
                pixels, labels[top : top + 1536] = self.generate_pixels(min(1536, side - top), side)
                scene.write(pixels, window=Window(0, top, side, pixels.shape[1]))
        if labels_path:
            labels_profile = TILED | {"count": 1, "dtype": "uint8", "nodata": 0, "compress": "deflate"}
            with rasterio.open(labels_path, "w", **grid, **labels_profile) as raster:
                raster.write(labels, 1)
        os.sync()  # Otherwise the write-back of dirty pages would overlap a timed run.
        return path


def write_mosaic_vrt(tile, tiles_per_side):
    """Write a VRT that repeats the square uint16 `tile` `tiles_per_side` times along both axes."""
    with rasterio.open(tile) as raster:
        side, band_indices = raster.width, raster.indexes
    sources = "".join(
        f"<SimpleSource><SourceFilename>{tile}</SourceFilename><SourceBand>BAND</SourceBand>"
        f'<SrcRect xOff="0" yOff="0" xSize="{side}" ySize="{side}"/>'
        f'<DstRect xOff="{x * side}" yOff="{y * side}" xSize="{side}" ySize="{side}"/></SimpleSource>'
        for y, x in np.ndindex(tiles_per_side, tiles_per_side)
    )
    bands = "".join(
        f'<VRTRasterBand dataType="UInt16">{sources.replace("BAND", str(band))}</VRTRasterBand>'
        for band in band_indices
    )
    path, size = tile.with_suffix(".vrt"), side * tiles_per_side
    path.write_text(f'<VRTDataset rasterXSize="{size}" rasterYSize="{size}">{bands}</VRTDataset>')
    return path


def compute_peer_inputs(model, pixels, labels):
    """Return the projection of `model`, and the Gaussian of each projected class, estimated with NumPy."""
    reduced = pixels.transpose(1, 2, 0) @ model.matrix.T + model.offset
    groups = [reduced[labels == map_class.id] for map_class in model.classes]
    covariances = [np.atleast_2d(np.cov(group.T)) for group in groups]
    means = [group.mean(axis=0) for group in groups]
    return {"matrix": model.matrix, "offset": model.offset, "means": means, "covariances": covariances}
