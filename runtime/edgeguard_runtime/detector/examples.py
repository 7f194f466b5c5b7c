"""Ticks of a typical size, made from the small ones in a model's self-test."""

from typing import List

import numpy as np

from edgeguard_runtime.detector.model import Model
from edgeguard_runtime.errors import ModelFileError
from edgeguard_runtime.sources.recording import Tick


def typical_ticks(model: Model, nodes: int = 0) -> List[Tick]:
    """Each self-test tick, repeated side by side up to `nodes`, or to the size seen in training."""
    ticks = model.self_test.ticks
    if not ticks:
        raise ModelFileError(f"{model.name} was exported without example ticks.")
    stride = 1 + max(int(tick["nodes"].max()) for tick in ticks)
    typical_nodes = model.notes.get("typical_nodes", len(ticks[-1]["nodes"]))
    nodes = nodes or typical_nodes
    edges = model.notes.get("typical_edges", 0) * nodes // typical_nodes
    return [_tiled(tick, nodes, edges, stride) for tick in ticks]


def _tiled(tick: Tick, count: int, edge_count: int, stride: int) -> Tick:
    copies = -(-count // len(tick["nodes"]))
    shifts = np.arange(copies) * stride
    nodes = (shifts[:, None] + tick["nodes"]).ravel()[:count]
    edges = (shifts[:, None, None] + tick["edges"]).reshape(-1, 2)
    kept = np.flatnonzero(np.isin(edges, nodes).all(axis=1))
    if 0 < len(kept) < edge_count:
        # A cut-out has lost the edges that left it. Repeating others restores a real tick's cost.
        kept = kept[np.arange(edge_count) * len(kept) // edge_count]
    return {
        "features": np.tile(tick["features"], (copies, 1))[:count],
        "nodes": nodes,
        "edges": edges[kept],
        "edge_features": np.tile(tick["edge_features"], (copies, 1))[kept],
    }
