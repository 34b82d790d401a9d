import numpy as np
import pytest
from scipy.linalg import eigh, subspace_angles
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import rsfeature
from tests.gaussians import compute_sample_statistics, load_nine_crops, load_statlog, make_random_statistics


def compute_angle_degrees(rows, other_rows):
    return np.degrees(subspace_angles(rows.T, other_rows.T).max())


@pytest.mark.parametrize("k", [2, 8])
def test_lda_and_pca_subspaces_match_scikit_learn(samples, k):
    values, classes = load_nine_crops(samples)
    stats = compute_sample_statistics(values, classes, training_priors=True)
    discriminants = LinearDiscriminantAnalysis().fit(values, classes).scalings_.T[:k]
    assert compute_angle_degrees(rsfeature.compress(stats, k, "lda").matrix, discriminants) < 0.1
    assert (
        compute_angle_degrees(rsfeature.compress(stats, k, "pca").matrix, PCA(k).fit(values).components_)
        < 1e-4
    )


def test_class_transforms_are_generalized_eigenvectors_with_unit_variance():
    stats = make_random_statistics()
    for transform, covariance in zip(rsfeature.class_transforms(stats), stats.covariances, strict=True):
        expected = eigh(stats.between_covariance, covariance)[1].T[::-1][:3]
        np.testing.assert_allclose(np.abs(transform @ covariance @ expected.T), np.eye(3), atol=1e-9)


def test_collinear_means_have_one_discriminant():
    stats = rsfeature.ClassStatistics([[0, 0], [1, 1], [3, 3]], [np.eye(2)] * 3, [9] * 3)
    assert rsfeature.class_transforms(stats).shape == (3, 1, 2)
    assert not rsfeature.class_transforms(stats, 2)[:, 1].any()


@pytest.mark.parametrize(("priors", "percent"), [("equal", 85.7), ("training", 84.8)])
def test_full_band_classifier_accuracy_on_statlog(data, priors, percent):
    (values, classes), (test_values, test_classes) = load_statlog(data), load_statlog(data, "test")
    names, ids = np.unique(classes, return_inverse=True)
    model = rsfeature.train(values.T[:, None], ids[None] + 1, method="none", regularize="none", priors=priors)
    assert 100 * np.mean(
        names[model.classify(test_values.T[:, None])[0] - 1] == test_classes
    ) == pytest.approx(percent, abs=0.051)
