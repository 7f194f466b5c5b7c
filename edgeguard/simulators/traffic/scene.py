"""A scene: a minute or two of a network, seen from one place, with or without attacks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edgeguard.simulators.traffic import attacks, clients, devices, servers
from edgeguard.simulators.traffic.addresses import (
    FIRST_IPV6,
    addresses_of,
    is_group,
    is_ipv4,
    packed_address,
)
from edgeguard.simulators.traffic.attacks import Flood, Target
from edgeguard.simulators.traffic.labels import EPISODE, episodes_of
from edgeguard.simulators.traffic.network import Network
from edgeguard.simulators.traffic.packets import DRAFT, PACKET, join
from edgeguard.simulators.traffic.view import VIEWS, View, draw_view
from edgeguard_runtime.errors import InputError

_START = 1767225600.0  # 2026-01-01
_HOSTS = {"home": (1, 12), "office": (8, 200), "farm": (1, 20), "cell": (1, 4), "host": (1, 1)}

# Each activity, and the places that it is found in besides a single host.
_ACTIVITIES: dict[str, tuple[Callable[[Network], np.ndarray], str]] = {
    "browsing": (clients.browsing, "home office"),
    "download": (clients.download, "home office farm"),
    "slow-download": (clients.slow_download, "home cell"),
    "upload": (clients.upload, "home office"),
    "backup": (clients.backup, "office farm"),
    "file-bursts": (clients.file_bursts, "office farm cell"),
    "loopback": (clients.loopback, ""),
    "video": (clients.video, "home office"),
    "rtp": (clients.rtp, "home office cell"),
    "call": (clients.call, "home office"),
    "game": (clients.game, "home farm"),
    "vpn": (clients.vpn, "home office cell"),
    "peer-to-peer": (clients.peer_to_peer, "home"),
    "sessions": (clients.sessions, "home office farm cell"),
    "web-server": (servers.web_server, "office farm"),
    "flash-crowd": (servers.flash_crowd, "office farm"),
    "backend": (servers.backend, "farm"),
    "dns-server": (servers.dns_server, "farm"),
    "dns-resolver": (servers.dns_resolver, "office farm"),
    "ntp-server": (servers.ntp_server, "farm"),
    "mqtt-broker": (servers.mqtt_broker, "farm cell"),
    "collector": (servers.collector, "office farm cell"),
    "monitoring": (servers.monitoring, "office farm cell"),
    "polling": (devices.polling, "cell"),
    "synchrophasor": (devices.synchrophasor, "cell"),
    "coap": (devices.coap, "home cell"),
    "iot": (devices.iot, "home office cell"),
    "noise": (devices.noise, "home office farm"),
}
# Each attack, and its weight: the kinds with more variants are drawn more often.
_ATTACKS: dict[str, tuple[Callable[[Network, Target], Flood], int]] = {
    "syn": (attacks.syn, 5),
    "udp": (attacks.udp, 4),
    "icmp": (attacks.ping, 2),
    "http": (attacks.http, 3),
    "amplification": (attacks.amplification, 5),
    "slow": (attacks.slow, 2),
    "scan": (attacks.scan, 2),
}
ACTIVITIES, ATTACKS = tuple(_ACTIVITIES), tuple(_ATTACKS)


@dataclass(frozen=True)
class Conditions:
    """What is left as None is drawn for each scene, as the comment beside it says."""

    seconds: float | None = None  # 60 to 120; one capture in ten is cut to between 1 and 10
    attacks: int | None = None  # none in half the scenes, otherwise 1 to 3
    attack: str | None = None  # the kind of every attack
    benign: str | None = None  # an activity that is sure to be among the others
    view: str | None = None  # one direction only in about a quarter

    def __post_init__(self) -> None:
        for name, (low, high) in {"seconds": (1, 3600), "attacks": (0, 20)}.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {value}.")
        for name, known in {"attack": ATTACKS, "benign": ACTIVITIES, "view": VIEWS}.items():
            value = getattr(self, name)
            if value is not None and value not in known:
                raise InputError(f"{name} must be one of {', '.join(known)}, not {value!r}.")
        if self.attack and self.attacks == 0:
            raise InputError(f"A scene of 0 attacks has no {self.attack} attack. Drop one setting.")


class Scene(NamedTuple):
    packets: np.ndarray  # PACKET, in time order
    episodes: np.ndarray  # EPISODE


def simulate_scene(conditions: Conditions, rng: np.random.Generator) -> Scene:
    net = Network(rng, rng.uniform(60, 120), hosts=1, site=int(rng.integers(1 << 16)))
    if net.chance(0.1) and not conditions.benign and conditions.attack != "slow":
        net = replace(net, seconds=net.spread(1, 10))
    place = net.pick(*_HOSTS)
    net = replace(net, seconds=conditions.seconds or net.seconds, hosts=net.count(*_HOSTS[place]))
    view = draw_view(net, conditions.view)
    count = _attack_count(net, conditions, clean=0.5)
    # Published captures of attacks are often cut down to the attack alone.
    bare = count > 0 and not conditions.benign and net.chance(0.12)
    honest = np.empty(0, DRAFT)
    while not bare and len(honest) * view.kept < 10:
        honest = join(honest, view.facing(net, _honest(net, place, conditions.benign)))

    floods: list[tuple[str, Flood]] = []
    target = None
    for number in range(1, count + 1):
        if target and net.chance(0.35):  # another vector of the same attack
            target = replace(target, start=floods[-1][1].packets["time"].min())
        else:
            target = _target(net, honest, view, start=0 if bare else None)
        floods.append(_flood(net, conditions, target, number))
    return _finished(net, view, honest, floods, _START + rng.uniform(0, 86400))


def attack_scene(
    victim_address: str,
    start: float,
    seconds: float,
    conditions: Conditions,
    rng: np.random.Generator,
) -> Scene:
    """Attacks alone, on a host of a recording that begins at `start` and lasts `seconds`."""
    address = packed_address(victim_address)
    if not seconds >= 1:
        raise InputError(
            f"An attack needs 1 second of recording, not {seconds}. Record for longer."
        )
    net = Network(rng, seconds, hosts=1, site=0, ipv6=not is_ipv4(np.array([address]))[0])
    view = View(conditions.view or "both")
    if view.direction == "outbound":
        raise InputError("An attack on a host is not in its outbound view. Use both or inbound.")
    target = Target(net.gateway, np.empty(0, DRAFT))
    count = _attack_count(net, conditions, clean=0)
    floods = [_flood(net, conditions, target, number) for number in range(1, count + 1)]
    scene = _finished(net, view, target.usual, floods, start)
    stand_in = addresses_of(np.array([target.victim]))
    for column in (scene.packets["src"], scene.packets["dst"], scene.episodes["node"]):
        column[column == stand_in] = address
    return scene


def _attack_count(net: Network, conditions: Conditions, clean: float) -> int:
    if conditions.attacks is not None:
        return conditions.attacks
    return 0 if not conditions.attack and net.chance(clean) else net.pick(1, 1, 1, 2, 2, 3)


def _attack_kind(net: Network) -> str:
    kinds = [kind for kind, (_, weight) in _ATTACKS.items() for _ in range(weight)]
    return net.pick(*(kind for kind in kinds if kind != "slow" or net.seconds >= 20))


def _honest(net: Network, place: str, forced: str | None) -> np.ndarray:
    found = [
        name for name, (_, places) in _ACTIVITIES.items() if place in (*places.split(), "host")
    ]
    names = net.rng.choice(found, net.count(1, 2 if place == "host" else 8), replace=False).tolist()
    if forced and forced not in names:
        names[0] = forced
    load, ipv6 = net.spread(500, 1.6e5), net.pick(0, 0, 0, 0.1, 0.5)
    parts = []
    for name in names:
        stage = replace(net, ipv6=net.chance(ipv6), budget=load * net.spread(0.2, 1))
        part = np.empty(0, DRAFT)
        while not len(part):  # a rare event may miss the capture
            part = View().facing(net, _ACTIVITIES[name][0](stage))
        parts.append(part)
    return join(*parts)


def _target(net: Network, honest: np.ndarray, view: View, start: float | None) -> Target:
    """A host with traffic of its own, the busier the likelier, or one seen only in the attack."""
    outbound = view.direction == "outbound" or (view.direction == "both" and net.chance(0.2))
    receivers = honest["dst"][(honest["src"] != honest["dst"]) & ~is_group(honest["dst"])]
    receivers = receivers[net.is_local(receivers) != outbound]
    if len(receivers) and net.chance(0.3 if outbound else 0.75):
        victim = net.rng.choice(receivers if net.chance(0.7) else np.unique(receivers))
    else:
        net = replace(net, ipv6=net.chance(0.1))
        victim = net.remote()[0] if outbound else net.local_host(net.count(60000, 65000))
    return Target(int(victim), honest[honest["dst"] == victim], outbound, view.kept, start)


def _flood(net: Network, conditions: Conditions, target: Target, number: int) -> tuple[str, Flood]:
    kind = conditions.attack or _attack_kind(net)
    net = replace(net, ipv6=target.victim >= FIRST_IPV6, budget=net.spread(6e3, 2e5))
    flood = _ATTACKS[kind][0](net, target)
    flood.packets["attack"][flood.packets["dst"] == target.victim] = number
    return kind, flood


def _finished(
    net: Network, view: View, honest: np.ndarray, floods: list[tuple[str, Flood]], start: float
) -> Scene:
    def clock(time: np.ndarray) -> np.ndarray:
        return np.round((start + time) * 1e6) / 1e6  # as a pcap keeps it

    draft = view.thinned(net, join(honest, *(view.facing(net, f.packets) for _, f in floods)))
    draft = draft.take(np.argsort(draft["time"], kind="stable"))
    parts = [
        episodes_of(draft.compress(draft["attack"] == number), kind, flood.evident, flood.pause)
        for number, (kind, flood) in enumerate(floods, 1)
    ]
    episodes = np.concatenate([np.empty(0, EPISODE), *parts])
    episodes["start"], episodes["end"] = clock(episodes["start"]), clock(episodes["end"])
    packets = np.empty(len(draft), PACKET)
    packets["time"] = clock(draft["time"])
    packets["src"], packets["dst"] = addresses_of(draft["src"]), addresses_of(draft["dst"])
    rest = list(PACKET.names or ())[3:]
    packets[rest] = draft[rest]
    return Scene(packets, episodes)
