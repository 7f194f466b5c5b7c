"""A model may ask that an absent node's last row stand in for it."""

import numpy as np
import pytest
import torch

from edgeguard import Detector, InputError
from edgeguard.training.batches import predict
from edgeguard.training.dataset import prepare
from edgeguard_export.layers import Affinity, Aggregate, Fade
from edgeguard_export.targets.egm import Interface
from edgeguard_runtime.sources.recording import Truth, record
from networks import ENGINES, Exported, Network, random_ticks


def together():
    """Gives the mean of the second feature over the tick, and a node's count of rows."""

    def function(x, e, graph, affinity, mean, count):
        ones = x[:, :1] * 0 + 1
        shares = affinity(x[:, :0], ones, ones, graph)
        return torch.cat([mean(x[:, 1:], shares, graph), count(ones, graph)], 1)

    return Network(function, Affinity(0.0), Aggregate(), Fade(1.0))


def tick(values, time=np.nan):
    return {"features": [[0, x] for x in values.values()], "nodes": list(values), "time": time}


@pytest.fixture
def path(tmp_path):
    timing = {"repeats": True, "idle_ticks": 3, "period": 10.0}
    return Exported(together(), [tick({1: 0})], tmp_path, **timing).path


def test_it_stays_in_the_graph_until_it_expires(path, backend):
    detector = Detector(path, backend)
    detector.predict(**tick({"a": 2, "b": 10}))
    results = [detector.predict(**tick({"a": 2})) for _ in range(4)]
    assert [result.output("value")[0, 0] for result in results] == [6, 6, 6, 2]
    assert [result.nodes.tolist() for result in results] == [["a"]] * 4
    assert not results[0].stale


def test_its_state_moves_on_and_it_starts_afresh_after_that(path, backend):
    detector = Detector(path, backend)
    present = [{1: 0, 2: 0}, {1: 0}, {1: 0}, {2: 0, 1: 0}, *[{1: 0}] * 3, {2: 0}]
    counts = [detector.predict(**tick(nodes)).output("value")[0, 1] for nodes in present]
    assert (counts[3], counts[-1]) == (4, 1)


def test_a_long_gap_in_time_expires_it(path):
    detector = Detector(path)
    detector.predict(**tick({1: 2, 2: 10}, time=0))
    assert detector.predict(**tick({1: 2}, time=31)).output("value")[0, 0] == 2


def test_a_full_table_leaves_out_the_stalest(path, backend):
    detector = Detector(path, backend, max_nodes=3)
    for values in ({1: 300}, {2: 3}, {3: 6}):
        detector.predict(**tick(values))
    result = detector.predict(**tick({4: 9}))
    assert (result.output("value").tolist(), result.evicted) == ([[6, 1]], 1)


def test_a_refused_tick_repeats_nobody(path):
    detector = Detector(path)
    detector.predict(**tick({1: 2, 2: 10}))
    before = detector.save_state()
    with pytest.raises(InputError, match="listed twice"):
        detector.predict([[0, 1], [0, 1]], nodes=[1, 1])
    assert detector.save_state() == before


def test_every_pair_is_compared_only_up_to_a_limit(path):
    with pytest.raises(InputError, match="4096 if the model compares every pair"):
        Detector(path, max_nodes=4097)


@pytest.mark.parametrize("engine", ENGINES)
def test_training_repeats_the_same_rows(engine, tmp_path):
    ticks = random_ticks(np.random.default_rng(0), 2, count=40, most_nodes=12)
    exported = Exported(together(), ticks, tmp_path, repeats=True, idle_ticks=2)
    np.testing.assert_allclose(exported.on(engine), exported.expected, atol=1e-5)


def test_and_follows_the_same_clock(path):
    rng = np.random.default_rng(1)
    times = rng.choice([5, 10, 25], 60).cumsum()
    ticks = [tick({n: rng.random() for n in rng.permutation(6)[:2].tolist()}, t) for t in times]
    recording = record(ticks, ["f0", "f1"], period=10.0)
    recording = recording._replace(truth=Truth(["normal"], 0 * recording.nodes))
    names = "test", ["f0", "f1"], [], ["normal", "attack"]
    interface = Interface(*names, np.zeros(2), idle_ticks=3, repeats=True)
    expected = predict(together(), prepare([recording], interface))["value"]
    np.testing.assert_allclose(Detector(path).run(recording).outputs[:, 2:], expected, atol=1e-5)
