import math

import pytest

from edgeguard_runtime.sources.dates import parse_dates
from edgeguard_runtime.sources.numerals import CellError

MIDNIGHT = 1706659200  # 2024-01-31 UTC


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2024-01-31", 0),
        ("2024-01-31 13:45", 49500),
        ("2024-01-31T13:45:07.25Z", 49507.25),
        ("2024-01-31T15:45:00+02:00", 49500),
        ("2024-01-31 10:15:00 -0330", 49500),
        ("2024/1/31 13:45:00 UTC", 49500),
        ("31.01.2024 13:45:00,5", 49500.5),
        ("31/01/2024 13:45", 49500),
        ("1/31/2024 1:45 PM", 49500),
        ("1/31/2024 12:01 AM", 60),
        ("31 Jan 2024 13:45", 49500),
        ("January 31, 2024 13:45", 49500),
    ],
)
def test_spellings(text, seconds):
    assert parse_dates([text]) == [MIDNIGHT + seconds]


@pytest.mark.parametrize("days", [["01/02/2024", "31/01/2024"], ["02/01/2024", "01/31/2024"]])
def test_one_date_settles_the_order_for_its_column(days):
    assert parse_dates(days) == [MIDNIGHT + 86400, MIDNIGHT]


def test_a_missing_date_is_nan():
    assert math.isnan(parse_dates(["2024-01-31", ""])[1])


@pytest.mark.parametrize(
    ("texts", "problem"),
    [
        (["01/02/2024", "02/02/2024"], "ambiguous"),
        (["31/01/2024", "01/31/2024"], "not a valid date"),
        (["2024-02-30"], "not a valid date"),
        (["31/01/24"], "four-digit year"),
        (["2024-01-31 13:45 CET"], "not a date"),
        (["2024-01-31", "12.5"], "not a date"),
    ],
)
def test_refused(texts, problem):
    with pytest.raises(CellError, match=problem):
        parse_dates(texts)
