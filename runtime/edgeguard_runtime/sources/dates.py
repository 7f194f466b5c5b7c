"""Dates as people write them, to seconds since 1970. A date without a zone is in UTC."""

import math
import re
from datetime import datetime
from typing import Dict, List, Optional, Sequence, Tuple

from edgeguard_runtime.sources.numerals import CellError, is_missing

_STAMP = re.compile(
    r"""(?P<day> \d{1,4}([-/.])\d\d?\2\d{1,4}
               | \d\d?[- ][a-z]{3,9}[- ]\d{4}
               | [a-z]{3,9}\ \d\d?,?\ \d{4} )
        (?: (?:T|_|,?\ +) (?P<hour>[01]?\d|2[0-3]) : (?P<minute>[0-5]\d)
            (?: : (?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?) )?
            (?: \s? (?P<half>[AP]M) )?
            (?: \ ? (?:Z|UTC|GMT) )?
            (?: \ ? (?P<sign>[-+]) (?P<zone_hour>[01]\d) :? (?P<zone_minute>[0-5]\d)? )?
        )?""",
    re.IGNORECASE | re.VERBOSE,
)
# In these formats a space stands for any separator.
_UNAMBIGUOUS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_DAY_FIRST, _MONTH_FIRST = "%d %m %Y", "%m %d %Y"
_REMEDY = "Write every time as seconds, or every time like 2024-01-31T13:45:00Z."


def is_date(text: str) -> bool:
    return _STAMP.fullmatch(text) is not None


def parse_dates(texts: Sequence[str]) -> List[float]:
    """A whole column at once, because one 31/01/2024 settles what 01/02/2024 means."""
    stamps = {text: _split(text) for text in texts if not is_missing(text)}
    examples: Dict[str, str] = {}
    for text, (day, _, _) in stamps.items():
        examples.setdefault(day, text)
    midnights = _midnights(examples)
    times = {
        text: midnights[day] + 60 * minutes + seconds
        for text, (day, minutes, seconds) in stamps.items()
    }
    return [times.get(text, math.nan) for text in texts]


def _split(text: str) -> Tuple[str, int, float]:
    """The day as written, and the minutes and seconds since its midnight in UTC."""
    stamp = _STAMP.fullmatch(text)
    if stamp is None:
        raise CellError(text, f"is not a date, as others in its column are. {_REMEDY}")
    part = stamp.groupdict("0")
    hour = int(part["hour"])
    if stamp.group("half"):
        hour = hour % 12 + (12 if part["half"].upper() == "PM" else 0)
    zone = 60 * int(part["zone_hour"]) + int(part["zone_minute"])
    minutes = 60 * hour + int(part["minute"]) + (zone if part["sign"] == "-" else -zone)
    return part["day"], minutes, float(part["second"].replace(",", "."))


def _midnights(examples: Dict[str, str]) -> Dict[str, float]:
    """`examples` gives, for each day, a cell to quote in an error."""
    day_first = {day: _midnight(day, _DAY_FIRST) for day in examples}
    # Nobody writes the month first with dots.
    month_first = {
        day: _midnight(day, _DAY_FIRST if "." in day else _MONTH_FIRST) for day in examples
    }
    readings = [
        {day: seconds for day, seconds in reading.items() if seconds is not None}
        for reading in (day_first, month_first)
    ]
    other, best = sorted(readings, key=len)
    for day, text in examples.items():
        if day not in best:
            raise CellError(text, f"is not a valid date with a four-digit year. {_REMEDY}")
        if len(other) == len(examples) and other[day] != best[day]:
            raise CellError(text, f"is ambiguous: the day or the month may come first. {_REMEDY}")
    return best


def _midnight(day: str, order: str) -> Optional[float]:
    spaced = re.sub(r"\W+", " ", day)
    for spelling in _UNAMBIGUOUS + (order,):
        try:
            return (datetime.strptime(spaced, spelling) - datetime(1970, 1, 1)).total_seconds()
        except ValueError:
            continue
    return None
