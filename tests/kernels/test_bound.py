import numpy as np
import pytest

from rsfeature.kernels.descent import compute_reflected_bound
from rsfeature.reduction.householder import apply_reflection
from rsfeature.reduction.objective import Objective, pad_to_lanes
from tests.gaussians import compute_reference_bound, make_random_statistics


def compute_central_differences(function, point, step=1e-6):
    offsets = step * np.eye(point.size).reshape(-1, *point.shape)
    derivatives = [(function(point + offset) - function(point - offset)) / (2 * step) for offset in offsets]
    return np.reshape(derivatives, point.shape)


@pytest.mark.parametrize(
    ("m", "n", "k"),
    [(2, 1, 1), (2, 3, 1), (3, 16, 4), (8, 17, 5), (16, 5, 2), (17, 6, 3), (35, 4, 2), (4, 30, 26)],
)
@pytest.mark.parametrize("subclasses", [False, True])
def test_log_bound_and_gradient_match_reference(m, n, k, subclasses):
    stats = make_random_statistics(m, n, owners=np.arange(m) * 2 // m if subclasses else None)
    objective, rows = Objective(stats), np.random.default_rng(1).normal(size=(k, n))
    value, gradient = objective.compute_value_and_gradient(rows)
    assert value == pytest.approx(np.log(compute_reference_bound(stats, rows)), abs=1e-9)
    expected = compute_central_differences(
        lambda matrix: objective.compute_value_and_gradient(matrix)[0], rows
    )
    np.testing.assert_allclose(gradient, expected, atol=1e-6)


def test_log_bound_and_gradient_are_finite_when_bound_underflows():
    objective = Objective(make_random_statistics(20, 4, mean_scale=500))
    rows = np.random.default_rng(1).normal(size=(3, 4))
    value, gradient = objective.compute_value_and_gradient(rows)
    assert -np.inf < value < -800
    expected = compute_central_differences(
        lambda matrix: objective.compute_value_and_gradient(matrix)[0], rows
    )
    np.testing.assert_allclose(gradient, expected, rtol=1e-5)


def test_reflection_gradient_matches_finite_differences():
    stats, rng, k = make_random_statistics(), np.random.default_rng(2), 3
    objective, basis, x = Objective(stats), np.linalg.qr(rng.normal(size=(7, 7)))[0], rng.normal(size=7)

    def compute_reference_log_bound(vector):
        return np.log(compute_reference_bound(stats, apply_reflection(basis, vector)[:k]))

    gradient = pad_to_lanes(np.zeros((1, 7)))
    value = compute_reflected_bound(
        pad_to_lanes(x[None]),
        pad_to_lanes(basis),
        objective.problem,
        objective.allocate_workspace(k),
        gradient,
    )
    assert value == pytest.approx(compute_reference_log_bound(x))
    np.testing.assert_allclose(
        gradient[0, :7], compute_central_differences(compute_reference_log_bound, x), atol=1e-7
    )
