"""Where a radio is, from its neighbours' claims. Its own claim plays no part.

Everything is a weighted sum of positions or of their differences, and distances enter only as
ratios, so the estimate moves, turns and scales with the site.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgeguard_export.layers import Dense, FromDestination, Graph, SumEdges

_TINY = 1e-6


class Estimate(NamedTuple):
    centre: Tensor  # [nodes, 2] weighted mean of the neighbours' claims
    offset: Tensor  # [nodes, 2] the correction to that
    reach: Tensor  # [nodes, 1] the typical length of the node's links
    support: Tensor  # [nodes, 1] how many neighbours' claims it rests on; 0 if it is no estimate


class Locator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weigh = Dense(2, 1, precise=True)
        self.pull = nn.Sequential(Dense(4, 8, relu=True, precise=True), Dense(8, 1, precise=True))
        self.sum, self.from_destination = SumEdges(), FromDestination()
        with torch.no_grad():
            # At first a plain weighted centroid.
            self.weigh.linear.weight.copy_(torch.tensor([[1.0, 0.0]]))
            for parameter in self.pull[1].parameters():
                parameter.mul_(0.1)

    def forward(
        self, claim: Tensor, trust: Tensor, length: Tensor, signal: Tensor, graph: Graph
    ) -> Estimate:
        """For each edge: the source's `claim` [2] and the `trust` in it [1], the `length` that the
        signal implies [1], and the standardised `signal` [2]: strength and reciprocity gap."""
        weight = trust * self.weigh(signal).clamp(-8, 8).exp()
        sums = self.sum(
            torch.cat([weight * torch.cat([claim, length], 1), weight, trust], 1), graph
        )
        means, support = sums[:, :3] / sums[:, 3:4].clamp(min=1e-20), sums[:, 4:]
        centre, count = means[:, :2], support.clamp(min=1)

        # A neighbour that is farther from the centre than its signal implies pulls the estimate
        # towards itself, and one that is nearer pushes it away.
        own = self.from_destination(torch.cat([centre, 2 * count.log() - 4], 1), graph)
        towards = claim - own[:, :2]
        pull = trust * self.pull(torch.cat([log_ratio(towards, length), signal, own[:, 2:]], 1))
        return Estimate(centre, self.sum(pull * towards, graph) / count, means[:, 2:], support)


def log_ratio(vector: Tensor, length: Tensor) -> Tensor:
    """The log of a vector's length over another length; it levels off at a tenth."""
    squared = (vector * vector).sum(1, keepdim=True)
    return 0.5 * (squared / (length * length + _TINY) + 0.01).log()
