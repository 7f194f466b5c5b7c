"""Numbers as people write them."""

import math
import re
from typing import Iterable

MISSING = ("", "-", "na", "n/a", "#n/a", "null", "none", "(empty)")
_HEXADECIMAL = re.compile(r"0x[\da-fA-F]{1,16}")
_MEANT_AS_NUMBER = re.compile(r"[-+\u2212(]?(\d[\d,.'\s]*|[.,]\d+)([eE][-+]?\d+)?([%)]|\s\S{1,5})?")
_WITH_COMMA = re.compile(r"[-+\u2212]?\d*,\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")


class CellError(ValueError):
    """A cell cannot be read. The table that holds it adds the file, line and column."""

    def __init__(self, text: str, problem: str) -> None:
        super().__init__(problem)
        self.text = text


def is_missing(text: str) -> bool:
    return text.lower() in MISSING or text.lower().lstrip("+-") in ("nan", "inf", "infinity")


def is_meant_as_number(text: str) -> bool:
    """True also of some that `parse_number` refuses, such as 1,234.5 or 3 V; not of an address."""
    if _HEXADECIMAL.fullmatch(text):
        return True
    return text.count(".") < 3 and _MEANT_AS_NUMBER.fullmatch(text) is not None


def plain_integer(text: str) -> str:
    """6 for 6.0, as a code becomes once it has passed through a column of floats."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", text)


def shows_decimal_comma(texts: Iterable[str]) -> bool:
    """Whether some cell has a comma that cannot be separating thousands."""
    with_comma = (text for text in texts if "," in text and _WITH_COMMA.fullmatch(text))
    return any(not _MAYBE_THOUSANDS.fullmatch(text) for text in with_comma)


def parse_number(text: str, decimal_comma: bool) -> float:
    """NaN for a missing value. `decimal_comma` is what the rest of the table shows."""
    if ("." if decimal_comma else ",") in text and _MAYBE_THOUSANDS.fullmatch(text):
        raise CellError(
            text,
            "is ambiguous: the mark may separate decimals or thousands. "
            "Write every number with a decimal point and no thousands separator.",
        )
    try:
        return float(text.replace("\u2212", "-").replace(",", "."))
    except ValueError:
        if is_missing(text):
            return math.nan
        if _HEXADECIMAL.fullmatch(text):
            return int(text, 16)
        raise CellError(
            text, "is not a number. Write it like -1234.5, with no unit, or leave it empty."
        ) from None
