"""Morton codes of pixels, and a quadtree summary of each class whose size is independent of the scenes.

A pixel's code is its scene index followed by the interleaved bits of its row and column. Every aligned square
of side 2ⁿ is then one range of codes, so sorted codes can be coarsened and searched without decoding.
"""

from dataclasses import dataclass

import numpy as np

from rsfeature.io.labels.aligned import LabelledPixels

AXIS_BITS = 22  # of a row or column index
MAX_CELL_COUNT = 4096


def encode_morton(scene_index: int, pixels: LabelledPixels) -> np.ndarray:
    """Return the Morton code of each of `pixels`."""
    return _spread_bits(pixels.rows) << 1 | _spread_bits(pixels.columns) | scene_index << 2 * AXIS_BITS


def decode_morton(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the scene indices, rows and columns of `codes`."""
    return codes >> 2 * AXIS_BITS, _move_bits(codes >> 1, 2, 1), _move_bits(codes, 2, 1)


def _move_bits(values: np.ndarray, source_stride: int, target_stride: int) -> np.ndarray:
    """Move bit i * `source_stride` of `values` to bit i * `target_stride`, and clear all other bits."""
    bits = np.arange(AXIS_BITS)
    return (values[:, None] >> source_stride * bits & 1) @ (1 << target_stride * bits)


_SPREAD_TABLE = _move_bits(np.arange(2 ** (AXIS_BITS // 2)), 1, 2)


def _spread_bits(values: np.ndarray) -> np.ndarray:
    """Insert a zero bit between the bits of `values`, with one table lookup per half."""
    high_bits, low_bits = values >> AXIS_BITS // 2, values & len(_SPREAD_TABLE) - 1
    return _SPREAD_TABLE[high_bits] << AXIS_BITS | _SPREAD_TABLE[low_bits]


def hash_pixel_codes(codes: np.ndarray) -> np.ndarray:
    """Hash `codes` to uint64 with a bijective mixer, as in the output function of SplitMix64."""
    hashes = codes.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(factor)
    return hashes


@dataclass(frozen=True, eq=False)
class QuadtreeCells:
    """The quadtree cells that one class occupies, at the finest level that needs at most `MAX_CELL_COUNT`."""

    first_codes: np.ndarray  # (cell,) the lowest code of a labelled pixel in each cell, ascending
    counts: np.ndarray  # (cell,) labelled pixels
    level: int = 0  # the side of a cell is 2 ** level pixels

    @classmethod
    def from_codes(cls, codes: np.ndarray, counts: np.ndarray, level: int = 0) -> QuadtreeCells:
        """Aggregate groups of `counts` pixels that start at `codes`. Each must lie in one cell of `level`."""
        order = np.argsort(codes, kind="stable")
        sorted_codes = codes[order]
        changed_bits = sorted_codes[1:] ^ sorted_codes[:-1]
        while level < AXIS_BITS and np.count_nonzero(changed_bits >= 4**level) >= MAX_CELL_COUNT:
            level += 1
        starts = np.concatenate([[0], np.flatnonzero(changed_bits >= 4**level) + 1])
        return cls(sorted_codes[starts], np.add.reduceat(counts[order], starts), level)

    def __add__(self, other: QuadtreeCells) -> QuadtreeCells:
        codes, counts = np.append(self.first_codes, other.first_codes), np.append(self.counts, other.counts)
        return QuadtreeCells.from_codes(codes, counts, max(self.level, other.level))


def compute_min_level(pixel_count: int) -> int:
    """Return a lower bound on the level at which `pixel_count` pixels fit in `MAX_CELL_COUNT` cells."""
    return ((pixel_count // (MAX_CELL_COUNT + 1)).bit_length() + 1) // 2
