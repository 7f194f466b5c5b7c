"""The layers that a deployable network is made of.

Each is a torch module with a `lower` method, which takes `forward`'s arguments as plan values.
Tensors are `[rows, channels]`, where the rows are a `Graph`'s nodes, edges or window steps.
"""

from edgeguard_export.layers.dense import Dense
from edgeguard_export.layers.graph import (
    Degree,
    FromDestination,
    FromSource,
    Graph,
    SumEdges,
    SumNeighbours,
)
from edgeguard_export.layers.graph_attention import GraphAttention
from edgeguard_export.layers.gru import GRU
from edgeguard_export.layers.kan import KAN
from edgeguard_export.layers.standardise import MinMax, Scaler, SignedLog, Standardise
from edgeguard_export.layers.width import Width
from edgeguard_export.layers.window import Attention, BiLSTM, Convolution, Pool, Positions, Window

__all__ = [
    "GRU",
    "KAN",
    "Attention",
    "BiLSTM",
    "Convolution",
    "Degree",
    "Dense",
    "FromDestination",
    "FromSource",
    "Graph",
    "GraphAttention",
    "MinMax",
    "Pool",
    "Positions",
    "Scaler",
    "SignedLog",
    "Standardise",
    "SumEdges",
    "SumNeighbours",
    "Width",
    "Window",
]
