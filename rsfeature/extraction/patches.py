"""Selection and reading of the small labelled windows on which the context parameters are tuned."""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rsfeature.block import Block
from rsfeature.extraction.labelled_tiles import PATCH_SIZE, LabelledTile
from rsfeature.extraction.morton import QuadtreeCells, decode_morton, hash_pixel_codes
from rsfeature.io.labels.aligned import LabelledPixels
from rsfeature.training.data import Patch

PATCH_MARGIN = 4  # unlabelled pixels around a patch, which give its edge pixels their neighbours
MAX_PATCH_COUNT = 256
MAX_PATCH_BYTES = 40_000_000  # of all patches


def select_patches(cells: Mapping[int, QuadtreeCells], band_count: int) -> np.ndarray:
    """Return the (scene index, top, left) of patches sampled round-robin, at least one per class."""
    candidates = []
    for _, class_cells in sorted(cells.items()):
        codes = np.unique(class_cells.first_codes // PATCH_SIZE**2)
        candidates.append(codes[np.argsort(hash_pixel_codes(codes))][:MAX_PATCH_COUNT].tolist())
    interleaved = itertools.chain(*itertools.zip_longest(*candidates))
    codes = np.array([code for code in dict.fromkeys(interleaved) if code is not None])
    patch_bytes = 4 * band_count * (PATCH_SIZE + 2 * PATCH_MARGIN) ** 2
    max_count = max(min(MAX_PATCH_COUNT, MAX_PATCH_BYTES // patch_bytes), len(cells))
    return np.column_stack(decode_morton(codes[:max_count] * PATCH_SIZE**2))


def list_patch_indices(corners: np.ndarray, tile: LabelledTile) -> list[np.ndarray]:
    """For each of `corners` that is in `tile`, return its patch as a (y, x) array of flat window indices."""
    (top, bottom), (left, right) = tile.window.toranges()
    is_inside = (corners >= [tile.scene_index, top, left]) & (corners < [tile.scene_index + 1, bottom, right])

    def build_range(start: int, limit: int) -> np.ndarray:
        stop = min(start + PATCH_SIZE + PATCH_MARGIN, limit)
        return np.arange(max(start - PATCH_MARGIN, 0), stop, dtype=np.int32)

    return [
        build_range(y - top, bottom - top)[:, None] * (right - left) + build_range(x - left, right - left)
        for _, y, x in corners[is_inside.all(axis=1)].tolist()
    ]


def read_with_patches(
    read_block: Callable[[np.ndarray], Block],
    pixels: LabelledPixels,
    patch_indices: Sequence[np.ndarray],
    look_up_folds: Callable[[LabelledPixels], np.ndarray],
) -> tuple[Block, list[Patch]]:
    """Read `pixels` and the patches of `patch_indices` with one call of `read_block`.

    Return a single-row block that starts with `pixels`, and the patches.
    """
    patch_positions, requests, request_count = [], [pixels.pixel_indices], len(pixels)
    for indices in patch_indices:
        positions = np.searchsorted(pixels.pixel_indices, indices).clip(max=len(pixels) - 1)
        is_unlabelled = pixels.pixel_indices[positions] != indices
        requests.append(indices[is_unlabelled])
        positions[is_unlabelled] = request_count + np.arange(len(requests[-1]))
        patch_positions.append(positions)
        request_count += len(requests[-1])
    block, patches = read_block(np.concatenate(requests)), []
    for indices, positions in zip(patch_indices, patch_positions, strict=True):
        values, shape = block.compute_measurements(positions.ravel()), positions.shape
        values[is_missing := np.isnan(values).any(axis=1)] = np.nan
        mask = (positions < len(pixels)) & ~is_missing.reshape(shape)
        # Exclude the margin. Tiles start at multiples of PATCH_SIZE, so the interior is one aligned square.
        for axis in np.divmod(indices, pixels.window.width):
            mask &= axis // PATCH_SIZE == -(-axis[0, 0] // PATCH_SIZE)
        labelled = pixels[positions[mask]]
        classes, folds = np.full(shape, -1, pixels.class_ids.dtype), np.zeros(shape, np.int8)
        classes[mask], folds[mask] = labelled.class_ids, look_up_folds(labelled)
        patches.append(Patch(values.T.astype(np.float32, order="C").reshape(-1, *shape), classes, folds))
    return block, patches
