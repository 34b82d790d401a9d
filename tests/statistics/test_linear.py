import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from rsfeature import ClassStatistics, RsfeatureError
from rsfeature.statistics.linear import find_independent_bands, limit_blas_threads, select_nonsingular_bands
from tests.gaussians import compute_sample_statistics


def test_find_independent_bands_tolerates_float32_rounding_in_any_units():
    a, b, c = np.random.default_rng(0).normal(0.3, 0.05, (3, 200))
    values = np.array([a, a * 0 + 0.1, b * 1e-9, a, c * 1e9, a + c], np.float32).T.astype(float)
    assert find_independent_bands(compute_sample_statistics(values, np.arange(200) % 2)).tolist() == [0, 2, 4]


@pytest.mark.parametrize("pixel_count", [2, 5, 6])
def test_singular_class_error_names_class(pixel_count):
    values = np.random.default_rng(0).normal(size=(100, 6))
    with pytest.raises(RsfeatureError, match="class 1 is singular"):
        select_nonsingular_bands(compute_sample_statistics(values, np.arange(100) < pixel_count))


@pytest.mark.parametrize(
    ("covariance", "message"), [([[1, 0], [0.5, 1]], "not symmetric"), ([[1, 1.2], [1.2, 1]], "singular")]
)
def test_select_nonsingular_bands_rejects_invalid_covariance(covariance, message):
    with pytest.raises(RsfeatureError, match=message):
        select_nonsingular_bands(ClassStatistics([[0, 0], [1, 0]], [np.eye(2), covariance], [9, 9]))


def test_overlapping_blas_limits_are_restored():
    with threadpool_limits(2, "blas"):
        initial_info, first, second = threadpool_info(), limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        second.__exit__(None, None, None)
        assert threadpool_info() == initial_info
