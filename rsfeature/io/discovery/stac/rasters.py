"""Join the fields of an item, the table of products and the headers of its assets into one raster."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rsfeature.bands import DIGITAL_NUMBERS
from rsfeature.errors import redact_credentials
from rsfeature.io.discovery.product_metadata import apply_mtl_file, declares_scaling
from rsfeature.io.discovery.stac.assets import Asset, DeclaredBand, read_band
from rsfeature.io.discovery.stac.layers import ItemLayers, is_spectral
from rsfeature.io.discovery.stac.offsets import get_baseline_offset
from rsfeature.io.sources.declared_source import DeclaredSource
from rsfeature.io.sources.gdal_metadata import RasterMetadata
from rsfeature.io.sources.sensors import identify_bands
from rsfeature.products.lookup import find_layers
from rsfeature.products.quality import ALPHA, BINARY_MASK
from rsfeature.products.schema import Layer
from rsfeature.products.table import METADATA_FILE_PATTERN
from rsfeature.raster.inspection import read_band_sample
from rsfeature.raster.masks import Mask
from rsfeature.raster.source import SourceBand
from rsfeature.storage.input_files import get_file_name, open_local_copy

type Headers = Mapping[Asset, RasterMetadata]

_DEFAULT_TILE_SIZE = 512
_DTYPES = {"uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "float32", "float64"}
# These have names and roles that probabilities have too, so their values must confirm them.
_DOUBTFUL_ENCODINGS = BINARY_MASK, ALPHA


def has_declared_header(asset: Asset) -> bool:
    """Return whether the item gives the grid of `asset`, and the number and names of its bands."""
    return bool(asset.grid and asset.bands and (len(asset.bands) == 1 or all(b.name for b in asset.bands)))


def has_declared_values(item: ItemLayers, asset: Asset) -> bool:
    """Return whether the item and the table of products also say what the stored values of `asset` mean."""
    if asset.encoding:
        return asset.encoding not in _DOUBTFUL_ENCODINGS
    if item.product and item.product.scalings:
        return True
    return all(band.scale not in (None, 1) and band.nodata is not None for band in asset.bands)


def build_declared_header(asset: Asset, template: RasterMetadata | None = None) -> RasterMetadata:
    """Describe `asset` without opening it, with the tiles and types of a `template` from a similar item."""
    assert asset.grid is not None
    if template:
        tile_shape = template.source_bands[0].source.tile_shape
        storage = [(band.dtype, band.nodata) for band in template.source_bands]
    else:
        tile_shape = _DEFAULT_TILE_SIZE, _DEFAULT_TILE_SIZE
        storage = [(band.dtype if band.dtype in _DTYPES else "uint16", None) for band in asset.bands]
    dtypes = tuple(dtype for dtype, _ in storage)
    name = redact_credentials(asset.href)
    source = DeclaredSource(name, asset.grid, tile_shape, asset.href, (asset.href,), dtypes=dtypes)
    bands = (SourceBand(source, index, dtype, nodata=nodata) for index, (dtype, nodata) in enumerate(storage))
    return RasterMetadata(asset.key, tuple(bands))


def build_raster(item: ItemLayers, headers: Headers, reads_files: bool) -> RasterMetadata:
    """Describe the bands and masks of `item`. With `reads_files`, read the files that their meaning needs."""
    rows = [row for asset in item.band_assets for row in _pair_bands(asset, headers[asset])]
    has_spectral_assets = any(map(is_spectral, item.band_assets))
    names = [name for *_, name in rows]
    is_product = bool(item.product_id)
    layers = find_layers(names, item.hint, is_product)
    # Providers round wavelengths differently, so those of a known sensor come from the table.
    wavelengths = [
        None if item.sensor and layer in item.sensor.bands else declared.wavelength or stored.band.wavelength
        for (_, declared, stored, _), layer in zip(rows, layers, strict=True)
    ]
    bands = identify_bands(names, wavelengths, item.hint, is_product)
    source_bands = []
    for (asset, declared, stored, _), band, layer in zip(rows, bands, layers, strict=True):
        if has_spectral_assets and not is_spectral(asset) and len(headers[asset].source_bands) == 1:
            band = replace(band, auxiliary=True)
        source_bands.append(_apply_scaling(replace(stored, band=band), declared, layer, item))
    if item.product and item.product.metadata == "MTL" and source_bands[0].dtype.startswith("uint"):
        source_bands = _apply_mtl_asset(source_bands, item) if reads_files else source_bands

    masks, notes = [mask for asset in item.band_assets for mask in headers[asset].masks], list(item.notes)
    for asset in item.mask_assets:
        assert asset.encoding is not None
        mask_bands = headers[asset].source_bands[: asset.layer.mask_band_count if asset.layer else 1]
        is_doubtful = reads_files and asset.encoding in _DOUBTFUL_ENCODINGS
        if is_doubtful and not asset.encoding.matches_values(read_band_sample(mask_bands[0])):
            notes.append(
                f"The asset '{asset.key}' is not binary, so it masks nothing. Derive a --mask from it."
            )
        else:
            masks += [Mask(band, asset.encoding) for band in mask_bands]
    return RasterMetadata(item.id, tuple(source_bands), tuple(masks), notes=tuple(notes))


def _pair_bands(
    asset: Asset, header: RasterMetadata
) -> list[tuple[Asset, DeclaredBand, SourceBand, str | None]]:
    """List each band of `asset` as its item declares it and as `header` has it, with its name."""
    stored_bands = header.source_bands
    declared_bands: Sequence[DeclaredBand] = asset.bands
    if len(declared_bands) != len(stored_bands):
        # An alpha band may be unlisted. Any other list is of another file.
        has_alpha = len(declared_bands) == len(stored_bands) - 1 and stored_bands[-1].is_alpha
        default = read_band((), asset.fields)
        declared_bands = [*declared_bands, DeclaredBand()] if has_alpha else [default] * len(stored_bands)
    if len(stored_bands) == 1:
        return [(asset, declared_bands[0], stored_bands[0], asset.name)]
    return [
        (asset, declared, stored, declared.name or stored.band.name)
        for declared, stored in zip(declared_bands, stored_bands, strict=True)
    ]


def _apply_scaling(
    band: SourceBand, declared: DeclaredBand, layer: Layer | None, item: ItemLayers
) -> SourceBand:
    """Set the scale, offset and nodata of `band` from the item, else its header, else the product table."""
    scaling = item.product.scalings.get(layer.role) if item.product and layer else None
    scaling = scaling if band.dtype in ("int16", "uint16") else None
    nodata = next(
        (v for v in (declared.nodata, band.nodata, scaling and scaling.nodata) if v is not None), None
    )
    band = replace(band, nodata=nodata, band=replace(band.band, units=scaling and scaling.units))
    default_offset = scaling.offset + (get_baseline_offset(item) or 0) if scaling else 0.0
    if declared.scale not in (None, 0, 1) or declared.offset:
        offset = declared.offset if declared.offset is not None else band.offset or default_offset
        is_inferred = (declared.scale, offset) != (band.scale, band.offset)
        return replace(band, scale=declared.scale or band.scale, offset=offset, is_scale_inferred=is_inferred)
    if scaling and not declares_scaling(band):
        return replace(band, scale=scaling.scale, offset=default_offset, is_scale_inferred=True)
    return band


def _apply_mtl_asset(source_bands: Sequence[SourceBand], item: ItemLayers) -> list[SourceBand]:
    """Convert the bands of a Landsat Level-1 item as its files would be, which needs its MTL file."""
    hrefs = [
        href for href in item.source.list_hrefs() if re.search(METADATA_FILE_PATTERN, get_file_name(href))
    ]
    if not hrefs:
        return [
            replace(band, band=replace(band.band, units=None if declares_scaling(band) else DIGITAL_NUMBERS))
            for band in source_bands
        ]
    with open_local_copy(hrefs[0]) as path:
        return apply_mtl_file(source_bands, path)
