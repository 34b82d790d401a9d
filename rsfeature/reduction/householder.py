"""The procedure of Decell and Marani: B = (I|0) Hₜ ⋯ H₁, optimising one reflection at a time."""

import numpy as np

from rsfeature.kernels.descent import optimize_reflection
from rsfeature.reduction.basis import orthonormalize_rows
from rsfeature.reduction.objective import Objective, pad_to_lanes


def apply_reflection(matrix: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return H(x) @ `matrix`, where H(x) = I − 2 x xᵀ / xᵀx."""
    return matrix - np.outer(2 * x / (x @ x), x @ matrix)


def compute_reflection_vectors(matrix: np.ndarray) -> np.ndarray:
    """Return unit rows x₁ … xₜ for which (I|0) H(xₜ) ⋯ H(x₁) has the row space of `matrix`.

    Each reflection maps a principal vector of the first k coordinate axes onto the corresponding principal
    vector of the row space, so t ≤ min(k, n − k).
    """
    rows = orthonormalize_rows(np.asarray(matrix, float))
    k, n = rows.shape
    u, _, vt = np.linalg.svd(rows[:, :k])
    vectors = (vt @ np.eye(k, n) - u.T @ rows)[::-1][: n - k]
    norms = np.linalg.norm(vectors, axis=1)
    return vectors[norms > 1e-12] / norms[norms > 1e-12, None]


def run_householder_descent(
    objective: Objective, k: int, reflection_count: int | None, step_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Descend from the first k whitened bands. Return the rows, and ln ρ by reflection and step, from step 0.

    Each x starts orthogonal to the rows, where its reflection does not change them, in the direction of the
    largest gradient. If `reflection_count` is None, stop when a reflection lowers ln ρ by less than 1e-4.
    """
    n, workspace = objective.n, objective.allocate_workspace(k)
    basis, table = np.eye(n), []
    if k == n:
        return basis, np.full((1, 1), objective.compute_value_and_gradient(basis)[0])
    reflection_budget = min(objective.estimate_iteration_budget(k, 1.5) // (2 * step_count), 10 * k)
    for _ in range(reflection_count or max(min(k, n - k), reflection_budget)):
        gradient = objective.compute_value_and_gradient(basis[:k])[1] @ basis[k:].T
        x = pad_to_lanes(np.linalg.svd(gradient, False)[2][:1] @ np.eye(n - k, n, k))
        table.append(history := np.empty(step_count + 1))
        optimize_reflection(x, pad_to_lanes(basis), objective.problem, workspace, history)
        basis = apply_reflection(basis, x[0, :n])
        if reflection_count is None and history[0] - history[-1] < 1e-4:
            break
    return basis[:k], np.array(table)
