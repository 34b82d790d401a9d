import numpy as np
import pytest

from rsfeature import ClassStatistics, RsfeatureError
from tests.gaussians import make_random_statistics

VALID_ARGUMENTS = {"means": [[0, 0], [1, 1]], "covariances": [np.eye(2)] * 2, "counts": [9, 9]}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"means": [0, 1]}, "classes, bands"),
        ({"means": [[0, 0], [1]]}, "rectangular"),
        ({"means": [[0, np.nan], [1, 1]]}, "means contains NaN"),
        ({"covariances": np.eye(2)}, r"covariances must have shape \(2, 2, 2\)"),
        ({"counts": [9]}, "counts must have shape"),
        ({"counts": [9, -1]}, "counts must be at least 0; got -1"),
        ({"priors": [1, 0]}, "priors must be above 0; got 0"),
        ({"owners": [0, 1, 2]}, "owners must have shape"),
    ],
)
def test_class_statistics_rejects_malformed_arguments(overrides, message):
    with pytest.raises(RsfeatureError, match=message):
        ClassStatistics(**VALID_ARGUMENTS | overrides)


def test_priors_default_to_equal_and_are_normalized():
    assert ClassStatistics(**VALID_ARGUMENTS).priors.tolist() == [0.5, 0.5]
    assert ClassStatistics(**VALID_ARGUMENTS, priors=[3, 1]).priors.tolist() == [0.75, 0.25]


def test_select_equals_projection_on_identity_rows():
    stats = make_random_statistics()
    np.testing.assert_array_equal(
        stats.select([4, 1]).covariances, stats.project(np.eye(7)[[4, 1]]).covariances
    )


@pytest.mark.parametrize("bands", [[], [7], [-1], [1.5], "1-3"])
def test_select_rejects_invalid_bands(bands):
    with pytest.raises(RsfeatureError, match="from 0 to 6"):
        make_random_statistics().select(bands)
