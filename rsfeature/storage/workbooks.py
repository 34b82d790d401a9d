"""Read the sheets of Excel and OpenDocument workbooks by the rules of CSV files."""

import io

import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from rsfeature.errors import RsfeatureError
from rsfeature.storage.csv_files import parse_csv_table
from rsfeature.storage.urls import redact_credentials


def read_workbook(path: str, *, parse_numbers: bool = False) -> dict[str, pd.DataFrame]:
    """Read each non-empty sheet, by name, as `read_csv_table` reads a file. The index is the row number."""
    name, sheets = redact_credentials(path), {}
    try:
        for sheet_name, _ in pyogrio.list_layers(path):
            *_, columns = pyogrio.raw.read(path, layer=sheet_name, HEADERS="DISABLE", FIELD_TYPES="STRING")
            cells = pd.DataFrame(dict(enumerate(columns)), dtype=str)
            cells = cells.replace(r"^(\d{4})/(\d\d)/(\d\d)$", r"\1-\2-\3", regex=True)  # GDAL's dates
            if cells.notna().any(axis=None):
                text = io.StringIO(cells.to_csv(index=False, header=False))
                sheets[sheet_name] = parse_csv_table(text, f"{name}:{sheet_name}", parse_numbers)
    except DataSourceError, DataLayerError:
        raise RsfeatureError(f"Cannot read the workbook {name}. Save it again, as .xlsx or CSV.") from None
    if not sheets:
        raise RsfeatureError(f"{name} is empty. It needs a header row and rows.")
    return sheets
