"""Many ticks as flat arrays."""

from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

Tick = Dict[str, Any]  # the keyword arguments of `Detector.predict`

NORMAL, FLATLINE = "normal", "flatline"
_LONGEST_WAIT_S = 60  # between irregular ticks; in a longer gap nothing was watching

# An injection covers this reading; made it jump; has been made to this node before.
COVERED, JUMPED, DISTURBED = 1, 2, 4


class Truth(NamedTuple):
    """What is known about each row."""

    classes: List[str]  # NORMAL first
    labels: np.ndarray  # [rows] indexes `classes`
    locations: Optional[np.ndarray] = None  # [rows, 2] metres; NaN where unknown
    sizes: Optional[np.ndarray] = None  # [rows] of injected changes, in standard deviations
    faults: Tuple[str, ...] = ()  # the classes that are physical faults, and so not attacks
    marks: Optional[np.ndarray] = None  # [rows, watched sensors] sums of the three above

    @property
    def attack_classes(self) -> np.ndarray:
        """Masks `classes`."""
        return np.array([name not in (NORMAL, *self.faults) for name in self.classes])

    @property
    def attacked(self) -> np.ndarray:
        """Masks the rows, as `faulty` does."""
        return self.attack_classes[self.labels]

    @property
    def faulty(self) -> np.ndarray:
        return (self.labels > 0) & ~self.attacked

    def take(self, rows: Any) -> "Truth":
        by_row = self.locations, self.sizes, self.marks
        locations, sizes, marks = (None if x is None else x[rows] for x in by_row)
        return Truth(self.classes, self.labels[rows], locations, sizes, self.faults, marks)


def tells_of_faults(marks: Any) -> Any:
    """Masks rows. Once an injection is over, it still hides slow faults in a node's baselines."""
    return (marks[:, 0] < DISTURBED) | ((marks & COVERED) > 0).any(1)


class Recording(NamedTuple):
    """Tick `t` has rows `node_offsets[t]` up to `node_offsets[t + 1]`, and likewise edges."""

    feature_names: List[str]
    edge_feature_names: List[str]
    times: np.ndarray  # float64 [ticks] seconds; NaN if unknown
    node_offsets: np.ndarray  # int64 [ticks + 1]
    edge_offsets: np.ndarray  # int64 [ticks + 1]
    features: np.ndarray  # float32 [rows, features]
    nodes: np.ndarray  # int64 [rows]
    edges: np.ndarray  # int64 [edges, 2] node ids
    edge_features: np.ndarray  # float32 [edges, edge features]
    period: float = 0.0  # seconds between ticks; 0 if there is no fixed rate
    truth: Optional[Truth] = None
    origin: str = ""  # shared by copies of one stretch of time, with other attacks injected

    @property
    def tick_count(self) -> int:
        return len(self.times)

    @property
    def seconds(self) -> float:
        """How long it watched; 0 if that is not known."""
        if self.period:
            span = np.ptp(self.times) if self.tick_count else 0  # NaN without times
            return float(np.fmin(self.tick_count * self.period, span + self.period))
        return float(np.nansum(np.minimum(np.diff(self.times), _LONGEST_WAIT_S)))

    @property
    def row_ticks(self) -> np.ndarray:
        """The tick of each row."""
        return np.repeat(np.arange(self.tick_count), np.diff(self.node_offsets))

    def tick(self, index: int) -> Tick:
        rows = slice(*self.node_offsets[index : index + 2])
        edges = slice(*self.edge_offsets[index : index + 2])
        return {
            "features": self.features[rows],
            "nodes": self.nodes[rows],
            "edges": self.edges[edges],
            "edge_features": self.edge_features[edges],
            "time": float(self.times[index]),
        }

    def ticks(self) -> Iterator[Tick]:
        return map(self.tick, range(self.tick_count))

    def apart(self) -> "Recording":
        """With each row as a new node, so that none has a past. There must be no edges."""
        return self._replace(nodes=np.arange(len(self.nodes), dtype=np.int64))

    def only(self, kept: np.ndarray) -> "Recording":
        """The masked rows and the edges among them, in the ticks that still have a row."""
        edge_ticks = np.repeat(np.arange(self.tick_count), np.diff(self.edge_offsets))
        ids, nodes = np.unique(self.nodes, return_inverse=True)
        ends = edge_ticks[:, None] * len(ids) + np.searchsorted(ids, self.edges)
        edges = np.isin(ends, (self.row_ticks * len(ids) + nodes)[kept]).all(1)
        ticks, counts = np.unique(self.row_ticks[kept], return_counts=True)
        return self._replace(
            times=self.times[ticks],
            node_offsets=np.append(0, counts.cumsum()),
            edge_offsets=np.append(0, np.searchsorted(edge_ticks[edges], ticks, "right")),
            features=self.features[kept],
            nodes=self.nodes[kept],
            edges=self.edges[edges],
            edge_features=self.edge_features[edges],
            truth=None if self.truth is None else self.truth.take(kept),
        )

    def span(self, start: int, stop: int) -> "Recording":
        """Ticks `start` up to `stop`, sharing this recording's memory."""
        node_offsets = self.node_offsets[start : stop + 1]
        edge_offsets = self.edge_offsets[start : stop + 1]
        rows = slice(node_offsets[0], node_offsets[-1])
        edges = slice(edge_offsets[0], edge_offsets[-1])
        return self._replace(
            times=self.times[start:stop],
            node_offsets=node_offsets - rows.start,
            edge_offsets=edge_offsets - edges.start,
            features=self.features[rows],
            nodes=self.nodes[rows],
            edges=self.edges[edges],
            edge_features=self.edge_features[edges],
            truth=None if self.truth is None else self.truth.take(rows),
        )


def record(
    ticks: Iterable[Tick],
    feature_names: Sequence[str],
    edge_feature_names: Sequence[str] = (),
    period: float = 0.0,
) -> Recording:
    """Lays ticks end to end. Their nodes must be integers; what a tick leaves out is defaulted."""
    ticks = list(ticks)
    features = [np.reshape(tick["features"], (-1, len(feature_names))) for tick in ticks]
    nodes = [tick.get("nodes", np.arange(len(rows))) for tick, rows in zip(ticks, features)]
    edges = [np.reshape(tick.get("edges", ()), (-1, 2)) for tick in ticks]
    edge_features = [
        np.reshape(tick.get("edge_features", ()), (len(pairs), len(edge_feature_names)))
        for tick, pairs in zip(ticks, edges)
    ]
    return Recording(
        list(feature_names),
        list(edge_feature_names),
        np.array([tick.get("time", np.nan) for tick in ticks], np.float64),
        np.cumsum([0] + [len(rows) for rows in features], dtype=np.int64),
        np.cumsum([0] + [len(pairs) for pairs in edges], dtype=np.int64),
        np.concatenate(features).astype(np.float32, copy=False),
        np.concatenate(nodes).astype(np.int64, copy=False),
        np.concatenate(edges).astype(np.int64, copy=False),
        np.concatenate(edge_features).astype(np.float32, copy=False),
        period,
    )


def joined_truth(
    recordings: List[Recording], classes: Sequence[str], faults: Sequence[str] = ()
) -> Truth:
    """Labels as numbers into a model's `classes` and then its `faults`, both of which start with
    NORMAL. Any class that it lacks is added."""
    truths = [recording.truth for recording in recordings if recording.truth]
    assert len(truths) == len(recordings)
    names, labels = [*classes, *faults[1:]], []
    for truth in truths:
        names += [name for name in truth.classes if name not in names]
        labels.append(np.array([names.index(name) for name in truth.classes])[truth.labels])
    faulty = {*faults[1:], *(name for truth in truths for name in truth.faults)} - set(classes[1:])
    sizes = [np.full(len(t.labels), np.nan) if t.sizes is None else t.sizes for t in truths]
    return Truth(
        names,
        np.concatenate(labels),
        _joined([truth.locations for truth in truths]),
        np.concatenate(sizes) if any(truth.sizes is not None for truth in truths) else None,
        tuple(sorted(faulty)),
        _joined([truth.marks for truth in truths]),
    )


def _joined(parts: List[Optional[np.ndarray]]) -> Optional[np.ndarray]:
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None
