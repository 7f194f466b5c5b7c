"""A graph that is made from the nodes' own values, afresh at every tick."""

import numpy as np
import torch
from torch import Tensor, nn

from edgeguard_export.layers.graph import Graph
from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import AFFINITY_TIE, Kind, Value


class Affinity(nn.Module):
    """Node i scores node j by `closeness * exp(-|place[i] - place[j]|^2) + query[i] . key[j]`, or 0
    if that is negative. It keeps the others that score a standard deviation above their mean, or
    else the best one, and itself with a weight of 1."""

    def __init__(self, closeness: float) -> None:
        super().__init__()
        self.closeness = closeness

    def forward(self, places: Tensor, queries: Tensor, keys: Tensor, graph: Graph) -> Tensor:
        """Returns `[nodes, 1]`, the reciprocal of each node's sum of weights, for `Aggregate`."""
        assert graph.ticks is not None
        sizes, order = graph.ticks.bincount(), graph.ticks.argsort(stable=True)
        ticks, most = len(sizes), int(sizes.max())
        cells = order.argsort() - (sizes.cumsum(0) - sizes)[graph.ticks] + graph.ticks * most
        places, queries, keys = (_table(x, cells, ticks, most) for x in (places, queries, keys))

        own = torch.eye(most, device=cells.device)
        others = (torch.arange(most, device=cells.device) < sizes[:, None, None]) * (1 - own)
        apart = torch.cdist(places, places, compute_mode="donot_use_mm_for_euclid_dist")
        with torch.autocast(cells.device.type, enabled=False):
            scores = (self.closeness * (-apart.square()).exp() + queries @ keys.mT).relu() * others
        share = 1 / (sizes[:, None, None] - 1).clamp(min=1)
        mean = scores.sum(2, keepdim=True) * share
        spread = (((scores - mean) * others).square().sum(2, keepdim=True) * share).sqrt()
        least = torch.minimum(mean + spread, scores.amax(2, keepdim=True)) - AFFINITY_TIE
        weights = scores * (scores >= least) + own
        graph.affinity = weights, cells
        return 1 / weights.sum(2).view(-1, 1)[cells]

    def lower(
        self, builder: Builder, places: Value, queries: Value, keys: Value, graph: None
    ) -> Value:
        constants = np.array([[self.closeness]])
        return builder.among_nodes(Kind.AFFINITY, 1, places + keys, queries, constants=constants)


class Aggregate(nn.Module):
    """The weighted mean of `x` over each node and those that `Affinity` chose for it."""

    def forward(self, x: Tensor, shares: Tensor, graph: Graph) -> Tensor:
        assert graph.affinity is not None
        weights, cells = graph.affinity
        sums = weights @ _table(x, cells, *weights.shape[:2])
        return sums.flatten(0, 1).index_select(0, cells) * shares

    def lower(self, builder: Builder, x: Value, shares: Value, graph: None) -> Value:
        return builder.among_nodes(Kind.AGGREGATE, len(x), x, shares)


def _table(x: Tensor, cells: Tensor, ticks: int, nodes: int) -> Tensor:
    """`[ticks, nodes, channels]`, with zeros where a tick has fewer nodes."""
    table = x.new_zeros(ticks * nodes, x.shape[1]).index_copy(0, cells, x)
    return table.view(ticks, nodes, x.shape[1])
