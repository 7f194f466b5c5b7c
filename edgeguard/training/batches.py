"""Batches: windows of ticks from several places at once, with recurrent state carried along."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from edgeguard.training.dataset import Dataset
from edgeguard.training.split import WINDOW_TICKS
from edgeguard_export.layers import Graph

Outputs = dict[str, Tensor]

BATCH_ROWS = 1600
_WALKS = 16  # batches before the same places come round again
_PREDICT_ROWS = 3200


@dataclass(frozen=True)
class Batch:
    features: Tensor
    edge_features: Tensor
    graph: Graph
    rows: np.ndarray  # of the data set
    labels: Tensor  # classes that the model lacks are numbered on from its last
    locations: Tensor | None  # NaN where unknown

    def through(self, network: nn.Module) -> Outputs:
        return network(self.features, self.edge_features, self.graph)


class Walk:
    """Lanes that each step through a recording, and the recurrent state that they have reached."""

    def __init__(self, data: Dataset, lanes: int, device: torch.device) -> None:
        self._data, self._device = data, device
        self._lives = int(data.lives.max()) + 1
        self._state: dict[nn.Module, Tensor] = {}  # [lanes * lives, width]
        self._last: tuple[Tensor, Graph] | None = None
        self.ticks, self.ends = np.zeros((2, lanes), np.int64)

    def start(self, lanes: np.ndarray, ticks: np.ndarray) -> None:
        """Sets lanes down, with no memory, to walk to the end of these ticks' recordings."""
        self._collect_state()
        offsets = self._data.tick_offsets
        self.ticks[lanes], self.ends[lanes] = (
            ticks,
            offsets[np.searchsorted(offsets, ticks, "right")],
        )
        for state in self._state.values():
            state.view(len(self.ticks), -1)[lanes] = 0

    def step(self, window: int) -> Batch:
        self._collect_state()
        data = self._data
        counts = np.minimum(window, self.ends - self.ticks)
        ticks, lanes = _ranges(self.ticks, counts), np.repeat(np.arange(len(counts)), counts)
        node_counts = data.node_offsets[ticks + 1] - data.node_offsets[ticks]
        edge_counts = data.edge_offsets[ticks + 1] - data.edge_offsets[ticks]
        rows = _ranges(data.node_offsets[ticks], node_counts)
        edges = _ranges(data.edge_offsets[ticks], edge_counts)
        first_rows = np.repeat(node_counts.cumsum() - node_counts, edge_counts)
        steps = np.repeat(ticks - self.ticks[lanes], node_counts)
        keys = np.repeat(lanes, node_counts) * self._lives + data.lives[rows]
        keys, lives = map(self._tensor, np.unique(keys, return_inverse=True))
        self.ticks += counts

        graph = Graph(
            self._tensor(first_rows + data.sources[edges]),
            self._tensor(first_rows + data.destinations[edges]),
            self._tensor(steps),
            lives,
            {layer: state[keys] for layer, state in self._state.items()},
        )
        self._last = keys, graph
        locations = data.truth.locations
        return Batch(
            self._tensor(data.features[rows]),
            self._tensor(data.edge_features.take(edges, axis=0)),
            graph,
            rows,
            self._tensor(data.truth.labels[rows]),
            None if locations is None else self._tensor(locations[rows]),
        )

    def _collect_state(self) -> None:
        """Takes what the network left in the last batch's graph."""
        if self._last is not None:
            keys, graph = self._last
            for layer, state in graph.state.items():
                if layer not in self._state:
                    self._state[layer] = state.new_zeros(
                        len(self.ticks) * self._lives, state.shape[1]
                    )
                self._state[layer][keys] = state
        self._last = None

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._device)


def random_batches(
    data: Dataset, rng: np.random.Generator, device: torch.device
) -> Iterator[Batch]:
    """Endless. Lanes start at random ticks, so the network sees both cold starts and long runs."""
    lanes = max(1, round(BATCH_ROWS / (WINDOW_TICKS * data.typical_nodes)))
    walks = [Walk(data, lanes, device) for _ in range(_WALKS)]
    # A start may fall before its recording's, which makes first ticks as frequent as later ones.
    lengths = np.diff(data.tick_offsets)
    while True:
        for walk in walks:
            done = np.flatnonzero(walk.ends - walk.ticks < WINDOW_TICKS)
            chosen = rng.choice(len(lengths), len(done), p=lengths / lengths.sum())
            ticks = rng.integers(
                -lengths[chosen] // 8, np.maximum(lengths[chosen] - WINDOW_TICKS, 1)
            )
            walk.start(done, data.tick_offsets[chosen] + np.maximum(ticks, 0))
            yield walk.step(WINDOW_TICKS)


def ordered_batches(data: Dataset, device: torch.device) -> Iterator[Batch]:
    """Every row once, with the state that the device would have."""
    lanes = max(1, _PREDICT_ROWS // (2 * WINDOW_TICKS * data.typical_nodes))
    starts = data.tick_offsets[:-1]
    for group in np.array_split(starts, -(-len(starts) // lanes)):
        walk = Walk(data, len(group), device)
        walk.start(np.arange(len(group)), group)
        while (walk.ticks < walk.ends).any():
            yield walk.step(2 * WINDOW_TICKS)


@torch.no_grad()
def predict(network: nn.Module, data: Dataset) -> dict[str, np.ndarray]:
    """The network's outputs for every row."""
    network.eval()
    outputs: dict[str, np.ndarray] = {}
    for batch in ordered_batches(data, device_of(network)):
        for name, values in batch.through(network).items():
            if name not in outputs:
                outputs[name] = np.empty((data.rows, values.shape[1]), np.float32)
            outputs[name][batch.rows] = values.cpu().numpy()
    return outputs


def sample_batch(data: Dataset, device: torch.device, rows: int = 20_000) -> Batch:
    """One large batch from all over the data, for statistics."""
    lanes = max(1, rows // (WINDOW_TICKS * data.typical_nodes))
    walk = Walk(data, lanes, device)
    walk.start(
        np.arange(lanes), np.linspace(0, data.tick_offsets[-1], lanes, False, dtype=np.int64)
    )
    return walk.step(WINDOW_TICKS)


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`arange(start, start + count)` for each pair, joined."""
    return np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
