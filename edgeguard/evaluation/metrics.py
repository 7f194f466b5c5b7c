"""Quality, over all nodes and ticks."""

from typing import Any, NamedTuple

import numpy as np

from edgeguard_runtime.sources.recording import Truth

Metrics = dict[str, Any]

FALSE_POSITIVE_BUDGET = 0.005


class Prediction(NamedTuple):
    scores: np.ndarray  # [rows] higher for attacks
    labels: np.ndarray  # [rows] 0 unless flagged
    locations: np.ndarray | None = None  # [rows, 2]; NaN where there is no estimate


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


def flag(probabilities: np.ndarray, threshold: float) -> Prediction:
    """For detectors that do not run through the stream: the teacher and the baselines."""
    scores = attack_scores(probabilities)
    return Prediction(scores, np.where(scores > threshold, 1 + probabilities[:, 1:].argmax(1), 0))


def attack_scores(probabilities: np.ndarray) -> np.ndarray:
    return probabilities[:, 1:].sum(1)


def measure(truth: Truth, prediction: Prediction) -> Metrics:
    """A figure that the data cannot give, such as recall without attacks, is None."""
    count = len(truth.classes)
    cells = truth.labels * count + prediction.labels
    confusion = np.bincount(cells, minlength=count * count).reshape(count, count)
    actual, called, right = confusion.sum(1), confusion.sum(0), confusion.diagonal()
    hits, misses, false_hits = (
        confusion[1:, 1:].sum(),
        confusion[1:, 0].sum(),
        confusion[0, 1:].sum(),
    )
    per_class = {
        name: {
            "precision": _ratio(right[i], called[i]),
            "recall": _ratio(right[i], actual[i]),
            "f1": _ratio(2 * right[i], actual[i] + called[i]),
            "flagged": _ratio(confusion[i, 1:].sum(), actual[i]),  # as an attack of any kind
            "support": int(actual[i]),
        }
        for i, name in enumerate(truth.classes)
    }
    steps = sweep(prediction.scores, truth.labels > 0)
    area = np.trapezoid(np.append(0, steps.hits), np.append(0, steps.false_hits))
    margins = float(actual[0]) * called[0] * (hits + misses) * (hits + false_hits)
    metrics = {
        "accuracy": _ratio(right.sum(), actual.sum()),
        "macro_f1": float(np.mean((2 * right / np.maximum(actual + called, 1))[actual > 0])),
        "f1": _ratio(2 * hits, 2 * hits + misses + false_hits) if hits + misses else None,
        "recall": _ratio(hits, hits + misses),
        "false_positive_rate": _ratio(false_hits, actual[0]),
        "auc": _ratio(area, float(actual[0]) * (hits + misses)),
        "mcc": _ratio(float(hits) * right[0] - float(misses) * false_hits, np.sqrt(margins)),
        "per_class": per_class,
        "confusion": confusion.tolist(),  # [true][predicted], in the order of per_class
    }
    if prediction.locations is not None and truth.locations is not None:
        metrics["location_rmse_m"] = location_rmse(truth, prediction.locations)
    return metrics


def location_rmse(truth: Truth, locations: np.ndarray) -> float | None:
    """Over attackers, flagged or not, whose position is known and can be estimated."""
    assert truth.locations is not None
    squares = np.square(locations - truth.locations)[truth.labels > 0].sum(1, dtype=np.float64)
    squares = squares[np.isfinite(squares)]
    return float(np.sqrt(squares.mean())) if len(squares) else None


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
