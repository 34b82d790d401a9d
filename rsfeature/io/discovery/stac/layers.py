"""Identify the product of an item, and select one asset for each of its bands and masks."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rsfeature.bands import Band
from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.io.discovery.band_files import build_band_sort_key
from rsfeature.io.discovery.grouping import group_items
from rsfeature.io.discovery.stac.assets import Asset, list_raster_assets, read_band, read_bands
from rsfeature.io.discovery.stac.documents import LocatedItem
from rsfeature.io.discovery.stac.masks import MASK_ROLES, find_mask_encoding
from rsfeature.io.sources.gdal_metadata import get_file_stem
from rsfeature.products.file_names import parse_file_name
from rsfeature.products.lookup import NUMBERED_KEY_PATTERN, find_layers, find_product, find_sensor
from rsfeature.products.schema import Product, Sensor, build_band_key
from rsfeature.products.stac import (
    COLLECTION_PRODUCTS,
    COPY_SUFFIX_PATTERN,
    PRODUCT_ID_PROPERTIES,
    SUPERSEDED_ASSET_PATTERN,
)

_ANCILLARY_ROLES = {
    *MASK_ROLES, "metadata", "labels", "labels-raster", "saturation", "water-mask", "land-water", "snow-ice",
    "incidence-angle", "local-incidence-angle", "azimuth", "sun-azimuth", "sun-elevation", "terrain-shadow",
    "terrain-occlusion", "terrain-illumination",
}  # fmt: skip
_parse_file_name = functools.lru_cache(maxsize=64)(parse_file_name)  # items repeat names such as B04


@dataclass(frozen=True, eq=False)
class ItemLayers:
    """The usable assets of one item."""

    source: LocatedItem
    product: Product | None
    product_id: str  # empty if only the name of its collection shows `product`
    hint: str  # the text that names its sensor
    band_assets: tuple[Asset, ...] = ()
    mask_assets: tuple[Asset, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return self.source.item.id

    @property
    def assets(self) -> tuple[Asset, ...]:
        return self.band_assets + self.mask_assets

    @functools.cached_property
    def sensor(self) -> Sensor | None:
        return find_sensor(self.hint)

    def get_property(self, keys: Sequence[str]) -> Any:
        """Return the first of the properties `keys` that the item has, or None."""
        values = map(self.source.item.properties.get, keys)
        return next((value for value in values if value is not None), None)


def select_layers(source: LocatedItem) -> ItemLayers:
    """Select the assets of the item, with the bands in the order of its files. Raise if it has no band."""
    item, assets = source.item, list_raster_assets(source)
    ids = *(str(item.properties.get(key, "")) for key in PRODUCT_ID_PROPERTIES), item.id
    product_id = next(filter(find_product, (*ids, *(get_file_stem(asset.href) for asset in assets))), "")
    product = find_product(product_id) or COLLECTION_PRODUCTS.get(item.collection_id or "")
    hint = f"{product_id} {item.properties.get('platform') or ''} {item.id} {item.collection_id or ''}"
    layers = ItemLayers(source, product, product_id, hint)
    assets = _identify_assets(assets, layers)

    bands = [asset for asset in assets if _is_band(asset, product)]
    bands = _select_copies([asset for asset in bands if "visual" not in asset.roles] or bands)
    if not bands:
        raise RsfeatureError(
            f"The STAC item {item.id} has no asset with bands; its assets are "
            f"{format_names(list(item.assets), 6) or 'none'}. Pass items that have raster data."
        )
    if len(bands) == 1 and not bands[0].bands:
        bands = [replace(bands[0], bands=read_bands(item.properties, bands[0].fields))]
    bands.sort(key=lambda asset: build_band_sort_key(asset.name))
    masks = [asset for asset in assets if asset.encoding]
    masks = _select_copies([asset for asset in masks if _has_product_encoding(asset, product)] or masks)
    notes = tuple(
        f"The asset '{asset.key}' does not declare its classes, so it masks nothing. Pass it with --mask."
        for asset in assets
        if not masks and asset.roles & MASK_ROLES and not asset.layer
    )
    return replace(layers, band_assets=tuple(bands), mask_assets=tuple(masks), notes=notes)


def _identify_assets(assets: Sequence[Asset], item: ItemLayers) -> list[Asset]:
    """Give each of `assets` its name, its layer and any mask encoding."""
    product_layers = item.product.layers_by_key if item.product else {}
    keys = [re.sub(COPY_SUFFIX_PATTERN, "", asset.key) for asset in assets]
    key_layers = find_layers(keys, item.hint, is_product=True)
    names = [
        key
        if layer and layer.role in ("ancillary", "quality")
        else _derive_name(asset, key, bool(layer), item)
        for asset, key, layer in zip(assets, keys, key_layers, strict=True)
    ]
    results = []
    for asset, name, layer in zip(assets, names, find_layers(names, item.hint, is_product=True), strict=True):
        layer = product_layers.get(build_band_key(name)) or layer
        asset = replace(asset, name=name, layer=layer)
        encoding = find_mask_encoding(asset, item.hint)
        has_one_band = not asset.bands and (not layer.is_multiband if layer else encoding)
        bands = (read_band((), asset.fields),) if has_one_band else asset.bands
        results.append(replace(asset, bands=bands, encoding=encoding))
    return results


def _derive_name(asset: Asset, key: str, is_known_key: bool, item: ItemLayers) -> str:
    """Name the only band of `asset` by its number in the sensor, so that every provider gives one name."""
    if asset.bands[1:] or "visual" in asset.roles:
        return key
    declared_name = asset.bands[0].name if asset.bands else None
    if item.sensor and not (item.product and item.product.is_multiband):
        for name in _parse_file_name(get_file_stem(asset.href)).band, key, declared_name:
            band_key = Band(name).key or ""
            if name and NUMBERED_KEY_PATTERN.fullmatch(band_key) and band_key in item.sensor.bands_by_key:
                return name
    return key if is_known_key else declared_name or key


def _has_product_encoding(asset: Asset, product: Product | None) -> bool:
    return bool(product and any(layer.encoding is asset.encoding for layer in product.layers))


def is_spectral(asset: Asset) -> bool:
    """Return whether the band or bands of `asset` are a sensor's, and not derived or ancillary data."""
    return bool(asset.layer or asset.bands[1:] or any(band.wavelength for band in asset.bands))


def _is_band(asset: Asset, product: Product | None) -> bool:
    if asset.encoding or (asset.layer and asset.layer.role in ("ancillary", "quality")):
        return False
    if is_spectral(asset):
        return True
    return not asset.roles & _ANCILLARY_ROLES and not (product and len(asset.bands) == 1)


def _select_copies(assets: Sequence[Asset]) -> list[Asset]:
    """Select one of `assets` for each band. Items repeat bands at other resolutions and in other formats."""

    def identify_bands(asset: Asset) -> object:
        names = [band.name or asset.key for band in asset.bands] if asset.bands[1:] else [asset.name]
        return tuple(map(build_band_key, names))

    def rank_copy(asset: Asset) -> tuple:
        pixel_size = asset.grid.pixel_size[0] if asset.grid else asset.fields.get("gsd") or 0
        is_jpeg = "jp2" in f"{asset.key} {asset.fields.get('type')}"
        return pixel_size, is_jpeg, bool(re.match(SUPERSEDED_ASSET_PATTERN, asset.key)), asset.key

    return [min(copies, key=rank_copy) for copies in group_items(assets, identify_bands)]
