"""What the physical half is made from, where training has real faults.

A plant records few of them, and the encoder would learn each by heart. So they are judged by slow
trends, through a few channels for each sensor that meet only in a sum.
"""

import torch
from torch import Tensor, nn

from edgeguard.models.vae.conditioning import TEXTURES
from edgeguard.models.vae.options import Options
from edgeguard_export.layers import Compand, Dense, Deviation, Graph
from edgeguard_export.targets.egm import Interface
from edgeguard_runtime.sources.recording import FLATLINE

# That each baseline spans. A longer one would not settle within a short recording, and on a long
# stream would then drift further than training ever saw.
_TICKS = (4, 10, 24, 100, 256)
_PAIRS = ((0, 4), (1, 4), (2, 4), (3, 4), (0, 2), (1, 3))  # of baselines, to compare
_CHANNELS = 8


def has_trends(interface: Interface, options: Options) -> bool:
    return options.trends and bool(set(interface.faults[1:]) - {FLATLINE})


class Trends(nn.Module):
    def __init__(self, sensors: int) -> None:
        super().__init__()
        self.baselines = nn.ModuleList(Deviation(1 / ticks) for ticks in _TICKS)
        self.compand, inputs = Compand(len(_PAIRS) * sensors), len(_PAIRS) + 1 + TEXTURES
        self.each = nn.ModuleList(Dense(inputs, _CHANNELS, relu=True) for _ in range(sensors))
        self.width = _CHANNELS * sensors

    def input_norms(self) -> Tensor:
        """Their sum is the L2,1 norm, which drops the inputs that the faults can do without."""
        weights = (each for each in self.each.parameters() if each.dim() == 2)
        return torch.stack([each.norm(dim=0).sum() for each in weights]).sum()

    def forward(self, level: Tensor, change: Tensor, textures: Tensor, graph: Graph) -> Tensor:
        off = [baseline(change, graph) for baseline in self.baselines]
        trends = self.compand(torch.cat([off[slow] - off[fast] for fast, slow in _PAIRS], 1))
        x, sensors = torch.cat([trends, level, textures], 1), len(self.each)
        return torch.cat([layer(x[:, n::sensors]) for n, layer in enumerate(self.each)], 1)
