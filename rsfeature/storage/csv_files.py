"""Read CSV files in the dialects that spreadsheets export, and write them without formula injection."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from rsfeature.errors import RsfeatureError
from rsfeature.options import Location
from rsfeature.storage.atomic import write_atomically
from rsfeature.storage.encodings import translate_decode_errors
from rsfeature.storage.input_files import open_local_copy

_FORMULA_PREFIX_PATTERN = r"[=+\-@\t\r]"
_DECIMAL_COMMA_PATTERN = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_THOUSANDS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NA_VALUES = ["", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null"]


def read_csv_table(
    path: Location, *, parse_numbers: bool = False, encoding: str | None = None
) -> pd.DataFrame:
    """Read the rows below the header, indexed by line number. Cells are stripped strings, "" if empty.

    Column names are lower-cased, and `attrs["headings"]` maps them to their original spelling. With
    `parse_numbers`, a column that contains only numbers is numeric, NaN where empty. `encoding` applies
    unless a byte-order mark declares UTF-8, which is also the default.
    """
    try:
        with open_local_copy(path) as local_path, Path(local_path).open("rb") as file:
            codec = "utf-8-sig" if file.peek().startswith(codecs.BOM_UTF8) else encoding or "utf-8"
            with translate_decode_errors(path, encoding), io.TextIOWrapper(file, codec, newline="") as text:
                return parse_csv_table(text, path, parse_numbers)
    except OSError as error:
        raise RsfeatureError(f"Cannot read the table {path}: {error.strerror}. Check the path.") from None


def parse_csv_table(file: TextIO, path: Location, parse_numbers: bool) -> pd.DataFrame:
    """Parse the seekable `file` as `read_csv_table` describes. `path` names it in messages."""
    try:
        separator, header_index, rows = _detect_layout(list(itertools.islice(file, 1000)), path)
        file.seek(0)
        headings = [_unescape_cell(cell) for cell in rows[0]]
        names = [heading.lower() for heading in headings]
        if duplicates := [name for name, count in Counter(names).items() if name and count > 1]:
            raise RsfeatureError(f"{path} has two columns named '{duplicates[0]}'. Rename or remove one.")
        options: dict[str, Any] = {"dtype": str}
        if parse_numbers:
            options = {"decimal": _detect_decimal_mark(rows[1:], separator, path), "na_values": _NA_VALUES}
        frame = pd.read_csv(
            file,
            sep=separator,
            skiprows=header_index + 1,
            names=range(max(map(len, rows))),
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            **options,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise RsfeatureError(f"Cannot read the table {path}: {str(error).strip()}") from None
    frame.index += header_index + 2
    for column in frame.select_dtypes(exclude="number"):
        cells = frame[column].fillna("").astype(str)
        frame[column] = cells.map({cell: _unescape_cell(cell) for cell in cells.unique()})
    has_value = frame.notna() & frame.ne("")
    if (has_extra_cells := has_value.iloc[:, len(names) :].any(axis=1)).any():
        raise RsfeatureError(
            f"Line {has_extra_cells.idxmax()} of {path} has more cells than the header. "
            f"Quote the values that contain '{separator}'."
        )
    frame = frame.loc[has_value.any(axis=1), [index for index, name in enumerate(names) if name]]
    frame.columns = [name for name in names if name]
    frame.attrs["headings"] = dict(zip(names, headings, strict=True))
    return frame


def _detect_layout(lines: list[str], path: Location) -> tuple[str, int, list[list[str]]]:
    """Return the separator, the row index of the header, and the parsed `lines` from the header on."""
    layouts = []
    for separator in "\t;|,":
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
        if not any(widths):
            raise RsfeatureError(f"{path} is empty. It needs a header line and rows.")
        modal_width = Counter(sorted(filter(None, widths), reverse=True)).most_common(1)[0][0]
        table_width = max(modal_width, min(max(widths), 2))
        # A title line is narrower than the table. So is, by one cell, a header with an unnamed index column.
        header_index = next(
            index
            for index, (row, width) in enumerate(zip(rows, widths, strict=True))
            if width >= table_width or (width == table_width - 1 > 0 and not row[0].strip())
        )
        # Decimal commas also split the data rows, but not the header.
        consistent_row_count = sum(len(row) == len(rows[header_index]) > 1 for row in rows[header_index:])
        layouts.append((consistent_row_count, separator, header_index, rows[header_index:]))
    return max(layouts, key=lambda layout: layout[0])[1:]


def _detect_decimal_mark(rows: list[list[str]], separator: str, path: Location) -> str:
    """Return "," or ".". Raise `RsfeatureError` if the character could be a thousands separator."""
    cells = [cell.strip() for row in rows for cell in row]
    comma_decimals = [cell for cell in cells if _DECIMAL_COMMA_PATTERN.fullmatch(cell)]
    decimals = comma_decimals or [cell for cell in cells if re.fullmatch(r"[+-]?\d+\.\d+", cell)]
    decimal_mark, expected_mark = "," if comma_decimals else ".", "," if separator == ";" else "."
    if decimals and decimal_mark != expected_mark and all(map(_THOUSANDS_PATTERN.fullmatch, decimals)):
        raise RsfeatureError(
            f"In {path}, '{decimals[0]}' may have a decimal mark or a thousands separator. "
            "Save it with commas between cells, decimal points and no thousands separator."
        )
    return decimal_mark


def _unescape_cell(cell: str) -> str:
    return re.sub(f"^'(?={_FORMULA_PREFIX_PATTERN})", "", cell.strip())


def _escape_cell(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA_PREFIX_PATTERN, cell) else cell


def write_csv_table(frames: pd.DataFrame | Iterable[pd.DataFrame], path: Location) -> None:
    """Write one or more `frames` with the same columns to `path` atomically, without the index.

    Text that a spreadsheet would evaluate as a formula gets a leading apostrophe, which `read_csv_table`
    removes.
    """
    with write_atomically(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        for i, frame in enumerate([frames] if isinstance(frames, pd.DataFrame) else frames):
            table = frame.apply(lambda data: data if data.dtype.kind in "biuf" else data.map(_escape_cell))
            table.rename(columns=_escape_cell).to_csv(file, index=False, header=i == 0, lineterminator="\n")
