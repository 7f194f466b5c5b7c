"""Recordings as the network is given them: through the same C stream as on the device."""

import statistics
from dataclasses import dataclass

import numpy as np

from edgeguard_export.plan.builder import Builder
from edgeguard_export.targets.egm import Contents, Interface, write_egm
from edgeguard_runtime.detector.model import Model
from edgeguard_runtime.detector.stream import stream_for
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.recording import NORMAL, Recording, Truth, joined_truth

_STATISTICS_ROWS = 200_000


@dataclass(frozen=True)
class Dataset:
    """Several recordings laid end to end."""

    features: np.ndarray  # [rows, features] raw units, gaps filled
    edge_features: np.ndarray
    sources: np.ndarray  # [edges] rows within the edge's own tick
    destinations: np.ndarray
    lives: np.ndarray  # [rows] within the row's own recording
    node_offsets: np.ndarray  # [ticks + 1]
    edge_offsets: np.ndarray
    tick_offsets: np.ndarray  # [recordings + 1]
    truth: Truth

    @property
    def rows(self) -> int:
        return len(self.features)

    @property
    def typical_nodes(self) -> int:
        return max(1, int(np.median(np.diff(self.node_offsets))))

    def edge_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Each edge's source and destination, as rows of the whole data set."""
        first = np.repeat(self.node_offsets[:-1], np.diff(self.edge_offsets))
        return first + self.sources, first + self.destinations


def describe(name: str, recordings: list[Recording]) -> Interface:
    """A model's names and statistics, from its training data alone."""
    truth = joined_truth(recordings, [NORMAL])
    seen = [truth.classes[label] for label in np.unique(truth.labels)]
    if len(seen) < 2 or NORMAL not in seen:
        raise InputError(
            f"The training part of the data, the first 70% of each site, is all {seen[0]}. "
            "Training needs both attacks and normal nodes there: add such a site, or trim the log."
        )
    first = recordings[0]
    return Interface(
        name,
        first.feature_names,
        first.edge_feature_names,
        [NORMAL, *sorted(set(seen) - {NORMAL})],
        input_quantiles(recordings, [0.5])[0],
        statistics.mode(recording.period for recording in recordings),
    )


def input_quantiles(recordings: list[Recording], shares: list[float]) -> np.ndarray:
    """`[shares, features + edge features]`; NaN for an input that never has a value."""
    quantiles = []
    for field in ("features", "edge_features"):
        arrays = [getattr(recording, field) for recording in recordings]
        step = 1 + sum(map(len, arrays)) // _STATISTICS_ROWS
        for column in np.concatenate([array[::step] for array in arrays]).T:
            values = column[np.isfinite(column)]
            quantiles.append(np.quantile(values, shares) if len(values) else [np.nan] * len(shares))
    return np.array(quantiles).T


def prepare(recordings: list[Recording], interface: Interface) -> Dataset:
    # Filling gaps needs a model's medians but not its network, so the plan is a placeholder.
    builder = Builder(len(interface.features), len(interface.edge_features))
    plan = builder.finish({"probabilities": builder.features[:1] * len(interface.classes)})
    model = Model(write_egm(Contents(plan, interface)))
    inputs = [stream_for(model, recording).prepare(recording) for recording in recordings]
    features, edge_features, sources, destinations, lives = map(
        np.concatenate, zip(*inputs, strict=True)
    )
    return Dataset(
        features,
        edge_features,
        sources,
        destinations,
        lives,
        _offsets([np.diff(recording.node_offsets) for recording in recordings]),
        _offsets([np.diff(recording.edge_offsets) for recording in recordings]),
        _offsets([np.array([recording.tick_count]) for recording in recordings]),
        joined_truth(recordings, interface.classes),
    )


def _offsets(counts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([[0], *counts]).cumsum()
