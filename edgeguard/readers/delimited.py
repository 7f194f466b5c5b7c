"""CSV and TSV through polars."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from edgeguard.readers.series import to_cells
from edgeguard_runtime.sources.cells import Table, has_decimal_comma
from edgeguard_runtime.sources.columns import Column, heading_key
from edgeguard_runtime.sources.layout import (
    HEAD_BYTES,
    Layout,
    decode,
    find_layout,
    report_cut_line,
    report_short_number,
)


def read_delimited(path: Path, data: bytes, columns: Sequence[Column]) -> Table | None:
    """None unless each line is one row: the plain reader then reads the file, or says why not."""
    layout = find_layout(path, data, columns)
    if b"\r" in data[:HEAD_BYTES].replace(b"\r\n", b"")[:-1]:
        return None
    end = data.rfind(b"\n") + 1
    cut = layout.unfinished and len(_split(data[end:], layout)) < len(layout.header)
    if cut:
        last, data, layout = data[end:], data[:end], layout._replace(unfinished=False)
    frame = _frame(data, layout, columns)
    if frame is None or frame.is_empty():
        return None
    kept = _data_rows(data, frame, layout, columns)
    # Where other rows end early, the last may be whole.
    if kept is None or (cut and not _all_as_long(data, frame, layout, last)):
        return None
    lines = layout.line + 1 + np.flatnonzero(kept)
    cut_line = layout.line + 1 + frame.height
    frame = frame if kept.all() else frame.filter(kept)
    found = {name: frame[:, places[0]] for name, places in layout.places.items()}
    for name, (_, *copies) in layout.places.items():
        if not all(frame[:, copy].equals(found[name]) for copy in copies):
            return None
    cells = to_cells(found, columns)
    # Beside a decimal comma, a 1.234 that polars has parsed may have meant a thousand.
    if _has_floats(frame) and has_decimal_comma(cells, columns):
        return None
    if cut and last.strip():
        report_cut_line(path, cut_line)
    if layout.unfinished and frame.width - 1 in layout.numeric_places(columns) and len(lines) > 1:
        ends = frame[:, -1].fill_null("")
        if (ends[:-1].str.len_chars() > len(ends[-1])).all():
            report_short_number(path, ends[-1], lines[-1])
    return Table(path, layout, columns, lines, cells)


def _split(line: bytes, layout: Layout) -> list[str]:
    text = decode(line[:100_000]).replace("\r", "")
    return next(csv.reader([text], delimiter=layout.delimiter, skipinitialspace=True), [])


def _frame(data: bytes, layout: Layout, columns: Sequence[Column]) -> pl.DataFrame | None:
    """A row for each line below the header, with numbers parsed if all are plainly written."""
    stream = io.BytesIO(data)
    for _ in range(layout.line):
        stream.readline()
    quoted = data.find(b'"', stream.tell()) >= 0
    first = _split(stream.readline().rstrip(b"\n"), layout)
    numeric = {p for p in layout.numeric_places(columns) if p < len(first) and _is_float(first[p])}
    if layout.unfinished:
        numeric.discard(len(layout.header) - 1)
    # Every column is read, as only then does polars notice a row with too many cells.
    width = max(len(layout.header), len(first))
    single = {p for c in columns if c.single for p in layout.places.get(c.name, ())}
    typed = {str(p): pl.Float32 if p in single else pl.Float64 for p in numeric}
    commas = layout.delimiter != "," and re.search(rb"\d,\d", data[:HEAD_BYTES])
    for floats in ({},) if commas else (typed, {}):
        try:
            frame = pl.read_csv(
                data,
                has_header=False,
                skip_lines=layout.line,
                separator=layout.delimiter,
                quote_char='"' if quoted else None,
                schema={str(p): floats.get(str(p), pl.String) for p in range(width)},
                null_values=dict.fromkeys(floats, "-") if layout.delimiter == "\t" else None,
                encoding="utf8-lossy",
            )
        except pl.exceptions.PolarsError:
            continue
        spare = frame[:, len(layout.header) :]
        if any(series.null_count() < frame.height for series in spare):
            return None
        if quoted and not _quotes_are_plain(data, frame, layout):
            return None
        return frame[:, : len(layout.header)]
    return None


def _has_floats(frame: pl.DataFrame) -> bool:
    return any(dtype.is_float() for dtype in frame.dtypes)


def _is_float(cell: str) -> bool:
    return pl.Series([cell]).cast(pl.Float64, strict=False).null_count() == 0


def _quotes_are_plain(data: bytes, frame: pl.DataFrame, layout: Layout) -> bool:
    """No quote hides a line break, or stands after a space, where polars takes it for text."""
    lines = data.count(b"\n") + layout.unfinished
    texts = (series for series in frame if series.dtype == pl.String)
    return frame.height == lines - layout.line and not any(
        series.str.contains(r'^ +"').any() for series in texts
    )


def _data_rows(
    data: bytes, frame: pl.DataFrame, layout: Layout, columns: Sequence[Column]
) -> np.ndarray | None:
    """Masks all but blank rows and repeats of the header. None if a row is too short."""
    kept = np.ones(frame.height, bool)
    if not _has_floats(frame):
        place = next(p for p in reversed(range(frame.width)) if heading_key(layout.header[p]))
        keys = frame[:, place].str.replace_all(r"[^\w%]|_", "").str.to_lowercase()
        for row in (keys == heading_key(layout.header[place])).arg_true():
            joined = "".join(cell or "" for cell in frame.row(row))
            if heading_key(joined) != heading_key("".join(layout.header)):
                return None
            kept[row] = False
    # polars pads blank and short lines with nulls.
    shortest = layout.shortest_row(columns)
    tail = frame[:, max(shortest - 1, min(1, frame.width - 1)) :]
    padded = tail.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if padded.any():
        lines = _lines(data, layout).filter(padded)
        blank = lines.str.strip_chars(layout.delimiter + ' \t\r"') == ""
        whole = lines.str.count_matches(layout.delimiter, literal=True) >= shortest - 1
        if not (blank | whole).all():
            return None
        kept[padded.arg_true().filter(blank).to_numpy()] = False
    return kept


def _all_as_long(data: bytes, frame: pl.DataFrame, layout: Layout, last: bytes) -> bool:
    """Whether every row has more cells than `last`."""
    cells = len(_split(last, layout))
    if not frame[:, -1].has_nulls():
        return True
    counts = _lines(data, layout).str.count_matches(layout.delimiter, literal=True)
    return bool(((counts >= cells) | (counts == 0)).all())


def _lines(data: bytes, layout: Layout) -> pl.Series:
    return (
        pl.read_csv(
            data,
            has_header=False,
            skip_lines=layout.line,
            separator="\0",
            quote_char=None,
            schema={"line": pl.String},
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
        )
        .to_series()
        .fill_null("")
    )
