"""Hosts that many others call on. These are what a count of sources or SYNs takes for victims."""

from dataclasses import replace

import numpy as np

from edgeguard.simulators.traffic.exchanges import (
    Talk,
    connections,
    questions,
    quic,
    standing,
    unanswered,
)
from edgeguard.simulators.traffic.network import Network
from edgeguard.simulators.traffic.packets import ECHO, ECHO_REPLY, datagrams, expand, icmp, join


def web_server(net: Network) -> np.ndarray:
    return _visitors(net, net.local(), net.spread(0.3, 60))


def flash_crowd(net: Network) -> np.ndarray:
    server = net.local()
    usual = _visitors(replace(net, budget=net.budget / 3), server, net.spread(0.2, 10))
    crowd = _visitors(_busy(net, 2), server, net.spread(60, 3000))
    return join(crowd, usual) if net.chance(0.6) else crowd


def backend(net: Network) -> np.ndarray:
    """Behind proxies: a few sources, with pools of connections and a stream of short ones."""
    proxies, server = net.peers(net.count(1, 6), 0.8), net.local()
    port, sizes = net.service(8080, 3306, 5432), (net.spread(40, 900), net.spread(60, 8000))
    pool = net.between(np.repeat(proxies, net.count(1, 16)), server, port)
    talk = Talk(*sizes, net.count(1, 6), sigma=0.8)
    starts = net.arrivals(net.spread(0.3, 20), talk.cost)
    short = net.between(proxies[net.among(proxies, len(starts))], server, port)
    pooled = standing(replace(net, budget=net.budget / 2), pool, *sizes, net.spread(0.02, 10))
    return join(pooled, connections(net, starts, short, talk))


def dns_server(net: Network) -> np.ndarray:
    """Authoritative: resolvers all over the world ask, and a few come back over TCP."""
    time, server = _busy(net).arrivals(net.spread(30, 5000), 2), net.local()
    resolvers = net.remote(net.count(50, 2e4))
    ends = net.between(resolvers[net.among(resolvers, len(time))], server, 53)
    sizes = net.around(42, 0.2, len(time)), net.around(net.spread(80, 500), 0.6, len(time))
    again = net.rng.random(len(time)) < net.spread(1e-3, 0.02)
    retries = connections(net, time[again] + 0.05, ends[again], Talk(50, 1800, sigma=0.4))
    return join(questions(net, time, ends, *sizes), retries)


def dns_resolver(net: Network) -> np.ndarray:
    """Recursive: each miss of its cache brings answers from port 53 of distant servers."""
    time, server = _busy(net).arrivals(net.spread(20, 2500), 3.5), net.local()
    users, authorities = net.peers(net.count(5, 2000), 0.6), net.remote(net.count(50, 5000))
    asking = net.between(users[net.among(users, len(time))], server, 53)
    miss, step = expand(net.rng.poisson(net.spread(0.2, 1.5), len(time)))
    onward = net.between(server, authorities[net.among(authorities, len(miss))], 53)
    answers = net.around(net.spread(120, 450), 0.65, len(miss))
    return join(
        questions(net, time, asking, *(net.around(x, 0.3, len(time)) for x in (36, 100))),
        questions(net, time[miss] + 0.03 * step, onward, net.around(48, 0.2, len(miss)), answers),
    )


def ntp_server(net: Network) -> np.ndarray:
    time = _busy(net).arrivals(net.spread(10, 3000), 2)
    clients = net.peers(net.count(100, 5e4), 0.2)
    ends = net.between(clients[net.among(clients, len(time))], net.local(), 123)
    symmetric = net.rng.random(len(time)) < net.rng.uniform(0.1, 0.6)
    return questions(
        net, time, replace(ends, src_port=np.where(symmetric, 123, ends.src_port)), 48, 48
    )


def mqtt_broker(net: Network) -> np.ndarray:
    """Long-lived clients publish. After a restart they all connect again at once."""
    net, port = _busy(net, 0.6), net.service(1883, 8883)
    ends = net.between(net.peers(net.count(60, 2000)), net.local(), port)
    size, gap = net.spread(20, 600), len(ends) / net.spread(15, 600)
    packets = standing(net, ends, size, net.pick(0, 4, 4, 31), gap)
    if net.chance(0.5):
        return packets
    restart = net.rng.uniform(0, 0.8 * net.seconds)
    starts = restart + net.rng.exponential(net.spread(0.2, 5), len(ends))
    ends = replace(ends, src_port=net.ports(len(ends)))
    turns = min(1 + (net.seconds - restart) / gap, 1 + net.budget / 3 / len(ends))
    talk = Talk(size, 4, turns, gap, 0.3, linger=10 * net.seconds)
    return join(packets[packets["time"] < restart], connections(net, starts, ends, talk))


def collector(net: Network) -> np.ndarray:
    """Syslog, flow records and telemetry: the same senders again and again, never answered."""
    port = net.service(514, 2055, 8125, 162, 1700)
    senders = net.peers(net.count(5, 600), 0.7)
    ends = net.between(senders, net.local(), port, port if net.chance(0.3) else None)
    if net.chance(0.5):
        time, of = net.beats(len(ends), net.spread(0.5, 20), 1)
    else:
        time = net.arrivals(len(ends) * net.spread(0.05, 2), 1)
        of = net.among(senders, len(time))
    sizes = net.around(net.spread(40, 1200), net.pick(0, 0.2, 0.5), len(time))
    return datagrams(time, ends[of], np.minimum(sizes, 1440))


def monitoring(net: Network) -> np.ndarray:
    """One host pings or polls many, or many probes ping one."""
    ends = net.between(net.local(), net.peers(net.count(1, 400), 0.6), 161)
    period = max(net.pick(0.2, 1, 1, 5, 10, 30), len(ends) / 200)
    time, of = net.beats(len(ends), period, 2)
    if net.chance(0.25):
        return questions(net, time, ends[of], 45, net.around(net.spread(50, 600), 0.4, len(of)))
    ends, size = net.pick(ends, ends, ends.back)[of], net.pick(56, 56, 32, 20, 64, 1000)
    up = (net.rng.random(of.max() + 1) > 0.05)[of]
    replies = icmp((time + ends.delay)[up], ends.back[up], ECHO_REPLY, size)
    return join(icmp(time, ends, ECHO, size), replies)


def _busy(net: Network, scale: float = 1) -> Network:
    """A busy server needs its packets, however idle the rest of the network is."""
    return replace(net, budget=max(net.budget, scale * net.spread(1e4, 1.2e5)))


def _visitors(net: Network, server: np.ndarray, rate: float) -> np.ndarray:
    """Each opens a few connections, fetches and leaves. Under load some are kept waiting."""
    talk = Talk(net.spread(200, 900), net.spread(500, 3e4), 1, net.spread(0.02, 2), 0.9)
    talk = replace(talk, speed=net.spread(1e5, 1e7), linger=net.spread(0.005, 15))
    parallel, turns = net.pick(0, 0, 0.5, 2), net.pick(0, 1, 3)
    talk = replace(talk, response=min(talk.response, 1000 + 3e6 / rate))
    arrived = net.arrivals(rate, (1 + parallel) * (1 + turns) * talk.cost / 1.5)
    of, place = expand(1 + net.rng.poisson(parallel, len(arrived)))
    ends = net.between(net.remote(len(arrived))[of], server, net.service(443, 443, 80))
    start = arrived[of] + (place > 0) * 6 * ends.delay
    talk = replace(talk, turns=1 + net.rng.poisson(turns, len(of)))
    if net.chance(0.1):
        return quic(net, start, ends, talk)
    dropped = net.rng.random(len(of)) < net.pick(0, 0.005, 0.03)
    waiting = unanswered(net, start[dropped] - 1, ends[dropped])
    return join(connections(net, start, ends, talk), waiting)
