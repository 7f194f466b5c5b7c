"""Packets as Ethernet frames that end with their headers, and scenes as files."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgeguard.readers.frames import pcap_header
from edgeguard.simulators.traffic.addresses import address_names, is_ipv4
from edgeguard.simulators.traffic.packets import (
    ICMP,
    ICMPV6,
    MORE_FRAGMENTS,
    OFFSET,
    TCP,
    UDP,
    UNREACHABLE,
)
from edgeguard.simulators.traffic.scene import Scene
from edgeguard_runtime.sources.records import LABELS_SUFFIX

_ETHERNET, _RECORD, _LONGEST_TRANSPORT = 14, 16, 44
_SNAP = _ETHERNET + 48 + _LONGEST_TRANSPORT
_CHUNK = 1 << 14  # packets encoded at once, so that their bytes stay in cache
_FRAGMENT_HEADER, _HOPS, _NO_OPERATION = 44, 64, 1


def write_scene(scene: Scene, path: str | Path) -> None:
    """Writes the pcap, and `<stem>.labels.csv` beside it."""
    path = Path(path)
    with path.open("wb") as file:
        file.write(pcap_header(_SNAP))
        for packets, data, captured in _encoded(scene.packets):
            seconds, micros = np.divmod(np.round(packets["time"] * 1e6).astype(np.int64), 10**6)
            wire = packets["length"].astype(np.int64) + _ETHERNET
            header = np.stack([seconds, micros, captured, wire], axis=1).astype("<u4")
            records = np.hstack([header.view(np.uint8), data])
            file.write(records[np.arange(_RECORD + _SNAP) < _RECORD + captured[:, None]].data)
    write_labels(scene, path)


def write_labels(scene: Scene, capture: Path) -> None:
    episodes = scene.episodes
    with capture.with_suffix(LABELS_SUFFIX).open("w", newline="") as table:
        writer = csv.writer(table, lineterminator="\n")
        writer.writerow(episodes.dtype.names or ())
        columns = (episodes[name].tolist() for name in ("start", "end", "label", "kind"))
        writer.writerows(zip(address_names(episodes["node"]), *columns, strict=True))


def frames(packets: np.ndarray) -> Iterator[tuple[float, bytes, int]]:
    """Each packet's time, its captured bytes, and its length on the wire."""
    for chunk, data, captured in _encoded(packets):
        columns = chunk["time"].tolist(), data, captured.tolist(), chunk["length"].tolist()
        for time, row, size, length in zip(*columns, strict=True):
            yield time, row[:size].tobytes(), length + _ETHERNET


def _encoded(packets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Chunks of packets, with a row of bytes for each and how many of them count."""
    for first in range(0, len(packets), _CHUNK):
        chunk = packets[first : first + _CHUNK]
        src, dst = (chunk[name].copy().view(np.uint8).reshape(-1, 16) for name in ("src", "dst"))
        ipv4 = is_ipv4(chunk["dst"])
        size = np.select([ipv4, chunk["fragment"] == 0], [20, 40], 48)
        data = np.zeros((len(chunk), _SNAP), np.uint8)
        data[:, 0], data[:, 2:6] = 2, dst[:, 12:]  # locally administered, one for each host
        data[:, 6], data[:, 8:12] = 2, src[:, 12:]
        data[:, 12:14] = _words(np.where(ipv4, 0x0800, 0x86DD))
        transport = _transport(chunk)
        for length in np.unique(size):
            rows = np.flatnonzero(size == length)
            header = (_ipv4 if length == 20 else _ipv6)(chunk.take(rows), src[rows], dst[rows])
            body = np.hstack([header[:, :length], transport[rows]])
            data[rows, _ETHERNET : _ETHERNET + body.shape[1]] = body
        yield chunk, data, _ETHERNET + size + chunk["header"]


def _words(*columns: np.ndarray | int) -> np.ndarray:
    """Columns of 16-bit numbers, as rows of bytes in network order."""
    words = np.empty((np.broadcast(*columns).size, len(columns)), ">u2")
    for place, column in enumerate(columns):
        words[:, place] = column
    return words.view(np.uint8)


def _ipv4(packets: np.ndarray, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    carried = packets["protocol"].astype(np.uint16) | _HOPS << 8
    fields = _words(0x4500, packets["length"], packets["datagram"], packets["fragment"], carried, 0)
    header = np.hstack([fields, src[:, 12:], dst[:, 12:]])
    total = header.view(">u2").sum(axis=1, dtype=np.int64)
    header[:, 10:12] = _words(-total % 0xFFFF)  # ones' complement sums are sums modulo 65,535
    return header


def _ipv6(packets: np.ndarray, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    """With a fragment header after it, for those that need one."""
    protocol, fragment = packets["protocol"].astype(np.uint16), packets["fragment"]
    following = np.where(fragment > 0, _FRAGMENT_HEADER, protocol)
    fields = _words(0x6000, 0, packets["length"] - 40, following << 8 | _HOPS)
    place = (fragment & OFFSET) << 3 | (fragment & MORE_FRAGMENTS > 0)
    return np.hstack([fields, src, dst, _words(protocol << 8, place, 0, packets["datagram"])])


def _transport(packets: np.ndarray) -> np.ndarray:
    """Sequence numbers, and checksums over payloads that are not there, are left zero."""
    protocol, flags = packets["protocol"], packets["flags"]
    header = np.zeros((len(packets), _LONGEST_TRANSPORT), np.uint8)
    length = (packets["payload"] + 8) * (protocol == UDP)
    header[:, :6] = _words(packets["src_port"], packets["dst_port"], length)
    header[:, 12], header[:, 13] = packets["header"] << 2, flags
    header[:, 14], header[:, 20:] = 0xFA * (protocol == TCP), _NO_OPERATION
    for number, unreachable, no_port in zip((ICMP, ICMPV6), UNREACHABLE, (3, 4), strict=True):
        rows = protocol == number
        header[rows, 0], header[rows, 1] = flags[rows], no_port * (flags[rows] == unreachable)
    return header
