"""The plain reader of CSV, TSV, Zeek logs and JSON lines, gzipped or not."""

import csv
import io
from pathlib import Path
from typing import Callable, List, Sequence, Tuple

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.cells import Cells, Table, to_text
from edgeguard_runtime.sources.columns import Column, heading_key
from edgeguard_runtime.sources.json_lines import is_json_lines, read_json_lines
from edgeguard_runtime.sources.layout import (
    HEAD_BYTES,
    Layout,
    decode,
    find_layout,
    read_bytes,
    report_cut_line,
    report_short_number,
)

TableReader = Callable[[Path, Sequence[Column]], Table]
Row = Tuple[str, ...]  # a tuple of strings, unlike a list, costs the garbage collector nothing


class TwinColumnsError(InputError):
    """Two columns with one heading hold different values."""


def read_csv(path: Path, columns: Sequence[Column]) -> Table:
    """Reads `columns` and ignores the file's others. With none, it reads the header alone."""
    data = read_bytes(path, -1 if columns else HEAD_BYTES)
    if is_json_lines(data):
        return read_json_lines(path, data, columns)
    layout = find_layout(path, data, columns)
    if not columns:
        return Table(path, layout, columns, np.zeros(0, np.int64), {})
    lines, rows = _split(path, decode(data), layout)
    if len(rows) > 1 and layout.unfinished and lines[-1] == len(data.splitlines()):
        layout = _check_unfinished_line(path, layout, columns, lines, rows)
    _even_out(path, layout, columns, lines, rows)

    cells: Cells = {}
    by_place = list(zip(*rows)) or [()] * len(layout.header)
    for name, (place, *copies) in layout.places.items():
        cells[name] = to_text(by_place[place])
        for copy in copies:
            if any(row[copy].strip() != row[place].strip() for row in rows):
                raise TwinColumnsError(
                    f"{path}: columns {place + 1} and {copy + 1} are both {name!r}, but differ. "
                    "Remove or rename one."
                )
    return Table(path, layout, columns, np.array(lines, np.int64), cells)


def _split(path: Path, text: str, layout: Layout) -> Tuple[List[int], List[Row]]:
    """The rows below the header, and their lines, without blank rows and repeats of the header."""
    stream = io.StringIO(text, newline=None)
    above = [stream.readline() for _ in range(layout.line)]
    reader = csv.reader(stream, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
    header = heading_key(above[-1])
    lines, rows = [], []
    line = layout.line + 1
    try:
        for row in reader:
            joined = "".join(row).strip()
            # Testing the last letter first spares nearly every row the full comparison.
            maybe_header = not joined[-1:].isdigit() or joined[-1] == header[-1:]
            if joined and not (maybe_header and heading_key(joined) == header):
                lines.append(line)
                rows.append(tuple(row))
            line = layout.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: broken CSV ({error}). Check the line's quotes, or remove it."
        ) from error
    return lines, rows


def _check_unfinished_line(
    path: Path, layout: Layout, columns: Sequence[Column], lines: List[int], rows: List[Row]
) -> Layout:
    """A last line with no line break may be where a logger or a copy stopped."""
    last, above = rows[-1], rows[:-1]
    if len(last) < min(len(layout.header), min(map(len, above))):
        report_cut_line(path, lines.pop())
        rows.pop()
        return layout._replace(unfinished=False)
    # A number that lost digits is still a number, so all we can do is point it out.
    end = len(last) - 1
    numeric = end in layout.numeric_places(columns)
    if numeric and all(len(row) > end and len(row[end]) > len(last[end]) for row in above):
        report_short_number(path, last[end], lines[-1])
    return layout


def _even_out(
    path: Path, layout: Layout, columns: Sequence[Column], lines: List[int], rows: List[Row]
) -> None:
    """Rows may leave optional cells off their end, or end in spare delimiters."""
    width, shortest = len(layout.header), layout.shortest_row(columns)
    for index, row in enumerate(rows):
        if len(row) == width:
            continue
        if len(row) < shortest or "".join(row[width:]).strip():
            raise InputError(
                f"{path}, line {lines[index]}: the header has {width} cells, but "
                f"{layout.delimiter.join(row)[:80]!r} has {len(row)}. Complete or remove the line, "
                f"and quote any cell that holds {layout.delimiter!r}."
            )
        rows[index] = row + ("",) * (width - len(row))
