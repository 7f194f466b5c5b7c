"""Captures, flow logs and message logs through `simulate`, `train` and `evaluate`."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import edgeguard
from edgeguard.datasets import traffic
from edgeguard.datasets.request import Request
from edgeguard.readers.frames import read_frames
from edgeguard.training.settings import Schedule, Settings
from packets import ethernet, flood_pcap, pcap, udp

START = 1_800_000_000
BRIEF = Settings(
    teacher=Schedule(1, 20, rows=1000),
    student=Schedule(1, 150, rows=1000),
    guidance=0.05,
    loss_budget=1,
    baseline_trees=2,
)


@pytest.fixture
def quiet(tmp_path):
    """Two minutes of a sensor that reports to its hub."""
    frame = ethernet(udp("10.0.0.2", "10.0.0.1", 40))
    (tmp_path / "quiet.pcap").write_bytes(pcap([(START + i / 2, frame) for i in range(240)]))
    return tmp_path / "quiet.pcap"


def test_graphfed_learns_from_simulated_captures(tmp_path):
    edgeguard.simulate("traffic", tmp_path / "data", sites=20, seconds=8, attacks=1, attack="syn")
    metrics = edgeguard.train("graphfed", tmp_path / "data", tmp_path / "run", settings=BRIEF)
    assert metrics["data"] == "20 files (simulated); tested on a fifth of the files"
    assert metrics["model"]["auc"] > 0.9
    assert edgeguard.Detector(tmp_path / "run").classes == ["normal", "source", "victim"]


@pytest.mark.parametrize(("role", "node"), [("source", "100.0.0.1"), ("victim", "10.0.0.9")])
def test_labels_may_name_one_role_only(quiet, tmp_path, role, node):
    times = np.arange(120_000) / 1000
    flood = flood_pcap(START + times[times % 10 < 5], 100 << 24 | 1, 0x0A000009)
    (tmp_path / "flood.pcap").write_bytes(flood)
    (tmp_path / "flood.labels.csv").write_text(f"node,start,end,label\n{node},,,{role}\n")
    quiet.with_suffix(".labels.csv").write_text(f"node,start,end,label\n{node},,,{role}\n")
    edgeguard.train("graphfed", [quiet, tmp_path / "flood.pcap"], tmp_path / "run", settings=BRIEF)
    alerts = edgeguard.detect(tmp_path / "run", tmp_path / "flood.pcap")
    assert [(each["edgeguard"]["role"], each["dest_ip"]) for each in alerts] == [(role, "10.0.0.9")]


@pytest.mark.parametrize("name", ["scene.pcap", "scene.csv"])
def test_a_scene_is_labelled_as_a_capture_and_as_a_flow_log(command, tmp_path, name):
    conditions = ["--attacks", 1, "--attack", "syn", "--seconds", 30, "--seed", 1]
    command("simulate", "traffic", "-o", tmp_path / name, *conditions)
    metrics = edgeguard.evaluate("graphfed", tmp_path / name)
    assert metrics["data"] == "1 file (simulated)"
    assert metrics["per_class"]["victim"]["recall"] > 0.5


def test_attacks_are_laid_over_a_real_capture(command, quiet, tmp_path):
    out = tmp_path / "attacked.pcap"
    command("simulate", "traffic", "-o", out, "--base", quiet, "--attacks", 1, "--attack", "syn")
    assert set(read_frames(quiet)) < set(read_frames(out))
    assert "injected" in edgeguard.evaluate("graphfed", out)["data"]
    assert [alert["dest_ip"] for alert in edgeguard.detect("graphfed", out)] == ["10.0.0.1"]


def test_an_unlabelled_capture_is_assumed_clean_and_says_so(quiet, caplog, monkeypatch):
    monkeypatch.setattr(traffic, "_COPIES", 6)
    split = traffic.split([quiet], [], Request())
    assert "injected" in split.trained_on
    assert "assumed to be free of attacks" in caplog.text
    assert max(part.truth.labels.max() for part in split.train) == traffic.CLASSES.index("victim")
    assert max(part.times[-1] for part in split.train) < min(part.times[0] for part in split.test)


def test_folders_named_attack_and_benign_label_their_captures(quiet, tmp_path, monkeypatch):
    monkeypatch.setattr(traffic, "_COPIES", 2)
    for name in ("attack", "Benign"):
        (tmp_path / name).mkdir()
    shutil.copy(quiet, tmp_path / "Benign")
    sources = np.arange(2000) + (100 << 24)
    flood = flood_pcap(START + np.arange(2000) / 1000, sources, 0x0A636363)
    (tmp_path / "attack" / "flood.pcap").write_bytes(flood)
    clean, attacked, _ = traffic.load([tmp_path / "Benign", tmp_path / "attack"], Request())[0]
    labels = np.array(traffic.CLASSES)[attacked.truth.labels]
    assert not clean.truth.labels.any()
    assert set(attacked.nodes[labels == "victim"]) == {0x0A636363}
    assert set(attacked.nodes[labels == "source"]) <= set(sources)
    assert (labels == "normal").any()


def test_vanet_ddosnet_learns_from_simulated_messages(tmp_path):
    conditions = {"vehicles": 20, "seconds": 30, "attackers": 0.3}
    log = tmp_path / "data"
    edgeguard.simulate("v2x", log, sites=3, **conditions)
    settings = replace(BRIEF, teacher=Schedule(1, 5, 0.3, 32), student=Schedule(1, 100, rows=100))
    metrics = edgeguard.train("vanet-ddosnet", log, tmp_path / "run", settings=settings)
    assert metrics["model"]["auc"] > 0.8
    assert "distance" in edgeguard.Detector(tmp_path / "run").edge_features

    verdicts = [each["edgeguard"] for each in edgeguard.detect(tmp_path / "run", log, every=True)]
    confusion = np.array(edgeguard.evaluate(tmp_path / "run", log)["confusion"])
    assert len(verdicts) == confusion.sum()
    assert sum(each["attack"] for each in verdicts) == confusion[:, 1:].sum() > 0
