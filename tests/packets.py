"""Builds frames and capture files."""

import ipaddress
import struct

import numpy as np

from edgeguard_runtime.detector.flows import ACK, SYN

ICMP, TCP, UDP = 1, 6, 17
ETHERNET = 1


def ip(source, destination, protocol, body, fragment=None, extensions=(), length=None):
    """`fragment` is an offset in eights of bytes; `extensions` are IPv6 header numbers."""
    source, destination = ipaddress.ip_address(source), ipaddress.ip_address(destination)
    ends = source.packed + destination.packed
    if source.version == 4:
        length = 20 + len(body) if length is None else length
        offset = 0x4000 if fragment is None else 0x2000 | fragment
        return struct.pack("!BxHxxHBBxx", 0x45, length, offset, 64, protocol) + ends + body
    if fragment is not None:
        protocol, body = 44, struct.pack("!BxH4x", protocol, fragment << 3 | 1) + body
    for number in reversed(extensions):
        protocol, body = number, struct.pack("!BB14x", protocol, 2 if number == 51 else 1) + body
    length = len(body) if length is None else length
    return struct.pack("!B3xHBB", 0x60, length, protocol, 64) + ends + body


def tcp(source, destination, flags=ACK, payload=0, ports=(50000, 80), **options):
    """With 12 bytes of TCP options, as timestamps take."""
    header = struct.pack("!HH8xBB18x", *ports, 8 << 4, flags)
    return ip(source, destination, TCP, header + bytes(payload), **options)


def udp(source, destination, payload=0, ports=(50000, 53), **options):
    header = struct.pack("!HHHxx", *ports, 8 + payload)
    return ip(source, destination, UDP, header + bytes(payload), **options)


def icmp(source, destination, kind=8):
    return ip(source, destination, ICMP, struct.pack("!B63x", kind))


def _by_version(packet, ipv4, ipv6):
    return ipv4 if packet[0] >> 4 == 4 else ipv6


def _type(packet):
    return _by_version(packet, b"\x08\x00", b"\x86\xdd")


def ethernet(packet, tags=b""):
    return (bytes(12) + tags + _type(packet) + packet).ljust(60, b"\0")


ARP = (bytes(12) + b"\x08\x06").ljust(60, b"\0")
# Each way to wrap an IP packet: its link type, and a function.
LINKS = {
    "ethernet": (ETHERNET, ethernet),
    "vlan": (ETHERNET, lambda p: ethernet(p, b"\x81\x00\x00\x07")),
    "qinq": (ETHERNET, lambda p: ethernet(p, b"\x88\xa8\x00\x07\x81\x00\x00\x08")),
    "pppoe": (
        ETHERNET,
        lambda p: bytes(12) + b"\x88\x64\x11" + bytes(6) + _by_version(p, b"\x21", b"\x57") + p,
    ),
    "mpls": (ETHERNET, lambda p: bytes(12) + b"\x88\x47\0\1\0\x40\0\2\1\x40" + p),
    "sll": (113, lambda p: bytes(14) + _type(p) + p),
    "sll2": (276, lambda p: _type(p) + bytes(18) + p),
    "loopback": (0, lambda p: struct.pack("<I", _by_version(p, 2, 30)) + p),
    "loopback-big-endian": (0, lambda p: struct.pack(">I", _by_version(p, 2, 28)) + p),
    "loopback-openbsd": (108, lambda p: struct.pack(">I", _by_version(p, 2, 24)) + p),
    **{f"raw-{number}": (number, bytes) for number in (12, 14, 101, 228, 229)},
}


def pcap(frames, link_type=ETHERNET, snap=65535, order="<", nanoseconds=False):
    """`frames` are pairs of a time and bytes."""
    magic, units = (0xA1B23C4D, 10**9) if nanoseconds else (0xA1B2C3D4, 10**6)
    parts = [struct.pack(f"{order}IHH8xII", magic, 2, 4, snap, link_type)]
    for time, frame in frames:
        stamp, kept = divmod(round(time * 10**6) * units // 10**6, units), frame[:snap]
        parts.append(struct.pack(f"{order}4I", *stamp, len(kept), len(frame)) + kept)
    return b"".join(parts)


def pcapng(frames, link_type=ETHERNET):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        length = struct.pack("<I", len(body) + 12)
        return struct.pack("<I", kind) + length + body + length

    parts = [
        block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)),
        block(1, struct.pack("<HxxI", link_type, 65535)),
    ]
    for time, frame in frames:
        stamp = divmod(round(time * 10**6), 1 << 32)
        parts.append(block(6, struct.pack("<5I", 0, *stamp, len(frame), len(frame)) + frame))
    return b"".join(parts)


def flood_pcap(times, sources, destinations, source_ports=50000, destination_ports=80, flags=SYN):
    """Millions of TCP packets at once, from columns. Addresses are IPv4 integers."""
    template = pcap([(0, ethernet(tcp("0.0.0.0", "0.0.0.0")))])
    header, record = template[:24], template[24:]
    seconds, microseconds = np.divmod(np.round(np.asarray(times) * 1e6).astype(np.int64), 10**6)
    records = np.tile(np.frombuffer(record, np.uint8), (len(seconds), 1))
    for offset, kind, column in (
        (0, "<u4", seconds),
        (4, "<u4", microseconds),
        (42, ">u4", sources),
        (46, ">u4", destinations),
        (50, ">u2", source_ports),
        (52, ">u2", destination_ports),
        (63, "u1", flags),
    ):
        np.ndarray(len(records), kind, records, offset, len(record))[:] = column
    return header + records.tobytes()
