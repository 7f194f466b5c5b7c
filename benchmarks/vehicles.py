"""The VAE family on real BMW i3 drives that training never saw, with injected attacks."""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import ablations, splits
from benchmarks.figures import WORK, meets, print_table
from benchmarks.pretrain import trained
from benchmarks.runs import brief_folder, full, on_every_core
from edgeguard.datasets.sensors import injected
from edgeguard.evaluation.metrics import Metrics, area_under, sweep
from edgeguard.evaluation.quality import quality
from edgeguard.evaluation.runtime import Run, run
from edgeguard.simulators.tampering import ATTACKS, Tampering, survey
from edgeguard_runtime.detector.model import load_model
from edgeguard_runtime.sources.recording import NORMAL, Truth

MODEL, RUN = "vae-transformer", "bmw-i3"
_VARIANTS = (MODEL, "vae-lstm", "vae-gru", "vae-gan")
_HEADER = ("Events", "Within 2 s", "At all", "Event AUC", "Type F1", "False alarms an hour")
_OTHER_INJECTIONS = {
    "0.125 to 0.25 deviations": Tampering(ATTACKS, sizes=(0.125, 0.25)),
    "0.05 to 0.125": Tampering(ATTACKS, sizes=(0.05, 0.125)),
    "1 to 3": Tampering(ATTACKS, sizes=(1, 3)),
    "Ramps": Tampering(("mitm",), ramps=1),
}


def on_real_drives() -> Metrics:
    return full(RUN, MODEL, data=splits.KNOWN_DRIVES, test=splits.UNSEEN_DRIVES)


def _attacked(model: Path, plan: Tampering) -> Run:
    real = splits.real_drives()
    return run(
        load_model(model), injected(real.test, survey(real.train), plan, np.random.default_rng(7))
    )


def _row(title: str, metrics: Metrics) -> tuple[str, ...]:
    events = metrics["events"]
    shares = (f"{events[key]:.3f}" for key in ("caught_within_2_s", "caught"))
    rest = f"{events['auc']:.4f}", f"{events['type_macro_f1']:.3f}"
    return (
        title,
        events["count"],
        *shares,
        *rest,
        f"{metrics['alarms']['false_alarms_per_hour']:.1f}",
    )


def _clean_drives() -> tuple[float, float, float]:
    """The share of ticks flagged, pooled and on the worst drive, and false alarms an hour."""
    model, real = load_model(WORK / RUN), splits.real_drives().test
    drives = [each._replace(truth=Truth([NORMAL], 0 * each.nodes)) for each in real]
    results = {Path(each.origin).name: quality(run(model, [each])) for each in drives}
    results["All"] = quality(run(model, drives))
    rows = [
        (
            name,
            f"{r['false_positive_rate']:.4f}",
            f"{1 - r['accuracy']:.4f}",
            r["alarms"]["false_alarms"],
            r["fault_alarms"]["false_alarms"],
        )
        for name, r in results.items()
    ]
    print_table(
        ("Clean drive", "Flagged as attack", "As attack or fault", "Alarms", "Fault alarms"), rows
    )
    worst = max(1 - each["accuracy"] for each in results.values())
    return 1 - results["All"]["accuracy"], worst, results["All"]["alarms"]["false_alarms_per_hour"]


def _left_out() -> None:
    """The same events, for the brief run that knows the attack and the one that does not."""
    rows = []
    for attack in ATTACKS:
        knowing, blind = (
            _attacked(brief_folder(f"{MODEL}-{row}-0"), replace(Tampering(), kinds=(attack,)))
            for row in (ablations.WHOLE, f"no-{attack}")
        )
        caught = (quality(each)["events"]["caught_within_2_s"] for each in (knowing, blind))
        scores = blind.joined("scores"), blind.output("anomaly")[:, 0]
        areas = (area_under(sweep(each, blind.truth().attacked)) for each in scores)
        rows.append((attack, *(f"{x:.3f}" for x in (*caught, *areas))))
    print_table(
        ("Left out", "Within 2 s, if known", "If not", "Tick AUC: score", "Reconstruction error"),
        rows,
    )


def brief_runs() -> dict[str, Callable[[], Metrics]]:
    variants = {name: ablations.job(MODEL, name, model=name) for name in _VARIANTS[1:]}
    variants = {MODEL: ablations.job(MODEL, ablations.WHOLE), **variants}
    blind = {
        a: ablations.job(MODEL, f"no {a}", make_split=partial(splits.drives, a)) for a in ATTACKS
    }
    return variants | blind


def main() -> bool:
    runs = on_every_core({RUN: on_real_drives, "shipped": partial(trained, MODEL), **brief_runs()})
    metrics, shipped = runs[RUN], json.loads((runs["shipped"] / "metrics.json").read_text())
    model, events = metrics["model"], metrics["model"]["events"]

    rows = [_row("0.25 to 1 deviation", model)]
    rows += [
        _row(title, quality(_attacked(WORK / RUN, plan)))
        for title, plan in _OTHER_INJECTIONS.items()
    ]
    rows += [_row(f"Brief run, {name}", runs[name]) for name in _VARIANTS]
    print_table(("", *_HEADER), [*rows, _row("Pretrained, on simulated drives", shipped["model"])])
    parts = {**events["by_class"], **{f"from {r['from_sigma']:g}": r for r in events["by_size"]}}
    rows = [
        (name, r["count"], f"{r['caught_within_2_s']:.3f}", f"{r['median_seconds_to_alarm']:.1f}")
        for name, r in parts.items()
    ]
    print_table(("", "Events", "Within 2 s", "Median seconds"), rows)
    columns = ("f1", "auc", "mcc", "macro_f1", "false_positive_rate", "fpr_at_95_recall")
    by_tick = {
        "model": model,
        "teacher": metrics["teacher"],
        "lightgbm": metrics["baselines"]["lightgbm"],
    }
    print_table(
        ("By tick", *columns), [(n, *(f"{r[c]:.4f}" for c in columns)) for n, r in by_tick.items()]
    )
    print("Flatlines:", model["per_class"]["flatline"], "\n")
    _left_out()

    pooled, worst, clean_alarms = _clean_drives()
    results = [
        meets("events caught within 2 s", events["caught_within_2_s"], least=0.95),
        meets(
            "false alarms an hour, attacked drives",
            model["alarms"]["false_alarms_per_hour"],
            most=10,
        ),
        meets("and clean ones", clean_alarms, most=10),
        meets("event AUC", events["auc"], least=0.995),
        meets("attack-type macro F1", events["type_macro_f1"], least=0.95),
        meets("clean ticks flagged", pooled, most=0.01),
        meets("on the worst drive", worst, most=0.03),
        meets(
            "macro F1 lost to compression",
            metrics["teacher"]["macro_f1"] - model["macro_f1"],
            most=0.01,
        ),
        meets(
            "KB of model.egm",
            max(m["export"]["bytes"] for m in (metrics, shipped)) / 1000,
            most=200,
        ),
    ]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
