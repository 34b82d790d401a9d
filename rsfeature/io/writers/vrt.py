"""Build a VRT mosaic of the outputs of a batch."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from affine import Affine
from rasterio.dtypes import dtype_rev, typename_fwd

from rsfeature.io.writers.gdal_legend import build_legend_elements, build_legend_tags, build_palette
from rsfeature.io.writers.output_spec import OutputSpec
from rsfeature.raster.grid import Grid
from rsfeature.storage.object_url import OutputPath

MOSAIC_SIGNATURE = b'<VRTDataset generator="rsfeature"'


def build_mosaic_vrt(tiles: Mapping[OutputPath, Grid], spec: OutputSpec) -> bytes | None:
    """Return a VRT for the directory of `tiles`, or None unless they have distinct origins on one grid.

    A single tile also gives None.
    """
    first = next(iter(tiles.values()))
    if len(tiles) < 2 or any(grid.crs != first.crs or grid.gcps or grid.rpcs for grid in tiles.values()):
        return None
    # In pixels of the first tile, every transform must be an integer translation.
    transforms = np.array([(~first.transform @ grid.transform)[:6] for grid in tiles.values()])
    corners = transforms[:, [2, 5]].round().astype(int)
    is_translation = np.allclose(transforms[:, [0, 1, 3, 4]], [1, 0, 0, 1], 0, 1e-8)
    is_aligned = is_translation and np.allclose(transforms[:, [2, 5]], corners, 0, 1e-3)
    if not is_aligned or len(np.unique(corners, axis=0)) < len(corners):
        return None
    sizes = np.array([(grid.width, grid.height) for grid in tiles.values()])
    origin = corners.min(axis=0)
    width, height = (corners + sizes).max(axis=0) - origin
    root = Element("VRTDataset", generator="rsfeature", rasterXSize=str(width), rasterYSize=str(height))
    SubElement(root, "SRS").text = first.crs.to_wkt() if first.crs else None
    geotransform = (first.transform @ Affine.translation(*origin)).to_gdal()
    SubElement(root, "GeoTransform").text = ", ".join(map(str, geotransform))
    metadata = SubElement(root, "Metadata")
    for key, value in build_legend_tags(spec).items():
        SubElement(metadata, "MDI", key=key).text = value
    for band_index in range(len(spec.band_names)):
        root.append(band := _build_band(spec, band_index))
        for path, corner, size in zip(tiles, corners - origin, sizes, strict=True):
            band.append(_build_source(path, corner, size, band_index + 1, spec.nodata))
    return tostring(root, "utf-8")


def _build_band(spec: OutputSpec, band_index: int) -> Element:
    band = Element("VRTRasterBand", dataType=typename_fwd[dtype_rev[spec.dtype]], band=str(band_index + 1))
    SubElement(band, "Description").text = spec.band_names[band_index]
    SubElement(band, "NoDataValue").text = str(spec.nodata)
    if palette := build_palette(spec):
        SubElement(band, "ColorInterp").text = "Palette"
        table = SubElement(band, "ColorTable")
        for class_id in range(max(palette) + 1):
            rgba = palette.get(class_id, (0, 0, 0, 0))
            SubElement(table, "Entry", {f"c{i}": str(channel) for i, channel in enumerate(rgba, 1)})
    band.extend(build_legend_elements(spec))
    return band


def _build_source(
    path: OutputPath, corner: np.ndarray, size: np.ndarray, band: int, nodata: float
) -> Element:
    source = Element("ComplexSource")
    SubElement(source, "SourceFilename", relativeToVRT="1").text = path.name
    SubElement(source, "SourceBand").text = str(band)
    for tag, (left, top) in {"SrcRect": (0, 0), "DstRect": tuple(corner)}.items():
        SubElement(source, tag, xOff=str(left), yOff=str(top), xSize=str(size[0]), ySize=str(size[1]))
    SubElement(source, "NODATA").text = str(nodata)  # so that nodata does not overwrite an overlapping tile
    return source
