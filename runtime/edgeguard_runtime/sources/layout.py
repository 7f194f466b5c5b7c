"""Opens a delimited file and finds its header, which may lie below a title."""

import csv
import gzip
import re
import zlib
from pathlib import Path
from typing import Dict, Iterator, List, NamedTuple, Sequence

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.columns import Column, match_columns

_DELIMITERS = ",;\t|"
_HEAD_BYTES = 65536
_HEAD_LINES = 50


class Layout(NamedTuple):
    delimiter: str
    line: int  # of the header, from 1
    header: List[str]
    places: Dict[str, List[int]]  # as `match_columns` gives them

    def shortest_row(self, columns: Sequence[Column]) -> int:
        """How many cells a row needs to reach every required column."""
        return 1 + max((self.places[c.name][0] for c in columns if c.required), default=0)


def read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        return gzip.decompress(data) if path.suffix.lower() == ".gz" else data
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read: {error}. Check the path, or copy the file again."
        ) from error


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")


def find_layout(path: Path, data: bytes, columns: Sequence[Column]) -> Layout:
    """The header is the line that, split by some delimiter, names most of the columns."""
    head = decode(data[:_HEAD_BYTES])
    if not head.strip():
        raise InputError(f"{path} is empty. It needs the header {_required(columns)}.")
    if "\0" in head[:80]:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    layout = max(_candidates(head, columns), key=lambda c: (len(c.places), -c.line, len(c.header)))
    missing = [c.names[0] for c in columns if c.required and c.name not in layout.places]
    if missing:
        raise InputError(
            f"{path}, line {layout.line}: no column {' or '.join(map(repr, missing))} among "
            f"{layout.header}. Name the columns {_required(columns)}."
        )
    return layout


def _candidates(head: str, columns: Sequence[Column]) -> Iterator[Layout]:
    for number, line in enumerate(re.split(r"\r\n?|\n", head)[:_HEAD_LINES], 1):
        for delimiter in _DELIMITERS:
            trimmed = line.replace("\0", "").rstrip(delimiter + " ")
            cells = next(csv.reader([trimmed], delimiter=delimiter, skipinitialspace=True))
            header = [cell.strip() for cell in cells]
            yield Layout(delimiter, number, header, match_columns(header, columns))


def _required(columns: Sequence[Column]) -> str:
    return ", ".join(c.name + (f" ({c.unit})" if c.unit else "") for c in columns if c.required)
