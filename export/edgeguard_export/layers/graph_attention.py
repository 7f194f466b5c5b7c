"""Attention over a node's incoming edges, made of the graph operations."""

import torch
from torch import Tensor, nn

from edgeguard_export.layers.dense import Dense
from edgeguard_export.layers.graph import FromDestination, FromSource, Graph, SumEdges
from edgeguard_export.layers.width import Axis, Width, length

# Scores are clamped to this, so the softmax needs no pass over the edges to find the largest.
_SCORE_LIMIT = 10.0


class GraphAttention(nn.Module):
    """A GAT head with edge features. A node with no edge gets zeros."""

    def __init__(self, inputs: Axis, edge_inputs: Axis, width: Width | int) -> None:
        super().__init__()
        self.width = length(width)
        # The message and its score are linear in the source, so that part is done once a node.
        self.as_source = Dense(inputs, [width, 1])
        self.as_destination = Dense(inputs, 1)
        self.as_edge = Dense(edge_inputs, [width, 1])
        self.from_source, self.from_destination = FromSource(), FromDestination()
        self.sum_edges = SumEdges()

    def forward(self, x: Tensor, edges: Tensor, graph: Graph) -> Tensor:
        """`[nodes, inputs]` and `[edges, edge_inputs]` to `[nodes, width]`."""
        sent = self.from_source(self.as_source(x), graph) + self.as_edge(edges)
        score = sent[:, self.width :] + self.from_destination(self.as_destination(x), graph)
        leaky = 0.2 * score + 0.8 * score.relu()
        weight = leaky.clamp(-_SCORE_LIMIT, _SCORE_LIMIT).exp()
        sums = self.sum_edges(torch.cat([weight * sent[:, : self.width].relu(), weight], 1), graph)
        return sums[:, :-1] * (1 / (sums[:, -1:] + 1e-9))
