"""Figures of the compression: the selection of k, the descent and the projection matrix."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from rsfeature.errors import RsfeatureError
from rsfeature.model.fitted import FittedModel
from rsfeature.options import Method
from rsfeature.reduction.compression import compress
from rsfeature.report.diagnostics import count_compared_bands
from rsfeature.report.figures.classes import label_band_axis
from rsfeature.report.figures.style import BLUE, GREY, LABEL_COLOR, ORANGE, create_figure

BASELINE_STYLES = {"lda": ("LDA", "s--", ORANGE), "pca": ("PCA", "^:", GREY)}  # label, line format, colour
MIN_BOUND = 1e-30  # the bound of well-separated classes underflows to 0, which a log axis cannot show
MAX_ROW_COUNT = 20


def bound_by_k(model: FittedModel) -> Figure:
    """Plot the Bhattacharyya bound for each cross-validated k, with those of LDA and PCA.

    Parameters
    ----------
    model : Model
        A trained model.

    Returns
    -------
    matplotlib.figure.Figure
    """
    bounds = _get_curve(model, "bound") | {model.k: model.bound}
    default_ks = {*np.geomspace(1, model.k + 2, 10).round().astype(int), model.k}
    curves, band_count = {"This model": bounds}, len(model.used)
    max_ks: dict[Method, int] = {"lda": min(len(model.statistics.means) - 1, band_count), "pca": band_count}
    for method, max_k in max_ks.items():
        curves[method] = _get_curve(model, f"{method}_bound")
        for k in {k for k in (bounds if len(bounds) > 1 else default_ks) if k <= max_k} - set(curves[method]):
            curves[method][k] = compress(model.statistics, k, method=method).bound
    for curve in curves.values():
        curve |= {k: MIN_BOUND for k, bound in curve.items() if bound < MIN_BOUND}
    with create_figure(ylabel="Bound on the error") as (figure, axes):
        _plot_curves(axes, model.k, curves)
        low, high = axes.dataLim.intervaly
        if high > 8 * low:
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=8))
            axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:g}")
    return figure


def error_by_k(model: FittedModel) -> Figure:
    """Plot the held-out mean per-class error for each cross-validated k, with those of LDA and PCA.

    Parameters
    ----------
    model : Model
        A model that was trained with cross-validation.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if not (errors := _get_curve(model, "error")):
        raise RsfeatureError("model has no cross-validation results. Train it with `-k auto`.")
    baselines = {method: _get_curve(model, f"{method}_error") for method in BASELINE_STYLES}
    with create_figure(ylabel="Held-out error") as (figure, axes):
        _plot_curves(axes, count_compared_bands(model), {"This model": errors, **baselines})
        axes.set_ylim(0, max(axes.get_ylim()[1], 0.05))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _get_curve(model: FittedModel, field: str) -> dict[int, float]:
    """Map each cross-validated k to its candidate's `field`, omitting None."""
    candidates = model.validation.candidates if model.validation else ()
    values = {candidate.k: getattr(candidate, field) for candidate in candidates}
    return {k: value for k, value in values.items() if value is not None}


def _plot_curves(axes: Axes, selected_k: int, curves: dict[str, dict[int, float]]) -> None:
    for name, curve in curves.items():
        if curve:
            label, line_format, color = BASELINE_STYLES.get(name, (name, "o-", BLUE))
            x, y = np.transpose(sorted(curve.items()))
            axes.plot(x, y, line_format, color=color, label=label, zorder=2 + (color == BLUE))
    axes.axvline(selected_k, color=LABEL_COLOR, linewidth=0.7, zorder=1, label=f"k = {selected_k}")
    axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
    axes.set_xlabel("Reduced bands, k")
    axes.grid(axis="y")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, columnspacing=1.2, borderaxespad=0)


def descent(model: FittedModel) -> Figure:
    """Plot the running minimum of the bound at each iteration of the optimisation.

    Parameters
    ----------
    model : Model
        A trained model.

    Returns
    -------
    matplotlib.figure.Figure
    """
    history = model.history or (model.bound,)
    with create_figure(xlabel="Step", ylabel="Lowest bound so far") as (figure, axes):
        axes.plot(history, "o-", color=BLUE, markevery=[0, -1])
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter("{x:.4g}")
        axes.update_datalim([(0, 1.01 * history[-1])])  # span at least 1%, so negligible changes look flat
        axes.autoscale_view()
        axes.grid(axis="y")
    return figure


def weights(model: FittedModel) -> Figure:
    """Draw the first 20 rows of the projection matrix as a heatmap.

    Each weight is multiplied by its band's within-class standard deviation, and each row is scaled to a
    maximum magnitude of 1.

    Parameters
    ----------
    model : Model
        A trained model.

    Returns
    -------
    matplotlib.figure.Figure
    """
    rows = model.matrix[:MAX_ROW_COUNT, model.used] * np.sqrt(model.statistics.pooled_covariance.diagonal())
    rows /= abs(rows).max(axis=1, keepdims=True)
    with create_figure(ylabel="Reduced band") as (figure, axes):
        extent = (-0.5, rows.shape[1] - 0.5, len(rows) + 0.5, 0.5)
        image = axes.imshow(rows, "RdBu_r", clim=(-1, 1), extent=extent, aspect="auto", interpolation="none")
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        label_band_axis(axes, model)
        figure.colorbar(image, ticks=[-1, 0, 1], aspect=30, pad=0.02).outline.set_visible(False)
    return figure
