"""What a stream remembers, and what it must not."""

import threading
import time

import numpy as np
import pytest

from edgeguard import Detector, InputError, StateError
from edgeguard_runtime.detector.model import load_model
from networks import Exported, Network


def scores(detector, ticks):
    return np.concatenate([detector.predict(**tick).scores for tick in ticks])


@pytest.fixture
def new(backend):
    return lambda **options: Detector("dstf-gkan", backend, **options)


@pytest.fixture
def echo(tmp_path):
    """Shows what the network is given. The medians are 100 and 101, and the period 0.1 s."""
    network = Network(lambda x, e, graph: x)
    return Exported(network, [{"features": np.zeros((1, 2))}], tmp_path, period=0.1).path


def test_interleaved_streams_score_as_each_alone(new, ticks):
    first, second = new(), new()
    pairs = [
        (first.predict(**a), second.predict(**b))
        for a, b in zip(ticks[:20], ticks[30:50], strict=True)
    ]
    for results, part in zip(zip(*pairs, strict=True), (ticks[:20], ticks[30:50]), strict=True):
        np.testing.assert_array_equal(
            np.concatenate([r.scores for r in results]), scores(new(), part)
        )


def test_threads_may_share_a_model(ticks):
    model, found = load_model("dstf-gkan"), []
    threads = [
        threading.Thread(target=lambda: found.append(scores(Detector(model), ticks)))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(found, [scores(Detector(model), ticks)] * 4)


def test_shuffled_nodes_score_the_same_in_the_callers_order(new, ticks):
    ordered, shuffled, rng = new(), new(), np.random.default_rng(0)
    for tick in ticks[:20]:
        order = rng.permutation(len(tick["nodes"]))
        moved = {**tick, "nodes": tick["nodes"][order], "features": tick["features"][order]}
        result = shuffled.predict(**moved)
        np.testing.assert_array_equal(result.nodes, moved["nodes"])
        np.testing.assert_allclose(result.scores, ordered.predict(**tick).scores[order], atol=1e-6)


def test_reset_starts_from_new(new, ticks):
    detector = new()
    before = scores(detector, ticks[:10])
    assert not np.array_equal(scores(detector, ticks[:10]), before)
    detector.reset()
    np.testing.assert_array_equal(scores(detector, ticks[:10]), before)


def test_a_newcomer_in_a_used_slot_starts_clean(new, ticks):
    tick = ticks[20]
    count = len(tick["nodes"])
    detector = new(max_nodes=count)
    scores(detector, [tick] * 5)
    others = {**tick, "nodes": tick["nodes"] + 1000, "edges": tick["edges"] + 1000}
    result = detector.predict(**others)
    np.testing.assert_array_equal(result.scores, new().predict(**others).scores)
    assert result.evicted == count
    assert not result.ready


def test_a_full_table_drops_the_stalest(echo):
    detector, rng, recent = Detector(echo, max_nodes=16), np.random.default_rng(0), {}
    ids = rng.integers(-(1 << 60), 1 << 60, 24)
    for step in range(3000):
        node = int(rng.choice(ids))
        held = detector.predict([0, np.nan], [node]).output("value")[0, 1]
        last = recent.pop(node, None)
        assert held == (101 if last is None or 2 * (step - last) > 65 else last)
        detector.predict([0, step], [node])
        recent[node] = step
        if len(recent) > 16:
            del recent[next(iter(recent))]


@pytest.mark.parametrize(("away", "remembered"), [(10, True), (100, False)])
def test_an_absent_node_is_frozen_until_it_expires(new, ticks, away, remembered):
    detector, steady = new(), new()
    tick = {**ticks[20], "time": None}
    first = detector.predict(**tick).scores
    second = scores(steady, [tick] * 2)[len(first) :]
    for _ in range(away):
        detector.predict(tick["features"][:1], [-1])
    np.testing.assert_array_equal(detector.predict(**tick).scores, second if remembered else first)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 2.9e9, -1, 0, 3e38, -3e38])
@pytest.mark.parametrize("field", ["features", "edge_features"])
def test_a_wild_value_leaves_scores_finite(new, ticks, field, value):
    detector = new()
    for column in [*range(ticks[5][field].shape[1]), slice(None)]:
        spoilt = ticks[5][field].copy()
        spoilt[::2, column] = value
        for tick in ({**ticks[5], field: spoilt}, ticks[6]):
            result = detector.predict(**tick)
            assert np.isfinite(result.probabilities).all()
            assert np.isfinite(result.output("locations")).all()


def test_a_silent_sensor_is_held_then_replaced_and_listed(echo, backend):
    detector = Detector(echo, backend)
    assert detector.predict([1, 7]).stale == []
    results = [detector.predict([1, np.nan]) for _ in range(300)]
    assert [result.output("value")[0, 1] for result in results] == [7] * 15 + [101] * 285
    assert all(result.stale == ["f1"] for result in results)
    assert detector.predict([1, 8]).stale == []
    assert detector.predict([np.inf, np.nan]).output("value").tolist() == [[1, 8]]


def test_a_wrong_rate_is_reported_but_one_late_tick_is_not(echo):
    def reports(times, **options):
        detector = Detector(echo, **options)
        return [detector.predict([0, 0], time=now).wrong_rate for now in times]

    assert not any(reports([0, 0.1, 0.21, 0.3, 0.7, 0.8]))
    assert reports([0, 1, 2, 3]) == [False, False, True, True]
    assert reports([0, 0.01, 0.02])[-1]
    assert not any(reports([0, 1, 2, 3], period=1))


def test_a_long_gap_restarts_a_node(new, ticks):
    detector = new()
    scores(detector, ticks[:10])
    later = {**ticks[10], "time": ticks[10]["time"] + 10 * 365 * 86400}
    result = detector.predict(**later)
    np.testing.assert_array_equal(result.scores, new().predict(**later).scores)
    assert not result.ready


def test_saved_state_carries_a_stream_over_a_reboot(new, ticks):
    ticks[29]["features"][:, 4] = ticks[30]["features"][:, 4] = np.nan
    before, after = new(), new(max_nodes=200)
    scores(before, ticks[:30])
    after.restore_state(before.save_state())
    for tick in ticks[30:]:
        expected, got = before.predict(**tick), after.predict(**tick)
        np.testing.assert_array_equal(got.scores, expected.scores)
        np.testing.assert_array_equal(got.raised, expected.raised)


def test_wrong_state_is_refused_and_changes_nothing(ticks, echo):
    detector = Detector("dstf-gkan")
    scores(detector, ticks[:5])
    state = detector.save_state()
    with pytest.raises(StateError, match="another model"):
        detector.restore_state(Detector(echo).save_state())
    for damaged in (b"", state[:-1], state[:500] + bytes([state[500] ^ 1]) + state[501:]):
        with pytest.raises(StateError, match="damaged"):
            detector.restore_state(damaged)
    with pytest.raises(InputError, match="raise max_nodes"):
        Detector("dstf-gkan", max_nodes=4).restore_state(state)
    assert detector.save_state() == state


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t["edges"].__setitem__((-1, 1), 999), "Node 999 is on an edge, but not among"),
        (lambda t: t["edges"].__setitem__((0, 0), -5), "Node -5 is on an edge"),
        (lambda t: t["nodes"].__setitem__(slice(2), 1 << 50), f"Node {1 << 50} is listed twice"),
        (lambda t: t.update(features=np.ones((101, 12)), nodes=None), "raise max_nodes"),
        (
            lambda t: t.update(edges=t["edges"][[0] * 2001], edge_features=np.ones((2001, 8))),
            "max_edges",
        ),
        (
            lambda t: t.update(edges=t["edges"][[0] * 101], edge_features=np.ones((101, 8))),
            "incoming",
        ),
    ],
)
def test_a_refused_tick_changes_nothing(new, ticks, spoil, message):
    detector = new(max_nodes=100, max_edges=2000)
    scores(detector, ticks[:5])
    state = detector.save_state()
    spoil(ticks[5])
    with pytest.raises(InputError, match=message):
        detector.predict(**ticks[5])
    assert detector.save_state() == state


def test_a_network_that_overflows_is_an_error_and_changes_nothing(tmp_path, backend):
    network = Network(lambda x, e, graph: 1 / x)
    detector = Detector(Exported(network, [{"features": [[1.0]]}], tmp_path).path, backend)
    state = detector.save_state()
    with pytest.raises(InputError, match="overflowed"):
        detector.predict([0.0])
    assert detector.save_state() == state


def test_nothing_runs_between_ticks(new, ticks):
    detector = new()
    time.sleep(0.3)  # for other libraries' thread pools to fall asleep
    idle_cpu = 0.0
    for tick in ticks[:5]:
        detector.predict(**tick)
        start = time.process_time()
        time.sleep(0.1)
        idle_cpu += time.process_time() - start
    assert idle_cpu < 0.02
