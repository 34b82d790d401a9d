"""Parse the name of a file into its product id and its layer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rsfeature.products.lookup import DISTINCTIVE_LAYERS, find_sensor, list_products, match_product_id
from rsfeature.products.schema import RESOLUTION_SUFFIX_PATTERN, Layer, Product, build_band_key, index_layers
from rsfeature.products.sensors import COMMON_BANDS
from rsfeature.products.table import BAND_NUMBER_PATTERN, COMMON_MASKS, PRODUCTS

_MAX_NAME_WORDS = 9
_FINAL_LAYERS = index_layers([*COMMON_BANDS, *DISTINCTIVE_LAYERS, Layer("qa", role="ancillary")])
_QUALITY_LAYERS = index_layers(layer for layer in DISTINCTIVE_LAYERS if layer.encoding)
_GENERIC_QUALITY_LAYERS = index_layers(
    layer for product in PRODUCTS for layer in product.layers if layer.encoding
)


@dataclass(frozen=True)
class FileName:
    """The parts of a file name without its extension: `prefix`, the name of a layer, and `suffix`."""

    product: Product | None
    product_id: str | None  # equal for all files of one acquisition
    prefix: str  # the whole name if it has no band
    band: str | None = None  # the name of a band or a quality layer
    suffix: str = ""
    layer: Layer | None = None  # None for a band number that no product id explains

    @property
    def is_ancillary(self) -> bool:
        """Whether it names a layer that is neither a band nor a mask, such as a gap mask or an angle."""
        return self.layer is not None and self.layer.role == "ancillary"


def parse_file_name(stem: str) -> FileName:
    """Parse `stem`. A layer's name may be anywhere after a product id; without one, it must be at the end."""
    product, product_id, spans = None, None, list(_find_layer_names(stem, _FINAL_LAYERS, at_end=True))
    if result := match_product_id(stem):
        product, match = result
        product_id, sensor = "".join(match.groups()) or match[0], find_sensor(match[0])
        layers = (sensor.bands_by_key if sensor and not product.is_multiband else {}) | product.layers_by_key
        id_end = match.end(1 if match.groups() else 0)
        spans += [span for span in _find_layer_names(stem, layers) if span[0] >= id_end]
    number = [None, *re.finditer(BAND_NUMBER_PATTERN, stem)][-1]
    # "B4_qa" is still band 4, whereas "GM_B4" is a gap mask.
    spans = [span for span in spans if span[2].role != "ancillary" or not number or span[0] <= number.start()]
    # The longest name applies. Of equal ones, the product's layer is the last.
    if span := max(reversed(spans), key=lambda span: span[1] - span[0], default=None):
        start, end, layer = span
    elif number:
        (start, end), layer = number.span(), None
    else:
        return FileName(product, product_id, stem)
    if layer and layer.role == "ancillary":
        return FileName(product, product_id, stem, layer=layer)
    band = re.sub(r"(?i)^band_?", "B", stem[start:end])
    return FileName(product, product_id, stem[:start], band, stem[end:], layer)


def _find_layer_names(
    text: str, layers: Mapping[str, Layer], at_end: bool = False
) -> Iterator[tuple[int, int, Layer]]:
    """Yield the start, end and layer of each run of words in `text` whose key is in `layers`.

    With `at_end`, only a resolution such as _20m may follow the run.
    """
    words = list(re.finditer(r"[^\W_]+", RESOLUTION_SUFFIX_PATTERN.sub("", text)))
    last_indices = range(len(words))[-1:] if at_end else range(len(words))
    for last in last_indices:
        for first in words[max(last - _MAX_NAME_WORDS, 0) : last + 1]:
            name = text[first.start() : words[last].end()]
            if not RESOLUTION_SUFFIX_PATTERN.search(name) and (layer := layers.get(build_band_key(name))):
                yield first.start(), words[last].end(), layer


def list_quality_layers(
    text: str, hint: str = "", names: Sequence[str | None] = (), at_end: bool = True
) -> list[Layer]:
    """List the quality layers that `text` names, first those of the product of `hint` and the band `names`.

    Products give one name, such as Fmask, to different encodings.
    """
    key = build_band_key(text)
    spans = list(_find_layer_names(text, _QUALITY_LAYERS, at_end))
    spans.sort(key=lambda span: span[2] in COMMON_MASKS)  # "qa_pixel_clouds" may still hold the bits
    keys = [build_band_key(text[start:end]) for start, end, _ in spans]
    if not keys and key not in _GENERIC_QUALITY_LAYERS:
        return []
    products = list_products(hint, names)
    layers = [product.layers_by_key.get(name) for product in products for name in (key, *keys)]
    layers += [layer for name in keys for layer in DISTINCTIVE_LAYERS if name in index_layers([layer])]
    return [layer for layer in dict.fromkeys(layers) if layer and layer.encoding]


def list_mask_paths(path: str) -> list[str]:
    """List the paths at which a product would store a multiband mask of the image at `path`."""
    rules = (rule for product in PRODUCTS for rule in product.mask_paths)
    return [mask_path for rule in rules if (mask_path := re.sub(*rule, path, count=1)) != path]
