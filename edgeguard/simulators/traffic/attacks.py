"""Floods. Each is faster than honest traffic of its own look, and than its victim's usual load."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edgeguard.simulators.traffic.exchanges import Talk, connections
from edgeguard.simulators.traffic.network import Network
from edgeguard.simulators.traffic.packets import (
    ACK,
    ECHO,
    ECHO_REPLY,
    FIN,
    ICMP,
    ICMPV6,
    MTU,
    OFFSET,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    UNREACHABLE,
    Ends,
    datagrams,
    expand,
    icmp,
    join,
    segments,
)

_FASTEST = 3e5  # packets a second
_MARGIN = 3  # times the victim's busiest second of like packets
_HELD = 100  # connections, from which a slow flood can be told from a busy client

# The port that answers come from, and the range of their payloads. Port 0 stands for any.
_REFLECTORS = (
    (53, 400, 4096),  # DNS
    (53, 1500, 4096),  # DNS ANY
    (123, 440, 440),  # NTP monlist
    (1900, 230, 400),  # SSDP
    (11211, 1400, 1400),  # memcached
    (389, 1200, 3200),  # CLDAP
    (161, 60, 3000),  # SNMP
    (500, 40, 500),  # ISAKMP
    (4500, 40, 500),  # ISAKMP behind NAT
    (3702, 600, 3500),  # WS-Discovery
    (47808, 20, 1400),  # BACnet
    (5683, 100, 1100),  # CoAP
    (19, 200, 4000),  # chargen
    (137, 150, 450),  # NetBIOS
    (1434, 100, 900),  # MSSQL
    (111, 100, 1200),  # portmap
    (0, 30, 1400),
    (0, 500, 3000),
)


@dataclass(frozen=True)
class Target:
    victim: int
    usual: np.ndarray  # the honest packets that it receives
    outbound: bool = False  # the attack comes from local devices
    kept: float = 1  # the share of packets that the capture keeps
    start: float | None = None


class Flood(NamedTuple):
    packets: np.ndarray  # those of its sources, and the victim's replies
    evident: float  # when enough has arrived to tell
    pause: float = 1  # a longer silence ends the victim's episode


def syn(net: Network, target: Target) -> Flood:
    """SYNs above all; also floods of other flags, and SYN-ACKs reflected by servers."""
    other = net.pick(ACK, ACK, RST, RST | ACK, PSH | ACK, FIN | ACK)
    flags = net.pick(SYN, SYN, SYN, SYN, SYN | ACK, other)
    least = 30 if flags & SYN else 150
    time, evident = _schedule(net, target, _floor(target, TCP, least), _FASTEST, 1.5)
    count, port = len(time), net.service(80, 443, 22, 53)
    sources = _sources(net, target, count)
    src_port = net.service(80) if flags == SYN and net.chance(0.25) else None
    ends = net.between(sources, target.victim, _ports(net, port, count, 0.2), src_port)
    if flags == SYN | ACK:
        served = net.rng.choice(net.pick([80], [443], [80, 443], [80, 443, 22, 179, 7547]), count)
        ends = net.between(
            _reflectors(net, target, count), target.victim, _ports(net, port, count, 0.6), served
        )
    header = net.rng.choice(net.pick([20], [20], [24], [32], [40], [20, 24, 32, 40]), count)
    payload = net.count(1, 1400) if flags & PSH or net.chance(0.08) else 0
    strays = net.rng.random(count) < net.pick(0, 0, 0, net.spread(0.01, 0.3))
    mixed = np.where(strays, net.pick(ACK, RST, RST | ACK), flags)
    sent = segments(time, ends, mixed, payload, header)
    answered = _answered(net, time) & (mixed & RST == 0)
    reply = net.pick(SYN | ACK, SYN | ACK, RST | ACK) if flags == SYN else RST
    time, ends = time[answered] + 1e-4, ends[answered]
    parts = [sent, segments(time, ends.back, reply, header=24 if reply & SYN else 20)]
    if reply & SYN and net.chance(0.3):  # real sources reset what they never meant to open
        parts.append(segments(time + ends.delay, ends, RST))
    return Flood(join(*parts), evident)


def udp(net: Network, target: Target) -> Flood:
    size = net.pick(
        0, net.count(1, 1440), net.count(1, 1440), 512, 1024, 1472, net.count(1500, 9000)
    )
    scattered, one_flow = net.chance(0.45), net.chance(0.25)
    # On one port it looks like a stream or a busy service, until it is faster than they are.
    least = 60 if scattered else 3000 if one_flow else 300
    time, evident = _schedule(net, target, _floor(target, UDP, least), _FASTEST, 1 + size / MTU)
    count = len(time)
    ports = _ports(net, net.service(80, 53, 443, 123, 27015), count, scattered)
    src_port = net.service() if one_flow else None
    ends = net.between(_sources(net, target, count), target.victim, ports, src_port)
    sizes = net.rng.uniform(size * net.rng.random(), size, count) if net.chance(0.35) else size
    sent = datagrams(time, ends, sizes)
    tails = sent["fragment"] & OFFSET > 0
    if tails.sum() >= count and net.chance(0.25):  # fragments that can never be put together
        return Flood(sent[tails], evident)
    return Flood(join(sent, _unreachable(net, time, ends, size)), evident)


def ping(net: Network, target: Target) -> Flood:
    """Echo requests; also echo replies, as in a smurf attack, and false errors."""
    size = net.pick(0, 56, 56, net.count(8, 1440), 1440, net.count(1500, 9000))
    time, evident = _schedule(net, target, _floor(target, ICMP, 80), _FASTEST, 2 + size / MTU)
    ends = net.between(_sources(net, target, len(time)), target.victim, 0)
    types = net.pick(ECHO, ECHO, ECHO, ECHO, ECHO_REPLY, UNREACHABLE)
    answered = _answered(net, time) & (types == ECHO)
    replies = icmp(time[answered] + 1e-4, ends.back[answered], ECHO_REPLY, size)
    return Flood(join(icmp(time, ends, types, size), replies), evident)


def http(net: Network, target: Target) -> Flood:
    """Bots connect and ask for the same small thing, each many times a second."""
    talk = Talk(net.spread(30, 600), net.spread(100, 4000), net.pick(1, 1, net.count(2, 20)))
    talk = replace(talk, sigma=net.pick(0, 0.05, 0.2), linger=net.pick(0, 0, net.spread(0.01, 5)))
    floor = _floor(target, TCP, 50)
    time, evident = _schedule(net, target, floor, 5000, talk.cost)
    rate = max(floor, _busiest(time))
    bots = _bots(net, target, net.count(1, max(1, rate * target.kept / 8)))
    ends = net.between(net.rng.choice(bots, len(time)), target.victim, net.service(80, 443, 8080))
    packets = connections(net, time, ends, talk)
    # The last connections trail off, but the flood is over.
    return Flood(packets[packets["time"] < time[-1] + 0.5], evident)


def amplification(net: Network, target: Target) -> Flood:
    """Answers to questions that the victim never asked, from one service or several."""
    chosen = net.rng.choice(len(_REFLECTORS), net.pick(1, 1, 1, 2, 4))
    port, low, high = np.array(_REFLECTORS)[chosen].T
    port = np.where(port > 0, port, net.rng.integers(1024, 65536, len(port)))
    typical = net.rng.uniform(low, high, len(port))
    floor = _floor(target, UDP, 40)
    time, evident = _schedule(net, target, floor, _FASTEST, 1 + typical.mean() / MTU)
    count = len(time)
    sources = _reflectors(net, target, count)
    service = sources % len(port)
    # A reflector gives the same answer each time, and some sit behind a NAT that moves the port.
    own = np.unique(sources, return_inverse=True)[1]
    sizes = net.around(1, net.pick(0, 0.1, 0.5), count)[own] * typical[service]
    moved = (net.rng.random(count) < net.pick(0, 0, 0, 0.1, 0.5))[own]
    src_port = np.where(moved, net.ports(count)[own], port[service])
    ports = _ports(net, net.service(80, 443, 53), count, 0.55)
    ends = net.between(sources, target.victim, net.pick(ports, ports[own]), src_port)
    closed = (net.rng.random(count) < net.pick(0, 0, net.spread(0.005, 0.3)))[own]
    packets = join(
        datagrams(time[~closed], ends[~closed], sizes.clip(low[service], high[service])[~closed]),
        icmp(time[closed], ends[closed], UNREACHABLE, net.count(28, 120)),
        _unreachable(net, time, ends, typical[0]),
    )
    return Flood(packets, evident)


def slow(net: Network, target: Target) -> Flood:
    """Connections held open by a trickle: of headers (slowloris), or of a response (slow read)."""
    held = int(max(_HELD / target.kept, _busiest(_like(target.usual, TCP))))
    count = net.count(1.5 * held, max(2500, 2 * held))
    start = _start(net, target, 0.7 * net.seconds, under_way=0)
    left = net.seconds - start
    opening = min(count / net.spread(15, 2000), left / 3)
    opened = start + np.sort(net.rng.random(count)) * opening
    bots = _bots(net, target, net.pick(1, net.count(1, count / 50)))
    ends = net.between(net.rng.choice(bots, count), target.victim, net.service(80, 443, 8080))
    end = start + left * min(net.rng.uniform(0.5, 1.5), 1)
    gap = max(net.spread(1, 15), 2 * count * (end - start) / net.budget)
    reading, header = net.chance(0.35), net.pick(20, 32, 32)
    talk = Talk(net.spread(40, 350), net.spread(200, 2000) if reading else 0, linger=1e3 * left)
    openings = connections(net, opened, ends, talk)
    of, beat = expand(np.full(count, np.ceil(left / gap)))
    # One loop may visit every connection in turn, or each may have its own timer.
    phase = opened if net.chance(0.5) else opened[-1] + (opened - start) / opening * 0.05
    time, ends = phase[of] + 0.5 + (beat + 1) * gap, ends[of]
    talker = ends.back if reading else ends
    sizes = net.rng.integers(1, net.count(2, 60), len(of))
    trickle = segments(time, talker, PSH | ACK, sizes, header)
    packets = join(openings, trickle, segments(time + ends.delay, talker.back, ACK, header=header))
    return Flood(packets[packets["time"] < end], opened[held], pause=np.inf)


def scan(net: Network, target: Target) -> Flood:
    """One source tries each port of one host."""
    protocol = UDP if net.chance(0.15) else TCP
    time, evident = _schedule(net, target, _floor(target, protocol, 80), 1e5, 1.5)
    time = time[:65535]
    ports = 1 + (
        np.arange(len(time)) if net.chance(0.4) else net.rng.permutation(65535)[: len(time)]
    )
    src_port = net.service() if net.chance(0.6) else None
    ends = net.between(_bots(net, target, 1), target.victim, ports, src_port)
    if protocol == UDP:
        return Flood(join(datagrams(time, ends, 0), _unreachable(net, time, ends, 0)), evident)
    flags = net.pick(SYN, SYN, SYN, SYN, SYN, FIN, ACK, 0)
    sent = segments(time, ends, flags, header=net.pick(20, 24, 24, 40) if flags == SYN else 20)
    answered = _answered(net, time)
    listening = (flags == SYN) & np.isin(ports[answered], (22, 80, 443, 8080))
    replies = np.where(listening, SYN | ACK, RST | ACK)
    return Flood(join(sent, segments(time[answered] + 1e-4, ends.back[answered], replies)), evident)


def _like(packets: np.ndarray, protocol: int) -> np.ndarray:
    """Times of the packets that a flood in this protocol would be mistaken for."""
    alike = np.isin(packets["protocol"], (ICMP, ICMPV6) if protocol == ICMP else protocol)
    return packets["time"][alike & ((protocol != TCP) | (packets["flags"] & SYN > 0))]


def _busiest(time: np.ndarray) -> int:
    return int(np.bincount(time.astype(np.int64), minlength=1).max())


def _floor(target: Target, protocol: int, least: float) -> float:
    """The lowest rate at which a flood stands out."""
    alike, anything = _busiest(_like(target.usual, protocol)), _busiest(target.usual["time"])
    return max(least / target.kept, _MARGIN * alike, anything / 10)


def _start(net: Network, target: Target, latest: float, under_way: float = 0.2) -> float:
    if target.start is not None:
        return min(target.start, latest)
    return 0 if net.chance(under_way) else net.rng.uniform(0, latest)


def _schedule(
    net: Network, target: Target, floor: float, ceiling: float, cost: float
) -> tuple[np.ndarray, float]:
    """Times of events of `cost` packets each, steady, ramping or pulsed, and when they tell.

    However brief, a flood and each of its pulses hold more than a second's worth at the floor.
    """
    ceiling = max(ceiling, 2 * floor)
    # Most floods that are hard to see are slow ones, so those are drawn more often.
    rate = 1.2 * floor * (ceiling / floor) ** net.rng.random() ** 1.5
    shortest = max(0.02, 1.2 * floor / rate)
    duration = max(min(net.spread(2, 120), net.budget / cost / rate, net.seconds), shortest)
    shape = net.pick("steady", "steady", "steady", "ramp", "pulsed")
    along = np.sort(net.rng.random(int(rate * duration)))
    if shape == "ramp" and duration > 2:
        growth = np.log(rate / floor)
        along = np.sort(net.rng.random(int((rate - floor) / growth * duration)))
        along = np.log1p(along * np.expm1(growth)) / growth
    time = along * duration
    if shape == "pulsed":
        pulse = duration / max(1, min(net.count(2, 12), int(duration / shortest)))
        time += time // pulse * net.spread(0.2, 10)
    time += _start(net, target, max(0, net.seconds - time[-1]))
    return time[time < net.seconds], time[int(floor / 4)]


def _bots(net: Network, target: Target, count: int) -> np.ndarray:
    """Hosts that use their own addresses."""
    if not target.outbound:
        return net.remote(count)
    return net.local(min(count, 8)) if net.chance(0.5) else net.devices(min(count, 8))


def _sources(net: Network, target: Target, count: int) -> np.ndarray:
    """The claimed source of each packet: new each time, a botnet, or one host or a few."""
    if not target.outbound and net.chance(0.35):
        return net.remote(count)
    bots = _bots(net, target, net.pick(1, net.count(2, 10), net.count(10, 5000)))
    return bots[net.among(bots, count)]


def _reflectors(net: Network, target: Target, count: int) -> np.ndarray:
    """The sender of each answer. In an outbound attack it is local devices that are abused."""
    reflectors = net.remote(net.count(net.pick(20, 20, 2000), 1e5))
    if target.outbound:
        reflectors = net.devices(net.count(20, 300))
    rows = net.among(reflectors, count)
    train = min(net.pick(1, 1, net.count(2, 50)), 1 + count // 200)  # answers of several packets
    return reflectors[rows[np.arange(count) // train]]


def _ports(net: Network, port: int, count: int, scattered: float) -> np.ndarray:
    if net.chance(scattered):
        return net.rng.integers(net.pick(1, 1024), 65536, count)
    return np.full(count, port)


def _answered(net: Network, time: np.ndarray) -> np.ndarray:
    """The victim is silent, answers everything, or answers as many a second as it can."""
    capacity = net.pick(0, 0, np.inf, np.inf, net.spread(1, 2000))
    return net.rng.random(len(time)) < capacity / _busiest(time)


def _unreachable(net: Network, time: np.ndarray, ends: Ends, size: float) -> np.ndarray:
    answered = _answered(net, time) & net.chance(0.7)
    return icmp(time[answered] + 1e-4, ends.back[answered], UNREACHABLE, min(28 + size, 548))
