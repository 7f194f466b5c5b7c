"""Conversations: TCP connections from handshake to close, and questions over UDP."""

from dataclasses import dataclass

import numpy as np

from edgeguard.simulators.traffic.network import Network
from edgeguard.simulators.traffic.packets import (
    ACK,
    FIN,
    MTU,
    PSH,
    RST,
    SYN,
    UDP,
    Ends,
    Values,
    datagrams,
    expand,
    ip_packets,
    join,
    segments,
)

SEGMENT = 1400  # typical payload, for reckoning packets from bytes
_FIRST_WINDOW = 10


@dataclass(frozen=True)
class Talk:
    """What connections carry: turns of a request and its response, of these median sizes."""

    request: float
    response: float
    turns: Values = 1
    gap: float = 0  # from one request to the next, at least
    sigma: float = 0  # of the logarithms of sizes and gaps
    speed: float = 1e7  # bytes a second
    linger: float = 0  # idle before closing
    segment: int | None = None  # largest payload

    @property
    def cost(self) -> float:
        """About how many packets one connection takes."""
        data = (self.request + self.response) * np.exp(self.sigma**2 / 2) / SEGMENT
        return float(7 + np.mean(self.turns) * (3 + 1.5 * data))


@dataclass(frozen=True)
class _Stack:
    """What differs between operating systems, links and capture points."""

    header: int
    segment: int
    ack_every: int
    burst: int  # segments sent back to back
    speed: float


def connections(net: Network, start: Values, ends: Ends, talk: Talk) -> np.ndarray:
    count, delay = len(ends), ends.delay
    header, path = net.pick(20, 32, 32), net.pick(MTU, MTU, MTU, MTU, 1492, 1420, 1280, 576)
    stack = _Stack(
        header=header,
        segment=talk.segment or path - header - (40 if net.ipv6 else 20),
        ack_every=net.pick(1, 2, 2, 2, 4, 10),
        burst=net.count(1, 48),
        speed=talk.speed,
    )
    opened = start + 2 * delay
    turns = np.ceil(np.broadcast_to(talk.turns, count)).astype(np.int64)
    of, place = expand(turns)
    turn = ends[of]
    request = np.ceil(net.around(talk.request, talk.sigma / 2, len(of)))
    response = np.ceil(net.around(talk.response, talk.sigma, len(of)))
    asking = _sending_time(request, turn.delay, stack) + 1.1 * turn.delay
    busy = asking + _sending_time(response, turn.delay, stack) + 1.1 * turn.delay
    taken = np.maximum(busy, net.around(talk.gap, talk.sigma, len(of)))
    before = taken.cumsum() - taken
    asked = opened[of] + 5e-5 + before - before[np.arange(len(of)) - place]
    closed = (asked + busy)[turns.cumsum() - 1] + net.around(talk.linger, 0.5, count)
    return join(
        segments(opened - 2 * delay, ends, SYN, header=net.pick(40, 40, 32, 44, 24)),
        segments(opened - delay, ends.back, SYN | ACK, header=net.pick(40, 32, 24)),
        segments(opened, ends, ACK, header=stack.header),
        _transfers(asked, turn, request, stack, answered=talk.response > 0 and net.chance(0.5)),
        _transfers(asked + asking, turn.back, response, stack, answered=False),
        _closings(net, closed, ends if net.chance(0.6) else ends.back, stack),
    )


def standing(net: Network, ends: Ends, request: float, response: float, gap: float) -> np.ndarray:
    """Connections that take a turn every `gap` seconds and stay open."""
    start, duration = net.span(3 * len(ends) / gap)
    if start < 0:
        start -= gap
        duration += gap
    starts = start + net.rng.random(len(ends)) * min(gap, duration) * net.pick(1, 1, 0.1)
    sigma = net.pick(0, 0.05, 0.5)
    talk = Talk(request, response, duration / gap, gap, sigma, linger=10 * net.seconds)
    return connections(net, starts, ends, talk)


def unanswered(net: Network, start: np.ndarray, ends: Ends) -> np.ndarray:
    """Attempts to connect to a host that is not there."""
    of, attempt = expand(np.full(len(ends), net.count(1, 6)))
    return segments(start[of] + 2.0**attempt - 1, ends[of], SYN, header=net.pick(24, 32, 40))


def questions(
    net: Network, time: np.ndarray, ends: Ends, request: Values, response: Values
) -> np.ndarray:
    """UDP requests, of which a few get no response."""
    answered = net.rng.random(len(time)) > net.spread(1e-3, 0.15)
    sizes = np.broadcast_to(response, len(time))[answered]
    answers = datagrams((time + ends.delay)[answered], ends.back[answered], sizes)
    return join(datagrams(time, ends, request), answers)


def wrapped(packets: np.ndarray, overhead: int, protocol: int = UDP) -> np.ndarray:
    """TCP's rhythm in another protocol, as QUIC and tunnels have it."""
    ports = packets["src_port"], packets["dst_port"]
    ends = Ends(packets["src"], packets["dst"], *ports, np.zeros(len(packets)))
    payload = np.minimum(packets["payload"] + overhead, 1452)
    return ip_packets(packets["time"], ends, protocol, payload, 8 if protocol == UDP else 0)


def quic(net: Network, start: Values, ends: Ends, talk: Talk) -> np.ndarray:
    packets = connections(net, start, ends, talk)
    packets["payload"][packets["flags"] & SYN > 0] = 1200  # the first flights are padded
    return wrapped(packets, net.count(22, 45))


def _departure(place: np.ndarray, delay: np.ndarray, stack: _Stack) -> np.ndarray:
    """When a transfer's nth segment leaves: slow start, then bursts at the path's speed."""
    pace, within = stack.segment / stack.speed, place % stack.burst
    rounds = np.floor(np.log2(place / _FIRST_WINDOW + 1))
    return 2 * delay * rounds + (place - within) * pace + within * min(pace, 1.2e-5)


def _sending_time(size: np.ndarray, delay: np.ndarray, stack: _Stack) -> np.ndarray:
    return _departure(np.maximum(np.ceil(size / stack.segment) - 1, 0), delay, stack)


def _transfers(
    start: np.ndarray, ends: Ends, size: np.ndarray, stack: _Stack, answered: bool
) -> np.ndarray:
    """Data and its acknowledgements. An answer acknowledges the last segment by itself."""
    of, place = expand(np.ceil(size / stack.segment))
    ends, left = ends[of], size[of] - place * stack.segment
    time, last = start[of] + _departure(place, ends.delay, stack), left <= stack.segment
    acked = np.where(last, not answered, (place + 1) % stack.ack_every == 0)
    return join(
        segments(time, ends, ACK | PSH * last, np.minimum(left, stack.segment), stack.header),
        segments((time + ends.delay)[acked], ends.back[acked], ACK, header=stack.header),
    )


def _closings(net: Network, time: np.ndarray, ends: Ends, stack: _Stack) -> np.ndarray:
    reset = net.rng.random(len(ends)) < net.pick(0, 0.05, 0.3, 1 if net.chance(0.3) else 0)
    aborted = segments(time[reset], ends[reset], net.pick(RST, RST | ACK))
    time, ends = time[~reset], ends[~reset]
    return join(
        aborted,
        segments(time, ends, FIN | ACK, header=stack.header),
        segments(time + ends.delay, ends.back, FIN | ACK, header=stack.header),
        segments(time + 2 * ends.delay, ends, ACK, header=stack.header),
    )
