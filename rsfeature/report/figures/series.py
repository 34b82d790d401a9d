"""Figures of a time series: the class profiles, the weights by band and date, and the clear observations."""

import datetime
from collections.abc import Mapping

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rsfeature.errors import RsfeatureError
from rsfeature.model.fitted import FittedModel
from rsfeature.report.figures import style

MAX_PROFILE_COUNT = 3

type BandSeries = tuple[str, list[datetime.date], list[int]]  # a name, its dates and its indices into `used`


def _list_band_series(model: FittedModel) -> list[BandSeries]:
    if not (model.calendar and model.calendar.fills_gaps):
        raise RsfeatureError("This model has no calendar. Train it on dated acquisitions, with --stack.")
    first_indices = {band.date: index for index, band in reversed(list(enumerate(model.bands)))}
    rows: dict[tuple[int, int], BandSeries] = {}
    for used_index, index in enumerate(model.used):
        if date_number := (band := model.bands[index]).date:
            position = index - first_indices[date_number]
            key = model.calendar.series[date_number - 1], position
            _, dates, indices = rows.setdefault(
                key, (style.shorten_label(band.name or f"band {position + 1}"), [], [])
            )
            dates.append(model.calendar.dates[date_number - 1])
            indices.append(used_index)
    return list(rows.values())


def _format_date_axis(axes: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=8)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator, show_offset=False))


def profiles(model: FittedModel, *, legend: bool = True) -> Figure:
    """Plot each class's mean against the date, in the three bands that separate the classes most.

    Parameters
    ----------
    model : Model
        A model of a time series.
    legend : bool, default True
        Name the classes below the plots.

    Returns
    -------
    matplotlib.figure.Figure
    """
    stats = model.statistics
    weights = (stats.owners == np.arange(len(model.classes))[:, None]) * stats.priors
    means = weights @ stats.means / weights.sum(axis=1, keepdims=True)
    separation = means.var(axis=0) / stats.variances
    rows = sorted(_list_band_series(model), key=lambda row: -separation[row[2]].mean())[:MAX_PROFILE_COUNT]
    with mpl.rc_context(style.STYLE):
        figure = Figure((style.FIGURE_WIDTH, 1.3 + 0.9 * len(rows)), layout="constrained")
        for axes, (name, dates, indices) in zip(
            figure.subplots(len(rows), sharex=True, squeeze=False)[:, 0], rows, strict=True
        ):
            for map_class, mean in zip(model.classes, means, strict=True):
                axes.plot(
                    np.array(dates),
                    mean[indices],
                    ".-",
                    color=style.compute_outline_color(map_class.color),
                    lw=1.1,
                )
            axes.set_ylabel(name)
            axes.grid(axis="y")
            _format_date_axis(axes)
        if legend:
            style.add_legend(figure, model.classes)
    return figure


def weights_by_date(model: FittedModel) -> Figure:
    """Plot the weight of each band on each date: the norm of its column, per standard deviation.

    Parameters
    ----------
    model : Model
        A model of a time series.

    Returns
    -------
    matplotlib.figure.Figure
    """
    rows = _list_band_series(model)
    weights = np.linalg.norm(model.matrix[:, model.used], axis=0) * np.sqrt(
        model.statistics.pooled_covariance.diagonal()
    )
    with style.create_figure() as (figure, axes):
        for row, (_, dates, indices) in enumerate(rows):
            days = mpl.dates.date2num(dates)
            half_step = np.diff(days).min(initial=30) / 2
            edges = np.r_[days[0] - half_step, (days[1:] + days[:-1]) / 2, days[-1] + half_step]
            values = weights[None, indices] / weights.max()
            mesh = axes.pcolormesh(
                edges, [row - 0.5, row + 0.5], values, cmap="Blues", vmin=0, vmax=1, rasterized=True
            )
        step = len(rows) // style.MAX_CLASS_COUNT + 1
        axes.set_yticks(range(0, len(rows), step), [name for name, _, _ in rows[::step]])
        axes.invert_yaxis()
        _format_date_axis(axes)
        figure.colorbar(mesh, ticks=[0, 1], aspect=30, pad=0.02).outline.set_visible(False)
    return figure


def plot_clear_shares(shares: Mapping[datetime.date, float]) -> Figure:
    """Plot the share of the pixels that are clear on each date."""
    with style.create_figure(ylabel="Clear pixels") as (figure, axes):
        dates, values = np.array(list(shares)), list(shares.values())
        axes.vlines(dates, 0, values, style.BLUE, lw=1.2)
        axes.plot(dates, values, "o", color=style.BLUE, clip_on=False)
        axes.set_ylim(0, 1)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        _format_date_axis(axes)
    return figure


def plot_clear_counts(counts: np.ndarray) -> Figure:
    """Plot the (y, x) number of clear observations, which is NaN outside the scenes."""
    with style.create_figure() as (figure, axes):
        image = axes.imshow(counts, "viridis", vmin=0, interpolation="nearest")
        axes.set_axis_off()
        figure.colorbar(image, ticks=MaxNLocator(integer=True), aspect=30, pad=0.02).outline.set_visible(
            False
        )
    return figure
