"""Quality, over all nodes and ticks."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from edgeguard_runtime.sources.recording import FLATLINE, Truth, tells_of_faults

Metrics = dict[str, Any]

FALSE_POSITIVE_BUDGET = 0.005
# Faults come on and fade slowly, so their labels are wrong for longer than an attack's.
FALSE_FAULT_BUDGET = 0.05
_HIGH_RECALL = 0.95


class Prediction(NamedTuple):
    scores: np.ndarray  # [rows] higher for attacks
    labels: np.ndarray  # [rows] 0 unless flagged; an attack's class, or else a fault's
    locations: np.ndarray | None = None  # [rows, 2]; NaN where there is no estimate


class Thresholds(NamedTuple):
    attack: float
    fault: float = 0.5


class Sweep(NamedTuple):
    """What is flagged as a threshold falls past each distinct score."""

    scores: np.ndarray
    hits: np.ndarray
    false_hits: np.ndarray


def sweep(scores: np.ndarray, attack: np.ndarray) -> Sweep:
    order = np.argsort(-scores, kind="stable")
    last = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    hits = attack[order].cumsum()[last]
    return Sweep(scores[order][last], hits, last + 1 - hits)


def choose_threshold(
    scores: np.ndarray, attack: np.ndarray, budget: float = FALSE_POSITIVE_BUDGET
) -> float:
    """The best F1 within the false-positive budget. Scores above the threshold are flagged."""
    steps = sweep(scores, attack)
    allowed = steps.false_hits <= budget * (~attack).sum()
    if not allowed.any():
        return float(steps.scores[0])
    f1 = np.where(allowed, 2 * steps.hits / (steps.hits + steps.false_hits + attack.sum()), -1)
    best = np.flatnonzero(f1 == f1.max())[-1]
    return float(steps.scores[best : best + 2].astype(np.float64).mean())


def choose_thresholds(
    outputs: Mapping[str, np.ndarray], truth: Truth, budget: float = FALSE_POSITIVE_BUDGET
) -> Thresholds:
    """`outputs` has "probabilities", and "faults" if the detector knows any."""
    attack = choose_threshold(attack_scores(outputs["probabilities"]), truth.attacked, budget)
    if "faults" not in outputs:
        return Thresholds(attack)
    scores = attack_scores(outputs["faults"])
    if truth.marks is not None and set(truth.faults) - {FLATLINE}:
        rows = tells_of_faults(truth.marks)
        scores, truth = scores[rows], truth.take(rows)
    # A few faults make a poor guide, so none is ever flagged that is less likely than not.
    return Thresholds(attack, max(0.5, choose_threshold(scores, truth.faulty, FALSE_FAULT_BUDGET)))


def flag(outputs: Mapping[str, np.ndarray], thresholds: Thresholds) -> Prediction:
    """For detectors that do not run through the stream: the teacher and the baselines."""

    def classes(name: str, threshold: float) -> np.ndarray:
        flagged = attack_scores(outputs[name]) > threshold
        return flagged * (1 + outputs[name][:, 1:].argmax(1))

    labels = classes("probabilities", thresholds.attack)
    if "faults" in outputs:
        faults = classes("faults", thresholds.fault)
        labels = with_faults(labels, faults, outputs["probabilities"].shape[1])
    return Prediction(attack_scores(outputs["probabilities"]), labels)


def with_faults(labels: np.ndarray, faults: np.ndarray, classes: int) -> np.ndarray:
    """Faults are numbered on from the last of a model's `classes`, as in `joined_truth`."""
    return np.where((labels == 0) & (faults > 0), faults.astype(np.int64) + classes - 1, labels)


def attack_scores(probabilities: np.ndarray) -> np.ndarray:
    return probabilities[:, 1:].sum(1)


def measure(truth: Truth, prediction: Prediction) -> Metrics:
    """A figure that the data cannot give, such as recall without attacks, is None."""
    count = len(truth.classes)
    cells = truth.labels * count + prediction.labels
    confusion = np.bincount(cells, minlength=count * count).reshape(count, count)
    actual, called, right = confusion.sum(1), confusion.sum(0), confusion.diagonal()
    attacks = truth.attack_classes
    sides = np.stack([~attacks, attacks]).astype(np.int64)
    (passes, false_hits), (misses, hits) = sides @ confusion @ sides.T
    harmless = float(passes + false_hits)
    per_class = {
        name: {
            "precision": _ratio(right[i], called[i]),
            "recall": _ratio(right[i], actual[i]),
            "f1": _ratio(2 * right[i], actual[i] + called[i]),
            "flagged": _ratio(confusion[i, attacks].sum(), actual[i]),  # as an attack of any kind
            "support": int(actual[i]),
        }
        for i, name in enumerate(truth.classes)
    }
    steps = sweep(prediction.scores, truth.attacked)
    at_high_recall = steps.false_hits[np.searchsorted(steps.hits, _HIGH_RECALL * (hits + misses))]
    margins = harmless * (passes + misses) * (hits + misses) * (hits + false_hits)
    metrics = {
        "accuracy": _ratio(right.sum(), actual.sum()),
        "macro_f1": macro_f1(confusion),
        "weighted_f1": weighted_f1(confusion),
        "f1": _ratio(2 * hits, 2 * hits + misses + false_hits) if hits + misses else None,
        "recall": _ratio(hits, hits + misses),
        "false_positive_rate": _ratio(false_hits, harmless),
        "fpr_at_95_recall": _ratio(at_high_recall, harmless) if hits + misses else None,
        "auc": area_under(steps),
        "mcc": _ratio(float(hits) * passes - float(misses) * false_hits, np.sqrt(margins)),
        "per_class": per_class,
        "confusion": confusion.tolist(),  # [true][predicted], in the order of per_class
    }
    if prediction.locations is not None and truth.locations is not None:
        metrics["location_rmse_m"] = location_rmse(truth, prediction.locations)
    return metrics


def macro_f1(confusion: np.ndarray) -> float:
    """Over the classes that occur."""
    return float(_f1(confusion)[confusion.sum(1) > 0].mean())


def weighted_f1(confusion: np.ndarray) -> float:
    return float(np.average(_f1(confusion), weights=confusion.sum(1)))


def area_under(steps: Sweep) -> float | None:
    """The ROC curve's."""
    area = np.trapezoid(np.append(0, steps.hits), np.append(0, steps.false_hits))
    return _ratio(area, float(steps.hits[-1]) * steps.false_hits[-1])


def location_rmse(truth: Truth, locations: np.ndarray) -> float | None:
    """Over attackers, flagged or not, whose position is known and can be estimated."""
    assert truth.locations is not None
    squares = np.square(locations - truth.locations)[truth.labels > 0].sum(1, dtype=np.float64)
    squares = squares[np.isfinite(squares)]
    return float(np.sqrt(squares.mean())) if len(squares) else None


def _f1(confusion: np.ndarray) -> np.ndarray:
    return 2 * confusion.diagonal() / np.maximum(confusion.sum(1) + confusion.sum(0), 1e-30)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
