"""A run's folder: resumed if it holds the same run, and never overwritten by another."""

import hashlib
import itertools
import logging
from pathlib import Path

import numpy as np

from edgeguard.training.checkpoint import write_whole
from edgeguard.training.dataset import Dataset

_PRODUCTS = ("model.egm", "model.onnx", "metrics.json", "report.html", "checkpoint")

_log = logging.getLogger("edgeguard")


def fingerprint(settings: object, *datasets: Dataset) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for data in datasets:
        for array in (data.features, data.edge_features, data.sources, *data.truth[1:]):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()


def claim(folder: Path, run: str) -> Path:
    """Returns where the checkpoints of the run with this fingerprint go."""
    mark = folder / "checkpoint" / "fingerprint"
    if mark.exists() and mark.read_text() == run:
        _log.info("Resuming from %s", mark.parent)
        return mark.parent
    if earlier := [folder / name for name in _PRODUCTS if (folder / name).exists()]:
        names = (folder / f"earlier-{number}" for number in itertools.count(1))
        aside = next(name for name in names if not name.exists())
        aside.mkdir()
        for path in earlier:
            path.rename(aside / path.name)
        _log.warning("%s held a run with other data or settings, now in %s", folder, aside)
    write_whole(mark, run.encode())
    return mark.parent
