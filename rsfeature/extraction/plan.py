"""Two-pass extraction: plan the tiles and folds from the labels alone, then read each scene once."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Literal, Self

import numpy as np

from rsfeature.bands import Band, match_bands, select_shared_bands
from rsfeature.calendars import Calendar
from rsfeature.extraction import accumulators, spatial_folds
from rsfeature.extraction.accumulators import ExtractionResult, LabelPixelCounts
from rsfeature.extraction.data_range import measure_data_range
from rsfeature.extraction.group_samples import GroupSampler, compute_max_group_size
from rsfeature.extraction.labelled_tiles import LabelledTile, SceneBands, group_by_stored_tile, plan_tiles
from rsfeature.extraction.morton import QuadtreeCells, compute_min_level, encode_morton
from rsfeature.extraction.patches import list_patch_indices, read_with_patches, select_patches
from rsfeature.extraction.pixel_reader import DENSE_PIXEL_SHARE, SPARSE_WINDOW_SIZE, read_pixels
from rsfeature.extraction.pixel_runs import compute_run_lengths, encode_runs, split_runs
from rsfeature.extraction.scene_checks import collect_scene_notes, truncate_notes
from rsfeature.features.series import apply_training_calendar
from rsfeature.formatting import format_names
from rsfeature.io.labels.aligned import group_indices
from rsfeature.io.labels.collection import Labels
from rsfeature.legend import validate_class_count
from rsfeature.parallel.runner import Runner
from rsfeature.raster.reader import SourceBandReader
from rsfeature.raster.scene import Scene
from rsfeature.statistics.linear import limit_blas_threads
from rsfeature.storage.gdal_scope import GDAL_CACHE_BYTES, enter_gdal_scope
from rsfeature.training.data import FOLD_COUNT

MAX_RESULT_VALUE_COUNT = 2**28  # of the scatter matrices in the results of all tasks


@dataclass(frozen=True, eq=False)
class ExtractionPlan:
    """The labelled scenes, sorted by name, with their tiles and the location and folds of each class."""

    scenes: list[Scene]
    tiles: list[LabelledTile]
    cells: dict[int, QuadtreeCells]  # by class id
    fold_assignment: spatial_folds.FoldAssignment
    notes: tuple[str, ...]
    calendar: Calendar | None = None

    @classmethod
    def from_labels(cls, scenes: Sequence[Scene], labels: Labels, runner: Runner) -> Self:
        """Align `labels` to `scenes` and assign the folds, which depend on no pixel value."""
        if len({scene.name for scene in scenes}) < len(scenes):  # number arrays as their labels are numbered
            scenes = [replace(scene, name=f"{scene.name} {index + 1}") for index, scene in enumerate(scenes)]
        sorted_scenes = sorted(scenes, key=lambda scene: scene.name)
        aligned = {scene: labels.align_to_grid(scene.grid, scene.name, scene.area) for scene in sorted_scenes}
        labelled = {scene: scene_labels for scene, scene_labels in aligned.items() if scene_labels}
        tiles, revisit_names = plan_tiles(labelled)
        cells = runner.map_reduce(_compute_cells, tiles, _merge_cells, "Aligning labels") if tiles else {}
        if not cells:
            raise labels.build_no_overlap_error([scene.grid for scene in scenes])
        validate_class_count(len(cells), "The set of labels")
        fold_assignment = spatial_folds.assign_spatial_folds(cells, [scene.grid for scene in labelled])
        alignment_notes = dict.fromkeys(note for scene in labelled for note in labelled[scene].notes)
        data_range = measure_data_range(list(labelled), cells, runner)
        labelled_scenes = [scene.with_data_range(data_range) for scene in labelled]
        notes = truncate_notes(list(alignment_notes)) + collect_scene_notes(labelled_scenes, runner)
        if unlabelled_names := [scene.name for scene in aligned if scene not in labelled]:
            notes.append(f"No labels overlap {format_names(unlabelled_names)}.")
        if revisit_names:
            notes.append(
                f"Pooled {format_names(revisit_names)} with other dates of the same area. "
                "Pass --stack to use the dates as additional bands."
            )
        return cls(labelled_scenes, tiles, cells, fold_assignment, tuple(notes))

    def apply_calendar(self, interval: int | Literal["auto", "none"]) -> Self:
        """Return the plan with its scenes resampled to one calendar, if they are time series."""
        if self.calendar:
            return self
        scenes, calendar = apply_training_calendar(self.scenes, interval)
        return replace(self, scenes=scenes, calendar=calendar)

    def match_scene_bands(self, bands: Sequence[Band], used: Sequence[int]) -> list[SceneBands]:
        """Find, in each scene, the bands that match the indices `used` of `bands`."""
        matches = (tuple(match_bands(bands, used, scene.bands, scene.name)) for scene in self.scenes)
        return list(map(SceneBands, self.scenes, matches, strict=True))

    def find_common_bands(self) -> list[int]:
        """Return the selected bands of the first scene that every sensor has and no scene flags as bad."""
        first_scene = self.scenes[0]
        band_lists = (scene.bands for scene in self.scenes)
        used = select_shared_bands(first_scene.bands, first_scene.selected_bands, band_lists)
        sources = self.match_scene_bands(first_scene.bands, used)
        is_selected = [np.isin(source.band_indices, source.scene.selected_bands) for source in sources]
        return np.compress(np.all(is_selected, axis=0), used).tolist()

    def extract_pixels(
        self, used: Sequence[int], runner: Runner, patches: bool, feature_count: int | None = None
    ) -> ExtractionResult:
        """Read the bands `used` (indices in the first scene) of all labelled pixels, and optional patches.

        With the `feature_count` of the labels, also sample each feature and each field of a raster.
        """
        fields, sampler = self.fold_assignment.fields, None
        if feature_count is not None:
            group_count = max(feature_count, *(int(lookup.values.max()) for lookup in fields.values()))
            sampler = GroupSampler(fields, compute_max_group_size(group_count, len(used)))
        sources = self.match_scene_bands(self.scenes[0].bands, used)
        corners = select_patches(self.cells, len(used)) if patches else np.empty((0, 3), int)
        max_sample_count = accumulators.compute_max_sample_count(len(self.cells), len(used))
        extract_tile = partial(
            _extract_tile, sources, self.fold_assignment.folds, corners, max_sample_count, sampler
        )
        task, groups = (
            partial(_sum_results, extract_tile, self.scenes),
            group_by_stored_tile(self.tiles, self.scenes),
        )
        # A result is large with many bands and classes, so batch the tiles to limit the pending results.
        value_count = len(groups) * FOLD_COUNT * len(self.cells) * len(used) ** 2
        batch_size = math.ceil(value_count / MAX_RESULT_VALUE_COUNT)
        batches = list(itertools.batched(groups, batch_size, strict=False))
        with limit_blas_threads(), enter_gdal_scope(self._compute_cache_bytes(runner.worker_count)):
            return runner.map_reduce(task, batches, operator.add, "Reading labelled pixels")

    def _compute_cache_bytes(self, worker_count: int) -> int:
        """Size GDAL's block cache for the concurrent reads only, since each block is read once."""
        scene, labelled_count = self.scenes[0], sum(cells.counts.sum() for cells in self.cells.values())
        areas = [tile.window.height * tile.window.width for tile in self.tiles]
        is_dense = labelled_count > DENSE_PIXEL_SHARE * sum(areas)
        read_area = max(areas) if is_dense else min(max(areas), SPARSE_WINDOW_SIZE**2)
        pixel_bytes = sum(np.dtype(band.dtype).itemsize for band in scene.source_bands)
        cache_bytes = worker_count * max(read_area, math.prod(scene.tile_shape)) * pixel_bytes * 4 // 3
        return int(np.clip(cache_bytes, 2**24, GDAL_CACHE_BYTES))


def _compute_cells(tile: LabelledTile) -> dict[int, QuadtreeCells]:
    """Return the quadtree cells of each class in `tile`, from its labels alone."""
    pixels, cells = tile.labels.read(tile.window), {}
    for class_id, runs in encode_runs(pixels).items():
        level = compute_min_level(int(compute_run_lengths(runs).sum()))
        runs = split_runs(runs, pixels, level)
        codes = encode_morton(tile.scene_index, pixels[runs[:, 0]])
        cells[class_id] = QuadtreeCells.from_codes(codes, compute_run_lengths(runs), level)
    return cells


def _merge_cells(left: dict[int, QuadtreeCells], right: dict[int, QuadtreeCells]) -> dict[int, QuadtreeCells]:
    validate_class_count(len(left.keys() | right.keys()), "The set of labels")
    return accumulators.merge_by_key(left, right)


def _sum_results(
    extract: Callable[..., ExtractionResult],
    scenes: Sequence[Scene],
    groups: Sequence[Sequence[LabelledTile]],
) -> ExtractionResult:
    def extract_group(tiles: Sequence[LabelledTile]) -> ExtractionResult:
        with SourceBandReader(scenes[tiles[0].scene_index].source_grid) as band_reader:
            return reduce(operator.add, (extract(band_reader, tile) for tile in tiles))

    return reduce(operator.add, map(extract_group, groups))


def _extract_tile(
    sources: list[SceneBands],
    fold_maps: dict[int, spatial_folds.MortonRangeMap],
    patch_corners: np.ndarray,
    max_sample_count: int,
    group_sampler: GroupSampler | None,
    band_reader: SourceBandReader,
    tile: LabelledTile,
) -> ExtractionResult:
    """Read and summarise the labelled pixels and the patches of `tile`."""
    all_pixels, pixels = tile.read_labelled_pixels(sources)
    skipped = ExtractionResult()
    for class_id, indices in group_indices(pixels.conflicting_class_ids).items():
        skipped.pixel_counts[class_id] = LabelPixelCounts(conflict_count=len(indices))
    if all_pixels is not pixels:
        duplicates = all_pixels[~np.isin(all_pixels.pixel_indices, pixels.pixel_indices)]
        groups = group_indices(duplicates.class_ids).items()
        counts = {class_id: LabelPixelCounts(duplicate_count=len(indices)) for class_id, indices in groups}
        feature_indices = frozenset(np.unique(duplicates.feature_indices).tolist())
        skipped += ExtractionResult(pixel_counts=counts, feature_indices=feature_indices)
    if not len(pixels):
        return skipped

    source = sources[tile.scene_index]
    look_up_folds = partial(spatial_folds.look_up_values, fold_maps, tile.scene_index)
    with source.open(band_reader) as reader:
        read_block = partial(read_pixels, source.scene, reader, tile.window)
        patch_indices = list_patch_indices(patch_corners, tile)
        block, patches = read_with_patches(read_block, pixels, patch_indices, look_up_folds)

    def encode_positions(positions: np.ndarray) -> np.ndarray:
        return encode_morton(tile.scene_index, pixels[positions])

    is_valid, invalid = accumulators.find_valid_pixels(block, pixels.class_ids)
    runs_by_class, feature_indices = {}, frozenset[int]()
    for class_id, runs in encode_runs(pixels, is_valid).items():
        runs = split_runs(runs, pixels, fold_maps[class_id].level)
        runs_by_class[class_id] = runs, fold_maps[class_id](encode_positions(runs[:, 0]))
        feature_indices = feature_indices.union(np.unique(pixels.feature_indices[runs[:, 0]]).tolist())
    valid = accumulators.accumulate_statistics(block, runs_by_class, encode_positions, max_sample_count)
    valid.valid_counts_by_scene[tile.scene_index] = int(np.count_nonzero(is_valid))
    if group_sampler and runs_by_class:
        runs = np.concatenate([runs for runs, _ in runs_by_class.values()])
        valid = replace(
            valid, group_samples=(group_sampler.sample_tile(block, pixels, runs, tile.scene_index),)
        )
    return replace(valid, feature_indices=feature_indices, patches=tuple(patches)) + invalid + skipped
