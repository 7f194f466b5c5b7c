"""Keeps count of the jumps in each watched sensor.

An offset begins with a jump and ends with the opposite one, so the sum of a sensor's jumps is what
is being added to it now. A recurrent layer takes long to find that out by itself.
"""

import torch
from torch import Tensor, nn

from edgeguard_export.layers import Dense, Fade, Graph, Width

_SUMS, _COUNTS = (0.9, 0.99), (0.7, 0.95)  # what is kept at each tick
_SMALL = 0.05  # of a quarter of the sensor's range


class Jumps(nn.Module):
    def __init__(self, hidden: Width, sensors: int) -> None:
        super().__init__()
        self.judge, self.sensors = Dense(hidden, sensors), sensors
        self.sums = Fade([keep for keep in _SUMS for _ in range(sensors)])
        self.counts = Fade([keep for keep in _COUNTS for _ in range(sensors)])
        self.width = (1 + 2 * len(_SUMS) + len(_COUNTS)) * sensors
        nn.init.constant_(self.judge.linear.bias, -4)

    def forward(self, hidden: Tensor, change: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """Returns [rows, width], and for each sensor the log-odds that its change is a jump."""
        odds = self.judge(hidden)
        jump = odds.sigmoid()
        sums = self.sums(torch.cat([jump * change] * len(_SUMS), 1), graph) / _SMALL
        counts = self.counts(torch.cat([jump] * len(_COUNTS), 1), graph)
        sizes = (1 + torch.cat([sums.abs(), 2 * counts], 1)).log()
        return torch.cat([2 * jump, sizes, (0.2 * sums).tanh()], 1), odds
