"""Write features as a GeoPackage layer."""

import io
import warnings
from collections.abc import Mapping

import numpy as np
import pyogrio
import shapely
from rasterio.crs import CRS

from rsfeature.options import Location
from rsfeature.storage.atomic import write_file


def write_geopackage(
    path: Location, layer: str, geometries: np.ndarray, fields: Mapping[str, np.ndarray], crs: CRS | None
) -> None:
    """Write `geometries`, of which any may be None, and their `fields` to `path` atomically."""
    types = {geometry.geom_type for geometry in geometries if geometry is not None}
    # A layer of one type opens in QGIS without a prompt, so polygons beside multipolygons are promoted.
    is_promoted = len(types) == 2 and len({name.removeprefix("Multi") for name in types}) == 1
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        pyogrio.raw.write(
            content,
            shapely.to_wkb(geometries),
            list(fields.values()),
            list(fields),
            layer=layer,
            driver="GPKG",
            geometry_type=max(types, key=len) if len(types) == 1 or is_promoted else "Unknown",
            promote_to_multi=is_promoted,
            crs=crs.to_wkt() if crs else None,
            dataset_options={"VERSION": "1.2"},  # older QGIS warns of newer versions
        )
    write_file(path, content.getvalue())
