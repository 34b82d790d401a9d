"""The table of output rasters. A scene's output named `name` is the file `<scene>_<name>.tif`."""

import math
from typing import NamedTuple

from rsfeature.options import MapOptions, Rule


class OutputType(NamedTuple):
    band_name: str
    dtype: str = "float32"
    nodata: float = math.nan
    has_band_dimension: bool = False
    is_auxiliary: bool = False  # it accompanies a class map


OUTPUT_TYPES = {
    "classes": OutputType("class"),  # its dtype and nodata follow from the class ids
    "reduced": OutputType("reduced", has_band_dimension=True),
    "bands_used": OutputType("bands used", "uint16", 0, is_auxiliary=True),
    "confidence": OutputType("confidence", is_auxiliary=True),
}
AUXILIARY_OUTPUTS = {name: output.band_name for name, output in OUTPUT_TYPES.items() if output.is_auxiliary}


def list_output_names(primary_output: str, options: MapOptions, rule: Rule) -> tuple[str, ...]:
    """List `primary_output`, which is "classes" or "reduced", and the auxiliary outputs that go with it."""
    requested = {"bands_used": rule == "sequential", "confidence": options.confidence}
    return primary_output, *(name for name in requested if requested[name] and primary_output == "classes")
