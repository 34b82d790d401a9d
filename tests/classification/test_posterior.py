import numpy as np
import pytest
from scipy.special import softmax

import rsfeature
from rsfeature.classification.posterior import Calibration, predict_with_confidence
from tests.helpers import read_raster


@pytest.mark.parametrize("tail", [0, 1, 3, 8])
def test_predict_with_confidence_matches_probabilities(tail):
    scores = np.random.default_rng(0).normal(0, 20, (7, 9, 23)).astype(np.float32)
    scores[:, 0, :3] = [np.nan, 0, -1e30]
    scores[1:, 1, 0] = -np.inf
    calibration = Calibration(0.3, tail)
    argmax, confidence = predict_with_confidence(scores, calibration)
    assert argmax[0, :3].tolist() == [-1, 0, 0]
    assert np.array_equal(argmax[1:], scores.argmax(axis=0)[1:])
    np.testing.assert_allclose(confidence, calibration.compute_probabilities(scores).max(axis=0), atol=2e-3)


def test_default_calibration_is_softmax():
    scores = np.random.default_rng(0).normal(0, 3, (4, 100))
    np.testing.assert_allclose(
        predict_with_confidence(scores, Calibration())[1], softmax(scores, axis=0).max(axis=0), atol=1e-5
    )


def test_confidence_is_calibrated_on_held_out_indian_pines(samples):
    scene, labels = (read_raster(samples / "indian_pines" / name) for name in ("scene.tif", "labels.tif"))
    is_training = (np.indices(labels.shape) // 9).sum(axis=0) % 2 == 0
    model, is_test = rsfeature.train(scene, labels * is_training), (labels > 0) & ~is_training
    errors = []
    for context in False, True:
        outputs = model.classify(scene, confidence=True, context=context)
        classes, confidence = (output[is_test] for output in outputs)
        bin_errors = np.bincount((confidence * 10).astype(int), confidence - (classes == labels[is_test]))
        assert np.abs(bin_errors).sum() / is_test.sum() < 0.05
        errors.append(np.mean(classes != labels[is_test]))
    assert errors[1] < 0.6 * errors[0]
