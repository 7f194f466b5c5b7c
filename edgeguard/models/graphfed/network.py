"""An encoder, two rounds of attentive message passing, and a class for each host."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from edgeguard.models.graphfed.options import Options
from edgeguard_export.layers import Dense, Graph, GraphAttention, SignedLog, Standardise, Width
from edgeguard_export.targets.egm import Interface

_ROUNDS = 2
_Z_LIMIT = 16.0


class GraphFed(nn.Module):
    def __init__(self, widths: Mapping[str, Width], interface: Interface, options: Options) -> None:
        super().__init__()
        self.options = options
        features, edge_features = len(interface.features), len(interface.edge_features)
        host, message = widths["host"], widths["message"]
        rounds = _ROUNDS if options.graph and edge_features else 0

        self.tame_hosts = SignedLog(features)
        self.scale_hosts = Standardise(features, _Z_LIMIT, max_correlation=options.max_correlation)
        self.scale_edges = (
            nn.Sequential(SignedLog(edge_features), Standardise(edge_features)) if rounds else None
        )
        self.encode = Dense(features, host, relu=True)
        self.attend = nn.ModuleList(
            GraphAttention(host, edge_features, message) for _ in range(rounds)
        )
        self.update = nn.ModuleList(
            Dense([host, message] if rounds else host, host, relu=True) for _ in range(_ROUNDS)
        )
        self.summarise = Dense(host, widths["head"], relu=True)
        self.classify = Dense(widths["head"], len(interface.classes))
        self.mean_of = 1 / features

    def forward(self, features: Tensor, edge_features: Tensor, graph: Graph) -> dict[str, Tensor]:
        """`features` is [hosts, features] and `edge_features` [edges, edge features].

        Returns probabilities [hosts, classes], and anomaly [hosts, 1]: the mean absolute z-score.
        """
        z = self.scale_hosts(self.tame_hosts(features))
        x = self.encode(z)
        if self.scale_edges is None:
            for update in self.update:
                x = x + update(x)
        else:
            edges = self.scale_edges(edge_features)
            edges = edges if self.options.edge_features else edges * 0
            for attend, update in zip(self.attend, self.update, strict=True):
                x = x + update(torch.cat([x, attend(x, edges, graph)], 1))

        outputs = {"probabilities": self.classify(self.summarise(x)).softmax(1)}
        if self.options.anomaly:
            outputs["anomaly"] = z.abs().sum(1, keepdim=True) * self.mean_of
        return outputs
