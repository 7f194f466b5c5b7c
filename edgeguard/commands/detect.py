"""The device's `detect`, reading tables with polars where that is installed."""

import functools
import importlib.util
from collections.abc import Sequence
from pathlib import Path

from edgeguard_runtime.commands import detect as on_device
from edgeguard_runtime.sources.columns import Column
from edgeguard_runtime.sources.table import Table, read_csv

# Below this, reading is quicker than importing polars.
_LARGE_BYTES = 3_000_000


def fastest_table_reader(path: Path, columns: Sequence[Column]) -> Table:
    if path.stat().st_size < _LARGE_BYTES or not importlib.util.find_spec("polars"):
        return read_csv(path, columns)
    from edgeguard.readers import read_table

    return read_table(path, columns)


detect = functools.wraps(on_device.detect)(
    functools.partial(on_device.detect, read_table=fastest_table_reader)
)
