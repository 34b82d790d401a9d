import itertools
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from scipy import integrate, optimize
from scipy.stats import norm

import rsfeature
from rsfeature import (
    ClassStatistics,
    RsfeatureError,
    bhattacharyya_bound,
    pairwise_separability,
    separability,
)
from rsfeature.options import Criterion
from tests.gaussians import (
    YABUUCHI_STATISTICS,
    any_statistics,
    compute_reference_bound,
    compute_reference_chernoff,
    compute_reference_divergence,
    make_random_statistics,
)

STATS = make_random_statistics()
REFERENCE_CRITERIA = {
    "divergence": compute_reference_divergence,
    "transformed-divergence": lambda *pair: 2 * (1 - np.exp(-compute_reference_divergence(*pair) / 8)),
    "pair-error": lambda *pair: norm.cdf(-np.sqrt(compute_reference_divergence(*pair)) / 2),
    "bhattacharyya": compute_reference_chernoff,
    "chernoff": lambda *pair: compute_reference_chernoff(*pair, 0.3),
    "jeffries-matusita": lambda *pair: 2 * (1 - np.exp(-compute_reference_chernoff(*pair))),
}


@pytest.mark.parametrize("criterion", REFERENCE_CRITERIA)
def test_pairwise_expected_and_minimum_values_match_reference(criterion):
    keywords = {"bands": [5, 0, 2], "exponent": 0.3 if criterion == "chernoff" else 0.5}
    i, j = np.nonzero(1 - np.eye(4))
    values = np.array(
        [REFERENCE_CRITERIA[criterion](STATS.select([5, 0, 2]), *pair) for pair in zip(i, j, strict=True)]
    )
    weights = STATS.priors[i] * STATS.priors[j]
    if criterion not in ("divergence", "bhattacharyya", "chernoff"):
        weights /= weights.sum()
    least_separated = values.max() if criterion == "pair-error" else values.min()
    np.testing.assert_allclose(pairwise_separability(STATS, criterion, **keywords)[i, j], values)
    assert separability(STATS, criterion, **keywords) == pytest.approx(weights @ values)
    assert separability(STATS, criterion, summary="minimum", **keywords) == pytest.approx(least_separated)


def test_chernoff_bound_matches_numerical_integral():
    stats = ClassStatistics([[0], [1.5]], [[[1]], [[4]]], [9, 9], [0.8, 0.2])

    def integrate_overlap(exponent):
        def evaluate_integrand(x):
            return (0.8 * norm.pdf(x)) ** exponent * (0.2 * norm.pdf(x, 1.5, 2)) ** (1 - exponent)

        return integrate.trapezoid(evaluate_integrand(np.linspace(-30, 30, 2001)), dx=0.03)

    assert rsfeature.chernoff_bound(stats, exponent=0.3) == pytest.approx(integrate_overlap(0.3))
    min_bound = optimize.minimize_scalar(integrate_overlap, bounds=(0, 1)).fun
    assert rsfeature.chernoff_bound(stats) == pytest.approx(min_bound, rel=1e-5)


def test_best_exponent_maximizes_distance_of_every_pair():
    table = pairwise_separability(STATS, "chernoff", exponent="best")
    for pair in itertools.permutations(range(4), 2):
        optimum = optimize.minimize_scalar(
            lambda x, pair=pair: -compute_reference_chernoff(STATS, *pair, x), bounds=(0, 1)
        )
        assert table[pair] == pytest.approx(-optimum.fun)


def test_saturating_criteria_equal_two_at_perfect_separation():
    stats = make_random_statistics(mean_scale=1e3)
    assert separability(stats, "jeffries-matusita") == separability(stats, "transformed-divergence") == 2


def test_single_band_values_match_yabuuchi_example():
    divergences = [rsfeature.expected_divergence(YABUUCHI_STATISTICS, bands=[band]) for band in range(8)]
    assert np.round(divergences, 2).tolist() == [2.89, 4.22, 1.56, 1.56, 2.00, 0.67, 4.22, 1.56]
    assert [round(separability(YABUUCHI_STATISTICS, "pair-error", [band]), 3) for band in (2, 4)] == [
        0.249,
        0.263,
    ]


def test_bound_excludes_pairs_within_class():
    stats = make_random_statistics(owners=[0, 0, 1, 2])
    assert bhattacharyya_bound(stats) == pytest.approx(compute_reference_bound(stats))
    assert bhattacharyya_bound(stats) < bhattacharyya_bound(STATS)


@given(any_statistics)
def test_bound_is_invariant_to_invertible_maps_and_at_least_full_bound(stats):
    n, rng = stats.means.shape[1], np.random.default_rng(0)
    mapping = rng.normal(size=(n, n)) * 10 ** rng.uniform(-6, 6, (n, 1))
    matrix = rng.normal(size=(2, n))
    full_bound, reduced_bound = bhattacharyya_bound(stats), bhattacharyya_bound(stats, matrix)
    assert bhattacharyya_bound(stats.project(mapping, 7.0)) == pytest.approx(full_bound, rel=1e-6)
    assert bhattacharyya_bound(stats, [[2, 1], [0, -3]] @ matrix) == pytest.approx(reduced_bound)
    assert rsfeature.chernoff_bound(stats) <= full_bound <= reduced_bound
    assert reduced_bound == pytest.approx(compute_reference_bound(stats, matrix))


@pytest.mark.parametrize("criterion", get_args(Criterion))
def test_constant_and_dependent_bands_do_not_change_separability(criterion):
    padded = STATS.project(np.vstack([np.zeros(7), np.eye(7), np.eye(7)[0] + np.eye(7)[2]]), 0.1)
    assert separability(padded, criterion) == pytest.approx(separability(STATS, criterion))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: separability(STATS, "distance"), "is invalid. Give one of"),
        (lambda: separability(STATS, "chernoff", exponent=1), "between 0 and 1"),
        (
            lambda: separability(STATS, "divergence", exponent=0.3),
            "exponent=0.3 is invalid. Give it only with criterion='chernoff'",
        ),
        (lambda: bhattacharyya_bound(STATS, np.ones((7, 2))), r"shape \(k, 7\)"),
        (lambda: bhattacharyya_bound(make_random_statistics(m=1)), "only one class"),
        (lambda: bhattacharyya_bound(STATS, np.zeros((2, 7))), "constant"),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(RsfeatureError, match=message):
        call()
