"""What a user would try instead. Each is fitted on training and validation data alone."""

from typing import NamedTuple

import lightgbm
import numpy as np

from edgeguard.evaluation.metrics import (
    Prediction,
    attack_scores,
    choose_threshold,
    flag,
    sweep,
)

_MAX_TRAINING_ROWS = 300_000


class Rows(NamedTuple):
    values: np.ndarray  # [rows, columns]
    labels: np.ndarray


def boosted_trees(
    train: Rows, validation: Rows, test: np.ndarray, trees: int, seed: int
) -> Prediction:
    """LightGBM at its defaults, with balanced classes and a threshold set as the model's is."""
    train = _thinned(train, seed)
    counts = np.bincount(train.labels)
    settings = {"objective": "multiclass", "num_class": len(counts), "seed": seed, "verbose": -1}
    booster = lightgbm.train(
        {**settings, "deterministic": True, "force_col_wise": True},
        lightgbm.Dataset(train.values, train.labels, weight=counts.mean() / counts[train.labels]),
        trees,
    )
    scores = attack_scores(np.asarray(booster.predict(validation.values)))
    return flag(np.asarray(booster.predict(test)), choose_threshold(scores, validation.labels > 0))


def single_feature(train: Rows, test: np.ndarray, names: list[str]) -> tuple[Prediction, str]:
    """The one threshold, on a column or on its distance from the usual, with the best F1.

    `names` are those of the first columns, and only they are tried. If this does well,
    the data is too easy or leaks its labels.
    """
    step = 1 + len(train.labels) // _MAX_TRAINING_ROWS
    train = (
        Rows(train.values[::step], train.labels[::step]) if train.labels[::step].any() else train
    )
    attack = train.labels > 0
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
    commonest = np.bincount(train.labels[attack]).argmax()
    return Prediction(scores, (scores >= threshold) * commonest), f"{form} {names[column]}"


def _thinned(rows: Rows, seed: int) -> Rows:
    """Only classes with very many rows lose some."""
    counts = np.bincount(rows.labels)
    share = np.minimum(1, _MAX_TRAINING_ROWS / 2 / np.maximum(counts, 1))
    kept = np.random.default_rng(seed).random(len(rows.labels)) < share[rows.labels]
    return Rows(rows.values[kept], rows.labels[kept])
