"""VAE-Transformer on SKAB's real faults: four rotations of held-out files, cropped at random."""

import gzip
import sys
from functools import partial
from pathlib import Path

import numpy as np

import edgeguard
from benchmarks.figures import DATA, WORK, meets, print_table
from benchmarks.runs import full, on_every_core

SKAB = DATA / "sensors" / "skab"
ROTATIONS = 4
_LATEST_START = 0.8  # of the rows before a file's fault


def cropped() -> list[Path]:
    """Most faults begin near row 570, so the row number would otherwise give them away."""
    rng, files = np.random.default_rng(0), []
    for file in sorted(SKAB.glob("[ov]*/*.csv.gz")):
        header, *rows = gzip.decompress(file.read_bytes()).decode().splitlines(keepends=True)
        onset = next(at for at, row in enumerate(rows) if float(row.split(";")[-2]))
        files.append(WORK / "skab" / f"{file.parent.name}-{file.stem}")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        files[-1].write_text("".join([header, *rows[rng.integers(int(_LATEST_START * onset)) :]]))
    return files


def _flagged(run: Path) -> float:
    """The share of the fault-free file's rows with a fault or an attack."""
    verdicts = edgeguard.detect(run, SKAB / "anomaly-free", every=True)
    return float(np.mean([each["edgeguard"]["label"] != "normal" for each in verdicts]))


def main() -> bool:
    files = cropped()
    tests = [files[rotation::ROTATIONS] for rotation in range(ROTATIONS)]
    runs = on_every_core(
        {
            f"skab-{n}": partial(
                full,
                f"skab-{n}",
                "vae-transformer",
                data=[f for f in files if f not in test],
                test=test,
            )
            for n, test in enumerate(tests)
        }
    )
    figures = {
        name: [
            *(each["macro_f1"] for each in (m["model"], m["teacher"], m["baselines"]["lightgbm"])),
            _flagged(WORK / name),
        ]
        for name, m in runs.items()
    }
    flagged = max(row[-1] for row in figures.values())
    model, teacher, _, _ = figures["mean"] = np.mean([*figures.values()], 0).tolist()
    rows = [(name, *(f"{x:.3f}" for x in row)) for name, row in figures.items()]
    print_table(("Rotation", "Macro F1", "Teacher", "LightGBM", "Fault-free file flagged"), rows)
    results = [
        meets("macro F1", model, least=0.9),
        meets("share of the fault-free file flagged, at worst", flagged, most=0.05),
        meets("macro F1 lost to compression", teacher - model, most=0.01),
        meets("KB of model.egm", max(m["export"]["bytes"] for m in runs.values()) / 1000, most=200),
    ]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
