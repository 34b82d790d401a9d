"""The shared figure style. Figures are narrow, so that their text is legible on a phone screen."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from rsfeature.legend import MapClass

TEXT_COLOR, LABEL_COLOR, BORDER_COLOR = "#1f2933", "#5f6b76", "#d5dbe0"
BLUE, ORANGE, GREY = "#0b62a4", "#d9730d", "#7b8794"
FIGURE_WIDTH = 4.9  # inches
MAX_CLASS_COUNT = 24  # in a figure with a row per class; above it, only the most relevant are shown

STYLE: dict[Any, Any] = {
    # A class name such as "$5 land" must not be parsed as mathtext.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.color": TEXT_COLOR,
    "axes.labelcolor": LABEL_COLOR,
    "axes.edgecolor": BORDER_COLOR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#edf0f2",
    "xtick.color": BORDER_COLOR,
    "ytick.color": BORDER_COLOR,
    "xtick.labelcolor": LABEL_COLOR,
    "ytick.labelcolor": LABEL_COLOR,
    "legend.frameon": False,
    "lines.markersize": 4,
}


@contextmanager
def create_figure(height: float = 3.1, **labels: str) -> Iterator[tuple[Figure, Axes]]:
    """Yield a figure `height` inches high and its axes with `labels`, while `STYLE` is active."""
    with mpl.rc_context(STYLE):
        figure = Figure((FIGURE_WIDTH, height), layout="constrained")
        yield figure, figure.add_subplot(**labels)


def shorten_label(name: str, max_length: int = 20) -> str:
    """Convert `name` to one line of at most `max_length` characters, all of which are valid in XML."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= max_length else f"{name[: max_length - 8]}…{name[-7:]}"


def compute_outline_color(color: str) -> str:
    """Darken `color` if a thin line of it would be invisible on white."""
    rgb = np.array(mpl.colors.to_rgb(color))
    return mpl.colors.to_hex(tuple(rgb * 0.75 / max(rgb @ [0.3, 0.59, 0.11], 0.75)))


def add_legend(figure: Figure, classes: Sequence[MapClass]) -> None:
    """Add a legend of `classes` below the axes, and enlarge `figure` so that the axes keep their size."""
    names = [shorten_label(map_class.name, 30) for map_class in classes]
    column_count = max(1, int(figure.get_figwidth() / (0.55 + 0.07 * max(map(len, names)))))
    figure.set_figheight(figure.get_figheight() + 0.19 * np.ceil(len(names) / column_count) + 0.1)
    colors = [map_class.color for map_class in classes]
    handles = [Patch(facecolor=color, edgecolor=compute_outline_color(color), lw=0.5) for color in colors]
    figure.legend(handles, names, loc="outside lower center", ncols=column_count, handlelength=1.2)


def _format_row_label(map_class: MapClass) -> str:
    """Format the name and id, or only the id if it is also the name."""
    return f"{shorten_label(map_class.name)}  {map_class.id}".removeprefix(f"{map_class.id}  ")


def draw_class_matrix(
    classes: Sequence[MapClass], levels: np.ndarray, texts: np.ndarray, colormap: str, **labels: str
) -> Figure:
    """Draw a (class, class) heatmap of `levels` from 0 to 1. Label columns by id, rows by name and id."""
    size = len(classes)
    with create_figure(min(1.6 + 0.3 * size, 3.7), **labels) as (figure, axes):
        axes.imshow(levels, colormap, vmin=0, vmax=1.1, aspect="auto", interpolation="none")
        font_size = min(9, 116 / size)
        for y, x in np.argwhere(texts != ""):
            color = "white" if levels[y, x] > 0.6 else TEXT_COLOR
            text = axes.text(x, y, texts[y, x], ha="center", va="center", size=font_size, color=color)
            text.set_in_layout(False)
        axes.set_xticks(range(size), [str(map_class.id) for map_class in classes])
        axes.set_yticks(range(size), [_format_row_label(map_class) for map_class in classes])
        axes.tick_params(length=0, labelsize=font_size)
        axes.spines[:].set_visible(False)
    return figure
