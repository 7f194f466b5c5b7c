import numpy as np
import pytest

from edgeguard.evaluation.metrics import Prediction, choose_threshold, measure
from edgeguard_runtime.sources.recording import Truth


def test_figures_match_a_case_worked_by_hand():
    labels, verdicts = np.array([0, 0, 0, 0, 1, 1, 2, 2]), np.array([0, 0, 0, 1, 1, 0, 1, 2])
    scores = np.array([0.1, 0.2, 0.3, 0.8, 0.9, 0.3, 0.7, 0.95])
    errors = np.array([[99, 99]] * 4 + [[3, 4], [0, 0], [np.nan, 0], [5, 5]])
    truth = Truth(["normal", "jam", "listen"], labels, np.zeros((8, 2)))
    metrics = measure(truth, Prediction(scores, verdicts, errors))
    assert metrics.pop("confusion") == [[3, 1, 0], [1, 1, 0], [0, 1, 1]]
    assert metrics.pop("per_class")["listen"] == pytest.approx(
        {"precision": 1, "recall": 0.5, "f1": 2 / 3, "flagged": 1, "support": 2}
    )
    assert metrics == pytest.approx(
        {
            "accuracy": 5 / 8,
            "macro_f1": (0.75 + 0.4 + 2 / 3) / 3,
            "weighted_f1": (4 * 0.75 + 2 * 0.4 + 2 * 2 / 3) / 8,
            "f1": 0.75,
            "recall": 0.75,
            "fpr_at_95_recall": 0.5,
            "false_positive_rate": 0.25,
            "auc": 13.5 / 16,
            "mcc": 0.5,
            "location_rmse_m": 5,
        }
    )


def test_without_attacks_only_false_positives_are_known():
    metrics = measure(
        Truth(["normal", "jam"], np.zeros(4, int)),
        Prediction(np.arange(4.0), np.array([0, 0, 0, 1])),
    )
    assert metrics["false_positive_rate"] == 0.25
    assert [metrics[name] for name in ("f1", "recall", "auc", "mcc")] == [None] * 4


def test_the_threshold_keeps_within_the_budget_even_if_f1_would_gain():
    rng = np.random.default_rng(0)
    scores, attack = (
        np.append(rng.normal(size=10000), rng.normal(2, size=10000)),
        np.arange(20000) >= 10000,
    )
    assert 45 <= (scores[~attack] > choose_threshold(scores, attack)).sum() <= 50


def test_the_threshold_lies_midway_between_separate_classes():
    assert choose_threshold(np.array([0.1, 0.2, 0.8, 0.9]), np.array([0, 0, 1, 1], bool)) == 0.5
