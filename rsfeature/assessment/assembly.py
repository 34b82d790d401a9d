"""Assembly of an `Assessment` from the confusion counts: class matching, recoding, strata and notes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
lazy import shapely

from rsfeature.assessment.areas import ClassAreaTable
from rsfeature.assessment.class_matching import JointRecoding
from rsfeature.assessment.confusion import ConfusionCounts
from rsfeature.assessment.result import Assessment
from rsfeature.classification.accuracy import Strata
from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.io.labels.collection import Labels
from rsfeature.io.labels.recoding import ClassRecoding
from rsfeature.legend import MapClass


def build_assessment(
    counts: ConfusionCounts,
    legend: Sequence[MapClass],
    reference: Labels,
    joint_recoding: JointRecoding,
    area_table: ClassAreaTable | None = None,
) -> Assessment:
    """Match the classes, and convert `counts` to a dense matrix. `area_table` marks a probability sample."""
    if not counts.pair_counts:
        raise RsfeatureError("Every reference pixel is nodata, rejected or conflicting. Check the inputs.")
    mapped_ids, reference_ids = map(set, zip(*counts.pair_counts, strict=True))
    mapped_ids.update([map_class.id for map_class in legend], area_table.class_ids if area_table else ())
    original = replace(reference, recoding=ClassRecoding())
    matches, recoding, classes, matching_notes = joint_recoding.match_classes(
        original, reference_ids, legend, mapped_ids
    )

    # Count by original class of the map. The index -1 stands for the excluded classes.
    indices = {map_class.id: index for index, map_class in enumerate(classes)}
    indices |= {class_id: indices.get(target, -1) for class_id, target in recoding.targets.items()}
    rows = {class_id: row for row, class_id in enumerate(sorted(mapped_ids))}
    table = np.zeros((len(rows), len(classes) + 1), np.int64)
    for (mapped_id, reference_id), count in counts.pair_counts.items():
        table[rows[mapped_id], indices[matches[reference_id]]] += count
    row_classes = np.array([indices[class_id] for class_id in rows])
    is_kept, confusion = row_classes >= 0, np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, row_classes[is_kept], table[is_kept, :-1])
    if not confusion.any():
        raise RsfeatureError("--exclude-classes leaves no reference pixel. Exclude fewer classes.")
    classes = tuple(replace(item, pixels=int(confusion[:, indices[item.id]].sum())) for item in classes)

    notes = *reference.notes, *matching_notes, *_describe_exclusions(counts, reference)
    if count := int(table[~is_kept, :-1].sum()):
        notes += (
            f"Left out {count:,} reference pixels of other classes that are mapped as an excluded class.",
        )
    nodata_count, rejected_count = counts.excluded_counts["nodata"], counts.excluded_counts["rejected"]
    if not area_table:
        return Assessment(classes, confusion, nodata_count, rejected_count, notes=notes)
    if not reference.rasters and table.sum() > 2 * len(counts.feature_indices) and _has_extent(reference):
        raise RsfeatureError(
            "The pixels of a polygon are not independent, so they are not a probability sample. "
            "Draw one with `rsfeature points`, or remove --probability-sample."
        )
    areas = np.zeros(len(rows))
    areas[[rows[class_id] for class_id in area_table.class_ids]] = area_table.areas.sum(axis=0)
    is_undersampled = is_kept & (areas > 0) & (table.sum(axis=1) < 2)
    if names := format_names([classes[index].name for index in np.unique(row_classes[is_undersampled])]):
        notes += (f"Some estimates are undefined, since fewer than two points are mapped as {names}.",)
    strata = Strata(table[is_kept, :-1], areas[is_kept], row_classes[is_kept], table[is_kept, -1])
    class_areas = np.bincount(strata.class_indices, strata.areas, len(classes))
    return Assessment(
        classes,
        confusion,
        nodata_count,
        rejected_count,
        class_areas,
        area_table.unit,
        notes,
        strata if recoding else None,
    )


def _has_extent(reference: Labels) -> bool:
    """Return whether `reference` has a line or a polygon."""
    geometries = (table.geometry.geometries for table in reference.tables if table.geometry)
    return any(shapely.get_dimensions(array).max() > 0 for array in geometries)


def _describe_exclusions(counts: ConfusionCounts, reference: Labels) -> Iterator[str]:
    if count := counts.excluded_counts["overlap"]:
        yield f"Maps overlap on {count:,} reference pixels, which count once, in the first map by name."
    if count := counts.excluded_counts["conflicting"]:
        yield f"Left out {count:,} reference labels that disagree with another on the same pixel."
    if count := int((reference.feature_class_ids >= 0).sum()) - len(counts.feature_indices):
        yield f"Left out {count:,} features that lie off the maps or have no pixel of their own."
