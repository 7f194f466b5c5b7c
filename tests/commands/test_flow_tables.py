"""Flow tables through `train`, `evaluate` and `detect`."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import edgeguard
from edgeguard.training.settings import Schedule, Settings
from packets import pcap

BRIEF = Settings(
    teacher=Schedule(1, 10, rate=0.3, rows=32),
    student=Schedule(1, 120, rows=64),
    guidance=0.05,
    loss_budget=1,
    baseline_trees=2,
)
INSTANT = replace(BRIEF, teacher=Schedule(1, 1, rows=8), student=Schedule(1, 1, rows=8))
VICTIM = "10.0.0.1"


def flows(seed, bots=3, rows=1200, attack_name="Flood"):
    """Every third flow is from a bot, and is short and full of packets."""
    rng, numbers = np.random.default_rng(seed), np.arange(rows)
    attack = numbers % 3 == 0
    senders = [f"172.16.0.{i // 3 % bots}" if i % 3 == 0 else f"10.0.1.{i % 7}" for i in numbers]
    columns = {
        "Timestamp": 1_800_000_000 + numbers / 20,
        "Src IP": senders,
        "Dst IP": np.where(attack, VICTIM, "10.0.0.2"),
        "Flow Duration": rng.lognormal(np.where(attack, 3, 9), 0.5),
        "Flow Packets/s": rng.lognormal(np.where(attack, 9, 2), 0.5),
        "Idle Mean": rng.random(rows),
        "Inbound": attack * 1,
        "Label": np.where(attack, attack_name, "BENIGN"),
    }
    return pl.DataFrame(columns)


@pytest.fixture
def write(tmp_path):
    def write(table):
        table.write_csv(tmp_path / "flows.csv")
        return tmp_path / "flows.csv"

    return write


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    flows(0).write_csv(folder / "flows.csv")
    edgeguard.train("vanet-ddosnet", folder / "flows.csv", out=folder, settings=BRIEF)
    return folder


def verdicts(run, path, **options):
    return [each["edgeguard"] for each in edgeguard.detect(run, path, every=True, **options)]


def test_a_run_learns_from_measurements_alone_and_shows_its_audit(run):
    metrics, contents = json.loads((run / "metrics.json").read_text()), edgeguard.inspect(run)
    assert metrics["model"]["macro_f1"] > 0.99
    assert (contents["precision"], contents["window"], len(contents["features"])) == ("fp16", 10, 3)
    assert "Inbound" in (run / "report.html").read_text()


def test_an_attack_that_the_model_has_no_name_for_still_counts(run, write):
    metrics = edgeguard.evaluate(run, write(flows(1, attack_name="DrDoS_LDAP")))
    assert metrics["recall"] > 0.99 > 0.01 > metrics["false_positive_rate"]
    assert metrics["per_class"]["DrDoS_LDAP"]["recall"] == 0


def test_a_few_senders_get_an_alert_each(run, write, backend):
    alerts = list(edgeguard.detect(run, write(flows(1).drop("Label")), backend=backend))
    assert sorted(alert["src_ip"] for alert in alerts) == [f"172.16.0.{i}" for i in range(3)]
    for alert in alerts:
        found = alert["edgeguard"]
        assert (alert["dest_ip"], found["role"], found["label"]) == (VICTIM, "source", "Flood")
        assert flows(1)["Src IP"][found["row"]] == alert["src_ip"]


def test_a_second_attack_weeks_later_is_reported_too(run, write):
    first = flows(1).filter(Label="Flood")
    second = first.with_columns(pl.col("Timestamp") + 2e6, pl.lit("10.0.0.9").alias("Dst IP"))
    alerts = edgeguard.detect(run, write(pl.concat([first, second])))
    assert [alert["dest_ip"] for alert in alerts] == [VICTIM] * 3 + ["10.0.0.9"] * 3


def test_many_senders_are_summarised_under_their_victim(run, write):
    (alert,) = edgeguard.detect(run, write(flows(1, bots=40)))
    found = alert["edgeguard"]
    assert (found["node"], found["role"], found["senders"]) == (VICTIM, "victim", 40)


def test_a_flood_of_senders_that_never_repeat_is_reported(run, write):
    (alert,) = edgeguard.detect(run, write(flows(1, bots=250, rows=750)))
    assert alert["edgeguard"]["node"] == VICTIM


def test_flagged_strangers_among_many_honest_flows_are_no_flood(run, write):
    table = flows(1, bots=250, rows=750).with_columns(pl.lit(VICTIM).alias("Dst IP"))
    assert sum(each["attack"] and not each["alarm"] for each in verdicts(run, write(table))) > 200
    assert list(edgeguard.detect(run, write(table))) == []


def test_a_table_without_attacks_raises_nothing(run, write):
    assert list(edgeguard.detect(run, write(flows(1).filter(Label="BENIGN")))) == []


def test_the_order_of_rows_and_columns_changes_no_verdict(run, write):
    table = flows(1)
    expected = verdicts(run, write(table))
    shuffled = verdicts(run, write(table.reverse().select(table.columns[::-1])))
    assert [each["row"] for each in expected] == list(range(len(table)))
    assert [{**each, "row": len(table) - 1 - each["row"]} for each in shuffled] == expected


def test_predict_by_name_gives_the_scores_of_detect(run, write):
    table, detector = flows(1, rows=60), edgeguard.Detector(run)
    rows = table.select("Src IP", "Flow Duration", "Flow Packets/s", "Idle Mean").iter_rows()
    scores = [
        detector.predict(dict(zip(detector.features, values, strict=True)), [sender]).score
        for sender, *values in rows
    ]
    assert scores == pytest.approx([v["score"] for v in verdicts(run, write(table))], abs=1e-5)


def test_row_order_is_never_guessed(run, write):
    path = write(flows(1).drop("Timestamp"))
    with pytest.raises(edgeguard.InputError, match=r"--rate.*--independent-rows"):
        verdicts(run, path)
    for options in ({"rate": 20}, {"independent_rows": True}):
        flagged = [each["attack"] for each in verdicts(run, path, **options)]
        assert np.mean(flagged == (flows(1)["Inbound"] > 0).to_numpy()) > 0.99


def test_other_input_is_refused_by_name(run, write, tmp_path):
    with pytest.raises(edgeguard.InputError, match=r"(?i)idle.mean"):
        verdicts(run, write(flows(1).drop("Idle Mean")))
    (tmp_path / "flows.pcap").write_bytes(pcap([]))
    with pytest.raises(edgeguard.InputError, match="Use graphfed"):
        verdicts(run, tmp_path / "flows.pcap")
    with pytest.raises(edgeguard.InputError, match="Use graphfed"):
        edgeguard.train("vanet-ddosnet", tmp_path / "flows.pcap", tmp_path / "run")
    table = flows(1).with_columns(pl.col("Label").replace("BENIGN", "Fine"))
    with pytest.raises(edgeguard.InputError, match="nothing is wrong: Fine, Flood"):
        edgeguard.train("vanet-ddosnet", write(table), tmp_path / "run")


@pytest.mark.parametrize("model", ["graphfed", "vanet-ddosnet"])
def test_rows_without_addresses_or_times_train_alone(model, write, tmp_path):
    path = write(flows(0).drop("Timestamp", "Src IP", "Dst IP"))
    metrics = edgeguard.train(model, path, tmp_path / "run", settings=BRIEF, independent_rows=True)
    assert metrics["model"]["macro_f1"] > 0.98
    assert edgeguard.inspect(tmp_path / "run")["edge_features"] == []
    assert edgeguard.evaluate(tmp_path / "run", path)["recall"] > 0.98


def test_every_part_can_be_switched_off(write, tmp_path):
    parts = ("min_max", "smoothing", "links", "attention", "memory", "outliers")
    options = {**dict.fromkeys(parts, False), "smote": 0}
    path = write(flows(0))
    bare = edgeguard.train(
        "vanet-ddosnet", path, tmp_path / "run", settings=INSTANT, options=options
    )
    assert bare["stages"][0]["weights"] < 200_000
