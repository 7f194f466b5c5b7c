"""The one layer with a weight matrix, and so the only one that knows about quantisation."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from edgeguard_export.layers.width import Axis, length, runs
from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import Kind, Matrix, Value
from edgeguard_runtime.errors import ExportError


class Dense(nn.Module):
    """`x W' + b`, then ReLU if asked. Weights ship as FP16, or as INT8 after `quantise`.

    A `precise` layer is never quantised or run in half precision: use it for geometry.
    """

    def __init__(
        self, inputs: Axis, outputs: Axis, relu: bool = False, precise: bool = False
    ) -> None:
        super().__init__()
        self.inputs, self.outputs = runs(inputs), runs(outputs)
        self.relu, self.precise, self.int8 = relu, precise, False
        self.round_input: Any = nn.Identity()
        self.linear: Any = nn.Linear(length(inputs), length(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.product(self.round_input(x), self.weight())

    def weight(self) -> Tensor:
        """The weights as the device has them; a float layer trains on unrounded ones."""
        if self.int8:
            return self.linear.quant_weight().value
        return self.linear.weight if self.training else self.linear.weight.half().float()

    def product(self, rounded_input: Tensor, weight: Tensor) -> Tensor:
        """`forward` in parts, for layers that reuse a rounded input or weight."""
        device = weight.device.type
        mixed = torch.is_autocast_enabled(device) and not (self.precise or self.int8)
        with torch.autocast(device, torch.get_autocast_dtype(device), mixed):
            y = nn.functional.linear(rounded_input, weight, self.linear.bias).float()
        return y.relu() if self.relu else y

    def quantise(self, input_limit: float) -> None:
        """Switches to INT8: weights by output channel, and inputs within `input_limit` at first."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about parts of Brevitas that are not used here
            from brevitas import nn as qnn
            from brevitas.quant import scaled_int

        plain = self.linear
        self.linear = qnn.QuantLinear(
            plain.in_features, plain.out_features, weight_quant=scaled_int.Int8WeightPerChannelFloat
        )
        self.linear.weight.data, self.linear.bias.data = plain.weight.data, plain.bias.data
        self.round_input = qnn.QuantIdentity(
            scaled_int.Int8ActPerTensorFloatMinMaxInit, min_val=-input_limit, max_val=input_limit
        )
        self.int8 = True
        self.to(plain.weight.device).train(self.training)

    def matrix(self, inputs: int) -> Matrix:
        weights, bias = _array(self.weight()), _array(self.linear.bias)
        if inputs != weights.shape[1]:
            raise ExportError(f"A dense layer of {weights.shape[1]} inputs is given {inputs}.")
        if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
            raise ExportError(
                "A weight is not finite, or is above 65,504 and so does not fit FP16. "
                "Standardise the inputs and train again."
            )
        if not self.int8:
            return Matrix(weights.astype(np.float16), bias, np.empty(0, np.float32))
        steps = _array(self.linear.quant_weight().scale).reshape(-1)
        levels = np.rint(weights / steps[:, None]).astype(np.int8)
        return Matrix(levels, bias, steps, float(self.round_input.act_quant.scale()))

    def lower(self, builder: Builder, x: Value) -> Value:
        matrix = self.matrix(len(x))
        outputs = len(matrix.weights)
        return builder.rowwise(Kind.DENSE, outputs, x, option=self.relu, matrices=(matrix,))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()
