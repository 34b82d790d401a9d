"""Multi-start minimisation of the bound, which has many local minima.

Good k-row optima lie close to the span of an optimum with more rows. A descent in that subspace costs a small
fraction of one in all bands, so many run there, from random starts and from reflections of the best result.
The best few then enter successive halving in all bands, with random starts for minima outside the subspaces.

Every `seconds` argument is a budget under the cost model of `Objective.estimate_iteration_budget`.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np

from rsfeature.reduction.basis import compute_separating_axes
from rsfeature.reduction.householder import apply_reflection
from rsfeature.reduction.objective import DescentResult, Objective

COARSE_TOLERANCE, FINE_TOLERANCE = 1e-6, 1e-13  # minimum predicted decrease of ln ρ per iteration
EXTRA_ROW_COUNTS = (4, 12)  # subspace dimensions minus k
BUDGET_SECONDS = 0.8  # of successive halving; the budgets of the other stages are fractions of it
MIN_ROUND_ITERATIONS = 20  # in the first round of successive halving
ITERATIONS_PER_CANDIDATE = 4 * MIN_ROUND_ITERATIONS  # the resulting mean cost over all rounds
SEED = 0


def _run_descent(objective: Objective, start: np.ndarray, max_iterations: int = 0) -> DescentResult:
    """Descend from `start` at the coarse tolerance. By default, only orthonormalise and evaluate it."""
    return objective.run_descent(start, max_iterations, COARSE_TOLERANCE)


def _resume_descent(
    objective: Objective, result: DescentResult, max_iterations: int, tolerance: float = COARSE_TOLERANCE
) -> DescentResult:
    rows, history = objective.run_descent(result.rows, max_iterations, tolerance)
    return DescentResult(rows, np.r_[result.history, history[1:]])


def _deduplicate_results(results: Iterable[DescentResult]) -> list[DescentResult]:
    """Sort `results` by value, and drop those whose row space nearly equals that of a better one."""
    distinct: list[DescentResult] = []
    for result in sorted(results, key=attrgetter("value")):
        if all(np.sum((result.rows @ other.rows.T) ** 2) < len(result.rows) - 0.05 for other in distinct):
            distinct.append(result)
    return distinct


def _swap_random_direction(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Reflect a random direction in the span of `rows` onto a random direction orthogonal to it."""
    x = rng.normal(size=rows.shape[1])
    inside = rows.T @ (rows @ x)
    outside = x - inside
    return apply_reflection(rows.T, inside / np.linalg.norm(inside) + outside / np.linalg.norm(outside)).T


def _search_subspace(
    objective: Objective, span: np.ndarray, k: int, seconds: float, rng: np.random.Generator
) -> list[DescentResult]:
    """Return up to four distinct k-row minima in the row space of `span`, best first."""
    span = compute_separating_axes(objective.stats.project(span)) @ span
    restricted = Objective(objective.stats.project(span))
    start_count = min(restricted.estimate_iteration_budget(k, seconds) // 100, 12)
    starts = [np.eye(k, len(span)), *rng.normal(size=(start_count, k, len(span)))]
    results = [_run_descent(restricted, start, 60) for start in starts]
    for _ in range(start_count):
        start = _swap_random_direction(min(results, key=attrgetter("value")).rows, rng)
        results.append(_run_descent(restricted, start, 60))
    return [DescentResult(rows @ span, history) for rows, history in _deduplicate_results(results)[:4]]


def _run_successive_halving(
    objective: Objective, candidates: list[DescentResult], iteration_count: int
) -> DescentResult:
    """Advance `candidates` by `iteration_count`, keep the better half, and repeat with 1.5 times as many."""
    while len(candidates) > 1:
        results = [_resume_descent(objective, candidate, iteration_count) for candidate in candidates]
        candidates = _deduplicate_results(results)[: (len(candidates) + 1) // 2]
        iteration_count += iteration_count // 2
    return candidates[0]


def _refine_solution(objective: Objective, result: DescentResult, seconds: float) -> DescentResult:
    max_iterations = int(np.clip(objective.estimate_iteration_budget(len(result.rows), seconds), 100, 3000))
    return _resume_descent(objective, result, max_iterations, FINE_TOLERANCE)


def _improve_on_baselines(
    objective: Objective, best: DescentResult, baselines: Sequence[np.ndarray]
) -> DescentResult:
    """Restart from any of `baselines` that has a lower bound than `best`.

    Baselines are not ordinary starts, because PCA would make the result depend on the band units.
    """
    for rows in baselines:
        if (baseline := _run_descent(objective, rows)).value < best.value:
            best = _refine_solution(objective, baseline, BUDGET_SECONDS / 2)
    return best


def _find_subspace(objective: Objective, row_count: int) -> np.ndarray:
    """Return an approximate optimum with `row_count` rows."""
    max_iterations = min(objective.estimate_iteration_budget(row_count, BUDGET_SECONDS / 4), 60)
    return _run_descent(objective, objective.axes[:row_count], max_iterations).rows


def _run_multistart(
    objective: Objective, starts: list[DescentResult], k: int, seconds: float, rng: np.random.Generator
) -> DescentResult:
    """Run successive halving on the linear discriminants, `starts` and random starts, and refine the best."""
    max_candidate_count = objective.estimate_iteration_budget(k, seconds) // ITERATIONS_PER_CANDIDATE
    random_starts = rng.normal(size=(int(np.clip(max_candidate_count // 8, 8, 32)), k, objective.n))
    candidates = [_run_descent(objective, objective.axes[:k]), *_deduplicate_results(starts)]
    candidates += [_run_descent(objective, start) for start in random_starts[:max_candidate_count]]
    # Convergence to some of the best minima is slow, so any remaining budget lengthens the rounds.
    iteration_count = int(MIN_ROUND_ITERATIONS * np.clip(max_candidate_count / len(candidates) / 3, 1, 5))
    best = _run_successive_halving(objective, candidates[: max_candidate_count + 1], iteration_count)
    return _refine_solution(objective, best, 0.75 * seconds)


def minimize_bound(objective: Objective, k: int, baselines: Sequence[np.ndarray]) -> DescentResult:
    """Search for k rows that are at least as good as `baselines`. The history begins at the discriminants."""
    rng, initial = np.random.default_rng(SEED), _run_descent(objective, objective.axes[:k])
    if k == objective.n:
        return initial
    starts = []
    if objective.estimate_iteration_budget(k, BUDGET_SECONDS) >= ITERATIONS_PER_CANDIDATE:
        for row_count in sorted({min(k + extra, objective.n) for extra in EXTRA_ROW_COUNTS}):
            span = _find_subspace(objective, row_count)
            starts += _search_subspace(objective, span, k, BUDGET_SECONDS / 5, rng)
    best = _run_multistart(objective, starts, k, BUDGET_SECONDS, rng)
    best = _improve_on_baselines(objective, best, baselines)
    return DescentResult(best.rows, np.r_[initial.value, best.history])


def minimize_bound_curve(
    objective: Objective, baselines: dict[int, list[np.ndarray]]
) -> dict[int, DescentResult]:
    """Minimise the bound for each key k of `baselines`, largest first, starting in a larger result's span."""
    rng, ks = np.random.default_rng(SEED), sorted(baselines)
    spans = [_find_subspace(objective, min(ks[-1] + EXTRA_ROW_COUNTS[0], objective.n))]
    results: dict[int, DescentResult] = {}
    for k in reversed(ks):
        span = next((rows for rows in reversed(spans) if len(rows) >= k + EXTRA_ROW_COUNTS[0]), spans[0])
        starts = _search_subspace(objective, span, k, BUDGET_SECONDS / 16, rng) if k < len(span) else []
        results[k] = _run_multistart(objective, starts, k, BUDGET_SECONDS / 8, rng)
        spans.append(results[k].rows)
    previous_rows = np.empty((0, objective.n))
    for k in ks:  # the previous result plus random rows is a baseline, so the curve is non-increasing
        padded_rows = np.vstack([previous_rows, rng.normal(size=(k - len(previous_rows), objective.n))])
        results[k] = _improve_on_baselines(objective, results[k], [padded_rows, *baselines[k]])
        previous_rows = results[k].rows
    return results
