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
    return [_tiled(tick, nodes or model.notes["typical_nodes"], stride) for tick in ticks]


def _tiled(tick: Tick, count: int, stride: int) -> Tick:
    copies = -(-count // len(tick["nodes"]))
    shifts = np.arange(copies) * stride
    nodes = (shifts[:, None] + tick["nodes"]).ravel()[:count]
    edges = (shifts[:, None, None] + tick["edges"]).reshape(-1, 2)
    kept = np.isin(edges, nodes).all(axis=1)
    return {
        "features": np.tile(tick["features"], (copies, 1))[:count],
        "nodes": nodes,
        "edges": edges[kept],
        "edge_features": np.tile(tick["edge_features"], (copies, 1))[kept],
    }
