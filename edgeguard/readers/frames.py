"""Captures frame by frame, for mixing them. Counting them is much faster through `Traffic.read`."""

import ctypes
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources import libpcap
from edgeguard_runtime.sources.capture import open_file

ETHERNET = 1
_SNAP_BYTES = 262144


class Frame(NamedTuple):
    """The arguments of `Traffic.frame`."""

    time: float
    data: bytes
    link_type: int
    length: int  # on the wire


class _Header(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_long) for name in ("seconds", "microseconds")),
        *((name, ctypes.c_uint32) for name in ("captured", "length")),
    )


def read_frames(path: Path) -> Iterator[Frame]:
    header, data = ctypes.POINTER(_Header)(), ctypes.c_void_p()
    with open_file(path) as capture:
        arguments = ctypes.c_void_p(capture.handle), ctypes.byref(header), ctypes.byref(data)
        link_type = capture.link_type
        while (outcome := capture.pcap.pcap_next_ex(*arguments)) == libpcap.FRAME:
            head = header.contents
            time = head.seconds + head.microseconds / 1e6
            yield Frame(time, ctypes.string_at(data, head.captured), link_type, head.length)
        capture.carry_on(outcome)


def pcap_header(snap_bytes: int) -> bytes:
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap_bytes, ETHERNET)


def write_frames(frames: Iterable[Frame], path: Path) -> None:
    with path.open("wb") as file:
        file.write(pcap_header(_SNAP_BYTES))
        for time, data, link_type, length in frames:
            if link_type != ETHERNET:
                raise InputError("Attacks can be written only into captures of Ethernet frames.")
            stamp = divmod(round(time * 1e6), 10**6)
            file.write(struct.pack("<4I", *stamp, len(data), length) + data)
