"""Ranking and subset selection of the original bands."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from rsfeature.errors import RsfeatureError
from rsfeature.limits import MAX_SUBSETS
from rsfeature.options import Criterion, Search, Summary, validate_choice, validate_option
from rsfeature.reduction.subsets import BandSubset, create_empty_subset
from rsfeature.statistics.criteria import SeparabilityMeasure
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.statistics.linear import limit_blas_threads, select_nonsingular_bands

TIE_TOLERANCE = 1e-11  # merits within this relative distance differ only by rounding


@dataclass(frozen=True)
class BandOrder:
    """The result of `order_bands`.

    Attributes
    ----------
    bands : list of int
        Zero-based band indices, in order of selection.
    scores : list of float
        `scores[i]` is the value of the criterion for `bands[: i + 1]`.
    """

    bands: list[int]
    scores: list[float]


def _is_better(merit: float, other_merit: float) -> bool:
    return merit - TIE_TOLERANCE * max(abs(merit), 1) > other_merit


def _find_best_index(merits: np.ndarray) -> int:
    """Return the first index of `merits` that ties with the maximum, ignoring NaN."""
    max_merit = np.nanmax(merits)
    return int(np.argmax(merits >= max_merit - TIE_TOLERANCE * max(abs(max_merit), 1)))


def _add_bands(subset: BandSubset, bands: Sequence[int]) -> BandSubset:
    return functools.reduce(BandSubset.add_band, bands, subset)


def _run_forward_selection(
    subset: BandSubset, band_count: int, search: Search = "effective", candidates: Sequence[int] | None = None
) -> Iterator[BandSubset]:
    """Yield `subset` after each added band, until it has `band_count` or all `candidates` are dependent."""
    bands = np.arange(len(subset.merits)) if candidates is None else np.sort(candidates)
    while len(subset.bands) < band_count and not np.isnan(merits := subset.merits[bands]).all():
        sign = {"natural": 0, "ineffective": -1}.get(search, 1)
        subset = subset.add_band(int(bands[_find_best_index(sign * merits)]))
        yield subset


def _compute_leave_one_out_merits(subset: BandSubset, bands: Sequence[int]) -> list[float]:
    """Return, for each of `bands`, the merit of `subset` plus the others. Bisection shares most updates."""
    if len(bands) == 1:
        return [subset.merit]
    left, right = bands[: len(bands) // 2], bands[len(bands) // 2 :]
    left_merits = _compute_leave_one_out_merits(_add_bands(subset, right), left)
    return left_merits + _compute_leave_one_out_merits(_add_bands(subset, left), right)


def _run_floating_search(empty: BandSubset, band_count: int) -> tuple[int, ...]:
    """Run sequential floating forward selection from the `empty` subset, and return `band_count` bands.

    After each addition, bands are removed while that improves on the best subset of the smaller size.
    """
    greedy_subsets = _run_forward_selection(empty, empty.factors.shape[1])
    best_by_size = {len(subset.bands): (subset.merit, subset.bands) for subset in greedy_subsets}
    subset = empty
    while (size := len(subset.bands)) < len(best_by_size) and not np.isnan(subset.merits).all():
        subset = subset.add_band(_find_best_index(subset.merits))
        bands, size = subset.bands, size + 1
        if _is_better(subset.merit, best_by_size[size][0]):
            best_by_size[size] = subset.merit, bands
        while size > 2:
            restricted = create_empty_subset(empty.stats.select(bands), empty.measure, size)
            merits = np.array(_compute_leave_one_out_merits(restricted, range(size)))
            removed_index = _find_best_index(merits)
            if not _is_better(merits[removed_index], best_by_size[size - 1][0]):
                break
            bands, size = bands[:removed_index] + bands[removed_index + 1 :], size - 1
            best_by_size[size] = merits[removed_index], bands
        if bands != subset.bands:
            subset = _add_bands(empty, bands)
    return best_by_size[min(band_count, len(best_by_size))][1]


def _run_exhaustive_search(subset: BandSubset, band_count: int) -> tuple[float, tuple[int, ...]]:
    """Return (merit, bands) of the best extension of `subset` to `band_count` bands by higher indices."""
    remaining_count, start = band_count - len(subset.bands), max(subset.bands, default=-1) + 1
    merits = subset.merits[start : len(subset.merits) - remaining_count + 1]
    best: tuple[float, tuple[int, ...]] = -np.inf, ()
    if remaining_count == 1 and not np.isnan(merits).all():
        return np.nanmax(merits), (*subset.bands, start + _find_best_index(merits))
    for band in start + np.flatnonzero(~np.isnan(merits)):
        merit, bands = _run_exhaustive_search(subset.add_band(int(band)), band_count)
        if bands and _is_better(merit, best[0]):
            best = merit, bands
    return best


def _validate_exhaustive_cost(empty: BandSubset, band_count: int) -> None:
    n = len(empty.merits)
    # Every subset of band_count - 1 bands is built, at a cost that grows with pairs x candidate bands.
    if math.comb(n, band_count - 1) * (1 + empty.distances.size / 7500) > MAX_SUBSETS:
        raise RsfeatureError(
            f"An exhaustive search for {band_count} of {n} bands would take too long. "
            "Reduce --count, or use `--search floating`."
        )


@limit_blas_threads()
def order_bands(
    stats: ClassStatistics,
    criterion: Criterion = "divergence",
    search: Search = "effective",
    count: int | None = None,
    *,
    summary: Summary = "expected",
    exponent: float = 0.5,
) -> BandOrder:
    """Order bands by a separability criterion.

    Ties go to the lowest band index. A band that is constant, or linearly dependent on the bands selected
    before it, is omitted.

    Parameters
    ----------
    stats : ClassStatistics
        The Gaussians in n bands.
    criterion : str, default "divergence"
        A criterion of `separability`.
    search : {"effective", "ineffective", "natural", "floating", "exhaustive"}, default "effective"
        "effective" repeatedly adds the band that increases separation most, "ineffective" the band that
        increases it least, and "natural" the next by index. "floating" and "exhaustive" search for the best
        subset of `count` bands, and return it in effective order.
    count : int, optional
        Number of bands to return. All independent bands by default; required by "floating" and "exhaustive".
    summary : {"expected", "minimum"}, default "expected"
        The summary over class pairs, as in `separability`.
    exponent : float, default 0.5
        The λ of "chernoff", between 0 and 1.

    Returns
    -------
    BandOrder
        The bands, and the cumulative value of the criterion.
    """
    validate_choice("search", search, get_args(Search))
    validate_option("exponent", exponent, not isinstance(exponent, str), "one exponent between 0 and 1")
    measure = SeparabilityMeasure(criterion, summary, exponent)
    max_count = len(select_nonsingular_bands(stats)[0])
    if count is None and search in ("floating", "exhaustive"):
        raise RsfeatureError(f"`--search {search}` needs a subset size. Give --count, the number of bands.")
    count = max_count if count is None else count
    is_valid = isinstance(count, int | np.integer) and 1 <= count <= max_count
    validate_option("count", count, is_valid, f"an integer from 1 to {max_count}, the usable band count")
    # The floating search overshoots `count` by two bands, since backward steps can find a better subset.
    empty = create_empty_subset(stats, measure, min(count + 2 * (search == "floating"), max_count))
    candidates = None
    if search == "floating" and count < max_count:
        candidates = _run_floating_search(empty, count)
    if search == "exhaustive" and count < max_count:
        _validate_exhaustive_cost(empty, count)
        candidates = _run_exhaustive_search(empty, count)[1]
    subsets = _run_forward_selection(empty, count, search, candidates)
    merits = {subset.bands[-1]: subset.merit for subset in subsets}
    return BandOrder(list(merits), measure.to_score(np.array(list(merits.values()))).tolist())
