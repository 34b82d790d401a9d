import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import chi2, multivariate_normal

from rsfeature import ClassStatistics
from rsfeature.block import Block
from rsfeature.classification.classifier import PixelClassifier
from rsfeature.classification.encoding import ClassMapEncoding
from rsfeature.classification.rules import build_gaussian_rule, build_nearest_mean_rule


def make_problem(band_count=5, k=3, class_count=4, shape=(9, 37), seed=0, owners=None):
    """Return pixels from 1 to 100, a classifier, its Gaussians, and the (pixel, k) reduced values."""
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(class_count, k, 2 * k + 2))
    covariances = roots @ roots.transpose(0, 2, 1) / (2 * k + 2)
    stats = ClassStatistics(
        rng.normal(size=(class_count, k)),
        covariances,
        np.ones(class_count),
        rng.uniform(1, 3, class_count),
        owners,
    )
    matrix = rng.normal(size=(k, band_count)) / 25 / np.sqrt(band_count)
    offset = -50 * matrix.sum(axis=1)
    pixels = rng.integers(1, 101, (band_count, *shape))
    reduced = pixels.reshape(band_count, -1).T @ matrix.T + offset
    return (
        pixels.astype(np.uint16),
        PixelClassifier(matrix, offset, build_gaussian_rule(stats), 50.0),
        stats,
        reduced,
    )


def make_block(pixels, nodata=np.nan, scale=1.0, offset=0.0, masked=None):
    return Block(pixels, *(np.full(len(pixels), value, float) for value in (nodata, scale, offset)), masked)


def compute_scipy_scores(stats, reduced):
    k = reduced.shape[1]
    gaussians = zip(stats.priors, stats.means, stats.covariances, strict=True)
    log_densities = [
        np.log(q) + multivariate_normal(m[:k], c[:k, :k]).logpdf(reduced) for q, m, c in gaussians
    ]
    return np.reshape(log_densities, (len(log_densities), -1)) + k / 2 * np.log(2 * np.pi)


@given(st.integers(1, 40), st.integers(1, 9), st.integers(2, 7), st.integers(1, 5), st.integers(1, 1200))
def test_classifier_matches_scipy_for_any_shape(band_count, k, class_count, height, width):
    pixels, classifier, stats, reduced = make_problem(band_count, k, class_count, (height, width))
    expected = compute_scipy_scores(stats, reduced)
    np.testing.assert_allclose(
        classifier.reduce_block(make_block(pixels)).reshape(k, -1).T, reduced, atol=1e-5
    )
    scores = classifier.compute_scores(make_block(pixels)).reshape(class_count, -1)
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(
        classifier.classify_block(make_block(pixels)).ravel(), scores.argmax(axis=0)
    )


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "uint64", "float32", "float64"])
def test_map_and_nodata_are_independent_of_dtype(dtype):
    pixels, classifier, *_ = make_problem()
    expected = classifier.classify_block(make_block(pixels))
    expected[(pixels == 7).any(axis=0)] = -1
    np.testing.assert_array_equal(
        classifier.classify_block(make_block(pixels.astype(dtype), nodata=7)), expected
    )


def test_map_is_independent_of_strides():
    pixels, classifier, *_ = make_problem(shape=(20, 150))
    expected = classifier.classify_block(make_block(pixels))
    interleaved = pixels.transpose(1, 2, 0).copy().transpose(2, 0, 1)
    np.testing.assert_array_equal(classifier.classify_block(make_block(interleaved)), expected)
    for view in np.s_[3:11, 5:140], np.s_[::-1, ::-1], np.s_[::2, ::3], np.s_[:, 4:5]:
        np.testing.assert_array_equal(classifier.classify_block(make_block(pixels[:, *view])), expected[view])
    assert pixels.flags.writeable


def test_missing_pixels_propagate_to_every_output():
    pixels, classifier, *_ = make_problem(band_count=20)
    pixels, masked = pixels.astype(np.float32), np.zeros(pixels.shape[1:], bool)
    pixels[[0, 19, 3, 4], 0, [0, 1, 2, 3]] = np.nan, np.inf, -np.inf, -0.1
    masked[8, 36] = True
    missing = masked.copy()
    missing[0, :4] = True
    block = make_block(pixels, nodata=-0.1, masked=masked)
    np.testing.assert_array_equal(classifier.classify_block(block) == -1, missing)
    np.testing.assert_array_equal(classifier.classify_sequentially(block, 0.5)[0] == -1, missing)
    measured = block.compute_measurements(np.arange(missing.size))
    np.testing.assert_array_equal(np.isnan(measured).any(axis=1), missing.ravel())
    for output in classifier.reduce_block(block), classifier.compute_scores(block):
        assert (np.isnan(output) == missing).all()


def test_large_integers_keep_precision():
    pixels, classifier, *_ = make_problem()
    shifted = make_block(pixels.astype(np.int32) + 2_000_000_000, nodata=2_000_000_000, offset=-2e9)
    np.testing.assert_array_equal(
        classifier.classify_block(shifted), classifier.classify_block(make_block(pixels))
    )


def test_class_score_is_maximum_over_components():
    pixels, classifier, stats, reduced = make_problem(class_count=5, owners=[0, 0, 1, 2, 2])
    expected = np.maximum.reduceat(compute_scipy_scores(stats, reduced), [0, 2, 3])
    np.testing.assert_allclose(
        classifier.compute_scores(make_block(pixels)).reshape(3, -1), expected, rtol=1e-4, atol=1e-4
    )
    np.testing.assert_array_equal(
        classifier.classify_block(make_block(pixels)).ravel(), expected.argmax(axis=0)
    )


@pytest.mark.parametrize("row_count", [1, 2, 3, 5])
def test_nearest_mean_rule_applies_per_class_transforms(row_count):
    pixels, classifier, stats, reduced = make_problem(k=5)
    transforms = np.random.default_rng(1).normal(size=(4, row_count, 5))
    nearest = PixelClassifier(
        classifier.matrix, classifier.offset, build_nearest_mean_rule(stats, transforms)
    )
    distances = [
        np.linalg.norm((reduced - mean) @ transform.T, axis=1)
        for mean, transform in zip(stats.means, transforms, strict=True)
    ]
    np.testing.assert_array_equal(
        nearest.classify_block(make_block(pixels)).ravel(), np.argmin(distances, axis=0)
    )


def test_reject_flags_pixels_in_tail_of_every_class():
    pixels, base_classifier, stats, reduced = make_problem()
    pixels[0, 0, 0] = 0
    classifier = PixelClassifier(
        base_classifier.matrix, base_classifier.offset, base_classifier.rule, 50.0, reject=0.2
    )
    deviations = reduced - stats.means[:, None]
    distances = np.einsum("cpi,cij,cpj->cp", deviations, np.linalg.inv(stats.covariances), deviations)
    expected = np.where(
        (chi2.sf(distances, 3) < 0.2).all(axis=0), -2, compute_scipy_scores(stats, reduced).argmax(axis=0)
    )
    expected[0] = -1
    assert 0.05 < (expected == -2).mean() < 0.95
    np.testing.assert_array_equal(classifier.classify_block(make_block(pixels, nodata=0)).ravel(), expected)


def test_sequential_rule_stops_when_marginal_posterior_exceeds_threshold():
    pixels, classifier, stats, reduced = make_problem(band_count=8, k=6)
    posteriors = np.array(
        [softmax(compute_scipy_scores(stats, reduced[:, : i + 1]), axis=0) for i in range(6)]
    )
    exceeds_threshold = posteriors.max(axis=1) > 0.8
    last_band = np.where(exceeds_threshold.any(axis=0), exceeds_threshold.argmax(axis=0), 5)
    codes, bands_used = classifier.classify_sequentially(make_block(pixels), 0.8)
    assert len(set(last_band)) > 3
    np.testing.assert_array_equal(bands_used.ravel(), last_band + 1)
    np.testing.assert_array_equal(
        codes.ravel(), posteriors[last_band, :, np.arange(len(last_band))].argmax(axis=1)
    )
    codes, bands_used = classifier.classify_sequentially(make_block(pixels), 1)
    np.testing.assert_array_equal(codes, classifier.classify_block(make_block(pixels)))
    assert (bands_used == 6).all()


@pytest.mark.parametrize(
    ("ids", "dtype", "nodata"),
    [
        ((1, 2, 255), "uint8", 0),
        ((0, 1, 2), "uint8", 255),
        (tuple(range(1, 256)), "uint16", 0),
        ((43, 65, 311), "uint16", 0),
        ((1, 2_000_000_000), "uint32", 0),
    ],
)
def test_encoding_selects_dtype_and_unused_codes(ids, dtype, nodata):
    encoding = ClassMapEncoding.from_class_ids(ids)
    assert (encoding.dtype, encoding.nodata) == (dtype, nodata)
    assert len(set(encoding.codes)) == len(ids) + 2
    pixels, base_classifier, *_ = make_problem(class_count=len(ids))
    classifier = PixelClassifier(
        base_classifier.matrix, base_classifier.offset, base_classifier.rule, 50.0, encoding
    )
    np.testing.assert_array_equal(
        classifier.classify_block(make_block(pixels, 7)),
        encoding.codes[base_classifier.classify_block(make_block(pixels, 7))],
    )
