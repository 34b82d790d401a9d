"""Sort the acquisitions of stacked scenes into series, and put the scenes on a calendar."""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Literal, NamedTuple

import numpy as np

from rsfeature.bands import Band, format_bands, match_bands
from rsfeature.calendars import Calendar, build_calendar, compute_bin_weights, format_period, to_days
from rsfeature.errors import RsfeatureError, format_option
from rsfeature.features.temporal import ResampledScene, Series
from rsfeature.formatting import format_names
from rsfeature.limits import MAX_BANDS
from rsfeature.raster.masks import Mask
from rsfeature.raster.scene import Scene
from rsfeature.raster.source import SourceBand

type Layout = tuple[Band, ...]  # the bands of one acquisition, without a date


class Acquisition(NamedTuple):
    date: date
    name: str
    layout: Layout
    band_indices: tuple[int, ...]  # in its scene


def list_acquisitions(scene: Scene) -> list[Acquisition]:
    """List the acquisitions of a stack by date. The list is empty unless every one has a date."""
    acquisitions, bands = [], scene.source_bands
    for _, group in itertools.groupby(range(len(bands)), lambda index: bands[index].band.date):
        first = bands[(indices := tuple(group))[0]]
        if first.acquisition_date is None:
            return []
        layout = tuple(replace(bands[index].band, date=None) for index in indices)
        name = first.source.name.rpartition("/")[2]
        acquisitions.append(
            Acquisition(first.acquisition_date, f"{name} ({first.acquisition_date})", layout, indices)
        )
    return sorted(acquisitions, key=lambda acquisition: acquisition.date)


@functools.lru_cache(maxsize=256)
def _match_layout(reference: Layout, layout: Layout) -> dict[int, int]:
    """Map each band of `reference` that `layout` has to its index there."""
    with contextlib.suppress(RsfeatureError):
        return dict(enumerate(match_bands(reference, range(len(reference)), layout, "")))
    matches = {}
    for index in range(len(reference)):
        with contextlib.suppress(RsfeatureError):
            (matches[index],) = match_bands(reference, [index], layout, "")
    return matches


def _find_series_index(references: Sequence[Layout], layout: Layout) -> int | None:
    """Return which of `references` has the most bands in common with `layout`, if any has one."""
    counts = [len(_match_layout(reference, layout)) for reference in references]
    if any(counts):
        return int(np.argmax(counts))
    # Without names, a similar number of bands is an acquisition that lacks some, and not another sensor.
    is_unnamed = not any(band.name or band.wavelength for band in layout)
    similar = (index for index, bands in enumerate(references) if 0.5 < len(layout) / len(bands) < 2)
    return next(similar, None) if is_unnamed else None


def _group_by_series(
    scene_name: str, acquisitions: Sequence[Acquisition], references: Sequence[Layout]
) -> list[list[Acquisition]]:
    indices = [_find_series_index(references, acquisition.layout) for acquisition in acquisitions]
    if unknown := [item.name for item, index in zip(acquisitions, indices, strict=True) if index is None]:
        raise RsfeatureError(
            f"{format_names(unknown, 3)} of {scene_name} has none of the model's bands. Remove it."
        )
    groups: list[list[Acquisition]] = [[] for _ in references]
    for acquisition, index in zip(acquisitions, indices, strict=True):
        groups[index or 0].append(acquisition)
    for reference, group in zip(references, groups, strict=True):
        if not group:
            names = format_bands(reference, range(len(reference)), 4)
            raise RsfeatureError(f"{scene_name} has no acquisition with {names}. Add that series.")
    return groups


def apply_training_calendar(
    scenes: Sequence[Scene], interval: int | Literal["auto", "none"]
) -> tuple[list[Scene], Calendar | None]:
    """Choose one calendar for `scenes` and resample them to it, if they are stacks with known dates."""
    acquisitions = [list_acquisitions(scene) for scene in scenes]
    if not any(acquisitions):
        if isinstance(interval, int):
            raise RsfeatureError(
                f"{format_option('interval', interval)} needs a time series, but {scenes[0].name} has no "
                "dates. "
                "Pass --stack, with a date in each file name or in the date column of --scenes."
            )
        return list(scenes), None
    if undated := [scene.name for scene, items in zip(scenes, acquisitions, strict=True) if not items]:
        raise RsfeatureError(
            f"{format_names(undated, 3)} is a single acquisition or lacks a date, unlike the other stacks. "
            "Give each tile several dated acquisitions."
        )
    references, selected = _select_references(scenes, acquisitions)
    groups = [
        _group_by_series(scene.name, items, references)
        for scene, items in zip(scenes, acquisitions, strict=True)
    ]
    calendar = build_calendar(
        [[[item.date for item in series] for series in group] for group in groups], interval
    )
    if not calendar.fills_gaps:
        return list(scenes), calendar
    layouts = [references[series] for series in calendar.series]
    bands = [replace(band, date=step) for step, layout in enumerate(layouts, 1) for band in layout]
    if len(bands) > MAX_BANDS:
        raise RsfeatureError(
            f"The calendar has {len(layouts)} dates, which make {len(bands):,} bands; the limit is "
            f"{MAX_BANDS:,}. "
            "Raise --interval, or shorten the period with --datetime."
        )
    if not calendar.is_regular and scenes[0].bands == tuple(bands):
        used = scenes[0].selected_bands  # the numbers of --bands run across these very dates
    else:
        flags = (
            index in selected[series]
            for series in calendar.series
            for index in range(len(references[series]))
        )
        used = tuple(itertools.compress(itertools.count(), flags))
    return [
        _resample_scene(scene, group, calendar, bands, used)
        for scene, group in zip(scenes, groups, strict=True)
    ], calendar


def _select_references(
    scenes: Sequence[Scene], acquisitions: Sequence[Sequence[Acquisition]]
) -> tuple[list[Layout], list[set[int]]]:
    """Return the bands of each series, and the indices of those to train on, in any order of the files.

    A band counts as selected if it is in some acquisition, unless another sensor of its series lacks it.
    """
    layouts = dict.fromkeys(item.layout for items in acquisitions for item in items)
    references: list[Layout] = []
    for layout in sorted(layouts, key=lambda layout: (not layout[0].wavelength, -len(layout), repr(layout))):
        if _find_series_index(references, layout) is None:
            references.append(layout)
    selected: list[set[int]] = [set() for _ in references]
    absent: list[set[int]] = [set() for _ in references]
    for scene, items in zip(scenes, acquisitions, strict=True):
        selected_bands = set(scene.selected_bands)
        for item in items:
            series = _find_series_index(references, item.layout) or 0
            reference = references[series]
            matches = _match_layout(reference, item.layout)
            selected[series] |= {
                key for key, index in matches.items() if item.band_indices[index] in selected_bands
            }
            if reference[0].sensor and item.layout[0].sensor not in (None, reference[0].sensor):
                absent[series] |= set(range(len(reference))) - matches.keys()
    return references, [indices - lacking for indices, lacking in zip(selected, absent, strict=True)]


def apply_calendar(scene: Scene, calendar: Calendar, bands: Sequence[Band], used: Collection[int]) -> Scene:
    """Resample `scene` to the `calendar` of a model that has `bands` and reads the `used` ones."""
    dated_bands = [band for band in bands if band.date]
    layouts = [
        tuple(replace(band, date=None) for band in group)
        for _, group in itertools.groupby(dated_bands, lambda band: band.date)
    ]
    acquisitions = list_acquisitions(scene) or _assume_calendar_dates(scene, calendar, layouts)
    references = [layouts[indices[0]] for indices in calendar.list_date_indices()]
    if calendar.fills_gaps:
        groups = _group_by_series(scene.name, acquisitions, references)
        return _resample_scene(scene, groups, calendar, dated_bands, used)
    merged = Calendar(tuple(sorted(set(calendar.dates))), (0,) * len(set(calendar.dates)))
    merged.align_dates([[item.date for item in acquisitions]], scene.name)
    return scene


def _assume_calendar_dates(scene: Scene, calendar: Calendar, layouts: Sequence[Layout]) -> list[Acquisition]:
    """Treat a scene with no dates, such as an ndarray, as the training acquisitions if its bands fit."""
    ends = list(itertools.accumulate(map(len, layouts), initial=0))
    if not calendar.fills_gaps:
        return [Acquisition(step, scene.name, (), ()) for step in calendar.dates]
    if calendar.is_regular or len(scene.bands) != ends[-1]:
        raise RsfeatureError(
            f"The model needs a time series like that of {format_period(calendar.dates)}, but {scene.name} "
            "is a "
            "single acquisition or has no dates. Pass --stack, with a date in each file name or a time "
            "coordinate."
        )
    return [
        Acquisition(
            step,
            scene.name,
            tuple(replace(band, date=None) for band in scene.bands[start:stop]),
            tuple(range(start, stop)),
        )
        for step, (start, stop) in zip(calendar.dates, itertools.pairwise(ends), strict=True)
    ]


def _resample_scene(
    scene: Scene,
    groups: Sequence[Sequence[Acquisition]],
    calendar: Calendar,
    bands: Sequence[Band],
    used: Collection[int],
) -> ResampledScene:
    """Describe the `bands` that result from resampling the acquisitions of each series in `groups`."""
    all_days = calendar.align_dates([[item.date for item in group] for group in groups], scene.name)
    all_series, source_bands = [], list[SourceBand]()
    masks_by_date = defaultdict(list)
    for mask in scene.masks:
        masks_by_date[mask.source_band.band.date].append(mask)
    for group, days, steps in zip(groups, all_days, calendar.list_series_dates(), strict=True):
        start = len(source_bands)
        reference = tuple(replace(band, date=None) for band in bands if band.date == bands[start].date)
        stop = start + len(steps) * len(reference)
        required = {(index - start) % len(reference) for index in used if start <= index < stop}
        matches = [_match_layout(reference, item.layout) for item in group]
        if lacking := {
            item.name: required - match.keys()
            for item, match in zip(group, matches, strict=True)
            if required - match.keys()
        }:
            names = format_bands(reference, sorted(set.union(*lacking.values())), 4)
            raise RsfeatureError(
                f"{format_names(list(lacking), 3)} lacks {names}, which the time series needs. "
                "Complete or remove that date, or train without the band, with --exclude-bands."
            )
        weights = compute_bin_weights(to_days(steps), days, calendar.is_regular)
        kept = np.flatnonzero(weights.any(axis=0)).tolist()
        step_lags, lags = (
            (row - steps[0].toordinal()).astype(np.float32) for row in (to_days(steps), days[kept])
        )
        scenes = [_extract_acquisition(scene, group[index], masks_by_date) for index in kept]
        weights, matches = weights[:, kept].astype(np.float32), [matches[index] for index in kept]
        all_series.append(Series(start, reference, step_lags, lags, weights, scenes, matches))
        template = scene.source_bands[group[0].band_indices[0]]
        source_bands += [template.describe_derived(index, bands[index]) for index in range(start, stop)]
    return ResampledScene.from_base(
        scene,
        source_bands=tuple(source_bands),
        selected_bands=tuple(sorted(index for index in used if index < len(source_bands))),
        series=tuple(all_series),
    )


def _extract_acquisition(
    scene: Scene, acquisition: Acquisition, masks_by_date: Mapping[int | None, list[Mask]]
) -> Scene:
    """Return one acquisition of `scene` as a scene, with its own masks and those of all dates."""
    bands = tuple(scene.source_bands[index] for index in acquisition.band_indices)
    masks = tuple(
        mask for key in dict.fromkeys([None, bands[0].band.date]) for mask in masks_by_date.get(key, ())
    )
    return replace(
        scene,
        source_bands=bands,
        masks=masks,
        selected_bands=(),
        date=acquisition.date,
        skips_masked_blocks=True,
    )
