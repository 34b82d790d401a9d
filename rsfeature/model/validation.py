"""The cross-validation results that a model stores."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Candidate:
    """One value of k from model selection. Errors are held-out mean per-class errors, from 0 to 1."""

    k: int
    bound: float
    error: float
    lda_bound: float | None = None
    lda_error: float | None = None
    pca_bound: float | None = None
    pca_error: float | None = None


@dataclass(frozen=True, eq=False)
class Validation:
    """Results on held-out pixels, which were excluded from both fitting and model selection."""

    folds: int
    error: float  # mean per-class error
    confusion: np.ndarray  # (predicted class, true class) counts of sampled pixels
    candidates: tuple[Candidate, ...]
    context_error: float | None = None
    caveats: tuple[str, ...] = ()  # limitations of these estimates
