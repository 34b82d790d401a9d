"""Minimisers of ln ρ: L-BFGS on the matrix, and steepest descent on one Householder reflection."""

import math

import numpy as np

from rsfeature.kernels.bound import Arrays, compute_log_bound, multiply_matrices
from rsfeature.kernels.jit import kernel
from rsfeature.kernels.simd_float64 import LANES, load, splat, store

MAX_BACKTRACKS = 20
ARMIJO_CONSTANT = 1e-4


@kernel(fastmath={"reassoc", "contract"})
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    """Return the Frobenius inner product of two matrices."""
    total = 0.0
    for a in range(len(left)):
        for b in range(left.shape[1]):
            total += left[a, b] * right[a, b]
    return total


@kernel
def _axpby(out: np.ndarray, alpha: float, x: np.ndarray, beta: float, y: np.ndarray) -> None:
    """Compute `out = alpha * x + beta * y`, like the BLAS routine."""
    for a in range(len(out)):
        for b in range(0, out.shape[1], LANES):
            store(out, (a, b), splat(alpha) * load(x, (a, b)) + splat(beta) * load(y, (a, b)))


@kernel
def run_lbfgs(
    matrix: np.ndarray,
    problem: Arrays,
    temporaries: Arrays,
    tmp: np.ndarray,
    tolerance: float,
    history: np.ndarray,
) -> tuple[int, bool]:
    """Minimise ln ρ over `matrix` in place, and record it in `history` from iteration 0 on.

    Stop when the predicted decrease is at most `tolerance`, the line search fails, or `history` is full.
    `tmp` holds four scratch matrices, plus two per correction pair: `matrix_steps` and gradient `changes`.
    Return the iteration count, and whether the caller must re-orthonormalise the rows, whose norms grow as
    they rotate, and resume.
    """
    gradient, direction, trial, step_gradient = tmp[0], tmp[1], tmp[2], tmp[3]
    matrix_steps, changes, memory_size = tmp[4:], tmp[len(tmp) // 2 + 2 :], len(tmp) // 2 - 2
    curvatures, alphas = np.empty(memory_size), np.empty(memory_size)
    value = history[0] = compute_log_bound(matrix, problem, temporaries, gradient)
    pair_count, scale = 0, 0.3 / math.sqrt(_dot(gradient, gradient))
    for iteration in range(1, len(history)):
        _axpby(direction, -1.0, gradient, 0.0, gradient)
        for pair in range(pair_count - 1, max(pair_count - memory_size, 0) - 1, -1):
            i = pair % memory_size
            alphas[i] = _dot(matrix_steps[i], direction) / curvatures[i]
            _axpby(direction, 1.0, direction, -alphas[i], changes[i])
        _axpby(direction, scale, direction, 0.0, direction)
        for pair in range(max(pair_count - memory_size, 0), pair_count):
            i = pair % memory_size
            coefficient = alphas[i] - _dot(changes[i], direction) / curvatures[i]
            _axpby(direction, 1.0, direction, coefficient, matrix_steps[i])
        predicted_decrease = -_dot(direction, gradient)
        if not predicted_decrease > tolerance:
            return iteration - 1, False

        # Limit the rotation of the rows to about one radian per step.
        step_size = min(1.0, math.sqrt(_dot(matrix, matrix) / len(matrix) / _dot(direction, direction)))
        for _ in range(MAX_BACKTRACKS):
            _axpby(trial, 1.0, matrix, step_size, direction)
            trial_value = compute_log_bound(trial, problem, temporaries, step_gradient)
            if trial_value < value - ARMIJO_CONSTANT * step_size * predicted_decrease:
                break
            step_size *= 0.4
        else:
            return iteration - 1, False

        curvature = step_size * (_dot(direction, step_gradient) + predicted_decrease)
        if curvature > 1e-8 * step_size * predicted_decrease:
            i = pair_count % memory_size
            _axpby(matrix_steps[i], step_size, direction, 0.0, direction)
            _axpby(changes[i], 1.0, step_gradient, -1.0, gradient)
            curvatures[i], scale = curvature, curvature / _dot(changes[i], changes[i])
            pair_count += 1
        else:  # non-positive curvature invalidates the correction pairs
            pair_count, scale = 0, scale * 3
        _axpby(matrix, 1.0, trial, 0.0, trial)
        _axpby(gradient, 1.0, step_gradient, 0.0, step_gradient)
        value = history[iteration] = trial_value
        if _dot(matrix, matrix) > 3 * len(matrix) + 10:
            return iteration, True
    return len(history) - 1, False


@kernel
def compute_reflected_bound(
    x: np.ndarray, basis: np.ndarray, problem: Arrays, temporaries: Arrays, reflection_gradient: np.ndarray
) -> float:
    """Return ln ρ of (I|0) H(x) `basis` for a row `x`; write the paper's G(x) to `reflection_gradient`."""
    k, s = len(temporaries[5]), _dot(x, x)
    matrix, gradient = np.empty((k, x.shape[1])), np.empty((k, x.shape[1]))
    u, q = np.empty(x.shape), np.zeros(x.shape)  # u = x basis and q = x[:k] gradient
    multiply_matrices(x, basis, u)
    for a in range(k):
        _axpby(matrix[a : a + 1], 1.0, basis[a : a + 1], -2 * x[0, a] / s, u)
    value = compute_log_bound(matrix, problem, temporaries, gradient)
    # E = (I|0)ᵀ gradient basisᵀ, so Eᵀx = basis v, and the first k entries of E x are gradient u.
    multiply_matrices(x, gradient, q)
    for a in range(len(basis)):
        term = _dot(basis[a : a + 1], q) + (_dot(gradient[a : a + 1], u) if a < k else 0.0)
        reflection_gradient[0, a] = -2 / s * term
    _axpby(reflection_gradient, 1.0, reflection_gradient, 4 / s**2 * _dot(q, u), x)
    return value


@kernel
def optimize_reflection(
    x: np.ndarray, basis: np.ndarray, problem: Arrays, temporaries: Arrays, history: np.ndarray
) -> None:
    """Update the unit row `x` in place by steepest descent, and fill `history` with ln ρ from step 0 on."""
    start_gradient, step_gradient, trial = np.zeros(x.shape), np.zeros(x.shape), np.zeros(x.shape)
    value = history[0] = compute_reflected_bound(x, basis, problem, temporaries, start_gradient)
    angle = 0.2
    for step in range(1, len(history)):
        gradient_norm = math.sqrt(_dot(start_gradient, start_gradient))
        while angle * gradient_norm > 1e-12:
            _axpby(trial, math.cos(angle), x, -math.sin(angle) / gradient_norm, start_gradient)
            trial_value = compute_reflected_bound(trial, basis, problem, temporaries, step_gradient)
            if trial_value < value - ARMIJO_CONSTANT * angle * gradient_norm:
                _axpby(x, 1.0, trial, 0.0, trial)
                _axpby(start_gradient, 1.0, step_gradient, 0.0, step_gradient)
                value, angle = trial_value, min(1.5 * angle, 0.7)
                break
            angle *= 0.5
        history[step] = value
