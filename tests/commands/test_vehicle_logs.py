"""The VAE family, from an engineer's own unlabelled log to alerts."""

import json
import logging
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import edgeguard
from edgeguard import InputError
from edgeguard.models import RECIPES
from edgeguard.training.settings import Schedule
from logs import INSTANT, van, written

BRIEF = replace(INSTANT, student=Schedule(2, 130, rows=1024), guidance=0)
ATTACKS = ["fgsm", "message", "mitm", "pgd", "replay"]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return written(van(0, 12_000), tmp_path_factory.mktemp("data") / "van.csv")


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    return written(van(1, 3000), tmp_path_factory.mktemp("data") / "van.csv")


@pytest.fixture(scope="module")
def run(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    edgeguard.train("vae-transformer", log, out=folder, time="Zeit", settings=BRIEF)
    return folder


def test_an_unlabelled_log_is_enough(run):
    metrics, contents = json.loads((run / "metrics.json").read_text()), edgeguard.inspect(run)
    assert contents["classes"] == ["normal", *ATTACKS]
    assert contents["fault_classes"] == ["normal", "flatline"]
    assert list(contents["sensors"]) == ["Tempo", "Raddrehzahl", "Pedal", "Leistung [kW]"]
    assert contents["period_s"] == pytest.approx(0.1)
    assert "assumed clean, with injected" in metrics["data"]
    assert "describe injected attacks" in " ".join(metrics["cautions"])
    assert metrics["model"]["events"]["auc"] > 0.95
    assert metrics["model"]["auc"] > metrics["baselines"]["lightgbm"]["auc"]


def test_the_report_has_the_plots_of_events_and_of_the_latent(run):
    page = (run / "report.html").read_text()
    for text in ("t-SNE", "Detection against attack size", "Time to detect", "alarms an hour"):
        assert text in page
    assert page.count("<img") == 5


def test_an_offset_raises_an_alert_within_two_seconds(run, tmp_path):
    offset = pl.col("Tempo") + 15 * pl.col("Zeit").is_between(30, 35)
    log = written(van(2, 600).with_columns(offset), tmp_path / "log.csv")
    alerts = (e for e in edgeguard.detect(run, log, time="Zeit") if e["event_type"] == "alert")
    assert any(300 <= alert["edgeguard"]["row"] < 320 for alert in alerts)


def test_for_the_pretrained_model_it_is_one_alert_that_names_the_sensor(tmp_path):
    (path,) = edgeguard.simulate("vehicle", tmp_path / "clean.csv", seconds=60, attackers=0)
    offset = pl.col("Driving_Speed") + 15 * pl.int_range(pl.len()).is_between(100, 150)
    log = written(pl.read_csv(path).with_columns(offset), tmp_path / "log.csv")
    clean, attacked = (
        {(e["edgeguard"]["row"], e["edgeguard"].get("sensor")) for e in events}
        for events in (edgeguard.detect("vae-transformer", each) for each in (path, log))
    )
    assert {alert for alert in attacked - clean if alert[0] < 250} == {(100, "Driving_Speed")}


def test_another_rate_is_reported(run, tmp_path, caplog):
    slow = written(van(2, 600).gather_every(10), tmp_path / "slow.csv")
    with caplog.at_level(logging.WARNING, "edgeguard"):
        assert len(list(edgeguard.detect(run, slow, every=True, time="Zeit"))) == 60
    assert "a row every 1 s, but the model learnt from one every 0.1 s" in caplog.text


def test_evaluate_injects_as_training_did_and_measures_robustness(run, short, command):
    measured = json.loads(
        command("evaluate", run, short, "--time", "Zeit", "--robustness", "--json")
    )
    assert [row["from_sigma"] for row in measured["events"]["by_size"]] == [0.25, 0.375, 0.5, 0.75]
    assert sorted(measured["events"]["by_class"]) == ATTACKS
    assert len(measured["robustness"]) == 12


@pytest.mark.parametrize("model", ["vae-lstm", "vae-gru", "vae-gan"])
def test_every_variant_exports(model, short, tmp_path):
    metrics = edgeguard.train(model, short, out=tmp_path, rate=10, time="Zeit", settings=INSTANT)
    assert max(metrics["export"]["mean_error"].values()) < 1e-5
    terms = {
        "reconstruction",
        "kl",
        "attack",
        "type",
        "fault",
        "information",
        "orthogonality",
        "domain",
    }
    assert terms <= metrics["stages"][-1]["history"][0].keys()
    assert edgeguard.Detector(tmp_path).model.name == model


def test_every_part_can_be_switched_off_and_one_sensor_is_enough(short, tmp_path):
    switches = {k: False for k, v in vars(RECIPES["vae-gru"].Options()).items() if v is True}
    arguments = {"time": "Zeit", "settings": INSTANT, "options": switches, "sensors": ["tempo"]}
    edgeguard.train("vae-transformer", short, out=tmp_path, **arguments)
    contents = edgeguard.inspect(tmp_path)
    assert (list(contents["sensors"]), contents["anomaly_threshold"]) == (["Tempo"], None)


def test_groups_are_found_unless_given(short, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "edgeguard"):
        for name, options in (("found", {}), ("given", {"groups": "tempo, pedal"})):
            arguments = {"time": "Zeit", "settings": INSTANT, "options": options}
            edgeguard.train("vae-gru", short, out=tmp_path / name, **arguments)
    groups = [
        line.partition("Related sensors: ")[2] for line in caplog.messages if "Related" in line
    ]
    assert {"Tempo, Raddrehzahl", "Pedal, Leistung [kW]"} <= set(groups[:-1])
    assert groups[-1] == "Tempo, Pedal"


def test_labelled_faults_are_faults_and_the_test_stays_as_it_is(tmp_path):
    worn = (pl.col("Zeit") % 100).is_between(50, 80)
    frame = van(3, 5000).with_columns(pl.col("Raddrehzahl") + 40 * worn, anomaly=worn.cast(int))
    log = written(frame, tmp_path / "log.csv")
    metrics = edgeguard.train(
        "vae-transformer", log, tmp_path / "run", time="Zeit", settings=INSTANT
    )
    assert edgeguard.inspect(tmp_path / "run")["fault_classes"] == ["normal", "fault", "flatline"]
    supports = {name: row["support"] for name, row in metrics["model"]["per_class"].items()}
    assert {name for name, count in supports.items() if count} == {"normal", "fault"}
    assert metrics["model"]["recall"] is None


def test_with_attacks_of_its_own_nothing_is_injected(tmp_path):
    spoofed = (pl.col("Zeit") % 20).is_between(5, 8)
    label = pl.when(spoofed).then(pl.lit("$spoof$")).otherwise(pl.lit("benign"))
    log = written(
        van(4, 2000).with_columns(pl.col("Tempo") + 9 * spoofed, label=label), tmp_path / "log.csv"
    )
    edgeguard.train("vae-transformer", log, tmp_path / "run", time="Zeit", settings=INSTANT)
    detector = edgeguard.Detector(tmp_path / "run")
    assert (detector.classes, detector.fault_classes) == (["normal", "$spoof$"], [])
    assert detector.predict(**detector.example()).faults is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no time column. Name it with --time, or give --rate"),
        ({"independent_rows": True}, "Leave out --independent-rows"),
        ({"time": "Zeit", "sensors": ["Bremse"]}, "no sensor 'Bremse'. Choose from: Tempo"),
        ({"time": "Zeit", "options": {"groups": "Tempo,Bremse"}}, "no feature 'Bremse'"),
    ],
)
def test_bad_arguments_are_named(short, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        edgeguard.train("vae-transformer", short, out=tmp_path, settings=INSTANT, **arguments)


def test_too_short_a_log_is_refused(tmp_path):
    with pytest.raises(InputError, match="Record for longer"):
        edgeguard.train(
            "vae-gru", written(van(5, 100), tmp_path / "log.csv"), tmp_path, time="Zeit"
        )


def test_the_papers_labels_and_prognoses_are_no_inputs(tmp_path):
    (drive,) = edgeguard.simulate("vehicle", tmp_path / "drive.csv", seconds=200, attackers=0)
    noise, rng = dict.fromkeys(["RUL", "TTF", "Component_Health_Score"]), np.random.default_rng(0)
    frame = pl.read_csv(drive).drop("label", "vehicle")
    service = pl.Series(np.arange(len(frame)) // 100 % 5 == 3).cast(int)
    frame = frame.with_columns(Maintenance_Type=2 * service, Failure_Probability=service)
    frame = frame.with_columns(**{name: rng.random(len(frame)) for name in noise})
    edgeguard.train("vae-gru", written(frame, drive), tmp_path / "run", settings=INSTANT)
    contents = edgeguard.inspect(tmp_path / "run")
    assert set(contents["features"]) <= set(frame.columns[1:25])
    assert contents["fault_classes"][:2] == ["normal", "2 fault"]
