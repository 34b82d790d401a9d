"""Mergeable summaries of labelled pixels: moments, samples and counts."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rsfeature.block import Block
from rsfeature.extraction.group_samples import GroupSample
from rsfeature.extraction.morton import hash_pixel_codes
from rsfeature.extraction.pixel_runs import compute_run_lengths
from rsfeature.io.labels.aligned import group_indices
from rsfeature.statistics.moments import Moments
from rsfeature.training.data import Patch


def merge_by_key[Key](left: Mapping[Key, Any], right: Mapping[Key, Any]) -> dict[Key, Any]:
    """Merge two mappings, adding the values of keys that are in both."""
    return {**left, **{key: left[key] + value if key in left else value for key, value in right.items()}}


def compute_max_sample_count(class_count: int, band_count: int) -> int:
    """Return the maximum number of pixels to sample per class."""
    return int(np.clip(4_000_000 // (class_count * band_count), 200, 2000))


@dataclass(frozen=True, eq=False)
class BottomKSample:
    """Bottom-k sample of one class: the `max_sample_count` pixels with the smallest `sample_keys`.

    Keys are hashes of pixel coordinates, so merge order has no effect.
    """

    max_sample_count: int
    sample_keys: np.ndarray  # (pixel,)
    values: np.ndarray  # (pixel, band)
    folds: np.ndarray  # (pixel,)

    def __add__(self, other: BottomKSample) -> BottomKSample:
        sample_keys = np.concatenate([self.sample_keys, other.sample_keys])
        kept = _find_smallest_keys(sample_keys, self.max_sample_count)
        values, folds = np.concatenate([self.values, other.values]), np.concatenate([self.folds, other.folds])
        return BottomKSample(self.max_sample_count, sample_keys[kept], values[kept], folds[kept])


def _find_smallest_keys(keys: np.ndarray, count: int) -> np.ndarray:
    """Return the ascending indices of the `count` smallest `keys`, including ties."""
    if len(keys) <= count:
        return np.arange(len(keys))
    return np.flatnonzero(keys <= np.partition(keys, count - 1)[count - 1])


@dataclass(frozen=True, eq=False)
class LabelPixelCounts:
    """Counts of the labelled pixels of one class that were read or skipped."""

    read_count: int = 0
    valid_counts: np.ndarray | int = 0  # (band,) the pixels read that are valid in each band
    duplicate_count: int = 0  # skipped, since an overlapping scene supplies the same location
    conflict_count: int = 0  # skipped, since they are also labelled as another class

    def __add__(self, other: LabelPixelCounts) -> LabelPixelCounts:
        return LabelPixelCounts(*map(operator.add, vars(self).values(), vars(other).values(), strict=True))


@dataclass(frozen=True, eq=False)
class ExtractionResult:
    """Mergeable summary of labelled pixels. Classes are identified by id, in `patches` too."""

    moments: dict[tuple[int, int], Moments] = field(default_factory=dict)  # by (fold, class id)
    samples: dict[int, BottomKSample] = field(default_factory=dict)
    pixel_counts: dict[int, LabelPixelCounts] = field(default_factory=dict)
    valid_counts_by_scene: dict[int, int] = field(default_factory=dict)  # valid pixels by scene index
    feature_indices: frozenset[int] = frozenset()  # of the features that have a valid pixel
    patches: tuple[Patch, ...] = ()
    group_samples: tuple[GroupSample, ...] = ()

    def __add__(self, other: ExtractionResult) -> ExtractionResult:
        return ExtractionResult(
            merge_by_key(self.moments, other.moments),
            merge_by_key(self.samples, other.samples),
            merge_by_key(self.pixel_counts, other.pixel_counts),
            merge_by_key(self.valid_counts_by_scene, other.valid_counts_by_scene),
            self.feature_indices | other.feature_indices,
            self.patches + other.patches,
            self.group_samples + other.group_samples,
        )


def accumulate_statistics(
    block: Block,
    runs_by_class: Mapping[int, tuple[np.ndarray, np.ndarray]],
    encode_positions: Callable[[np.ndarray], np.ndarray],
    max_sample_count: int,
) -> ExtractionResult:
    """Compute the moments, samples and counts of a single-row `block`.

    `runs_by_class` maps a class id to its (run, 2) runs of valid pixels and their (run,) folds.
    `encode_positions` converts positions in the row to pixel codes that do not depend on the tiling.
    """
    pixels, result, scales = block.pixels[:, 0], ExtractionResult(), np.outer(block.scale, block.scale)
    for class_id, (runs, folds) in runs_by_class.items():
        for fold, indices in group_indices(folds).items():
            unscaled = Moments.from_runs(pixels, runs[indices])
            mean = unscaled.mean * block.scale + block.offset
            result.moments[fold, class_id] = Moments(unscaled.count, mean, unscaled.scatter * scales)
        run_ends = np.cumsum(compute_run_lengths(runs))
        pixel_count = int(run_ends[-1])
        result.pixel_counts[class_id] = LabelPixelCounts(pixel_count, pixel_count)
        # Hash one pixel per `stride`, and divide its key by `stride` to make keys comparable across tiles.
        stride = max(pixel_count // max_sample_count, 1)
        offsets = np.arange(pixel_count // stride) * stride
        offsets += ((hash_pixel_codes(offsets) >> 32) % stride).astype(int)
        run_indices = np.searchsorted(run_ends, offsets, side="right")
        positions = offsets + (runs[:, 1] - run_ends)[run_indices]
        keys = hash_pixel_codes(encode_positions(positions)) // stride
        kept = _find_smallest_keys(keys, max_sample_count)
        values = pixels.take(positions[kept], axis=1).T * block.scale + block.offset
        sample_folds = folds[run_indices[kept]]
        result.samples[class_id] = BottomKSample(max_sample_count, keys[kept], values, sample_folds)
    return result


def find_valid_pixels(block: Block, class_ids: np.ndarray) -> tuple[np.ndarray, ExtractionResult]:
    """Return a mask of the pixels that are valid in every band, and the counts of the others.

    `class_ids` labels the leading pixels of the single-row `block`; the remaining pixels are ignored.
    """
    is_missing = block.find_missing_values()[:, 0, : len(class_ids)]
    is_invalid = np.logical_or.reduce(is_missing)
    invalid_indices, result = np.flatnonzero(is_invalid), ExtractionResult()
    for class_id, indices in group_indices(class_ids[invalid_indices]).items():
        missing_counts = np.count_nonzero(is_missing.take(invalid_indices[indices], axis=1), axis=1)
        result.pixel_counts[class_id] = LabelPixelCounts(len(indices), len(indices) - missing_counts)
    return ~is_invalid, result
