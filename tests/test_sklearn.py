import importlib
import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import rsfeature
from rsfeature.sklearn import BhattacharyyaProjection, GaussianClassifier
from tests.helpers import make_three_class_scene


def test_check_estimator_passes_without_skips():
    script = """
from sklearn.utils.estimator_checks import check_estimator
from rsfeature.sklearn import BhattacharyyaProjection, GaussianClassifier
for estimator in BhattacharyyaProjection(), GaussianClassifier():
    print(*(check["status"] for check in check_estimator(estimator)))
"""
    # The array API check needs this variable, which SciPy reads at import time.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    statuses = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    assert set(statuses) == {"passed"}
    assert len(statuses) > 80


def test_classifier_applies_method_without_k():
    model = GaussianClassifier(method="lda").fit(*load_wine(return_X_y=True)).model_
    assert (model.options.method, model.k) == ("lda", 2)


def test_estimators_support_pipeline_grid_search():
    pipeline = make_pipeline(BhattacharyyaProjection(), GaussianClassifier())
    search = GridSearchCV(pipeline, {"bhattacharyyaprojection__k": [1, 3]}, cv=3, error_score="raise")
    search.fit(*load_wine(return_X_y=True, as_frame=True))
    assert search.best_params_ == {"bhattacharyyaprojection__k": 3}
    assert search.best_score_ > 0.9
    assert len(search.best_estimator_[0].get_feature_names_out()) == 3


@pytest.mark.parametrize("priors", [[0.7, 0.2, 0.1], {"c": 1, "b": 2, "a": 7}])
def test_unregularized_classifier_matches_quadratic_discriminant_analysis(priors):
    rng = np.random.default_rng(0)
    labels = np.tile(["a", "b", "c"], 3000)
    values = rng.normal(np.tile([[0], [1], [2]], (3000, 2)), np.tile([[1], [2], [1]], (3000, 2)))
    classifier = GaussianClassifier(priors=priors, regularize="none").fit(values, labels)
    reference = QuadraticDiscriminantAnalysis(priors=[0.7, 0.2, 0.1]).fit(values, labels)
    np.testing.assert_allclose(classifier.predict_proba(values), reference.predict_proba(values), atol=2e-3)
    assert np.mean(classifier.predict(values) == reference.predict(values)) > 0.999


def test_projection_matches_model_reduce():
    scene, truth = make_three_class_scene(noise=500)
    expected = rsfeature.train(scene, truth, k=2, regularize="none").reduce(scene).reshape(2, -1).T
    projection = BhattacharyyaProjection(2, regularize="none")
    actual = projection.fit_transform(scene.reshape(4, -1).T, truth.ravel())
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("estimator_type", [BhattacharyyaProjection, GaussianClassifier])
def test_cross_validation_covers_classes_whose_groups_are_equal_modulo_5(estimator_type):
    groups = np.repeat(np.arange(30), 10)
    labels = groups % 5  # using group % 5 as the fold would put each class in a single fold
    values = np.random.default_rng(0).normal(10 * labels[:, None], size=(len(labels), 3))
    validation = estimator_type().fit(values, labels, groups).model_.validation
    assert validation.folds == 5
    assert validation.confusion.sum(axis=0).tolist() == [60] * 5
    assert not validation.caveats


def test_import_error_names_missing_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "rsfeature.sklearn")
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    with pytest.raises(ImportError, match=r"rsfeature\[sklearn\]"):
        importlib.import_module("rsfeature.sklearn")
