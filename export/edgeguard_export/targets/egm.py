"""Writes model.egm, as docs/format.md describes it."""

import hashlib
import itertools
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgeguard_export.plan.layout import lay_out
from edgeguard_export.plan.ops import STEP_MULTIPLE, Domain, Kind, Matrix, Op, Plan
from edgeguard_runtime.errors import ExportError
from edgeguard_runtime.modelfile.container import pack_array, pack_file, pack_names
from edgeguard_runtime.modelfile.self_test import SelfTest


@dataclass(frozen=True)
class Interface:
    """What a model takes and names, and how its stream treats gaps."""

    name: str
    features: list[str]
    edge_features: list[str]
    classes: list[str]  # normal first
    medians: np.ndarray  # of features, then edge features; NaN where training saw no value
    period: float = 0.0
    hold_ticks: int = 15  # a missing value repeats the last one this long
    idle_ticks: int = 64  # a node that is away longer starts afresh
    window: int = 0  # recent rows of each node that the network is given
    release: int = 1
    gap_ticks: int | None = None  # `idle_ticks` for a gap in the ticks' times, if it differs
    repeats: bool = False  # an absent node's last row stands in for it until it expires
    faults: tuple[str, ...] = ()  # the classes of the output "faults", normal first
    # These two shape a network, and the file has no need of them.
    ordered: bool = True  # whether a node's earlier rows say anything about its next
    watched: tuple[str, ...] = ()  # the features that attacks are injected into


@dataclass(frozen=True)
class Rule:
    """From scores to flags and alarms."""

    threshold: float = 0.5  # on a node's score
    share: float = 0.0  # of flagged nodes, above which the tick is flagged
    alarm_level: float = 10.0  # of a node's accumulated log-odds above the threshold
    anomaly_threshold: float = 0.0  # on the "anomaly" output, which flags a node too; 0 is off
    warmup_ticks: int = 3
    critical: tuple[str, ...] = ()  # classes of which one node flags the tick
    fault_threshold: float = 0.5
    fault_alarm_level: float = 10.0


@dataclass(frozen=True)
class Contents:
    plan: Plan
    interface: Interface
    rule: Rule = Rule()
    self_test: SelfTest = field(default_factory=lambda: SelfTest([], []))
    notes: dict[str, Any] = field(default_factory=dict)  # shown by `inspect`


def digest(plan: Plan) -> str:
    return hashlib.sha256(_pack_plan(plan)).hexdigest()


def write_egm(contents: Contents) -> bytes:
    plan, interface, rule = contents.plan, contents.interface, contents.rule
    names = [interface.name, *interface.features, *interface.edge_features, *interface.classes]
    if any("\0" in name for name in [*names, *interface.faults]):
        raise ExportError("A name holds a NUL character.")
    notes = {"precision": plan.precision, "weights": plan.weight_count, **contents.notes}
    sections = {
        "NAME": [pack_names([interface.name, digest(plan)]), _integers(interface.release)],
        "FEED": [
            pack_names(interface.features),
            pack_names(interface.edge_features),
            _floats(*interface.medians),
            _floats(interface.period),
            _integers(interface.hold_ticks, interface.idle_ticks, plan.window),
        ],
        "OUTS": [
            pack_names(interface.classes),
            pack_names(plan.outputs),
            _integers(*plan.outputs.values(), plan.state_width),
        ],
        "PLAN": [_pack_plan(plan)],
        "RULE": [
            _floats(rule.threshold, rule.share, rule.alarm_level, rule.anomaly_threshold),
            _integers(rule.warmup_ticks),
            pack_array([name in rule.critical for name in interface.classes], "u1"),
        ],
        "INFO": [json.dumps(notes, separators=(",", ":"), allow_nan=False).encode()],
        "TEST": [contents.self_test.pack()],
    }
    if interface.gap_ticks or interface.repeats:
        gap_ticks = interface.gap_ticks or interface.idle_ticks
        sections["AWAY"] = [_integers(gap_ticks, interface.repeats)]
    if interface.faults:
        levels = _floats(rule.fault_threshold, rule.fault_alarm_level)
        sections["FALT"] = [pack_names(interface.faults), levels]
    return pack_file({tag: b"".join(parts) for tag, parts in sections.items()})


def _pack_plan(plan: Plan) -> bytes:
    layout = lay_out(plan)
    sizes = [size for domain in Domain for size in (layout.kept[domain], layout.total[domain])]
    parts = [_integers(len(plan.ops), *sizes)]
    starts, matrices = {stage[0] for stage in layout.stages}, dict[bytes, int]()
    for number, op in enumerate(itertools.chain(*layout.stages)):
        kind, parameters = op.kind, b"".join(_pack_parameters(op))
        if kind is Kind.DENSE and matrices.setdefault(parameters, number) != number:
            kind, parameters = Kind.DENSE_AGAIN, _integers(matrices[parameters])
        parts.append(_integers(kind, op.domain, op in starts, op.option))
        for value in (op.a, op.b, op.result):
            parts.append(pack_array([layout.columns[channel] for channel in value], "<u2"))
        parts.append(parameters)
    return b"".join(parts)


def _pack_parameters(op: Op) -> list[bytes]:
    if op.kind is Kind.AFFINE and op.option and op.constants is not None:
        return [_floats(*op.constants[0])]
    if op.constants is not None:
        steps = op.constants.shape[1]
        padding = 0 if op.kind in (Kind.AFFINE, Kind.AFFINITY) else -steps % STEP_MULTIPLE
        head = [_integers(steps, op.cache_start)] if op.cache_start else []
        return [*head, _floats(*np.pad(op.constants, ((0, 0), (0, padding))).ravel())]
    if op.basis is not None:
        gain, offset, table = op.basis
        head = [_floats(gain, offset), _integers(table.shape[-1])]
        return [*head, _pack_matrix(op.matrices[0]), pack_array(table, table.dtype)]
    if op.kind is Kind.GRU:
        by_channel = np.arange(3 * op.width).reshape(3, -1).T.ravel()
        return [_pack_matrix(matrix.rows(by_channel)) for matrix in op.matrices]
    return [_pack_matrix(matrix) for matrix in op.matrices]


def _pack_matrix(matrix: Matrix) -> bytes:
    weights = pack_array(matrix.weights, matrix.weights.dtype)
    return _floats(matrix.input_step) + weights + _floats(*matrix.steps) + _floats(*matrix.bias)


def _integers(*values: int) -> bytes:
    return pack_array(values, "<u4")


def _floats(*values: float) -> bytes:
    return pack_array(values, "<f4")
