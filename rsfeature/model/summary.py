"""Summarise a model as JSON and as text."""

from dataclasses import asdict
from typing import Any

from rsfeature.formatting import format_table
from rsfeature.model.fitted import FittedModel


def summarize_model(model: FittedModel) -> dict[str, Any]:
    """Return the main fields of `model` in JSON-serialisable types."""
    validation, required_bands = model.validation, model.required_bands
    return {
        "k": model.k,
        "matrix": model.matrix.tolist(),
        "offset": model.offset.tolist(),
        "bound": model.bound,
        "full_bound": model.full_bound,
        "classes": [asdict(map_class) for map_class in model.classes],
        "bands": [asdict(band) | {"used": index in required_bands} for index, band in enumerate(model.bands)],
        "options": asdict(model.options),
        "validation": validation and asdict(validation) | {"confusion": validation.confusion.tolist()},
        "notes": list(model.notes),
    }


def format_headline(model: FittedModel) -> list[str]:
    """Format the dimensions, the bound and the held-out accuracy of `model`, as one line each."""
    lines = [
        f"{len(model.classes)} classes; {len(model.required_bands)} of {len(model.bands)} bands reduced to "
        f"k = {model.k} (method {model.options.method}, rule {model.options.rule})",
        f"Bhattacharyya bound {model.bound:.4g}; with all bands {model.full_bound:.4g}",
    ]
    if validation := model.validation:
        lines.append(f"Held-out accuracy, mean over classes, {1 - validation.error:.1%}")
        if validation.context_error is not None:
            lines[-1] += f"; with context {1 - validation.context_error:.1%}"
    return lines


def build_class_table(model: FittedModel) -> list[tuple[str, ...]]:
    """Build a header and a row for each class."""
    rows = [(str(map_class.id), map_class.name, f"{map_class.pixels:,}") for map_class in model.classes]
    return [("id", "class", "pixels"), *rows]


def build_candidate_table(model: FittedModel) -> list[tuple[str, ...]]:
    """Build a header and a row for each cross-validated k, or no rows if there are fewer than two."""
    rows = []
    for candidate in model.validation.candidates if model.validation else ():
        marker = "selected: " if candidate.k == model.k else ""
        rows.append((f"{marker}{candidate.k}", f"{candidate.bound:.4g}", f"{candidate.error:.1%}"))
    return [("k", "bound", "held-out error"), *rows] if len(rows) > 1 else []


def format_model(model: FittedModel) -> str:
    """Format the headline and the tables of `model` for a terminal."""
    tables = map(format_table, (build_class_table(model), build_candidate_table(model)))
    return "\n\n".join(filter(None, ("\n".join(format_headline(model)), *tables)))
