import numpy as np
import polars as pl
import pytest

import edgeguard
from edgeguard.simulators.tampering import KINDS
from edgeguard.simulators.vehicle import Conditions, simulate_fleet
from logs import van, written


def drive(**conditions):
    made = simulate_fleet(Conditions(attackers=0, **conditions), np.random.default_rng(0))
    return dict(zip(made.feature_names, made.features.T.astype(float), strict=True))


def test_the_sensors_are_physically_linked():
    x = drive(seconds=900, speed=70)
    assert len(x) == 24
    np.testing.assert_allclose(
        x["Battery_Voltage"] * x["Battery_Current"] / 1000,
        x["Power_Consumption"],
        rtol=0.02,
        atol=0.6,
    )
    assert np.corrcoef(x["Motor_RPM"], x["Driving_Speed"])[0, 1] > 0.999
    assert np.corrcoef(x["Motor_Torque"] * x["Motor_RPM"], x["Power_Consumption"])[0, 1] > 0.98
    assert np.ptp(x["Distance_Traveled"]) == pytest.approx(x["Driving_Speed"].mean() / 4, abs=0.2)
    assert x["SoC"][-1] < x["SoC"][0]
    assert x["Motor_Temperature"][-1] > x["Motor_Temperature"][0]
    assert (x["Motor_Torque"][x["Brake_Pressure"] > 1] < 1).all()


def test_the_speed_can_be_chosen():
    town, motorway = (drive(seconds=600, speed=kmh)["Driving_Speed"].mean() for kmh in (20, 120))
    assert town < 25 < 80 < motorway


def test_only_some_of_a_fleet_are_attacked(tmp_path):
    (path,) = edgeguard.simulate("vehicle", tmp_path / "fleet.csv", vehicles=4, attackers=0.5)
    read = pl.read_csv(path, infer_schema_length=None)
    assert set(read["label"]) == {"normal", *KINDS}
    assert set(read.filter(pl.col("label") != "normal")["vehicle"]) == {"ev000", "ev001"}
    assert (read["attack_size"].is_null() == (read["label"] == "normal")).all()


def test_a_real_drive_changes_only_where_it_is_labelled(tmp_path):
    real = van(0).rename({"Zeit": "time"})
    (path,) = edgeguard.simulate(
        "vehicle", tmp_path / "out", base=written(real, tmp_path / "van.csv")
    )
    read = pl.read_csv(path, infer_schema_length=None)
    changed = (np.abs(read.select(real.columns).to_numpy() - real.to_numpy()) > 1e-3).any(1)
    attacked = (read["label"] != "normal").to_numpy()
    assert not changed[~attacked].any()
    assert changed[attacked].mean() > 0.7
