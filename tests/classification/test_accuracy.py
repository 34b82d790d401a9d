import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from rsfeature.classification.accuracy import Accuracy, Strata, StratifiedEstimates


@given(st.integers(0, 1000), st.integers(2, 6))
def test_accuracy_matches_scikit_learn(seed, class_count):
    reference, mapped = np.random.default_rng(seed).integers(class_count, size=(2, 12))
    keywords = {"labels": range(class_count), "average": None, "zero_division": np.nan}
    accuracy = Accuracy.from_confusion(
        metrics.confusion_matrix(reference, mapped, labels=range(class_count)).T
    )
    assert accuracy.overall == pytest.approx(metrics.accuracy_score(reference, mapped))
    assert accuracy.kappa == pytest.approx(metrics.cohen_kappa_score(reference, mapped))
    np.testing.assert_allclose(accuracy.users, metrics.precision_score(reference, mapped, **keywords))
    np.testing.assert_allclose(accuracy.producers, metrics.recall_score(reference, mapped, **keywords))
    np.testing.assert_allclose(accuracy.f1, metrics.f1_score(reference, mapped, **keywords))


def test_confidence_intervals_have_95_percent_coverage():
    cell_areas = np.array([[8, 1, 1], [2, 25, 3], [3, 7, 50]]) / 100
    rng, expected = np.random.default_rng(0), Accuracy.from_confusion(cell_areas)
    within_margin = []
    for _ in range(1000):
        estimates = StratifiedEstimates.from_confusion(
            rng.multinomial(400, cell_areas / cell_areas.sum(axis=1)[:, None]), cell_areas.sum(axis=1)
        )
        within_margin.append(
            [
                abs(estimates.accuracy.overall - expected.overall) < estimates.overall_margin,
                *(abs(estimates.areas - cell_areas.sum(axis=0)) < estimates.areas_margin),
                *(abs(estimates.accuracy.users - expected.users) < estimates.users_margin),
                *(abs(estimates.accuracy.producers - expected.producers) < estimates.producers_margin),
            ]
        )
    np.testing.assert_allclose(np.mean(within_margin, axis=0), 0.95, atol=0.025)


def test_stratum_needs_one_point_for_estimates_and_two_for_margins():
    assert np.isnan(StratifiedEstimates.from_confusion([[5, 1], [0, 0]], [10, 10]).areas).all()
    estimates = StratifiedEstimates.from_confusion([[3, 1], [0, 1]], [8, 2])
    assert estimates.areas.tolist() == [6, 4]
    assert np.isnan(estimates.overall_margin)


def test_unmapped_class_has_area_estimate():
    estimates = StratifiedEstimates.from_confusion([[3, 1], [0, 0]], [8, 0])
    assert estimates.areas.tolist() == [6, 2]
    assert np.isfinite(estimates.areas_margin).all()


def test_merged_strata_give_unbiased_estimates_with_95_percent_coverage():
    """Strata 0 and 1 are one class, at very different sampling rates. The last column is excluded."""
    shares = np.array([[0.8, 0.1, 0.1], [0.3, 0.6, 0.1], [0.2, 0.5, 0.3]])
    areas, generator = np.array([900.0, 100, 500]), np.random.default_rng(0)
    cells = areas[:, None] * shares[:, :2]
    correct = cells[:2, 0].sum()
    expected = [(correct + cells[2, 1]) / cells.sum(), correct / cells[:2].sum(), correct / cells[:, 0].sum()]
    expected, is_covered = [*expected, cells[:, 0].sum()], []
    for counts in generator.multinomial(200, shares, (1000, 3)):
        result = StratifiedEstimates.from_strata(
            Strata(counts[:, :2], areas, np.array([0, 0, 1]), counts[:, 2])
        )
        values = (
            result.accuracy.overall,
            result.accuracy.users[0],
            result.accuracy.producers[0],
            result.areas[0],
        )
        margins = (
            result.overall_margin,
            result.users_margin[0],
            result.producers_margin[0],
            result.areas_margin[0],
        )
        is_covered.append(np.abs(np.subtract(values, expected)) < margins)
    np.testing.assert_allclose(np.mean(is_covered, axis=0), 0.95, atol=0.02)
