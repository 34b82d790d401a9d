"""Division of labelled scenes into tiles, the units of work of an extraction."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window

from rsfeature.errors import RsfeatureError, SceneError
from rsfeature.extraction.pixel_reader import compute_enclosing_window, read_pixels
from rsfeature.io.labels.aligned import AlignedLabels, LabelledPixels
from rsfeature.limits import MAX_BANDS
from rsfeature.raster import coordinates
from rsfeature.raster.reader import BlockReader, SourceBandReader
from rsfeature.raster.scene import Scene

MAX_TILE_VALUE_COUNT = 2**24  # pixels times bands
PATCH_SIZE = 32
_MAX_SHARED_TILE_AREA = 2**20  # a task for each larger stored tile or chunk would leave workers idle


@dataclass(frozen=True, eq=False)
class SceneBands:
    """A scene with the indices of the bands to read."""

    scene: Scene
    band_indices: tuple[int, ...]

    @contextmanager
    def open(self, band_reader: SourceBandReader | None = None) -> Iterator[BlockReader]:
        """Open a reader of the bands. Errors are raised as `SceneError` with the scene's name."""
        try:
            with self.scene.open(self.band_indices, band_reader) as reader:
                yield reader
        except RsfeatureError as error:
            raise SceneError(error.message, self.scene.name) from None


@dataclass(frozen=True, eq=False)
class LabelledTile:
    """A window of a scene, and its labels."""

    scene_index: int  # among the scenes that have labels
    window: Window
    labels: AlignedLabels
    # The index and labels of each earlier overlapping scene of the same date; None if the labels are shared.
    overlapping_scenes: tuple[tuple[int, AlignedLabels | None], ...] = ()

    def read_labelled_pixels(self, sources: Sequence[SceneBands]) -> tuple[LabelledPixels, LabelledPixels]:
        """Return all labelled pixels, and those that none of `overlapping_scenes` already supplies."""
        all_pixels = pixels = self.labels.read(self.window)
        scene = sources[self.scene_index].scene
        for index, labels in self.overlapping_scenes:
            pixels = pixels[~_find_duplicates(pixels, scene, sources[index], labels)]
        return all_pixels, pixels


def _find_duplicates(
    pixels: LabelledPixels, scene: Scene, other: SceneBands, other_labels: AlignedLabels | None
) -> np.ndarray:
    """Return a mask of the `pixels` of `scene` whose location is valid and labelled in `other`."""
    grid = other.scene.grid
    points = coordinates.compute_pixel_centres(scene.grid, pixels.rows, pixels.columns, grid.crs)
    columns, rows = np.floor(coordinates.apply_transform(~grid.transform, points)).T
    mask = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
    if mask.any():
        window, pixel_indices = compute_enclosing_window(rows[mask].astype(int), columns[mask].astype(int))
        with other.open() as reader:
            is_missing = read_pixels(other.scene, reader, window, pixel_indices).find_missing_values()
        is_usable = ~is_missing[:, 0].any(axis=0)
        if other_labels is not None:
            is_usable &= np.isin(pixel_indices, other_labels.read(window).pixel_indices)
        mask[mask.copy()] = is_usable
    return mask


def _compute_tile_shape(scene: Scene) -> tuple[int, int]:
    """Return the (rows, columns) of a tile. It affects rounding, so it depends on no run option."""
    side, width = 1024, scene.grid.width
    # A time series is read in batches of dates, so the bands of its calendar count, and not those of its
    # files.
    max_band_count = 256 if scene.source_bands[0].acquisition_date else MAX_BANDS
    while side * side * min(len(scene.selected_bands), max_band_count) > MAX_TILE_VALUE_COUNT:
        side //= 2
    if scene.tile_shape[1] < width or width <= 2 * side:
        return side, side
    # Square tiles would decode each strip of a wide file many times.
    return max(side * side // width // PATCH_SIZE, 1) * PATCH_SIZE, width


def plan_tiles(labels_by_scene: Mapping[Scene, AlignedLabels]) -> tuple[list[LabelledTile], list[str]]:
    """Return the tiles that may contain labels, and the names of scenes that revisit an earlier one."""
    scenes = list(labels_by_scene)
    footprints = np.array([coordinates.compute_footprint(scene.grid, scenes[0].grid.crs) for scene in scenes])
    scenes_by_raster_name: dict[str, Scene] = {}
    tiles, revisit_names = [], []
    for index, (scene, labels) in enumerate(labels_by_scene.items()):
        earlier_footprints = footprints[: index if scene.grid.has_transform else 0]
        overlapping = coordinates.find_overlapping(earlier_footprints, footprints[index]).tolist()
        same_date = tuple(
            (other, None if scenes[other].labels == scene.labels else labels_by_scene[scenes[other]])
            for other in overlapping
            if _is_same_date(scenes[other], scene, footprints[[other, index]])
        )
        raster_name = labels.ungeoreferenced_name
        first_scene = scenes_by_raster_name.setdefault(raster_name, scene) if raster_name else scene
        if not first_scene.grid.has_same_footprint(scene.grid):
            raise RsfeatureError(
                f"{raster_name} has no georeferencing, so it cannot label both {first_scene.name} and "
                f"{scene.name}. Georeference it, or pair it with its scene in a --scenes list."
            )
        if len(same_date) < len(overlapping) or first_scene is not scene:
            revisit_names.append(scene.name)
        for window in labels.list_windows(_compute_tile_shape(scene)):
            tiles.append(LabelledTile(index, window, labels.clip_to_window(window), same_date))
    return tiles, revisit_names


def group_by_stored_tile(tiles: Sequence[LabelledTile], scenes: Sequence[Scene]) -> list[list[LabelledTile]]:
    """Group the `tiles` that start in one stored tile of their scene, so that one reader decodes it once."""
    shapes, groups = [scene.tile_shape for scene in scenes], defaultdict(list)
    for tile in tiles:
        shape = shapes[tile.scene_index]
        rows, columns = shape if math.prod(shape) <= _MAX_SHARED_TILE_AREA else (1, 1)
        groups[tile.scene_index, tile.window.row_off // rows, tile.window.col_off // columns].append(tile)
    return list(groups.values())


def _is_same_date(first: Scene, second: Scene, footprints: np.ndarray) -> bool:
    """Compare the dates or, if one is unknown, test that the (2, 4) `footprints` overlap by under 90%."""
    if first.date and second.date:
        return first.date == second.date
    overlap_area = np.prod(footprints[:, 2:].min(axis=0) - footprints[:, :2].max(axis=0))
    return bool(overlap_area < 0.9 * np.prod(footprints[:, 2:] - footprints[:, :2], axis=1).max())
