"""Muon for weight matrices, and AdamW for the rest, as one optimiser.

`torch.optim.Muon` takes matrices alone, and works in bfloat16, which most CPUs only emulate.
"""

from typing import Any

import torch
from torch import Tensor, nn

_NARROWEST = 9  # rows or columns; a thinner matrix is a set of vectors
_MOMENTUM = 0.9
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 5  # Jordan et al., 2024


class Muon(torch.optim.AdamW):
    def __init__(self, network: nn.Module, rate: float, weight_decay: float) -> None:
        """Steps of a matrix have a root mean square of about 0.2 `rate`, as AdamW's do."""
        weights = list(network.parameters())
        wide = [each.dim() == 2 and min(each.shape) >= _NARROWEST for each in weights]
        groups = [
            {
                "params": [w for w, is_wide in zip(weights, wide, strict=True) if is_wide == which],
                "lr": lr,
            }
            for which, lr in ((True, rate), (False, rate / 2))
        ]
        super().__init__(groups, betas=(0.9, 0.98), weight_decay=weight_decay, foreach=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weights in (each for each in group["params"] if each.grad is not None):
            state = self.state[weights]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weights))
            momentum = state["momentum"].lerp_(weights.grad, 1 - _MOMENTUM)
            direction = _orthogonal(weights.grad.lerp(momentum, _MOMENTUM))
            weights.mul_(1 - group["lr"] * group["weight_decay"])
            weights.sub_(direction, alpha=0.2 * group["lr"] * max(weights.shape) ** 0.5)
            weights.grad = None  # so that AdamW passes over it
        super().step()


def _orthogonal(matrix: Tensor) -> Tensor:
    """The same singular vectors with singular values near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    (a, b, c), x = _QUINTIC, matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        square = x @ x.T
        x = torch.addmm(x, torch.addmm(square, square, square, beta=b, alpha=c), x, beta=a)
    return x
