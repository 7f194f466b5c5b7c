"""Statistics of what layers are given."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from edgeguard.training.batches import Batch
from edgeguard_export.layers import Standardise


@torch.no_grad()
def observe(
    network: nn.Module,
    batch: Batch,
    layers: Iterable[nn.Module],
    see: Callable[[nn.Module, Tensor], None],
) -> None:
    """Runs a batch, and calls `see(layer, input)` just before each of these layers runs."""
    hooks = [layer.register_forward_pre_hook(lambda it, args: see(it, args[0])) for layer in layers]
    batch.through(network.eval())
    for hook in hooks:
        hook.remove()


def fit_scalers(network: nn.Module, batch: Batch) -> None:
    scalers = [layer for layer in network.modules() if isinstance(layer, Standardise)]
    observe(network, batch, scalers, Standardise.fit)  # type: ignore[arg-type]
