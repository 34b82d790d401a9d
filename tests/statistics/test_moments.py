import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rsfeature.statistics.moments import Moments, compute_class_statistics


@given(st.integers(1, 59), st.sampled_from([0, 1e4, 1e8]))
def test_merged_moments_match_numpy(split_index, mean):
    values = np.random.default_rng(split_index).normal(mean, 1, (60, 3))
    stats = compute_class_statistics(
        {4: Moments.from_samples(values[:split_index]) + Moments.from_samples(values[split_index:])}
    )
    np.testing.assert_allclose(stats.means[0], values.mean(axis=0), rtol=1e-14, atol=1e-14)
    np.testing.assert_allclose(stats.covariances[0], np.cov(values.T), atol=1e-7)


def test_constant_band_has_exactly_zero_scatter():
    values = np.full((49, 2), 0.1)
    assert not (Moments.from_samples(values) + Moments.from_samples(values[:3])).scatter.any()
