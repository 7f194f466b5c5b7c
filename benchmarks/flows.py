"""VANET-DDoSNet++ on public flow sets: means of three seeds, beside LightGBM with the same past."""

import sys
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.figures import DATA, meets, print_table
from benchmarks.runs import full, on_every_core
from edgeguard.evaluation.metrics import Metrics

SEEDS = range(3)
FLOWS = DATA / "flows"
LEFT_OUT = ("DNS", "MSSQL", "NetBIOS")


def _ddos(*attacks: str) -> list[Path]:
    return [FLOWS / "cic-ddos2019" / f"DrDoS_{attack}.csv.gz" for attack in attacks]


SETS: dict[str, dict[str, Any]] = {
    "cic-ddos2019": {"data": FLOWS / "cic-ddos2019"},
    "cic-ids2017": {"data": FLOWS / "cic-ids2017"},
    "ocpp": {"data": FLOWS / "ocpp16/Train.csv.gz", "test": FLOWS / "ocpp16/Test.csv.gz"},
    **{
        name: {"data": _ddos(*sorted({"NTP", *LEFT_OUT} - {name})), "test": _ddos(name)}
        for name in LEFT_OUT
    },
    "ton-iot": {"data": FLOWS / "ton-iot", "independent_rows": True},
    "iot23": {"data": FLOWS / "iot23"},
}


def merged_f1(metrics: Metrics, group: Callable[[str], str]) -> float:
    """Macro F1, with the classes that `group` names alike as one."""
    groups = np.unique([group(name) for name in metrics["per_class"]], return_inverse=True)[1]
    member = np.eye(groups.max() + 1)[groups]
    confusion = member.T @ np.array(metrics["confusion"]) @ member
    actual, called = confusion.sum(1), confusion.sum(0)
    return float(np.mean(2 * confusion.diagonal()[actual > 0] / (actual + called)[actual > 0]))


def two_classes(metrics: Metrics) -> float:
    return merged_f1(metrics, lambda name: str(name == "normal"))


def slow_merged(metrics: Metrics) -> float:
    return merged_f1(metrics, lambda name: "slow" if "Slow" in name else name)


_F1, _RECALL, _FALSE = map(itemgetter, ("macro_f1", "recall", "false_positive_rate"))
# Set, what is measured and how, and its target.
FIGURES: list[tuple[str, str, Callable[[Metrics], float], dict[str, float]]] = [
    ("cic-ddos2019", "macro F1, attack against normal", two_classes, {"least": 0.998}),
    ("cic-ddos2019", "false positives", _FALSE, {"most": 0.003}),
    *((name, "recall, left out of training", _RECALL, {"least": 0.999}) for name in LEFT_OUT),
    ("cic-ids2017", "macro F1, 11 classes", _F1, {"least": 0.95}),
    ("cic-ids2017", "macro F1, slow DoS merged", slow_merged, {"least": 0.995}),
    ("ocpp", "macro F1", _F1, {"least": 0.995}),
    *((name, "macro F1", _F1, {}) for name in ("ton-iot", "iot23")),
    *(
        (name, "false positives", _FALSE, {})
        for name in ("cic-ids2017", "ocpp", "ton-iot", "iot23")
    ),
]


def main() -> bool:
    train = partial(full, model="vanet-ddosnet")
    runs = on_every_core(
        {
            (n, seed): partial(train, f"{n}-{seed}", seed=seed, **SETS[n])
            for seed in SEEDS
            for n in SETS
        }
    )

    rows, means = [], []
    for name, what, figure, _ in FIGURES:
        results = [runs[name, seed] for seed in SEEDS]
        ours = [figure(each["model"]) for each in results]
        trees = np.mean([figure(each["baselines"]["lightgbm"]) for each in results])
        means.append(float(np.mean(ours)))
        spread = f"{min(ours):.4f} to {max(ours):.4f}"
        rows.append((name, what, f"{means[-1]:.4f}", spread, f"{trees:.4f}"))
    print_table(("Data", "Figure", "Mean", "Seeds", "LightGBM"), rows)
    met = [
        meets(f"{name}, {what}", mean, **target)
        for (name, what, _, target), mean in zip(FIGURES, means, strict=True)
        if target
    ]
    largest = max(each["export"]["bytes"] for each in runs.values())
    return all([*met, meets("KB of the largest model.egm", largest / 1000, most=200)])


if __name__ == "__main__":
    sys.exit(not main())
