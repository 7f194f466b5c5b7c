"""Recordings as the network is given them: through the same C stream as on the device."""

import statistics
from dataclasses import dataclass, replace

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
    windows: np.ndarray  # [rows, steps] rows of `history`, oldest first
    history: np.ndarray  # `features` as it was before any tick was left out
    # The rows that stand in for absent nodes: a row of `history`, and its life.
    repeats: np.ndarray  # [repeats, 2]
    repeat_offsets: np.ndarray  # [ticks + 1]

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

    def parts_of(self, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """These ticks' rows and edges, and how many of either each has."""
        nodes = self.node_offsets[ticks + 1] - self.node_offsets[ticks]
        edges = self.edge_offsets[ticks + 1] - self.edge_offsets[ticks]
        rows = ranges(self.node_offsets[ticks], nodes)
        return rows, ranges(self.edge_offsets[ticks], edges), nodes, edges

    def repeats_in(self, ticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These ticks' part of `repeats`, and how many each has."""
        counts = self.repeat_offsets[ticks + 1] - self.repeat_offsets[ticks]
        return self.repeats[ranges(self.repeat_offsets[ticks], counts)], counts

    def take(self, ticks: np.ndarray) -> "Dataset":
        """Only these ticks, which are in order. Windows still reach back to the others."""
        rows, edges, node_counts, edge_counts = self.parts_of(ticks)
        repeats, repeat_counts = self.repeats_in(ticks)
        return Dataset(
            self.features[rows],
            self.edge_features[edges],
            self.sources[edges],
            self.destinations[edges],
            self.lives[rows],
            _offsets([node_counts]),
            _offsets([edge_counts]),
            np.unique(np.searchsorted(ticks, self.tick_offsets)),
            self.truth.take(rows),
            self.windows[rows],
            self.history,
            repeats,
            _offsets([repeat_counts]),
        )


def describe(name: str, recordings: list[Recording]) -> Interface:
    """A model's names and statistics, from its training data alone."""
    truth = joined_truth(recordings, [NORMAL])
    seen = [truth.classes[label] for label in np.unique(truth.labels)]
    if len(seen) > 1:
        require_normal(seen)
    faults = sorted(set(seen) & set(truth.faults))
    if len(seen) - len(faults) < 2:
        raise InputError(
            f"The training part of the data, the first 70% of each recording, is all {seen[0]}. "
            "Training needs both attacks and normal data there: add a recording, or trim this one."
        )
    first = recordings[0]
    return Interface(
        name,
        first.feature_names,
        first.edge_feature_names,
        [NORMAL, *sorted(set(seen) - {NORMAL, *faults})],
        input_quantiles(recordings, [0.5])[0],
        statistics.mode(recording.period for recording in recordings),
        faults=(NORMAL, *faults) if faults else (),
    )


def require_normal(labels: list[str]) -> None:
    if NORMAL not in labels:
        raise InputError(
            f"None of the labels means that nothing is wrong: {', '.join(labels[:20])}. "
            "Name that class 'normal' or 'benign', or add a recording of it."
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
    model = Model(write_egm(Contents(plan, replace(interface, faults=()))))
    inputs = [stream_for(model, recording).prepare(recording) for recording in recordings]
    features, edge_features, sources, destinations, lives = map(
        np.concatenate, zip(*inputs, strict=True)
    )
    firsts = _offsets([np.array([len(each.lives)]) for each in inputs])
    windows = [
        at + _windows(each.lives, interface.window)
        for at, each in zip(firsts, inputs, strict=False)
    ]
    repeated = [_repeats(recording, interface) for recording in recordings]
    repeats = np.concatenate([at + rows for at, (rows, _) in zip(firsts, repeated, strict=False)])
    return Dataset(
        features,
        edge_features,
        sources,
        destinations,
        lives,
        _offsets([np.diff(recording.node_offsets) for recording in recordings]),
        _offsets([np.diff(recording.edge_offsets) for recording in recordings]),
        _offsets([np.array([recording.tick_count]) for recording in recordings]),
        joined_truth(recordings, interface.classes, interface.faults),
        np.concatenate(windows),
        features,
        np.stack([repeats, lives[repeats]], 1),
        _offsets([counts for _, counts in repeated]),
    )


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`arange(start, start + count)` for each pair, joined."""
    return np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)


def _windows(lives: np.ndarray, steps: int) -> np.ndarray:
    """For each row, the last `steps` rows of its life; before its first, the first again."""
    order = np.argsort(lives, kind="stable")
    births = np.searchsorted(lives[order], lives[order])
    windows = np.empty((len(lives), steps), np.int64)
    back = np.arange(len(lives))[:, None] - np.arange(steps)[::-1]
    windows[order] = order[np.maximum(back, births[:, None])]
    return windows


def _repeats(recording: Recording, interface: Interface) -> tuple[np.ndarray, np.ndarray]:
    """The rows that the stream repeats, tick by tick, and how many in each tick."""
    if not interface.repeats:
        return np.zeros(0, np.int64), np.zeros(recording.tick_count, np.int64)
    ticks, order = recording.row_ticks, np.argsort(recording.nodes, kind="stable")
    ends = np.minimum(ticks + interface.idle_ticks + 1, recording.tick_count)
    returns = recording.nodes[order[1:]] == recording.nodes[order[:-1]]
    ends[order[:-1][returns]] = np.minimum(ends[order[:-1]], ticks[order[1:]])[returns]
    counts = ends - ticks - 1
    rows, at = np.repeat(np.arange(len(ticks)), counts), ranges(ticks + 1, counts)
    longest = (interface.gap_ticks or interface.idle_ticks) * (recording.period or np.inf)
    kept = ~(recording.times[at] - recording.times[ticks[rows]] > longest)
    rows, at = rows[kept], at[kept]
    return rows[np.argsort(at, kind="stable")], np.bincount(at, minlength=recording.tick_count)


def _offsets(counts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([[0], *counts]).cumsum()
