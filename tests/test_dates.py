from datetime import date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsfeature import RsfeatureError
from rsfeature.dates import parse_date_column
from rsfeature.options import SceneOptions


@pytest.mark.parametrize(
    ("value", "first", "last"),
    [
        ("2017", "2017-01-01", "2017-12-31"),
        (2017, "2017-01-01", "2017-12-31"),
        ("2016-02", "2016-02-01", "2016-02-29"),
        ("2017-04/2017-09", "2017-04-01", "2017-09-30"),
        ("2016-12-05 / 2017", "2016-12-05", "2017-12-31"),
        ("20170405", "2017-04-05", "2017-04-05"),
        ("2017-04-05T00:00:00Z/2017-04-07T23:00:00-02:00", "2017-04-05", "2017-04-08"),
        (date(2017, 4, 5), "2017-04-05", "2017-04-05"),
        ((date(2017, 4, 5), "2017-05"), "2017-04-05", "2017-05-31"),
    ],
)
def test_date_range_includes_both_ends(value, first, last):
    date_range, day = SceneOptions(datetime=value).date_range, timedelta(1)
    first, last = map(date.fromisoformat, (first, last))
    assert [item in date_range for item in (first - day, first, last, last + day)] == [
        False,
        True,
        True,
        False,
    ]


def test_date_range_has_open_ends_and_instants():
    for value in "../2017", "/2017", (None, 2017):
        date_range = SceneOptions(datetime=value).date_range
        assert (date(1972, 7, 23) in date_range, date(2018, 1, 1) in date_range) == (True, False)
        assert datetime(2017, 12, 31, 23, 59) in date_range
    date_range = SceneOptions(datetime="2015-12-08T10:05:00Z/..").date_range
    values = datetime(2015, 12, 8, 10, 4), datetime(2015, 12, 8, 10, 11), date(2015, 12, 8), date(2099, 1, 1)
    assert [value in date_range for value in values] == [False, True, True, True]
    assert SceneOptions().date_range is None


@pytest.mark.parametrize(
    "value", ["", "May", "2018/2017", "2017/04/05", "2017-13", "2017-00", "2017-2018", "17"]
)
def test_invalid_date_range_is_rejected(value):
    with pytest.raises(RsfeatureError, match="START/END"):
        SceneOptions(datetime=value)


@given(st.lists(st.dates(date(1972, 1, 1), date(2060, 1, 1)), max_size=4))
def test_date_column_accepts_common_spellings(days):
    days = [*days, date(2021, 3, 25)]  # the day 25 shows the order of day and month
    formats = "%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y%j", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%y"
    for date_format in *formats, "%B %d, %Y", "%A, %d %B %Y":
        for suffix, hour in ("", 0), ("T14:00:00Z", 14), (" 2:00 PM", 14), ("T140000", 14):
            cells = {line: day.strftime(date_format) + suffix for line, day in enumerate(days)}
            expected = [datetime(day.year, day.month, day.day, hour) for day in days]
            assert list(parse_date_column(cells, "list.csv").values()) == expected


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (["2021-05-06", "03/04/2021"], "ambiguous"),
        (["25/03/2021", "03/25/2021", "03/04/2021"], "ambiguous"),
        *(
            (["", text], "not a complete date")
            for text in ("13/06/20", "2020-06", "43983", "2021-02-30", "-")
        ),
    ],
)
def test_date_column_rejects_ambiguous_and_incomplete_dates(cells, problem):
    with pytest.raises(
        RsfeatureError, match=f"'{cells[-1]}' in line {len(cells) + 1} of list.csv is {problem}"
    ):
        parse_date_column(dict(enumerate(cells, 2)), "list.csv")
