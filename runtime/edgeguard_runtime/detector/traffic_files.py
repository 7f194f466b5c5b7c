"""Captures and flow logs, through the traffic counters."""

import logging
from pathlib import Path
from typing import Iterator, List, Union

import numpy as np

from edgeguard_runtime.detector.traffic import Traffic, flow_array
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.capture import is_capture, open_file
from edgeguard_runtime.sources.flows import Flows, has_flows, read_flows
from edgeguard_runtime.sources.layout import read_bytes
from edgeguard_runtime.sources.recording import Tick
from edgeguard_runtime.sources.records import files_in, is_table
from edgeguard_runtime.sources.roles import USUAL, Headings
from edgeguard_runtime.sources.table import TableReader, read_csv

_log = logging.getLogger("edgeguard")


def traffic_files(
    source: Union[str, Path], headings: Headings = USUAL, read_table: TableReader = read_csv
) -> List[Path]:
    """The file itself; or the captures and flow logs in a folder and below it."""
    path = Path(source)
    if not path.is_dir():
        return [path]
    usable = {file: is_traffic(file, headings, read_table) for file in files_in(path)}
    if not any(usable.values()):
        raise InputError(
            f"{path} holds no capture, and no flow log with times, addresses and packet counts."
        )
    others = [str(file.relative_to(path)) for file in usable if not usable[file]]
    if others:
        shown = ", ".join(others[:10]) + f" and {len(others) - 10} more" * (len(others) > 10)
        _log.warning("%s: skipped what is neither a capture nor a flow log: %s", path, shown)
    return [file for file in usable if usable[file]]


def is_traffic(path: Path, headings: Headings, read_table: TableReader) -> bool:
    try:
        return has_flows(path, headings, read_table) if is_flow_log(path) else is_capture(path)
    except InputError:
        return False


def is_flow_log(path: Path) -> bool:
    """By its name, or else by being text."""
    if not path.is_file() or is_capture(path):
        return False
    return is_table(path) or b"\0" not in (read_bytes(path, 256) or b"\0")


def file_ticks(
    traffic: Traffic, path: Path, headings: Headings, read_table: TableReader
) -> Iterator[Tick]:
    if is_flow_log(path):
        yield from flow_ticks(traffic, read_flows(path, headings, read_table))
    else:
        with open_file(path) as capture:
            yield from traffic.read(capture)


def flow_ticks(traffic: Traffic, flows: Flows) -> Iterator[Tick]:
    pairs = {"packets": flows.packets, "bytes": np.nan_to_num(flows.bytes), "flags": flows.flags}
    try:
        records = flow_array(
            flows.times,
            flows.durations,
            flows.senders,
            flows.receivers,
            source_port=flows.source_ports,
            destination_port=flows.destination_ports,
            protocol=flows.protocols,
            **{name: both[:, 0] for name, both in pairs.items()},
            **{f"reply_{name}": both[:, 1] for name, both in pairs.items()},
        )
    except InputError as error:
        raise InputError(f"{flows.path}: {error}") from None
    return traffic.feed_flows(records)
