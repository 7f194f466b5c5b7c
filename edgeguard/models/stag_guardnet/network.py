"""Three aggregation layers, the attack memory, the temporal kernel and risk attention."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from edgeguard.models.stag_guardnet.conditioning import Conditioning, Links
from edgeguard.models.stag_guardnet.options import Options
from edgeguard_export.layers import (
    Aggregate,
    Delay,
    Dense,
    Fade,
    Graph,
    SignedLog,
    Standardise,
    Substitute,
    Width,
)
from edgeguard_export.targets.egm import Interface

PAPER_WIDTH, _CONTEXT = 256, 6


class StagGuardnet(nn.Module):
    """Rows without an order have no past, so they skip all that needs one. Where a tick is one
    row, there is no graph."""

    def __init__(self, widths: Mapping[str, Width], interface: Interface, options: Options) -> None:
        super().__init__()
        features, ordered = len(interface.features), interface.ordered
        self.condition = Conditioning(interface, options) if ordered else None
        self.scale = None if ordered else nn.Sequential(SignedLog(features), Standardise(features))
        self.substitute, self.links = Substitute(), None
        if self.condition and options.graph and interface.repeats:
            self.links = Links(interface.features, self.condition.groups, options)

        last, risk, head = widths["layer3"], widths["risk"], widths["head"]
        inputs = self.condition.width if self.condition else features
        sizes: list[Width | int] = [inputs, widths["layer1"], widths["layer2"], last]
        self.layers = nn.ModuleList(
            Aggregation(
                before, widths[f"layer{n}"], widths[f"message{n}"] if self.links else None, options
            )
            for n, before in enumerate(sizes[:-1], 1)
        )
        self.memory = Fade(options.retention) if ordered and options.memory else None
        self.earlier = Delay(_CONTEXT - 1) if ordered and options.temporal else None
        self.kernel = Dense([last] * (_CONTEXT if self.earlier else 1), risk)
        joined: list[Width | int] = [risk, last] if self.memory else [risk]
        self.attend = Dense(joined, risk) if options.attention else None
        self.decide, self.classify = Dense(joined, head), Dense(head, len(interface.classes))
        self.risk_width, self.uptake = risk.size, 1 - options.retention

    def forward(self, features: Tensor, edge_features: Tensor, graph: Graph) -> dict[str, Tensor]:
        """`features` is [stations, readings]. Returns probabilities [stations, classes]."""
        shares = None
        if self.condition:
            h, unit, score = self.condition(features, graph)
            shares = self.links(unit, score, graph) if self.links else None
        else:
            h = self.scale(features)  # type: ignore[misc]
        p = self.substitute(h, graph)
        for layer in self.layers:
            p = layer(p, shares, graph)

        m = [self.memory(p, graph) * self.uptake] if self.memory else []
        t = self.kernel(torch.cat([p, self.earlier(p, graph)], 1) if self.earlier else p)
        if self.attend:
            t = t * (self.attend(torch.cat([t, *m], 1)).softmax(1) * self.risk_width)
        return {
            "probabilities": self.classify(_gelu(self.decide(torch.cat([t, *m], 1)))).softmax(1)
        }


class Aggregation(nn.Module):
    """Equation 17, beside a term of the station's own: the mean alone would drown a flood at one
    station among its neighbours."""

    def __init__(
        self, inputs: Width | int, width: Width, message: Width | None, options: Options
    ) -> None:
        super().__init__()
        self.own, self.dropout = (
            Dense(inputs, width),
            nn.Dropout(min(options.dropout * width.size / PAPER_WIDTH, 0.9)),
        )
        if message:
            self.send, self.receive = Dense(inputs, message), Dense(message, width)
            self.aggregate = Aggregate()

    def forward(self, x: Tensor, shares: Tensor | None, graph: Graph) -> Tensor:
        y = self.own(x)
        if shares is not None:
            y = y + self.receive(self.aggregate(self.send(x), shares, graph))
        return self.dropout(_gelu(y))


def _gelu(x: Tensor) -> Tensor:
    return nn.functional.gelu(x, approximate="tanh")
