"""Three convolutions, attention and two BiLSTM layers over a sender's window."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy.signal import savgol_coeffs
from torch import Tensor, nn

from edgeguard.models.vanet_ddosnet.options import Options
from edgeguard_export.layers import (
    Attention,
    BiLSTM,
    Convolution,
    Dense,
    Graph,
    GraphAttention,
    MinMax,
    Pool,
    Positions,
    SignedLog,
    Standardise,
    Width,
    Window,
)
from edgeguard_export.targets.egm import Interface

_HEADS, _POSITIONS = 4, 4
_FILTER_POINTS, _FILTER_ORDER = 11, 3


class VanetDdosnet(nn.Module):
    def __init__(self, widths: Mapping[str, Width], interface: Interface, options: Options) -> None:
        super().__init__()
        steps, features = interface.window, len(interface.features)
        first, second, third = widths["conv1"], widths["conv2"], widths["conv3"]
        memory, links = widths["lstm"], len(interface.edge_features)
        self.options, self.one_way = options, memory.size
        self.smooths = options.smoothing and steps > 1
        self.hears = options.graph and links > 0

        self.window = Window(steps)
        scaler = MinMax if options.min_max else Standardise
        self.scale = nn.Sequential(SignedLog(features), scaler(features))
        self.conv1 = Convolution(steps, features, first, relu=True)
        self.conv2 = Convolution(steps, first, second, relu=True)
        self.conv3 = Convolution(steps, [first, second] if options.links else second, third, True)
        if options.links:
            self.shortcut = Dense(first, third)
        if options.attention:
            self.positions = Positions(steps, _POSITIONS)
            self.attention = Attention(steps, [third, _POSITIONS], widths["head"], _HEADS)
            self.mix = Dense([widths["head"]] * _HEADS, third)
        if options.memory:
            self.lstm1 = BiLSTM(steps, third, memory)
            self.lstm2 = BiLSTM(steps, [memory, memory], memory)
        if self.hears:
            self.scale_links = Standardise(links)
            self.neighbours = GraphAttention(features, links, widths["graph"])
        self.oldest, self.newest = Pool(np.eye(steps)[0]), Pool(np.eye(steps)[-1])
        self.average, self.smooth = Pool(np.full(steps, 1 / steps)), Pool(_smoothing(steps))

        joined: list[Width | int] = [memory, memory] if options.memory else [third]
        joined += [features] * (1 + self.smooths) + [widths["graph"]] * self.hears
        self.dense = Dense(joined, widths["dense"], relu=True)
        self.classify = Dense(widths["dense"], len(interface.classes))
        for layer in self.modules():
            if isinstance(layer, Dense) and layer.relu:
                nn.init.kaiming_uniform_(layer.linear.weight, nonlinearity="relu")

    def forward(self, features: Tensor, edge_features: Tensor, graph: Graph) -> dict[str, Tensor]:
        """Reads each sender's window, [senders * steps, features], whose last step is `features`.

        Returns probabilities [senders, classes].
        """
        records = self.scale(self.window(graph))
        newest = self.newest(records)
        beside = [newest, self.smooth(records)] if self.smooths else [newest]
        if self.hears:
            beside.append(self.neighbours(newest, self.scale_links(edge_features), graph))

        low = self.conv1(records)
        if self.options.links:
            x = self.conv3(torch.cat([low, self.conv2(low)], 1)) + self.shortcut(low)
        else:
            x = self.conv3(self.conv2(low))
        if self.options.attention:
            x = x + self.mix(self.attention(torch.cat([x, self.positions(graph)], 1)))
        if self.options.memory:
            x = self.lstm2(self.lstm1(x))
            summary = [self.newest(x[:, : self.one_way]), self.oldest(x[:, self.one_way :])]
        else:
            summary = [self.average(x)]
        return {
            "probabilities": self.classify(self.dense(torch.cat(summary + beside, 1))).softmax(1)
        }


def _smoothing(steps: int) -> np.ndarray:
    """Savitzky-Golay weights for the last step. The oldest also stands for those before it."""
    weights = savgol_coeffs(_FILTER_POINTS, _FILTER_ORDER, pos=_FILTER_POINTS - 1, use="dot")
    return np.bincount(np.maximum(np.arange(steps - _FILTER_POINTS, steps), 0), weights)
