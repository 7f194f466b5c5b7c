"""The same exported model, on the same data, under worse conditions."""

import numpy as np

from edgeguard.evaluation.damage import with_missing, with_noise, with_outages
from edgeguard.evaluation.metrics import Metrics, macro_f1, measure, weighted_f1
from edgeguard.evaluation.runtime import Run, run

CONDITIONS = (
    ("missing", with_missing, (0.1, 0.2, 0.3)),
    ("noise", with_noise, (0.05, 0.1, 0.2)),
    ("outages", with_outages, (0.1, 0.2, 0.3)),
)
SKEWS = (1.0, 0.1)  # Dirichlet concentrations: the smaller, the more one class dominates
_DRAWS = 500


def under_damage(clean: Run) -> list[Metrics]:
    """A row for each condition, the undamaged data first. The seeds are fixed."""
    figures = _measured(clean)
    rows = [{"condition": "clean", "level": None, **_shown(figures)}]
    for number, (name, damage, levels) in enumerate(CONDITIONS):
        for level in levels:
            rng = np.random.default_rng(number)
            damaged = run(clean.model, [damage(each, level, rng) for each in clean.recordings])
            rows.append({"condition": name, "level": level, **_shown(_measured(damaged))})
    return rows + [{"condition": "skew", "level": s, **_skewed(figures, s)} for s in SKEWS]


def _measured(result: Run) -> Metrics:
    return measure(result.truth(), result.prediction())


def _shown(figures: Metrics) -> Metrics:
    names = ("accuracy", "weighted_f1", "macro_f1", "recall", "false_positive_rate")
    return {name: figures[name] for name in names}


def _skewed(figures: Metrics, concentration: float) -> Metrics:
    """Means over draws of the share of every class, normal included. Rows are weighed rather than
    left out, which would change each node's past."""
    confusion = np.array(figures["confusion"], np.float64)
    present = confusion.sum(1) > 0
    rates = confusion / np.maximum(confusion.sum(1, keepdims=True), 1)
    shares = np.zeros((_DRAWS, len(rates)))
    shares[:, present] = np.random.default_rng(0).dirichlet([concentration] * present.sum(), _DRAWS)
    drawn = shares[:, :, None] * rates
    return {
        **dict.fromkeys(_shown(figures)),
        "accuracy": float((shares @ rates.diagonal()).mean()),
        "weighted_f1": float(np.mean([weighted_f1(each) for each in drawn])),
        "macro_f1": float(np.mean([macro_f1(each) for each in drawn])),
        "false_positive_rate": figures["false_positive_rate"],
    }
