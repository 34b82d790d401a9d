from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from threadpoolctl import threadpool_limits

import rsfeature
from rsfeature.extraction.tabular import build_training_set_from_arrays
from rsfeature.model.file import encode_model
from rsfeature.options import FitOptions, Method, Rule
from rsfeature.training.fit import fit_model
from tests.gaussians import compute_reference_bound, compute_sample_statistics, load_statlog
from tests.helpers import make_three_class_scene


def predict_reference(model, values):
    """Apply the rule of `model` to (pixel, band) `values` in float64 NumPy."""
    rule, reduced = model.rule, values @ model.matrix.T + model.offset
    distances = (((reduced - rule.centres[:, None]) @ rule.factors.mT) ** 2).sum(axis=2)
    return rule.owners[(rule.biases[:, None] - distances / 2).argmax(axis=0)]


def make_gaussian_samples(m=4, n=6, size=150, seed=0):
    rng = np.random.default_rng(seed)
    groups = [rng.normal(size=(size, n)) @ rng.normal(size=(n, n)) + rng.normal(size=n) for _ in range(m)]
    return np.concatenate(groups), np.repeat(np.arange(m), size)


def fit_arrays(values, classes, **options):
    return fit_model(build_training_set_from_arrays(values, classes), FitOptions(**options))


@pytest.mark.parametrize(
    ("priors", "weights"),
    [
        ("equal", [1, 1, 1, 1]),
        ("Training", [50, 150, 150, 150]),
        (" 0=0.1, 1 = 0.2;2=.3,3=4e-1,", [1, 2, 3, 4]),
        ({np.int64(3): 1, 2: 1, 1: np.float32(1), 0: 5}, [5, 1, 1, 1]),
    ],
)
def test_unregularized_fit_matches_reference_gaussian_classifier(priors, weights):
    values, classes = (array[100:] for array in make_gaussian_samples())
    model = fit_arrays(values, classes, k=3, regularize="none", priors=priors)
    stats = compute_sample_statistics(values, classes)
    stats = rsfeature.ClassStatistics(stats.means, stats.covariances, stats.counts, weights)
    np.testing.assert_allclose(model.statistics.covariances, stats.covariances, atol=1e-10)
    assert model.bound == pytest.approx(compute_reference_bound(stats, model.matrix))
    assert model.full_bound == pytest.approx(compute_reference_bound(stats))
    reduced = stats.project(model.matrix)
    densities = [
        prior * multivariate_normal(mean, covariance).pdf(values @ model.matrix.T)
        for prior, mean, covariance in zip(weights, reduced.means, reduced.covariances, strict=True)
    ]
    assert np.array_equal(predict_reference(model, values), np.argmax(densities, axis=0))
    assert model.validation is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": "0=1,1=1"}, "priors='0=1,1=1' omits class 2, 3"),
        ({"priors": "0=1,9=1"}, "class 9"),
        ({"priors": "0=1,0=2"}, "exactly one"),
        ({"priors": "0=0"}, "above 0"),
        ({"priors": "0=nan"}, "above 0"),
        ({"priors": "0=0,5;1=0,5"}, "class 0 exactly one"),
        ({"priors": [0.5, 0.5]}, "cannot be parsed"),
        ({"k": 2.5}, "whole number"),
        ({"k": True}, "whole number"),
        ({"subclasses": 0}, "at least 1"),
        ({"subclasses": 10**6}, "250 subclasses or fewer"),
        ({"method": "qda"}, "one of bhattacharyya"),
        ({"regularize": None}, "one of auto, none"),
        ({"method": "lda-per-class", "rule": "sequential"}, "nearest mean"),
    ],
)
def test_fit_rejects_invalid_options(options, message):
    with pytest.raises(rsfeature.RsfeatureError, match=message):
        fit_arrays(*make_gaussian_samples(), **options)


def test_nearest_mean_without_reduction_uses_euclidean_distance():
    values, classes = make_gaussian_samples()
    model = fit_arrays(values, classes, method="none", rule="nearest-mean")
    expected = cdist(values, compute_sample_statistics(values, classes).means).argmin(axis=1)
    assert np.array_equal(predict_reference(model, values), expected)


def test_nearest_mean_after_lda_matches_scikit_learn():
    values, classes = make_gaussian_samples()
    model = fit_arrays(values, classes, method="lda", rule="nearest-mean", k=3, regularize="none")
    expected = LinearDiscriminantAnalysis().fit(values, classes).predict(values)
    assert np.array_equal(predict_reference(model, values), expected)


def test_lda_per_class_uses_class_specific_transforms():
    values, classes = make_gaussian_samples()
    stats, distances = compute_sample_statistics(values, classes), []
    for mean, covariance in zip(stats.means, stats.covariances, strict=True):
        axes = eigh(stats.between_covariance, covariance)[1][:, -2:]
        distances.append(np.linalg.norm((values - mean) @ axes, axis=1))
    model = fit_arrays(values, classes, method="lda-per-class", k=2, regularize="none")
    assert np.array_equal(predict_reference(model, values), np.argmin(distances, axis=0))


def test_sequential_rule_orders_most_discriminative_band_first():
    values = np.random.default_rng(0).normal(size=(200, 4))
    values[100:, 2] += 5
    model = fit_arrays(values, np.arange(200) // 100, method="none", rule="sequential")
    assert np.flatnonzero(model.matrix[0]).tolist() == [2]
    assert model.k == 4


@pytest.mark.parametrize("method", get_args(Method))
@pytest.mark.parametrize("rule", get_args(Rule))
def test_every_method_and_rule_classifies_separable_classes(method, rule):
    scene, labels = make_three_class_scene()
    if (method, rule) == ("lda-per-class", "sequential"):
        with pytest.raises(rsfeature.RsfeatureError, match=r"method='lda-per-class'.*rule='sequential'"):
            rsfeature.train(scene, labels, method=method, rule=rule)
    else:
        model = rsfeature.train(scene, labels, method=method, rule=rule)
        assert np.array_equal(model.classify(scene), labels)
        assert model.validation.error == 0


def test_model_selection_picks_smallest_sufficient_k():
    rng = np.random.default_rng(0)
    classes = np.repeat(np.arange(9), 200)
    values = rng.normal(size=(len(classes), 12))
    values[:, :2] += 4 * np.c_[classes // 3, classes % 3]
    model = fit_arrays(values @ rng.normal(size=(12, 12)), classes)
    assert model.k == 2
    assert model.bound == pytest.approx(compute_reference_bound(model.statistics, model.matrix))
    curve = model.validation.candidates
    assert [candidate.k for candidate in curve] == [1, 2, 3, 4, 6, 8, 12]
    assert np.all(np.diff([candidate.bound for candidate in curve]) <= 0)
    assert all(candidate.bound <= candidate.lda_bound * (1 + 1e-9) for candidate in curve[:-1])
    assert curve[-1].lda_error is None
    assert curve[0].error > 3 * curve[1].error < curve[1].pca_error


def test_fit_separates_classes_with_equal_means():
    classes = np.arange(3000) % 2
    values = np.random.default_rng(0).normal(size=(3000, 10))
    values[classes == 1, :2] *= 8
    model = fit_arrays(values[:2000], classes[:2000])
    assert (
        np.mean(predict_reference(model, values[2000:]) != classes[2000:]) < 0.06
    )  # the Bayes error is 0.04


@pytest.mark.parametrize("subclasses", [2, "auto", None])
def test_subclasses_fit_multimodal_classes(subclasses):
    rng = np.random.default_rng(0)
    modes = rng.integers(4, size=1200)
    values = rng.normal(size=(1200, 3)) + 8 * modes[:, None]
    model = fit_arrays(values[:800], modes[:800] % 2, subclasses=subclasses)
    assert np.array_equal(predict_reference(model, values[800:]), modes[800:] % 2)
    assert model.bound == pytest.approx(compute_reference_bound(model.statistics, model.matrix))


@pytest.mark.parametrize(
    "options", [{"k": 2, "regularize": "none"}, {"method": "lda"}, {"rule": "nearest-mean"}]
)
def test_textbook_models_default_to_one_gaussian_per_class(options):
    modes = np.arange(800) % 4
    values = np.random.default_rng(0).normal(size=(800, 3)) + 8 * modes[:, None]
    assert fit_arrays(values, modes % 2, **options).rule.owners.tolist() == [0, 1]
    assert len(fit_arrays(values, modes % 2, subclasses="auto", **options).rule.owners) > 2


def test_subclass_mixture_preserves_moments_of_sampled_class():
    scene, labels = make_three_class_scene(100, 90, noise=300)
    stats = rsfeature.train(scene, labels, subclasses=3, k=2, regularize="none").statistics
    for index in range(3):
        is_member, pixels = stats.owners == index, scene[:, labels == index + 1]
        fractions, means = stats.counts[is_member] / pixels.shape[1], stats.means[is_member]
        assert len(fractions) == 3
        np.testing.assert_allclose(fractions @ means, pixels.mean(axis=1))
        within = np.tensordot(fractions, stats.covariances[is_member], 1)
        between = np.cov(means.T, aweights=fractions, ddof=0)
        np.testing.assert_allclose(within + between, np.cov(pixels), atol=300)


def test_cross_validation_error_is_near_chance_for_random_field_offsets():
    errors = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        fields = np.kron(np.arange(49).reshape(7, 7), np.ones((12, 12), int))
        is_labelled = (np.indices(fields.shape) % 12 < 6).all(axis=0)
        scene = rng.normal(0, 100, (12, 49))[:, fields] + rng.normal(1000, 5, (12, *fields.shape))
        labels = (is_labelled * (1 + rng.permutation(49) % 3)[fields]).astype(np.uint8)
        model = rsfeature.train(scene, labels, subclasses="auto" if seed else 1)
        errors.append(model.validation.error)
    assert np.mean(errors) == pytest.approx(2 / 3, abs=0.1)


def test_constant_band_detection_tolerates_summation_error():
    classes = np.arange(400_000) // 300_000
    values = np.c_[np.random.default_rng(0).normal(classes), np.full(len(classes), 0.1234)]
    assert fit_arrays(values, classes, k=1, regularize="none").used == (0,)


def test_screening_keeps_all_bands_with_fewer_samples_than_bands():
    values, classes = make_gaussian_samples(n=60, size=5)
    assert len(fit_arrays(values.cumsum(axis=1), classes).used) == 60


def test_fit_reports_insufficient_labels_for_validation():
    model = fit_arrays(*make_gaussian_samples(size=2))
    assert model.validation is None
    assert any("Too few labels for cross-validation" in note for note in model.notes)


def test_cross_validation_warns_of_small_sample(data):
    directory = data / "sinop_modis"
    model = rsfeature.train(directory / "ndvi", directory / "samples_sinop_crop.csv", class_field="label")
    assert model.validation.confusion.sum() == 18
    assert model.validation.error < 0.6
    assert any("imprecise" in note for note in model.notes)


@pytest.mark.parametrize(("subclasses", "min_accuracy"), [(1, 0.84), (None, 0.88)])
def test_fit_reaches_minimum_accuracy_on_statlog(data, subclasses, min_accuracy):
    (values, names), (test_values, test_names) = load_statlog(data), load_statlog(data, "test")
    ids, classes = np.unique(names, return_inverse=True)
    model = fit_arrays(values, classes, subclasses=subclasses)
    assert np.mean(ids[predict_reference(model, test_values)] == test_names) > min_accuracy


def test_fit_is_independent_of_blas_thread_count():
    data, encodings = build_training_set_from_arrays(*make_gaussian_samples(n=70, size=300)), []
    for thread_count in 1, 2:
        with threadpool_limits(thread_count):
            encodings.append(encode_model(fit_model(data, FitOptions(k=3))))
    assert encodings[0] == encodings[1]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([1, 2, 3, 8, 45]), min_size=2, max_size=4),
    st.sampled_from([1, 2, 5, 30]),
    st.sampled_from([2, 1000]),
    st.sampled_from(get_args(Method)),
    st.sampled_from([1, 3, "auto"]),
    st.integers(0, 1000),
)
def test_fit_accepts_any_non_constant_samples(counts, band_count, level_count, method, subclasses, seed):
    classes = np.repeat(np.arange(len(counts)), counts)
    values = np.random.default_rng(seed).integers(level_count, size=(len(classes), band_count))
    values[0, 0] = -1
    model = fit_arrays(values, classes, method=method, subclasses=subclasses)
    assert model.full_bound <= model.bound * (1 + 1e-6)
