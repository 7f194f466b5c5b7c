"""DSTF-GKAN's settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """A switch for every part, so that an ablation is `--set NAME=false` or `--set NAME=0`."""

    link_attention: bool = True  # otherwise a node's links are averaged
    graph: bool = True  # the GCN layers' neighbour terms
    memory: bool = True  # the GRU; otherwise a dense layer
    splines: bool = True  # the KAN head; otherwise dense layers
    channel_grid: bool = True  # a coarse grid for nodes on a poor channel
    refinement: bool = True
    offset: bool = True  # otherwise a position is only the neighbours' weighted mean

    location: float = 0.3  # weights in the loss
    sparsity: float = 3e-5
    smoothness: float = 1e-4
    physical: float = 0.05
    gap_threshold_db: float = 6.0  # of the physical-layer term
