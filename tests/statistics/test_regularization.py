import numpy as np
from hypothesis import given

from rsfeature import ClassStatistics
from rsfeature.statistics.regularization import Shrinkage
from tests.gaussians import any_statistics, make_random_statistics


def shrink_covariances(stats, **parameters):
    return Shrinkage(**parameters).regularize_statistics(stats, stats.variances).covariances


@given(any_statistics)
def test_shrinkage_is_equivariant_to_band_units(stats):
    scales = np.diag(np.geomspace(1e-4, 1e4, stats.means.shape[1]))
    expected = scales @ shrink_covariances(stats, ridge=0.5) @ scales
    np.testing.assert_allclose(shrink_covariances(stats.project(scales, 3.0), ridge=0.5), expected, rtol=1e-5)


def test_pooling_and_ridge_match_documented_formula():
    stats = make_random_statistics()
    pooled = stats.pooled_covariance
    noise = np.diag(1 / np.linalg.inv(pooled).diagonal())
    expected = 0.7 * stats.covariances + 0.3 * pooled + 2 * noise
    np.testing.assert_allclose(
        shrink_covariances(stats, ridge=2, pooling=0.3, detail=1, pseudo_count=0), expected, atol=1e-3
    )


def test_detail_does_not_shrink_discriminant_subspace():
    stats = make_random_statistics(m=3)
    shrunk = shrink_covariances(stats, ridge=0, pooling=0, detail=0, pseudo_count=0)
    rows = np.linalg.solve(stats.pooled_covariance, (stats.means[1:] - stats.means[0]).T).T
    np.testing.assert_allclose(rows @ shrunk @ rows.T, stats.project(rows).covariances, atol=1e-3)
    assert np.linalg.matrix_rank(shrunk[0] - shrunk[1], tol=1e-9) == 2


def test_single_pixel_class_gets_pooled_covariance():
    covariance = make_random_statistics().covariances[0]
    stats = ClassStatistics(np.eye(2, 7), [0 * covariance, covariance], [1, 100])
    np.testing.assert_allclose(shrink_covariances(stats, ridge=0), [covariance, covariance], atol=1e-5)
