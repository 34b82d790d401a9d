"""Identify sensors, products and layers from file and band names."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from rsfeature.products.schema import DEFAULT_ROLES, Layer, Product, Sensor, build_band_key, index_layers
from rsfeature.products.sensors import COMMON_AUXILIARY_BANDS, COMMON_BANDS, OLI, SENSORS, TM
from rsfeature.products.table import COMMON_MASKS, PRODUCTS

NUMBERED_KEY_PATTERN = re.compile(r"b\d+(?:a|vcid\d)?")
# The layers whose names need no context.
DISTINCTIVE_LAYERS = (
    *COMMON_MASKS,
    *(layer for product in PRODUCTS for layer in product.layers if not layer.is_generic),
)
_CONTEXT_FREE_LAYERS = index_layers([*COMMON_BANDS, *COMMON_AUXILIARY_BANDS, *DISTINCTIVE_LAYERS])
_ID_PATTERNS = [(product, pattern) for product in PRODUCTS for pattern in product.id_patterns.values()]


def match_product_id(text: str) -> tuple[Product, re.Match[str]] | None:
    """Return the first product whose id is in `text`, a file name or a STAC id, with the match of that id."""
    matches = ((product, re.search(pattern, text, re.IGNORECASE)) for product, pattern in _ID_PATTERNS)
    return next(((product, match) for product, match in matches if match), None)


def find_product(text: str) -> Product | None:
    """Return the first product whose id is in `text`."""
    return match[0] if (match := match_product_id(text)) else None


def list_sensors_with_bands(keys: Collection[str], sensors: Iterable[Sensor] = SENSORS) -> list[Sensor]:
    """List the `sensors` that have a band for every numbered one of the band `keys`."""
    numbered = set(filter(NUMBERED_KEY_PATTERN.fullmatch, keys))
    return [sensor for sensor in sensors if numbered <= sensor.bands_by_key.keys()]


def list_plausible_sensors(keys: Collection[str]) -> list[Sensor]:
    """List the sensors in which the numbered `keys` are all default bands, or else those that have them."""
    sensors, numbered = list_sensors_with_bands(keys), list(filter(NUMBERED_KEY_PATTERN.fullmatch, keys))
    return [
        sensor
        for sensor in sensors
        if all(sensor.bands_by_key[key].role in DEFAULT_ROLES for key in numbered)
    ] or sensors


def find_sensor(hint: str, names: Sequence[str | None] = ()) -> Sensor | None:
    """Return the sensor that `hint` names first, or else the only one that can have the band `names`.

    `hint` is a file name, a product id, a platform or a collection.
    """
    keys = _list_keys(names)
    matches = {sensor: re.search(rf"(?<![a-z\d])(?:{sensor.pattern})", hint.lower()) for sensor in SENSORS}
    positions = {sensor: match.start() for sensor, match in matches.items() if match}
    if positions:  # a stack of several sensors may name each, so prefer one that has any of the bands
        return min(
            positions, key=lambda sensor: (sensor.bands_by_key.keys().isdisjoint(keys), positions[sensor])
        )
    text = " ".join(filter(None, names))
    for sensor in SENSORS:
        if sensor.signature and re.search(sensor.signature, text, re.IGNORECASE):
            return sensor
    products = _list_products_with_layers(keys, PRODUCTS)
    sensors = list_sensors_with_bands(keys, {sensor for product in products for sensor in product.sensors})
    return sensors[0] if len(sensors) == 1 else None


def list_products(hint: str, names: Sequence[str | None] = ()) -> list[Product]:
    """List the product whose id is in `hint`, or else those that best explain the band `names`."""
    if product := find_product(hint):
        return [product]
    sensor = find_sensor(hint, names)
    products = [product for product in PRODUCTS if sensor in (None, *product.sensors)]
    return _list_products_with_layers(_list_keys(names), products) or (products if sensor else [])


def find_layers(names: Sequence[str | None], hint: str = "", is_product: bool = False) -> list[Layer | None]:
    """Return the layer of each of the band or asset `names` of one acquisition, or None if it is unknown.

    A band that is named only by its number keeps a default role in a stack that a user assembled. It is
    thermal, panchromatic or cirrus only if `is_product`, or if a quality or ancillary layer accompanies it.
    """
    keys, sensor, products = _list_keys(names), find_sensor(hint, names), list_products(hint, names)
    bands = sensor.bands_by_key if sensor and list_sensors_with_bands(keys, [sensor]) else {}
    is_product = is_product or bool(_list_products_with_layers(keys, products))
    layers = []
    for name, key in zip(names, keys, strict=True):
        candidates = [product.layers_by_key[key] for product in products if key in product.layers_by_key]
        layer = bands.get(key) or next(iter(candidates), None) or _CONTEXT_FREE_LAYERS.get(key)
        if layer and key not in bands and len({candidate.wavelength for candidate in candidates}) > 1:
            layer = replace(layer, wavelength=None)
        is_only_number = re.match(r"(?i)b(and)?.?\d", name or "")
        if layer and layer.role not in DEFAULT_ROLES and is_only_number and not is_product:
            layer = replace(layer, role="reflectance")
        layers.append(layer)
    return layers


def list_band_aliases(sensor: Sensor, key: str) -> list[str]:
    """List the keys of all names of the band `key` of `sensor`, such as red and nbart_red for B4."""
    if not (band := sensor.bands_by_key.get(key)):
        return []
    layers = [layer for product in PRODUCTS if sensor in product.sensors for layer in product.layers]
    ratios = {layer: layer.wavelength / (band.wavelength or 1) for layer in layers if layer.wavelength}
    return list(index_layers([band, *(layer for layer, ratio in ratios.items() if abs(ratio - 1) < 0.02)]))


def may_end_with_fmask(hint: str, names: Sequence[str | None]) -> bool:
    """Return whether `names` are a Landsat stack, whose last band is by convention an unnamed Fmask."""
    is_landsat = build_band_key(names[0] or "") == "band1reflectance" or find_sensor(hint) in (TM, OLI)
    return is_landsat and len(names) > 6


def _list_keys(names: Sequence[str | None]) -> list[str]:
    """Return the key of each of `names`, or an empty string for None."""
    # "band 4 reflectance" is the sensor's band 4, whereas a bare "Band 4" is only the fourth in the file.
    return [re.sub(r"^band0*(\d+)[a-z]{4}.*", r"b\1", build_band_key(name or "")) for name in names]


def _list_products_with_layers(keys: Collection[str], products: Iterable[Product]) -> list[Product]:
    """List the `products` that have the most distinctive layers among `keys`, and at least one."""
    counts = {
        product: sum(not product.layers_by_key[key].is_generic for key in product.layers_by_key.keys() & keys)
        for product in products
    }
    max_count = max(counts.values(), default=0)
    return [product for product, count in counts.items() if count == max_count > 0]
