"""STAG-GuardNet on simulated stations, on a real charger's counters, and on ToN-IoT."""

import json
import sys
from functools import partial

import edgeguard
from benchmarks import ablations, splits
from benchmarks.figures import DATA, meets, print_table
from benchmarks.pretrain import simulated, trained
from benchmarks.runs import full, on_every_core
from edgeguard.evaluation.metrics import Metrics
from edgeguard.evaluation.robustness import under_damage
from edgeguard.evaluation.runtime import run
from edgeguard_runtime.detector.model import load_model

MODEL = "stag-guardnet"
_COLUMNS = ("accuracy", "macro_f1", "f1", "false_positive_rate")
_COUNTERS = DATA / "sensors" / "cicevse2024"


def _row(title: str, metrics: Metrics) -> tuple[str, ...]:
    coordinated = metrics["per_class"].get("coordinated", {}).get("recall")
    recall = "" if coordinated is None else f"{coordinated:.3f}"
    return title, *(f"{metrics[column]:.4f}" for column in _COLUMNS), recall


def main() -> bool:
    train = partial(full, model=MODEL)
    runs = on_every_core(
        {
            "city": partial(trained, MODEL),
            "ToN-IoT": partial(
                train, "stag-ton-iot", data=DATA / "flows" / "ton-iot", independent_rows=True
            ),
            "Charger counters": partial(train, "stag-counters", data=_COUNTERS, rate=1),
            "Brief run, all columns": ablations.job(MODEL, ablations.WHOLE),
            "Brief run, no drone": ablations.job(
                MODEL, "no drone", make_split=splits.stations_without_drones
            ),
        }
    )
    folder = runs.pop("city")
    metrics = json.loads((folder / "metrics.json").read_text())
    model, trees = metrics["model"], metrics["baselines"]["lightgbm"]
    elsewhere = {
        "Unseen stations": simulated("unseen-city", "stations", seed=2),
        "Unseen, on Melbourne's load": simulated(
            "melbourne", "stations", seed=3, base=DATA / "stations"
        ),
    }
    rows = [
        _row("Unseen time", model),
        _row("Its teacher", metrics["teacher"]),
        _row("LightGBM", trees),
    ]
    rows += [_row(title, edgeguard.evaluate(folder, data)) for title, data in elsewhere.items()]
    for title, result in runs.items():
        rows.append(_row(title, result.get("model", result)))
        if "baselines" in result:
            rows.append(_row("LightGBM", result["baselines"]["lightgbm"]))
    print_table(("", *_COLUMNS, "Coordinated recall"), rows)
    print("Alarms:", model["alarms"], "\n")

    damaged = under_damage(run(load_model(folder), splits.stations().test))
    f1 = {(row["condition"], row["level"]): row["weighted_f1"] for row in damaged}
    print_table(
        ("Condition", "Level", "Weighted F1"), [(*key, f"{x:.4f}") for key, x in f1.items()]
    )
    results = [
        meets("accuracy", model["accuracy"], least=0.977),
        meets("macro F1", model["macro_f1"], least=0.957),
        meets(
            "errors over LightGBM's", (1 - model["accuracy"]) / (1 - trees["accuracy"]), most=0.5
        ),
        meets("weighted F1 lost to 20% missing", f1["clean", None] - f1["missing", 0.2], most=0.02),
        meets("and to 30% outages", f1["clean", None] - f1["outages", 0.3], most=0.02),
        meets(
            "macro F1 lost to compression",
            metrics["teacher"]["macro_f1"] - model["macro_f1"],
            most=0.01,
        ),
        meets("KB of model.egm", metrics["export"]["bytes"] / 1000, most=200),
    ]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
