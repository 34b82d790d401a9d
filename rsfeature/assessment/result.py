"""The result of comparing a map with reference data, as text, JSON or a table."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from rsfeature.classification.accuracy import Accuracy, Strata, StratifiedEstimates
from rsfeature.formatting import format_table
from rsfeature.legend import MapClass


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """A confusion matrix, and the accuracy metrics that follow from it. An undefined metric is NaN.

    Parameters
    ----------
    classes : tuple of MapClass
        The classes of the map and of the reference, by ascending id. `pixels` counts reference pixels.
    confusion : numpy.ndarray
        The (class, class) pixel counts. Rows are the map, and columns the reference.
    on_nodata, on_rejected : int
        The numbers of reference pixels on nodata and on rejected pixels, which `confusion` excludes.
    mapped_areas : numpy.ndarray, optional
        The (class,) mapped areas, for a probability sample only.
    area_unit : str, optional
        The unit of `mapped_areas`: "ha" or "pixels".
    notes : tuple of str
        How the reference was read and matched, and what was excluded.
    strata : Strata, optional
        The `counts` and `areas` by original class of the map, for a probability sample with merged or
        excluded classes.
    """

    classes: tuple[MapClass, ...]
    confusion: np.ndarray
    on_nodata: int = 0
    on_rejected: int = 0
    mapped_areas: np.ndarray | None = None
    area_unit: str | None = None
    notes: tuple[str, ...] = ()
    strata: Strata | None = None

    @cached_property
    def estimates(self) -> StratifiedEstimates | None:
        """The estimated areas and 95% confidence intervals, for a probability sample."""
        if self.strata:
            return StratifiedEstimates.from_strata(self.strata)
        areas = self.mapped_areas
        return None if areas is None else StratifiedEstimates.from_confusion(self.confusion, areas)

    @property
    def accuracy(self) -> Accuracy:
        """The accuracy on the reference pixels or, for a probability sample, of the whole map."""
        return self.estimates.accuracy if self.estimates else Accuracy.from_confusion(self.confusion)

    @property
    def overall_accuracy(self) -> float:
        """The fraction that is classified correctly: `accuracy.overall`."""
        return self.accuracy.overall

    def to_dict(self) -> dict[str, Any]:
        """Convert the assessment to built-in types.

        Returns
        -------
        dict
            The object that `rsfeature assess --json` prints.
        """
        accuracy, columns = self.accuracy, self._build_columns()
        payload = {
            "overall_accuracy": accuracy.overall,
            "mean_class_accuracy": accuracy.mean_class,
            "kappa": accuracy.kappa,
            "pixels": int(self.confusion.sum()),
            "on_nodata": int(self.on_nodata),
            "on_rejected": int(self.on_rejected),
            "confusion": self.confusion.tolist(),
            "classes": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
            "notes": list(self.notes),
        }
        if self.estimates:
            payload |= {"overall_margin": self.estimates.overall_margin, "area_unit": self.area_unit}
        return payload

    def to_frame(self) -> pd.DataFrame:
        """Convert the assessment to a table.

        Returns
        -------
        pandas.DataFrame
            A row for each mapped class, with its metrics and confusion counts, and a last row of totals.
        """
        counts = {f"reference_{item.id}": self.confusion[:, index] for index, item in enumerate(self.classes)}
        rows = pd.DataFrame(self._build_columns() | counts)
        totals = {"name": "(all)", "overall_accuracy": self.accuracy.overall, "kappa": self.accuracy.kappa}
        totals |= {"overall_margin": self.estimates.overall_margin} if self.estimates else {}
        totals |= {name: rows[name].sum() for name in ("pixels", *counts)}
        return pd.concat([rows, pd.DataFrame([totals])], ignore_index=True).astype({"id": "Int64"})

    def _build_columns(self) -> dict[str, list[Any]]:
        accuracy = self.accuracy
        metrics = {"users_accuracy": accuracy.users, "producers_accuracy": accuracy.producers}
        metrics["f1"] = accuracy.f1
        if self.estimates:
            metrics |= {
                "users_margin": self.estimates.users_margin,
                "producers_margin": self.estimates.producers_margin,
                "mapped_area": np.asarray(self.mapped_areas),
                "area": self.estimates.areas,
                "area_margin": self.estimates.areas_margin,
            }
        columns = {name: [getattr(item, name) for item in self.classes] for name in ("id", "name", "pixels")}
        return columns | {name: values.tolist() for name, values in metrics.items()}

    def __repr__(self) -> str:
        payload = self.to_dict()
        metrics: list[tuple[str, ...]] = [("Id", "Class", "Reference", "User's", "Producer's", "F1")]
        counts = [("Id", "Mapped as", *(str(map_class.id) for map_class in self.classes))]
        area_spec = ",.0f" if sum(row.get("mapped_area", 0) for row in payload["classes"]) >= 1000 else ",.2f"
        for row, row_counts in zip(payload["classes"], self.confusion, strict=True):
            cells = [f"{row['pixels']:,}"]
            for key in "users", "producers":
                cells += [_format_metric(row[f"{key}_accuracy"], row.get(f"{key}_margin"))]
            cells += [_format_metric(row["f1"], spec=".3f")]
            if self.estimates:
                cells += [_format_metric(row["mapped_area"], spec=area_spec)]
                cells += [_format_metric(row["area"], row["area_margin"], area_spec)]
            metrics.append((str(row["id"]), row["name"], *cells))
            counts.append((str(row["id"]), row["name"], *map(str, row_counts)))
        overall = _format_metric(payload["overall_accuracy"], payload.get("overall_margin"))
        mean, kappa = _format_metric(self.accuracy.mean_class), _format_metric(payload["kappa"], spec=".3f")
        summary = f"Overall accuracy {overall}, mean of the classes {mean}, kappa {kappa}"
        lines = [f"{summary}, on {payload['pixels']:,} reference pixels."]
        if self.on_nodata or self.on_rejected:
            lines += [f"Not counted: {self.on_nodata:,} on nodata, {self.on_rejected:,} on rejected pixels."]
        if self.estimates:
            lines += ["Figures are estimates for the whole classified area, with 95% intervals."]
            metrics[0] += f"Mapped {self.area_unit}", f"Estimated {self.area_unit}"
        lines += [
            "",
            format_table(metrics),
            "",
            "Confusion (columns are the reference):",
            format_table(counts),
        ]
        return "\n".join(lines)


def _format_metric(value: float, margin: float | None = None, spec: str = ".1%") -> str:
    if math.isnan(value):
        return "-"
    return f"{value:{spec}}" + ("" if margin is None else f" ± {_format_metric(margin, spec=spec)}")
