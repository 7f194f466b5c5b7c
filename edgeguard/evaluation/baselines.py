"""What a user would try instead. Each is fitted on training and validation data alone."""

from typing import Any, NamedTuple

import lightgbm
import numpy as np

from edgeguard.evaluation.metrics import (
    Prediction,
    choose_thresholds,
    flag,
    sweep,
)
from edgeguard_runtime.sources.recording import Truth

_MAX_TRAINING_ROWS = 300_000


class Rows(NamedTuple):
    values: np.ndarray  # [rows, columns]
    truth: Truth

    def take(self, rows: Any) -> "Rows":
        return Rows(self.values[rows], self.truth.take(rows))


def boosted_trees(
    train: Rows, validation: Rows, test: np.ndarray, trees: int, seed: int
) -> Prediction:
    """LightGBM at its defaults, with balanced classes and a threshold set as the model's is."""
    train = _thinned(train, seed)
    labels = train.truth.labels
    counts = np.bincount(labels)
    settings = {"objective": "multiclass", "num_class": len(counts), "seed": seed, "verbose": -1}
    booster = lightgbm.train(
        {**settings, "deterministic": True, "force_col_wise": True},
        lightgbm.Dataset(train.values, labels, weight=counts.mean() / counts[labels]),
        trees,
    )
    attacks = train.truth.attack_classes[1 : len(counts)]

    def outputs(values: np.ndarray) -> dict[str, np.ndarray]:
        others = np.asarray(booster.predict(values))[:, 1:]
        heads = {"probabilities": others[:, attacks], "faults": others[:, ~attacks]}
        return {name: np.c_[1 - x.sum(1), x] for name, x in heads.items() if x.shape[1]}

    return flag(outputs(test), choose_thresholds(outputs(validation.values), validation.truth))


def single_feature(train: Rows, test: np.ndarray, names: list[str]) -> tuple[Prediction, str]:
    """The one threshold, on a column or on its distance from the usual, with the best F1.

    `names` are those of the first columns, and only they are tried. If this does well,
    the data is too easy or leaks its labels.
    """
    fewer = train.take(slice(None, None, 1 + len(train.values) // _MAX_TRAINING_ROWS))
    train = fewer if fewer.truth.attacked.any() else train
    attack = train.truth.attacked
    usual = np.median(train.values[~attack], axis=0)
    forms = {
        "high": lambda x, column: x[:, column],
        "low": lambda x, column: -x[:, column],
        "unusual": lambda x, column: np.abs(x[:, column] - usual[column]),
    }

    def best_f1(form: str, column: int) -> tuple[float, float, str, int]:
        steps = sweep(forms[form](train.values, column), attack)
        f1 = 2 * steps.hits / (steps.hits + steps.false_hits + attack.sum())
        return f1.max(), steps.scores[f1.argmax()], form, column

    _, threshold, form, column = max(best_f1(form, c) for form in forms for c in range(len(names)))
    scores = forms[form](test, column)
    commonest = np.bincount(train.truth.labels[attack]).argmax()
    return Prediction(scores, (scores >= threshold) * commonest), f"{form} {names[column]}"


def _thinned(rows: Rows, seed: int) -> Rows:
    """Only classes with very many rows lose some."""
    labels = rows.truth.labels
    share = np.minimum(1, _MAX_TRAINING_ROWS / 2 / np.maximum(np.bincount(labels), 1))
    return rows.take(np.random.default_rng(seed).random(len(labels)) < share[labels])
