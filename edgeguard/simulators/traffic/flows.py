"""Packets as a flow exporter reports them."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from edgeguard.simulators.traffic.addresses import ADDRESS, address_names
from edgeguard.simulators.traffic.packets import TCP

FLOW = np.dtype(
    [
        ("start", "f8"),
        ("duration", "f8"),
        ("src", ADDRESS),  # the sender of the first packet seen
        ("dst", ADDRESS),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("protocol", "u1"),
        ("src_packets", "i8"),  # sent by src
        ("dst_packets", "i8"),
        ("src_bytes", "i8"),  # from the start of the IP header
        ("dst_bytes", "i8"),
        ("src_flags", "u1"),  # every TCP flag that it sent
        ("dst_flags", "u1"),
        ("attack", "u1"),  # as in its packets
    ]
)


def flows_of(packets: np.ndarray, idle_s: float = 30, active_s: float = 120) -> np.ndarray:
    """Two-way flows by start. One ends after a silence of `idle_s`, and every `active_s`."""
    hosts = np.unique(np.append(packets["src"], packets["dst"]), return_inverse=True)[1]
    src, dst = hosts.reshape(2, -1) << 16 | np.stack([packets["src_port"], packets["dst_port"]])
    keys = np.stack([np.minimum(src, dst), np.maximum(src, dst) << 8 | packets["protocol"]])
    order = np.lexsort(keys)  # stable, so that each flow stays in time order
    packets, src, time = packets.take(order), src[order], packets["time"][order]
    opens = np.diff(keys[:, order], prepend=-1).any(axis=0) | (np.diff(time, prepend=0) > idle_s)
    age = time - time[opens][opens.cumsum() - 1]
    opens |= np.diff(age // active_s, prepend=0) > 0
    first = np.flatnonzero(opens)

    flows = np.zeros(len(first), FLOW)
    for name in ("src", "dst", "src_port", "dst_port", "protocol"):
        flows[name] = packets[name][first]
    flows["start"], flows["duration"] = time[first], np.maximum.reduceat(time, first) - time[first]
    flows["attack"] = np.maximum.reduceat(packets["attack"], first)
    forward = src == src[first][opens.cumsum() - 1]
    flags = packets["flags"] * (packets["protocol"] == TCP)
    for side, sent in (("src", forward), ("dst", ~forward)):
        flows[f"{side}_packets"] = np.add.reduceat(sent, first, dtype=np.int64)
        flows[f"{side}_bytes"] = np.add.reduceat(packets["length"] * sent, first, dtype=np.int64)
        flows[f"{side}_flags"] = np.bitwise_or.reduceat(flags * sent, first)
    return flows.take(np.argsort(flows["start"], kind="stable"))


def write_flows(flows: np.ndarray, path: Path, with_flags: bool = True) -> None:
    """A CSV file under Suricata's headings, whose bytes count Ethernet's."""
    columns: dict[str, Any] = {
        "flow.start": flows["start"],
        "flow.end": flows["start"] + flows["duration"],
        "proto": flows["protocol"],
    }
    for ours, side, way in (("src", "src", "server"), ("dst", "dest", "client")):
        packets = flows[f"{ours}_packets"]
        columns[f"{side}_ip"] = address_names(flows[ours])
        columns[f"{side}_port"] = flows[f"{ours}_port"]
        columns[f"flow.pkts_to{way}"] = packets
        columns[f"flow.bytes_to{way}"] = flows[f"{ours}_bytes"] + 14 * packets
        if with_flags:
            columns[f"tcp.tcp_flags_t{way[0]}"] = [f"{bits:02x}" for bits in flows[f"{ours}_flags"]]
    with path.open("w", newline="") as file:
        rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
        csv.writer(file, lineterminator="\n").writerows([columns, *rows])
