"""A GRU whose state belongs to each node."""

import torch
from torch import Tensor, nn

from edgeguard_export.layers.dense import Dense
from edgeguard_export.layers.graph import Graph
from edgeguard_export.layers.width import Axis, Width, length
from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import Kind, Value


class GRU(nn.Module):
    """Steps as `torch.nn.GRUCell` does. A node starts from zero, and is frozen while absent."""

    def __init__(self, inputs: Axis, width: Width | int) -> None:
        super().__init__()
        self.width = length(width)
        self.from_input = Dense(inputs, [width] * 3)  # reset, update, candidate
        self.from_state = Dense(width, [width] * 3)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        """`[rows, inputs]` to `[rows, width]`. Only the recurrent half loops over time."""
        state = graph.state.get(self)
        if state is None:
            state = x.new_zeros(int(graph.lives.max()) + 1, self.width)
        ticks, lives = int(graph.steps.max()) + 1, len(state)
        cells = graph.steps * lives + graph.lives
        present = x.new_zeros(ticks * lives, 1).index_fill_(0, cells, 1).view(ticks, lives, 1)
        inputs = x.new_zeros(ticks * lives, 3 * self.width).index_copy(0, cells, self.from_input(x))

        weight, states = self.from_state.weight(), []
        for gates, here in zip(inputs.view(ticks, lives, -1), present, strict=True):
            x_gates, x_candidate = gates.split(2 * self.width, 1)
            recurrent = self.from_state.product(self.from_state.round_input(state), weight)
            h_gates, h_candidate = recurrent.split(2 * self.width, 1)
            reset, update = (x_gates + h_gates).sigmoid().chunk(2, 1)
            candidate = torch.addcmul(x_candidate, reset, h_candidate).tanh()
            state = torch.lerp(state, candidate, (1 - update) * here)
            states.append(state)
        graph.state[self] = state.detach()
        return torch.cat(states).index_select(0, cells)

    def lower(self, builder: Builder, x: Value, graph: None) -> Value:
        matrices = self.from_input.matrix(len(x)), self.from_state.matrix(self.width)
        state = builder.rowwise(
            Kind.GRU, self.width, x, builder.state(self, self.width), matrices=matrices
        )
        builder.keep(state)
        return state
