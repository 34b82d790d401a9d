"""One candidate of model selection, and the classifier that it builds from class statistics."""

from dataclasses import dataclass, replace

import numpy as np

from rsfeature.classification.classifier import PixelClassifier
from rsfeature.classification.rules import build_gaussian_rule, build_nearest_mean_rule
from rsfeature.options import Method, Rule
from rsfeature.reduction.discriminants import class_transforms
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.statistics.regularization import Shrinkage


@dataclass(frozen=True)
class Hyperparameters:
    """The fitting options, with every "auto" resolved to a value."""

    method: Method
    rule: Rule
    k: int
    subclasses: int
    shrinkage: Shrinkage

    def replace_shrinkage(self, **changes: float) -> Hyperparameters:
        """Return a copy with `changes` applied to the fields of `shrinkage`."""
        return replace(self, shrinkage=replace(self.shrinkage, **changes))

    def get_max_k(self, gaussian_count: int, band_count: int) -> int:
        """Return the largest k that `method` supports."""
        return min(gaussian_count - 1, band_count) if self.method in ("lda", "lda-per-class") else band_count

    def build_classifier(self, stats: ClassStatistics, matrix: np.ndarray) -> PixelClassifier:
        """Build `rule` in the space that `matrix` projects to, with the classes of `stats` indexed from 0."""
        centre = stats.priors @ stats.means
        reduced = stats.project(matrix, -matrix @ centre)
        if self.method == "lda-per-class":
            k = min(self.k, self.get_max_k(*reduced.means.shape))
            rule = build_nearest_mean_rule(reduced, class_transforms(reduced, k))
        elif self.rule != "nearest-mean":
            rule = build_gaussian_rule(reduced)
        elif self.method in ("none", "select", "pca"):
            # Use Euclidean distance in the original bands, divided by the RMS within-class deviation.
            inverse = np.linalg.pinv(matrix)
            rule = build_nearest_mean_rule(reduced, inverse * np.sqrt(len(matrix)) / np.linalg.norm(inverse))
        else:
            rule = build_nearest_mean_rule(reduced, np.eye(len(matrix)))
        rule = replace(rule, owners=np.unique(stats.owners, return_inverse=True)[1])
        return PixelClassifier(matrix, -matrix @ centre, rule, centre)
