"""Location on the real Grenoble trace, over five runs that together hold out every node once."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import edgeguard
from benchmarks.figures import DATA, WORK, meets, print_table
from edgeguard.datasets import wireless
from edgeguard.datasets.request import FOLDS, Request
from edgeguard.evaluation.runtime import run
from edgeguard.models.dstf_gkan.centroid import weighted_centroids
from edgeguard.readers import read_site
from edgeguard.simulators.attackers import false_claims
from edgeguard.training.dataset import describe, prepare
from edgeguard.training.split import split_by_time
from edgeguard_runtime.detector.model import load_model
from edgeguard_runtime.sources.recording import Recording
from edgeguard_runtime.sources.site import Episodes, Site
from edgeguard_runtime.sources.sweep import sweep_seconds

GRENOBLE = DATA / "wireless" / "grenoble"


def lying_one_at_a_time(site: Site, fold: int) -> list[Recording]:
    """The readings as they were measured, with one held-out node's claim made false."""
    rng, recordings = np.random.default_rng(fold), []
    for node in np.flatnonzero(wireless.roles(site, fold) == wireless.TEST):
        cast, positions = np.array([node]), site.positions.copy()
        positions[cast] = false_claims(site.positions, cast, rng)
        always = Episodes(cast, np.array([0.0]), np.array([np.inf]), ["liar"], site.positions[cast])
        whole = wireless.to_recording(
            site._replace(positions=positions, episodes=always), sweep_seconds(site)
        )
        recordings.append(split_by_time(whole)[wireless.TEST])
    return recordings


def squared_errors(folder: Path, recordings: list[Recording]) -> dict[str, np.ndarray]:
    data = prepare(recordings, describe("", recordings))
    estimates: dict[str, Any] = {
        "model": run(load_model(folder), recordings).prediction().locations
    }
    assert data.truth.locations is not None
    errors = {
        name: np.square(estimate - data.truth.locations)[data.truth.labels > 0].sum(1)
        for name, estimate in {**estimates, **weighted_centroids(data)}.items()
    }
    known = np.isfinite(list(errors.values())).all(0)
    return {name: values[known] for name, values in errors.items()}


def main(path: Path = GRENOBLE) -> bool:
    site = read_site(path)
    cases: dict[str, list[dict[str, np.ndarray]]] = {"As measured": [], "Injected attacks": []}
    detection = []
    for fold in range(FOLDS):
        folder = WORK / f"{site.name}-{fold}"
        metrics = edgeguard.train("dstf-gkan", path, out=folder, fold=fold)
        scored = [
            metrics["model"],
            *(metrics["baselines"][b] for b in ("lightgbm", "single_feature")),
        ]
        detection.append([each["f1"] for each in scored])
        cases["As measured"].append(squared_errors(folder, lying_one_at_a_time(site, fold)))
        cases["Injected attacks"].append(
            squared_errors(folder, wireless.split([path], [], Request(fold=fold)).test)
        )

    rows, gains = [], {}
    for case, folds in cases.items():
        rmse = {name: np.sqrt(np.concatenate([f[name] for f in folds]).mean()) for name in folds[0]}
        ours, centroid = rmse.pop("model"), min(rmse.values())
        gains[case] = 100 * (1 - ours / centroid)
        rows.append((case, f"{ours:.2f} m", f"{centroid:.2f} m", f"{gains[case]:.0f}%"))
    print_table(("Readings", "DSTF-GKAN", "Best weighted centroid", "Lower by"), rows)
    means = [f"{f1:.3f}" for f1 in np.mean(detection, axis=0)]
    print_table(("", "DSTF-GKAN", "LightGBM", "Best single feature"), [("Mean F1", *means)])
    results = [meets(f"% below the centroid, {case.lower()}", gains[case], 20) for case in gains]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
