"""Opens a delimited file and finds its header, which may lie below a title."""

import csv
import gzip
import logging
import re
import zlib
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Sequence, Set, Tuple

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.columns import Column, match_columns
from edgeguard_runtime.sources.numerals import is_missing
from edgeguard_runtime.sources.zeek import is_zeek_log, zeek_to_tsv

HEAD_BYTES = 262144
_DELIMITERS = ",;\t|"
_HEAD_LINES = 50
_WORD = re.compile(r"^[^\W\d]|[^\W\d]{2}")
# Loggers write the degree signs of their headers in Latin-1.
_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}

_log = logging.getLogger("edgeguard")


class Layout(NamedTuple):
    delimiter: str
    line: int  # of the header, from 1; 0 in a format that has no header line
    header: List[str]
    places: Dict[str, List[int]]  # as `match_columns` gives them
    unfinished: bool = False  # the last row has no line break, so its last cell may be cut short

    def numeric_places(self, columns: Sequence[Column]) -> Set[int]:
        return {p for c in columns if not c.kind.is_text for p in self.places.get(c.name, ())}

    def shortest_row(self, columns: Sequence[Column]) -> int:
        """How many cells a row needs to reach every required column."""
        return 1 + max((self.places[c.name][0] for c in columns if c.required), default=0)


def read_bytes(path: Path, limit: int = -1) -> bytes:
    """The file, or its first `limit` bytes, unpacked. A Zeek log comes as plain TSV."""
    try:
        with gzip.open(str(path)) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(limit)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read: {error}. Check the path, or copy the file again."
        ) from error
    return zeek_to_tsv(path, data) if is_zeek_log(data) else data


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1")


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def find_layout(path: Path, data: bytes, columns: Sequence[Column]) -> Layout:
    """The header is the line that, split by some delimiter, names most of the columns."""
    if is_parquet(data):
        raise InputError(f"{path} is Parquet, which needs polars. Install it, or convert to CSV.")
    lines = [
        line.decode("utf-8-sig", "surrogateescape").translate(_LATIN_1)
        for line in data[:HEAD_BYTES].splitlines()[:_HEAD_LINES]
    ]
    if not "".join(lines).strip():
        raise InputError(f"{path} is empty. It needs the header {_required(columns) or 'row'}.")
    if "\0" in "".join(lines)[:80]:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    layout = _best_match(lines, columns) if columns else _likeliest_header(lines)
    require_columns(path, layout, columns)
    return layout._replace(unfinished=not data.endswith((b"\n", b"\r")))


def require_columns(path: Path, layout: Layout, columns: Sequence[Column]) -> None:
    missing = [c.names[0] for c in columns if c.required and c.name not in layout.places]
    if missing:
        raise InputError(
            f"{path}, line {layout.line or 1}: no column {' or '.join(map(repr, missing))} among "
            f"{layout.header}. Name the columns {_required(columns)}."
        )


def report_cut_line(path: Path, line: int) -> None:
    _log.warning("%s: dropped line %d, which is cut short.", path, line)


def report_short_number(path: Path, cell: str, line: int) -> None:
    _log.warning("%s: %r at the end of line %d may be cut short.", path, cell, line)


def _candidates(lines: List[str]) -> Iterator[Layout]:
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            # The csv module refuses a cell of more than 128 KB.
            trimmed = line[:131000].replace("\0", "").rstrip(delimiter + " ")
            cells = next(csv.reader([trimmed], delimiter=delimiter, skipinitialspace=True))
            yield Layout(delimiter, number, [cell.strip() for cell in cells], {})


def _best_match(lines: List[str], columns: Sequence[Column]) -> Layout:
    layouts = []
    for candidate in _candidates(lines):
        layouts.append(candidate._replace(places=match_columns(candidate.header, columns)))
        # No later line can do better.
        if len(layouts[-1].places) == len(columns) > 1:
            break
    return max(layouts, key=lambda c: (len(c.places), -c.line, len(c.header)))


def _likeliest_header(lines: List[str]) -> Layout:
    """A header is as wide as the rows below it, and has more words than they have."""
    candidates = list(_candidates(lines))

    def likeness(layout: Layout) -> Tuple[bool, int, int, int]:
        below = [c for c in candidates if c.delimiter == layout.delimiter and c.line > layout.line]
        widths = sorted(len(c.header) for c in below if c.header) or [len(layout.header)]
        words = {cell for cell in layout.header if _WORD.search(cell) and not is_missing(cell)}
        fits = 1 < widths[len(widths) // 2] <= len(layout.header)
        return fits, len(words), -layout.line, len(layout.header)

    return max(candidates, key=likeness)


def _required(columns: Sequence[Column]) -> str:
    return ", ".join(c.name + (f" ({c.unit})" if c.unit else "") for c in columns if c.required)
