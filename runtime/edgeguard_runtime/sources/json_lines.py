"""JSON lines as a table. A nested key is a column with a dotted name, such as `flow.start`."""

import json
import re
from pathlib import Path
from typing import Any, Dict, Iterator, List, Sequence, Tuple

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.cells import Cells, Table, to_text
from edgeguard_runtime.sources.columns import Column, match_columns
from edgeguard_runtime.sources.exporters import EVE_EVENT, EVE_FLOW, is_eve, omitted_keys
from edgeguard_runtime.sources.layout import (
    HEAD_BYTES,
    Layout,
    decode,
    report_cut_line,
    require_columns,
)

Key = Tuple[str, ...]  # from the outermost object inwards


def is_json_lines(data: bytes) -> bool:
    """True also of other JSON, so that it is refused as what it is."""
    head = decode(data[:HEAD_BYTES])
    # A k7 trace is one line of JSON above a CSV file.
    return bool(re.match(r"\s*(\[\s*)?\{", head)) and not re.match(r".*\}\r?\n\w", head)


def read_json_lines(path: Path, data: bytes, columns: Sequence[Column]) -> Table:
    layout, keys, eve = json_layout(path, data, columns)
    lines, records = [], []
    for line, record in _records(path, data) if columns else ():
        if _is_row(record, eve):
            lines.append(line)
            records.append(record)
    cells: Cells = {
        name: to_text([_cell(record, keys[places[0]]) for record in records])
        for name, places in layout.places.items()
    }
    return Table(path, layout, columns, np.array(lines, np.int64), cells)


def json_layout(
    path: Path, data: bytes, columns: Sequence[Column]
) -> Tuple[Layout, List[Key], bool]:
    """Also the key of each column, and whether the file is Suricata's.

    The columns are the keys of the first records, and those that their exporter can add.
    """
    head = data if len(data) < HEAD_BYTES else data[: data.rfind(b"\n", 0, HEAD_BYTES) + 1]
    records = [record for _, record in _records(path, head, report=False)]
    eve = bool(records) and is_eve(records[0])
    found = [key for record in records if _is_row(record, eve) for key in _keys(record)]
    keys: Dict[str, Key] = {}
    for key in found + (omitted_keys(records[0]) if records else []):
        keys.setdefault(".".join(key), key)
    header = sorted(keys)
    layout = Layout("", 0, header, match_columns(header, columns))
    require_columns(path, layout, columns)
    return layout, [keys[name] for name in header], eve


def _records(path: Path, data: bytes, report: bool = True) -> Iterator[Tuple[int, Dict[str, Any]]]:
    lines = re.split(r"\r\n?|\n", decode(data))
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            yield number, record
        elif number < len(lines) or number == 1:
            raise InputError(
                f"{path}, line {number}: {line[:60]!r} is not a JSON object. "
                "Write one whole object on each line, or remove the line."
            )
        elif report:
            report_cut_line(path, number)


def _is_row(record: Dict[str, Any], eve: bool) -> bool:
    """Suricata logs alerts, DNS queries and statistics among its flows."""
    return not eve or record.get(EVE_EVENT) == EVE_FLOW


def _keys(record: Dict[str, Any]) -> Iterator[Key]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from ((name, *key) for key in _keys(value))
        elif not isinstance(value, list):
            yield (name,)


def _cell(record: Any, key: Key) -> str:
    for name in key:
        record = record.get(name) if isinstance(record, dict) else None
    if isinstance(record, bool):
        return "true" if record else "false"
    return "" if record is None else str(record)
