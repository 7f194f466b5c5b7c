"""The layers that a deployable network is made of.

Each is a torch module with a `lower` method, which takes `forward`'s arguments as plan values.
Tensors are `[rows, channels]`, where the rows are a `Graph`'s nodes, edges or window steps.
"""

from edgeguard_export.layers.affinity import Affinity, Aggregate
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
from edgeguard_export.layers.history import Delay, Deviation, Difference, Fade, Substitute
from edgeguard_export.layers.kan import KAN
from edgeguard_export.layers.recurrent import GRU, LSTM
from edgeguard_export.layers.standardise import (
    Compand,
    MinMax,
    Robust,
    Scaler,
    SignedLog,
    Standardise,
    UnitRange,
    Whiten,
)
from edgeguard_export.layers.transformer import CachedAttention, LayerNorm
from edgeguard_export.layers.width import Width
from edgeguard_export.layers.window import Attention, BiLSTM, Convolution, Pool, Positions, Window

__all__ = [
    "GRU",
    "KAN",
    "LSTM",
    "Affinity",
    "Aggregate",
    "Attention",
    "BiLSTM",
    "CachedAttention",
    "Compand",
    "Convolution",
    "Degree",
    "Delay",
    "Dense",
    "Deviation",
    "Difference",
    "Fade",
    "FromDestination",
    "FromSource",
    "Graph",
    "GraphAttention",
    "LayerNorm",
    "MinMax",
    "Pool",
    "Positions",
    "Robust",
    "Scaler",
    "SignedLog",
    "Standardise",
    "Substitute",
    "SumEdges",
    "SumNeighbours",
    "UnitRange",
    "Whiten",
    "Width",
    "Window",
]
