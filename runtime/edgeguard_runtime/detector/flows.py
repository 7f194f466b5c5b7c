"""Arrays of flow records: made from columns, and cut into seconds."""

import ipaddress
import socket
from typing import Any, Iterator, Sequence, Tuple

import numpy as np

from edgeguard_runtime.detector.binding import FLOW
from edgeguard_runtime.errors import InputError

Addresses = Tuple[Sequence[str], np.ndarray]  # the distinct ones, and an index for each row

FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
# CICFlowMeter ends a flow after two minutes, and a flood is known long before.
MAX_SLICES = 120

_MAPPED = bytes(10) + b"\xff\xff"
_COUNTS = ("packets", "reply_packets", "bytes", "reply_bytes")
_RECORDS_AT_ONCE = 4096


def pack_address(text: str) -> bytes:
    """An eg_address."""
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text.partition("%")[0])
        return _MAPPED + socket.inet_pton(socket.AF_INET, text)
    except (OSError, TypeError, ValueError):
        raise InputError(f"{text!r} is not an IPv4 or IPv6 address.") from None


def address_text(packed: bytes) -> str:
    return str(ipaddress.ip_address(packed[12:] if packed.startswith(_MAPPED) else packed))


def flow_array(
    times: Any, durations: Any, sources: Addresses, destinations: Addresses, **columns: Any
) -> np.ndarray:
    """Rows of FLOW. `columns` are its other fields, as arrays or single values; the rest are 0."""
    flows = np.zeros(len(times), FLOW)
    for name, (distinct, codes) in (("source", sources), ("destination", destinations)):
        flows[name] = np.frombuffer(b"".join(map(pack_address, distinct)), "V16")[codes]
    for name, column in dict(columns, time=times, duration=durations).items():
        if name not in (FLOW.names or ()):
            raise InputError(f"A flow record has no {name!r}, only {', '.join(FLOW.names or ())}.")
        try:
            values = np.asarray(column, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"The {name} of a flow must be a number: {error}.") from None
        if FLOW[name].kind == "u":
            largest = np.iinfo(FLOW[name]).max
            if not np.all((values >= 0) & (values <= largest)):
                raise InputError(f"The {name} of a flow must be from 0 to {largest}.")
        flows[name] = values
    return flows


def in_seconds(flows: np.ndarray) -> Iterator[np.ndarray]:
    """Records in order of time, none longer than a second, in arrays of bounded size."""
    flows = flows.take(np.argsort(flows["time"], kind="mergesort"))
    waiting = flows[:0]
    for start in range(0, len(flows), _RECORDS_AT_ONCE):
        end = start + _RECORDS_AT_ONCE
        slices = np.concatenate([waiting, _sliced(flows[start:end])])
        slices = slices.take(np.argsort(slices["time"], kind="mergesort"))
        due = np.searchsorted(slices["time"], flows["time"][end]) if end < len(flows) else None
        yield slices[:due]
        waiting = slices[due:]


def _sliced(flows: np.ndarray) -> np.ndarray:
    """A slice for each second of a flow, or for each of its packets if those are fewer."""
    seconds = np.ceil(flows["duration"])
    shares = np.minimum(seconds, np.ceil(np.maximum(flows["packets"], flows["reply_packets"])))
    # Bad numbers stay as they are, for the counters to refuse.
    sound = np.isfinite(shares) & np.isfinite(seconds) & (shares > 0)
    shares, seconds = np.where(sound, shares, 1), np.where(sound, seconds, 1)
    counts = np.minimum(shares, MAX_SLICES).astype(np.int64)
    flow = np.repeat(np.arange(len(flows)), counts)
    number = np.arange(len(flow)) - (np.cumsum(counts) - counts)[flow]

    slices = flows.take(flow)
    slices["time"] += number * ((seconds - 1) / np.maximum(shares - 1, 1))[flow]
    slices["duration"][seconds[flow] > 1] = 1
    for name in _COUNTS:
        slices[name] /= shares[flow]

    # A connection opens in its first slice and closes in its last. An attempt that is never
    # acknowledged repeats itself throughout.
    connected = (slices["flags"] & ACK > 0) & ((slices["flags"] | slices["reply_flags"]) & PSH > 0)
    connected |= (slices["flags"] & slices["reply_flags"] & ACK) > 0
    elsewhere = SYN * (number > 0) + (FIN | RST) * (number < shares[flow] - 1)
    for name in ("flags", "reply_flags"):
        slices[name] &= ~(elsewhere * connected).astype(np.uint8)
    return slices
