"""From raw sensor readings to what the encoder reads, and what the decoder must give back."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgeguard.models.columns import pick
from edgeguard_export.layers import (
    Compand,
    Delay,
    Deviation,
    Difference,
    Fade,
    Graph,
    MinMax,
    Standardise,
    Whiten,
)
from edgeguard_export.targets.egm import Interface

RATES = (1 / 4, 1 / 24, 1 / 256)  # of the near, middle and far baselines
SIGNALS, TEXTURES = 7, 6
_LAGS = 3
_BRIEF, _LASTING = 0.85, 0.97  # what is kept of a texture at each tick
_LIMIT = 200.0  # a jump can be that many times a smooth sensor's usual change


class Conditioned(NamedTuple):
    inputs: Tensor  # begins with the watched sensors' changes, and then all middle deviations
    # These are of the watched sensors, and linear in their readings.
    level: Tensor
    change: Tensor
    signals: Tensor  # SIGNALS blocks, each with a channel for every watched sensor
    textures: Tensor  # TEXTURES such blocks, not linear


class Conditioning(nn.Module):
    """Of a sensor that is not watched, only the movement is read. Its level, such as a temperature
    or an altitude, would tell the recordings apart and nothing else."""

    def __init__(self, interface: Interface, whitening: bool) -> None:
        super().__init__()
        self.features, self.watched = interface.features, interface.watched
        watched, moves = len(self.watched), 3 * len(self.watched) + len(self.features)
        recent = (1 + _LAGS) * watched
        self.width = (1 + TEXTURES) * watched + moves + recent * whitening
        self.target_width = watched + len(self.features)

        self.scale, self.difference = MinMax(len(self.features)), Difference()
        self.near, self.middle, self.far = map(Deviation, RATES)
        self.compand, self.before = Compand(moves), Delay()
        self.brief, self.lasting = Fade(_BRIEF), Fade(_LASTING)
        self.delay, self.standardise = Delay(_LAGS), Standardise(SIGNALS * watched, _LIMIT)
        self.whiten = nn.Sequential(Whiten(recent), Compand(recent)) if whitening else None

    def forward(self, features: Tensor, graph: Graph) -> Conditioned:
        x, count = self.scale(features), len(self.watched)
        changes = self.difference(x, graph)
        middles = self.middle(changes, graph)
        level, change, middle = (
            pick(v, self.features, *self.watched) for v in (x, changes, middles)
        )
        near, far = self.near(change, graph), self.far(change, graph)
        linear = self.standardise(
            torch.cat([change, self.delay(change, graph), near, middle, level], 1)
        )

        moves = self.compand(torch.cat([change, middles, near, far], 1))
        textures = torch.cat(self._textures(moves[:, :count], graph), 1)
        parts = [moves, level, textures]
        if self.whiten:
            parts.append(self.whiten(linear[:, : (1 + _LAGS) * count]))
        return Conditioned(torch.cat(parts, 1), level, change, 0.3 * linear, textures)

    def _textures(self, change: Tensor, graph: Graph) -> list[Tensor]:
        """Of each sensor's recent changes: how large, how uneven, how often reversed, and how
        often none."""
        size, before = change.abs(), self.before(change, graph)
        uneven, reversed_ = (size - before.abs()).abs(), (change * before).tanh()
        brief = self.brief(
            torch.cat([size, 2 * uneven, reversed_, (1 - 1e4 * size).relu()], 1), graph
        )
        return [size, brief * (2 - 2 * _BRIEF), self.lasting(size, graph) * (1 - _LASTING)]
