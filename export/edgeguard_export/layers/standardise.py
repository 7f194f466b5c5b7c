"""Input conditioning, in FP32."""

import torch
from torch import Tensor, nn

from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import Value


class Standardise(nn.Module):
    """Centres and scales each channel as `fit` found it, and clamps at `limit` deviations."""

    gain: Tensor
    offset: Tensor

    def __init__(self, width: int, limit: float = 8.0) -> None:
        super().__init__()
        self.limit = limit
        self.register_buffer("gain", torch.ones(width))
        self.register_buffer("offset", torch.zeros(width))

    def fit(self, x: Tensor) -> None:
        """A channel that never varied taught the network nothing, so it is switched off."""
        if len(x) > 1:
            deviation, mean = torch.std_mean(x.double(), dim=0)
            gain = torch.where(deviation > 1e-6 * mean.abs().clamp(min=1e-6), 1 / deviation, 0)
            self.gain.copy_(gain)
            self.offset.copy_(-mean * gain)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.offset, x, self.gain).clamp(-self.limit, self.limit)

    def lower(self, builder: Builder, x: Value) -> Value:
        gain, offset = self.gain.cpu().numpy(), self.offset.cpu().numpy()
        return builder.affine(x, gain, offset, -self.limit, self.limit)
