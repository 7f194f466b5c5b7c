"""Capture files."""

import subprocess
import sys

import numpy as np
import pytest

import packets
import programs
from edgeguard import BackendError, InputError, Traffic
from edgeguard_runtime.detector.traffic import FEATURES, FILE_KEY
from edgeguard_runtime.sources import libpcap
from edgeguard_runtime.sources.capture import is_capture, open_file
from packets import LINKS, icmp, ip, pcap, pcapng, tcp, udp

SHARED = programs.ROOT.parent / "shared/data/packets"
MIXED = [
    packet
    for a, b in (("10.0.0.2", "10.0.0.1"), ("2001:db8::2", "2001:db8::1"))
    for packet in (
        tcp(a, b, packets.SYN),
        tcp(b, a, payload=900, ports=(80, 50000)),
        tcp(b, a, payload=5000, ports=(80, 50000)),
        udp(a, b, 3),
        udp(a, b, 1400, fragment=0),
        ip(a, b, packets.UDP, bytes(2), fragment=176),
        icmp(a, b),
    )
] * 5


def timed(wrap=packets.ethernet):
    return [(1.7e9 + number * 0.037, wrap(packet)) for number, packet in enumerate(MIXED)]


def ticks_of(path):
    with open_file(path) as capture:
        return list(Traffic(key=FILE_KEY).read(capture))


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "capture.pcap").write_bytes(content)
        return ticks_of(tmp_path / "capture.pcap")

    return read


@pytest.mark.parametrize("link", LINKS)
def test_every_link_type_gives_the_same_ticks(read, link):
    link_type, wrap = LINKS[link]
    expected = read(pcap(timed()))
    assert [len(tick["nodes"]) for tick in expected] == [4, 4, 4]
    np.testing.assert_equal(read(pcap(timed(wrap), link_type)), expected)


@pytest.mark.parametrize(
    "content",
    [
        pcap(timed(), snap=68),
        pcap(timed(), order=">"),
        pcap(timed(), nanoseconds=True),
        pcapng(timed()),
    ],
    ids=["snapped", "big-endian", "nanoseconds", "pcapng"],
)
def test_every_format_gives_the_same_ticks(read, tmp_path, content):
    expected = read(pcap(timed()))
    np.testing.assert_equal(read(content), expected)
    assert is_capture(tmp_path / "capture.pcap")


def test_a_capture_of_20_ms_has_a_tick_and_one_without_ip_has_none(read):
    (tick,) = read(packets.flood_pcap(100.5 + np.arange(200) / 1e4, 2, 1))
    assert (tick["time"], tick["features"][0, 0]) == (101, 200)
    assert read(pcap([])) == read(pcap([(second, packets.ARP) for second in range(5)])) == []


@pytest.mark.parametrize("write", [pcap, pcapng])
@pytest.mark.parametrize("missing", [1, 105])
def test_a_file_cut_short_gives_what_it_has(read, caplog, write, missing):
    frames = timed()[:7]
    np.testing.assert_equal(read(write(frames)[:-missing]), read(write(frames[:-1])))
    assert caplog.text.count("cut short") == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pcap(timed(), 105), r"capture\.pcap: Link type 105 is not supported"),
        (b"time,src,dst\n" * 9, "Give a pcap or pcapng file"),
        (b"", "Give a pcap or pcapng file"),
        (pcap(timed()) + b"\x7f" * 99, "Cannot read all of"),
    ],
    ids=["wifi", "table", "empty", "damaged"],
)
def test_a_file_that_cannot_be_read_says_why(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_other_paths_are_not_captures(tmp_path):
    (tmp_path / "table.pcap").write_text("time,src,dst\n")
    assert not any(map(is_capture, [tmp_path / "table.pcap", tmp_path, tmp_path / "absent"]))
    with pytest.raises(InputError, match="No such file"):
        open_file(tmp_path / "absent")


def test_a_closed_capture_is_refused(tmp_path):
    (tmp_path / "a").write_bytes(pcap(timed()))
    with open_file(tmp_path / "a") as capture:
        ticks = Traffic().read(capture)
        next(ticks)
    with pytest.raises(InputError, match="is closed"):
        next(ticks)


def test_standard_input():
    code = """
import edgeguard
from edgeguard_runtime.sources.capture import open_file
traffic = edgeguard.Traffic()
print(len(list(traffic.read(open_file("-")))), traffic.packets)
"""
    output = subprocess.check_output([sys.executable, "-c", code], input=pcapng(timed()))
    assert output.split() == [b"3", b"100"]


def test_a_missing_libpcap_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setattr(libpcap, "_NAMES", ["libpcap.so.absent"])
    with pytest.raises(BackendError, match="apt install libpcap"):
        libpcap.load.__wrapped__()


@pytest.mark.skipif(not SHARED.exists(), reason="the public captures are absent")
def test_every_public_capture_reads():
    paths = sorted(SHARED.glob("*/*"))
    assert paths
    for path in paths:
        ticks = ticks_of(path)
        assert is_capture(path) and ticks and all(len(tick["nodes"]) for tick in ticks), path
        features = np.concatenate([tick["features"] for tick in ticks])
        assert np.isfinite(features).all() and (features >= 0).all(), path
        if "spoofed" in path.name:
            assert features[:, FEATURES.index("minute_fan_in")].max() == pytest.approx(37623, 0.25)
