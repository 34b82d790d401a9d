"""Read the value of --aoi, and crop scenes to it."""

import logging
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.options import InlineGeometry
from rsfeature.raster import coordinates
from rsfeature.raster.aoi import AreaOfInterest, find_crop_window, merge_polygons, translate_geometry
from rsfeature.raster.coordinates import format_extent
from rsfeature.raster.resampling import GridMapping
from rsfeature.raster.scene import Scene
from rsfeature.storage.urls import make_absolute, redact_credentials

log = logging.getLogger(__name__)


def read_area(aoi: Any) -> AreaOfInterest:
    """Read `aoi`, the validated value of the option: a box in degrees, geometries, or a vector file."""
    if isinstance(aoi, tuple):
        west, south, east, north = aoi
        box = shapely.box(west, south, east + 360 * (east < west), north)
        return AreaOfInterest(shapely.segmentize(box, 90), coordinates.WGS84)
    if isinstance(aoi, InlineGeometry):
        name, layers = "--aoi", [(shapely.from_wkb(list(aoi.wkb)), aoi.crs)]
    else:
        name, layers = redact_credentials(os.fspath(aoi)), _read_layers(make_absolute(os.fspath(aoi)))
    crs_values = [coordinates.parse_vector_crs(crs) for _, crs in layers]
    areas = [
        coordinates.reproject_geometries(shapely.force_2d(geometries), crs, crs_values[0])
        for (geometries, _), crs in zip(layers, crs_values, strict=True)
    ]
    if (geometry := merge_polygons(np.concatenate([np.empty(0, object), *areas]))).is_empty:
        raise RsfeatureError(f"{name} has no polygon. Give polygons, or W,S,E,N in degrees.")
    if crs_values[0] and crs_values[0].is_geographic and max(map(abs, geometry.bounds[1::2])) > 90:
        raise RsfeatureError(
            f"{name} is taken to be in degrees, but its y reaches {geometry.bounds[3]:.8g}. Give longitudes "
            "and latitudes, or a vector file or GeoDataFrame with its CRS."
        )
    return AreaOfInterest(geometry, crs_values[0])


def _read_layers(path: str) -> list[tuple[np.ndarray, str | None]]:
    """Read the geometries and the CRS of each layer of `path` that has geometries."""
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # on input that GDAL repairs
            names = [name for name, geometry_type in pyogrio.list_layers(path) if geometry_type]
            layers = [pyogrio.raw.read(path, layer=name, columns=[]) for name in names]
    except DataSourceError, DataLayerError, UnicodeError:
        raise RsfeatureError(
            f"Cannot read {redact_credentials(path)} for --aoi. "
            "Give a vector file of polygons, or W,S,E,N in degrees."
        ) from None
    return [(shapely.from_wkb(wkb, on_invalid="fix"), metadata["crs"]) for metadata, _, wkb, _ in layers]


def crop_scenes(scenes: Sequence[Scene], aoi: Any) -> dict[Scene, Scene]:
    """Map each of `scenes` that overlaps `aoi` to its crop. Raise if none does."""
    area = read_area(aoi)
    crops = {scene: crop for scene in scenes if (crop := _crop_scene(scene, area))}
    if scenes and not crops:
        footprints = np.array([coordinates.compute_footprint(scene.grid, area.crs) for scene in scenes])
        raise RsfeatureError(
            f"--aoi overlaps no scene. It spans {format_extent(np.array([area.geometry.bounds]), area.crs)}, "
            f"and the scenes span {format_extent(footprints, area.crs)}. "
            "Check its CRS and the order of its coordinates."
        )
    if skipped := [scene.name for scene in scenes if scene not in crops]:
        log.info("Skipped as outside --aoi: %s.", format_names(skipped, 5))
    return crops


def _crop_scene(scene: Scene, aoi: AreaOfInterest) -> Scene | None:
    grid = scene.grid
    if not grid.has_transform or (aoi.crs and not grid.crs):
        raise RsfeatureError(
            f"{scene.name} has no CRS or no transform, so --aoi cannot apply. Georeference it."
        )
    if grid.crs and not aoi.crs:
        raise RsfeatureError(
            "The polygons of --aoi have no CRS. Assign one, for example with `ogr2ogr -a_srs`."
        )
    area = aoi.project_to_pixels(grid)
    if not (window := find_crop_window(area)):
        return None
    crop, area = grid.crop_to_window(window), translate_geometry(area, -window.col_off, -window.row_off)
    is_rectangle = area.covers(shapely.box(0.4, 0.4, crop.width - 0.4, crop.height - 0.4))
    if crop.shape != grid.shape:
        scene = replace(scene, grid=crop, mapping=GridMapping(scene.source_grid, crop))
    return scene if is_rectangle else replace(scene, area=area)
