"""The log of the Bhattacharyya bound ρ of a k x n matrix B, and its gradient.

Each lane holds one class. Pairing class c with class (c + gap) mod m, for gaps up to m / 2, enumerates every
pair with contiguous vector loads; a gap of 0 gives the per-class terms. Lane-major arrays repeat the classes
cyclically, so that these loads need no wraparound.

`problem` is (means, covariances, log_weights), and `temporaries` is the result of `allocate_workspace`. Bands
are zero-padded to a multiple of LANES. log_weights[gap, c] is ln √(qᵢqⱼ), or -inf for an excluded pair.
"""

import math

import numpy as np

from rsfeature.kernels.jit import kernel
from rsfeature.kernels.simd import allocate_aligned
from rsfeature.kernels.simd_float64 import LANES, load, splat, store

Arrays = tuple[np.ndarray, ...]
LOG_EPSILON = -40.0  # a term below exp(LOG_EPSILON) times the sum is lost to float64 rounding


def round_up_to_lanes(size: int) -> int:
    """Round `size` up to a multiple of LANES."""
    return -(-size // LANES) * LANES


def allocate_workspace(m: int, k: int, n: int) -> Arrays:
    """Allocate the scratch arrays of `compute_log_bound`.

    Each class has k + 1 rows: rows 0 to k - 1 belong to its covariance, and row k to its mean.
    """
    lane_count = round_up_to_lanes(m + m // 2) + LANES
    return (
        allocate_aligned(m * (k + 1), round_up_to_lanes(n)),  # B Σ and μ
        allocate_aligned(n, round_up_to_lanes(k)),  # Bᵀ
        allocate_aligned(m * (k + 1), round_up_to_lanes(k)),  # B Σ Bᵀ and B μ
        allocate_aligned(k + 1, k, lane_count),  # the same moments, lane-major
        allocate_aligned(k + 1, k, lane_count),  # gradients with respect to the moments
        allocate_aligned(k, m * (k + 1)),  # the same gradients, class-major
        allocate_aligned(k + 2, k + 1, LANES),  # the sweep matrices of one vector of pairs
        allocate_aligned(4, lane_count),  # rows 0 and 1: temporaries; 2: ln|P| per class; 3: its share of ρ
    )


@kernel
def multiply_matrices(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Compute `out = left[:, :len(right)] @ right`. The width of `right` must be a multiple of LANES."""
    last = len(left) - 1
    for column in range(0, right.shape[1], LANES):
        for a in range(0, last + 1, 4):
            # A partial block of rows repeats the last row.
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            sum_a = sum_b = sum_c = sum_d = splat(0.0)
            for inner in range(len(right)):
                row = load(right, (inner, column))
                sum_a = sum_a + splat(left[a, inner]) * row
                sum_b = sum_b + splat(left[b, inner]) * row
                sum_c = sum_c + splat(left[c, inner]) * row
                sum_d = sum_d + splat(left[d, inner]) * row
            store(out, (a, column), sum_a)
            store(out, (b, column), sum_b)
            store(out, (c, column), sum_c)
            store(out, (d, column), sum_d)


@kernel
def _invert_pairs(moments: np.ndarray, i: int, j: int, block: np.ndarray, scratch: np.ndarray) -> None:
    """Apply the sweep operator to the vector of class pairs that starts at lanes `i` and `j` of `moments`.

    The lower triangle of `block` goes from [[A, δ], [δᵀ, 0]] to [[-A⁻¹, w], [wᵀ, -δᵀw]], where w = A⁻¹δ.
    `scratch[0]` receives ln|A|.
    """
    k = moments.shape[1]
    for a in range(k):
        for b in range(a + 1):
            store(block, (a, b, 0), (load(moments, (a, b, i)) + load(moments, (a, b, j))) * splat(0.5))
        store(block, (k, a, 0), load(moments, (k, a, i)) - load(moments, (k, a, j)))
    store(block, (k, k, 0), splat(0.0))
    store(scratch, (0, 0), splat(0.0))
    product = splat(1.0)
    for p in range(k):
        for a in range(k + 1):
            store(block, (k + 1, a, 0), load(block, (max(a, p), min(a, p), 0)))
        pivot = load(block, (p, p, 0))
        reciprocal = splat(1.0) / pivot
        for a in range(k + 1):
            ratio = load(block, (k + 1, a, 0)) * reciprocal
            for b in range(a + 1):
                store(block, (a, b, 0), load(block, (a, b, 0)) - ratio * load(block, (k + 1, b, 0)))
        for a in range(k + 1):
            store(block, (max(a, p), min(a, p), 0), load(block, (k + 1, a, 0)) * reciprocal)
        store(block, (p, p, 0), splat(0.0) - reciprocal)
        product = product * pivot
        if p % 12 == 11 or p == k - 1:  # log is slow, and a product of 12 pivots cannot underflow
            store(scratch, (1, 0), product)
            for lane in range(LANES):
                scratch[0, lane] += math.log(scratch[1, lane])
            product = splat(1.0)


@kernel
def _add_gradients(block: np.ndarray, scratch: np.ndarray, i: int, j: int, gradients: np.ndarray) -> None:
    """Add `scratch[1]` times the gradient of -(δᵀw / 8 + ln|A| / 2) to `gradients` at lanes `i` and `j`."""
    k = gradients.shape[1]
    weight = load(scratch, (1, 0))
    for lane, factor in ((i, -0.25), (j, 0.25)):
        for a in range(k):
            w = load(block, (k, a, 0))
            store(gradients, (k, a, lane), load(gradients, (k, a, lane)) + weight * w * splat(factor))
            for b in range(a + 1):
                term = load(block, (a, b, 0)) * splat(0.5) + w * splat(0.125) * load(block, (k, b, 0))
                store(gradients, (a, b, lane), load(gradients, (a, b, lane)) + weight * term)


@kernel
def _sum_pairs(m: int, log_weights: np.ndarray, temporaries: Arrays) -> tuple[float, float]:
    """Return (log_scale, total), with ρ = total · exp(log_scale), and sum the gradients at the same scale.

    This is a streaming log-sum-exp. Raising `log_scale` rescales every sum, so it is raised only when a log
    term exceeds it by -LOG_EPSILON.
    """
    moments, summed_gradients, block, scratch = temporaries[3], temporaries[4], temporaries[6], temporaries[7]
    log_determinants, shares, k = scratch[2], scratch[3], moments.shape[1]
    for i in range(0, m, LANES):
        _invert_pairs(moments, i, i, block, scratch)
        store(log_determinants, (i,), load(scratch, (0, 0)))
    for lane in range(len(shares)):
        log_determinants[lane], shares[lane] = log_determinants[lane % m], 0.0
    flat_gradients = summed_gradients.ravel()
    for index in range(len(flat_gradients)):
        flat_gradients[index] = 0.0

    log_scale, total = -1e300, 0.0
    for gap in range(1, len(log_weights)):
        for i in range(0, m, LANES):
            j, max_log_term = i + gap, -1e300
            _invert_pairs(moments, i, j, block, scratch)
            for lane in range(LANES):
                class_terms = log_determinants[i + lane] + log_determinants[j + lane]
                distance = scratch[0, lane] / 2 - class_terms / 4 - block[k, k, lane] / 8
                scratch[1, lane] = log_weights[gap, i + lane] - distance
                max_log_term = max(max_log_term, scratch[1, lane])
            if max_log_term < log_scale + LOG_EPSILON:
                continue
            if max_log_term > log_scale - LOG_EPSILON:
                factor, log_scale = math.exp(log_scale - max_log_term), max_log_term
                total *= factor
                for index in range(len(flat_gradients)):
                    flat_gradients[index] *= factor
                for lane in range(len(shares)):
                    shares[lane] *= factor
            for lane in range(LANES):
                weight = scratch[1, lane] = math.exp(scratch[1, lane] - log_scale)
                total += weight
                shares[i + lane] += weight
                shares[j + lane] += weight
            _add_gradients(block, scratch, i, j, summed_gradients)

    # A class paired with itself has A = P and w = 0, which gives the gradient of ln|P|.
    for lane in range(m, len(shares)):
        shares[lane % m] += shares[lane]
        shares[lane] = 0.0
    for i in range(0, m, LANES):
        _invert_pairs(moments, i, i, block, scratch)
        store(scratch, (1, 0), load(shares, (i,)) * splat(-0.5))
        _add_gradients(block, scratch, i, i, summed_gradients)
    return log_scale, total


@kernel
def compute_log_bound(
    matrix: np.ndarray, problem: Arrays, temporaries: Arrays, gradient: np.ndarray
) -> float:
    """Return ln ρ at `matrix`, or NaN if it is rank-deficient, and write the derivative to `gradient`."""
    means, covariances, log_weights = problem
    products, transposed, projected, moments, summed_gradients, class_gradients = temporaries[:6]
    m, k, lane_count = len(means), len(matrix), moments.shape[2]
    for c in range(m):
        multiply_matrices(matrix, covariances[c], products[c * (k + 1) :])
        for band in range(0, means.shape[1], LANES):
            store(products, (c * (k + 1) + k, band), load(means, (c, band)))
    for band in range(len(transposed)):
        for a in range(k):
            transposed[band, a] = matrix[a, band]
    multiply_matrices(products, transposed, projected)
    for lane in range(lane_count):
        row = lane % m * (k + 1)
        for a in range(k + 1):
            for b in range(min(a + 1, k)):
                moments[a, b, lane] = projected[row + a, b]

    log_scale, total = _sum_pairs(m, log_weights, temporaries)

    for c in range(m):
        for a in range(k + 1):
            for b in range(min(a + 1, k)):
                derivative = 0.0
                for lane in range(c, lane_count, m):
                    derivative += summed_gradients[a, b, lane]
                class_gradients[b, c * (k + 1) + a] = derivative = derivative / total
                if a < k:
                    class_gradients[a, c * (k + 1) + b] = derivative
    multiply_matrices(class_gradients, products, gradient)
    return log_scale + math.log(total)
