from collections import Counter

import numpy as np
import pytest

from edgeguard.simulators.forecaster import Forecaster
from edgeguard.simulators.tampering import KINDS, Tampering, survey, tamper
from edgeguard_runtime.sources.recording import Truth, record
from logs import van


@pytest.fixture(scope="module")
def clean():
    frame = van(0, 60_000).drop("Zeit")
    return record([{"features": row} for row in frame.to_numpy()], frame.columns, period=0.1)


@pytest.fixture(scope="module")
def sensors(clean):
    return survey([clean])


def events(clean, attacked):
    """Each one's kind, sensor, rows and change."""
    labels = attacked.truth.labels
    for start, stop in np.flatnonzero(np.diff(labels, prepend=0, append=0)).reshape(-1, 2):
        change = (attacked.features - clean.features)[start:stop]
        (column,) = np.flatnonzero(change.any(0))
        yield attacked.truth.classes[labels[start]], column, slice(start, stop), change[:, column]


def test_the_fast_sensors_are_found_with_their_resolution(sensors):
    resolutions = {name: sensor.resolution for name, sensor in sensors.items()}
    assert resolutions == {"Tempo": 0.01, "Raddrehzahl": 1, "Pedal": 0.01, "Leistung [kW]": 0.01}


def test_events_keep_to_their_sizes_lengths_ranges_and_resolutions(clean, sensors):
    attacked = tamper(clean, sensors, Tampering(), np.random.default_rng(0))
    untouched = attacked.truth.labels == 0
    np.testing.assert_array_equal(attacked.features[untouched], clean.features[untouched])
    counts = Counter()
    for kind, column, rows, change in events(clean, attacked):
        sensor, sent = sensors[clean.feature_names[column]], attacked.features[rows, column]
        size = np.sqrt(np.square(change[change != 0]).mean()) / sensor.spread
        assert 0.25 <= size <= 1
        assert attacked.truth.sizes[rows] == pytest.approx(size, abs=1e-3)
        assert 20 <= len(change) <= 100
        assert sensor.low - 1e-4 <= sent.min() <= sent.max() <= sensor.high + 1e-4
        np.testing.assert_allclose(
            sent / sensor.resolution, np.round(sent / sensor.resolution), atol=0.01
        )
        counts[kind, column] += 1
    assert len(counts) == len(KINDS) * len(sensors)
    assert max(counts.values()) - min(counts.values()) <= 1


def test_each_kind_is_what_its_name_says(clean, sensors):
    attacked = tamper(clean, {"Tempo": sensors["Tempo"]}, Tampering(), np.random.default_rng(1))
    first = {kind: (rows, change) for kind, _, rows, change in list(events(clean, attacked))[::-1]}
    sent = {kind: attacked.features[rows, 0] for kind, (rows, _) in first.items()}
    change = {kind: change for kind, (_, change) in first.items()}
    assert np.ptp(change["mitm"]) < 1e-3
    assert np.ptp(sent["flatline"]) < 1e-3
    assert np.ptp(np.abs(change["fgsm"])) < 1e-3 < np.ptp(change["fgsm"])
    assert np.ptp(np.abs(change["pgd"])) > 1
    assert 0.1 < (change["message"] != 0).mean() < 0.8
    past = np.lib.stride_tricks.sliding_window_view(
        clean.features[: first["replay"][0].stop - 1, 0], len(sent["replay"])
    )
    assert np.abs(past - sent["replay"]).max(1).min() < 1e-3


def test_a_flatline_is_never_put_on_a_sensor_at_rest(clean, sensors):
    resting = clean._replace(features=np.tile(clean.features[:1], (clean.tick_count, 1)))
    plan = Tampering(("flatline", "replay"))
    assert not tamper(
        resting.span(0, 3000), sensors, plan, np.random.default_rng(0)
    ).truth.labels.any()


def test_labelled_rows_and_gaps_are_left_alone(clean, sensors):
    labels, features = np.arange(clean.tick_count) // 500 % 2, clean.features.copy()
    features[::70, 0] = np.nan
    marked = clean._replace(
        features=features, truth=Truth(["normal", "worn"], labels, faults=("worn",))
    )
    attacked = tamper(marked, sensors, Tampering(), np.random.default_rng(0))
    assert (attacked.truth.labels[labels == 1] == 1).all()
    np.testing.assert_array_equal(attacked.features[labels == 1], features[labels == 1])
    np.testing.assert_array_equal(np.isnan(attacked.features), np.isnan(features))
    assert attacked.truth.attacked.any()


def test_the_gradient_is_that_of_the_forecasters_loss():
    """For white noise the forecast is nothing, so the loss is the sum of squares."""
    series = np.random.default_rng(0).normal(size=(3900, 2))
    change, rows = np.linspace(-1, 1, 30), slice(100, 130)
    gradient = Forecaster(series).gradient(1, rows, change)
    np.testing.assert_allclose(gradient, series[rows, 1] + change, atol=0.35)
