import functools

import numpy as np
import pytest
from hypothesis import given
from scipy.linalg import subspace_angles
from threadpoolctl import threadpool_limits

import rsfeature
from rsfeature import ClassStatistics, RsfeatureError, compress
from rsfeature.reduction.objective import Whitening
from tests.gaussians import (
    YABUUCHI_STATISTICS,
    any_statistics,
    compute_reference_bound,
    compute_sample_statistics,
    load_nine_crops,
    load_statlog,
    make_random_statistics,
)

METHODS = ("bhattacharyya", "householder", "lda", "pca", "select", "none")
STATS = make_random_statistics(5, 9)
# By k: the bounds of PCA and LDA, and the lowest known bound.
INDIAN_PINES_BOUNDS = {
    1: (1.4643, 1.1736, 1.06447),
    2: (1.1972, 1.0588, 0.57655),
    3: (1.0113, 0.9175, 0.33016),
    6: (0.6931, 0.4020, 0.11482),
    12: (0.3730, None, 0.02966),
}
STATLOG_BOUNDS = {
    1: (1.3254, 1.0549, 0.78434),
    2: (0.4741, 0.5460, 0.40274),
    3: (0.3592, 0.3326, 0.31282),
    6: (0.2883, None, 0.18848),
    12: (0.1684, None, 0.12523),
}


@pytest.fixture(scope="module")
def crop_statistics(samples):
    return compute_sample_statistics(*load_nine_crops(samples))


def assert_known_bounds(stats, k, pca, lda, best_bound):
    assert compress(stats, k, "pca").bound == pytest.approx(pca, abs=1e-4)
    assert lda is None or compress(stats, k, "lda").bound == pytest.approx(lda, abs=1e-4)
    assert compute_reference_bound(stats, compress(stats, k).matrix) <= 1.005 * best_bound


@pytest.mark.parametrize("k", INDIAN_PINES_BOUNDS)
def test_compress_reaches_best_known_bounds_on_indian_pines(crop_statistics, k):
    assert_known_bounds(crop_statistics, k, *INDIAN_PINES_BOUNDS[k])


@pytest.mark.parametrize("k", STATLOG_BOUNDS)
def test_compress_reaches_best_known_bounds_on_statlog(data, k):
    assert_known_bounds(compute_sample_statistics(*load_statlog(data)), k, *STATLOG_BOUNDS[k])


@pytest.mark.parametrize(
    ("scene", "labels", "class_field"),
    [
        ("nc_landsat7/landsat_multiband.tif", "nc_landsat7/landsat96_labelled_pixels.tif", None),
        ("potsdam_enmap/images", "potsdam_enmap/labels", None),
        ("chiapas_landsat7/LE70220491999322EDC01_stack.gtif", "chiapas_landsat7/training_data.shp", "id"),
        ("para_landsat5/product", "para_landsat5/training.gpkg", "class"),
        ("sinop_modis/ndvi", "sinop_modis/samples_sinop_crop.csv", "label"),
    ],
)
def test_compress_matches_best_of_thirty_random_starts(data, scene, labels, class_field):
    stats = rsfeature.train(
        data / scene, data / labels, class_field=class_field, method="none", k=1
    ).statistics
    objective, rng = Whitening(stats).objective, np.random.default_rng(1)
    for k in (1, 2, 4):
        starts = rng.normal(size=(30, k, objective.n))
        min_log_bound = min(objective.run_descent(start, 500, 1e-7)[1][-1] for start in starts)
        assert compress(stats, k).bound <= 1.005 * np.exp(min_log_bound)


def test_bound_curve_reaches_best_known_bounds(crop_statistics):
    for result, (*_, best_bound) in zip(
        rsfeature.bound_curve(crop_statistics, INDIAN_PINES_BOUNDS), INDIAN_PINES_BOUNDS.values(), strict=True
    ):
        assert result.bound <= 1.01 * best_bound


def test_compress_is_independent_of_blas_thread_count(crop_statistics):
    with threadpool_limits(1):
        expected = compress(crop_statistics, 2)
    with threadpool_limits(2):
        np.testing.assert_array_equal(compress(crop_statistics, 2).matrix, expected.matrix)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_whitens_and_reports_bound_of_its_matrix(method):
    result = compress(STATS, 3, method)
    reduced = STATS.project(result.matrix)
    assert result.bound == result.history[-1] == pytest.approx(compute_reference_bound(reduced))
    np.testing.assert_allclose(reduced.pooled_covariance, np.eye(9 if method == "none" else 3), atol=1e-10)
    if method not in ("select", "none"):
        eigenvalues = np.linalg.eigvalsh(reduced.between_covariance)[::-1]
        np.testing.assert_allclose(reduced.between_covariance, np.diag(eigenvalues), atol=1e-10)


def test_select_matrix_is_triangular_in_selection_order():
    matrix, bands = compress(STATS, 4, "select").matrix, rsfeature.order_bands(STATS, "bound").bands
    np.testing.assert_array_equal(matrix[:, bands] != 0, np.tri(4, 9))


@pytest.mark.parametrize(
    ("method", "k"), [("bhattacharyya", 2), ("bhattacharyya", 7), ("lda", 3), ("select", 3)]
)
def test_reduced_bands_are_invariant_to_band_units(method, k):
    scales = 10.0 ** np.linspace(-6, 6, 9)
    rescaled = compress(STATS.project(np.diag(scales), 1000 * scales), k, method)
    np.testing.assert_allclose(rescaled.matrix * scales, compress(STATS, k, method).matrix, atol=1e-4)


@given(any_statistics)
def test_bound_is_between_full_bound_and_baselines_with_monotonic_history(stats):
    (m, n), k = stats.means.shape, stats.means.shape[1] // 2
    result = compress(stats, k)
    baselines = [
        compress(stats, k, "pca"),
        compress(stats, k, "select"),
        compress(stats, min(k, m - 1), "lda"),
    ]
    assert (
        compute_reference_bound(stats)
        <= result.bound
        <= min(baseline.bound for baseline in baselines) * (1 + 1e-12)
    )
    assert np.all(np.diff(result.history) <= 0)
    mapping = np.random.default_rng(0).normal(size=(n, n))
    assert compress(stats.project(mapping), k).bound == pytest.approx(result.bound, rel=1e-5)


@given(any_statistics)
def test_bound_curve_is_monotonic_and_ends_at_full_bound(stats):
    curve = rsfeature.bound_curve(stats, range(1, stats.means.shape[1] + 1))
    assert np.all(np.diff([result.bound for result in curve]) <= 1e-12)
    assert [result.bound for result in curve] == pytest.approx(
        [compute_reference_bound(stats, result.matrix) for result in curve]
    )
    assert curve[-1].bound == pytest.approx(compute_reference_bound(stats))


def test_matrix_depends_on_priors():
    def compute_direction(priors):
        return np.abs(
            compress(ClassStatistics([[0, 0], [3, 0], [0, 3]], [np.eye(2)] * 3, [9] * 3, priors), 1).matrix
        )

    np.testing.assert_allclose(compute_direction([1, 1, 1e-8]), [[1, 0]], atol=1e-2)
    np.testing.assert_allclose(compute_direction([1, 1e-8, 1]), [[0, 1]], atol=1e-2)


def test_compress_separates_equal_means_by_covariance():
    stats = ClassStatistics(np.zeros((2, 4)), [np.eye(4), np.diag([1, 1, 30, 1])], [9, 9])
    assert compress(stats, 1).bound == pytest.approx(compute_reference_bound(stats))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "stats",
    [
        YABUUCHI_STATISTICS,
        make_random_statistics(3, 5, mean_scale=300),
        ClassStatistics(np.ones((3, 4)), [np.eye(4)] * 3, [9] * 3),
    ],
)
def test_flat_and_underflowing_bounds_give_full_rank_matrix(stats, method):
    result = compress(stats, 2, method)
    assert np.linalg.matrix_rank(result.matrix) == len(result.matrix)
    assert result.bound == pytest.approx(compute_reference_bound(stats, result.matrix))


@pytest.mark.parametrize("method", METHODS)
def test_constant_and_duplicate_bands_get_zero_columns(method):
    padded = STATS.project(np.vstack([np.zeros(9), np.eye(9), np.eye(9)[1]]), 5.0)
    result = compress(padded, 3, method)
    assert not result.matrix[:, [0, 10]].any()
    assert result.bound == pytest.approx(compute_reference_bound(padded, result.matrix))
    assert method == "pca" or result.bound == pytest.approx(compress(STATS, 3, method).bound, rel=1e-3)


def test_householder_table_is_indexed_by_reflection_and_step():
    result = rsfeature.householder_descent(STATS, 3, reflections=4, steps=10)
    assert result.table.shape == (4, 11)
    assert result.table[0, 0] == pytest.approx(compute_reference_bound(STATS, np.eye(3, 9)))
    np.testing.assert_allclose(result.table[1:, 0], result.table[:-1, -1])
    assert result.table[-1, -1] == pytest.approx(compute_reference_bound(STATS, result.matrix))
    assert result.bound < 0.7 * result.table[0, 0]


@pytest.mark.parametrize("k", [1, 3, 7, 9])
def test_reflections_reconstruct_row_space(k):
    result = compress(STATS, k)
    basis = functools.reduce(
        lambda product, x: (np.eye(9) - 2 * np.outer(x, x)) @ product, result.reflections, np.eye(9)
    )
    assert len(result.reflections) <= min(k, 9 - k)
    assert subspace_angles(basis[:k].T, result.matrix.T).max() < 1e-7


def test_refine_uses_start_and_respects_step_limit():
    start = np.random.default_rng(0).normal(size=(3, 9))
    result = rsfeature.refine(STATS, start, 5)
    assert len(result.history) == 6
    assert result.history[0] == pytest.approx(compute_reference_bound(STATS, start))
    assert result.history[0] > result.bound == pytest.approx(compute_reference_bound(STATS, result.matrix))


@pytest.mark.parametrize(
    ("k", "method", "message"),
    [
        (0, "pca", "from 1 to 9"),
        (10, "householder", "from 1 to 9"),
        (2.5, "select", "k=2.5 is invalid. Give an integer"),
        (5, "lda", "1 to 4"),
        (2, "ica", "one of"),
    ],
)
def test_compress_rejects_invalid_arguments(k, method, message):
    with pytest.raises(RsfeatureError, match=message):
        compress(STATS, k, method)


@pytest.mark.parametrize("name", ["reflections", "steps"])
def test_householder_descent_error_names_invalid_parameter(name):
    with pytest.raises(RsfeatureError, match=f"{name}=0 is invalid"):
        rsfeature.householder_descent(STATS, 3, **{name: 0})
