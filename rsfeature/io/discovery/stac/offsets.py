"""Decide whether the stored values of a Sentinel-2 item include the offset of its processing baseline."""

import re
from dataclasses import replace
from typing import Literal

from rsfeature.io.discovery.stac.layers import ItemLayers
from rsfeature.io.sources.gdal_metadata import RasterMetadata
from rsfeature.io.sources.offset_detection import detect_offset
from rsfeature.products.stac import (
    BASELINE_PATTERN,
    BASELINE_PROPERTIES,
    OFFSET_FLAG_PROPERTIES,
    OFFSET_START,
    SEQUENCE_PROPERTIES,
)

type Outcome = Literal["confirmed", "corrected", "assumed"]


def find_baseline(item: ItemLayers) -> float | None:
    """Return the processing baseline of a Sentinel-2 `item`, such as 4.0, or None if it is unknown."""
    declared = re.fullmatch(r"N?(\d\d?)(?:\.(\d+))?", str(item.get_property(BASELINE_PROPERTIES)))
    match = re.search(BASELINE_PATTERN, item.product_id)
    # Other providers than ESA give the version of their own software in processing:version.
    match = declared if declared and (not match or item.get_property(BASELINE_PROPERTIES[:-1])) else match
    return float(f"{match[1]}.{match[2] or 0}") if match else None


def get_baseline_offset(item: ItemLayers) -> float:
    """Return the offset that the baseline of `item` implies or, if that is unknown, its date."""
    if not (item.product and item.product.baseline_offset):
        return 0.0
    (first_baseline, offset), baseline = item.product.baseline_offset, find_baseline(item)
    is_recent = item.source.timestamp >= OFFSET_START
    return offset if (is_recent if baseline is None else baseline >= float(first_baseline)) else 0.0


def has_doubtful_offset(item: ItemLayers) -> bool:
    """Return whether `item` is of a kind whose files may or may not have had the offset subtracted."""
    if not (item.product and item.product.baseline_offset):
        return False
    offsets = {band.offset for asset in item.band_assets for band in asset.bands} - {None}
    if item.get_property((*OFFSET_FLAG_PROPERTIES, *SEQUENCE_PROPERTIES)) is not None:
        return any(offsets) or bool(get_baseline_offset(item)) or find_baseline(item) is None
    return not offsets and find_baseline(item) is None


def resolve_offset(item: ItemLayers, raster: RasterMetadata) -> tuple[RasterMetadata, Outcome]:
    """Give `raster` the offset that its pixels show, or else the one that the flag of `item` implies."""
    bands = [band for band in raster.source_bands if band.band.units == "reflectance"]
    if not (bands and item.product and item.product.baseline_offset):
        return raster, "confirmed"
    expected = bool(bands[0].offset) and item.get_property(OFFSET_FLAG_PROPERTIES) is not True
    detected = detect_offset(bands, raster.masks)
    offset = item.product.baseline_offset[1] if (expected if detected is None else detected) else 0.0
    source_bands = (replace(band, offset=offset) if band in bands else band for band in raster.source_bands)
    outcome: Outcome = "assumed" if detected is None else "confirmed" if detected == expected else "corrected"
    return replace(raster, source_bands=tuple(source_bands)), outcome
