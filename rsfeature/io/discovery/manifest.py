"""Read the scene list: a CSV file with the columns path, scene, labels, mask and date."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from rsfeature.dates import parse_date_column
from rsfeature.errors import RsfeatureError
from rsfeature.io.discovery.candidate_files import list_candidate_files
from rsfeature.legend import build_name_key
from rsfeature.options import Location
from rsfeature.storage.input_files import resolve_sibling
lazy from rsfeature.storage.csv_files import read_csv_table

_DATE_COLUMN_PATTERN = r"(acquisition.?)?date(.?time)?|date.?acquired"


@dataclass(frozen=True)
class ManifestRow:
    """One location, with the values that a scene list gives it."""

    path: str
    scene: str = ""
    labels: str = ""
    mask: str = ""
    timestamp: datetime | None = None


@dataclass(frozen=True)
class ManifestGroup:
    """Rows whose locations are resolved together."""

    rows: tuple[ManifestRow, ...]

    @property
    def name(self) -> str:
        return self.rows[0].scene if self.rows else ""

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(row.labels for row in self.rows if row.labels))

    @property
    def lists_dates(self) -> bool:
        """Whether the rows of a named scene are dates, and not only bands: they differ in date or mask."""
        return bool(self.name) and len({(row.timestamp, row.mask) for row in self.rows}) > 1

    def index_rows_by_file(self) -> dict[str, ManifestRow]:
        """Return the row of each file path, for the rows that have a mask or a date."""
        rows = [row for row in self.rows if row.mask or row.timestamp]
        return {file.path: row for row in rows for file in list_candidate_files([row.path])}


def read_manifest(location: Location) -> list[ManifestGroup]:
    """Read the scene list at `location`. Group its rows by `scene`, or else by `labels` and `mask`."""
    table = read_csv_table(location)
    if "path" not in table:
        raise RsfeatureError(f"{location} has no column 'path'. Add it; all other columns are optional.")
    for substring, column in ("label", "labels"), ("mask", "mask"):
        if column not in table and (names := [name for name in table if substring in name]):
            raise RsfeatureError(f"The column '{names[0]}' of {location} would be ignored. Name it {column}.")
    date_column = min(table.columns[table.columns.str.fullmatch(_DATE_COLUMN_PATTERN)], key=len, default="")
    timestamps = parse_date_column(table[date_column].to_dict(), location) if date_column else {}
    table = table.reindex(columns=["path", "scene", "labels", "mask"], fill_value="")
    rows_by_key = defaultdict(list)
    for line, (path, name, labels, mask) in table.iterrows():
        if not path:
            raise RsfeatureError(f"Line {line} of {location} has no path. Add one, or remove the line.")
        mask = mask.lower() if mask.lower() in ("", "auto", "none") else resolve_sibling(location, mask)
        path, labels = resolve_sibling(location, path), labels and resolve_sibling(location, labels)
        row = ManifestRow(path, name, labels, mask, timestamps.get(line))
        rows_by_key[build_name_key(name) or (labels, mask)].append(row)
    return [ManifestGroup(tuple(rows)) for rows in rows_by_key.values()]
