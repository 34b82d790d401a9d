"""The geometries of a vector layer: reprojection, buffering and alignment to a grid."""

import functools
from dataclasses import dataclass, field

import numpy as np
import shapely
from rasterio.crs import CRS
from rasterio.windows import Window
lazy import pyproj

from rsfeature.errors import RsfeatureError
from rsfeature.io.labels.rasterization import RasterizedFeatures, fill_polygons
from rsfeature.raster import coordinates
from rsfeature.raster.coordinates import WGS84
from rsfeature.raster.grid import Grid

FEATURE_BATCH_SIZE = 20_000


@dataclass(frozen=True, eq=False)
class FeatureGeometry:
    """The geometries of one feature table."""

    name: str
    geometries: np.ndarray
    crs: CRS | None
    in_scene_crs: bool = False  # for x and y columns, which cannot declare a CRS
    _trees_by_crs: dict[tuple[CRS | None, CRS | None], shapely.STRtree] = field(default_factory=dict)

    @property
    def bounds(self) -> np.ndarray:
        """The envelope of all geometries, in `crs`."""
        return shapely.total_bounds(self.geometries)

    def find_geometries(self, grid: Grid, buffer: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the ascending indices of the geometries whose envelopes intersect `grid`, and those.

        They are buffered by `buffer` metres, and in the CRS of `grid`.
        """
        self._validate_georeferencing(grid)
        crs_pair = self.crs or grid.source_crs or grid.crs, grid.crs
        if crs_pair not in self._trees_by_crs:
            self._trees_by_crs[crs_pair] = shapely.STRtree(self._reproject_geometries(*crs_pair, buffer))
        tree = self._trees_by_crs[crs_pair]
        indices = np.sort(tree.query(shapely.box(*coordinates.compute_footprint(grid))))
        return indices, tree.geometries[indices]

    def align_to_grid(
        self, grid: Grid, buffer: float, class_ids: np.ndarray, first_index: int
    ) -> RasterizedFeatures | None:
        """Rasterise the geometries on `grid`, buffered by `buffer` metres. Return None if no pixel results.

        Features whose `class_ids` are -1 are skipped. Feature indices start at `first_index`.
        """
        indices, geometries = self.find_geometries(grid, buffer)
        is_labelled = class_ids[indices] >= 0
        indices, geometries = indices[is_labelled], geometries[is_labelled]
        to_pixels = functools.partial(coordinates.apply_transform, ~grid.transform)
        parts = [np.empty((0, 5), np.int32)]
        for start in range(0, len(indices), FEATURE_BATCH_SIZE):
            batch = slice(start, start + FEATURE_BATCH_SIZE)
            runs = _rasterize_geometries(shapely.transform(geometries[batch], to_pixels), grid)
            features = indices[batch][runs[:, 3]]
            runs = np.column_stack([runs[:, :3], class_ids[features], features + first_index])
            parts.append(runs.astype(np.int32))
        runs = np.concatenate(parts)
        runs = np.asfortranarray(runs[np.lexsort((runs[:, 1], runs[:, 0]))])
        return RasterizedFeatures(runs) if len(runs) else None

    def _validate_georeferencing(self, grid: Grid) -> None:
        if (grid.gcps or grid.rpcs) and not grid.has_transform:
            raise RsfeatureError(
                f"{self.name} cannot be aligned to a scene that has only ground control points or RPCs. "
                "Warp the scene to a map grid, for example with `gdalwarp`. For labels, a raster also serves."
            )
        if grid.crs and not self.crs and not self.in_scene_crs:
            raise RsfeatureError(f"{self.name} has no CRS. Assign one, for example with `ogr2ogr -a_srs`.")
        if self.crs and not grid.crs:
            raise RsfeatureError(
                f"The scene has no CRS, so {self.name} cannot be aligned to it. Assign a CRS to the scene, "
                "or give features with no CRS in the scene's coordinates."
            )

    def _reproject_geometries(
        self, source_crs: CRS | None, target_crs: CRS | None, buffer: float
    ) -> np.ndarray:
        """Buffer by `buffer` metres, then reproject. Geometries undefined in `target_crs` become None."""
        geometries = _buffer_geometries(self.geometries, source_crs, buffer) if buffer else self.geometries
        geometries = coordinates.reproject_geometries(geometries, source_crs, target_crs)
        geometries[~np.isfinite(shapely.bounds(geometries)).all(axis=1)] = None
        return geometries


def _buffer_geometries(geometries: np.ndarray, crs: CRS | None, metres: float) -> np.ndarray:
    """Buffer by a geodesic distance, in a local metric frame at the centre of each geometry."""
    centres = np.nan_to_num(shapely.bounds(geometries).reshape(-1, 2, 2).mean(axis=1))
    jacobians, origins = _compute_metric_jacobians(centres, crs), np.zeros_like(centres)
    local = shapely.buffer(shapely.make_valid(_apply_affine(geometries, jacobians, centres, origins)), metres)
    buffered = _apply_affine(local, np.linalg.inv(jacobians), origins, centres)
    # A negative buffer would erase points and lines, so it applies only to polygons.
    return np.where((metres > 0) | (shapely.get_dimensions(geometries) == 2), buffered, geometries)


def _apply_affine(
    geometries: np.ndarray, matrices: np.ndarray, sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Map each point p of geometry i to matrices[i] @ (p - sources[i]) + targets[i]."""
    points, indices = shapely.get_coordinates(geometries, return_index=True)
    points = np.einsum("pij,pj->pi", matrices[indices], points - sources[indices]) + targets[indices]
    return shapely.set_coordinates(geometries.copy(), points)


def _compute_metric_jacobians(points: np.ndarray, crs: CRS | None) -> np.ndarray:
    """Return the (point, 2, 2) derivatives of metres east and north by `crs` units; identity if undefined."""
    jacobians = np.tile(np.eye(2), (len(points), 1, 1))
    if crs and (crs.is_geographic or crs.is_projected):
        step = 1e-5 if crs.is_geographic else 1.0
        starts = coordinates.reproject_points(points, crs, WGS84)
        for axis in range(2):
            ends = coordinates.reproject_points(points + step * np.eye(2)[axis], crs, WGS84)
            azimuth, _, length = pyproj.Geod(ellps="WGS84").inv(*starts.T, *ends.T)
            east, north = np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth))
            jacobians[:, :, axis] = np.column_stack([east, north]) * length[:, None] / step
    return np.where(np.abs(np.linalg.det(np.nan_to_num(jacobians)))[:, None, None] > 0, jacobians, np.eye(2))


def _rasterize_geometries(geometries: np.ndarray, grid: Grid) -> np.ndarray:
    """Return (row, start, stop, geometry index) runs on `grid` for `geometries` in pixel coordinates."""
    parts, geometry_indices = geometries, np.arange(len(geometries))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, parent_indices = shapely.get_parts(parts, return_index=True)
        geometry_indices = geometry_indices[parent_indices]
    dimensions = shapely.get_dimensions(parts)
    rings, polygon_indices = shapely.get_rings(parts, return_index=True)
    vertices, ring_indices = shapely.get_coordinates(rings, return_index=True)
    window = Window(0, 0, grid.width, grid.height)
    polygon_runs = fill_polygons(vertices, ring_indices, polygon_indices[ring_indices], window)

    points_and_lines = parts.copy()
    points_and_lines[dimensions != 0] = None
    lines = shapely.clip_by_rect(parts[dimensions == 1], -1, -1, grid.width + 1, grid.height + 1)
    points_and_lines[dimensions == 1] = shapely.segmentize(lines, 0.5)
    points, part_indices = shapely.get_coordinates(points_and_lines, return_index=True)
    columns, rows = np.floor(points).T
    runs = np.concatenate([polygon_runs, np.column_stack([rows, columns, columns + 1, part_indices])])

    runs[:, 1:3] = runs[:, 1:3].clip(0, grid.width)
    runs = runs[(runs[:, 1] < runs[:, 2]) & (runs[:, 0] >= 0) & (runs[:, 0] < grid.height)].astype(np.int64)
    runs[:, 3] = geometry_indices[runs[:, 3]]
    return runs
