"""A fault is not an attack."""

import numpy as np
import pytest
import torch
from torch import nn

from edgeguard import Detector, ModelFileError
from edgeguard.evaluation.quality import quality
from edgeguard.evaluation.runtime import run
from edgeguard_export.plan.trace import trace
from edgeguard_export.targets.egm import Contents, Interface, Rule, write_egm
from edgeguard_runtime.detector.model import Model
from edgeguard_runtime.sources.recording import Truth, record

QUIET, ATTACK, STUCK, WORN = [-9, -9, -9], [3, -9, -9], [-9, 3, -9], [-9, -9, 3]


class Dictated(nn.Module):
    """The features are the log-odds of an attack, and of two faults."""

    def forward(self, x, e, graph):
        zero = x[:, :1] * 0
        heads = {"probabilities": x[:, :1], "faults": x[:, 1:]}
        return {name: torch.cat([zero, odds], 1).softmax(1) for name, odds in heads.items()}


def model(faults=("normal", "stuck", "worn")):
    interface = Interface(
        "test", [*"abc"], [], ["normal", "spoof"], np.zeros(3), 1.0, faults=faults
    )
    rule = Rule(alarm_level=5, fault_alarm_level=8, warmup_ticks=0)
    return Model(write_egm(Contents(trace(Dictated(), 3, 0), interface, rule)))


def test_it_sets_faults_and_leaves_the_verdict_alone():
    detector = Detector(model())
    results = [detector.predict([WORN, QUIET, STUCK]) for _ in range(3)]
    assert results[0].faults.tolist() == [True, False, True]
    assert results[0].fault_labels.tolist() == ["worn", "normal", "stuck"]
    assert [each.fault_alarms.tolist()[:2] for each in results] == [[False] * 2] * 2 + [
        [True, False]
    ]
    assert not any(each.attack or each.alarm or each.stale for each in results)
    assert not detector.predict([ATTACK]).faults


def test_its_evidence_survives_a_reboot_but_not_a_change_of_node():
    before, after = Detector(model(), max_nodes=1), Detector(model(), max_nodes=1)
    for _ in range(2):
        before.predict([STUCK], nodes=[1])
    after.restore_state(before.save_state())
    assert after.predict([STUCK], nodes=[1]).fault_alarms
    assert not after.predict([STUCK], nodes=[2]).fault_alarms


def test_names_that_do_not_fit_the_output_are_refused():
    with pytest.raises(ModelFileError, match="its faults have no output"):
        model(("normal", "stuck"))


def measured(rows, labels, **truth):
    ticks = [{"features": row, "time": float(n)} for n, row in enumerate(rows)]
    known = Truth(["normal", "spoof", "stuck"], np.array(labels), **truth)
    return quality(run(model(), [record(ticks, [*"abc"], period=1.0)._replace(truth=known)]))


def test_a_fault_that_is_called_an_attack_is_a_false_positive():
    figures = measured([QUIET, ATTACK, STUCK, ATTACK, WORN], [0, 1, 2, 2, 0])
    assert (figures["recall"], figures["false_positive_rate"]) == (1, 1 / 4)
    assert list(figures["per_class"]) == ["normal", "spoof", "stuck", "worn"]
    assert figures["confusion"] == [[1, 0, 0, 1], [0, 1, 0, 0], [0, 1, 1, 0], [0] * 4]


def test_an_alarm_that_was_already_on_catches_nothing():
    assert measured([ATTACK] * 12, [0] * 8 + [1] * 4)["events"]["caught"] == 0


def test_events_are_timed_from_their_first_row():
    faint = [0.9, -9, -9]
    rows = [QUIET] * 9 + [ATTACK] * 3 + [QUIET] * 9 + [faint] * 8 + [QUIET] * 9 + [QUIET] * 2
    labels = [0] * 9 + [1] * 3 + [0] * 9 + [1] * 8 + [0] * 9 + [1] * 2
    sizes = np.repeat([np.nan, 0.9, np.nan, 0.3, np.nan, 0.3], [9, 3, 9, 8, 9, 2])
    events = measured(rows, labels, sizes=sizes)["events"]
    assert (events["count"], events["median_seconds_to_alarm"]) == (3, 3)
    assert (events["caught"], events["caught_within_2_s"]) == (2 / 3, 1 / 3)
    assert [(row["from_sigma"], row["caught"]) for row in events["by_size"]] == [
        (0.25, 0.5),
        (0.75, 1),
    ]
    assert events["auc"] == pytest.approx(2.5 / 3)
