"""A projection and a decision rule, applied to blocks of pixels."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
lazy from scipy.special import chdtri

from rsfeature.block import Block
from rsfeature.classification.encoding import ClassMapEncoding
from rsfeature.classification.rules import QuadraticRule
from rsfeature.errors import RsfeatureError
from rsfeature.kernels.costs import QuadraticCosts
from rsfeature.kernels.predict import predict_pixels
from rsfeature.kernels.projection import BANDS_PER_GROUP, VECTORS_PER_RUN, Projection
from rsfeature.kernels.sequential import classify_sequentially
from rsfeature.kernels.simd import allocate_aligned
from rsfeature.kernels.simd_float32 import LANES

_to_float32 = partial(np.array, dtype=np.float32, order="C")


def _allocate_vectors(*shape: int) -> np.ndarray:
    return allocate_aligned(*shape, LANES, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class PixelClassifier:
    """Applies `matrix @ x + offset`, then `rule`, to blocks that have one band per column of `matrix`."""

    matrix: np.ndarray
    offset: np.ndarray
    rule: QuadraticRule
    centre: np.ndarray | float = 0.0  # a typical measurement, subtracted before the float32 arithmetic
    encoding: ClassMapEncoding | None = None  # by default: class indices, -1 if missing and -2 if rejected
    reject: float | None = None  # reject pixels whose chi-square p-value is below this for every component

    def reduce_block(self, block: Block) -> np.ndarray:
        """Return the (k, y, x) float32 reduced bands of `block`, with NaN at missing pixels."""
        reduced = np.empty((len(self.matrix), *block.pixels.shape[1:]), np.float32)
        self._run_kernel(block, reduced=reduced)
        return reduced

    def classify_block(self, block: Block, scores: np.ndarray | None = None) -> np.ndarray:
        """Return the (y, x) class map of `block`. Also fill (class, y, x) `scores`, unless it is None."""
        codes = np.empty((1, *block.pixels.shape[1:]), self._encoding.dtype)
        self._run_kernel(block, scores=scores, codes=codes)
        return codes[0]

    def compute_scores(self, block: Block) -> np.ndarray:
        """Return the (class, y, x) float32 scores of `block`, with NaN at missing pixels."""
        scores = np.empty((len(self._encoding.class_ids), *block.pixels.shape[1:]), np.float32)
        self.classify_block(block, scores)
        return scores

    def classify_sequentially(self, block: Block, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the (y, x) class map, and the band count at which each posterior exceeded `threshold`."""
        k, shape = len(self.matrix), block.pixels.shape[1:]
        log_determinants = np.log(np.diagonal(self.rule.factors, axis1=1, axis2=2)).cumsum(axis=1)
        pending = _to_float32(log_determinants - log_determinants[:, -1:])
        codes, bands_used = np.empty(shape, self._encoding.dtype), np.empty(shape, np.uint16)
        reduced, outputs = self.reduce_block(block).reshape(k, -1), (codes.ravel(), bands_used.ravel())
        scratch = _allocate_vectors(1, k), _allocate_vectors(len(pending))
        band_counts = np.arange(k + 1, dtype=np.uint32)
        classify_sequentially(reduced, self._costs, pending, float(threshold), band_counts, scratch, *outputs)
        return codes, bands_used

    @cached_property
    def _encoding(self) -> ClassMapEncoding:
        return self.encoding or ClassMapEncoding(tuple(range(self.rule.owners[-1] + 1)), -1, -2, "int16")

    @cached_property
    def _costs(self) -> QuadraticCosts:
        factors, owners = self.rule.factors * math.sqrt(0.5), self.rule.owners.astype(np.int64)
        shifts = _to_float32(-np.einsum("crk,ck->cr", factors, self.rule.centres))
        constants = _to_float32(-self.rule.biases)
        codes = self._encoding.codes[[*owners, -2, -1]].astype(np.uint32)
        max_distance = math.inf if self.reject is None else float(chdtri(factors.shape[1], self.reject)) / 2
        return QuadraticCosts(_to_float32(factors), shifts, constants, owners, codes, max_distance)

    def _build_projection(self, block: Block) -> Projection:
        """Combine the scale and offset of `block` with the matrix, so that they add no per-pixel work."""
        exact_dtype = np.promote_types(block.pixels.dtype, np.float32)
        centre = (self.centre - block.offset) / block.scale
        # An integer centre makes the subtraction exact, so equal values give the same map in any dtype.
        centre = np.where(abs(centre) < 1, centre, np.rint(centre)).astype(exact_dtype)
        k = len(self.matrix)
        matrix, offset = np.zeros((len(centre), k + k % 2), np.float32), np.zeros(k + k % 2, np.float32)
        matrix[:, :k] = (self.matrix * block.scale).T
        offset[:k] = self.matrix @ (centre * block.scale + block.offset) + self.offset
        with np.errstate(over="ignore"):  # a nodata value that overflows the dtype matches no pixel
            return Projection(matrix, offset, centre, np.array(block.nodata, exact_dtype))

    def _run_kernel(self, block: Block, **outputs: np.ndarray | None) -> None:
        """Run `predict_pixels` on `block`. `outputs` are any of `reduced`, `scores` and `codes`."""
        pixels, n = block.pixels, self.matrix.shape[1]
        band_count, height, width = pixels.shape
        if band_count != n:
            raise RsfeatureError(f"The block has {band_count} bands, but the matrix has {n} columns.")
        if width < LANES or pixels.strides[2] != pixels.itemsize:
            pixels = pixels.copy()
        # A contiguous band is processed as one long row, so that it has only one partial vector.
        shape = (1, height * width) if pixels.strides[1] == width * pixels.itemsize else (height, width)

        def reshape_bands(array: np.ndarray | None, dtype: str) -> np.ndarray:
            return np.empty((0, *shape), dtype) if array is None else array.reshape(len(array), *shape)

        pixels = pixels.reshape(band_count, *shape)
        if shape[1] < LANES:
            pixels = np.pad(pixels, ((0, 0), (0, 0), (0, LANES - shape[1])))
        pixels.flags.writeable = False  # writable and read-only input then share one compiled signature
        masked = None if block.masked is None else np.array(block.masked, np.uint8)[None]
        projection = self._build_projection(block)
        x, y = _allocate_vectors(BANDS_PER_GROUP), _allocate_vectors(VECTORS_PER_RUN, len(projection.offset))
        dtypes = {"reduced": "float32", "scores": "float32", "codes": self._encoding.dtype}
        arrays = [reshape_bands(outputs.get(name), dtype) for name, dtype in dtypes.items()]
        predict_pixels(pixels, reshape_bands(masked, "uint8"), projection, self._costs, (x, y), *arrays)
