"""Parse periods and columns of dates as users type them.

A timestamp is a naive `datetime` in UTC. Midnight stands for a day whose time is unknown.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from rsfeature.errors import RsfeatureError

_TIME_PATTERN = re.compile(
    r"(?i)(?:t|,?\s+)(\d\d?)(?::|(?=\d{4}))(\d\d)(?::?(\d\d)(?:\.\d+)?)?\s*([ap]m)?\s*(?:z|utc|[+-][\d:]{2,5})?$"
)
# The formats apply to a date whose separators are replaced by spaces.
_UNAMBIGUOUS_FORMATS = "%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y"
_COMPACT_FORMATS = {8: "%Y%m%d", 7: "%Y%j"}  # by digit count
_DAY_FIRST, _MONTH_FIRST = "%d %m %Y", "%m %d %Y"


@dataclass(frozen=True)
class DateRange:
    """A period that includes both ends. An open end is `datetime.min` or `datetime.max`."""

    start: datetime
    end: datetime

    def __contains__(self, value: date) -> bool:
        """Return whether the period includes `value`, or any part of its day if it has no time."""
        if isinstance(value, datetime) and value.time() != time.min:
            return self.start <= value.replace(microsecond=0) <= self.end
        return self.start.toordinal() <= value.toordinal() <= self.end.toordinal()


def parse_date_range(value: object) -> DateRange | None:
    """Parse "START/END", a pair of ends, or one year, month or day. Return None if `value` is invalid."""
    ends = value if isinstance(value, tuple | list) else str(value).split("/")
    texts = ["" if end is None else str(end).strip() for end in ends]
    with suppress(ValueError):
        if len(texts) in (1, 2) and (len(texts) == 2 or texts[0]):
            start, end = _parse_period(texts[0]).start, _parse_period(texts[-1]).end
            return DateRange(start, end) if start <= end else None
    return None


def _parse_period(text: str) -> DateRange:
    """Parse an ISO 8601 year, month, day or instant, or an open end. Raise `ValueError` on other text."""
    if text in ("", ".."):
        return DateRange(datetime.min, datetime.max)
    if match := re.fullmatch(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?))?)?", text):
        year, month, day = (int(group) if group else None for group in match.groups())
        start = datetime(year or 0, 1 if month is None else month, 1 if day is None else day)
        next_month = (datetime(start.year, month or 12, 1) + timedelta(31)).replace(day=1)
        return DateRange(start, datetime.combine(start if day else next_month - timedelta(1), time.max))
    start = datetime.fromisoformat(text)
    start = start.astimezone(UTC).replace(tzinfo=None) if start.tzinfo else start
    return DateRange(start, start if "T" in text or ":" in text else datetime.combine(start, time.max))


def parse_date_column(cells: Mapping[int, str], location: object) -> dict[int, datetime]:
    """Parse the non-empty `cells`, by line number, of the table at `location`.

    A date such as 03/04/2021 is accepted only if other cells show whether the day or the month is first.
    """
    readings = {text: _list_readings(text) for text in set(cells.values()) if text}
    proven_formats = {next(iter(options)) for options in readings.values() if len(options) == 1}
    orders = proven_formats & {_DAY_FIRST, _MONTH_FIRST}
    timestamps = {}
    for line, text in cells.items():
        if not text:
            continue
        options = readings[text]
        values = {options[order] for order in orders if order in options} or set(options.values())
        if len(values) != 1:
            problem = "is ambiguous between day and month" if values else "is not a complete date"
            raise RsfeatureError(f"'{text}' in line {line} of {location} {problem}. Write it as YYYY-MM-DD.")
        timestamps[line] = values.pop()
    return timestamps


def _list_readings(text: str) -> dict[str, datetime]:
    """Return the timestamp that `text` denotes in each format that it matches."""
    time_of_day, readings = time.min, {}
    if match := _TIME_PATTERN.search(text):
        hour, minute, second = (int(group or 0) for group in match.groups()[:3])
        hour = hour % 12 + 12 * (match[4].lower() == "pm") if match[4] else hour
        with suppress(ValueError):
            time_of_day, text = time(hour, minute, second), text[: match.start()]
    words = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b|^[a-z]+day\b", "", text.lower()))
    if len(words) == 1:
        formats = [_COMPACT_FORMATS.get(len(words[0]), "")]
    else:  # no common convention puts the month first in a date with full stops
        formats = [*_UNAMBIGUOUS_FORMATS, _DAY_FIRST, *[_MONTH_FIRST] * ("." not in text)]
    normalized = " ".join(word[:3] if word.isalpha() else word for word in words)
    for date_format in formats:
        with suppress(ValueError):
            if 1900 <= (day := date.strptime(normalized, date_format)).year < 2100 and normalized:
                readings[date_format] = datetime.combine(day, time_of_day)
    return readings
