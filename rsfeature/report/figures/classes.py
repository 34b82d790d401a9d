"""Figures of the classes: their spectra, their separability and their decision regions."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from rsfeature.classification.rules import QuadraticRule, build_gaussian_rule, build_nearest_mean_rule
from rsfeature.model.fitted import FittedModel
from rsfeature.report.diagnostics import compute_class_separation
from rsfeature.report.figures import style
from rsfeature.statistics.gaussians import ClassStatistics

MAX_NAMED_BANDS = 13  # band names that fit along an axis
RADIUS_68 = 1.51  # of the circle that contains 68% of a two-dimensional standard Gaussian


def spectra(model: FittedModel, *, relative: bool = False, legend: bool = True) -> Figure:
    """Plot each class's mean spectrum, shaded to one standard deviation.

    Parameters
    ----------
    model : Model
        A trained model.
    relative : bool, default False
        Subtract the mean of the class means, and divide each band by its within-class standard deviation.
    legend : bool, default True
        Add a legend of the classes.

    Returns
    -------
    matplotlib.figure.Figure
    """
    stats = model.statistics
    mixture_weights = (stats.owners == np.arange(len(model.classes))[:, None]) * stats.priors
    mixture_weights /= mixture_weights.sum(axis=1, keepdims=True)
    means = mixture_weights @ stats.means
    variances = stats.covariances.diagonal(axis1=1, axis2=2) + (stats.means - means[stats.owners]) ** 2
    deviations = np.sqrt(mixture_weights @ variances)
    if relative:
        scale = np.sqrt((deviations**2).mean(axis=0))
        means, deviations = (means - means.mean(axis=0)) / scale, deviations / scale

    label = "Difference, in standard deviations" if relative else "Measured value"
    with style.create_figure(ylabel=label) as (figure, axes):
        positions = _configure_spectral_axis(axes, model)
        order = np.argsort(positions)
        steps = np.diff(positions[order])
        # Break the lines across the absorption bands that hyperspectral data omit.
        gaps = np.flatnonzero(steps > 5 * np.median(steps)) + 1 if len(steps) > 30 else order[:0]
        alpha, is_dense = min(0.16, 1 / len(means)), means.size > 1000
        for map_class, mean, deviation in zip(model.classes, means, deviations, strict=True):
            x, y, dy = (np.insert(row[order], gaps, np.nan) for row in (positions, mean, deviation))
            color = style.compute_outline_color(map_class.color)
            axes.fill_between(x, y - dy, y + dy, color=color, alpha=alpha, lw=0, rasterized=is_dense)
            axes.plot(x, y, "o-" if len(x) <= MAX_NAMED_BANDS else "-", color=color, lw=1.1, markersize=3)
        axes.grid(axis="y")
        axes.margins(x=0.02)
        if legend:
            style.add_legend(figure, model.classes)
    return figure


def _configure_spectral_axis(axes: Axes, model: FittedModel) -> np.ndarray:
    """Label the x axis, and return the x coordinate of each used band."""
    wavelengths = [model.bands[index].wavelength for index in model.used]
    if len(model.used) <= MAX_NAMED_BANDS:
        label_band_axis(axes, model)
        return np.arange(len(model.used), dtype=float)
    if None in wavelengths or len(set(wavelengths)) < len(wavelengths):  # unknown, or a stack of dates
        axes.set_xlabel("Band")
        return np.add(model.used, 1.0)
    axes.set_xlabel("Wavelength (nm)")
    return np.array(wavelengths, float)


def label_band_axis(axes: Axes, model: FittedModel) -> None:
    """Label an x axis whose coordinates are indices into `model.used`."""
    count = len(model.used)
    ticks = np.arange(count) if count <= MAX_NAMED_BANDS else np.linspace(0, count - 1, 7).round().astype(int)
    bands = {model.used[tick]: model.bands[model.used[tick]] for tick in ticks}
    if count > MAX_NAMED_BANDS and all(band.wavelength for band in bands.values()):
        title, labels = "Wavelength (nm)", [f"{band.wavelength:.0f}" for band in bands.values()]
    else:
        title, labels = "Band", [style.shorten_label(band.name or str(i + 1)) for i, band in bands.items()]
    is_rotated = max(map(len, labels)) * len(labels) > 45
    axes.set_xticks(ticks, labels, rotation=40 * is_rotated, ha="right" if is_rotated else "center")
    axes.set_xlabel(title)


def separability(model: FittedModel) -> Figure:
    """Draw the Jeffries-Matusita distances (0 to 2) in the reduced bands, least separable classes first.

    Parameters
    ----------
    model : Model
        A trained model. Of more than 24 classes, the least separable are shown.

    Returns
    -------
    matplotlib.figure.Figure
    """
    distances = compute_class_separation(model)
    order = np.argsort(np.nanmin(distances, axis=1), kind="stable")[: style.MAX_CLASS_COUNT]
    distances, classes = distances[np.ix_(order, order)], [model.classes[index] for index in order]
    text_format, max_distance = ("%.2f", np.inf) if len(order) <= 9 else ("%.1f", 1.95)
    texts = np.where(distances < max_distance, np.char.mod(text_format, distances), "")
    return style.draw_class_matrix(classes, np.sqrt(1 - distances / 2), texts, "Oranges", xlabel="Class id")


def regions(model: FittedModel, *, legend: bool = True) -> Figure:
    """Draw the Gaussians in the first two reduced bands, over the decision regions of those bands alone.

    An ellipse contains 68% of its Gaussian. With k = 1, density curves replace the ellipses.

    Parameters
    ----------
    model : Model
        A trained model.
    legend : bool, default True
        Add a legend of the classes.

    Returns
    -------
    matplotlib.figure.Figure
    """
    stats = model.statistics.project(model.matrix[:2, model.used], model.offset[:2])
    deviations = np.sqrt(stats.covariances.diagonal(axis1=1, axis2=2))
    low, high = (stats.means - 2.5 * deviations).min(axis=0), (stats.means + 2.5 * deviations).max(axis=0)
    colors = [model.classes[owner].color for owner in stats.owners]
    outlines = [style.compute_outline_color(color) for color in colors]
    grid = np.linspace(low, high, 400).T
    predictions = _predict_points(_build_marginal_rule(model, stats), np.stack(np.meshgrid(*grid), axis=-1))

    with style.create_figure(3.7, xlabel="Reduced band 1") as (figure, axes):
        if model.k == 1:
            z_scores = (grid - stats.means) / deviations
            densities = np.exp(-(z_scores**2) / 2) / deviations / np.sqrt(2 * np.pi)
            for density, outline in zip(densities, outlines, strict=True):
                axes.plot(grid[0], density, color=outline)
            extent = (low[0], high[0], 0, densities.max() * 1.05)
        else:
            for mean, covariance, outline in zip(stats.means, stats.covariances, outlines, strict=True):
                variances, directions = np.linalg.eigh(covariance)
                angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
                width, height = 2 * RADIUS_68 * np.sqrt(variances)
                axes.add_artist(Ellipse(mean, width, height, angle=angle, fill=False, color=outline, lw=1.3))
            x, y = stats.means.T
            axes.scatter(x, y, 22, colors, edgecolors=style.TEXT_COLOR, linewidths=0.5, zorder=3)
            extent = (low[0], high[0], low[1], high[1])
        tints = 0.7 + 0.3 * to_rgba_array([map_class.color for map_class in model.classes])
        image = tints[np.atleast_2d(predictions)]
        axes.imshow(image, extent=extent, origin="lower", aspect="auto", interpolation="none")
        axes.set(xlim=extent[:2], ylim=extent[2:], ylabel="Density" if model.k == 1 else "Reduced band 2")
        if legend:
            style.add_legend(figure, model.classes)
    return figure


def _build_marginal_rule(model: FittedModel, stats: ClassStatistics) -> QuadraticRule:
    """Build the rule of `model` for `stats`, which are its statistics in the first two reduced bands."""
    if model.k <= 2:
        return model.rule
    is_nearest_mean = model.options.rule == "nearest-mean" or model.options.method == "lda-per-class"
    return build_nearest_mean_rule(stats, np.eye(2)) if is_nearest_mean else build_gaussian_rule(stats)


def _predict_points(rule: QuadraticRule, points: np.ndarray) -> np.ndarray:
    """Predict the class index of (..., band) `points` in NumPy: so few do not justify compiling a kernel."""
    max_scores, predictions = np.full(points.shape[:-1], -np.inf), np.zeros(points.shape[:-1], int)
    for centre, factor, bias, owner in zip(rule.centres, rule.factors, rule.biases, rule.owners, strict=True):
        scores = bias - sum((points @ row - centre @ row) ** 2 for row in factor) / 2
        predictions[scores > max_scores] = owner
        np.maximum(max_scores, scores, out=max_scores)
    return predictions
