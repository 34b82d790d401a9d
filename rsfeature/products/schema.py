"""The types of the entries in the table of products."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from rsfeature.products.quality import MaskEncoding

type Role = Literal[
    "reflectance", "index", "backscatter", "thermal", "panchromatic", "cirrus", "quality", "ancillary"
]
DEFAULT_ROLES = "reflectance", "index", "backscatter"  # used without --bands

RESOLUTION_SUFFIX_PATTERN = re.compile(r"(?i)[\W_][126]0m$")
# The text that distributors add to a band's name, as (pattern, replacement) on the lower-case name.
_KEY_RULES: tuple[tuple[str, str], ...] = (
    (RESOLUTION_SUFFIX_PATTERN.pattern, ""),
    (r"^(b\d+a?)[\W_]\d+m$", r"\1"),
    (r"^(sur_refl_b\d+|qc_\d+m|state_1km)_1$", r"\1"),  # the first observation of a daily MODIS file
    (r"[\W_]+", ""),
    (r"^(?:250m|500m|1km|cmg005deg)(?:16days|monthly)(?=.)", ""),
    (r"^(blue|red|nir|mir)reflectance$", r"\1"),
    (r"^(?:(?:sr|st|toa|ta|bt|surrefl|nadirreflectance|nbart?)b(?:and)?|b)0*(?=\d+a?$)", "b"),
)


@functools.lru_cache(maxsize=8192)
def build_band_key(name: str) -> str:
    """Normalise `name`. The key is equal for B04, b4, B04_10m, SR_B4 and sur_refl_b04."""
    return functools.reduce(lambda key, rule: re.sub(rule[0], rule[1], key), _KEY_RULES, name.casefold())


@dataclass(frozen=True)
class Layer:
    """A band or a quality layer of a product, or several that share a description."""

    names: str  # those of all distributors, separated by spaces, and compared by `build_band_key`
    wavelength: float | None = None  # of the band centre, in nanometres
    role: Role = "reflectance"
    encoding: MaskEncoding | None = None  # of a quality layer
    is_generic: bool = False  # the names are common words, so they count only in a known product
    is_multiband: bool = False  # its file has several bands
    mask_band_count: int = 1  # `encoding` applies to this many of them, from the first

    @classmethod
    def from_encoding(cls, names: str, encoding: MaskEncoding, **fields: Any) -> Layer:
        """Describe a quality layer."""
        return cls(names, None, "quality", encoding, **fields)


def index_layers(layers: Iterable[Layer]) -> dict[str, Layer]:
    """Map the key of each name to the first of `layers` that has it."""
    return {build_band_key(name): layer for layer in reversed([*layers]) for name in layer.names.split()}


@dataclass(frozen=True, eq=False)
class Sensor:
    """An instrument, or a series of instruments with the same band numbering."""

    name: str  # stored in model files
    pattern: str  # regular expression for a word of a lower-case file name, platform or collection
    signature: str  # regular expression for band names, joined by spaces, that no other sensor has
    bands: tuple[Layer, ...]

    @functools.cached_property
    def bands_by_key(self) -> dict[str, Layer]:
        return index_layers(self.bands)


class Scaling(NamedTuple):
    """The conversion `stored * scale + offset` of a band that has the distributed `dtype`."""

    dtype: str
    scale: float
    offset: float
    nodata: float
    units: str = "reflectance"


@dataclass(frozen=True, eq=False)
class Product:
    """A product under all of its distributors."""

    name: str
    sensors: tuple[Sensor, ...]
    # Regular expressions for the id in a file name, by distributor. If the layer's name interrupts the id,
    # groups capture the parts of the id.
    id_patterns: Mapping[str, str]
    layers: tuple[Layer, ...] = ()  # besides the bands of the sensor
    scalings: Mapping[Role, Scaling] = field(default_factory=dict)
    metadata: Literal["MTL", "MTD"] | None = None  # the file that scales each acquisition's unsigned bands
    baseline_offset: tuple[str, float] | None = None  # a processing baseline, and the offset from then on
    is_multiband: bool = False  # distributed as one file with all bands
    # (pattern, replacement) pairs that turn the path of an image into that of its multiband mask.
    mask_paths: tuple[tuple[str, str], ...] = ()

    @functools.cached_property
    def layers_by_key(self) -> dict[str, Layer]:
        return index_layers(self.layers)
