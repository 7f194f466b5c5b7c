"""Structured pruning: whole channels go, so the network really is smaller."""

from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from edgeguard_export.layers import Dense, Width


def channel_norms(network: nn.Module) -> dict[str, Tensor]:
    """For each named width, the norm of all weights that write or read each of its channels."""
    energy: dict[str, Tensor | float] = defaultdict(float)
    for layer in network.modules():
        if isinstance(layer, Dense):
            squares = layer.linear.weight.square()
            for runs, sums in ((layer.outputs, squares.sum(1)), (layer.inputs, squares.sum(0))):
                for run, part in _parts(runs, sums):
                    if run.name:
                        energy[run.name] += part.sum(1)
    return {name: torch.as_tensor(sums + 1e-12).sqrt() for name, sums in energy.items()}


def group_sparsity(network: nn.Module) -> Tensor:
    """The L2,1 norm over channels, which empties the ones that the task can do without."""
    return torch.cat(list(channel_norms(network).values())).sum()


@torch.no_grad()
def prune(large: nn.Module, small: nn.Module, widths: dict[str, int]) -> nn.Module:
    """Fills `small`, the same network built at `widths`, with the strongest channels."""
    kept = {
        name: norms.topk(widths[name]).indices.sort().values.cpu()
        for name, norms in channel_norms(large).items()
    }

    def entries(runs: tuple[Width, ...], length: int) -> Tensor:
        parts = _parts(runs, torch.arange(length))
        return torch.cat(
            [(part[kept[run.name]] if run.name else part).ravel() for run, part in parts]
        )

    weights = large.state_dict()
    for name, layer in large.named_modules():
        if isinstance(layer, Dense):
            weight, bias = layer.linear.weight, layer.linear.bias
            rows, columns = (
                entries(layer.outputs, len(weight)),
                entries(layer.inputs, weight.shape[1]),
            )
            weights[f"{name}.linear.weight"] = weight[rows][:, columns]
            weights[f"{name}.linear.bias"] = bias[rows]
    small.load_state_dict(weights)
    return small


def _parts(runs: tuple[Width, ...], entries: Tensor) -> Iterator[tuple[Width, Tensor]]:
    """Each run with its entries, `[channels, each]`."""
    for run, part in zip(runs, entries.split([run.size * run.each for run in runs]), strict=True):
        yield run, part.view(run.size, run.each)
