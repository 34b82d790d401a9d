"""Model selection by coordinate-wise search over the regularisation, the subclass count and k."""

from collections.abc import Iterable
from dataclasses import replace

from rsfeature.limits import compute_max_gaussian_count
from rsfeature.options import FitOptions
from rsfeature.training.cross_validation import CrossValidator, Trial
from rsfeature.training.hyperparameters import Hyperparameters

_RIDGE_FACTORS = (1 / 27, 1 / 3, 3, 9)  # multiples of the default ridge
_POOLING_DETAIL = ((0.01, 0.25), (0.01, 1.0), (0.4, 0.25), (0.85, 0.25))  # (pooling, detail) pairs
_SUBCLASS_COUNTS = (2, 4, 8)
_MAX_GAUSSIAN_COUNT = 128
_K_VALUES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)


class HyperparameterSearch:
    """Runs rounds of cross-validation, each of which compares the incumbent with a few candidates."""

    def __init__(self, validator: CrossValidator, defaults: Hyperparameters, options: FitOptions) -> None:
        self.cross_validator, training_set = validator, validator.training_set
        self._trials: dict[Hyperparameters, Trial] = {}
        self._rounds: list[list[Hyperparameters]] = []
        m, n = training_set.class_statistics.means.shape

        best = self._run_round([defaults])
        if options.regularize == "auto":
            ridges = [best.shrinkage.ridge * factor for factor in _RIDGE_FACTORS]
            best = self._run_round(best.replace_shrinkage(ridge=ridge) for ridge in ridges)
            best = self._run_round(best.replace_shrinkage(pooling=p, detail=d) for p, d in _POOLING_DETAIL)
        if options.subclasses == "auto":
            file_limit = compute_max_gaussian_count(
                n, None if options.k == "auto" and options.method != "none" else best.k
            )
            max_count = min(max(_MAX_GAUSSIAN_COUNT, 2 * m), file_limit)
            counts = [count for count in _SUBCLASS_COUNTS if count * m <= max_count]
            k = min(2 * best.k, _K_VALUES[-2], n) if options.k == "auto" else best.k
            best = self._run_round(replace(best, subclasses=count, k=k) for count in counts)
        curve = [best]
        if options.k == "auto" and options.method != "none":
            stats = training_set.estimate_statistics(best.subclasses, best.shrinkage)
            max_k = best.get_max_k(*stats.means.shape)
            curve = [replace(best, k=k) for k in sorted({min(k, max_k) for k in (*_K_VALUES, m - 1, best.k)})]
            best = self._run_round(curve)
        self.best_trial = self._trials[best]
        self.trials_by_k = [self._trials[candidate] for candidate in curve]

    def select_best_trial(self, excluded_fold: int | None = None) -> Trial:
        """Replay the completed rounds on the pixels outside `excluded_fold`, and return the best trial."""
        best = self._trials[self._rounds[0][0]]
        for candidates in self._rounds[1:]:
            trials = [self._trials[candidate] for candidate in candidates]
            best = self.cross_validator.validation_set.select_best_candidate(best, trials, excluded_fold)
        return best

    def _run_round(self, candidates: Iterable[Hyperparameters]) -> Hyperparameters:
        """Cross-validate the `candidates` that are not cached, and return the new incumbent."""
        self._rounds.append(list(candidates))
        uncached = [candidate for candidate in self._rounds[-1] if candidate not in self._trials]
        self._trials |= {trial.hyperparameters: trial for trial in self.cross_validator.run_trials(uncached)}
        return self.select_best_trial().hyperparameters
