"""Figures of results: the class map, the confusion matrix and the class areas."""

from collections.abc import Sequence
from typing import Unpack

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from rsfeature.errors import RsfeatureError
from rsfeature.io.discovery.inputs import open_single_scene
from rsfeature.io.sources.gdal_source import open_raster
from rsfeature.keywords import SceneKeywords
from rsfeature.legend import MapClass
from rsfeature.options import Location, SceneOptions
from rsfeature.report.figures import style
from rsfeature.report.preview import build_previews


def maps(
    classes: Sequence[MapClass], scene: Location, class_map: Location, **options: Unpack[SceneKeywords]
) -> Figure:
    """Draw a colour composite of a scene beside its class map.

    Parameters
    ----------
    classes : sequence of MapClass
        The ids, names and colours, such as `model.classes`.
    scene : path
        One scene, in any form that the command takes.
    class_map : path
        The class map of `scene`.
    **options
        The keywords of `rsfeature.open_scene`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    source = open_single_scene(scene, SceneOptions(**options))
    with open_raster(class_map) as raster:
        if raster.shape != source.grid.shape:
            raise RsfeatureError(
                f"class_map has shape {raster.shape}, but scene has shape {source.grid.shape}. "
                "Give the scene that the map was made from."
            )
    (preview,) = build_previews(classes, [(source, str(class_map))])
    with mpl.rc_context(style.STYLE):
        (row_count, column_count, _), width = preview.class_map.shape, style.FIGURE_WIDTH
        figure = Figure((2 * width, min(width * row_count / column_count, 2 * width)), layout="constrained")
        for axes, image in zip(figure.subplots(1, 2), (preview.composite, preview.class_map), strict=True):
            axes.imshow(image, interpolation="nearest")
            axes.set_axis_off()
        style.add_legend(figure, classes)
    return figure


def confusion(classes: Sequence[MapClass], counts: ArrayLike) -> Figure:
    """Draw a confusion matrix, in percent of each reference class.

    Parameters
    ----------
    classes : sequence of MapClass
        The classes of the rows and columns. Of more than 24, the most often confused are shown.
    counts : array-like
        The (mapped class, reference class) counts.

    Returns
    -------
    matplotlib.figure.Figure
    """
    counts = np.asarray(counts)
    rates = counts / np.maximum(counts.sum(axis=0), 1)
    errors = rates.sum(axis=0) + rates.sum(axis=1) - 2 * rates.diagonal()
    indices = np.sort(np.argsort(-errors, kind="stable")[: style.MAX_CLASS_COUNT])
    rates, classes = rates[np.ix_(indices, indices)], [classes[index] for index in indices]
    texts = np.where(rates > 0.005, np.char.mod("%.0f", 100 * rates), "")
    labels = {"xlabel": "Id of the true class", "ylabel": "Mapped as"}
    return style.draw_class_matrix(classes, np.sqrt(rates), texts, "Blues", **labels)


def areas(classes: Sequence[MapClass], amounts: ArrayLike, unit: str = "ha") -> Figure:
    """Draw a bar chart of the class areas, in descending order.

    Parameters
    ----------
    classes : sequence of MapClass
        The classes. All but the 24 largest are merged into one bar.
    amounts : array-like
        The area of each class.
    unit : str, default "ha"
        The unit of `amounts`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    rows = sorted(zip(np.asarray(amounts, float), classes, strict=True), key=lambda row: -row[0])
    if remainder := [size for size, _ in rows[style.MAX_CLASS_COUNT :]]:
        rows[style.MAX_CLASS_COUNT :] = [(sum(remainder), MapClass(0, f"{len(remainder)} others", "#9aa5b1"))]
    sizes, classes = np.array([size for size, _ in rows]), [map_class for _, map_class in rows]
    colors = [map_class.color for map_class in classes]
    with style.create_figure(min(0.5 + 0.3 * len(rows), 3.7)) as (figure, axes):
        outlines = [style.compute_outline_color(color) for color in colors]
        bars = axes.barh(range(len(rows)), sizes, 0.72, color=colors, edgecolor=outlines, lw=0.5)
        font_size, digits = min(9, 135 / len(rows)), 2 if sizes.max() < 100 and unit == "ha" else 0
        labels = [f"{size:,.{digits}f} {unit}  ({size / (sizes.sum() or 1):.1%})" for size in sizes]
        axes.bar_label(bars, labels, padding=4, size=font_size)
        names = [style.shorten_label(map_class.name) for map_class in classes]
        axes.set_yticks(range(len(rows)), names, size=font_size)
        axes.set(xticks=[], xlim=(0, 1.9 * sizes.max() or 1), ylim=(len(rows) - 0.5, -0.5))
        axes.tick_params(length=0)
        axes.spines["bottom"].set_visible(False)
    return figure
