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
    rows: np.ndarray  # of the data set. Features and graph may go on, with those of absent nodes
    labels: Tensor  # classes that the model lacks are numbered on from its last
    locations: Tensor | None  # NaN where unknown
    marks: Tensor | None = None  # as in `Truth`
    remade: bool = False  # its data set is not the run's own, so the teacher has not judged it

    def through(self, network: nn.Module) -> Outputs:
        outputs = network(self.features, self.edge_features, self.graph)
        return {name: values[: len(self.rows)] for name, values in outputs.items()}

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
    truth, (repeats, repeat_counts) = data.truth.take(rows), data.repeats_in(ticks)
    numbers = np.tile(np.arange(len(ticks)), 2).repeat(np.append(node_counts, repeat_counts))
    graph = Graph(
        tensor(first_rows + data.sources[edges]),
        tensor(first_rows + data.destinations[edges]),
        tensor(np.zeros_like(numbers)),
        tensor(np.arange(len(numbers))),
        tensor(data.history[data.windows[rows]]),
        ticks=tensor(numbers),
    )
    return Batch(
        tensor(np.concatenate([data.features[rows], data.history[repeats[:, 0]]])),
        tensor(data.edge_features.take(edges, axis=0)),
        graph,
        rows,
        tensor(truth.labels),
        None if truth.locations is None else tensor(truth.locations),
        None if truth.marks is None else tensor(truth.marks),
    )


class Walk:
    """Lanes that each step through a recording, and the recurrent state that they have reached."""

    def __init__(self, data: Dataset, lanes: int, device: torch.device) -> None:
        self._data, self._device = data, device
        self._lives = int(data.lives.max()) + 1
        self._keys = np.zeros(0, np.int64)  # sorted: lane * lives + life
        self._state: dict[nn.Module, Tensor] = {}  # [keys + 1, width], and the last row is zeros
        self._last: tuple[np.ndarray, Graph] | None = None
        self.ticks, self.ends = np.zeros((2, lanes), np.int64)

    def start(self, lanes: np.ndarray, ticks: np.ndarray) -> None:
        """Sets lanes down, with no memory, to walk to the end of these ticks' recordings."""
        self._collect_state()
        offsets = self._data.tick_offsets
        self.ticks[lanes], self.ends[lanes] = (
            ticks,
            offsets[np.searchsorted(offsets, ticks, "right")],
        )
        if len(lanes):
            kept = np.flatnonzero(~np.isin(self._keys // self._lives, lanes))
            self._keys = self._keys[kept]
            self._state = {layer: x[np.append(kept, -1)] for layer, x in self._state.items()}

    def step(self, window: int) -> Batch:
        self._collect_state()
        counts = np.minimum(window, self.ends - self.ticks)
        ticks, lanes = ranges(self.ticks, counts), np.repeat(np.arange(len(counts)), counts)
        batch = gather(self._data, ticks, self._device)
        graph = batch.graph
        assert graph.ticks is not None
        at = graph.ticks.cpu().numpy()
        lives = np.append(self._data.lives[batch.rows], self._data.repeats_in(ticks)[0][:, 1])
        keys, lives = np.unique(lanes[at] * self._lives + lives, return_inverse=True)
        numbers = lives, (ticks - self.ticks[lanes])[at]
        graph.lives, graph.steps = (torch.from_numpy(x).to(self._device) for x in numbers)
        known = np.where(np.isin(keys, self._keys), np.searchsorted(self._keys, keys), -1)
        graph.state = {layer: state[known] for layer, state in self._state.items()}
        self.ticks += counts
        self._last = keys, graph
        return batch

    def _collect_state(self) -> None:
        """Takes what the network left in the last batch's graph."""
        if self._last is not None and self._last[1].state:
            keys, graph = self._last
            self._keys, rows = np.unique(np.append(keys, self._keys), return_index=True)
            for layer, state in graph.state.items():
                before = self._state.get(layer, torch.zeros_like(state[:1]))
                self._state[layer] = torch.cat([state, before])[np.append(rows, -1)]
        self._last = None


def random_batches(
    data: Dataset,
    rows: int,
    rng: np.random.Generator,
    device: torch.device,
    window: int = WINDOW_TICKS,
    walk_count: int = _WALKS,
    starts: np.ndarray | None = None,
) -> Iterator[Batch]:
    """Endless. Lanes start at random ticks, so the network sees both cold starts and long runs.
    `starts` lists the ticks to choose from, if not all."""
    lanes = max(1, round(rows / (window * data.typical_nodes)))
    walks = [Walk(data, lanes, device) for _ in range(walk_count)]
    # A start may fall before its recording's, which makes first ticks as frequent as later ones.
    lengths = np.diff(data.tick_offsets)
    while True:
        for walk in walks:
            done = np.flatnonzero(walk.ends - walk.ticks < window)
            chosen = rng.choice(len(lengths), len(done), p=lengths / lengths.sum())
            ticks = rng.integers(-lengths[chosen] // 8, np.maximum(lengths[chosen] - window, 1))
            ticks = data.tick_offsets[chosen] + np.maximum(ticks, 0)
            walk.start(done, ticks if starts is None else rng.choice(starts, len(done)))
            yield walk.step(window)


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


def sample_batch(
    data: Dataset, device: torch.device, rows: int = 20_000, window: int = WINDOW_TICKS
) -> Batch:
    """One large batch from all over the data, for statistics."""
    lanes = max(1, rows // (window * data.typical_nodes))
    walk = Walk(data, lanes, device)
    walk.start(
        np.arange(lanes), np.linspace(0, data.tick_offsets[-1], lanes, False, dtype=np.int64)
    )
    return walk.step(window)


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device
