"""Input conditioning, in FP32."""

import torch
from torch import Tensor, nn

from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import Function, Kind, Value


class Scaler(nn.Module):
    """A layer that is fitted to a sample of its input before training, and then fixed."""

    def fit(self, x: Tensor) -> None:
        raise NotImplementedError


class Standardise(Scaler):
    """Centres and scales each channel as `fit` found it, and clamps at `limit` deviations.

    Of two channels that are correlated above `max_correlation`, the later is switched off.
    """

    gain: Tensor
    offset: Tensor

    def __init__(self, width: int, limit: float = 8.0, max_correlation: float = 1.0) -> None:
        super().__init__()
        self.limit, self.max_correlation = limit, max_correlation
        self.register_buffer("gain", torch.ones(width))
        self.register_buffer("offset", torch.zeros(width))

    def fit(self, x: Tensor) -> None:
        """A channel that never varied taught the network nothing, so it is switched off."""
        if len(x) < 2:
            return
        spread, centre = self.spread_and_centre(x.double())
        gain = torch.where(spread > 1e-6 * centre.abs().clamp(min=1e-6), 1 / spread, 0)
        if self.max_correlation < 1:
            alike = torch.corrcoef(x.T.double()).reshape(len(gain), -1).abs() > self.max_correlation
            for channel in range(len(gain)):
                if (alike[channel, :channel] & (gain[:channel] > 0)).any():
                    gain[channel] = 0
        self.gain.copy_(gain)
        self.offset.copy_(-centre * gain)

    def spread_and_centre(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return torch.std_mean(x, dim=0)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.offset, x, self.gain).clamp(-self.limit, self.limit)

    def lower(self, builder: Builder, x: Value) -> Value:
        gain, offset = self.gain.cpu().numpy(), self.offset.cpu().numpy()
        return builder.affine(x, gain, offset, -self.limit, self.limit)


class MinMax(Standardise):
    """Scales each channel's range to a length of 4, around its mean."""

    def spread_and_centre(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return (x.amax(0) - x.amin(0)) / 4, x.mean(0)


class SignedLog(Scaler):
    """Tames heavy tails: `sign(x) log(1 + |x| / unit)`.

    A channel's unit is a small value of its own, so seconds and microseconds give the same result.
    """

    gain: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("gain", torch.ones(width))

    def fit(self, x: Tensor) -> None:
        if len(x):
            units = x.abs().where(x != 0, torch.nan).T.nanquantile(0.05, 1)
            self.gain.copy_(1 / units.nan_to_num(1).clamp(min=1e-12))

    def forward(self, x: Tensor) -> Tensor:
        return (x * self.gain).abs().log1p().copysign(x)

    def lower(self, builder: Builder, x: Value) -> Value:
        x = builder.affine(x, self.gain.cpu().numpy())
        return builder.rowwise(Kind.UNARY, len(x), x, option=Function.SIGNED_LOG)
