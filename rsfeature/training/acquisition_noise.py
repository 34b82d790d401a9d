"""The error that all pixels of one acquisition share: haze, illumination, and the timing of the season.

It does not vary within the training set, so no class covariance shows it, and the descent would treat it as
signal. It is estimated from how the class means vary along the series.
"""

from collections.abc import Sequence

import numpy as np

from rsfeature.bands import Band
from rsfeature.calendars import MIN_LONG_SERIES, Calendar, to_days

GAIN_DEVIATION = 0.1  # of the brightness of an acquisition
TIMING_DEVIATION = 20.0  # days
INDEPENDENT_SHARE = 0.03  # of the noise variance of a band, added on the diagonal
WEIGHT = 1.0


def estimate_acquisition_noise(
    means: np.ndarray, bands: Sequence[Band], calendar: Calendar | None
) -> np.ndarray:
    """Return the (band, band) covariance of that error, from the (class, band) `means` of `bands`.

    It is zero for a short series, whose dates differ mostly by real change.
    """
    noise = np.zeros((len(bands), len(bands)))
    date_indices = np.array([(band.date or 0) - 1 for band in bands])
    for indices in calendar.list_date_indices() if calendar and calendar.fills_gaps else ():
        columns = [np.flatnonzero(date_indices == index) for index in indices]
        # Steps from which a band was dropped are left out.
        steps = [step for step, row in enumerate(columns) if len(row) == max(map(len, columns)) > 0]
        if calendar and len(steps) >= MIN_LONG_SERIES:
            days = to_days([calendar.dates[indices[step]] for step in steps])
            profiles = means[:, [columns[step] for step in steps]]
            for step, block in zip(steps, _estimate_step_noise(profiles, days), strict=True):
                noise[np.ix_(columns[step], columns[step])] = WEIGHT * block
    return noise


def _estimate_step_noise(profiles: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Return a (band, band) covariance for each step of the (class, step, band) mean `profiles`."""
    share = ((days[1:-1] - days[:-2]) / (days[2:] - days[:-2]))[:, None]
    interpolated = (1 - share) * profiles[:, :-2] + share * profiles[:, 2:]
    residuals = (profiles[:, 1:-1] - interpolated) / np.sqrt(1 + share**2 + (1 - share) ** 2)

    def compute_products(vectors: np.ndarray) -> np.ndarray:
        return np.einsum("csa,csb->sab", vectors, vectors) / len(vectors)

    products = compute_products(residuals)
    overall = products.mean(axis=0)
    # Snow and haze are seasonal, so the residuals around a step count for it once more.
    local = np.array([products[max(step - 2, 0) : step + 1].mean(axis=0) for step in range(len(days))])
    gain = compute_products(GAIN_DEVIATION * profiles)
    timing = compute_products(TIMING_DEVIATION * np.gradient(profiles, days, axis=1))
    return overall + INDEPENDENT_SHARE * np.diag(overall.diagonal()) + local + gain + timing
