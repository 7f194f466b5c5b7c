"""The pretrained stag-guardnet and vae-transformer, as firmware would call them."""

import numpy as np
import pytest

import edgeguard
from edgeguard import Detector
from edgeguard.simulators import stations, vehicle
from edgeguard_runtime.modelfile.locate import locate
from edgeguard_runtime.sources.readings import to_ticks
from networks import ENGINES, outputs_on

MODELS = ["stag-guardnet", "vae-transformer"]


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return request.param


@pytest.fixture(scope="module")
def stream(model):
    rng, names = np.random.default_rng(5), edgeguard.inspect(model)["features"]
    if model == "stag-guardnet":
        log = stations.simulate_stations(stations.Conditions(days=0.5), rng)
        made = to_ticks(log.records(None), None, None)
    else:
        made = vehicle.simulate_fleet(vehicle.Conditions(vehicles=3, seconds=40), rng)
    columns = [made.feature_names.index(name) for name in names]
    return list(made._replace(features=made.features[:, columns].copy()).ticks())


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_agrees(model, stream, engine):
    got, expected = (outputs_on(e, locate(model), stream[:70]) for e in (engine, "portable"))
    assert np.abs(got - expected).mean() < 1e-4


def test_the_order_of_nodes_and_a_reboot_change_nothing(model, stream):
    first, detector = Detector(model), Detector(model)
    expected = [first.predict(**tick).scores for tick in stream]
    for number, (tick, wanted) in enumerate(zip(stream, expected, strict=True)):
        if number == 40:
            state, detector = detector.save_state(), Detector(model)
            detector.restore_state(state)
        backwards = {**tick, "features": tick["features"][::-1], "nodes": tick["nodes"][::-1]}
        np.testing.assert_allclose(detector.predict(**backwards).scores[::-1], wanted, atol=2e-3)


def test_state_does_not_grow(model, stream):
    detector, whole = Detector(model), max(stream, key=lambda tick: len(tick["nodes"]))
    sizes = {len(detector.save_state()) for _ in range(100) if detector.predict(whole["features"])}
    assert len(sizes) == 1


@pytest.mark.parametrize("value", [np.nan, np.inf, 2.9e9, -1, 3e38])
def test_a_wild_tick_leaves_no_lasting_mark(model, stream, value):
    calm, shaken = Detector(model), Detector(model)
    for number, tick in enumerate(stream):
        wild = {**tick, "features": np.full_like(tick["features"], value)} if number == 5 else tick
        expected, result = calm.predict(**tick), shaken.predict(**wild)
        assert np.isfinite(result.scores).all()
    assert np.abs(result.scores - expected.scores).mean() < 0.1


def test_a_stuck_sensor_is_a_fault_and_a_spoofed_one_an_attack(tmp_path):
    paths = edgeguard.simulate("vehicle", tmp_path / "drives", seed=9, sites=2)
    measured = edgeguard.evaluate("vae-transformer", paths)
    flatline = measured["per_class"]["flatline"]
    assert flatline["flagged"] < 0.1 < 0.8 < flatline["recall"]
    assert measured["events"]["caught"] > 0.85
    events = list(edgeguard.detect("vae-transformer", paths[0]))
    faults = [event for event in events if event["event_type"] == "fault"]
    assert {event["alert"]["signature"] for event in faults} == {
        "EdgeGuard vae-transformer: flatline"
    }
    assert {event["edgeguard"].get("sensor") for event in events} >= {
        "Battery_Voltage",
        "Driving_Speed",
    }


def test_coordinated_attacks_are_found_in_another_city(tmp_path):
    (path,) = edgeguard.simulate("stations", tmp_path / "city.csv", seed=9, days=8)
    measured = edgeguard.evaluate("stag-guardnet", path)
    assert measured["accuracy"] > 0.977
    assert measured["per_class"]["coordinated"]["recall"] > 0.7
