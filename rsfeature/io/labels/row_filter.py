"""--where: one SQL dialect for every label format, evaluated by SQLite on the attributes."""

import contextlib
import sqlite3

import numpy as np
import pandas as pd

from rsfeature.errors import RsfeatureError, format_option
from rsfeature.formatting import format_names
from rsfeature.legend import build_name_key, normalize_name


def match_rows(fields: pd.DataFrame, where: str | None, name: str) -> np.ndarray:
    """Return a mask of the rows of `fields` that satisfy `where`. `name` names the table in messages.

    Text is compared as class names are. An empty value is NULL, and `fid` is the index of `fields`.
    """
    if not where:
        return np.ones(len(fields), bool)
    columns = {"fid": fields.index.to_series(), **dict(fields.items())}
    values = {key: _convert_column(cells) for key, cells in columns.items() if key in where.lower()}
    definitions = [
        '"{}" {} COLLATE name_key'.format(key.replace('"', '""'), affinity)
        for key, (affinity, _) in values.items()
    ]
    rows = zip(range(len(fields)), *(cells for _, cells in values.values()), strict=True)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        # By default, SQLite reads an unknown "field" as a string.
        database.setconfig(sqlite3.SQLITE_DBCONFIG_DQS_DML, False)
        database.create_collation("name_key", _compare_names)
        try:
            database.execute(f"CREATE TABLE labels ({', '.join(['_position', *definitions])})")
            database.executemany(f"INSERT INTO labels VALUES (?{', ?' * len(values)})", rows)
            matches = database.execute(f"SELECT _position FROM labels WHERE {where}").fetchall()
        except sqlite3.Error as error:
            cause = str(error).partition(" - should this")[0]
            raise RsfeatureError(
                f"Cannot apply {format_option('where', where)} to {name}: {cause}. Text values need single "
                f"quotes, and the fields are {format_names(list(columns), 20)}."
            ) from None
    return np.isin(np.arange(len(fields)), matches)


def _convert_column(cells: pd.Series) -> tuple[str, list[object]]:
    """Return the SQLite affinity and the values of `cells`. Numbers stored as text compare as numbers."""
    if cells.dtype.kind in "biuf":
        return "NUMERIC", cells.astype(object).where(cells.notna(), None).tolist()
    codes, unique_cells = pd.factorize(cells.astype(object).where(cells.notna(), "").astype(str))
    texts = pd.Series([normalize_name(cell) or None for cell in unique_cells], dtype=object)
    is_numeric = texts.dropna().str.fullmatch(r"-?(0|[1-9]\d*)(\.\d*[1-9])?").all()  # "007" is a code
    return "NUMERIC" if is_numeric else "TEXT", texts.to_numpy()[codes].tolist()


def _compare_names(left: str, right: str) -> int:
    left, right = build_name_key(left), build_name_key(right)
    return (left > right) - (left < right)
