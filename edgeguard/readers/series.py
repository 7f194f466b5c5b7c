"""Columns that polars has read, as the cells that the runtime's rules take."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from edgeguard_runtime.sources.cells import Cells, Text, has_decimal_comma
from edgeguard_runtime.sources.columns import Column, Kind
from edgeguard_runtime.sources.dates import is_date, parse_dates
from edgeguard_runtime.sources.numerals import MISSING, CellError

_CLOCK = r"^[^:]+:[0-5]\d(:[0-5]\d(\.\d+)?)?([^\d:.,].*)?$"


def to_cells(found: dict[str, pl.Series], columns: Sequence[Column]) -> Cells:
    """Whatever is not plainly a number or a date stays text, for the runtime to read or refuse."""
    kinds = {column.name: column.kind for column in columns}
    cells: Cells = {name: _cells(series, kinds[name]) for name, series in found.items()}
    if has_decimal_comma(cells, columns):
        # Then 1.234 may mean a thousand.
        cells.update({name: _text(s) for name, s in found.items() if s.dtype == pl.String})
    return cells


def _cells(series: pl.Series, kind: Kind) -> Text | np.ndarray:
    if kind is Kind.TIME and series.dtype in (pl.Datetime, pl.Date):
        return series.dt.epoch("us").to_numpy() / 1e6
    if not kind.is_text and series.dtype.is_numeric():
        return (series if series.dtype == pl.Float32 else series.cast(pl.Float64)).to_numpy()
    series = series.cast(pl.String)
    if kind.is_text:
        return _text(series)
    dated = kind is Kind.TIME and is_date(str(series.drop_nulls().first()).strip())
    values = _dates(series) if dated else _numbers(series)
    return _text(series) if values is None else values


def _text(series: pl.Series) -> Text:
    series = series.fill_null("")
    distinct = series.unique(maintain_order=True)
    codes = series.cast(pl.Enum(distinct)).to_physical().to_numpy()
    return Text(distinct.str.strip_chars().to_list(), codes.astype(np.int64))


def _numbers(series: pl.Series) -> np.ndarray | None:
    numbers = series.cast(pl.Float64, strict=False)
    if numbers.null_count() > series.null_count():
        series = series.str.strip_chars()
        numbers = series.cast(pl.Float64, strict=False)
        if not series.filter(numbers.is_null()).str.to_lowercase().is_in(MISSING).all():
            return None
    return numbers.to_numpy()


def _dates(series: pl.Series) -> np.ndarray | None:
    """The runtime reads each distinct hour, in whatever spelling, and polars the rest."""
    series = series.str.strip_chars()
    if not series.str.contains(_CLOCK).all():
        return None
    hour, rest = series.str.splitn(":", 2).struct.unnest()
    after = rest.str.slice(2)
    zone = after.str.strip_chars_start("0123456789:.")
    seconds = after.str.head(after.str.len_bytes() - zone.str.len_bytes()).str.slice(1)
    hours = _text(hour + ":00" + zone)
    try:
        starts = np.array(parse_dates(hours.distinct))[hours.codes]
    except CellError:
        return None
    minutes = rest.str.head(2).cast(pl.Float64).to_numpy()
    return starts + 60 * minutes + seconds.cast(pl.Float64, strict=False).fill_null(0).to_numpy()
