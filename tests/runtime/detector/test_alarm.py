"""From scores to flags and alarms. The only feature is the log-odds of an attack."""

import numpy as np
import pytest

from edgeguard import Detector
from edgeguard_export.targets.egm import Rule
from networks import Exported, Network


@pytest.fixture
def detector(tmp_path):
    def make(**rule):
        rule = Rule(**{"threshold": 0.5, "alarm_level": 10, "warmup_ticks": 0, **rule})
        network = Network(lambda x, e, graph: x)
        return Detector(Exported(network, [{"features": [[0.0]]}], tmp_path, rule=rule).path)

    return make


def alarms(detector, log_odds):
    """By tick: ! where the alarm rises, # while it lasts, and . otherwise."""
    results = [detector.predict([x]) for x in log_odds]
    return "".join("!" if r.raised[0] else "#" if r.alarm else "." for r in results)


@pytest.mark.parametrize(
    ("log_odds", "expected"),
    [
        ([-5, 11, -5], ".!#"),
        ([3, 3, 3, 3, 3], "...!#"),
        ([6, -7, 6, -7, 6], "....."),
        ([50, 50, -8, -8, -8, 11], "!###.!"),
    ],
    ids=[
        "one overwhelming tick",
        "a run of weak ones",
        "scattered flags",
        "clears, and rises again",
    ],
)
def test_evidence(detector, log_odds, expected):
    assert alarms(detector(), log_odds) == expected


def test_evidence_counts_from_the_threshold(detector):
    assert alarms(detector(threshold=0.99), [4.5] * 30 + [10, 10]) == "." * 31 + "!"


def test_no_alarm_rises_in_warm_up(detector):
    made = detector(warmup_ticks=2)
    results = [made.predict([50]) for _ in range(3)]
    assert [(r.ready, r.alarm) for r in results] == [(False, False), (False, False), (True, True)]


def test_each_node_has_its_own_evidence(detector):
    made = detector()
    assert not any(made.predict([6], [node]).alarm for node in "abc")
    assert made.predict([[6], [6]], ["d", "b"]).alarms.tolist() == [False, True]


@pytest.mark.parametrize(
    ("flagged", "critical", "attack"), [(2, (), False), (3, (), True), (1, ("attack",), True)]
)
def test_a_tick_is_flagged_by_share_or_by_class(detector, flagged, critical, attack):
    result = detector(share=0.25, critical=critical).predict(
        [[1]] * flagged + [[-1]] * (10 - flagged)
    )
    assert result.labels.tolist() == ["attack"] * flagged + ["normal"] * (10 - flagged)
    assert (result.attack, result.label) == (attack, "attack" if attack else "normal")
    assert result.score == pytest.approx(1 / (1 + np.exp(-1)))


def test_an_anomaly_flags_a_node_but_raises_no_alarm(tmp_path):
    class Odd(Network):
        def forward(self, x, e, graph):
            return {**super().forward(x, e, graph), "anomaly": x[:, 1:].abs()}

    rule = Rule(anomaly_threshold=3, warmup_ticks=0)
    exported = Exported(Odd(lambda x, e, graph: x), [{"features": [[0, 0]]}], tmp_path, rule=rule)
    detector = Detector(exported.path)
    for _ in range(20):
        result = detector.predict([[-5, 2.9], [-5, -3.1]])
    assert (result.labels.tolist(), result.alarm) == (["normal", "attack"], False)
