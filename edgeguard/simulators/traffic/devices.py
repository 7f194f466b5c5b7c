"""What machines say unattended: industrial polling, IoT chatter, and the internet's noise."""

from dataclasses import replace

import numpy as np

from edgeguard.simulators.traffic.exchanges import (
    Talk,
    connections,
    questions,
    standing,
    unanswered,
)
from edgeguard.simulators.traffic.network import Network
from edgeguard.simulators.traffic.packets import (
    ACK,
    ECHO,
    RST,
    SYN,
    UNREACHABLE,
    datagrams,
    expand,
    icmp,
    join,
    segments,
)

_MDNS, _SSDP, _BROADCAST = 0xE00000FB, 0xEFFFFFFA, 0xFFFFFFFF


def polling(net: Network) -> np.ndarray:
    """Modbus, DNP3, IEC 104, S7, EtherNet/IP or BACnet: a master asks each station in turn."""
    port = net.service(502, 502, 20000, 2404, 102, 44818, 47808)
    ends = net.between(net.local(), net.devices(net.count(1, 80)), port)
    request, response = net.count(8, 60), net.count(9, 290)
    period = max(net.spread(0.005, 5), len(ends) / 1500)
    style = net.pick("standing", "standing", "standing", "udp", "reconnecting")
    if style == "standing":
        return standing(net, ends, request, response, period)
    if style == "udp":
        time, of = net.beats(len(ends), period, 2)
        return questions(net, time, ends[of], request, response)
    time, of = net.beats(len(ends), max(period, 0.1), 10)
    ends = replace(ends[of], src_port=net.ports(len(of)))
    return connections(net, time, ends, Talk(request, response))


def synchrophasor(net: Network) -> np.ndarray:
    """Meters and cyclic I/O send frames of one size at a fixed rate."""
    ends = net.between(net.devices(net.count(1, 30)), net.local(), net.service(4712, 4713, 2222))
    size, period = net.count(20, 450), 1 / net.pick(10, 25, 30, 50, 60, 120)
    if net.chance(0.1):
        ends, period = ends[np.arange(1)], net.spread(1e-3, 1e-2)
    if net.chance(0.5):
        return standing(net, ends, size, 0, period)
    time, of = net.beats(len(ends), period, 1)
    return datagrams(time, ends[of], size)


def coap(net: Network) -> np.ndarray:
    ends = net.between(net.peers(net.count(1, 800), 0.6), net.local(), net.service(5683, 5684))
    time, of = net.beats(len(ends), net.spread(1, 60), 2)
    sizes = (net.around(net.spread(*limits), 0.3, len(of)) for limits in ((15, 200), (4, 500)))
    return questions(net, time, net.pick(ends, ends, ends.back)[of], *sizes)


def iot(net: Network) -> np.ndarray:
    """Devices announce themselves, keep time, call home, and retry a server that is gone."""
    devices = net.devices(net.count(1, 30))
    cloud = net.between(devices, net.remote(len(devices)), net.service(443, 8883))
    parts = [standing(net, cloud, net.spread(2, 400), net.spread(2, 200), net.spread(2, 60))]
    for chatter in (_announcements, _discovery, _lookups, _calls_home, _retries, _leases):
        if net.chance(0.7):
            boot = net.rng.uniform(0, net.seconds, len(devices))
            of, _ = expand(np.ceil(net.around(net.spread(1, 12), 0.6, len(devices))))
            time = boot[of] + net.rng.exponential(net.spread(0.05, 30), len(of))
            parts.append(chatter(net, time, devices[of]))
    return join(*parts)


def noise(net: Network) -> np.ndarray:
    """What any public address receives: stray SYNs, backscatter, probes and pings."""
    time = net.rng.uniform(0, net.seconds, 1 + net.rng.poisson(net.spread(0.05, 6) * net.seconds))
    count = len(time)
    usual = net.rng.choice([22, 23, 53, 80, 123, 443, 445, 1433, 3389, 5060, 8080], count)
    ports = np.where(net.rng.random(count) < 0.5, usual, net.rng.integers(1, 65536, count))
    strangers = net.remote(count)
    ends = net.between(strangers[net.among(strangers, count)], net.local(net.pick(1, count)), ports)
    syn, stray, probe, ping = net.rng.choice(4, count, p=[0.65, 0.12, 0.17, 0.06]) == np.c_[:4]
    refused = syn & net.chance(0.4)
    return join(
        segments(time[syn], ends[syn], SYN, header=net.rng.choice([20, 24, 40], syn.sum())),
        segments(time[refused] + 1e-4, ends.back[refused], RST | ACK),
        segments(time[stray], ends[stray], net.rng.choice([RST, SYN | ACK, ACK], stray.sum())),
        datagrams(time[probe], ends[probe], net.spreads(8, 450, probe.sum())),
        icmp(time[ping], ends[ping], ECHO, net.pick(8, 32, 56)),
    )


def _announcements(net: Network, time: np.ndarray, devices: np.ndarray) -> np.ndarray:
    group, port = net.pick((_MDNS, 5353), (_SSDP, 1900), (_BROADCAST, net.service(137, 6667)))
    of, place = expand(np.full(len(time), net.count(1, 18)))
    ends = net.between(devices[of], net.group(group), port, port)
    sizes = net.around(net.spread(40, 450), 0.2, len(of))
    return datagrams(time[of] + place * net.spread(2e-4, 0.1), ends, sizes)


def _discovery(net: Network, time: np.ndarray, devices: np.ndarray) -> np.ndarray:
    """A search of the group, to which neighbours reply from port 1900, seemingly unasked."""
    time, devices = time[:6], devices[:6]
    searches = net.between(devices, net.group(_SSDP), 1900)
    neighbours = net.devices(40)[-net.count(1, 10) :]
    of, place = expand(np.full(len(time), len(neighbours) * net.count(1, 4)))
    replies = net.between(
        neighbours[place % len(neighbours)], devices[of], searches.src_port[of], 1900
    )
    answered = time[of] + net.rng.random(len(of)) * net.spread(0.05, 3)
    sizes = net.around(320, 0.1, len(of))
    return join(datagrams(time, searches, 125), datagrams(answered, replies, sizes))


def _lookups(net: Network, time: np.ndarray, devices: np.ndarray) -> np.ndarray:
    names = net.between(devices, net.gateway, 53)
    clocks = net.between(devices, net.rng.choice(net.remote(8), len(time)), 123)
    sizes = net.around(36, 0.2, len(time)), net.around(120, 0.5, len(time))
    return join(questions(net, time, names, *sizes), questions(net, time + 0.1, clocks, 48, 48))


def _calls_home(net: Network, time: np.ndarray, devices: np.ndarray) -> np.ndarray:
    """Short connections to the cloud, or from a phone to the device's own web server."""
    ends = net.between(devices, net.remote(), net.service(443, 80))
    if net.chance(0.4):
        ends = net.between(net.local(), devices, net.service(80, 49153))
    talk = Talk(net.spread(100, 800), net.spread(100, 4000), net.count(1, 4), sigma=0.7)
    return connections(net, time, ends, talk)


def _retries(net: Network, time: np.ndarray, devices: np.ndarray) -> np.ndarray:
    """The server is silent, refuses, or is reported unreachable."""
    ends = net.between(devices, net.remote(), net.service(443, 1883, 53))
    refusals = segments(time + ends.delay, ends.back, RST | ACK)
    reports = icmp(time + 1e-3, net.between(net.gateway, devices, 0), UNREACHABLE, 68)
    refused = join(segments(time, ends, SYN, header=40), refusals)
    return net.pick(unanswered(net, time, ends), refused, join(datagrams(time, ends, 40), reports))


def _leases(net: Network, time: np.ndarray, devices: np.ndarray) -> np.ndarray:
    """DHCP, in which a device asks from 0.0.0.0."""
    time, devices = time[::4], devices[::4]
    asks, offers = (547, 546) if net.ipv6 else (67, 68)
    asking = net.between(devices * net.ipv6, net.group(_BROADCAST), asks, offers)
    offering = net.between(net.gateway, devices, offers, asks)
    return join(datagrams(time, asking, 300), datagrams(time + 0.01, offering, 300))
