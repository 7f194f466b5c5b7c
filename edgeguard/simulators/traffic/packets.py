"""The record of a packet, and the making of many at once."""

from dataclasses import dataclass

import numpy as np

from edgeguard.simulators.traffic.addresses import ADDRESS, FIRST_IPV6

Values = np.ndarray | float  # one for each, or one for all

ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
ECHO, ECHO_REPLY, UNREACHABLE = (8, 128), (0, 129), (3, 1)  # types in ICMP and in ICMPv6
MORE_FRAGMENTS, OFFSET = 0x2000, 0x1FFF
MTU = 1500

_FIELDS = [
    ("src_port", "u2"),  # zero where the packet carries no ports
    ("dst_port", "u2"),
    ("length", "u2"),  # from the start of the IP header
    ("payload", "u2"),  # after the transport header, and before fragmentation
    ("fragment", "u2"),  # MORE_FRAGMENTS and OFFSET, as in IPv4
    ("datagram", "u2"),  # shared by the fragments of one
    ("protocol", "u1"),
    ("header", "u1"),  # bytes of transport header
    ("flags", "u1"),  # TCP flags, or the ICMP type
    ("attack", "u1"),  # which attack's source sent it, from 1; zero for the rest
]
DRAFT = np.dtype([("time", "f8"), ("src", "i8"), ("dst", "i8"), *_FIELDS])
PACKET = np.dtype([("time", "f8"), ("src", ADDRESS), ("dst", ADDRESS), *_FIELDS])


@dataclass(frozen=True)
class Ends:
    """Who talks to whom, a row for each conversation."""

    src: np.ndarray
    dst: np.ndarray
    src_port: np.ndarray
    dst_port: np.ndarray
    delay: np.ndarray  # from a packet to its answer: half a round trip

    def __len__(self) -> int:
        return len(self.src)

    def __getitem__(self, rows: np.ndarray) -> "Ends":
        return Ends(*(column[rows] for column in vars(self).values()))

    @property
    def back(self) -> "Ends":
        return Ends(self.dst, self.src, self.dst_port, self.src_port, self.delay)


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For groups of these sizes: each member's group, and its place in the group."""
    counts = counts.astype(np.int64)
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (counts.cumsum() - counts)[group]


def join(*parts: np.ndarray) -> np.ndarray:
    # As bytes, because numpy would copy records one field at a time.
    return np.concatenate([part.view(np.uint8) for part in (np.empty(0, DRAFT), *parts)]).view(
        DRAFT
    )


def ip_packets(
    time: np.ndarray, ends: Ends, protocol: int, payload: Values, header: Values = 0
) -> np.ndarray:
    packets = np.zeros(len(time), DRAFT)
    packets["time"], packets["src"], packets["dst"] = time, ends.src, ends.dst
    if protocol in (TCP, UDP):
        packets["src_port"], packets["dst_port"] = ends.src_port, ends.dst_port
    packets["protocol"], packets["header"] = protocol, header
    packets["payload"] = np.clip(payload, 0, 65400)
    packets["length"] = _ip_header(packets) + packets["header"] + packets["payload"]
    packets["datagram"] = (time * 1e6).astype(np.int64)
    return packets


def segments(
    time: np.ndarray, ends: Ends, flags: Values, payload: Values = 0, header: Values = 20
) -> np.ndarray:
    packets = ip_packets(time, ends, TCP, payload, header)
    packets["flags"] = flags
    return packets


def datagrams(time: np.ndarray, ends: Ends, payload: Values) -> np.ndarray:
    return _fragmented(ip_packets(time, ends, UDP, payload, 8))


def icmp(time: np.ndarray, ends: Ends, types: tuple[int, int], payload: Values) -> np.ndarray:
    packets = ip_packets(time, ends, ICMP, payload, 8)
    ipv6 = packets["dst"] >= FIRST_IPV6
    packets["protocol"][ipv6] = ICMPV6
    packets["flags"] = np.where(ipv6, types[1], types[0])
    return _fragmented(packets)


def _ip_header(packets: np.ndarray) -> np.ndarray:
    return np.where(packets["dst"] >= FIRST_IPV6, 40, 20)


def _fragmented(packets: np.ndarray) -> np.ndarray:
    large = packets["length"] > MTU
    if not large.any():
        return packets
    whole = packets[large]
    header = _ip_header(whole)
    body = whole["length"] - header
    header[header == 40] += 8  # IPv6 adds a fragment header
    room = (MTU - header) // 8 * 8
    of, place = expand(np.ceil(body / room))
    pieces, offset = whole[of], place * room[of]
    left = body[of] - offset
    pieces["time"] += place * 1.2e-5
    pieces["length"] = header[of] + np.minimum(left, room[of])
    pieces["fragment"] = offset // 8 | MORE_FRAGMENTS * (left > room[of])
    for name in ("src_port", "dst_port", "header", "flags"):
        pieces[name][place > 0] = 0
    return join(packets[~large], pieces)
