"""Prepares a trained network for quantisation-aware training."""

from collections import defaultdict

import torch
from torch import Tensor, nn

from edgeguard.training.batches import Batch
from edgeguard.training.observe import observe
from edgeguard_export.layers import Dense

_CLIPPED_SHARE = 1e-4  # of a layer's inputs, which may lie beyond its first INT8 range


def quantise(network: nn.Module, batch: Batch) -> nn.Module:
    """Switches every dense layer that allows it to INT8, with a range that suits `batch`."""
    layers = [
        layer for layer in network.modules() if isinstance(layer, Dense) and not layer.precise
    ]
    limits: dict[nn.Module, float] = defaultdict(lambda: 1e-3)

    def see(rounding: nn.Module, x: Tensor) -> None:
        largest = torch.topk(x.abs().ravel(), 1 + int(x.numel() * _CLIPPED_SHARE)).values
        limits[rounding] = max(limits[rounding], largest[-1].item())

    observe(network, batch, [layer.round_input for layer in layers], see)
    for layer in layers:
        layer.quantise(limits[layer.round_input])
    return network
