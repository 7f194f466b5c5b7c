"""Detection on simulated sites that the model has never seen, and the sizes of what ships."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import edgeguard
from benchmarks.figures import WORK, meets, print_table
from benchmarks.pretrain import simulated, trained, unseen_sites
from edgeguard.readers import read_site, write_site
from edgeguard_runtime.detector.binding import library_path
from edgeguard_runtime.sources.site_folder import site_folders

_COLUMNS = ("f1", "recall", "false_positive_rate", "auc", "location_rmse_m")


def without_pdr_or_delay(folder: Path) -> Path:
    site, bare = read_site(folder), WORK / "rssi-alone" / folder.name
    missing = np.full_like(site.reports.rssi, np.nan)
    write_site(site._replace(reports=site.reports._replace(pdr=missing, delay=missing)), bare)
    return bare


def main() -> bool:
    run = trained("dstf-gkan")
    metrics = json.loads((run / "metrics.json").read_text())
    model, baselines = metrics["model"], metrics["baselines"]
    detectors = {"model": model, "teacher": metrics["teacher"], **baselines}
    rows = [
        (name, *(f"{row[c]:.4f}" if c in row else "" for c in _COLUMNS))
        for name, row in detectors.items()
    ]
    print_table(("", *_COLUMNS), rows)
    modes = [
        (mode, f"{row['flagged']:.3f}", f"{row['recall']:.3f}")
        for mode, row in model["per_class"].items()
    ]
    print_table(("Mode", "Flagged", "Named rightly"), modes[1:])
    print("Best single feature:", baselines["single_feature"]["feature"])
    print("With attackers:", model["alarms"])

    clean = simulated("attack-free", seed=2002, sites=30, attackers=0, topology_change=0.3)
    quiet = edgeguard.evaluate(run, clean)
    print(f"Attack-free: {quiet['alarms']}, false positives {quiet['false_positive_rate']:.5f}")

    # Many radios report signal strength alone.
    bare = [without_pdr_or_delay(site) for site in site_folders(unseen_sites())]
    plain = edgeguard.evaluate(run, bare)
    print(f"RSSI alone: F1 {plain['f1']:.3f}, recall {plain['recall']:.3f}, {plain['alarms']}")

    contents = edgeguard.inspect(run)
    stripped = WORK / "libedgeguard.so"
    subprocess.run(["strip", "-o", stripped, library_path()], check=True)
    results = [
        meets("F1", model["f1"], least=0.945),
        meets("F1 above LightGBM's", model["f1"] - baselines["lightgbm"]["f1"], least=0),
        meets("F1 lost to compression", metrics["teacher"]["f1"] - model["f1"], most=0.01),
        meets("F1 of the best single feature", baselines["single_feature"]["f1"], most=0.8),
        meets("false alarms a day, attack-free", quiet["alarms"]["false_alarms_per_day"], most=1),
        meets("and with attackers", model["alarms"]["false_alarms_per_day"], most=1),
        meets("KB of model.egm", contents["bytes"] / 1000, most=100),
        meets(
            "KB without its self-test",
            (contents["bytes"] - contents["self_test_bytes"]) / 1000,
            most=50,
        ),
        meets("KB of the library, stripped", stripped.stat().st_size / 1000, most=400),
    ]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
