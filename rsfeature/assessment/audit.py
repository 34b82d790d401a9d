"""The labels that are probably wrong, as text, JSON or a table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy import pandas as pd

from rsfeature.assessment.label_scores import MIN_SCORE, score_labels
from rsfeature.extraction.morton import decode_morton
from rsfeature.formatting import format_names, format_table
from rsfeature.io.labels.collection import Labels
from rsfeature.legend import MapClass
from rsfeature.training.data import TrainingSet

MAX_PRINTED_COUNT = 20
COLUMNS = "feature", "class", "suggested_class", "score", "class_id", "suggested_class_id", "pixels"


@dataclass(frozen=True)
class Suspect:
    """A feature, a patch of a label raster or a table row that resembles another class more than its own."""

    feature: str  # as in the table of `sample`
    labelled_class: MapClass
    suggested_class: MapClass
    score: float  # the natural logarithm of how many times better `suggested_class` fits
    pixels: int
    group_id: int = field(repr=False)  # as in `LabelGroups`
    location: tuple[str, int, int] | None = None  # the scene name, row and column of one pixel

    def to_dict(self) -> dict[str, Any]:
        classes = self.labelled_class, self.suggested_class
        values = self.feature, *(item.name for item in classes), self.score, *(item.id for item in classes)
        return dict(zip(COLUMNS, (*values, self.pixels), strict=True))


@dataclass(frozen=True, repr=False)
class Audit:
    """The labels that are probably wrong.

    Parameters
    ----------
    suspects : tuple of Suspect
        Most suspect first. Each has a `feature`, `labelled_class`, `suggested_class`, `score` and `pixels`.
    label_count : int
        The number of features, patches and rows that have a valid pixel.
    notes : tuple of str
        Which labels could not be checked.
    """

    suspects: tuple[Suspect, ...]
    label_count: int
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Convert the audit to built-in types.

        Returns
        -------
        dict
            The object that `rsfeature audit --json` prints.
        """
        suspects = [suspect.to_dict() for suspect in self.suspects]
        return {"suspects": suspects, "label_count": self.label_count, "notes": list(self.notes)}

    def to_frame(self) -> pd.DataFrame:
        """Convert the suspects to a table.

        Returns
        -------
        pandas.DataFrame
            A row for each suspect, with the keys of `to_dict` as columns.
        """
        types = dict(zip(COLUMNS, (str, str, str, float, int, int, int), strict=True))
        return pd.DataFrame(self.to_dict()["suspects"], columns=COLUMNS).astype(types)

    def __repr__(self) -> str:
        if not self.suspects:
            return f"None of {self.label_count:,} labels resembles another class more than its own."
        rows = [
            (
                item.feature,
                item.labelled_class.name,
                item.suggested_class.name,
                f"{item.score:.1f}",
                f"{item.pixels:,}",
            )
            for item in self.suspects[:MAX_PRINTED_COUNT]
        ]
        omitted_count = len(self.suspects) - len(rows)
        return (
            f"Suspects: {len(self.suspects):,} of {self.label_count:,} labels. A score above 3 is strong.\n"
            + format_table([("Feature", "Labelled as", "Resembles", "Score", "Pixels"), *rows])
            + (f"\nand {omitted_count:,} more." if omitted_count else "")
        )


def audit_training_set(data: TrainingSet, labels: Labels) -> Audit:
    """Find the suspects among the groups of `data`, which was extracted from `labels`."""
    groups = data.groups
    assert groups is not None
    classes = {map_class.id: map_class for map_class in data.classes}
    scores, suggested_ids = score_labels(groups)
    indices = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= MIN_SCORE)]
    names = labels.list_feature_names()
    if not groups.scene_names and all("feature" in table.fields for table in labels.tables):
        names = [str(name) for table in labels.tables for name in table.fields["feature"]]
    positions = np.column_stack(decode_morton(groups.pixel_codes[indices])).tolist()
    suspects = tuple(
        Suspect(
            names[group_id] if (group_id := int(groups.ids[index])) >= 0 else f"patch {-group_id}",
            classes[groups.class_ids[index]],
            classes[suggested_ids[index]],
            round(float(scores[index]), 2),
            int(groups.pixel_counts[index]),
            group_id,
            (groups.scene_names[scene_index], row, column) if groups.scene_names else None,
        )
        for index, (scene_index, row, column) in zip(indices, positions, strict=True)
    )
    class_ids, counts = np.unique(groups.class_ids, return_counts=True)
    single_names = format_names([classes[class_id].name for class_id in class_ids[counts == 1]])
    notes = (f"A class with a single label cannot be checked: {single_names}.",) if single_names else ()
    return Audit(suspects, len(groups.ids), notes)
