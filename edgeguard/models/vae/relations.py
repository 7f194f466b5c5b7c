"""What each watched sensor should read, going by the others alone.

A sensor's own past would follow an offset within a few ticks. The others do not.
"""

import torch
from torch import Tensor, nn

from edgeguard.models.vae.conditioning import RATES
from edgeguard_export.layers import Dense, Deviation, Difference, Graph

_HIDDEN = 20
_SMALL = 0.03  # of a quarter of the sensor's range


class Relations(nn.Module):
    def __init__(self, sensors: int, signals: int) -> None:
        """Each sensor is described by `signals` channels."""
        super().__init__()
        others, self.sensors = (sensors - 1) * signals, sensors
        self.hidden = nn.ModuleList(Dense(others, _HIDDEN, relu=True) for _ in range(sensors))
        self.guess = nn.ModuleList(Dense(others + _HIDDEN, 1) for _ in range(sensors))
        self.difference, self.deviations = Difference(), nn.ModuleList(map(Deviation, RATES))
        self.width = 2 * (2 + len(RATES)) * sensors
        for weights in self.guess.parameters():
            nn.init.zeros_(weights)

    def forward(self, level: Tensor, signals: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """`signals` is [rows, sensors * signals], in blocks with a channel for each sensor.

        Returns [rows, width], and the sizes of the errors and of their movements, to be made small.
        """
        guesses, each = [], [signals[:, sensor :: self.sensors] for sensor in range(self.sensors)]
        for sensor, (hidden, guess) in enumerate(zip(self.hidden, self.guess, strict=True)):
            others = torch.cat(each[:sensor] + each[sensor + 1 :], 1)
            guesses.append(guess(torch.cat([others, hidden(others)], 1)))
        error = (level - torch.cat(guesses, 1)) / _SMALL
        change = self.difference(error, graph)
        errors = torch.cat(
            [0.3 * error, change, *(layer(change, graph) for layer in self.deviations)], 1
        )
        sizes = (1 + errors.abs()).log()
        return torch.cat([sizes, 2 * (0.3 * errors).tanh()], 1).detach(), sizes
