"""The layers that mix a sensor row with those before it. Each maps [rows, model] to the same."""

from collections.abc import Mapping

from torch import Tensor, nn

from edgeguard_export.layers import GRU, LSTM, CachedAttention, Dense, Graph, Width

WINDOW, _HEADS = 32, 4


class Attend(nn.Module):
    def __init__(self, widths: Mapping[str, Width], layer: int) -> None:
        super().__init__()
        depth = widths[f"head{layer}"]
        self.mix = CachedAttention(WINDOW, widths["model"], depth, _HEADS)
        self.project = Dense([depth] * _HEADS, widths["model"])

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return self.project(self.mix(x, graph))


class Gru(nn.Module):
    cell: type[GRU | LSTM] = GRU

    def __init__(self, widths: Mapping[str, Width], layer: int) -> None:
        super().__init__()
        self.mix = self.cell(widths["model"], widths[f"cell{layer}"])
        self.project = Dense(widths[f"cell{layer}"], widths["model"])

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return self.project(self.mix(x, graph))


class Lstm(Gru):
    cell = LSTM
