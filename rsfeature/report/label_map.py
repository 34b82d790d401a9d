"""The labels drawn on a faded class map, with the positions of the worst suspects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window, union

from rsfeature.assessment.audit import Audit, Suspect
from rsfeature.io.labels.collection import Labels
from rsfeature.io.sources.gdal_source import open_raster
from rsfeature.legend import MapClass
from rsfeature.raster.scene import Scene
from rsfeature.report import preview
from rsfeature.report.preview import MAX_SIDE, MappedScene

MIN_REPORTED_SCORE, MAX_REPORTED_COUNT = 2, 10  # the page has a letter for each
MAP_OPACITY = 0.3
OUTLINE_COLOR = 31, 41, 51, 255


@dataclass(frozen=True, eq=False)
class LabelMap:
    """A (y, x, 4) RGBA image, and the markers to draw on it."""

    title: str
    image: np.ndarray
    markers: dict[int, tuple[float, float]]  # by suspect index, fractions from the left and from the top


@dataclass(frozen=True, eq=False)
class LabelReview:
    """What the report says of the labels."""

    suspects: Sequence[Suspect]  # the worst
    suspect_count: int  # of all that the report would accuse
    label_count: int
    label_map: LabelMap | None


def build_label_review(
    classes: Sequence[MapClass], tiles: Sequence[MappedScene], labels: Labels, audit: Audit
) -> LabelReview:
    """Select the worst suspects of `audit`, and draw `labels` on the maps of `tiles`."""
    suspects = [suspect for suspect in audit.suspects if suspect.score >= MIN_REPORTED_SCORE]
    worst = suspects[:MAX_REPORTED_COUNT]
    return LabelReview(
        worst, len(suspects), audit.label_count, _build_label_map(classes, tiles, labels, worst)
    )


def _build_label_map(
    classes: Sequence[MapClass], tiles: Sequence[MappedScene], labels: Labels, suspects: Sequence[Suspect]
) -> LabelMap | None:
    """Draw the mosaic of `tiles`, or else the tile of the worst suspect or the first that has labels."""
    locations = {index: suspect.location for index, suspect in enumerate(suspects) if suspect.location}
    grids = {scene.name: scene.grid for scene, _ in tiles}
    if not (extents := preview.find_mosaic_windows([scene for scene, _ in tiles])):
        tiles = sorted(tiles, key=lambda tile: not locations or tile[0].name != locations[0][0])
        if not (
            tile := next((item for item in tiles if labels.align_to_grid(item[0].grid, item[0].name)), None)
        ):
            return None
        tiles, extents = [tile], [Window(0, 0, tile[0].grid.width, tile[0].grid.height)]
    view = union(extents)
    scale = MAX_SIDE / max(view.height, view.width)
    scale = math.floor(scale) if scale > 1 else scale  # enlarged pixels are all of one size
    map_ids, label_ids = np.full((2, math.ceil(view.height * scale), math.ceil(view.width * scale)), -1)
    markers = {}
    for (scene, path), extent in zip(tiles, extents, strict=True):
        top, left = extent.row_off - view.row_off, extent.col_off - view.col_off
        region = tuple(
            slice(int(start * scale), math.ceil((start + size) * scale))
            for start, size in zip((top, left), scene.grid.shape, strict=True)
        )
        with open_raster(path) as raster:
            ids = raster.read(1, out_shape=map_ids[region].shape, masked=True).astype(int).filled(-1)
        for target, source in (map_ids, ids), (label_ids, _draw_labels(labels, scene, ids.shape)):
            np.copyto(target[region], source, where=source >= 0)
        for index, (name, row, column) in locations.items():
            if name == scene.name or (scene.grid.has_transform and grids.get(name) == scene.grid):
                markers[index] = (left + column + 0.5) / view.width, (top + row + 0.5) / view.height
    image, scene = _compose_image(classes, map_ids, label_ids), tiles[0][0]
    if preview.is_south_up(scene):
        image, markers = image[::-1], {index: (x, 1 - y) for index, (x, y) in markers.items()}
    return LabelMap(scene.name if len(tiles) == 1 else f"{len(tiles)} scenes", image, markers)


def _draw_labels(labels: Labels, scene: Scene, shape: tuple[int, int]) -> np.ndarray:
    """Return the class ids of `scene` resized to `shape`, -1 where unlabelled. No small label vanishes."""
    (height, width), aligned = scene.grid.shape, labels.align_to_grid(scene.grid, scene.name)
    row_count, column_count = min(shape[0], height), min(shape[1], width)
    ids = np.full((row_count, column_count), -1)
    for window in aligned.list_windows((256, 4096)):
        pixels = aligned.read(window)
        if len(pixels) > window.height * window.width / 2:  # a sample of dense labels fills the image
            pixels = pixels[np.arange(0, len(pixels), max(width // column_count - 1, 1))]
        ids[pixels.rows * row_count // height, pixels.columns * column_count // width] = pixels.class_ids
    return ids[np.ix_(*(np.arange(size) * old // size for size, old in zip(shape, ids.shape, strict=True)))]


def _compose_image(classes: Sequence[MapClass], map_ids: np.ndarray, label_ids: np.ndarray) -> np.ndarray:
    image = preview.colorize_map(classes, map_ids, map_ids >= 0)
    image[..., :3] = 255 - MAP_OPACITY * (255 - image[..., :3])
    label_ids = np.where(np.isin(label_ids, [map_class.id for map_class in classes]), label_ids, -1)
    if np.mean(label_ids >= 0) < 0.02:  # makes points visible
        label_ids = _dilate_labels(label_ids)
    if np.mean(is_outlined := _dilate_labels(label_ids) >= 0) < 2 * np.mean(label_ids >= 0) + 0.1:
        image[is_outlined] = OUTLINE_COLOR
    is_labelled = label_ids >= 0
    image[is_labelled] = preview.colorize_map(classes, label_ids, is_labelled)[is_labelled]
    return image


def _dilate_labels(ids: np.ndarray) -> np.ndarray:
    """Extend the non-negative `ids` by one pixel."""
    neighbours = np.lib.stride_tricks.sliding_window_view(np.pad(ids, 1, constant_values=-1), ids.shape)
    return np.where(ids >= 0, ids, neighbours.max(axis=(0, 1)))
