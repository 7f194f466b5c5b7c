"""State that follows each node's own rows in time, so that a tick costs the same however many came
before. A node starts from zeros. In training, none of these loops over time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from edgeguard_export.layers.graph import Graph
from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import Operator, Value


class Trail(NamedTuple):
    """The lives of a batch laid end to end, each after the rows that its state holds."""

    values: Tensor  # [cells, channels]
    cells: Tensor  # [rows] where the batch's own rows lie
    ends: Tensor  # [lives] one past each life's last cell

    @classmethod
    def of(cls, x: Tensor, past: Tensor, graph: Graph) -> "Trail":
        """`past` is [lives, rows, channels], oldest first."""
        (places, ends), (lives, kept) = graph.by_life, past.shape[:2]
        cells = places + kept * (graph.lives + 1)
        ends = ends + kept * torch.arange(1, lives + 1, device=x.device)
        starts = torch.cat([ends.new_zeros(1), ends[:-1]])
        values = x.new_empty(len(x) + lives * kept, x.shape[1])
        values[(starts[:, None] + torch.arange(kept, device=x.device)).ravel()] = past.flatten(0, 1)
        return cls(values.index_copy(0, cells, x), cells, ends)

    def last(self, rows: int) -> Tensor:
        """The next `past`, flattened."""
        back = torch.arange(-rows, 0, device=self.ends.device)
        return self.values.detach()[self.ends[:, None] + back].flatten(1)


class Delay(nn.Module):
    """The input of one tick ago, of two ticks ago, and so on, side by side."""

    def __init__(self, ticks: int = 1) -> None:
        super().__init__()
        self.ticks = ticks

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        past = graph.past(self, self.ticks * x.shape[1]).view(-1, self.ticks, x.shape[1])
        trail = Trail.of(x, past, graph)
        graph.state[self] = trail.last(self.ticks)
        cells = trail.cells[:, None] - torch.arange(1, self.ticks + 1, device=x.device)
        return trail.values.index_select(0, cells.ravel()).view(len(x), -1)

    def lower(self, builder: Builder, x: Value, graph: None) -> Value:
        earlier = builder.state(self, self.ticks * len(x))
        builder.keep(x + earlier[: -len(x)])
        return earlier


class Fade(nn.Module):
    """`y = x + decay * y` of the tick before, with one decay or one for each channel."""

    decay: Tensor

    def __init__(self, decay: float | Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("decay", torch.tensor(np.float32(decay)), persistent=False)  # type: ignore[arg-type]

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        """Each pass doubles how far back the sums reach."""
        trail = Trail.of(x, graph.past(self, x.shape[1])[:, None], graph)
        lengths = trail.ends.diff(prepend=trail.ends.new_zeros(1))
        ages = torch.arange(len(trail.values), device=x.device)
        ages = (ages - (trail.ends - lengths).repeat_interleave(lengths))[:, None]
        sums, reach = trail.values, 1
        while reach < lengths.max():
            earlier = sums.roll(reach, 0) * (ages >= reach)
            sums, reach = torch.addcmul(sums, earlier, self.decay**reach), 2 * reach
        graph.state[self] = trail._replace(values=sums).last(1)
        return sums.index_select(0, trail.cells)

    def lower(self, builder: Builder, x: Value, graph: None) -> Value:
        before = builder.affine(builder.state(self, len(x)), self.decay.cpu().numpy())
        after = builder.binary(Operator.ADD, x, before)
        builder.keep(after)
        return after


class Difference(nn.Module):
    """The change since the tick before; 0 at a node's first."""

    def __init__(self) -> None:
        super().__init__()
        self.delay = Delay()

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        before = self.delay(torch.cat([x, x[:, :1] * 0 + 1], 1), graph)
        return x * before[:, -1:] - before[:, :-1]


class Deviation(nn.Module):
    """How far a value lies from its baseline, a mean over the node's rows so far in which each
    counts `1 - rate` times as much as the next. It is worked out from the value's `Difference`, so
    that a steady value gives exactly 0."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.weights, self.sums = Fade(1 - rate), Fade(1 - rate)

    def forward(self, difference: Tensor, graph: Graph) -> Tensor:
        weight = self.weights(difference[:, :1] * 0 + 1, graph)
        return self.sums(difference * (weight - 1), graph) * (1 / weight)


class Substitute(nn.Module):
    """Where a recipe may put values of its own making into a batch. It exports to nothing."""

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return x if graph.substitutes is None else x.index_copy(0, *graph.substitutes)

    def lower(self, builder: Builder, x: Value, graph: None) -> Value:
        return x
