"""An encoder over the last rows, a Gaussian latent in two halves, a decoder and two heads."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor, nn

from edgeguard.models.vae.conditioning import SIGNALS, TEXTURES, Conditioning
from edgeguard.models.vae.encoders import Attend, Gru, Lstm
from edgeguard.models.vae.jumps import Jumps
from edgeguard.models.vae.options import Options
from edgeguard.models.vae.relations import Relations
from edgeguard.models.vae.trends import Trends, has_trends
from edgeguard_export.layers import LSTM, Dense, Graph, LayerNorm, Width
from edgeguard_export.targets.egm import Interface

LAYERS, HALF = (1, 2), 16
_CRITIC_WIDTH = 32


class Vae(nn.Module):
    Mixer: ClassVar[type[nn.Module]] = Attend

    def __init__(self, widths: Mapping[str, Width], interface: Interface, options: Options) -> None:
        super().__init__()
        self.options, self.watched = options, len(interface.watched)
        model, summary, decoder = widths["model"], widths["summary"], widths["decoder"]
        self.condition, self.norm = Conditioning(interface, options.whitening), LayerNorm()
        related = options.relations and self.watched > 1
        self.relations = Relations(self.watched, SIGNALS) if related else None
        read = self.condition.width + (self.relations.width if self.relations else 0)
        self.read = Dense(read, widths["embed"], relu=True)
        self.jumps = Jumps(widths["embed"], self.watched) if options.jumps else None
        counted = self.jumps.width if self.jumps else 0
        own = TEXTURES + (read - self.condition.width + counted) // self.watched
        self.each = Dense(own, widths["sensor"], relu=True)
        self.embed = Dense([widths["embed"], widths["sensor"], counted], model)
        self.mix = nn.ModuleList(self.Mixer(widths, n) for n in LAYERS if options.encoder)
        self.feed = nn.ModuleList(_two_layers(model, widths[f"feed{n}"], model) for n in LAYERS)
        self.summary = LSTM(model, summary) if options.summary else None
        encoded = [model, summary] if options.summary else [model]
        self.trends = Trends(self.watched) if has_trends(interface, options) else None
        self.cyber, self.log_variance = Dense([*encoded], HALF), Dense([*encoded], 2 * HALF)
        self.physical = Dense(self.trends.width if self.trends else [*encoded], HALF)
        self.blame = Dense([*encoded], self.watched)
        self.decode = _two_layers(2 * HALF, decoder, self.condition.target_width)
        self.attack = _two_layers(HALF, 2 * HALF, len(interface.classes))
        self.fault = Dense(HALF, len(interface.faults)) if interface.faults else None
        nn.init.constant_(self.blame.linear.bias, -3)
        nn.init.constant_(self.log_variance.linear.bias, -4)

    def forward(self, features: Tensor, edge_features: Tensor, graph: Graph) -> dict[str, Tensor]:
        """`features` is [nodes, sensors]: one row of each vehicle.

        Returns probabilities [nodes, classes], faults [nodes, fault classes], the latent's halves
        cyber and physical [nodes, 16], and anomaly [nodes, 1]: the mean squared error with which
        the watched sensors' changes are reconstructed.
        """
        inputs, level, change, signals, textures = self.condition(features, graph)
        errors, counted, taught = level[:, :0], level[:, :0], {}
        if self.relations:
            errors, taught["_relations"] = self.relations(level, signals, graph)
        x = self.read(torch.cat([inputs, errors], 1))
        if self.jumps:
            counted, taught["_jumps"] = self.jumps(x, change, graph)
        # An attack looks much the same on any sensor, so one layer serves them all.
        own = torch.cat([textures, errors, counted], 1)
        alike = [self.each(own[:, sensor :: self.watched]) for sensor in range(self.watched)]
        x = self.embed(torch.cat([x, sum(alike[1:], alike[0]), counted], 1))
        for number, feed in enumerate(self.feed):
            if self.options.encoder:
                x = x + self.mix[number](self.norm(x), graph)
            x = x + feed(self.norm(x))
        x = self.norm(x)
        x = torch.cat([x, self.summary(x, graph)], 1) if self.summary else x

        physical = self.physical(self.trends(level, change, textures, graph) if self.trends else x)
        mean, log_variance = torch.cat([self.cyber(x), physical], 1), self.log_variance(x)
        z = mean + torch.randn_like(mean) * (0.5 * log_variance).exp() if self.training else mean
        target, rebuilt = inputs[:, : self.condition.target_width], self.decode(z)
        outputs = {"probabilities": self.attack(z[:, :HALF]).softmax(1)}
        if self.fault:
            outputs["faults"] = self.fault(z[:, HALF:]).softmax(1)
        if self.options.anomaly:
            error = target[:, : self.watched] - rebuilt[:, : self.watched]
            outputs["anomaly"] = (error * error).sum(1, keepdim=True) / self.watched
        latent = {
            "cyber": mean[:, :HALF],
            "physical": mean[:, HALF:],
            "_log_variance": log_variance,
        }
        outputs["sensors"] = self.blame(x).sigmoid()
        return {**outputs, **latent, **taught, "_target": target, "_rebuilt": rebuilt}


class VaeLstm(Vae):
    Mixer = Lstm


class VaeGru(Vae):
    Mixer = Gru


class VaeGan(Vae):
    """A critic learns to tell rows from their reconstructions. Its gradient is reversed on the way
    back, so that the same step teaches the decoder to deceive it."""

    def __init__(self, widths: Mapping[str, Width], interface: Interface, options: Options) -> None:
        super().__init__(widths, interface, options)
        self.critic = _two_layers(self.condition.target_width, _CRITIC_WIDTH, 1)

    def forward(self, features: Tensor, edge_features: Tensor, graph: Graph) -> dict[str, Tensor]:
        outputs = super().forward(features, edge_features, graph)
        if not self.training:
            return outputs
        reversed_fake = 2 * outputs["_rebuilt"].detach() - outputs["_rebuilt"]
        judged = {"_real": self.critic(outputs["_target"]), "_fake": self.critic(reversed_fake)}
        return {**outputs, **judged}


def _two_layers(inputs: Width | int, hidden: Width | int, outputs: Width | int) -> nn.Module:
    return nn.Sequential(Dense(inputs, hidden, relu=True), Dense(hidden, outputs))
