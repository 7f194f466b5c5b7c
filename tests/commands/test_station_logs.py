"""STAG-GuardNet, from an engineer's own log to alerts."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import edgeguard
from edgeguard import InputError
from edgeguard.training.checkpoint import Checkpoint
from edgeguard.training.settings import Schedule
from logs import INSTANT, written

BRIEF = replace(INSTANT, student=Schedule(2, 80, rows=1280), guidance=0)
MODEL = "stag-guardnet"


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    """As the published set has it: its own names, and classes by number."""
    path = tmp_path_factory.mktemp("data") / "city.csv"
    edgeguard.simulate("stations", path, stations=20, days=6)
    read = pl.read_csv(path)
    numbers = {"normal": 0, "low-rate": 1, "high-rate": 2, "coordinated": 3, "application-layer": 4}
    return read.select(
        pl.from_epoch("time").dt.strftime("%Y-%m-%d %H:%M:%S").alias("Timestamp"),
        pl.lit(7).alias("EV_ID"),
        pl.col("station").alias("Charging_Station_ID"),
        *(pl.col(name).alias(f"m{n}") for n, name in enumerate(read.columns[2:-1])),
        pl.col("label").replace_strict(numbers).alias("Attack_State"),
    )


@pytest.fixture(scope="module")
def log(frame, tmp_path_factory):
    return written(frame, tmp_path_factory.mktemp("data") / "own.csv")


@pytest.fixture(scope="module")
def run(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    edgeguard.train(MODEL, log, out=folder, settings=BRIEF)
    return folder


def test_a_log_under_other_names_trains_with_no_options(run):
    metrics, contents = json.loads((run / "metrics.json").read_text()), edgeguard.inspect(run)
    assert contents["classes"] == ["normal", "1", "2", "3", "4"]
    assert contents["features"] == [f"m{n}" for n in range(32)]
    assert contents["period_s"] == pytest.approx(600, abs=2)
    assert 18 <= contents["typical_nodes"] <= 20
    assert metrics["model"]["per_class"]["2"]["flagged"] > 0.95
    assert "Time to detect" in (run / "report.html").read_text()


def test_detect_judges_every_row_once_and_as_evaluate_does(run, log, frame):
    verdicts = [event["edgeguard"] for event in edgeguard.detect(run, log, every=True)]
    assert [each["row"] for each in verdicts] == list(range(len(frame)))
    assert [each["node"] for each in verdicts] == frame["Charging_Station_ID"].to_list()
    flagged = sum(each["attack"] for each in verdicts)
    assert flagged == np.array(edgeguard.evaluate(run, log)["confusion"])[:, 1:].sum()


def test_an_attack_gives_one_alert_that_names_its_victim(run, log):
    alerts, measured = list(edgeguard.detect(run, log)), edgeguard.evaluate(run, log)
    assert {alert["edgeguard"]["role"] for alert in alerts} == {"victim"}
    assert 0.5 < len(alerts) / measured["events"]["count"] < 1.1


def test_an_interrupted_run_resumes_to_the_same_model(log, tmp_path, monkeypatch):
    settings = replace(INSTANT, student=Schedule(2, 3, rows=320))
    edgeguard.train(MODEL, log, out=tmp_path / "whole", settings=settings)
    save = Checkpoint.save

    def save_and_stop(checkpoint, path):
        save(checkpoint, path)
        if path.stem == "distilled":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        edgeguard.train(MODEL, log, out=tmp_path / "cut", settings=settings)
    edgeguard.train(MODEL, log, out=tmp_path / "cut", settings=settings)
    assert len({(tmp_path / run / "model.egm").read_bytes() for run in ("whole", "cut")}) == 1


def test_every_part_can_be_switched_off(log, tmp_path):
    options = dict.fromkeys(["graph", "memory", "temporal", "attention"], False)
    metrics = edgeguard.train(MODEL, log, out=tmp_path, settings=INSTANT, options=options)
    assert max(metrics["export"]["mean_error"].values()) < 1e-5
    assert edgeguard.Detector(tmp_path, max_nodes=5000).model.state_width < 150


@pytest.mark.parametrize(
    ("how", "state"), [({"independent_rows": True}, False), ({"rate": 1}, True)]
)
def test_a_table_without_stations_trains_too(frame, tmp_path, how, state):
    table = written(
        frame.drop("Timestamp", "EV_ID", "Charging_Station_ID")[:2000], tmp_path / "rows.csv"
    )
    edgeguard.train(MODEL, table, out=tmp_path / "run", settings=INSTANT, **how)
    assert bool(edgeguard.Detector(tmp_path / "run").model.state_width) == state
    assert len(list(edgeguard.detect(tmp_path / "run", table, every=True, **how))) == 2000


def test_without_labels_it_says_what_to_do(frame, tmp_path):
    log = written(frame.drop("Attack_State"), tmp_path / "log.csv")
    with pytest.raises(InputError, match="--label, or train vae-transformer"):
        edgeguard.train(MODEL, log, out=tmp_path / "run")


def test_groups_of_features_can_be_named(log, tmp_path):
    with pytest.raises(InputError, match="no feature 'height'"):
        edgeguard.train(
            MODEL, log, out=tmp_path, settings=INSTANT, options={"spatial": "m21,height"}
        )
