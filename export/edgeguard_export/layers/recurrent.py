"""A GRU and an LSTM whose state belongs to each node: zero at first, and frozen while it is absent.

Both take `[rows, inputs]` to `[rows, width]`. Only the recurrent half loops over time.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from edgeguard_export.layers.dense import Dense
from edgeguard_export.layers.graph import Graph
from edgeguard_export.layers.width import Axis, Width, length
from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import Function, Kind, Operator, Value


class GRU(nn.Module):
    """Steps as `torch.nn.GRUCell` does."""

    def __init__(self, inputs: Axis, width: Width | int) -> None:
        super().__init__()
        self.width = length(width)
        self.from_input = Dense(inputs, [width] * 3)  # reset, update, candidate
        self.from_state = Dense(width, [width] * 3)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        weight = self.from_state.weight()

        def step(gates: Tensor, state: Tensor) -> Tensor:
            x_gates, x_candidate = gates.split(2 * self.width, 1)
            recurrent = self.from_state.product(self.from_state.round_input(state), weight)
            h_gates, h_candidate = recurrent.split(2 * self.width, 1)
            reset, update = (x_gates + h_gates).sigmoid().chunk(2, 1)
            return torch.lerp(torch.addcmul(x_candidate, reset, h_candidate).tanh(), state, update)

        return _over_time(self, self.width, step, self.from_input(x), graph)

    def lower(self, builder: Builder, x: Value, graph: None) -> Value:
        matrices = self.from_input.matrix(len(x)), self.from_state.matrix(self.width)
        state = builder.rowwise(
            Kind.GRU, self.width, x, builder.state(self, self.width), matrices=matrices
        )
        builder.keep(state)
        return state


class LSTM(nn.Module):
    """Steps as `torch.nn.LSTMCell` does. It has no kernel of its own."""

    def __init__(self, inputs: Axis, width: Width | int) -> None:
        super().__init__()
        self.width = length(width)
        self.from_input = Dense(inputs, [width] * 4)  # input, forget, cell and output gates
        self.from_state = Dense(width, [width] * 4)
        with torch.no_grad():  # some channels remember for long from the start
            self.from_state.linear.bias[self.width : 2 * self.width].uniform_(0, 3)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        weight, (places, ends) = self.from_state.weight(), graph.by_life
        even = bool((ends.diff(prepend=ends.new_zeros(1)) == ends[0]).all())
        if even and not self.from_state.int8:
            # Torch's own is three times as fast, but gives the cell only at the last step.
            table = torch.empty_like(x).index_copy(0, places, x).view(len(ends), -1, x.shape[1])
            start = [
                each[None].contiguous() for each in graph.past(self, 2 * self.width).chunk(2, 1)
            ]
            biases = self.from_input.linear.bias, self.from_state.linear.bias
            weights = [self.from_input.weight(), weight, *biases]
            every, *last = torch.lstm(
                table, start, weights, True, 1, 0.0, self.training, False, True
            )
            graph.state[self] = torch.cat(last, 2)[0].detach().float()
            return every.flatten(0, 1).index_select(0, places).float()

        def step(gates: Tensor, state: Tensor) -> Tensor:
            hidden, cell = state.chunk(2, 1)
            gates = gates + self.from_state.product(self.from_state.round_input(hidden), weight)
            admit, keep, new, show = gates.chunk(4, 1)
            cell = torch.addcmul(keep.sigmoid() * cell, admit.sigmoid(), new.tanh())
            return torch.cat([show.sigmoid() * cell.tanh(), cell], 1)

        return _over_time(self, 2 * self.width, step, self.from_input(x), graph)[:, : self.width]

    def lower(self, builder: Builder, x: Value, graph: None) -> Value:
        def gated(gate: Value, value: Value) -> Value:
            return builder.binary(Operator.MUL, builder.unary(Function.SIGMOID, gate), value)

        width, state = self.width, builder.state(self, 2 * self.width)
        recurrent = self.from_state.lower(builder, state[:width])
        gates = builder.binary(Operator.ADD, self.from_input.lower(builder, x), recurrent)
        admit, keep, new, show = (gates[at : at + width] for at in range(0, 4 * width, width))
        added = gated(admit, builder.unary(Function.TANH, new))
        cell = builder.binary(Operator.ADD, gated(keep, state[width:]), added)
        hidden = gated(show, builder.unary(Function.TANH, cell))
        builder.keep(hidden + cell)
        return hidden


def _over_time(
    layer: nn.Module,
    width: int,
    step: Callable[[Tensor, Tensor], Tensor],
    gates: Tensor,
    graph: Graph,
) -> Tensor:
    """The state after each row. All lives take their first row together, then their second."""
    state, (places, ends) = graph.past(layer, width), graph.by_life
    lengths = ends.diff(prepend=ends.new_zeros(1))
    ticks, lives = int(lengths.max()), len(lengths)
    cells = (places - (ends - lengths)[graph.lives]) * lives + graph.lives
    table = gates.new_zeros(ticks * lives, gates.shape[1]).index_copy(0, cells, gates)
    states = []
    for tick in table.view(ticks, lives, -1):
        state = step(tick, state)
        states.append(state)
    every = torch.cat(states)
    graph.state[layer] = every.detach()[(lengths - 1) * lives + torch.arange(lives).to(cells)]
    return every.index_select(0, cells)
