"""The traffic counters."""

import collections
import subprocess
import sys

import numpy as np
import pytest

import packets
import programs
from edgeguard import InputError, Traffic
from edgeguard_runtime.detector import binding
from edgeguard_runtime.detector.flows import ACK, FIN, PSH, RST, SYN
from edgeguard_runtime.detector.traffic import EDGE_FEATURES, FEATURES, FILE_KEY, flow_array
from edgeguard_runtime.sources.capture import open_file
from packets import TCP, UDP, flood_pcap, icmp, ip, tcp, udp

RAW = 101
SERVER, CLIENT, OTHER = "10.0.0.1", "10.0.0.2", "10.0.0.3"
SERVER_ID = 0x0A000001
BACK = (80, 50000)
TEN_YEARS = 3652 * 86400
node = Traffic(key=FILE_KEY).node


def count(timed_packets):
    traffic = Traffic(key=FILE_KEY)
    ticks = [traffic.frame(time, packet, RAW) for time, packet in timed_packets]
    return list(filter(None, [*ticks, traffic.flush()]))


def host(tick, address=SERVER):
    (row,) = tick["features"][tick["nodes"] == node(address)]
    return dict(zip(FEATURES, row.tolist(), strict=True))


def edge(tick, source, destination):
    (row,) = tick["edge_features"][(tick["edges"] == [node(source), node(destination)]).all(1)]
    return dict(zip(EDGE_FEATURES, row.tolist(), strict=True))


def check(features, rel=1e-5, **expected):
    assert {name: features[name] for name in expected} == pytest.approx(expected, rel, 1e-5)


def entropy(values):
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return -(shares * np.log2(shares)).sum()


def strangers(count, seed=0):
    return (11 << 24) + np.random.default_rng(seed).choice(200 << 24, count, replace=False)


@pytest.fixture
def read(tmp_path):
    def read(*columns, **more):
        (tmp_path / "flood").write_bytes(flood_pcap(*columns, **more))
        with open_file(tmp_path / "flood") as capture:
            ticks = list(Traffic(key=FILE_KEY).read(capture))
        (tmp_path / "flood").unlink()
        return ticks

    return read


def test_a_small_second_is_counted_exactly():
    (tick,) = count(
        [
            (7.0, tcp(CLIENT, SERVER, SYN)),
            (7.1, tcp(SERVER, CLIENT, SYN | ACK, ports=BACK)),
            (7.2, tcp(CLIENT, SERVER, payload=100)),
            (7.4, udp(OTHER, SERVER, 24, ports=(11211, 4000))),
            (7.6, icmp(OTHER, SERVER)),
            (7.9, tcp(SERVER, CLIENT, FIN | ACK, ports=BACK)),
        ]
    )
    sizes, server = [52, 152, 52, 84], host(tick)
    assert (tick["time"], tick["nodes"][0]) == (8, SERVER_ID)
    check(server, packets_in=4, mean_size_in=85, size_spread_in=np.std(sizes), gap_s_in=0.2)
    check(server, burstiness_in=7**-0.5, syn_in=0.25, tcp_data_in=0.25, udp_in=0.25, icmp_in=0.25)
    check(server, from_service_in=0.25, to_service_in=0.5, unsolicited_in=0.75)
    check(server, packets_out=2, syn_ack_out=0.5, fin_out=0.5, rst_out=0, from_service_out=1)
    check(server, fan_in=2, fan_out=1, flows_in=3, ports_in=2, ports_out=1, source_entropy=1)
    check(server, source_port_entropy=entropy([1, 1, 2]), minute_rate_in=4 / 60, multicast=0)
    check(server, minute_syns_in=1, minute_unclosed=0, minute_flow_bytes_in=sum(sizes) / 3)
    check(host(tick, OTHER), packets_in=0, gap_s_in=1, fan_in=0, to_service_out=0)
    check(edge(tick, CLIENT, SERVER), packets=2, packets_back=2, mean_payload=50, duration_s=1)
    check(edge(tick, SERVER, OTHER), packets=0, minute_packets_back=2, mean_payload_back=40)
    assert len(tick["edges"]) == 4


def test_addresses():
    traffic, six = Traffic(), "2001:db8::1"
    traffic.frame(0, udp(CLIENT, "239.255.255.250"), RAW)
    traffic.frame(0, udp(f"::ffff:{CLIENT}", six), RAW)
    traffic.frame(0, udp(six, six), RAW)
    tick = traffic.frame(1, udp(OTHER, SERVER), RAW)
    assert list(map(traffic.address, tick["nodes"])) == [six, CLIENT, "239.255.255.250"]
    assert tick["features"][:, FEATURES.index("multicast")].tolist() == [0, 0, 1]
    assert len(tick["edges"]) == 4
    assert tick["nodes"][0] == Traffic().node(six) != node(six) >= 1 << 32
    with pytest.raises(InputError, match="not in the latest tick"):
        traffic.address(SERVER_ID)


def test_the_hash_is_siphash_1_3():
    """CPython hashes bytes with it, under a key of zeros if the seed is 0."""
    code = "import socket; print(hash(socket.inet_pton(socket.AF_INET6, '2001:db8::1')))"
    command = [sys.executable, "-c", code]
    expected = int(subprocess.check_output(command, env={"PYTHONHASHSEED": "0"})) % (1 << 64)
    assert Traffic(key=bytes(16)).node("2001:db8::1") == expected >> 2 | 1 << 62


@pytest.mark.parametrize("ends", [(CLIENT, SERVER), ("2001:db8::2", "2001:db8::1")])
class TestBothVersions:
    def test_later_fragments_have_no_ports(self, ends):
        first = udp(*ends, 1000, ports=(53, 4000), fragment=0)
        (tick,) = count([(0, first), (0, ip(*ends, UDP, b"\0\x35" * 50, fragment=126))])
        check(host(tick, ends[1]), fragment_in=1, udp_in=1, from_service_in=0.5, ports_in=1)

    def test_extension_headers_are_stepped_over(self, ends):
        (tick,) = count([(0, tcp(*ends, SYN, extensions=[0, 43, 51, 60]))])
        check(host(tick, ends[1]), syn_in=1, to_service_in=1, tcp_data_in=0)

    @pytest.mark.parametrize("length", [None, 0])
    def test_a_merged_frame_counts_as_its_packets(self, ends, length):
        room = 1500 - len(tcp(*ends))
        apart = [(0, tcp(*ends, payload=size)) for size in [room] * 9 + [77]]
        traffic = Traffic(key=FILE_KEY)
        merged = tcp(*ends, payload=9 * room + 77, length=length)
        traffic.frame(0, merged[:96], RAW, len(merged))
        tick, (expected,) = traffic.flush(), count(apart)
        assert traffic.packets == 10
        check(host(tick, ends[1]), **{**host(expected, ends[1]), "unsolicited_in": 1})
        check(edge(tick, *ends), **edge(expected, *ends))

    def test_a_false_length_does_not_multiply_a_packet(self, ends):
        check(host(count([(0, tcp(*ends, length=60000))])[0], ends[1]), packets_in=1)


def test_other_frames_are_skipped_and_counted():
    traffic, good = Traffic(), packets.ethernet(udp(CLIENT, SERVER))
    too_short = packets.ethernet(udp(CLIENT, SERVER, length=19))
    for frame in (packets.ARP, b"", good[:33], good[:14] + b"\x44" + good[15:], too_short):
        assert traffic.frame(0, frame) is None
    assert (traffic.packets, traffic.not_ip, traffic.malformed) == (0, 1, 4)
    assert traffic.flush() is None


def test_random_and_cut_frames_stay_within_their_memory():
    samples = [
        tcp(CLIENT, SERVER, SYN),
        udp(CLIENT, SERVER, 9, fragment=0),
        icmp(CLIENT, SERVER),
        tcp("::2", "::1", extensions=[0, 51, 60], fragment=0),
        tcp("::2", "::1", length=0),
    ]
    numbers = [
        number
        for link_type, wrap in packets.LINKS.values()
        for frame in map(wrap, samples)
        for number in (link_type, len(frame), *frame)
    ]
    program = programs.sanitised("tests/native/try_traffic.c")
    counts = subprocess.check_output([program], input=" ".join(map(str, numbers)), text=True)
    ticks, counted, not_ip, malformed = map(int, counts.split())
    assert min(ticks, counted, not_ip, malformed) > 100


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (lambda traffic: traffic.frame(5, packets.ARP, 105), "Link type 105"),
        (lambda traffic: traffic.frame(5, packets.ARP, 1 + (1 << 32)), "32-bit"),
        (lambda traffic: traffic.frame(5, "text"), "is bytes"),
        (lambda traffic: traffic.frame(float("nan"), packets.ARP), "no time"),
        (lambda traffic: traffic.flow(5, -1, CLIENT, SERVER, packets=1), "duration"),
        (lambda traffic: traffic.flow(5, 0, CLIENT, SERVER, packets=np.nan), "counts"),
        (lambda traffic: traffic.flow(5, 0, CLIENT, "gateway"), "'gateway' is not an IPv4"),
        (lambda traffic: traffic.flow(5, 0, CLIENT, SERVER, source_port=70000), "0 to 65535"),
        (lambda traffic: traffic.flow(5, 0, CLIENT, SERVER, port=1), "no 'port'"),
        (lambda traffic: list(traffic.feed_flows([1, 2])), "array of FLOW"),
        (lambda _: Traffic(max_nodes=5000), "max_nodes <= max_hosts"),
        (lambda _: Traffic(key=b"short"), "16 bytes"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(refused, message):
    traffic, packet = Traffic(key=FILE_KEY), udp(CLIENT, SERVER)
    traffic.frame(0, packet, RAW)
    with pytest.raises(InputError, match=message):
        refused(traffic)
    np.testing.assert_equal([traffic.flush()], count([(0, packet)]))


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([5.5, 6.01, 5.99, 4.2, 6.5, 7], {6: 1, 7: 4, 8: 1}),
        ([5, 5 + TEN_YEARS, 6 + TEN_YEARS], {6: 1, 6 + TEN_YEARS: 1, 7 + TEN_YEARS: 1}),
        ([TEN_YEARS, 5, 5.5, 6], {1 + TEN_YEARS: 1, 6: 2, 7: 1}),
    ],
    ids=["out of order", "ten years on", "ten years back"],
)
def test_clocks(times, expected):
    ticks = count((time, udp(CLIENT, SERVER)) for time in times)
    assert [(tick["time"], host(tick)["packets_in"]) for tick in ticks] == list(expected.items())


def test_a_late_packet_does_not_reopen_a_second():
    traffic = Traffic()
    traffic.frame(5.5, udp(CLIENT, SERVER), RAW)
    assert traffic.poll(5.9) is None
    assert traffic.poll(6)["time"] == 6
    traffic.frame(5.9, udp(CLIENT, SERVER), RAW)
    assert traffic.flush()["time"] == 7


def test_the_date_changes_no_feature(read):
    times = np.arange(0, 100, 1 / 64)
    early, late = (
        read(times + start, strangers(len(times)), SERVER_ID) for start in (0, 1.7e9 + 7)
    )
    np.testing.assert_equal([{**t, "time": 0} for t in early], [{**t, "time": 0} for t in late])


def test_the_minute_slides():
    burst = [(0, tcp(OTHER, SERVER, SYN))] * 600
    ticks = count(burst + [(second, udp(CLIENT, SERVER)) for second in range(100)])
    check(host(ticks[59]), minute_rate_in=11, minute_fan_in=2, minute_unclosed=600)
    for tick in ticks[75:]:
        check(host(tick), minute_rate_in=1, minute_fan_in=1, minute_unclosed=0)
        check(edge(tick, CLIENT, SERVER), minute_packets=60, duration_s=60)


@pytest.mark.parametrize(("pause", "remembered"), [(59, 1), (60, 0)])
def test_a_pair_is_remembered_for_a_minute(pause, remembered):
    others = [(second, udp(end, OTHER)) for second in (30, pause) for end in (CLIENT, SERVER)]
    assert len(count([(0, udp(SERVER, CLIENT)), *others])[-1]["edges"]) == 4 + 2 * remembered
    tick = count([(0, udp(SERVER, CLIENT)), *others, (pause, udp(CLIENT, SERVER))])[-1]
    check(host(tick), unsolicited_in=1 - remembered)


@pytest.mark.parametrize("refusal", [tcp(SERVER, CLIENT, RST), icmp(SERVER, CLIENT, 3)])
def test_a_refusal_solicits_nothing(refusal):
    check(host(count([(0, refusal), (0, udp(CLIENT, SERVER))])[0]), unsolicited_in=1)


def test_a_flow_that_never_closes_is_in_every_tick():
    ticks = count((time, tcp(CLIENT, SERVER, payload=1448)) for time in np.arange(0, 200, 0.125))
    assert [host(tick)["packets_in"] for tick in ticks] == [8] * 200
    check(host(ticks[-1]), burstiness_in=0, minute_flows_in=1, minute_flow_bytes_in=480 * 1500)


@pytest.mark.parametrize("distinct", [1, 5, 16, 17, 40, 1000, 100_000])
@pytest.mark.parametrize("dominant", [0, 0.8])
def test_fan_in_and_entropy_hold_at_every_scale(read, distinct, dominant):
    sources = np.resize(strangers(distinct), max(2 * distinct, 2000))
    # The dominant source starts late, when the cells are taken.
    late = np.arange(len(sources)) > len(sources) / 2
    sources[late & (np.random.default_rng(0).random(len(sources)) < dominant)] = sources[
        distinct - 1
    ]
    server = host(read(np.zeros(len(sources)), sources, SERVER_ID)[0])
    exact = distinct <= 16
    check(server, 0 if exact else 0.25, fan_in=distinct)
    assert server["source_entropy"] == pytest.approx(entropy(sources), abs=1e-4 if exact else 0.4)


def test_a_scan_of_every_port(read):
    (tick,) = read(np.zeros(65535), node(CLIENT), SERVER_ID, 50000, np.arange(1, 65536))
    check(host(tick), 0.25, fan_in=1, ports_in=65535, source_port_entropy=0)
    check(host(tick), 0.03, destination_port_entropy=16)
    check(host(tick, CLIENT), 0.25, ports_out=65535)


def test_a_million_spoofed_sources_do_not_hide_their_victim(read):
    ticks = read(np.arange(10**6) / 250_000, strangers(10**6), SERVER_ID)
    assert len(ticks) == 4
    for seconds, tick in enumerate(ticks, 1):
        check(host(tick), packets_in=250_000, unsolicited_in=1, syn_in=1)
        check(host(tick), 0.25, fan_in=250_000, minute_fan_in=250_000 * seconds)
        assert len(set(tick["nodes"])) == 256
        sources, destinations = tick["edges"].T
        assert set(destinations[sources == SERVER_ID]) == set(tick["nodes"][1:])
        assert (destinations == SERVER_ID).sum() == 16


def test_an_answered_flood_pushes_out_no_established_host(read):
    quiet = node("10.1.0.0") + np.arange(200)
    spoofed = np.repeat(strangers(100_000), 2)
    answer = np.arange(len(spoofed)) % 2 == 1
    ticks = read(
        np.concatenate([np.repeat([0, 1], 100), np.linspace(2, 58, len(spoofed)), [59] * 100]),
        np.concatenate([*[quiet[:100]] * 2, np.where(answer, SERVER_ID, spoofed), quiet[100:]]),
        np.concatenate([*[quiet[100:]] * 2, np.where(answer, spoofed, SERVER_ID), quiet[:100]]),
    )
    check(host(ticks[50]), unsolicited_in=1)
    features = dict(zip(FEATURES, ticks[-1]["features"].T, strict=True))
    assert (features["minute_rate_in"] + features["minute_rate_out"]) * 60 == pytest.approx(
        [3] * 200
    )
    assert not features["unsolicited_in"].any()


def test_a_new_victim_enters_a_table_full_of_established_hosts(read):
    regulars = np.tile(strangers(4000, seed=1), 3)
    ticks = read(
        np.concatenate([np.repeat([0, 1, 2], 4000), [3] * 50_000]),
        np.concatenate([regulars, strangers(50_000)]),
        np.concatenate([np.roll(regulars, 1), [SERVER_ID] * 50_000]),
    )
    check(host(ticks[-1]), 0.01, packets_in=50_000)


def test_a_hub_keeps_the_edges_of_its_heaviest_peers(read):
    peers = strangers(40)
    (tick,) = read(np.zeros(820), np.repeat(peers, np.arange(1, 41)), SERVER_ID)
    assert set(tick["edges"][tick["edges"][:, 1] == SERVER_ID, 0]) == set(peers[-16:])


def test_a_dense_graph_fits_a_detector_of_the_default_size(read):
    ends = strangers(300)[np.random.default_rng(0).integers(300, size=(2, 50_000))]
    (tick,) = read(np.zeros(50_000), *ends)
    default = binding.stream_config(binding.DEFAULT_MAX_NODES, None, 1)
    nodes, edges = Traffic().capacity
    assert len(set(tick["nodes"])) == nodes <= default.max_nodes
    assert 2000 < len(np.unique(tick["edges"], axis=0)) == len(tick["edges"]) <= edges
    assert edges <= default.max_edges
    assert np.isin(tick["edges"], tick["nodes"]).all()
    assert max(collections.Counter(tick["edges"][:, 1]).values()) <= 16


def flows(times, durations, sources=(CLIENT,), **fields):
    codes = np.arange(len(times)) % len(sources)
    fields = {"source_port": 50000, "destination_port": 80, "protocol": TCP, **fields}
    return flow_array(times, durations, (sources, codes), ([SERVER], codes * 0), **fields)


CONVERSATIONS = {
    "request": [(SYN, 0), (-SYN - ACK, 0), (ACK, 0), (PSH | ACK, 300), (-ACK, 0)]
    + [(-PSH - ACK, 1448), (ACK, 0), (-PSH - ACK, 1448), (PSH | ACK, 300)] * 3
    + [(FIN | ACK, 0), (-FIN - ACK, 0)],
    "half open": [(SYN, 0), (-SYN - ACK, 0)] * 2,
    "closed port": [(SYN, 0), (-RST - ACK, 0)] * 2,
    "reflection": [(SYN | ACK, 0), (-RST, 0)] * 2,
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_a_flow_record_is_close_to_its_packets(name):
    """Negative flags are the server's."""
    sent, fields = [], collections.Counter()
    for flags, payload in CONVERSATIONS[name]:
        side = "reply_" if flags < 0 else ""
        ends, ports = ((SERVER, CLIENT), BACK) if side else ((CLIENT, SERVER), BACK[::-1])
        sent.append((0, tcp(*ends, abs(flags), payload, ports)))
        fields.update({f"{side}packets": 1, f"{side}bytes": 52 + payload})
        fields[f"{side}flags"] |= abs(flags)
    (tick,) = Traffic(key=FILE_KEY).feed_flows(flows([0], 0, **fields))
    (expected,) = count(sent)
    check(host(tick), 0.3, **host(expected))
    check(edge(tick, CLIENT, SERVER), **edge(expected, CLIENT, SERVER))


def test_a_single_record_counts_at_its_rate_for_a_second():
    traffic = Traffic(key=FILE_KEY)
    assert traffic.flow(3.5, 10, CLIENT, SERVER, protocol=UDP, packets=500, bytes=64000) is None
    tick = traffic.flow(4, 0, CLIENT, SERVER, protocol=UDP, packets=1, bytes=28)
    check(host(tick), packets_in=50, mean_size_in=128, udp_in=1, burstiness_in=0, gap_s_in=1 / 49)
    check(edge(tick, CLIENT, SERVER), mean_payload=100)


def test_a_long_flow_is_cut_into_seconds():
    download = flows([0.5], 10, packets=1000, bytes=1e6, flags=SYN | PSH | ACK | FIN)
    servers = list(map(host, Traffic().feed_flows(download)))
    assert [server["packets_in"] for server in servers] == [100] * 10
    assert [server["minute_unclosed"] for server in servers] == [1] * 9 + [0]

    sparse = flows([0], 100.5, packets=3, bytes=300)
    assert [tick["time"] for tick in Traffic().feed_flows(sparse)] == [1, 51, 101]
    endless = flows([0], TEN_YEARS, packets=TEN_YEARS, bytes=TEN_YEARS * 60)
    assert [host(tick)["packets_in"] for tick in Traffic().feed_flows(endless)] == [1] * 120


def test_a_long_log_keeps_every_packet_in_its_second():
    times = np.random.default_rng(0).permutation(10_000) / 100
    ticks = Traffic().feed_flows(flows(times, 3, (CLIENT, OTHER), packets=6, bytes=600))
    assert [host(tick)["packets_in"] for tick in ticks] == [200, 400, *[600] * 98, 400, 200]
