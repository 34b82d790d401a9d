"""Read a product without the conversions that a model or an option does not expect."""

from dataclasses import replace

from rsfeature.raster.source import SourceBand


def remove_product_units(source_band: SourceBand, use_stored_values: bool = False) -> SourceBand:
    """Return `source_band` without its units and without the division by the sine of the sun's elevation.

    With `use_stored_values`, an inferred scale and offset are removed too.
    """
    scale, offset = source_band.scale * source_band.sun_sine, source_band.offset * source_band.sun_sine
    if use_stored_values and source_band.is_scale_inferred:
        scale, offset = 1.0, 0.0
    band = replace(source_band.band, units=None)
    return replace(source_band, band=band, scale=scale, offset=offset, sun_sine=1.0, is_scale_inferred=False)
