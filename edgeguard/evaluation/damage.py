"""Recordings as a worse installation would give them."""

import numpy as np

from edgeguard_runtime.sources.recording import Recording

_OUTAGE_TICKS = 32
_IQR_IN_SIGMAS = 1.349


def with_missing(recording: Recording, share: float, rng: np.random.Generator) -> Recording:
    """Each value is lost on its own."""

    def holed(values: np.ndarray) -> np.ndarray:
        return np.where(rng.random(values.shape, np.float32) < share, np.float32("nan"), values)

    return recording._replace(
        features=holed(recording.features), edge_features=holed(recording.edge_features)
    )


def with_noise(recording: Recording, size: float, rng: np.random.Generator) -> Recording:
    """Gaussian, of `size` times each input's spread, and never past the input's own range. The
    spread comes from quartiles, since a flood would set a counter's standard deviation."""

    def noisy(values: np.ndarray) -> np.ndarray:
        values = values.copy()
        for column in values.T:
            if len(known := column[np.isfinite(column)]):
                low, first, third, high = np.quantile(known, [0, 0.25, 0.75, 1])
                spread = size * (third - first) / _IQR_IN_SIGMAS
                column[:] = (column + rng.normal(0, spread, len(column))).clip(low, high)
        return values

    return recording._replace(
        features=noisy(recording.features), edge_features=noisy(recording.edge_features)
    )


def with_outages(recording: Recording, share: float, rng: np.random.Generator) -> Recording:
    """Each node is away for `share` of the time, 32 ticks at a stretch, with all of its edges."""
    ids, nodes = np.unique(recording.nodes, return_inverse=True)
    stretches = (
        recording.row_ticks + rng.integers(_OUTAGE_TICKS, size=len(ids))[nodes]
    ) // _OUTAGE_TICKS
    known, rows = np.unique(stretches * len(ids) + nodes, return_inverse=True)
    kept = (rng.random(len(known)) >= share)[rows]
    return recording.only(kept) if kept.any() else recording
