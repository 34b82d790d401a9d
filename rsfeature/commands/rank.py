"""`rank`: order the bands of labelled scenes by class separability."""

import logging
from dataclasses import dataclass
from typing import Any

lazy import pandas as pd

from rsfeature.bands import Band
from rsfeature.calendars import Calendar
from rsfeature.commands.train import open_training_inputs, read_training_set
from rsfeature.options import Criterion, Location, Settings
from rsfeature.reduction.ordering import order_bands
from rsfeature.statistics.criteria import SeparabilityMeasure
from rsfeature.training.fit import compute_regularized_statistics
lazy from rsfeature.storage.csv_files import write_csv_table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ranking:
    """The bands of a scene, in order of their contribution to class separability.

    Parameters
    ----------
    bands : list of int
        The band indices, counted from 0, best first.
    scores : list of float
        The criterion for each band together with those before it.
    details : list of Band
        The name, wavelength and date of each of `bands`.
    criterion : str
        The name of the separability measure.
    calendar : Calendar or None
        The dates of a time series.
    """

    bands: list[int]
    scores: list[float]
    details: list[Band]
    criterion: Criterion
    calendar: Calendar | None = None

    def to_dict(self) -> dict[str, list[Any]]:
        """Convert the ranking to the columns of a table.

        Returns
        -------
        dict of str to list
            The columns rank, band (counted from 1), name, wavelength, date (its index in a stack) and score.
            A time series also has calendar_date.
        """
        dates = self.calendar.dates if self.calendar else ()
        return {
            "rank": list(range(1, len(self.bands) + 1)),
            "band": [band + 1 for band in self.bands],
            **{key: [getattr(band, key) for band in self.details] for key in ("name", "wavelength", "date")},
            **({"calendar_date": [dates[(band.date or 0) - 1] for band in self.details]} if dates else {}),
            "score": self.scores,
        }


def rank_bands(inputs: Any, labels: Any, output: Location | None, settings: Settings) -> Ranking:
    """Order the bands of labelled scenes as `order_bands` does, and write any CSV `output`."""
    options = settings.rank
    SeparabilityMeasure(options.criterion, options.summary, options.exponent)  # validate before the long read
    data = read_training_set(*open_training_inputs(inputs, labels, settings, output), settings)
    statistics, used_bands, notes = compute_regularized_statistics(data, settings.fit)
    for note in (*data.notes, *notes):
        log.info(note)
    order = order_bands(statistics, **vars(options))
    bands = [used_bands[index] for index in order.bands]
    ranking = Ranking(
        bands, order.scores, [data.bands[band] for band in bands], options.criterion, data.calendar
    )
    if output is not None:
        write_csv_table(pd.DataFrame(ranking.to_dict()), output)
    return ranking
