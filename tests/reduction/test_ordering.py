import itertools
from typing import get_args

import numpy as np
import pytest
from hypothesis import given

import rsfeature
from rsfeature import ClassStatistics, RsfeatureError, order_bands, separability
from rsfeature.options import Criterion, Search, Summary
from tests.gaussians import YABUUCHI_STATISTICS, any_statistics, make_random_statistics

TABLE_II = {
    "natural": (
        [1, 2, 3, 4, 5, 6, 7, 8],
        [2.89, 7.11, 8.67, 10.22, 12.22, 12.89, 17.11, 18.67],
        [0.198, 0.091, 0.071, 0.055, 0.040, 0.036, 0.019, 0.015],
    ),
    "effective": (
        [2, 7, 1, 5, 3, 4, 8, 6],
        [4.22, 8.44, 11.33, 13.33, 14.89, 16.44, 18.00, 18.67],
        [0.152, 0.073, 0.046, 0.034, 0.027, 0.021, 0.017, 0.015],
    ),
    "ineffective": (
        [6, 3, 4, 8, 5, 1, 2, 7],
        [0.67, 2.22, 3.78, 5.33, 7.33, 10.22, 14.44, 18.67],
        [0.342, 0.228, 0.166, 0.124, 0.088, 0.055, 0.029, 0.015],
    ),
}


@pytest.mark.parametrize("search", TABLE_II)
def test_order_bands_matches_yabuuchi_table_ii(search):
    order, (bands, scores, errors) = order_bands(YABUUCHI_STATISTICS, "divergence", search), TABLE_II[search]
    assert [band + 1 for band in order.bands] == bands
    assert np.round(order.scores, 2).tolist() == scores
    assert rsfeature.divergence_error(order.scores).round(3).tolist() == errors


@pytest.mark.parametrize("summary", get_args(Summary))
@pytest.mark.parametrize("criterion", get_args(Criterion))
def test_incremental_order_matches_recomputation(criterion, summary):
    stats, bands, scores = make_random_statistics(5, 7, owners=[0, 1, 1, 2, 3]), [], []
    keywords = {"summary": summary, "exponent": 0.3 if criterion == "chernoff" else 0.5}
    while remaining_bands := set(range(7)) - set(bands):
        values = {
            band: separability(stats, criterion, [*bands, band], **keywords) for band in remaining_bands
        }
        bands.append((min if criterion in ("pair-error", "bound") else max)(values, key=values.get))
        scores.append(values[bands[-1]])
    order = order_bands(stats, criterion, **keywords)
    assert order.bands == bands
    assert order.scores == pytest.approx(scores)


@given(any_statistics)
def test_floating_score_is_between_effective_and_optimal_exhaustive(stats):
    for criterion in ("divergence", "jeffries-matusita"):
        orders = [
            order_bands(stats, criterion, search, 3) for search in ("effective", "floating", "exhaustive")
        ]
        subsets = itertools.combinations(range(stats.means.shape[1]), 3)
        scores = [order.scores[-1] for order in orders]
        assert scores == pytest.approx([separability(stats, criterion, order.bands) for order in orders])
        assert np.all(np.diff(scores) > -1e-9)
        assert scores[-1] == pytest.approx(max(separability(stats, criterion, bands) for bands in subsets))


def test_floating_search_removes_best_single_band():
    covariance = [[1, 0, 0], [0, 1, 0.95], [0, 0.95, 1]]
    stats = ClassStatistics([[0, 0, 0], [1, 0.6, -0.5]], [covariance] * 2, [9, 9])
    assert order_bands(stats, count=2).bands == [0, 1]
    assert order_bands(stats, search="floating", count=2).bands == [1, 2]


def test_order_bands_distinguishes_saturated_scores():
    stats = ClassStatistics([[0, 0, 0], [100, 300, 200]], [np.eye(3)] * 2, [9, 9])
    for criterion in get_args(Criterion):
        assert order_bands(stats, criterion).bands == [1, 2, 0]


@pytest.mark.parametrize("search", get_args(Search))
@pytest.mark.parametrize("criterion", ["divergence", "bound"])
@pytest.mark.parametrize("count", [3, 4])
def test_order_bands_omits_constant_and_dependent_bands(criterion, search, count):
    mapping = np.vstack([np.eye(4), [0, 1, 0, 0], [1, 0, 1, 0], np.zeros(4)])
    bands = order_bands(make_random_statistics(3, 4).project(mapping, 2.0), criterion, search, count).bands
    assert np.linalg.matrix_rank(mapping[bands]) == len(bands) == count


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"count": 0}, "1 to 40"),
        ({"count": 41}, "1 to 40"),
        ({"search": "random"}, "one of"),
        ({"search": "exhaustive", "count": 20}, "floating"),
        ({"search": "exhaustive"}, "number of bands"),
        ({"criterion": "chernoff", "exponent": "best"}, "one exponent"),
    ],
)
def test_order_bands_rejects_invalid_arguments(keywords, message):
    with pytest.raises(RsfeatureError, match=message):
        order_bands(make_random_statistics(2, 40), **keywords)
