import numpy as np
import polars as pl
import pytest

import edgeguard
from edgeguard import InputError
from edgeguard.datasets import sensors
from edgeguard.datasets.request import Request
from edgeguard_runtime.sources.recording import joined_truth
from logs import van, written

SECONDS = pl.col("time") % 40


def frame(**columns):
    return van(0, 3000).rename({"Zeit": "time"}).with_columns(**columns)


def words(condition, then, otherwise):
    return pl.when(condition).then(pl.lit(then)).otherwise(pl.lit(otherwise))


def split(data, tmp_path):
    return sensors.split([written(data, tmp_path / "log.csv")], [], Request())


def found(part):
    """The attacks and the faults."""
    truth = joined_truth(part, ["normal"])
    names = np.array(truth.classes)[truth.labels]
    return set(names[truth.attacked]), set(names[truth.faulty])


@pytest.mark.parametrize("healthy", ["none", "OK", "No Fault", "healthy", None])
def test_attacks_and_faults_may_each_have_a_column(tmp_path, healthy):
    data = frame(fault_type=words(SECONDS > 35, "overheat", healthy), label=(SECONDS < 3).cast(int))
    made = split(data, tmp_path)
    assert found(made.test) == ({"1"}, {"overheat fault"})
    assert not any("fault" in name for name in made.test[0].feature_names)


def test_a_log_that_is_all_normal_is_tested_with_injections(tmp_path):
    assert found(split(frame(fault=pl.lit(0)), tmp_path).test)[0] >= {"mitm", "replay"}


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (words(SECONDS > 35, "hot", "fine"), "None of the labels means that nothing is wrong"),
        (pl.col("Tempo") / 200, "different labels"),
    ],
)
def test_labels_that_cannot_be_meant_are_named(tmp_path, label, message):
    with pytest.raises(InputError, match=message):
        split(frame(fault=label), tmp_path)


def test_sensors_that_fill_alternate_rows_are_attacked_too(tmp_path):
    even = pl.int_range(pl.len()) % 2 == 0
    made = split(
        frame(Tempo=pl.when(even).then("Tempo"), Pedal=pl.when(~even).then("Pedal")), tmp_path
    )
    assert {"Tempo", "Pedal"} <= set(made.injection.features)
    assert (joined_truth(made.test, ["normal"]).marks % 2).any(0).all()


def test_a_real_fault_stays_one_under_simulated_attacks(tmp_path):
    real = written(frame(fault=words(SECONDS > 35, "overheat", "ok")), tmp_path / "van.csv")
    (path,) = edgeguard.simulate("vehicle", tmp_path / "out", base=real)
    attacks, faults = found(sensors.split([path], [], Request()).train)
    assert "mitm" in attacks
    assert "overheat fault" in faults
