"""Each node's window of recent rows."""

import os

import numpy as np
import pytest
import torch

from edgeguard import Detector
from edgeguard_export.layers import Pool, Window
from edgeguard_runtime.detector.model import load_model
from edgeguard_runtime.sources.recording import record
from networks import Exported, Network


@pytest.fixture
def new(tmp_path, backend):
    """Makes detectors that show their window of three steps. The median is 100."""

    def steps(x, e, graph, window, *pools):
        rows = window(graph)
        return torch.cat([pool(rows) for pool in pools], 1)

    network = Network(steps, Window(3), *map(Pool, np.eye(3)))
    path = Exported(network, [{"features": [[0.0]]}], tmp_path, hold_ticks=0, idle_ticks=5).path
    return lambda **options: Detector(path, backend, **options)


def seen(detector, **values):
    """Feeds one tick of named nodes."""
    result = detector.predict([[value] for value in values.values()], list(values))
    return result.output("value").tolist()


def test_the_first_row_fills_a_window_and_later_ones_slide_through(new):
    detector = new()
    windows = [seen(detector, a=value)[0] for value in (1, 2, np.nan, 4, 5)]
    assert windows == [[1, 1, 1], [1, 1, 2], [1, 2, 100], [2, 100, 4], [100, 4, 5]]


def test_each_node_has_its_own_in_any_order(new):
    detector = new()
    seen(detector, a=1, b=10)
    seen(detector, b=20)
    assert seen(detector, c=7, b=30, a=2) == [[7, 7, 7], [10, 20, 30], [1, 1, 2]]


def test_a_newcomer_inherits_nothing_and_an_idle_node_starts_afresh(new):
    detector = new(max_nodes=2)
    seen(detector, a=1, b=2)
    assert seen(detector, c=3, b=4) == [[3, 3, 3], [2, 2, 4]]
    for _ in range(6):
        seen(detector, b=0)
    assert seen(detector, c=5) == [[5, 5, 5]]


def test_a_window_survives_a_reboot_but_not_a_reset(new):
    before, after = new(), new(max_nodes=7)
    for value in (1, 2, 3, 4):
        seen(before, a=value)
    after.restore_state(before.save_state())
    before.reset()
    assert (seen(after, a=5), seen(before, a=5)) == ([[3, 4, 5]], [[5, 5, 5]])


def test_a_run_on_several_cores_equals_one_on_a_single_core(monkeypatch):
    """With gaps, alarms, evictions, and a stream that already has a past."""
    rng, model = np.random.default_rng(0), load_model("vanet-ddosnet")
    rows = np.exp(rng.normal(3, 3, (6100, len(model.features))))
    rows[rng.random(rows.shape) < 0.01] = np.nan
    ticks = ({"features": row, "nodes": [rng.integers(30)]} for row in rows)
    recording, results = record(ticks, model.features), []
    for cores in (1, 3):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _, cores=cores: range(cores))
        detector = Detector(model, max_nodes=25)
        detector.run(recording.span(0, 100))
        results.append((*detector.run(recording.span(100, 6100)), detector.save_state()))
    assert results[0][4].any()
    for one, several in zip(*results, strict=True):
        np.testing.assert_array_equal(one, several)
