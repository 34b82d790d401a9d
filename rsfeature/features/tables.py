"""Tables of time series, with a column for each band and date or a row for each sample and date."""

import datetime
import re
from dataclasses import replace

import numpy as np
from rasterio.windows import Window

from rsfeature.bands import Band
from rsfeature.calendars import count_years_between, shift_date
from rsfeature.errors import RsfeatureError, format_option
from rsfeature.io.labels.csv_labels import SpectraTable
from rsfeature.io.sources.array_source import ArraySource
from rsfeature.io.sources.gdal_metadata import RasterMetadata
from rsfeature.io.sources.scene_builder import build_scene
from rsfeature.io.sources.sensors import find_date, identify_bands
from rsfeature.options import SceneOptions
from rsfeature.raster.grid import Grid
from rsfeature.raster.scene import Scene
from rsfeature.raster.source import SourceBand

type Columns = dict[tuple[datetime.date, int, str], np.ndarray]  # by date, repeat on that date, and band name

_DATE_IN_HEADING = re.compile(r"(?:^[xX])?[\W_]*(?:19|20)\d\d([-_.]?)\d\d\1\d\d(?:[T ][\d:]{4,8}Z?)?[\W_]*")


def open_table_series(table: SpectraTable, options: SceneOptions) -> tuple[SpectraTable, Scene | None]:
    """Return `table` with a row for each sample and, if it is a time series, its values as a scene."""
    table, columns = (
        _pivot_rows(table, options) if table.row_dates is not None else (table, _split_headings(table))
    )
    if columns and table.row_dates is None and (period := options.date_range):
        columns = {key: values for key, values in columns.items() if key[0] in period}
    if not columns and options.date_range:
        raise _build_period_error(options)
    if not columns:
        return table, None
    dates_by_name: dict[str, set[datetime.date]] = {}
    for date, _, name in columns:
        dates_by_name.setdefault(name, set()).add(date)
    # Bands with mostly the same dates come from one sensor.
    leaders = {
        name: next(
            index
            for index, other in enumerate(dates_by_name.values())
            if len(dates & other) >= 0.75 * len(dates | other)
        )
        for name, dates in dates_by_name.items()
    }
    bands: dict[str, Band] = {}
    for leader in set(leaders.values()):
        names = [name for name in leaders if leaders[name] == leader]
        bands |= zip(
            names,
            identify_bands([None if re.fullmatch(r"(band_\d+)?", name) else name for name in names]),
            strict=True,
        )
    order = list(dates_by_name)
    keys = sorted(columns, key=lambda key: (key[:2], leaders[key[2]], order.index(key[2])))
    acquisitions = {
        key: index for index, key in enumerate(dict.fromkeys((*key[:2], leaders[key[2]]) for key in keys), 1)
    }
    pixels = np.array([columns[key] for key in keys])[:, None]
    source = ArraySource("the table", Grid(*pixels.shape[1:]), pixels.shape[1:], pixels)
    source_bands = tuple(
        SourceBand(
            source,
            index,
            "float64",
            replace(bands[name], date=acquisitions[date, repeat, leaders[name]]),
            np.nan,
            acquisition_date=date,
        )
        for index, (date, repeat, name) in enumerate(keys)
    )
    selection = SceneOptions(options.bands, options.exclude_bands)
    return table, build_scene(RasterMetadata("The table", source_bands), selection)


def read_table_scene(table: SpectraTable, scene: Scene) -> SpectraTable:
    """Return `table` with the bands of `scene`, which derives from it. Only its selected bands are read."""
    values, indices = np.full((scene.grid.width, len(scene.bands)), np.nan), list(scene.selected_bands)
    with scene.open(indices) as read_block:
        values[:, indices] = read_block(Window(0, 0, len(values), 1)).compute_measurements(
            np.arange(len(values))
        )
    return replace(table, bands=scene.bands, values=values)


def _split_headings(table: SpectraTable) -> Columns:
    """Return the columns of a table in which every heading has a date, and otherwise none."""
    columns: Columns = {}
    for heading, values in zip(table.headings, table.values.T, strict=True):
        if not (
            (match := _DATE_IN_HEADING.search(heading)) and (date := find_date(match[0].replace("T", " ")))
        ):
            return {}
        name, repeat = "_".join(filter(None, [heading[: match.start()], heading[match.end() :]])), 0
        while (date, repeat, name) in columns:
            repeat += 1
        columns[date, repeat, name] = values
    return columns if len({date for date, _, _ in columns}) > 1 else {}


def _pivot_rows(table: SpectraTable, options: SceneOptions) -> tuple[SpectraTable, Columns]:
    """Give each sample one row. Samples of other years are moved into the season of the longest one."""
    assert table.row_dates is not None and table.sample_ids is not None  # noqa: PT018
    period, rows_by_sample = options.date_range, dict[int, list[int]]()
    for row, (sample, date) in enumerate(zip(table.sample_ids.tolist(), table.row_dates, strict=True)):
        if period is None or date in period:
            rows_by_sample.setdefault(sample, []).append(row)
    if not rows_by_sample:
        raise _build_period_error(options)
    reference = table.row_dates[max(rows_by_sample.values(), key=len)].tolist()
    cells: dict[tuple[datetime.date, int], dict[int, int]] = {}
    for index, rows in enumerate(rows_by_sample.values()):
        dates = table.row_dates[rows].tolist()
        years = count_years_between(dates, reference)
        for row, date in zip(rows, dates, strict=True):
            date, repeat = shift_date(date, years), 0
            while index in cells.setdefault((date, repeat), {}):
                repeat += 1
            cells[date, repeat][index] = row
    columns: Columns = {}
    for key, row_by_index in cells.items():
        values = np.full((len(table.headings), len(rows_by_sample)), np.nan)
        values[:, list(row_by_index)] = table.values[list(row_by_index.values())].T
        columns |= {
            (*key, name): row
            for name, row in zip(table.headings, values, strict=True)
            if np.isfinite(row).any()
        }
    first_rows = [rows[0] for rows in rows_by_sample.values()]
    group_ids = None if table.group_ids is None else table.group_ids[first_rows]
    class_ids, feature_indices = table.class_ids[first_rows], table.feature_indices[first_rows]
    return replace(table, class_ids=class_ids, group_ids=group_ids, feature_indices=feature_indices), columns


def _build_period_error(options: SceneOptions) -> RsfeatureError:
    return RsfeatureError(
        f"The table has no date within {format_option('datetime', options.datetime)}. Change or remove the "
        "option."
    )
