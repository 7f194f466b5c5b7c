"""A table's cells as values, whichever reader split the file into them."""

import logging
import unicodedata
from pathlib import Path
from typing import Callable, Dict, List, NamedTuple, Sequence, Union

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.columns import Column, Kind, near_misses
from edgeguard_runtime.sources.dates import is_date, parse_dates
from edgeguard_runtime.sources.layout import Layout
from edgeguard_runtime.sources.numerals import (
    CellError,
    is_meant_as_number,
    is_missing,
    parse_number,
    shows_decimal_comma,
)

_log = logging.getLogger("edgeguard")

# As seconds this is the year 5138, and as milliseconds 1973.
_LATEST_TIME_S = 1e11
# Spreadsheets count days from 1900. These are the years 2000 to 2050.
_DAY_NUMBERS = (36526, 54789)


class Text(NamedTuple):
    """A column of text, kept so that each distinct cell is interpreted only once."""

    distinct: List[str]  # in order of appearance, without surrounding spaces
    codes: np.ndarray  # integers [rows], index `distinct`

    def cell(self, row: int) -> str:
        return self.distinct[self.codes[row]]

    def cells(self) -> List[str]:
        return [self.distinct[code] for code in self.codes]

    def take(self, rows: np.ndarray) -> "Text":
        """`distinct` keeps the cells of the other rows."""
        return Text(self.distinct, self.codes[rows])

    def map(self, change: Callable[[str], str]) -> "Text":
        """Cells that become equal get one code."""
        changed = to_text([change(cell) for cell in self.distinct])
        return Text(changed.distinct, changed.codes[self.codes])

    def where(self, test: Callable[[str], bool]) -> np.ndarray:
        """Masks the rows whose cell passes."""
        return np.array([test(cell) for cell in self.distinct], bool)[self.codes]

    def present(self) -> List[str]:
        return [self.distinct[code] for code in np.flatnonzero(np.bincount(self.codes))]


def to_text(cells: Sequence[str]) -> Text:
    seen: Dict[str, int] = {}
    codes = [seen.setdefault(cell, len(seen)) for cell in cells]
    return Text([cell.strip() for cell in seen], np.array(codes, np.int64))


Cells = Dict[str, Union[Text, np.ndarray]]


class Table:
    """Typed columns by name, and the line of the file that each row came from."""

    def __init__(
        self, path: Path, layout: Layout, columns: Sequence[Column], lines: np.ndarray, cells: Cells
    ) -> None:
        """`cells` has each column present, as text or as numbers that the reader has parsed."""
        self.path = path
        self.layout = layout
        self.lines = lines
        self.text: Dict[str, Text] = {}
        self.numbers: Dict[str, np.ndarray] = {}  # NaN if missing; times in seconds
        decimal_comma = has_decimal_comma(cells, columns)
        for column in columns:
            if column.name not in cells:
                self._add_absent(column, layout.header)
                continue
            raw = cells[column.name]
            if not isinstance(raw, Text):
                self._add_numbers(column, raw)
            elif column.kind.is_text or (column.kind is Kind.EITHER and _is_words(raw)):
                self._add_text(column, raw)
            else:
                self._add_numbers(column, self._parse(column, raw, decimal_comma))

    @property
    def rows(self) -> np.ndarray:
        """Each row's number among the file's data rows, from 0."""
        # A file with no header line may hold events that the reader has passed over.
        return np.arange(len(self.lines)) if self.layout.line else self.lines - 1

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def refuse(self, rows: np.ndarray, name: str, problem: str) -> None:
        """Raises for the first of the masked rows, quoting its cell in column `name`."""
        if rows.any():
            row = int(rows.argmax())
            cell = self.text[name].cell(row) if name in self.text else self.numbers[name][row]
            shown = repr(cell) if isinstance(cell, str) else f"{cell:.15g}"
            raise self.error(row, f"{name} {shown} {problem}")

    def warn(self, rows: np.ndarray, what: str) -> None:
        """Reports the masked rows in one message."""
        if rows.any():
            first = self.lines[rows.argmax()]
            _log.warning("%s: %s: %d, the first on line %d.", self.path, what, rows.sum(), first)

    def _add_absent(self, column: Column, header: Sequence[str]) -> None:
        for heading in near_misses(header, column):
            wanted = column.name + (f" ({column.unit})" if column.unit else "")
            _log.warning("%s: ignored column %r; only %r is read.", self.path, heading, wanted)
        if column.kind.is_text:
            self.text[column.name] = Text([""], np.zeros(len(self.lines), np.int64))
        else:
            self.numbers[column.name] = np.full(len(self.lines), np.nan)

    def _add_text(self, column: Column, text: Text) -> None:
        # Systems differ in how they store an accented letter.
        composed = [unicodedata.normalize("NFC", cell) for cell in text.distinct]
        self.text[column.name] = Text(composed, text.codes)
        # Names that lost a letter in decoding could pass for one another.
        damaged = np.array(["\ufffd" in cell for cell in text.distinct], bool)
        if column.kind is Kind.TEXT and damaged.any():
            self.refuse(damaged[text.codes], column.name, "is not UTF-8. Save as 'CSV UTF-8'.")

    def _add_numbers(self, column: Column, values: np.ndarray) -> None:
        infinite = np.isinf(values)
        self.numbers[column.name] = np.where(infinite, np.nan, values) if infinite.any() else values
        if column.kind is Kind.TIME:
            self.numbers[column.name] = self.numbers[column.name] / column.per_second
            self._check_seconds(column)

    def _check_seconds(self, column: Column) -> None:
        name, times = column.name, self.numbers[column.name]
        self.refuse(
            outside(times, -_LATEST_TIME_S, _LATEST_TIME_S),
            name,
            "is too large for seconds. Convert milliseconds or finer units to seconds."
            + column.advice,
        )
        if not outside(times, *_DAY_NUMBERS).any():
            known = times[~np.isnan(times)]
            if (known % 1).any() and np.ptp(known) < 31:
                _log.warning(
                    "%s: %s is read as seconds, but looks like a spreadsheet's day numbers. "
                    "If it is, format the column as dates.",
                    self.path,
                    name,
                )

    def _parse(self, column: Column, text: Text, decimal_comma: bool) -> np.ndarray:
        first = next((cell for cell in text.distinct if not is_missing(cell)), "")
        try:
            if column.kind is Kind.TIME and is_date(first):
                values = parse_dates(text.distinct)
            else:
                values = [parse_number(cell, decimal_comma) for cell in text.distinct]
        except CellError as error:
            row = int((text.codes == text.distinct.index(error.text)).argmax())
            problem = f"{column.name} {error.text!r} {error}"
            if column.kind is Kind.TIME and not is_date(first):
                problem += " Times are all seconds, or all dates like 2024-01-31T13:45:00Z."
            raise self.error(row, problem + column.advice) from None
        return np.array(values, np.float64)[text.codes]


def has_decimal_comma(cells: Cells, columns: Sequence[Column]) -> bool:
    numeric = (cells.get(column.name) for column in columns if not column.kind.is_text)
    return any(shows_decimal_comma(c.distinct) for c in numeric if isinstance(c, Text))


def _is_words(text: Text) -> bool:
    """A stray word among numbers is a fault to report, and does not make them a category."""
    filled = [cell for cell in text.distinct if not is_missing(cell)]
    return bool(filled) and 2 * sum(map(is_meant_as_number, filled)) < len(filled)


def outside(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Masks the values beyond the limits. A missing value is not among them."""
    with np.errstate(invalid="ignore"):
        return (values < low) | (values > high)
