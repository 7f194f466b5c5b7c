"""Captures and flow logs, through the traffic counters."""

from pathlib import Path
from typing import Iterator, List, Union

import numpy as np

from edgeguard_runtime.detector.traffic import Traffic, flow_array
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.capture import is_capture, open_file
from edgeguard_runtime.sources.flows import Flows, read_flows
from edgeguard_runtime.sources.recording import Tick
from edgeguard_runtime.sources.records import is_table
from edgeguard_runtime.sources.roles import Headings
from edgeguard_runtime.sources.table import TableReader

LABELS_SUFFIX = ".labels.csv"  # in place of its capture's
_COMPANIONS = (LABELS_SUFFIX, "origin.json")


def traffic_files(source: Union[str, Path]) -> List[Path]:
    """The file itself; or the captures in a folder and below it, or failing those the tables."""
    path = Path(source)
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.rglob("*") if not file.name.startswith("."))
    tables = (file for file in files if not file.name.endswith(_COMPANIONS) and is_table(file))
    found = list(filter(is_capture, files)) or list(tables)
    if not found:
        raise InputError(f"{path} holds no capture and no flow log.")
    return found


def is_flow_log(path: Path) -> bool:
    return is_table(path) and not is_capture(path)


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
