"""The pretrained GraphFedAI, from captures, flow logs and a live link to alerts."""

import datetime
import gzip
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import edgeguard
import programs
from edgeguard_runtime.detector.flows import ACK, SYN
from edgeguard_runtime.modelfile.locate import locate
from packets import LINKS, ethernet, flood_pcap, pcap, tcp, udp

START = 1_800_000_000
SERVER, SERVER_ID, CLIENT = "10.0.0.1", 0x0A000001, "203.0.113.9"
PACKETS = Path(__file__).parents[3] / "shared" / "data" / "packets"


@pytest.fixture
def detect(tmp_path):
    def run(content, name="capture.pcap", **options):
        (tmp_path / name).write_bytes(content)
        return list(edgeguard.detect("graphfed", tmp_path / name, **options))

    return run


def seconds_in(event):
    return datetime.datetime.fromisoformat(event["timestamp"]).timestamp() - START


def spoofed(count):
    return np.random.default_rng(0).integers(11 << 24, 100 << 24, count)


def flood(count, seconds, start=0.0):
    times = START + start + np.arange(count) * seconds / count
    ports = np.random.default_rng(1).integers(1024, 65536, count)
    return flood_pcap(times, spoofed(count), SERVER_ID, ports)


def syn_packets(count):
    sources = (f"100.{number % 97}.{number // 250}.{number % 250}" for number in range(count))
    return [tcp(each, SERVER, SYN, ports=(1024 + 7 * i, 80)) for i, each in enumerate(sources)]


def test_a_million_spoofed_sources_are_one_alert_that_names_the_victim(detect, backend):
    (alert,) = detect(flood(1_000_000, 10), backend=backend)
    found = alert["edgeguard"]
    assert (alert["dest_ip"], found["node"], found["role"]) == (SERVER, SERVER, "victim")
    assert alert["alert"]["signature"] == "EdgeGuard graphfed: victim"
    assert seconds_in(alert) <= 2
    assert found["packets"] == 100_000
    assert found["senders"] == pytest.approx(100_000, rel=0.3)
    assert alert["src_ip"] == found["top_sources"][0]


def test_a_scan_of_every_port_is_one_alert(detect):
    times = START + np.arange(65535) / 5000
    (alert,) = detect(flood_pcap(times, 0xCB007109, SERVER_ID, 40000, np.arange(1, 65536)))
    assert (alert["src_ip"], alert["dest_ip"]) == (CLIENT, SERVER)


def test_a_capture_of_20_ms_is_judged(detect):
    assert [alert["dest_ip"] for alert in detect(flood(2000, 0.02))] == [SERVER]


@pytest.mark.parametrize(("pause", "count"), [(20, 1), (10 * 365 * 86400, 2)])
def test_a_flood_that_resumes_is_news_only_after_a_long_pause(detect, pause, count):
    assert len(detect(flood(5000, 3) + flood(5000, 3, start=3 + pause)[24:])) == count


@pytest.mark.parametrize("name", ["qinq", "sll2", "raw-101"])
def test_the_link_type_changes_no_alert(detect, name):
    def alerts(link_type, wrap):
        frames = [(START + i / 500, wrap(each)) for i, each in enumerate(syn_packets(1000))]
        return detect(pcap(frames, link_type))

    assert alerts(*LINKS[name]) == alerts(*LINKS["ethernet"]) != []


@pytest.mark.parametrize("rate", [4, 400])
def test_a_long_download_that_never_closes_is_judged_each_tick_with_no_alert(detect, rate):
    data = ethernet(tcp(CLIENT, SERVER, ACK, 1448, ports=(443, 50000)))
    ack = ethernet(tcp(SERVER, CLIENT, ACK, ports=(50000, 443)))
    frames = [(START + i / rate, data if i % 3 else ack) for i in range(300 * rate)]
    capture = pcap(frames, snap=96)
    verdicts = [each for each in detect(capture, every=True) if each["edgeguard"]["node"] == SERVER]
    assert list(map(seconds_in, verdicts)) == list(range(1, 301))
    assert detect(capture) == []


def zeek_log(label=lambda row: "DDoS"):
    head = "ts id.orig_h id.orig_p id.resp_h id.resp_p proto duration history orig_pkts "
    head += "orig_ip_bytes resp_pkts resp_ip_bytes label"
    rows = [
        f"{START + i / 1000} 100.1.{i // 250}.{i % 250} {1024 + i} {SERVER} 80 tcp - S 1 40 0 0 "
        + label(i)
        for i in range(3000)
    ]
    return (
        "#separator \\x09\n" + "\n".join([f"#fields {head}", *rows, ""]).replace(" ", "\t")
    ).encode()


@pytest.mark.parametrize("name", ["conn.log", "conn.log.1"])
def test_a_flow_log_names_the_victim_too(detect, name):
    assert [alert["dest_ip"] for alert in detect(zeek_log(), name)] == [SERVER]


def test_flows_without_an_address_or_a_label_are_dropped_and_reported(tmp_path, caplog):
    log = zeek_log(lambda row: "-" if row >= 1000 else "DDoS").replace(b"100.1.0.7\t", b"-\t")
    (tmp_path / "conn.log").write_bytes(log)
    classes = edgeguard.evaluate("graphfed", tmp_path / "conn.log")["per_class"]
    assert (classes["normal"]["support"], classes["victim"]["support"]) == (0, 1)
    assert "with no address: 1, the first is data row 8" in caplog.text
    assert "whose label is empty: 2000" in caplog.text


def test_a_folder_gives_its_captures_and_flow_logs_and_names_the_rest(tmp_path, caplog):
    (tmp_path / "a.pcap").write_bytes(flood(5000, 3))
    (tmp_path / "b.pcap.gz").write_bytes(gzip.compress(flood(5000, 3)))
    (tmp_path / "capture_loss.log").write_text("#separator \\x09\n#fields\tts\tgaps\n1\t0\n")
    (tmp_path / "conn.log").write_bytes(zeek_log())
    assert len(list(edgeguard.detect("graphfed", tmp_path))) == 2
    assert "nor a flow log: b.pcap.gz, capture_loss.log" in caplog.text
    with pytest.raises(edgeguard.InputError, match="zcat"):
        list(edgeguard.detect("graphfed", tmp_path / "b.pcap.gz"))


def test_a_capture_without_ip_says_so(detect, caplog):
    assert detect(pcap([(START, bytes(60))])) == []
    assert "holds no IP traffic" in caplog.text


@pytest.mark.skipif(not PACKETS.exists(), reason="the public captures are not at hand")
@pytest.mark.parametrize("folder", ["benign", "link-types"])
def test_real_benign_captures_raise_nothing(folder):
    assert list(edgeguard.detect("graphfed", PACKETS / folder)) == []


def flood_the(link):
    link.wait_for_capture()
    link.send([ethernet(udp(CLIENT, "10.0.0.7", 40))], 5)
    link.send(map(ethernet, syn_packets(3000)), rate=1500)


def test_a_live_flood_is_reported_while_the_command_runs(link):
    program = Path(sys.executable).with_name("edgeguard")
    command = ["timeout", "60", program, "detect", "graphfed", "--interface", link.WATCHED]
    watcher = link.start(*command, capabilities=["net_raw"])
    flood_the(link)
    assert json.loads(watcher.stdout.readline())["dest_ip"] == SERVER
    assert watcher.poll() is None
    watcher.terminate()
    watcher.wait()


def test_the_c_example_names_a_live_victim(link):
    command = [programs.for_host("examples/watch_frames.c"), locate("graphfed"), link.WATCHED]
    watcher = link.start("timeout", "60", *command, capabilities=["net_raw"])
    flood_the(link)
    assert f" ::ffff:{SERVER} is under attack" in watcher.stdout.readline()
    watcher.terminate()
    watcher.wait()
