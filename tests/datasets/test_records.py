"""Splitting tables, and the audit."""

from pathlib import Path

import numpy as np
import pytest

from edgeguard.datasets import records
from edgeguard.datasets.request import Request
from edgeguard_runtime.errors import InputError

FLOWS = Path(__file__).parents[3] / "shared" / "data" / "flows"
TIMES = np.arange(1000)
NOISE = np.random.default_rng(0).random(1000)
MIXED = np.where(TIMES % 4 == 0, "DDoS", "BENIGN")


@pytest.fixture
def write(tmp_path):
    def write(name="table.csv", **columns):
        columns = {"time": TIMES, "noise": NOISE, "label": MIXED} | columns
        cells = {name: column for name, column in columns.items() if column is not None}
        rows = [cells, *zip(*cells.values(), strict=True)]
        (tmp_path / name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        return tmp_path / name

    return write


def times(part, name):
    (recording,) = part
    return recording.times[recording.truth.labels == recording.truth.classes.index(name)]


def test_parts_follow_in_time_with_gaps(write):
    split = records.split([write(time=TIMES[::-1], label=MIXED[::-1])], [], Request())
    assert split.test[0].times.tolist() == list(range(800, 1000))
    # Of the 200 attacks before the test, 10 lie in each gap and 24 validate.
    assert (times(split.train, "DDoS") / 4).tolist() == [*range(73), *range(117, 190)]
    assert (times(split.validation, "DDoS") / 4).tolist() == list(range(83, 107))
    assert split.ordered
    assert not split.doubts


def test_a_large_class_validates_in_blocks_and_trains_on_its_latest_rows(write):
    rows = np.arange(8000)
    path = write(time=rows, noise=rows % 7, label=np.where(rows % 2, "DDoS", "BENIGN"))
    split = records.split([path], [], Request())
    train, validation = times(split.train, "DDoS"), times(split.validation, "DDoS")
    assert (len(validation), (np.diff(validation) > 2).sum()) == (400, 3)
    assert np.abs(train[:, None] - validation).min() == 22
    assert validation.max() < train.max() < split.test[0].times.min() - 20


def test_a_class_that_comes_late_is_cut_by_its_own_time(write):
    split = records.split([write(label=np.where(TIMES < 940, "0", "scan"))], [], Request())
    parts = (split.train, split.validation, split.test)
    assert [len(times(part, "scan")) for part in parts] == [42, 6, 12]
    assert "leave scan out of training" in split.doubts[0]


def test_test_rows_steer_nothing(write):
    late = TIMES >= 800
    path = write(
        state=np.where(late, [f"new{i}" for i in TIMES], np.where(TIMES % 2, "a", "b")),
        wakes=late * TIMES,
        twin=np.where(late, 0, NOISE),
    )
    split = records.split([path], [], Request())
    assert split.test[0].feature_names == ["noise", "state=a", "state=b"]
    assert not split.test[0].features[:, 1:].any()
    assert "Left out (constant in training): wakes." in split.audit
    assert "Left out (a copy of another column): twin." in split.audit


def test_features_are_those_that_every_file_can_supply(write, tmp_path):
    write("a.csv", proto=["6"] * 1000, extra=NOISE**2)
    write("b.csv", proto=["udp"] * 1000)
    split = records.split([tmp_path], [], Request())
    assert [r.feature_names for r in split.train] == [["noise", "proto=tcp", "proto=udp"]] * 2
    assert "Left out (not in every file): extra." in split.audit


def test_test_files_are_whole_and_may_hold_unknown_attacks(write):
    test = write("test.csv", label=np.where(TIMES % 2, "DrDoS_LDAP", "Normal"))
    split = records.split([write()], [test], Request())
    assert split.train[0].times[-1] == 999
    assert split.test[0].truth.classes == ["normal", "DrDoS_LDAP"]
    assert split.test[0].truth.labels.sum() == 500
    assert "training lacks: DrDoS_LDAP" in split.doubts[0]


@pytest.mark.parametrize("time", [None, TIMES])
def test_independent_rows(write, time):
    path = write(time=time, noise=NOISE[TIMES % 800])
    split, same, other = (
        records.split([path], [], Request(independent_rows=True, seed=seed)) for seed in (0, 0, 1)
    )
    parts = [part[0] for part in (split.train, split.validation, split.test)]
    assert [(p.tick_count, p.truth.labels.sum()) for p in parts] == [
        (560, 140),
        (80, 20),
        (160, 40),
    ]
    assert len(np.unique(np.concatenate([part.features for part in parts]))) == 800
    assert not split.ordered
    assert "Removed 200 exact duplicates." in split.audit
    assert np.array_equal(split.test[0].features, same.test[0].features)
    assert not np.array_equal(split.test[0].features, other.test[0].features)


def test_a_rate_stands_in_for_times(write):
    (test,) = records.split([write(time=None)], [], Request(rate=10)).test
    assert (test.period, test.times[0]) == (0.1, 80)


def test_empty_labels_are_dropped_and_reported(write, caplog):
    path = write(label=np.where(TIMES == 5, "", MIXED))
    (recording,), _ = records.load([path], Request(features=("noise",)))
    assert (recording.tick_count, recording.truth.classes) == (999, ["normal", "DDoS"])
    assert "label is empty or cut short: 1, the first is data row 6" in caplog.text


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": None}, "no time column.*--rate.*--independent-rows"),
        ({"label": None}, "no labels.*--label"),
        ({"noise": [1] * 1000}, "no column .* varies"),
        ({"time": [1], "noise": [1], "label": [1]}, "too little to split"),
    ],
)
def test_refused(write, columns, message):
    with pytest.raises(InputError, match=message):
        records.split([write(**columns)], [], Request())


def test_no_file_is_used_twice(write, tmp_path):
    with pytest.raises(InputError, match="given twice, or for both"):
        records.split([tmp_path], [write()], Request())


def test_the_audit_names_telltale_columns(write):
    attack = MIXED == "DDoS"
    path = write(size=NOISE + attack, Inbound=attack * 1, src_ip=[f"10.0.0.{i % 3}" for i in TIMES])
    split = records.split([path], [], Request())
    features, others = split.audit[-2:]
    assert "size" in split.train[0].feature_names
    assert "size" in features
    assert "noise" not in features
    assert others.endswith(": Inbound 100.0%.")


def test_the_audit_counts_repeats(write):
    split = records.split([write(noise=NOISE[np.where(TIMES < 950, TIMES, 0)])], [], Request())
    assert "50 of 940 rows" in split.audit[-2]
    assert "50 of 200 test rows (25.0%) repeat a training row" in split.audit[-2]
    assert split.audit[-1].startswith("No single column")


@pytest.mark.skipif(not FLOWS.exists(), reason="needs the public data")
@pytest.mark.parametrize(
    ("name", "rows", "classes"),
    [
        ("cic-ddos2019", 202_335, 5),
        ("cic-ids2017", 43_268, 11),
        ("iot23", 28_023, 6),
        ("ocpp16", 4_315, 5),
        ("ton-iot", 211_043, 10),
    ],
)
def test_published(name, rows, classes):
    split = records.split([FLOWS / name], [], Request(independent_rows=name == "ton-iot"))
    assert f"{rows:,} rows" in split.trained_on
    for part in (split.train, split.validation):
        assert (
            len({r.truth.classes[label] for r in part for label in set(r.truth.labels)}) == classes
        )
    words = ("label", "type=", "inbound", "attempted", "port", "timestamp", "local_")
    features = [name.lower() for name in split.train[0].feature_names if "mime" not in name]
    assert not [name for name in features if any(word in name for word in words)]
