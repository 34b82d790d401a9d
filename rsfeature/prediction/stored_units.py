"""Convert between the reflectance of a product and its stored integers, if a model has the other of the two.

STAC items and whole products give reflectance. odc-stac and loose Sentinel-2 files give the integers, with
no scale. The check of units follows either conversion, as it follows any scene.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from rsfeature.bands import Band
from rsfeature.io.discovery.grouping import group_items
from rsfeature.io.sources.declared_source import DeclaredSource
from rsfeature.io.sources.gdal_source import GdalSource
from rsfeature.io.sources.offset_detection import OFFSET_RANGE, judge_offset, select_evidence_bands
from rsfeature.products.schema import Product
from rsfeature.products.sensors import MSI
from rsfeature.products.table import PRODUCTS
from rsfeature.raster.inspection import read_pixel_sample
from rsfeature.raster.scene import Scene
from rsfeature.raster.source import SourceBand

_FACTOR, _BASELINE_SHIFT = 10_000, 1000  # most products store 10,000 × reflectance; Sentinel-2 may add 1000
_MAX_REFLECTANCE = 2
_MIN_STORED_MAXIMUM = 1000  # a model with only lower values was trained on 8 bits, or on radiance
_MIN_STORED_MEDIAN = 100
_STORED_DTYPES, _WIDE_DTYPES = ("uint16", "int16"), ("int32", "float32", "float64")
_MIN_REFLECTANCE = -0.04


@dataclass(frozen=True)
class TrainingUnits:
    """The bands that a model reads, and the low and high quantiles of their training values."""

    bands: Sequence[Band]
    low: float
    high: float

    def list_evidence_bands(self, scene: Scene) -> list[list[int]]:
        """List, by date, the bands whose pixels decide how `scene` is converted to reflectance."""
        bands = _list_spectral_bands(scene)
        if not (product := self._find_product(scene, bands)):
            return []
        if not (product.baseline_offset or bands[0].dtype.startswith("float")):
            return []
        indices = {id(band): index for index, band in enumerate(scene.source_bands)}
        dates = map(select_evidence_bands, group_items(bands, lambda band: band.band.date))
        return [[indices[id(band)] for band in evidence.values()] for evidence in dates]

    def convert_scene(self, scene: Scene, samples: Sequence[np.ndarray] | None = None) -> Scene:
        """Return `scene` in these units, if both are of a known sensor.

        `samples` has the (pixel, band) measurements of each list of evidence bands. By default they are read.
        """
        bands = _list_spectral_bands(scene)
        if product := self._find_product(scene, bands):
            if samples is None:
                samples = [_read_sample(scene, indices) for indices in self.list_evidence_bands(scene)]
            return _convert_to_reflectance(scene, bands, product, samples)
        is_stored = self.high > _MIN_STORED_MAXIMUM and all(b.wavelength and not b.units for b in self.bands)
        return self._convert_to_stored(scene, bands) if bands and is_stored else scene

    def _find_product(self, scene: Scene, bands: Sequence[SourceBand]) -> Product | None:
        """Return the product whose stored values the spectral `bands` may be, if the model needs reflectance.

        The masks of `scene` identify it, else its sensor, else the sensor of the model.
        """
        is_reflectance = all(band.wavelength and band.units in (None, "reflectance") for band in self.bands)
        is_unscaled = all(band.scale == 1 and abs(band.offset) < 1 and not band.band.units for band in bands)
        if not (bands and is_unscaled and is_reflectance and 0 < self.high < _MAX_REFLECTANCE):
            return None
        band = bands[0]
        products = [product for product in PRODUCTS if "reflectance" in product.scalings]
        titles = {mask.encoding.title for mask in scene.masks}
        sensor = band.band.sensor or self.bands[0].sensor
        products = [
            product
            for product in products
            if any(layer.encoding and layer.encoding.title in titles for layer in product.layers)
        ] or [product for product in products if sensor in [item.name for item in product.sensors]]
        # Level-1 has the bands and the mask of Landsat's Level-2, but a scale for each acquisition.
        is_level_1 = any(item.units and (item.name or "").startswith("B") for item in self.bands)
        scalings = {product: product.scalings["reflectance"] for product in products}
        products = [product for product in products if not (is_level_1 and scalings[product].offset)]
        is_widened = band.dtype not in _STORED_DTYPES
        return next((item for item in products if is_widened or band.dtype == scalings[item].dtype), None)

    def _convert_to_stored(self, scene: Scene, bands: Sequence[SourceBand]) -> Scene:
        if not all(0 < band.scale < 1e-3 and band.sun_sine == 1 for band in bands):
            return scene
        first = bands[0]
        if first.scale != 1 / _FACTOR and self.low * first.scale + first.offset > _MIN_REFLECTANCE:
            converted = {band: _set_scaling(band, 1.0, 0.0) for band in bands}
            return _replace_bands(scene, converted, "stored values, so the scale and offset are not applied")
        is_shifted = first.band.sensor == MSI.name and OFFSET_RANGE[0] <= self.low <= OFFSET_RANGE[1]
        shift = _BASELINE_SHIFT * is_shifted
        converted = {
            band: _set_scaling(band, band.scale * _FACTOR, band.offset * _FACTOR + shift) for band in bands
        }
        return _replace_bands(scene, converted, f"stored values, taken as 10,000 × reflectance + {shift}")


def _list_spectral_bands(scene: Scene) -> list[SourceBand]:
    """List the reflective bands of `scene` whose type can hold the integers of a product.

    xarray widens them to a common type, and odc-stac to float32 if the item declares none.
    """
    bands = (band for band in scene.source_bands if band.band.wavelength and not band.band.auxiliary)
    return [
        band
        for band in bands
        if band.dtype in _STORED_DTYPES
        or (band.dtype in _WIDE_DTYPES and not isinstance(band.source, GdalSource))
    ]


def _read_sample(scene: Scene, band_indices: Sequence[int]) -> np.ndarray:
    if isinstance(scene.source_bands[0].source, DeclaredSource):  # only a plan lacks the scale of an item
        return np.empty((0, len(band_indices)))
    with scene.open(band_indices) as reader:
        return read_pixel_sample(scene, reader)


def _convert_to_reflectance(
    scene: Scene, bands: Sequence[SourceBand], product: Product, samples: Sequence[np.ndarray]
) -> Scene:
    """Scale `bands` as `product` does. The `samples` of each date show whether it has Sentinel-2's offset."""
    if bands[0].dtype.startswith("float"):
        values = np.concatenate([[], *(sample[np.isfinite(sample)] for sample in samples)])
        if not len(values) or np.median(values) < _MIN_STORED_MEDIAN:
            return scene
    scaling, converted = product.scalings["reflectance"], dict[SourceBand, SourceBand]()
    for date_bands, sample in zip_longest(group_items(bands, lambda band: band.band.date), samples):
        offset = date_bands[0].offset or scaling.offset
        if product.baseline_offset and not offset and sample is not None:
            has_offset = judge_offset(dict(zip(select_evidence_bands(date_bands), sample.T, strict=True)))
            offset = product.baseline_offset[1] if has_offset else 0
        converted |= {band: replace(band, scale=scaling.scale, offset=float(offset)) for band in date_bands}
    offsets = " or ".join(f"{value:g}" for value in sorted({band.offset for band in converted.values()}))
    conversion = f"a scale of {scaling.scale:g} and an offset of {offsets}"
    return _replace_bands(scene, converted, f"reflectance, so the stored values get {conversion}")


def _set_scaling(band: SourceBand, scale: float, offset: float) -> SourceBand:
    return replace(band, band=replace(band.band, units=None), scale=scale, offset=offset)


def _replace_bands(scene: Scene, converted: dict[SourceBand, SourceBand], description: str) -> Scene:
    note = f"The model was trained on {description}. --scale and --offset override this."
    source_bands = tuple(converted.get(band, band) for band in scene.source_bands)
    return replace(scene, source_bands=source_bands, notes=(*scene.notes, note))
