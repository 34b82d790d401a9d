"""Open class maps as input: rsfeature's outputs, or any raster or array of class ids."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rasterio import warp, windows
from rasterio.crs import CRS
from rasterio.windows import Window

from rsfeature.errors import RsfeatureError
from rsfeature.io.sources.gdal_metadata import read_raster_metadata
from rsfeature.io.sources.gdal_source import open_raster
from rsfeature.io.sources.scene_builder import apply_scene_options, build_scene
from rsfeature.io.writers.gdal_legend import LEGEND_TAG, parse_legend_tag
from rsfeature.legend import MapClass
from rsfeature.options import SceneOptions, is_location
from rsfeature.outputs import AUXILIARY_OUTPUTS
from rsfeature.raster import coordinates
from rsfeature.raster.grid import Grid
from rsfeature.raster.scene import Scene
from rsfeature.storage.gdal_scope import clear_remote_cache
from rsfeature.storage.input_files import list_remote_files
from rsfeature.storage.paths import expand_location
from rsfeature.storage.urls import is_remote, redact_credentials
lazy from rsfeature.io.sources.aoi_source import crop_scenes
lazy from rsfeature.io.sources.array_source import open_array_scene

# Fixed, because the points drawn from a map must not depend on how it is read.
WINDOW_SHAPE = (512, 4096)
# The state of a map at a location: outside its extent, nodata, or NODATA + 1 for a valid pixel.
OUTSIDE, NODATA = np.uint8(0), np.uint8(1)


class OverlappingMap(NamedTuple):
    """A map that overlaps a `ClassMap`."""

    class_map: ClassMap
    is_earlier: bool  # in the order of the maps
    window: Window  # the overlap, in pixels of the map that is overlapped


@dataclass(frozen=True, eq=False)
class ClassMap:
    """One band of class ids. It holds no open file, so it can be sent to workers."""

    name: str  # for messages
    scene: Scene
    classes: tuple[MapClass, ...]  # its legend
    rejected: int | None  # the value of rejected pixels
    overlaps: tuple[OverlappingMap, ...] = ()

    @property
    def grid(self) -> Grid:
        return self.scene.grid

    def list_windows(self) -> list[Window]:
        """List the windows in which the map is read."""
        return windows.subdivide(Window(0, 0, self.grid.width, self.grid.height), *WINDOW_SHAPE)

    def read_window(self, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the flat values of `window`, where they are valid, and where this map has priority.

        Where maps overlap, the first with a valid pixel has priority or, if none has one, the first.
        """
        values, is_valid = self._read_values(window)
        has_priority = np.ones(is_valid.shape, bool)
        for other, is_earlier, overlap in self.overlaps:
            if not windows.intersect(overlap, window):
                continue
            overlap = overlap.intersection(window)
            top, left = overlap.row_off - window.row_off, overlap.col_off - window.col_off
            region = np.s_[top : top + overlap.height, left : left + overlap.width]
            # A later map can take priority only at nodata pixels.
            if (has_priority[region] if is_earlier else has_priority[region] & ~is_valid[region]).any():
                other_states = other._read_states(self.grid.crop_to_window(overlap))
                has_priority[region] &= other_states + is_earlier <= NODATA + is_valid[region]
        return values.ravel(), is_valid.ravel(), has_priority.ravel()

    def _read_values(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        with self.scene.open([0]) as read_block:
            block = read_block(window)
        return block.pixels[0], ~block.find_missing_values()[0]

    def _read_states(self, target: Grid) -> np.ndarray:
        """Return the state of this map at each pixel of `target`."""
        target_states, window = np.full(target.shape, OUTSIDE), _find_overlap_window(target, self.grid)
        if not window.width or not window.height:
            return target_states
        source, source_states = self.grid.crop_to_window(window), NODATA + self._read_values(window)[1]
        if source == target:
            return source_states
        warp.reproject(
            source_states,
            target_states,
            src_transform=source.transform,
            dst_transform=target.transform,
            src_crs=source.crs or "EPSG:3857",  # grids with no CRS can share an arbitrary one
            dst_crs=target.crs or "EPSG:3857",
        )
        return target_states


def _find_overlap_window(other: Grid, grid: Grid) -> Window:
    """Return the window of `grid` that the bounding box of `other` intersects."""
    corners = coordinates.list_corners(coordinates.compute_footprint(other, grid.crs))
    corners = coordinates.apply_transform(~grid.transform, corners).round(6)
    start, stop = np.clip([np.floor(corners.min(0)), np.ceil(corners.max(0))], 0, grid.shape[::-1])
    return Window(*map(int, start), *map(int, stop - start))


def open_class_maps(
    inputs: Sequence[Any], options: SceneOptions, default_nodata: float = 0
) -> list[ClassMap]:
    """Open the maps in files, URLs, directories and globs, sorted by path, followed by those in arrays.

    `default_nodata` applies to a map that declares no nodata value and has no class of that id.
    """
    clear_remote_cache()
    paths = sorted({path for item in filter(is_location, inputs) for path in _list_map_paths(str(item))})
    rasters = [_open_map_file(path, options) for path in paths]
    rasters += [_open_map_array(array, options) for array in inputs if not is_location(array)]
    rasters = [raster for raster in rasters if raster.scene.bands[0].name not in AUXILIARY_OUTPUTS.values()]
    maps = [_apply_default_nodata(raster, default_nodata) for raster in rasters]
    if not maps:
        raise RsfeatureError("No class map was given. Name at least one, such as a *_classes.tif file.")
    if options.aoi is not None:
        crops = crop_scenes([item.scene for item in maps], options.aoi)
        maps = [replace(item, scene=crops[item.scene]) for item in maps if item.scene in crops]
    return _link_overlapping_maps(maps) if len(maps) > 1 else maps


def merge_legends(maps: Sequence[ClassMap]) -> tuple[MapClass, ...]:
    """Return the union of the legends of `maps`, by ascending id. Raise if an id has two names."""
    definitions: dict[int, tuple[MapClass, ClassMap]] = {}
    for class_map in maps:
        for map_class in class_map.classes:
            first_class, first_map = definitions.setdefault(map_class.id, (map_class, class_map))
            if first_class.name != map_class.name:
                raise RsfeatureError(
                    f"Class {map_class.id} is '{first_class.name}' in {first_map.name} "
                    f"but '{map_class.name}' in {class_map.name}. Give maps of one model."
                )
    return tuple(replace(definitions[class_id][0], pixels=0) for class_id in sorted(definitions))


def _list_map_paths(location: str) -> list[str]:
    if is_remote(location) or location.startswith("/vsi"):
        if (files := list_remote_files(location)) == [location]:
            return files
    elif (directory := Path(location).expanduser()).is_dir():
        files = [str(path.resolve()) for path in directory.glob("[!.]*")]
    else:
        return [str(match.resolve()) for match in expand_location(location)]
    if not (paths := [file for file in files if file.lower().endswith((".tif", ".tiff"))]):
        raise RsfeatureError(f"{location} holds no GeoTIFF. Give class maps, or a directory of them.")
    # An output directory may also hold scenes and reduced bands.
    return [path for path in paths if Path(path).stem.endswith("_classes")] or paths


def _open_map_file(path: str, options: SceneOptions) -> ClassMap:
    scene = build_scene(apply_scene_options(read_raster_metadata(path), options), options)
    with open_raster(path) as dataset:
        legend = parse_legend_tag(dataset.tags().get(LEGEND_TAG))
    return ClassMap(Path(redact_credentials(path)).name, scene, *legend)


def _open_map_array(array: Any, options: SceneOptions) -> ClassMap:
    scene = open_array_scene(array if hasattr(array, "dims") or np.ndim(array) != 2 else array[None], options)
    return ClassMap("The array", scene, *parse_legend_tag(getattr(array, "attrs", {}).get(LEGEND_TAG)))


def _apply_default_nodata(class_map: ClassMap, default_nodata: float) -> ClassMap:
    """Validate that `class_map` has one band, and give that band a nodata value if it declares none."""
    if (band_count := len(class_map.scene.source_bands)) > 1:
        raise RsfeatureError(f"{class_map.name} has {band_count} bands; a class map has 1. Classify it.")
    [band] = class_map.scene.source_bands
    if band.nodata is None:
        is_class_id = any(map_class.id == default_nodata for map_class in class_map.classes)
        band = replace(band, nodata=math.nan if is_class_id else default_nodata)
    return replace(class_map, scene=replace(class_map.scene, source_bands=(band,)))


def _link_overlapping_maps(maps: list[ClassMap]) -> list[ClassMap]:
    """Return `maps` with their `overlaps` set."""
    grids = [class_map.grid for class_map in maps]
    crs_values = {grid.crs for grid in grids}
    if (len(crs_values) > 1 and None in crs_values) or not all(grid.has_transform for grid in grids):
        raise RsfeatureError("The overlap of maps that are not georeferenced is unknown. Give one per call.")
    common_crs = CRS.from_epsg(4326) if len(crs_values) > 1 else None
    footprints = np.array([coordinates.compute_footprint(grid, common_crs) for grid in grids])

    def list_overlaps(index: int) -> tuple[OverlappingMap, ...]:
        overlaps = (
            OverlappingMap(maps[other], other < index, _find_overlap_window(grids[other], grids[index]))
            for other in coordinates.find_overlapping(footprints, footprints[index]).tolist()
            if other != index
        )
        # Largest first: a corner overlap is not read if the edge overlaps already decide its pixels.
        return tuple(sorted(overlaps, key=lambda overlap: -overlap.window.width * overlap.window.height))

    return [replace(class_map, overlaps=list_overlaps(index)) for index, class_map in enumerate(maps)]
