"""The device's `detect`, reading tables with polars where that is installed."""

import functools

from edgeguard.readers.fastest import fastest_table_reader
from edgeguard_runtime.commands import detect as on_device

detect = functools.wraps(on_device.detect)(
    functools.partial(on_device.detect, read_table=fastest_table_reader)
)
