"""Assembly of a `TrainingSet` from scenes and labels, with notes on what was excluded."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from rsfeature.bands import Band, format_band, format_bands, select_bands
from rsfeature.calendars import Calendar
from rsfeature.errors import RsfeatureError
from rsfeature.extraction.accumulators import ExtractionResult, LabelPixelCounts
from rsfeature.extraction.group_samples import join_group_samples
from rsfeature.extraction.plan import ExtractionPlan
from rsfeature.extraction.scene_checks import validate_consistent_units
from rsfeature.extraction.size_limits import validate_model_size
from rsfeature.extraction.tabular import extract_table_rows
from rsfeature.formatting import format_names
from rsfeature.io.labels.collection import Labels
from rsfeature.io.labels.loading import add_scene_labels
from rsfeature.legend import MapClass, validate_class_count
from rsfeature.options import Settings
from rsfeature.parallel.runner import Runner
from rsfeature.radiometry import Radiometry
from rsfeature.raster.scene import Scene
from rsfeature.training.data import Samples, TrainingSet
lazy from rsfeature.features.series import apply_training_calendar
lazy from rsfeature.features.tables import open_table_series, read_table_scene


def extract_training_set(
    scenes: Sequence[Scene],
    labels: Labels,
    runner: Runner,
    settings: Settings,
    *,
    patches: bool,
    groups: bool = False,
) -> TrainingSet:
    """Read the labelled pixels of `scenes` or, if there are none, the rows of a table of spectra.

    Of `settings`, only --force, the model's size and, for a table, the scene options apply.
    `patches` adds context patches, and `groups` a sample of each label for the audit.
    """
    labels = collect_labels(scenes, labels)
    if scenes:
        plan = ExtractionPlan.from_labels(scenes, labels, runner)
        return extract_from_plan(plan, labels, runner, settings, patches=patches, groups=groups)
    has_declared_units = bool(settings.scene.overrides.keys() & {"scale", "offset"})
    return replace(_extract_from_table(labels, settings, groups), has_declared_units=has_declared_units)


def _extract_from_table(labels: Labels, settings: Settings, groups: bool) -> TrainingSet:
    spectra, scene = open_table_series(
        labels.read_spectra().apply_scene_options(settings.scene), settings.scene
    )
    validate_class_count(class_count := len(np.unique(spectra.class_ids)), "The set of labels")
    if scene:
        (scene,), calendar = apply_training_calendar([scene], settings.feature.interval)
        validate_model_size(class_count, len(scene.selected_bands), settings.fit)
        extract = partial(extract_table_rows, read_table_scene(spectra, scene), groups=groups)
        result, used, notes = _extract_valid_bands(extract, scene.bands, scene.selected_bands, labels)
        return _add_calendar(_assemble_training_set(result, scene.bands, used, labels, notes), calendar)
    if isinstance(settings.feature.interval, int):
        raise RsfeatureError(
            "--interval needs a time series: a date in each band's column name, or a date column."
        )
    bands = spectra.bands
    selected = select_bands(bands, settings.scene.bands, settings.scene.exclude_bands, range(len(bands)))
    validate_model_size(class_count, len(selected), settings.fit)
    extract = partial(extract_table_rows, spectra, groups=groups)
    result, used, notes = _extract_valid_bands(extract, bands, selected, labels)
    note = f"The bands are the columns {format_names([spectra.headings[band] for band in used], 40)}."
    return _assemble_training_set(result, bands, used, labels, [note, *notes])


def collect_labels(scenes: Sequence[Scene], labels: Labels) -> Labels:
    """Add to `labels` those that a scene list assigns to `scenes`, and merge and exclude classes."""
    labels = add_scene_labels(labels, {scene.name: scene.labels for scene in scenes})
    if not labels.rasters and not labels.tables:
        raise RsfeatureError("No labels were given. Pass --labels, or fill the labels column of --scenes.")
    return labels.recode_classes()


def extract_from_plan(
    plan: ExtractionPlan,
    labels: Labels,
    runner: Runner,
    settings: Settings,
    *,
    patches: bool,
    groups: bool = False,
) -> TrainingSet:
    """Read the tiles of `plan` into a training set, as `extract_training_set` does."""
    plan = plan.apply_calendar(settings.feature.interval)
    bands, common_bands = plan.scenes[0].bands, plan.find_common_bands()
    validate_model_size(len(plan.cells), len(common_bands), settings.fit)
    feature_count = len(labels.feature_class_ids) if groups else None
    extract = partial(plan.extract_pixels, runner=runner, patches=patches, feature_count=feature_count)
    result, used, notes = _extract_valid_bands(extract, bands, common_bands, labels)
    has_pixels = [result.valid_counts_by_scene.get(index, 0) > 0 for index in range(len(plan.scenes))]
    if not settings.map.force:
        validate_consistent_units(list(compress(plan.match_scene_bands(bands, used), has_pixels)), runner)
    if flagged_bands := [band for band in plan.scenes[0].selected_bands if band not in common_bands]:
        notes.append(f"Dropped {format_bands(bands, flagged_bands)}: flagged as bad in some of the scenes.")
    if unused_scenes := [scene.name for index, scene in enumerate(plan.scenes) if not has_pixels[index]]:
        notes.append(f"No usable labelled pixel comes from {format_names(unused_scenes)}.")
    labelled_features = np.flatnonzero(labels.feature_class_ids >= 0)
    if len(unused_features := np.setdiff1d(labelled_features, list(result.feature_indices))):
        names = labels.list_feature_names()
        unused_names = format_names([names[index] for index in unused_features], 20)
        notes.append(f"{len(unused_features):,} of {len(names):,} features gave no pixel: {unused_names}.")
    if split_classes := labels.describe_classes(plan.fold_assignment.split_class_ids):
        notes.append(
            "Held-out accuracy is overestimated for each class that is mostly one connected patch: "
            f"{format_names([map_class.title for map_class in split_classes])}. Label more separate fields."
        )
    training_set = _assemble_training_set(result, bands, used, labels, [*plan.notes, *notes], plan.scenes)
    area = sum(scene.grid.height * scene.grid.width for scene in plan.scenes)
    training_set = _add_calendar(training_set, plan.calendar)
    return replace(training_set, labelled_fraction=sum(result.valid_counts_by_scene.values()) / area)


def _add_calendar(data: TrainingSet, calendar: Calendar | None) -> TrainingSet:
    notes = (calendar.describe(),) if calendar and calendar.fills_gaps else ()
    return replace(data, calendar=calendar, notes=(*notes, *data.notes))


def _extract_valid_bands(
    extract: Callable[..., ExtractionResult], bands: Sequence[Band], used: Sequence[int], labels: Labels
) -> tuple[ExtractionResult, Sequence[int], list[str]]:
    """Call `extract(used)`, and again without any band that is missing for an entire class.

    Return the result, the remaining band indices, and notes on the dropped bands.
    """
    result = extract(used)
    masks_by_class = {
        class_id: np.broadcast_to(counts.valid_counts, len(used)) > 0
        for class_id, counts in result.pixel_counts.items()
        if np.any(counts.valid_counts)
    }
    if all(mask.all() for mask in masks_by_class.values()):
        return result, used, []

    def format_mask(mask: np.ndarray) -> str:
        return format_bands(bands, list(compress(used, mask)))

    has_data = is_kept = np.any(list(masks_by_class.values()), axis=0)
    notes = [] if has_data.all() else [f"Dropped {format_mask(~has_data)}: nodata at every labelled pixel."]
    for map_class in labels.describe_classes(masks_by_class):
        if (is_missing := is_kept & ~masks_by_class[map_class.id]).any():
            is_kept = is_kept & ~is_missing
            if is_kept.sum() < has_data.sum() / 2:
                raise RsfeatureError(
                    f"Class {map_class.title} has no pixel with {format_mask(is_missing)}. "
                    "Label it elsewhere, remove it from the labels, or pass --exclude-bands."
                )
            notes.append(f"Dropped {format_mask(is_missing)}: missing over all of class {map_class.title}.")
    kept_bands = list(compress(used, is_kept))
    return extract(kept_bands), kept_bands, notes


def _assemble_training_set(
    result: ExtractionResult,
    bands: Sequence[Band],
    used: Sequence[int],
    labels: Labels,
    notes: Sequence[str],
    scenes: Sequence[Scene] = (),
) -> TrainingSet:
    """Index the classes that have a valid pixel, and add notes on the excluded pixels of all classes."""
    if not result.samples:
        raise RsfeatureError(
            "Every labelled pixel is nodata or masked. Check the labels, --nodata and --mask."
        )
    valid_counts: Counter[int] = Counter()
    for (_, class_id), moments in result.moments.items():
        valid_counts[class_id] += moments.count
    all_ids = {*result.pixel_counts, *np.unique(labels.feature_class_ids).tolist()} - {-1}
    classes, all_notes = [], (*labels.notes, *notes)
    for map_class in labels.describe_classes(all_ids):
        map_class = replace(map_class, pixels=valid_counts[map_class.id])
        counts = result.pixel_counts.get(map_class.id, LabelPixelCounts())
        if note := _describe_exclusions(map_class, counts, bands, used):
            all_notes += (note,)
        if map_class.pixels:
            classes.append(map_class)

    ids = [map_class.id for map_class in classes]
    parts = [result.samples[class_id] for class_id in ids]
    samples = Samples(
        np.concatenate([part.values[np.argsort(part.sample_keys)] for part in parts]),
        np.repeat(np.arange(len(ids)), [len(part.sample_keys) for part in parts]),
        np.concatenate([part.folds[np.argsort(part.sample_keys)] for part in parts]).astype(np.int64),
    )
    patches = tuple(
        replace(patch, classes=np.where(patch.classes < 0, -1, np.searchsorted(ids, patch.classes)))
        for patch in result.patches
        if patch.classes.max() >= 0
    )
    indexed = {(fold, ids.index(class_id)): moments for (fold, class_id), moments in result.moments.items()}
    fold_moments, radiometry = dict(sorted(indexed.items())), Radiometry.from_samples(samples.values)
    scene_names = tuple(scene.name for scene in scenes)
    groups = join_group_samples(result.group_samples, scene_names) if result.group_samples else None
    return TrainingSet(
        tuple(bands),
        tuple(used),
        tuple(classes),
        fold_moments,
        samples,
        patches,
        radiometry,
        all_notes,
        groups=groups,
    )


def _describe_exclusions(
    map_class: MapClass, counts: LabelPixelCounts, bands: Sequence[Band], used: Sequence[int]
) -> str | None:
    """Return a note on the excluded pixels of `map_class` by cause, or None if it is complete."""
    used_count, invalid_count = map_class.pixels, counts.read_count - map_class.pixels
    invalid_cause, valid_counts = "nodata or masked", np.atleast_1d(counts.valid_counts)
    if np.ptp(valid_counts) > invalid_count / 2:
        invalid_cause += f", mostly in {format_band(bands, used[int(valid_counts.argmin())])}"
    counts_by_cause = {
        invalid_cause: invalid_count,
        "also labelled as another class": counts.conflict_count,
        "repeated in overlapping tiles": counts.duplicate_count,
    }
    causes = "; ".join(f"{count:,} {cause}" for cause, count in counts_by_cause.items() if count)
    if not used_count:
        return f"Class {map_class.title} is left out: it has no usable pixel ({causes or 'none on a scene'})."
    return f"Class {map_class.title}: used {used_count:,} pixels and left out {causes}." if causes else None
