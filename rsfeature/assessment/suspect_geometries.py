"""The geometry of each suspect of an audit: that of its feature, or the outline of its raster patch."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import shapely
from rasterio import features, windows
from rasterio.crs import CRS

from rsfeature.assessment.audit import Suspect
from rsfeature.extraction.labelled_tiles import LabelledTile
from rsfeature.extraction.plan import ExtractionPlan
from rsfeature.extraction.spatial_folds import MortonRangeMap, look_up_values
from rsfeature.io.labels.collection import Labels
from rsfeature.parallel.runner import Runner
from rsfeature.raster.coordinates import reproject_geometries


def build_suspect_geometries(
    suspects: Sequence[Suspect], labels: Labels, plan: ExtractionPlan | None, runner: Runner
) -> tuple[np.ndarray, CRS | None]:
    """Return a geometry or None for each of `suspects`, and their CRS: the first scene's, or the table's."""
    located = [table.geometry for table in labels.tables if table.geometry]
    crs = plan.scenes[0].grid.crs if plan else next((geometry.crs for geometry in located), None)
    group_ids = np.array([suspect.group_id for suspect in suspects], int)
    geometries, offset = np.full(len(suspects), None), 0
    for table in labels.tables:
        is_in_table = (group_ids >= offset) & (group_ids < offset + len(table.fields))
        if table.geometry:
            originals = table.geometry.geometries[group_ids[is_in_table] - offset]
            geometries[is_in_table] = reproject_geometries(originals, table.geometry.crs, crs)
        offset += len(table.fields)
    if plan and (is_patch := group_ids < 0).any():
        parts_by_field = defaultdict(list)
        outline = partial(_outline_patches, plan.fold_assignment.fields, -group_ids[is_patch], crs)
        for tile_parts in runner.map(outline, plan.tiles, "Outlining suspects"):
            for field_id, part in tile_parts:
                parts_by_field[field_id].append(part)
        geometries[is_patch] = [shapely.union_all(parts_by_field[-item]) for item in group_ids[is_patch]]
    return geometries, crs


def _outline_patches(
    field_maps: dict[int, MortonRangeMap], field_ids: np.ndarray, crs: CRS | None, tile: LabelledTile
) -> list[tuple[int, shapely.Geometry]]:
    """Return the polygons, in `crs`, of the raster labels of `tile` that are in the fields `field_ids`."""
    pixels, grid = tile.labels.read(tile.window), tile.labels.grid
    image = np.zeros((tile.window.height, tile.window.width), np.int32)
    fields = look_up_values(field_maps, tile.scene_index, pixels)
    image.flat[pixels.pixel_indices] = fields * (np.isin(fields, field_ids) & (pixels.feature_indices < 0))
    shapes = list(features.shapes(image, image > 0, transform=windows.transform(tile.window, grid.transform)))
    polygons = np.array([shapely.geometry.shape(shape) for shape, _ in shapes], object)
    polygons = shapely.make_valid(reproject_geometries(polygons, grid.crs, crs))
    return [(int(field_id), polygon) for (_, field_id), polygon in zip(shapes, polygons, strict=True)]
