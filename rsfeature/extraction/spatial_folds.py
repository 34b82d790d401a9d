"""Spatial cross-validation folds that share no field, so that held-out pixels have no training neighbours.

A field is a connected component of one class.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rsfeature.extraction.morton import QuadtreeCells, decode_morton, encode_morton
from rsfeature.io.labels.aligned import LabelledPixels, group_indices
from rsfeature.raster import coordinates
from rsfeature.raster.grid import Grid
from rsfeature.training.data import FOLD_COUNT

GROUPING_DISTANCE = 3  # pixels; fields of one class within about this distance form one group
MAX_FIELD_SHARE = 2 / 3  # a field with more than this share of its class is split across folds
EDGE_OFFSETS, CORNER_OFFSETS = [(0, 1), (1, 0)], [(1, 1), (1, -1)]


@dataclass(frozen=True, eq=False)
class MortonRangeMap:
    """Lookup from the Morton code of a pixel of one class to its fold or field, by ranges of codes."""

    starts: np.ndarray  # (range - 1,) the first code of every range but the first
    values: np.ndarray  # (range,)
    level: int  # the value is constant in each quadtree cell of side 2 ** level pixels

    @classmethod
    def from_cells(cls, cells: QuadtreeCells, values: np.ndarray) -> MortonRangeMap:
        """Build the map from one non-negative value per cell."""
        is_start = np.diff(values, prepend=-1) != 0
        return cls(cells.first_codes[is_start][1:], values[is_start], cells.level)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.starts, codes, side="right")]


def look_up_values(
    maps: Mapping[int, MortonRangeMap], scene_index: int, pixels: LabelledPixels
) -> np.ndarray:
    """Return the value of each of `pixels` in the map of its class. `maps` is keyed by class id."""
    codes, values = encode_morton(scene_index, pixels), np.empty(len(pixels), np.int32)
    for class_id, indices in group_indices(pixels.class_ids).items():
        values[indices] = maps[class_id](codes[indices])
    return values


@dataclass(frozen=True, eq=False)
class FoldAssignment:
    """The fold and the field of each labelled pixel, by class id."""

    folds: dict[int, MortonRangeMap]
    fields: dict[int, MortonRangeMap]  # field ids start at 1 and are unique across classes
    split_class_ids: list[int]  # the classes whose dominant field is in several folds


def assign_spatial_folds(cells: Mapping[int, QuadtreeCells], grids: Sequence[Grid]) -> FoldAssignment:
    """Assign the fields of each class to folds, balancing the pixel counts. `grids` is indexed by scene."""
    assignment, fold_loads, next_field_id = FoldAssignment({}, {}, []), np.zeros(FOLD_COUNT), 1
    for class_id, class_cells in sorted(cells.items()):
        (points, side), counts = _compute_cell_centres(class_cells, grids), class_cells.counts
        fields = label_components(points / side, EDGE_OFFSETS)
        groups = label_components(points / max(side, GROUPING_DISTANCE), EDGE_OFFSETS + CORNER_OFFSETS)
        field_sizes = np.bincount(fields, counts)
        centroids = np.column_stack([np.bincount(fields, axis * counts) / field_sizes for axis in points.T])
        is_dominant = (field_sizes > MAX_FIELD_SHARE * field_sizes.sum())[fields]
        # Move each cell to its field's centroid, so that only a dominant field can be split.
        points = np.where(is_dominant[:, None], points, centroids[fields])
        folds = assign_folds(_split_large_groups(groups, points, counts), counts, fold_loads)
        assignment.folds[class_id] = MortonRangeMap.from_cells(class_cells, folds)
        assignment.fields[class_id] = MortonRangeMap.from_cells(class_cells, fields + next_field_id)
        next_field_id += len(field_sizes)
        if len(np.unique(folds[is_dominant])) > 1:
            assignment.split_class_ids.append(class_id)
    return assignment


def _compute_cell_centres(cells: QuadtreeCells, grids: Sequence[Grid]) -> tuple[np.ndarray, float]:
    """Return the (cell, xy) centres of `cells` and their largest side, in pixels of the first grid."""
    scene_indices, rows, columns = decode_morton(cells.first_codes)
    points, sides = np.column_stack([columns, rows]).astype(float), []
    for scene_index, indices in group_indices(scene_indices).items():
        grid = grids[scene_index]
        side = min(2**cells.level, max(grid.height, grid.width))
        centres = (points[indices] // side + 0.5) * side
        centres = np.concatenate([centres, centres[:1] + np.array([side, 0])])  # the last measures the side
        if scene_index and grid.has_transform:
            map_points = coordinates.apply_transform(grid.transform, centres)
            map_points = coordinates.reproject_points(map_points, grid.crs, grids[0].crs)
            if np.isfinite(map_points).all():
                # Add 1e-3 so that no centre lies on a cell boundary if the grids are half a cell apart.
                centres = coordinates.apply_transform(~grids[0].transform, map_points) + 1e-3
        points[indices] = centres[:-1]
        sides.append(np.hypot(*(centres[-1] - centres[0])).round(6))
    return points, max(sides)


def label_components(points: np.ndarray, offsets: Sequence[tuple[int, int]]) -> np.ndarray:
    """Return the connected component index of each of `points`, by vectorised union-find.

    Two points are adjacent if their unit cells are equal or differ by one of `offsets`.
    """
    # Using scipy.sparse.csgraph or scipy.ndimage, with the import, adds 0.15 s and 21 MB to a 1 s `train`.
    cells, cell_indices = np.unique(np.floor(points) @ [1, 1j], return_inverse=True)
    neighbours = (cells + (np.array(offsets) @ [1, 1j])[:, None]).ravel()
    neighbour_indices = np.searchsorted(cells, neighbours) % len(cells)
    matches = np.flatnonzero(cells[neighbour_indices] == neighbours)
    edges, roots = np.array([matches % len(cells), neighbour_indices[matches]]), np.arange(len(cells))
    while (edge_roots := np.sort(roots[edges], axis=0))[0].tolist() != edge_roots[1].tolist():
        np.minimum.at(roots, edge_roots[1], edge_roots[0])
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return np.unique(roots, return_inverse=True)[1][cell_indices]


def _split_large_groups(groups: np.ndarray, points: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return new group indices, with groups that fill several folds split along their longer axis."""
    strips = np.zeros_like(groups)
    fold_counts = np.round(np.bincount(groups, counts) / counts.sum() * FOLD_COUNT)
    for group in np.flatnonzero(fold_counts > 1):
        is_member = groups == group
        axis = np.ptp(points[is_member], axis=0).argmax()
        _, ranks = np.unique(points[is_member, axis] + 1j * points[is_member, 1 - axis], return_inverse=True)
        sizes = np.bincount(ranks, counts[is_member])
        strips[is_member] = ((sizes.cumsum() - sizes / 2) / sizes.sum() * fold_counts[group])[ranks]
    return np.unique(groups * FOLD_COUNT + strips, return_inverse=True)[1]


def assign_folds(
    groups: np.ndarray, counts: np.ndarray, fold_loads: np.ndarray, fixed_folds: np.ndarray | None = None
) -> np.ndarray:
    """Greedily assign the `groups` of one class, largest first, to the fold with the fewest of its pixels.

    `groups` and `counts` have one element per item, as has the result. `fold_loads` sums each fold's shares
    of the earlier classes; it breaks ties, and is updated in place. `fixed_folds` has the fold of each group
    that is already assigned, and -1 for the others.
    """
    group_sizes = np.bincount(groups, counts)
    folds = np.full(len(group_sizes), -1, np.int8) if fixed_folds is None else fixed_folds.copy()
    fold_order = np.argsort(fold_loads, kind="stable")
    class_loads = np.bincount(folds + 1, group_sizes, FOLD_COUNT + 1)[1:][fold_order].tolist()
    order = np.argsort(-group_sizes, kind="stable")
    for group in order[folds[order] < 0].tolist():
        index = class_loads.index(min(class_loads))
        folds[group] = fold_order[index]
        class_loads[index] += group_sizes[group]
    fold_loads[fold_order] += np.array(class_loads) / group_sizes.sum()
    return folds[groups]
