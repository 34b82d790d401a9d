"""Render the report as a self-contained HTML page, with no scripts or external resources."""

import base64
import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import jinja2
import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave

from rsfeature.classification.accuracy import Accuracy
from rsfeature.legend import MapClass
from rsfeature.model.fitted import FittedModel
from rsfeature.report import diagnostics, figures
from rsfeature.report.figures.compression import MAX_ROW_COUNT
from rsfeature.report.figures.series import plot_clear_counts, plot_clear_shares
from rsfeature.report.figures.style import MAX_CLASS_COUNT, STYLE
from rsfeature.report.label_map import LabelReview
from rsfeature.report.preview import Preview
from rsfeature.storage.urls import redact_credentials

PAGE_SIGNATURE = b'<!doctype html>\n<html lang="en" data-generator="rsfeature">'
# Text is not converted to paths, so the browser's fonts render every script. The salt makes ids reproducible.
SVG_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rsfeature",
    "svg.image_inline": True,
    "savefig.bbox": None,
    "savefig.dpi": 100,
}


@dataclass(frozen=True)
class ClassAreaSummary:
    """The mapped area of each class, summed over the scenes."""

    scene_count: int
    classes: Sequence[MapClass]
    amounts: Sequence[float]
    unit: str


def render_report(
    model: FittedModel,
    command: str,
    previews: Sequence[Preview],
    areas: ClassAreaSummary | None,
    failed_scenes: Sequence[str],
    review: LabelReview | None = None,
) -> str:
    """Render the HTML report of `model`, with the `previews` and `areas` of any scenes that it classified."""
    accuracy = Accuracy.from_confusion(model.validation.confusion) if model.validation else None
    unvalidated_indices = np.flatnonzero(np.isnan(accuracy.producers)).tolist() if accuracy else []
    with mpl.rc_context(STYLE | SVG_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure_urls = {name: _encode_figure(figure) for name, figure in _draw_figures(model, areas, previews)}
    page = _load_template().render(
        model=model,
        k=diagnostics.count_compared_bands(model),
        command=command,
        previews=previews,
        areas=areas,
        failed_scenes=failed_scenes,
        figure_urls=figure_urls,
        review=review,
        accuracy=accuracy,
        weak_classes=diagnostics.find_weak_classes(model),
        pairs=diagnostics.find_worst_pairs(model, 11),
        unvalidated_classes=[model.classes[index] for index in unvalidated_indices],
        versions=[f"{name} {version(name)}" for name in ("rsfeature", "numpy", "numba", "rasterio")],
        min_accuracy=diagnostics.MIN_PRODUCERS_ACCURACY,
        max_class_count=MAX_CLASS_COUNT,
        max_row_count=MAX_ROW_COUNT,
    )
    return page.lstrip()


def _draw_figures(
    model: FittedModel, areas: ClassAreaSummary | None, previews: Sequence[Preview]
) -> Iterator[tuple[str, Figure]]:
    is_series = model.calendar and model.calendar.fills_gaps and len(model.calendar.dates) > 3
    if is_series:
        yield "profiles", figures.profiles(model, legend=False)
    else:
        yield "spectra", figures.spectra(model, legend=False)
        yield "relative_spectra", figures.spectra(model, relative=True, legend=False)
    for preview in previews[:1]:
        if preview.clear_shares and preview.clear_counts is not None:
            yield "clear_shares", plot_clear_shares(preview.clear_shares)
            yield "clear_counts", plot_clear_counts(preview.clear_counts)
    yield "separability", figures.separability(model)
    if model.options.method != "lda-per-class":  # that method has no single matrix
        yield "bound_by_k", figures.bound_by_k(model)
        yield (
            ("weights_by_date", figures.weights_by_date(model))
            if is_series
            else ("weights", figures.weights(model))
        )
    if model.validation and len(model.validation.candidates) > 1:
        yield "error_by_k", figures.error_by_k(model)
    if len(model.history) > 1:
        yield "descent", figures.descent(model)
    yield "regions", figures.regions(model, legend=False)
    if model.validation:
        yield "confusion", figures.confusion(model.classes, model.validation.confusion)
    if areas:
        yield "areas", figures.areas(areas.classes, areas.amounts, areas.unit)


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rsfeature.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_color": mpl.colors.to_hex,
        "format_count": "{:,}".format,
        "format_percent": lambda value, digits=0: "–" if math.isnan(value) else f"{value:.{digits}%}",
        "encode_image": _encode_image,
        "redact_credentials": redact_credentials,
    }
    return environment.get_template("page.html")


def _encode_figure(figure: Figure) -> str:
    """Encode `figure` as an SVG data URL."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = re.sub(rb'<path [^>]*?\bd="[^"]*"', _truncate_coordinates, buffer.getvalue())
    return _build_data_url("image/svg+xml", svg)


def _truncate_coordinates(path: re.Match[bytes]) -> bytes:
    """Keep one decimal digit: 0.1 pt is below any screen's resolution, and this halves the size of a path."""
    return re.sub(rb"(\.\d)\d+", rb"\1", path[0])


def _encode_image(pixels: np.ndarray, lossless: bool = True) -> str:
    """Encode (y, x, 4) `pixels` as a WebP data URL."""
    lossless |= max(pixels.shape) < 256  # the page enlarges a small image, and with it any artefacts
    options: dict[str, Any] = {"lossless": lossless, "quality": 30 if lossless else 85, "method": 2}
    buffer = io.BytesIO()
    imsave(buffer, np.ascontiguousarray(pixels), format="webp", origin="upper", pil_kwargs=options)
    return _build_data_url("image/webp", buffer.getvalue())


def _build_data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
