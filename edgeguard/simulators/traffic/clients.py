"""What people and their computers do: browse, move files, watch, call and play."""

from dataclasses import replace

import numpy as np

from edgeguard.simulators.traffic.exchanges import (
    SEGMENT,
    Talk,
    connections,
    questions,
    quic,
    standing,
    unanswered,
    wrapped,
)
from edgeguard.simulators.traffic.network import Network
from edgeguard.simulators.traffic.packets import UDP, Ends, datagrams, expand, ip_packets, join

_LOOPBACK = 0x7F000001
_IGMP, _GRE, _ESP, _OSPF, _VRRP, _SCTP = 2, 47, 50, 89, 112, 132


def browsing(net: Network) -> np.ndarray:
    """Each page is a burst of look-ups, and of parallel connections to several servers."""
    talk = Talk(net.spread(200, 1500), net.spread(800, 2e4), net.count(1, 6), 0.1, 1.2)
    talk = replace(talk, speed=net.spread(2e5, 3e7), linger=net.spread(0.01, 60))
    breadth = net.count(2, 40)
    pages = net.arrivals(net.spread(0.02, 0.3) * net.hosts**0.5, breadth * talk.cost)
    page, _ = expand(np.ceil(net.around(breadth, 0.6, len(pages))))
    users, sites = net.local(len(pages))[page], net.remote(net.count(3, 400))
    start = pages[page] + net.rng.exponential(net.spread(0.02, 1), len(page))
    resolver = net.gateway if net.chance(0.6) else net.remote()
    lookups = net.between(users, resolver, 53)
    ends = net.between(users, sites[net.among(sites, len(page))], net.pick(443, 443, 80))
    modern = net.rng.random(len(page)) < net.pick(0, 0, 0.3, 0.7)
    sizes = net.around(38, 0.2, len(page)), net.around(110, 0.5, len(page))
    return join(
        questions(net, start - 2 * lookups.delay, lookups, *sizes),
        connections(net, start[~modern], ends[~modern], talk),
        quic(net, start[modern], ends[modern], talk),
    )


def download(net: Network) -> np.ndarray:
    return _bulk(net, net.remote(), net.service(443, 80), net.spread(1e5, 1e8), up=False)


def slow_download(net: Network) -> np.ndarray:
    speed = net.spread(1e3, 2e5)
    talk = Talk(300, speed * (net.seconds + 10), speed=speed)
    ends = net.between(net.local(), net.remote(), net.service(443, 80))
    return connections(net, net.pick(-5, 0.1 * net.seconds), ends, talk)


def upload(net: Network) -> np.ndarray:
    return _bulk(net, net.remote(), net.service(443, 22), net.spread(3e4, 3e7), up=True)


def backup(net: Network) -> np.ndarray:
    port = net.service(22, 445, 873, 3260)
    return _bulk(net, net.peers(nearby=0.8), port, net.spread(1e6, 1.2e8), up=True)


def file_bursts(net: Network) -> np.ndarray:
    """NFS and the like: hundreds of packets in milliseconds, over TCP or in UDP fragments."""
    ends = net.between(net.devices(1), net.local(), net.service(2049, 445))
    return _bursts(net, ends, None)


def loopback(net: Network) -> np.ndarray:
    ends = net.between(np.full(net.count(1, 12), _LOOPBACK), _LOOPBACK, net.service(6379, 5432))
    return _bursts(net, ends, net.pick(16332, 32768, 65400))


def video(net: Network) -> np.ndarray:
    """A player fetches a few seconds at a time, as fast as the path allows."""
    rate, gap = net.spread(3e4, 2e6), net.spread(1, 8)
    start, duration = net.span(1.5 * rate / SEGMENT)
    gap = min(gap, duration)
    talk = Talk(600, rate * gap, duration / gap, gap, 0.3, rate * net.spread(1.5, 30))
    ends = net.between(net.local(), net.remote(), 443)
    return net.pick(connections, quic)(net, start, ends, talk)


def rtp(net: Network) -> np.ndarray:
    """Cameras and television: frames flow one way, to a recorder or a group."""
    cameras, frame = net.peers(net.pick(1, 1, 1, net.count(2, 12))), net.spread(300, 4e4)
    frame /= len(cameras) ** 0.5
    sink = net.group(0xEF010000 + net.count(1, 999)) if net.chance(0.3) else net.local()
    ends = net.between(cameras, sink, net.service(5004, 1234) & ~1)
    time, of = net.beats(len(ends), 1 / net.pick(10, 15, 25, 30, 50), 1 + frame / SEGMENT)
    size = net.around(frame, net.pick(0.02, 0.3, 0.7), len(time))
    piece = net.pick(1328, 1328, 1200, 1400, 1472, 8192)
    part, place = expand(np.ceil(size / piece))
    payload = piece if net.chance(0.3) else np.minimum(size[part] - place * piece + 12, piece)
    return datagrams(time[part] + place * net.spread(1e-5, 1e-3), ends[of[part]], payload)


def call(net: Network) -> np.ndarray:
    ends = net.between(net.local(), net.peers(net.pick(1, 1, 2, 4), 0.2), net.service(3478, 8801))
    voice = net.pick(32, 92, 172, 172), net.pick(0.02, 0.02, 0.03), net.pick(0, 0, 0.3)
    picture = net.spread(500, 1000), net.spread(0.003, 0.03), 0.2
    return _duplex(net, ends, *net.pick(voice, picture))


def game(net: Network) -> np.ndarray:
    """One player here, or a server here with its players."""
    port = net.service(27015, 3074, 19132)
    ends = net.between(net.local(), net.remote(), port)
    if net.chance(0.4):
        ends = net.between(net.remote(net.count(4, 100)), net.local(), port)
    return _duplex(net, ends, net.spread(30, 400), 1 / net.pick(10, 20, 30, 64, 128), 0.4)


def vpn(net: Network) -> np.ndarray:
    """IPsec, WireGuard, OpenVPN or GRE, from one client or from many to a concentrator."""
    protocol, port = net.pick(
        (UDP, 4500), (UDP, 4500), (UDP, 51820), (UDP, 1194), (_ESP, 0), (_GRE, 0)
    )
    src_port = port if net.chance(0.6) else None
    ends = net.between(net.remote(net.pick(1, 1, net.count(2, 150))), net.local(), port, src_port)
    talk = Talk(net.spread(60, 3000), net.spread(100, 1e5), 1, net.spread(0.05, 5), 1.2)
    start, duration = net.span(len(ends) * talk.cost / talk.gap)
    talk = replace(talk, turns=duration / talk.gap, speed=net.spread(1e5, 1e7))
    starts = start + net.rng.random(len(ends)) * min(talk.gap, duration)
    packets = connections(net, starts, net.pick(ends, ends.back), talk)
    return wrapped(packets, net.count(72, 130), protocol)


def peer_to_peer(net: Network) -> np.ndarray:
    """A DHT both asks and is asked. Pieces come from many peers, and many peers are gone."""
    host, port = net.local(), net.service(6881, 51413)
    time = net.arrivals(net.spread(2, 80), 8)
    dht = net.between(net.remote(len(time)), host, port)
    asked, sizes = net.rng.random(len(time)) < 0.5, net.around(280, 0.3, len(time))
    swarm = net.between(net.remote(net.count(4, 120)), host, port)
    talk = Talk(17, 16397, gap=net.spread(0.1, 5), sigma=0.3, speed=net.spread(3e4, 1e6))
    start, duration = net.span(len(swarm) * talk.cost / talk.gap)
    starts = start + net.rng.random(len(swarm)) * duration / 2
    talk = replace(talk, turns=duration / 2 / talk.gap)
    gone = net.rng.random(len(time)) < net.spread(0.01, 0.2)
    return join(
        questions(net, time[asked], dht[asked], 100, sizes[asked]),
        questions(net, time[~asked], dht.back[~asked], 100, sizes[~asked]),
        net.pick(connections, quic)(net, starts, swarm.back, talk),
        unanswered(net, time[gone], dht.back[gone]),
    )


def sessions(net: Network) -> np.ndarray:
    """A few conversations in some protocol that has no activity of its own."""
    ends = net.between(np.repeat(net.local(), net.count(1, 8)), net.peers(), net.service())
    request, response, gap = net.spread(1, 1400), net.spread(1, 4000), net.spread(0.004, 10)
    net = replace(net, budget=min(net.budget, net.spread(20, 2e4)))
    if net.chance(0.55):
        return standing(net, ends, request, response, gap)
    time, of = net.beats(len(ends), gap, 2)
    sizes = net.around(request, net.pick(0, 0.5), len(time))
    if net.chance(0.25):
        protocol = net.pick(_IGMP, _OSPF, _VRRP, _SCTP, _GRE)
        return ip_packets(time, ends[of], protocol, np.clip(sizes, 8, 1400))
    if net.chance(0.3):
        return datagrams(time, ends[of], sizes)
    return questions(net, time, ends[of], sizes, net.around(response, 0.4, len(time)))


def _bulk(net: Network, server: np.ndarray, port: int, speed: float, up: bool) -> np.ndarray:
    start, duration = net.span(1.5 * speed / SEGMENT)
    streams = net.pick(1, 1, 1, net.count(2, 16))
    size = speed * duration / streams
    merged = net.pick(2896, 14480, 65160) if net.chance(0.15) else None  # by offload
    talk = Talk(size if up else 400, 200 if up else size, speed=speed / streams, segment=merged)
    ends = net.between(np.repeat(net.local(), streams), server, port)
    carrier = quic if port == 443 and not merged and net.chance(0.3) else connections
    return carrier(net, start, net.pick(ends, ends, ends, ends.back), talk)


def _bursts(net: Network, ends: Ends, segment: int | None) -> np.ndarray:
    small, large = net.spread(20, 300), net.spread(20, 32768)
    request, response = net.pick((small, large), (large, small))
    talk = Talk(request, response, net.count(10, 600), 0, net.pick(0, 0.8), 1.2e8, segment=segment)
    talk = replace(talk, turns=min(np.max(talk.turns), 1 + 2e6 / large))
    starts = net.arrivals(net.spread(0.01, 1), talk.cost)
    ends = ends[net.among(ends.src, len(starts))]
    if segment or net.chance(0.7):
        return connections(net, starts, replace(ends, src_port=net.ports(len(ends))), talk)
    of, place = expand(np.full(len(starts), talk.turns))
    time = starts[of] + place * (ends.delay[of] + large / talk.speed)
    return questions(net, time, ends[of], request, response)


def _duplex(net: Network, ends: Ends, size: float, period: float, sigma: float) -> np.ndarray:
    time, of = net.beats(len(ends), period, 2)
    sizes = np.minimum(net.around(size, sigma, 2 * len(time)), 1400).reshape(2, -1)
    there = datagrams(time, ends[of], sizes[0])
    return join(there, datagrams(time + period * net.rng.random(), ends.back[of], sizes[1]))
