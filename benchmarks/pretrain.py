"""Remakes the pretrained dstf-gkan in the package, from simulated sites alone."""

import shutil
from pathlib import Path
from typing import Any

import edgeguard
from benchmarks.figures import WORK
from edgeguard_runtime.modelfile.locate import PRETRAINED


def simulated(name: str, **conditions: Any) -> Path:
    if not (WORK / name).exists():
        partial = WORK / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        edgeguard.simulate("wireless", partial, **conditions)
        partial.rename(WORK / name)
    return WORK / name


def unseen_sites() -> Path:
    """The hardest conditions of the paper. Nothing is trained or tuned on these."""
    return simulated("unseen", seed=2001, sites=12, mutation=0.5, topology_change=0.3)


def trained(size: str = "edge") -> Path:
    """A run with the default settings."""
    sites = simulated("training", seed=1, sites=40, ticks=200)
    edgeguard.train("dstf-gkan", sites, test=unseen_sites(), out=WORK / size, size=size)
    return WORK / size


if __name__ == "__main__":
    run = trained()
    for suffix in (".egm", ".onnx"):
        shutil.copy(run / f"model{suffix}", PRETRAINED / f"dstf-gkan{suffix}")
