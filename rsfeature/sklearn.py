"""scikit-learn estimators that wrap the training code of `rsfeature.train`."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from rsfeature.block import Block
from rsfeature.errors import RsfeatureError
from rsfeature.extraction.tabular import build_training_set_from_arrays
from rsfeature.options import FitOptions, MapOptions, Method, Regularize
from rsfeature.prediction.predictor import BlockPredictor
from rsfeature.training.fit import fit_model

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import Tags, check_consistent_length
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("rsfeature.sklearn needs scikit-learn: pip install 'rsfeature[sklearn]'") from error

Priors = Literal["equal", "training"] | Mapping[Any, float] | ArrayLike | None


class _Estimator(BaseEstimator):
    """The fitting and input validation that both estimators share."""

    priors: Any

    def _fit_model(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None, **overrides: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(y)
        check_consistent_length(X, groups)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        groups = None if groups is None else np.asarray(groups)
        options = FitOptions(**(self.get_params() | overrides | {"priors": self._resolve_priors()}))
        self.model_ = fit_model(build_training_set_from_arrays(np.asarray(X), class_indices, groups), options)
        return self

    def _resolve_priors(self) -> str | dict[int, float]:
        """Convert `priors` to the form that `FitOptions` takes, keyed by class index."""
        priors = "training" if self.priors is None else self.priors  # scikit-learn's convention
        if isinstance(priors, str):
            return priors
        if isinstance(priors, Mapping):
            priors = [priors[label] for label in self.classes_ if label in priors]
        if len(priors) != len(self.classes_):
            raise RsfeatureError(f"priors={self.priors!r} needs a value for each class in {self.classes_}.")
        return dict(enumerate(map(float, priors)))

    def _validate_samples(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "model_")
        return validate_data(self, X, dtype=np.float64, reset=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class BhattacharyyaProjection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """A linear projection to the `k` bands that minimise the Bhattacharyya bound.

    Parameters
    ----------
    k : int or "auto", default "auto"
        The number of reduced bands. "auto" selects it by cross-validation.
    method : str, default "bhattacharyya"
        The reduction method: any that `rsfeature.train` takes, except "lda-per-class".
    priors : "equal", "training", mapping, array-like or None, default "equal"
        The class priors, keyed by label or in the order of `classes_`. None means "training".
    regularize : "auto" or "none", default "auto"
        Whether to shrink the class covariances, by amounts that cross-validation selects.
    subclasses : int, "auto" or None, default None
        The maximum number of Gaussians per class. None means "auto", but 1 with LDA or `regularize="none"`.

    Attributes
    ----------
    components_ : numpy.ndarray
        The (k, band) projection matrix.
    offset_ : numpy.ndarray
        The (k,) offset that is added after the projection.
    bound_ : float
        The Bhattacharyya bound in the reduced bands.
    classes_ : numpy.ndarray
        The sorted class labels.
    """

    def __init__(
        self,
        k: int | Literal["auto"] = "auto",
        *,
        method: Method = "bhattacharyya",
        priors: Priors = "equal",
        regularize: Regularize = "auto",
        subclasses: int | Literal["auto"] | None = None,
    ) -> None:
        self.k, self.method, self.priors = k, method, priors
        self.regularize, self.subclasses = regularize, subclasses

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the projection.

        Parameters
        ----------
        X : array-like
            The (sample, band) values.
        y : array-like
            The (sample,) class labels.
        groups : array-like, optional
            The (sample,) group labels, such as field ids. Cross-validation keeps the samples of one class
            and group in one fold, unless they are over two thirds of the class.

        Returns
        -------
        BhattacharyyaProjection
            This estimator.
        """
        if self.method == "lda-per-class":
            raise RsfeatureError("`--method lda-per-class` has no single matrix. Use GaussianClassifier.")
        model = self._fit_model(X, y, groups).model_
        self.components_, self.offset_, self.bound_ = model.matrix, model.offset, model.bound
        self._n_features_out = model.k
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Project samples to the reduced bands.

        Parameters
        ----------
        X : array-like
            The (sample, band) values.

        Returns
        -------
        numpy.ndarray
            The (sample, k) values of `X @ components_.T + offset_`.
        """
        return self._validate_samples(X) @ self.components_.T + self.offset_


class GaussianClassifier(ClassifierMixin, _Estimator):
    """A Gaussian maximum-likelihood classifier. It uses all bands unless `k` or `method` is set.

    Parameters
    ----------
    k : int, "auto" or None, default None
        The number of reduced bands. None means "auto" if `method` reduces the bands.
    method : str or None, default None
        Any reduction method that `rsfeature.train` takes. None means "bhattacharyya" if `k` is set, and
        otherwise "none".
    priors, regularize, subclasses
        As for `BhattacharyyaProjection`.

    Attributes
    ----------
    classes_ : numpy.ndarray
        The sorted class labels.
    """

    def __init__(
        self,
        k: int | Literal["auto"] | None = None,
        *,
        method: Method | None = None,
        priors: Priors = "equal",
        regularize: Regularize = "auto",
        subclasses: int | Literal["auto"] | None = None,
    ) -> None:
        self.k, self.method, self.priors = k, method, priors
        self.regularize, self.subclasses = regularize, subclasses

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the class Gaussians.

        Parameters
        ----------
        X, y, groups : array-like
            As for `BhattacharyyaProjection.fit`.

        Returns
        -------
        GaussianClassifier
            This estimator.
        """
        method = self.method or ("none" if self.k is None else "bhattacharyya")
        default_k = 1 if method == "none" else "auto"  # "none" ignores k, and "auto" would cross-validate
        return self._fit_model(X, y, groups, k=default_k if self.k is None else self.k, method=method)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the most probable class of each sample.

        Parameters
        ----------
        X : array-like
            The (sample, band) values.

        Returns
        -------
        numpy.ndarray
            The (sample,) labels, from `classes_`.
        """
        class_indices = self._compute_scores(X).argmax(axis=0)
        return self.classes_[class_indices]

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : array-like
            The (sample, band) values.

        Returns
        -------
        numpy.ndarray
            The (sample, class) probabilities, which are calibrated if the fit was cross-validated.
        """
        scores = self._compute_scores(X).astype(float)
        return self.model_.calibration.compute_probabilities(scores).T

    def _compute_scores(self, X: ArrayLike) -> np.ndarray:
        values, predictor = self._validate_samples(X), BlockPredictor(self.model_, MapOptions())
        block = Block.from_values(values[:, predictor.required_bands])
        return predictor.classifier.compute_scores(block)[:, 0]
