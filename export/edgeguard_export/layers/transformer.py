"""The parts of a causal Transformer that takes one row at a time."""

import torch
from torch import Tensor, nn

from edgeguard_export.layers.dense import Dense
from edgeguard_export.layers.graph import Graph
from edgeguard_export.layers.history import Trail
from edgeguard_export.layers.width import Axis, Width
from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import NORM_EPSILON, Kind, Value


class LayerNorm(nn.Module):
    """Without gain or bias, which the dense layer after it can supply."""

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.layer_norm(x, x.shape[1:], eps=NORM_EPSILON)

    def lower(self, builder: Builder, x: Value) -> Value:
        return builder.rowwise(Kind.NORMALISE, len(x), x)


class CachedAttention(nn.Module):
    """Multi-head attention of each row over its node's last `steps`, itself included. Their keys
    and values are state, and zeros before the first row. Returns the heads side by side.

    Order enters as a penalty on age (ALiBi), steep for the first head and slight for the last.
    """

    bias: Tensor  # [heads, steps], oldest first

    def __init__(self, steps: int, inputs: Axis, depth: Width | int, heads: int) -> None:
        super().__init__()
        self.dense = Dense(inputs, [depth] * (3 * heads))  # queries, keys, values
        slopes = 2 ** torch.linspace(-1, -7, heads)
        self.register_buffer("bias", slopes[:, None] * torch.arange(1 - steps, 1), persistent=False)

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        """Cuts the trail into blocks of `steps`. Each attends to itself and the one before."""
        (heads, steps), parts = self.bias.shape, self.dense(x)
        width = parts.shape[1] // 3
        past = graph.past(self, steps * 2 * width).view(-1, steps, 2 * width)
        trail = Trail.of(parts[:, width:], past, graph)
        graph.state[self] = trail.last(steps)

        blocks, numbers = (trail.cells // steps).unique(return_inverse=True)
        places = numbers * steps + trail.cells % steps
        queries = parts.new_zeros(len(blocks) * steps, width).index_copy(
            0, places, parts[:, :width]
        )
        seen = blocks[:, None] * steps + torch.arange(-steps, steps, device=x.device)
        cached = trail.values.index_select(0, seen.ravel().clamp(max=len(trail.values) - 1))
        keys, values = cached.view(len(blocks), 2 * steps, 2, heads, -1).permute(2, 0, 3, 1, 4)
        queries = queries.view(len(blocks), steps, heads, -1).transpose(1, 2)
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, self._band())
        return mixed.transpose(1, 2).reshape(-1, width).index_select(0, places).float()

    def lower(self, builder: Builder, x: Value, graph: None) -> Value:
        return builder.cached_attention(self, self.dense.lower(builder, x), self.bias.cpu().numpy())

    def _band(self) -> Tensor:
        """[1, heads, steps, 2 * steps]: the bias, for a block's queries over both blocks' keys."""
        steps = self.bias.shape[1]
        padded = nn.functional.pad(self.bias, (steps, steps - 1), value=-torch.inf)
        return padded.unfold(1, 2 * steps, 1).flip(1)[None]
