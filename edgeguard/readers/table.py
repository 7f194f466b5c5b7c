"""Reads regular tables with polars, and leaves the irregular ones to the runtime's reader."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from edgeguard_runtime.sources.cells import Cells, Table, Text
from edgeguard_runtime.sources.columns import Column, Kind
from edgeguard_runtime.sources.dates import is_date
from edgeguard_runtime.sources.layout import Layout, decode, find_layout, read_bytes
from edgeguard_runtime.sources.table import read_csv


def read_table(path: Path, columns: Sequence[Column]) -> Table:
    """Gives what `read_csv` gives, errors and warnings included, but faster."""
    data = read_bytes(path)
    layout = find_layout(path, data, columns)
    frame = _regular_frame(data, layout, columns)
    if frame is None:
        return read_csv(path, columns)
    cells: Cells = {name: _cells(frame[:, places[0]]) for name, places in layout.places.items()}
    return Table(path, layout, columns, layout.line + 1 + np.arange(frame.height), cells)


def _regular_frame(data: bytes, layout: Layout, columns: Sequence[Column]) -> pl.DataFrame | None:
    """The rows below the header, if each line is one whole row of plainly written values."""
    bare_returns = b"\r" in data and data.count(b"\r") != data.count(b"\r\n")
    duplicated = any(len(places) > 1 for places in layout.places.values())
    if bare_returns or duplicated or not data.endswith(b"\n"):
        return None
    stream = io.BytesIO(data)
    for _ in range(layout.line):
        stream.readline()
    body = stream.tell()
    numeric = _numeric_places(decode(stream.readline()).split(layout.delimiter), layout, columns)
    # It takes a column of numbers to make polars stop at a repeated header.
    if not numeric or data.find(b'"', body) >= 0:
        return None
    schema = {str(i): pl.Float64 if i in numeric else pl.String for i in range(len(layout.header))}
    try:
        frame = pl.read_csv(
            data,
            has_header=False,
            skip_lines=layout.line,
            separator=layout.delimiter,
            quote_char=None,
            schema=schema,
        )
    except pl.exceptions.PolarsError:
        return None
    # polars pads blank and short lines with nulls.
    tail = frame[:, layout.shortest_row(columns) - 1 :]
    return None if tail.select(pl.all_horizontal(pl.all().is_null()).any()).item() else frame


def _numeric_places(first_row: list[str], layout: Layout, columns: Sequence[Column]) -> set[int]:
    dates = {place for place, cell in enumerate(first_row) if is_date(cell.strip())}
    present = (c for c in columns if c.kind is not Kind.TEXT and c.name in layout.places)
    return {layout.places[column.name][0] for column in present} - dates


def _cells(series: pl.Series) -> Text | np.ndarray:
    if series.dtype == pl.Float64:
        return series.to_numpy()
    series = series.fill_null("")
    distinct = series.unique(maintain_order=True)
    codes = series.cast(pl.Enum(distinct)).to_physical().to_numpy()
    return Text([cell.strip() for cell in distinct], codes)
