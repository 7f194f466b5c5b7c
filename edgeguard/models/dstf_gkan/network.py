"""Link attention, two GCN layers, a GRU and three KAN layers, around the locator."""

import itertools
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from edgeguard.models.columns import pick
from edgeguard.models.dstf_gkan.locator import Locator, log_ratio
from edgeguard.models.dstf_gkan.options import Options
from edgeguard_export.layers import (
    GRU,
    KAN,
    Dense,
    FromSource,
    Graph,
    Standardise,
    SumEdges,
    SumNeighbours,
    Width,
)
from edgeguard_export.targets.egm import Interface
from edgeguard_runtime.detector.radio_links import EDGE_FEATURES, FEATURES

_READINGS = FEATURES[2:]  # all but x and y
_LINK_READINGS = [name for name in EDGE_FEATURES if name != "range"]
_FOLDED = 5  # channels that a node gets from its links
# The most by which the head scales the offset. Given more, it learns a small site by heart.
_HEAD_GAIN = 0.15
_POOR_CHANNEL = -0.5  # standard deviations of mean signal strength


class DstfGkan(nn.Module):
    def __init__(self, widths: Mapping[str, Width], interface: Interface, options: Options) -> None:
        super().__init__()
        classes = len(interface.classes)
        self.options, self.classes = options, classes
        gcn, gru = widths["gcn"], widths["gru"]
        inputs = len(_READINGS) + _FOLDED + 1

        self.scale_nodes = Standardise(len(_READINGS))
        self.scale_links = Standardise(len(_LINK_READINGS))
        self.trust = Dense(len(_READINGS), 1, precise=True)
        self.locator = Locator()
        self.link = Dense(len(_LINK_READINGS) + 1, 1 + _FOLDED, relu=True, precise=True)
        self.gcn1 = Dense(2 * inputs, gcn, relu=True)
        self.gcn2 = Dense(gcn, gcn, relu=True)
        self.memory = GRU(gcn, gru) if options.memory else Dense(gcn, gru, relu=True)
        # The head gives class logits, and a gain for the locator's offset.
        sizes: list[Width | int] = [gru, widths["kan1"], widths["kan2"], classes + 1]
        self.head = nn.ModuleList(
            KAN(a, b, limit=1.0 if a is gru else 3.0)
            if options.splines
            else Dense(a, b, b in sizes[:3])
            for a, b in itertools.pairwise(sizes)
        )
        self.from_source, self.sum_edges = FromSource(), SumEdges()
        self.sum_neighbours = SumNeighbours(normalised=True)
        nn.init.zeros_(self.trust.linear.weight)

    def forward(self, features: Tensor, edge_features: Tensor, graph: Graph) -> dict[str, Tensor]:
        """`features` is [nodes, 12] and `edge_features` [edges, 8], as `RadioLinks` makes them.

        Returns probabilities [nodes, classes], locations [nodes, 2] in metres, and support
        [nodes, 1], which is 0 where no neighbour has a position to locate the node by.
        """
        claim, located = features[:, :2], features[:, 2:3].clamp(0, 1)
        nodes = self.scale_nodes(features[:, 2:])
        links = self.scale_links(torch.cat([edge_features[:, :1], edge_features[:, 2:]], 1))

        trust = located * (self.trust(nodes) + 2).clamp(min=-10).sigmoid()
        neighbour = self.from_source(torch.cat([claim, trust], 1), graph)
        centre, offset, reach, support = self.locator(
            neighbour[:, :2],
            neighbour[:, 2:],
            pick(edge_features, EDGE_FEATURES, "range"),
            pick(links, _LINK_READINGS, "rssi", "gap"),
            graph,
        )
        rough = centre + offset if self.options.offset else centre
        misplaced = located * (1000 * support).clamp(max=1) * log_ratio(claim - rough, reach)

        folded = self._attend(torch.cat([links, neighbour[:, 2:].detach()], 1), graph)
        x = torch.cat([nodes, folded, misplaced.detach().clamp(max=4)], 1)
        x = self.gcn1(torch.cat([x, self._propagate(x, graph)], 1))
        x = x + self.gcn2(self._propagate(x, graph))
        x = self.memory(x, graph) if self.options.memory else self.memory(x)

        poor = (_POOR_CHANNEL - pick(nodes, _READINGS, "mean_rssi")) * float(
            self.options.channel_grid
        )
        for layer in self.head:
            x = layer(x, poor) if self.options.splines else layer(x)

        gain = _HEAD_GAIN * (0.25 * x[:, self.classes :]).tanh() * float(self.options.offset)
        return {
            "probabilities": x[:, : self.classes].softmax(1),
            "locations": rough.detach() + gain * offset.detach(),
            "support": support,
            "_rough": rough,
            "_reach": reach,
        }

    def _attend(self, links: Tensor, graph: Graph) -> Tensor:
        """A softmax over each node's links weighs what they say about it."""
        message = self.link(links)
        weight = message[:, :1].clamp(max=12 * self.options.link_attention).exp()
        sums = self.sum_edges(torch.cat([weight * message[:, 1:], weight], 1), graph)
        return sums[:, :-1] / (sums[:, -1:] + 1e-9)

    def _propagate(self, x: Tensor, graph: Graph) -> Tensor:
        return self.sum_neighbours(x, graph) if self.options.graph else x
