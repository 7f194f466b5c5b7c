import csv
import shutil
import struct
import subprocess
from collections import Counter
from functools import cache

import numpy as np
import pytest

from edgeguard.simulators.traffic import (
    ACTIVITIES,
    ATTACKS,
    Conditions,
    address_names,
    attack_scene,
    flows_of,
    frames,
    packed_address,
    simple_rule,
    simulate_scene,
    write_scene,
)
from edgeguard.simulators.traffic.addresses import is_ipv4
from edgeguard.simulators.traffic.exchanges import Talk, connections
from edgeguard.simulators.traffic.network import Network
from edgeguard.simulators.traffic.packets import (
    ACK,
    FIN,
    MORE_FRAGMENTS,
    OFFSET,
    PACKET,
    RST,
    SYN,
    TCP,
    UDP,
    datagrams,
)
from edgeguard.simulators.traffic.scene import _ACTIVITIES
from edgeguard_runtime.errors import InputError


def scene_of(seed, **conditions):
    return simulate_scene(Conditions(**conditions), np.random.default_rng(seed))


def network(seed, **settings):
    return Network(np.random.default_rng(seed), seconds=60, hosts=5, site=1, **settings)


@cache
def corpus():
    return [scene_of(seed) for seed in range(60)]


@cache
def assorted():
    """A few packets of every shape in the corpus."""
    shapes = []
    for packets, _ in corpus():
        fields = packets["protocol"], packets["flags"], packets["header"], packets["fragment"] >> 7
        key = np.ravel_multi_index([*fields, is_ipv4(packets["dst"])], (256, 256, 64, 128, 2))
        shapes.append(packets[np.unique(key, return_index=True)[1]])
    return corpus()[0]._replace(packets=np.sort(np.concatenate(shapes), order="time"))


def victims(scene):
    return scene.episodes[scene.episodes["label"] == "victim"]


def conversation(*rows):
    packets = np.zeros(len(rows), PACKET)
    for packet, (time, src, dst, flags) in zip(packets, rows, strict=True):
        packet["time"], packet["flags"], packet["protocol"] = time, flags, TCP
        packet["src"], packet["dst"] = (packed_address(f"10.0.0.{host}") for host in (src, dst))
        packet["src_port"], packet["dst_port"], packet["length"] = 1000 + src, 1000 + dst, 40 + src
    return packets


def test_a_seed_gives_one_scene():
    first, again, other = (scene_of(seed, attacks=2) for seed in (1, 1, 2))
    assert first.packets.tobytes() == again.packets.tobytes() != other.packets.tobytes()
    assert first.episodes.tobytes() == again.episodes.tobytes()


def test_scenes_are_ordered_small_and_varied():
    sizes = np.array([len(scene.packets) for scene in corpus()])
    assert 0 < sizes.min() < 1000 and sizes.max() > 100_000 and sizes.mean() < 55_000
    assert 0.3 < np.mean([len(scene.episodes) > 0 for scene in corpus()]) < 0.7
    assert {kind for scene in corpus() for kind in victims(scene)["kind"]} == set(ATTACKS)
    assert any(not is_ipv4(scene.packets["src"]).all() for scene in corpus())
    for packets, _ in corpus():
        assert (np.diff(packets["time"]) >= 0).all() and np.ptp(packets["time"]) <= 120
        assert (is_ipv4(packets["src"]) == is_ipv4(packets["dst"])).all()


@pytest.mark.parametrize("kind", ATTACKS)
@pytest.mark.parametrize("seed", range(6))
def test_labels_match_the_packets(kind, seed):
    scene = scene_of(seed, attacks=1, attack=kind, seconds=1 if seed == 0 else None)
    sent = scene.packets[scene.packets["attack"] == 1]
    assert set(scene.episodes["kind"]) == {kind}

    first, last = {}, {}
    for source, time in zip(sent["src"].tolist(), sent["time"].tolist(), strict=True):
        first.setdefault(source, time)
        last[source] = time
    sources = scene.episodes[scene.episodes["label"] == "source"][["node", "start", "end"]]
    assert sorted(sources.tolist()) == sorted((host, first[host], last[host]) for host in first)

    assert len(victims(scene)) and (sent["dst"] == victims(scene)["node"][0]).all()
    covered = 0
    for episode in victims(scene):
        assert sent["time"][0] < episode["start"] <= episode["end"]
        during = sent["time"][(sent["time"] >= episode["start"]) & (sent["time"] <= episode["end"])]
        assert kind == "slow" or np.diff(during).max(initial=0) <= 1
        covered += len(during)
    assert covered > 0.3 * len(sent)


@pytest.mark.parametrize("seed", range(5))
def test_a_slow_flood_is_labelled_once_many_connections_are_held(seed):
    packets, episodes = attack_scene(
        "10.0.0.1", 0, 90, Conditions(attacks=1, attack="slow"), np.random.default_rng(seed)
    )
    assert np.sum((packets["flags"] == SYN) & (packets["time"] < episodes["start"][0])) == 100
    assert not (packets["flags"] & (FIN | RST)).any()


def test_pulses_are_episodes_of_their_own():
    scenes = (scene_of(seed, attacks=1, attack="icmp") for seed in range(40))
    pulses = victims(next(scene for scene in scenes if len(victims(scene)) > 2))
    assert (pulses["start"][1:] - pulses["end"][:-1] > 1).all()


@pytest.mark.parametrize("activity", ACTIVITIES)
def test_each_activity_makes_sound_packets_near_its_budget(activity):
    sizes = []
    for seed in range(10):
        packets = _ACTIVITIES[activity][0](network(seed, ipv6=seed % 2 == 1, budget=3000))
        assert np.isfinite(packets["time"]).all() and not packets["attack"].any()
        assert (packets["length"] >= 20 + packets["header"]).all()
        assert (packets["length"][packets["protocol"] != TCP] <= 1500).all()
        sizes.append(len(packets))
    assert min(sizes) > 0 and np.median(sizes) < 100_000


@pytest.mark.parametrize("activity", ["flash-crowd", "dns-server", "dns-resolver", "mqtt-broker"])
def test_honest_servers_trip_the_simple_rule(activity):
    scenes = [scene_of(seed, attacks=0, benign=activity, view="both") for seed in range(8)]
    assert not any(len(scene.episodes) or scene.packets["attack"].any() for scene in scenes)
    assert sum(bool(simple_rule(scene.packets)) for scene in scenes) >= 6


def test_the_simple_rule_counts_within_a_second():
    crowd = [(host / 100, host, 200, ACK) for host in range(20)]
    assert simple_rule(conversation(*crowd)) == ["10.0.0.200"]
    assert simple_rule(conversation(*crowd[1:], crowd[-1], (1.0, 0, 200, ACK))) == []
    assert simple_rule(conversation(*[(0, 1, 2, SYN)] * 100)) == ["10.0.0.2"]
    assert simple_rule(conversation(*[(0, 1, 2, SYN)] * 99, (0, 1, 2, SYN | ACK))) == []
    assert simple_rule(conversation()) == []


@pytest.mark.parametrize("seed", range(5))
def test_connections_shake_hands_carry_their_bytes_and_close(seed):
    net = network(seed)
    ends = net.between(net.remote(20), net.local(), 443)
    packets = connections(net, np.arange(20.0), ends, Talk(300, 50_000, turns=3, gap=0.5))
    packets = np.sort(packets, order="time")
    for client in ends.src:
        own = packets[(packets["src"] == client) | (packets["dst"] == client)]
        asking = own["src"] == client
        assert own["flags"][:3].tolist() == [SYN, SYN | ACK, ACK]
        assert asking[:4].tolist() == [True, False, True, True]
        assert (own["payload"][asking].sum(), own["payload"][~asking].sum()) == (900, 150_000)
        closing = np.flatnonzero(own["flags"] & (FIN | RST))
        assert closing[0] > np.flatnonzero(own["payload"])[-1]


@pytest.mark.parametrize(("ipv6", "header"), [(False, 20), (True, 48)])
def test_fragments_add_up_to_their_datagram(ipv6, header):
    net = network(0, ipv6=ipv6)
    pieces = datagrams(np.ones(1), net.between(net.remote(), net.local(), 53), 4000)
    carried = pieces["length"] - header
    assert carried.sum() == 4008 and pieces["length"].max() <= 1500
    assert ((pieces["fragment"] & OFFSET) * 8 == carried.cumsum() - carried).all()
    assert (pieces["fragment"] & MORE_FRAGMENTS > 0).tolist() == [True, True, False]
    assert pieces["dst_port"].tolist() == [53, 0, 0]


@pytest.mark.parametrize("view", ["inbound", "outbound"])
@pytest.mark.parametrize("seed", range(6))
def test_a_one_way_view_shows_its_attacks_and_no_replies(view, seed):
    scene = scene_of(seed, view=view, attacks=2)
    pairs = set(scene.packets[["src", "dst"]].tolist())
    assert not any((dst, src) in pairs for src, dst in pairs if src != dst)
    assert {1, 2} <= set(scene.packets["attack"].tolist()) and len(victims(scene)) >= 2


@pytest.mark.parametrize("victim", ["192.168.1.20", "2001:db8::7"])
@pytest.mark.parametrize("kind", ATTACKS)
def test_attacks_are_aimed_at_a_host_of_a_recording(victim, kind):
    scene = attack_scene(victim, 1.5e9, 30, Conditions(attack=kind), np.random.default_rng(3))
    packets, address = scene.packets, packed_address(victim)
    assert set(address_names(victims(scene)["node"])) == {victim}
    assert (np.where(packets["attack"] > 0, packets["dst"], packets["src"]) == address).all()
    assert 1.5e9 <= packets["time"].min() <= packets["time"].max() <= 1.5e9 + 30
    assert (is_ipv4(packets["src"]) == ("." in victim)).all()


def test_frames_hold_true_headers():
    packets = assorted().packets
    for packet, (time, frame, wire) in zip(packets, frames(packets), strict=True):
        assert (time, wire) == (packet["time"], int(packet["length"]) + 14) and len(frame) <= wire
        if frame[12:14] == b"\x08\x00":
            words = struct.unpack("!10H", frame[14:34])
            assert sum(words) % 0xFFFF == 0
            assert (words[1], words[3]) == (packet["length"], packet["fragment"])
            assert frame[26:34] == bytes(packet["src"])[12:] + bytes(packet["dst"])[12:]
        else:
            assert int.from_bytes(frame[18:20]) == packet["length"] - 40
            assert frame[22:54] == bytes(packet["src"]) + bytes(packet["dst"])
        if packet["protocol"] in (TCP, UDP) and packet["header"]:
            ports = struct.unpack_from("!HH", frame, len(frame) - int(packet["header"]))
            assert ports == (packet["src_port"], packet["dst_port"])


@pytest.mark.skipif(not shutil.which("tcpdump"), reason="needs tcpdump")
def test_tcpdump_reads_the_file(tmp_path):
    packets = assorted().packets
    write_scene(assorted(), tmp_path / "scene.pcap")

    def lines(*arguments):
        command = ["tcpdump", "-nn", "-tt", "-q", "-r", "-", *arguments]
        data = (tmp_path / "scene.pcap").read_bytes()
        output = subprocess.run(command, input=data, capture_output=True, check=True).stdout
        return output.decode().splitlines()

    assert [float(line.split()[0]) for line in lines()] == packets["time"].tolist()
    assert not [line for line in lines("-v") if "bad cksum" in line or "truncated-ip" in line]
    opening = packets[(packets["protocol"] == TCP) & (packets["flags"] == SYN)]
    opening = opening[is_ipv4(opening["dst"])]
    assert [line.split()[4:] for line in lines("tcp[tcpflags] == tcp-syn")] == [
        [f"{host}.{packet['dst_port']}:", "tcp", str(packet["payload"])]
        for host, packet in zip(address_names(opening["dst"]), opening, strict=True)
    ]


def test_labels_lie_beside_the_capture(tmp_path):
    scene = scene_of(0, attacks=1, attack="scan")
    write_scene(scene, tmp_path / "scan.pcap")
    rows = list(csv.DictReader((tmp_path / "scan.labels.csv").read_text().splitlines()))
    assert [
        (bytes(packed_address(node)), float(start), float(end), label, kind)
        for node, start, end, label, kind in map(dict.values, rows)
    ] == scene.episodes.tolist()
    write_scene(scene_of(0, attacks=0), tmp_path / "clean.pcap")
    assert (tmp_path / "clean.labels.csv").read_text() == "node,start,end,label,kind\n"


def test_flows_join_both_directions_and_time_out():
    rows = [(0, 2, 1, SYN), (1, 1, 2, SYN | ACK), (2, 3, 1, RST), (3, 2, 1, ACK), (50, 1, 2, FIN)]
    flows = flows_of(conversation(*rows))
    assert address_names(flows["src"]) == ["10.0.0.2", "10.0.0.3", "10.0.0.1"]
    counts = ["start", "duration", "src_packets", "dst_packets", "src_bytes", "dst_bytes"]
    assert flows[counts].tolist() == [
        (0, 3, 2, 1, 84, 41),
        (2, 0, 1, 0, 43, 0),
        (50, 0, 1, 0, 41, 0),
    ]
    assert flows[["src_flags", "dst_flags"]].tolist() == [(SYN | ACK,) * 2, (RST, 0), (FIN, 0)]
    endless = conversation(*[(time, 1, 2, ACK) for time in range(300)])
    assert flows_of(endless)["start"].tolist() == [0, 120, 240]
    assert len(flows_of(conversation())) == 0


def test_flows_account_for_every_packet():
    packets = scene_of(4, attacks=2).packets
    flows, totals = flows_of(packets), Counter()
    for side in ("src", "dst"):
        totals.update(packets=flows[f"{side}_packets"].sum(), bytes=flows[f"{side}_bytes"].sum())
    assert totals == {"packets": len(packets), "bytes": packets["length"].sum()}
    assert {1, 2} <= set(flows["attack"].tolist())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seconds": 0}, "seconds must be from 1"),
        ({"seconds": float("nan")}, "seconds must be from 1"),
        ({"attacks": -1}, "attacks must be from 0"),
        ({"attack": "smurf"}, "one of syn, udp"),
        ({"benign": "mail"}, "one of browsing"),
        ({"view": "up"}, "one of both"),
        ({"attack": "syn", "attacks": 0}, "no syn attack"),
    ],
)
def test_bad_conditions_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Conditions(**settings)


@pytest.mark.parametrize(
    ("victim", "seconds", "view", "message"),
    [
        ("printer", 10, None, "not an IP address"),
        ("10.0.0.1", 0.02, None, "needs 1 second"),
        ("10.0.0.1", 10, "outbound", "outbound view"),
    ],
)
def test_an_attack_that_could_not_be_seen_is_refused(victim, seconds, view, message):
    with pytest.raises(InputError, match=message):
        attack_scene(victim, 0, seconds, Conditions(view=view), np.random.default_rng(0))
