"""Reads regular tables with polars, and leaves the irregular ones to the runtime's reader."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from edgeguard.readers.delimited import read_delimited
from edgeguard.readers.series import to_cells
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.cells import Table
from edgeguard_runtime.sources.columns import Column, match_columns
from edgeguard_runtime.sources.exporters import EVE_EVENT, EVE_FLOW
from edgeguard_runtime.sources.json_lines import Key, is_json_lines, json_layout
from edgeguard_runtime.sources.layout import (
    Layout,
    is_parquet,
    read_bytes,
    report_cut_line,
    require_columns,
)
from edgeguard_runtime.sources.table import read_csv


def read_table(path: Path, columns: Sequence[Column]) -> Table:
    """Gives what `read_csv` gives, errors and warnings included, but faster. Also reads Parquet."""
    if is_parquet(read_bytes(path, 4)):
        return _read_parquet(path, columns)
    if not columns:
        return read_csv(path, columns)
    data = read_bytes(path)
    read = _read_json_lines if is_json_lines(data) else read_delimited
    return read(path, data, columns) or read_csv(path, columns)


def _read_parquet(path: Path, columns: Sequence[Column]) -> Table:
    try:
        file = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        schema = file.collect_schema()
        names = [n for n, kind in schema.items() if not (kind.is_nested() or kind == pl.Binary)]
        header = [name.strip() for name in names]
        layout = Layout("", 0, header, match_columns(header, columns))
        require_columns(path, layout, columns)
        frame = file.select(
            pl.nth(schema.names().index(names[places[0]])).alias(name)
            for name, places in layout.places.items()
        ).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{path} is damaged Parquet ({error}). Copy the file again.") from error
    cells = to_cells(frame.to_dict(), columns)
    return Table(path, layout, columns, 1 + np.arange(frame.height), cells)


def _read_json_lines(path: Path, data: bytes, columns: Sequence[Column]) -> Table | None:
    layout, keys, eve = json_layout(path, data, columns)
    wanted = {name: keys[places[0]] for name, places in layout.places.items()}
    end = data.rfind(b"\n") + 1
    cut = bool(data[end:].strip()) and not _is_json(data[end:])
    data = data[:end] if cut else data
    try:
        frame = pl.read_ndjson(data, schema=_schema([*wanted.values(), (EVE_EVENT,)]))
    except pl.exceptions.PolarsError:
        return None
    # Blank lines would put the line numbers out.
    if frame.height != data.rstrip().count(b"\n") + 1:
        return None
    if cut:
        report_cut_line(path, data.count(b"\n") + 1)
    lines = 1 + np.arange(frame.height)
    if eve:
        flows = frame[EVE_EVENT].eq_missing(EVE_FLOW)
        frame, lines = frame.filter(flows), lines[flows.to_numpy()]
    found = {name: _field(frame, key) for name, key in wanted.items()}
    return Table(path, layout, columns, lines, to_cells(found, columns))


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _schema(keys: list[Key]) -> dict[str, Any]:
    """Text throughout, as a typed column would turn a stray word into a missing value."""
    inner = {key[0]: [k[1:] for k in keys if k[0] == key[0] and k[1:]] for key in keys}
    return {name: pl.Struct(_schema(rest)) if rest else pl.String for name, rest in inner.items()}


def _field(frame: pl.DataFrame, key: Key) -> pl.Series:
    series = frame[key[0]]
    for name in key[1:]:
        series = series.struct.field(name)
    return series
