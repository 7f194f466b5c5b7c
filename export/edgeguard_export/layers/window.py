"""A node's recent rows, and the layers that work along them.

Their tensors are `[nodes * steps, channels]`, oldest step first, so that every layer and function
that stays within a row applies to them as it is.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from edgeguard_export.layers.dense import Dense
from edgeguard_export.layers.graph import Graph
from edgeguard_export.layers.width import Axis, Width, length, runs
from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import Kind, Matrix, Value
from edgeguard_runtime.errors import ExportError


class Window(nn.Module):
    """The raw features of each node's last rows. A newcomer's first row fills its window."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps

    def forward(self, graph: Graph) -> Tensor:
        return graph.windows.flatten(0, 1)

    def lower(self, builder: Builder, graph: None) -> Value:
        return builder.window(self.steps)


class Positions(nn.Module):
    """Sinusoids that tell the steps apart, to be joined to the input of an `Attention`."""

    table: Tensor  # [steps, width]

    def __init__(self, steps: int, width: int) -> None:
        super().__init__()
        angles = (
            (torch.arange(steps)[:, None] + 0.5) * torch.arange(1, width + 1) * torch.pi / steps
        )
        self.register_buffer("table", angles.cos(), persistent=False)

    def forward(self, graph: Graph) -> Tensor:
        return self.table.repeat(graph.rows, 1)

    def lower(self, builder: Builder, graph: None) -> Value:
        steps, width = self.table.shape
        return builder.along(Kind.POSITIONS, steps, width, (), constants=self.table.T.cpu().numpy())


class Convolution(nn.Module):
    """`torch.nn.Conv1d` with a kernel of 3 and a padding of 1."""

    def __init__(self, steps: int, inputs: Axis, outputs: Axis, relu: bool = False) -> None:
        super().__init__()
        self.steps = steps
        self.dense = Dense([*runs(inputs)] * 3, outputs, relu)  # earlier, same, later

    def forward(self, x: Tensor) -> Tensor:
        padded = nn.functional.pad(x.view(-1, self.steps, x.shape[1]), (0, 0, 1, 1))
        taps = [padded[:, tap : tap + self.steps] for tap in range(3)]
        return self.dense(torch.cat(taps, 2).flatten(0, 1))

    def lower(self, builder: Builder, x: Value) -> Value:
        matrix = _float_matrix(self.dense, 3 * len(x))
        width, relu = len(matrix.weights), self.dense.relu
        return builder.along(
            Kind.CONVOLUTION, self.steps, width, x, option=relu, matrices=(matrix,)
        )


class Attention(nn.Module):
    """Multi-head self-attention among the steps. Returns the heads side by side."""

    def __init__(self, steps: int, inputs: Axis, depth: Width | int, heads: int) -> None:
        super().__init__()
        self.steps, self.heads = steps, heads
        self.dense = Dense(inputs, [depth] * (3 * heads))  # queries, keys, values

    def forward(self, x: Tensor) -> Tensor:
        parts = self.dense(x).view(len(x) // self.steps, self.steps, 3, self.heads, -1)
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        weights = (queries @ keys.mT * keys.shape[-1] ** -0.5).softmax(-1)
        return (weights @ values).transpose(1, 2).reshape(len(x), -1)

    def lower(self, builder: Builder, x: Value) -> Value:
        parts = self.dense.lower(builder, x)
        width = len(parts) // 3
        return builder.along(Kind.ATTENTION, self.steps, width, parts, option=self.heads - 1)


class BiLSTM(nn.Module):
    """One bidirectional layer of `torch.nn.LSTM`. Forward channels come first, then backward."""

    def __init__(self, steps: int, inputs: Axis, width: Width | int) -> None:
        super().__init__()
        self.steps, self.width = steps, length(width)
        # For each direction: input, forget, cell and output gates.
        self.from_input = Dense(inputs, [width] * 8)
        self.from_state = Dense(width, [width] * 8)

    def forward(self, x: Tensor) -> Tensor:
        layers = self.from_input, self.from_state
        halves = [
            each.chunk(2)
            for each in (*(d.weight() for d in layers), *(d.linear.bias for d in layers))
        ]
        weights = [pair[way] for way in range(2) for pair in halves]
        x = x.view(-1, self.steps, x.shape[1])
        start = x.new_zeros(2, len(x), self.width)
        return (
            torch.lstm(x, (start, start), weights, True, 1, 0.0, self.training, True, True)[0]
            .flatten(0, 1)
            .float()
        )

    def lower(self, builder: Builder, x: Value) -> Value:
        gates = self.from_input.lower(builder, x)
        matrices = (_float_matrix(self.from_state, self.width),)
        return builder.along(Kind.BILSTM, self.steps, 2 * self.width, gates, matrices=matrices)


class Pool(nn.Module):
    """From steps to nodes: a sum with a fixed weight for each step."""

    weights: Tensor

    def __init__(self, weights: ArrayLike) -> None:
        super().__init__()
        self.register_buffer("weights", torch.tensor(np.float32(weights)), persistent=False)  # type: ignore[arg-type]

    def forward(self, x: Tensor) -> Tensor:
        return (x.reshape(-1, len(self.weights), x.shape[1]) * self.weights[:, None]).sum(1)

    def lower(self, builder: Builder, x: Value) -> Value:
        constants = self.weights[None].cpu().numpy()
        return builder.along(Kind.POOL, len(self.weights), len(x), x, constants=constants)


def _float_matrix(dense: Dense, inputs: int) -> Matrix:
    if dense.int8:
        raise ExportError("Convolutions and LSTMs have no INT8 kernels. Leave them as FP16.")
    return dense.matrix(inputs)
