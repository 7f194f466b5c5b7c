"""Batches: windows of ticks from several places at once, with recurrent state carried along."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from edgeguard.training.dataset import Dataset, ranges
from edgeguard.training.split import WINDOW_TICKS
from edgeguard_export.layers import Graph

Outputs = dict[str, Tensor]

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

    def only(self, kept: Tensor) -> "Batch":
        """The masked rows, and the edges among them. There must be no recurrent state."""
        graph, rows = self.graph, kept.nonzero()[:, 0]
        edges, number = (
            (kept[graph.sources] & kept[graph.destinations]).nonzero()[:, 0],
            kept.cumsum(0) - 1,
        )
        ends = number[graph.sources[edges]], number[graph.destinations[edges]]
        return Batch(
            self.features[rows],
            self.edge_features[edges],
            Graph(*ends, graph.steps[rows], number[rows], graph.windows[rows]),
            self.rows[rows.cpu().numpy()],
            self.labels[rows],
            None if self.locations is None else self.locations[rows],
        )


def gather(data: Dataset, ticks: np.ndarray, device: torch.device) -> Batch:
    """Ticks from anywhere, with their windows but no recurrent state."""

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    rows, edges, node_counts, edge_counts = data.parts_of(ticks)
    first_rows = np.repeat(node_counts.cumsum() - node_counts, edge_counts)
    truth = data.truth.take(rows)
    graph = Graph(
        tensor(first_rows + data.sources[edges]),
        tensor(first_rows + data.destinations[edges]),
        tensor(np.zeros_like(rows)),
        tensor(np.arange(len(rows))),
        tensor(data.history[data.windows[rows]]),
    )
    return Batch(
        tensor(data.features[rows]),
        tensor(data.edge_features.take(edges, axis=0)),
        graph,
        rows,
        tensor(truth.labels),
        None if truth.locations is None else tensor(truth.locations),
    )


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
        counts = np.minimum(window, self.ends - self.ticks)
        ticks, lanes = ranges(self.ticks, counts), np.repeat(np.arange(len(counts)), counts)
        batch = gather(self._data, ticks, self._device)
        nodes = self._data.node_offsets[ticks + 1] - self._data.node_offsets[ticks]
        keys = np.repeat(lanes, nodes) * self._lives + self._data.lives[batch.rows]
        graph, steps = batch.graph, np.repeat(ticks - self.ticks[lanes], nodes)
        numbers = (*np.unique(keys, return_inverse=True), steps)
        known, graph.lives, graph.steps = (torch.from_numpy(x).to(self._device) for x in numbers)
        graph.state = {layer: state[known] for layer, state in self._state.items()}
        self.ticks += counts
        self._last = known, graph
        return batch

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


def random_batches(
    data: Dataset, rows: int, rng: np.random.Generator, device: torch.device
) -> Iterator[Batch]:
    """Endless. Lanes start at random ticks, so the network sees both cold starts and long runs."""
    lanes = max(1, round(rows / (WINDOW_TICKS * data.typical_nodes)))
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
    rows = _PREDICT_ROWS // max(1, data.windows.shape[1])
    lanes = max(1, rows // (2 * WINDOW_TICKS * data.typical_nodes))
    starts = data.tick_offsets[:-1]
    for group in np.array_split(starts, -(-len(starts) // lanes)):
        walk = Walk(data, len(group), device)
        walk.start(np.arange(len(group)), group)
        while (walk.ticks < walk.ends).any():
            walking = np.count_nonzero(walk.ticks < walk.ends)
            yield walk.step(2 * WINDOW_TICKS * (lanes // int(walking)))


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
