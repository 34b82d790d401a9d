"""Sampling of the pixels of each feature, patch or table row, for the audit of the labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rsfeature.block import Block
from rsfeature.extraction.morton import encode_morton, hash_pixel_codes
from rsfeature.extraction.pixel_runs import compute_run_lengths
from rsfeature.extraction.spatial_folds import MortonRangeMap, look_up_values
from rsfeature.io.labels.aligned import LabelledPixels
from rsfeature.io.labels.rasterization import expand_ranges
from rsfeature.training.label_groups import LabelGroups

MAX_VALUE_COUNT = 2**22  # of the samples of all groups, unless that leaves fewer than 8 pixels for each


class GroupSample(NamedTuple):
    """The sampled pixels of one tile. Each array has one element or row per pixel."""

    group_ids: np.ndarray
    class_ids: np.ndarray
    weights: np.ndarray  # the number of valid pixels that each stands for
    pixel_codes: np.ndarray
    values: np.ndarray


def compute_max_group_size(group_count: int, band_count: int) -> int:
    """Return the maximum number of pixels to sample per group."""
    return int(np.clip(MAX_VALUE_COUNT // (max(group_count, 1) * band_count), 8, 128))


@dataclass(frozen=True, eq=False)
class GroupSampler:
    """Samples each feature of a tile and, where the labels are a raster, each field."""

    field_maps: Mapping[int, MortonRangeMap]  # by class id
    max_group_size: int

    def sample_tile(
        self, block: Block, pixels: LabelledPixels, runs: np.ndarray, scene_index: int
    ) -> GroupSample:
        """Sample the single-row `block` of `pixels`. Each of the valid `runs` is in one feature and field."""
        first_pixels = pixels[runs[:, 0]]
        group_ids = first_pixels.feature_indices
        if (is_patch := group_ids < 0).any():
            group_ids = np.where(
                is_patch, -look_up_values(self.field_maps, scene_index, first_pixels), group_ids
            )

        def encode_positions(positions: np.ndarray) -> np.ndarray:
            return encode_morton(scene_index, pixels[positions])

        return sample_groups(block, runs, group_ids, pixels.class_ids, encode_positions, self.max_group_size)


def sample_groups(
    block: Block,
    runs: np.ndarray,
    group_ids: np.ndarray,
    class_ids: np.ndarray,
    encode_positions: Callable[[np.ndarray], np.ndarray],
    max_group_size: int,
) -> GroupSample:
    """Sample each group of the single-row `block`. The `runs` of valid pixels each have one of `group_ids`.

    `class_ids` labels the pixels. `encode_positions` converts positions in the row to pixel codes.
    """
    order = np.argsort(group_ids, kind="stable")
    runs, (ids, first_runs) = runs[order], np.unique(group_ids[order], return_index=True)
    lengths = compute_run_lengths(runs)
    run_ends, counts = np.cumsum(lengths), np.add.reduceat(lengths, first_runs)
    sizes = np.minimum(counts, max_group_size)
    # Divide a group into consecutive strata, and take one pixel of each.
    groups, ranks = expand_ranges(np.zeros_like(sizes), sizes)
    starts, stops = ((ranks + step) * counts[groups] // sizes[groups] for step in (0, 1))
    jitter = (hash_pixel_codes(starts) >> 32).astype(np.int64) % (stops - starts)
    offsets = (np.cumsum(counts) - counts)[groups] + starts + jitter
    positions = offsets + (runs[:, 1] - run_ends)[np.searchsorted(run_ends, offsets, side="right")]
    values = (block.pixels[:, 0].take(positions, axis=1).T * block.scale + block.offset).astype(np.float32)
    return GroupSample(ids[groups], class_ids[positions], stops - starts, encode_positions(positions), values)


def join_group_samples(samples: Sequence[GroupSample], scene_names: tuple[str, ...]) -> LabelGroups:
    """Keep a limited number of the pixels of each group, with probabilities proportional to their weights."""
    joined = GroupSample(*map(np.concatenate, zip(*samples, strict=True)))
    order = np.lexsort((hash_pixel_codes(joined.pixel_codes) / joined.weights, joined.group_ids))
    ids, starts, counts = np.unique(joined.group_ids[order], return_index=True, return_counts=True)
    sizes, first = np.minimum(counts, compute_max_group_size(len(ids), joined.values.shape[1])), order[starts]
    values = joined.values[order[expand_ranges(starts, starts + sizes)[1]]]
    pixel_counts = np.add.reduceat(joined.weights[order], starts)
    return LabelGroups(
        ids, joined.class_ids[first], pixel_counts, sizes, values, joined.pixel_codes[first], scene_names
    )
