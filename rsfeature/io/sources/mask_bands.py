"""Recognise the masks among the bands of a raster, and read mask files."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from rasterio.windows import Window

from rsfeature.errors import RsfeatureError
from rsfeature.io.sources.gdal_metadata import RasterMetadata, get_file_stem, read_raster_metadata
from rsfeature.options import Location
from rsfeature.products.file_names import list_quality_layers
from rsfeature.products.lookup import find_layers, find_product, may_end_with_fmask
from rsfeature.products.quality import ALPHA, BINARY_MASK, FMASK, UNNAMED_FMASK, MaskEncoding, has_only_codes
from rsfeature.raster.inspection import read_band_sample
from rsfeature.raster.masks import Mask
from rsfeature.raster.reader import SourceBandReader
from rsfeature.raster.source import SourceBand
from rsfeature.storage.urls import make_absolute

_STRIP_HEIGHT = 512


def separate_masks(
    raster: RasterMetadata, read_sample: Callable[[SourceBand], np.ndarray]
) -> tuple[list[SourceBand], list[Mask]]:
    """Return the bands and the masks of `raster`. A mask in a multiband file also remains an auxiliary band.

    A band is a mask only if the values from `read_sample` match an encoding that its name or tag implies.
    """
    if _is_multiband_mask(raster):
        return [], []
    bands, masks, names = [], list(raster.masks), [band.band.name for band in raster.source_bands]
    for source_band in raster.source_bands:
        if encodings := _list_declared_encodings(source_band, raster, names):
            sample, is_ancillary = read_sample(source_band), _is_ancillary(source_band, names)
            # A lazy array gives no sample. Beside a quality layer, "cloud" is then the product's probability.
            is_probability = is_ancillary and not sample.size and _has_quality_layer(names)
            encoding = None if is_probability else _select_encoding(encodings, sample)
            if encoding or is_ancillary:
                source_band = replace(source_band, band=replace(source_band.band, auxiliary=True))
            if encoding:
                masks.append(Mask(source_band, encoding))
                if source_band.is_separate_file:
                    continue
        bands.append(source_band)
    return bands, masks


def _is_multiband_mask(raster: RasterMetadata) -> bool:
    """Return whether `raster` has the name and the dtype of a multiband mask file, such as a UDM2."""
    is_byte = all(band.dtype == "uint8" and not band.is_separate_file for band in raster.source_bands)
    return is_byte and any(layer.is_multiband for layer in list_quality_layers(raster.name, at_end=False))


def _list_declared_encodings(
    source_band: SourceBand, raster: RasterMetadata, names: list[str | None]
) -> list[MaskEncoding]:
    """List the encodings that the tag, name or position of `source_band` in `raster` implies."""
    band, source_bands, hint = source_band.band, raster.source_bands, get_file_stem(source_band.source.name)
    if len(source_bands) == 1 or band.auxiliary:
        return []
    if source_band.is_alpha:
        return [ALPHA]
    if source_band is source_bands[-1] and re.fullmatch(r"(band|layer)?\d*", band.key or ""):
        return [UNNAMED_FMASK] if may_end_with_fmask(hint, names) else []
    layers = list_quality_layers(band.name or "", hint, names)
    return [layer.encoding for layer in layers if layer.encoding]


def _is_ancillary(source_band: SourceBand, names: list[str | None]) -> bool:
    """Return whether `source_band` is an ancillary layer with the name of a mask, as a probability may be."""
    layers = find_layers(names, get_file_stem(source_band.source.name))
    layer = layers[names.index(source_band.band.name)]
    has_product_bands = any(other and other.wavelength for other in layers)
    return has_product_bands and layer is not None and layer.role == "ancillary"


def _has_quality_layer(names: list[str | None]) -> bool:
    return any(layer and layer.encoding not in (None, ALPHA) for layer in find_layers(names))


def _select_encoding(encodings: list[MaskEncoding], sample: np.ndarray) -> MaskEncoding | None:
    """Return the first of `encodings` that matches `sample`. In a scene, an Fmask of 1 is water."""
    encoding = next((encoding for encoding in encodings if encoding.matches_values(sample)), None)
    if encoding and encoding.may_be_binary and encoding != FMASK and sample.max(initial=0) == 1:
        return BINARY_MASK
    return encoding


def read_mask_file(location: Location) -> tuple[Mask, ...]:
    """Read the mask at `location`. It is binary unless its name and values both match another encoding."""
    path = make_absolute(os.fspath(location))
    bands, stem = read_raster_metadata(path).source_bands, get_file_stem(path)
    layers = list_quality_layers(bands[0].band.name or "", stem, [band.band.name for band in bands])
    for layer in *layers, *list_quality_layers(stem, stem, at_end=False):
        encoding = layer.encoding
        if not encoding or encoding == ALPHA or (len(bands) > 1 and not layer.is_multiband):
            continue
        if encoding.matches_values(read_band_sample(bands[0])):
            if encoding.may_be_binary and not _is_original_layer(stem) and _is_binary(bands[0]):
                break
            return tuple(Mask(band, encoding) for band in bands[: layer.mask_band_count])
    if len(bands) > 1:
        raise RsfeatureError(f"--mask must have one band; {bands[0].source.name} has {len(bands)} bands.")
    return (Mask(bands[0], BINARY_MASK),)


def _is_original_layer(stem: str) -> bool:
    """Return whether `stem` is the unchanged name of a product's quality layer."""
    return bool(find_product(stem) and list_quality_layers(stem, stem))


def _is_binary(band: SourceBand) -> bool:
    """Return whether all valid values of `band` are 0, 1 or 255. A sample could miss a small cloud."""
    return all(
        has_only_codes((0, 1, 255), values[np.isfinite(values) & (values != band.stored_nodata)])
        for values in _read_strips(band)
    )


def _read_strips(band: SourceBand) -> Iterator[np.ndarray]:
    height, width = band.source.grid.shape
    with SourceBandReader(band.source.grid) as reader:
        for top in range(0, height, _STRIP_HEIGHT):
            yield reader.read([band], Window(0, top, width, min(_STRIP_HEIGHT, height - top)))
