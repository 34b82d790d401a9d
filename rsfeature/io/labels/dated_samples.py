"""Recognise a table that has a row for each sample and date."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rsfeature.dates import parse_date_column
from rsfeature.errors import RsfeatureError
from rsfeature.io.labels.feature_table import FeatureTable

DATE_COLUMN_PATTERN = re.compile(r"((acquisition|observation|obs|image)[ _]?)?(date|time|datetime|timestamp)")
SAMPLE_COLUMN_PATTERN = re.compile(
    r"(sample|point|pixel|series|plot|site|location)([ _.]?(id|no|nr))?|(field|parcel|polygon)[ _.]?id"
    r"|id|feature|lon(g|gitude)?|lat(itude)?|x|y|row|col|start_date"
)


def find_dated_samples(tables: Sequence[FeatureTable], class_ids: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the date and the sample id of each row if samples have several dates, and otherwise nothing.

    A sample is the rows that agree in their class, their coordinates and their id.
    """
    date_columns = [next(filter(DATE_COLUMN_PATTERN.fullmatch, table.fields), None) for table in tables]
    if not all(date_columns):
        return ()
    fields = pd.concat([table.fields for table in tables], ignore_index=True)
    cells = [table.fields[column].astype(str) for table, column in zip(tables, date_columns, strict=True)]
    # A column that numbers the rows does not identify samples.
    keys = [
        fields[name]
        for name in fields
        if SAMPLE_COLUMN_PATTERN.fullmatch(name) and not fields[name].is_unique
    ]
    sample_ids = fields.groupby([*keys, class_ids], sort=False, dropna=False).ngroup().to_numpy()
    distinct = pd.DataFrame({"sample": sample_ids, "date": np.concatenate(cells)}).drop_duplicates()
    if not keys or len(distinct) < 0.75 * len(fields) or distinct["sample"].value_counts().median() < 2:
        return ()
    dates = []
    for table, column in zip(tables, cells, strict=True):
        first_cells = column.drop_duplicates()
        timestamps = parse_date_column(first_cells.to_dict(), table.name)
        if empty_lines := first_cells.index.difference(list(timestamps)).tolist():
            raise RsfeatureError(
                f"Line {empty_lines[0]} of {table.name} has no date. Add one, or remove the line."
            )
        dates.append(column.map({first_cells[line]: value.date() for line, value in timestamps.items()}))
    return np.concatenate(dates), sample_ids
