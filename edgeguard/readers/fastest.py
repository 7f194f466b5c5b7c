"""Picks the quicker reader for a file, counting the time that polars takes to import."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from edgeguard_runtime.sources.columns import Column
from edgeguard_runtime.sources.layout import is_parquet, read_bytes
from edgeguard_runtime.sources.table import Table, read_csv

# Unpacked. Below this, the plain reader is done before polars has loaded.
_LARGE_BYTES = 3_000_000


def fastest_table_reader(path: Path, columns: Sequence[Column]) -> Table:
    head = read_bytes(path, 2 * _LARGE_BYTES if columns else 4)
    large = len(head) > _LARGE_BYTES
    if not (large or is_parquet(head)) or not importlib.util.find_spec("polars"):
        return read_csv(path, columns)
    from edgeguard.readers.table import read_table

    return read_table(path, columns)
