"""What each part of each model is worth, what wrong labels cost, and for vehicles what the size of
the fleet and its speed do. Every row is a brief run, so compare rows, not pages.

python -m benchmarks.ablations [MODEL...]
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import edgeguard
from benchmarks import splits
from benchmarks.figures import meets, print_table
from benchmarks.pretrain import simulated
from benchmarks.runs import brief, on_every_core
from edgeguard.evaluation.metrics import Metrics
from edgeguard.training.settings import Schedule
from edgeguard.training.split import Split

WHOLE = "whole"
_WRONG_LABELS = 0.2
_FLEETS, _SPEEDS_KMH = (1, 4, 16), (20, 50, 90, 130)


class Study(NamedTuple):
    split: Callable[[], Split]
    schedule: Schedule
    parts: str  # options to switch off in turn; those joined by + go together
    figures: dict[str, tuple[str, ...]]  # by title, the path to each in a run's metrics
    seeds: int = 1


_F1: dict[str, tuple[str, ...]] = {"F1": ("f1",), "Macro F1": ("macro_f1",)}
_EVENTS: dict[str, tuple[str, ...]] = {
    "Within 2 s": ("events", "caught_within_2_s"),
    "Event AUC": ("events", "auc"),
    "Type F1": ("events", "type_macro_f1"),
    "False alarms an hour": ("alarms", "false_alarms_per_hour"),
}
STUDIES = {
    "dstf-gkan": Study(
        splits.radios,
        Schedule(2, 250, rows=3200),
        "link_attention graph memory splines channel_grid offset physical",
        {**_F1, "Location RMSE, m": ("location_rmse_m",)},
    ),
    "graphfed": Study(
        splits.captures, Schedule(2, 500, rows=3000), "graph edge_features anomaly", _F1
    ),
    "vanet-ddosnet": Study(
        splits.messages,
        Schedule(2, 300, rows=192),
        "min_max smoothing graph links attention memory outliers+smote",
        _F1,
    ),
    "stag-guardnet": Study(
        splits.stations,
        Schedule(2, 450, rows=3840),
        "graph memory temporal attention gaussian",
        {
            "Accuracy": ("accuracy",),
            "Macro F1": ("macro_f1",),
            "Coordinated recall": ("per_class", "coordinated", "recall"),
        },
        seeds=3,
    ),
    "vae-transformer": Study(
        splits.drives,
        Schedule(2, 500, rows=2048),
        "encoder summary relations jumps drift kl+information+orthogonality+domain",
        _EVENTS,
    ),
}


def job(model: str, row: str, seed: int = 0, /, **changes: Any) -> Callable[[], Metrics]:
    """A run of a model's study, with other arguments of `brief` where `changes` gives them."""
    study = STUDIES[model]
    arguments = {"model": model, "make_split": study.split, "schedule": study.schedule, **changes}
    return partial(brief, f"{model}-{row}-{seed}".replace(" ", "-"), seed=seed, **arguments)


def _jobs(model: str) -> dict[tuple[str, int], Callable[[], Metrics]]:
    study = STUDIES[model]
    rows: dict[str, dict[str, Any]] = {WHOLE: {}}
    for part in study.parts.split():
        rows[f"no {part}"] = {"options": dict.fromkeys(part.split("+"), False)}
    jobs = {(row, s): job(model, row, s, **rows[row]) for s in range(study.seeds) for row in rows}
    once = {
        "a fifth of labels wrong": partial(splits.with_wrong_labels, study.split, _WRONG_LABELS)
    }
    if model == "vae-transformer":
        once |= {f"simulated fleet of {count}": partial(splits.fleet, count) for count in _FLEETS}
    return jobs | {(row, 0): job(model, row, make_split=split) for row, split in once.items()}


def figure(metrics: Any, path: tuple[str, ...]) -> float:
    return figure(metrics[path[0]], path[1:]) if path else metrics


def _study(model: str) -> bool:
    study, results = STUDIES[model], on_every_core(_jobs(model))
    values: dict[str, list[list[float]]] = {}
    for (row, _), metrics in results.items():
        values.setdefault(row, []).append(
            [figure(metrics, path) for path in study.figures.values()]
        )
    rows = [(row, *map(_with_range, np.transpose(seeds))) for row, seeds in values.items()]
    print_table((model, *study.figures), rows)
    if model != "stag-guardnet":
        return True
    fall = np.min(values[WHOLE], 0)[-1] - np.max(values["no graph"], 0)[-1]
    return meets("fall in coordinated recall without the graph, at the least", fall, least=0.1)


def _with_range(seeds: np.ndarray) -> str:
    spread = f" ({seeds.min():.3f} to {seeds.max():.3f})" if len(seeds) > 1 else ""
    return f"{seeds.mean():.3f}{spread}"


def _speeds() -> None:
    rows = []
    for speed in _SPEEDS_KMH:
        drives = simulated(f"drives-at-{speed}", "vehicle", seed=speed, sites=8, speed=speed)
        metrics = edgeguard.evaluate("vae-transformer", drives)
        rows.append((speed, *(f"{figure(metrics, path):.3f}" for path in _EVENTS.values())))
    print_table(("Pretrained vae-transformer, km/h", *_EVENTS), rows)


def main(*models: str) -> bool:
    results = [_study(model) for model in models or STUDIES]
    if "vae-transformer" in (models or STUDIES):
        _speeds()
    return all(results)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
