"""The structure of a batch, and the layers that move values along its edges."""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import Domain, Kind, Op, Value


@dataclass
class Graph:
    """Ticks as one disjoint graph. A row is a node at one tick; the device runs one tick."""

    sources: Tensor  # [edges] rows
    destinations: Tensor  # [edges] rows
    steps: Tensor  # [rows] the row's tick, from 0
    lives: Tensor  # [rows] from 0; rows with the same number share recurrent state
    windows: Tensor  # [rows, steps, features] each row after those before it in its life
    # By recurrent layer, [lives, width]: read before the first tick, and replaced after the last.
    state: dict[nn.Module, Tensor] = field(default_factory=dict)
    ticks: Tensor | None = None  # [rows] from 0; rows with the same number are of one tick
    affinity: tuple[Tensor, Tensor] | None = None  # left by `Affinity`: weights, and rows' places
    substitutes: tuple[Tensor, Tensor] | None = None  # rows and their values, for `Substitute`

    @property
    def rows(self) -> int:
        return len(self.steps)

    @cached_property
    def by_life(self) -> tuple[Tensor, Tensor]:
        """Each row's place when they are sorted by life and then by time, and each life's end."""
        order = (self.lives * (self.steps.max() + 1) + self.steps).argsort()
        return order.argsort(), self.lives.bincount().cumsum(0)

    def past(self, layer: nn.Module, width: int) -> Tensor:
        """`[lives, width]`: the state that a layer starts from."""
        if layer in self.state:
            return self.state[layer]
        return torch.zeros(len(self.by_life[1]), width, device=self.lives.device)

    @cached_property
    def degrees(self) -> Tensor:
        return torch.bincount(self.destinations, minlength=self.rows)[:, None].float()

    @cached_property
    def adjacency(self) -> tuple[Tensor, Tensor]:
        """Sparse `[destination, source]`, and its transpose."""
        return self._sparse(self.destinations, self.sources), self._sparse(
            self.sources, self.destinations
        )

    def _sparse(self, rows: Tensor, columns: Tensor) -> Tensor:
        ones = torch.ones(len(rows), device=rows.device)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that sparse tensors are in beta
            size = (self.rows, self.rows)
            return torch.sparse_coo_tensor(torch.stack([rows, columns]), ones, size).to_sparse_csr()


class Degree(nn.Module):
    """`[nodes, 1]`: how many edges lead into each node."""

    def forward(self, graph: Graph) -> Tensor:
        return graph.degrees

    def lower(self, builder: Builder, graph: None) -> Value:
        return builder.add(Op(Kind.DEGREE, Domain.NODES, 1))


class FromSource(nn.Module):
    """Gives each edge the values of the node that it leaves."""

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return x.index_select(0, graph.sources)

    def lower(self, builder: Builder, x: Value, graph: None) -> Value:
        return builder.across(Kind.FROM_SOURCE, Domain.EDGES, x, takes=Domain.NODES)


class FromDestination(nn.Module):
    """Gives each edge the values of the node that it enters."""

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        return x.index_select(0, graph.destinations)

    def lower(self, builder: Builder, x: Value, graph: None) -> Value:
        return builder.across(Kind.FROM_DESTINATION, Domain.EDGES, x, takes=Domain.NODES)


class SumEdges(nn.Module):
    """Sums, for each node, the values of the edges that enter it."""

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        index = graph.destinations[:, None].expand_as(x)
        return x.new_zeros(graph.rows, x.shape[1]).scatter_add(0, index, x)

    def lower(self, builder: Builder, x: Value, graph: None) -> Value:
        return builder.across(Kind.SUM_EDGES, Domain.EDGES, x, takes=Domain.EDGES)


class SumNeighbours(nn.Module):
    """`SumEdges` of `FromSource`, without a row for each edge.

    If `normalised`, it is a GCN's propagation: D^-1/2 (A + I) D^-1/2 x.
    """

    def __init__(self, normalised: bool = False) -> None:
        super().__init__()
        self.normalised = normalised

    def forward(self, x: Tensor, graph: Graph) -> Tensor:
        if not self.normalised:
            return _SparseProduct.apply(x, *graph.adjacency)
        scale = (graph.degrees + 1).rsqrt()
        x = x * scale
        return (x + _SparseProduct.apply(x, *graph.adjacency)) * scale

    def lower(self, builder: Builder, x: Value, graph: None) -> Value:
        return builder.across(Kind.SUM_NEIGHBOURS, Domain.NODES, x, Domain.NODES, self.normalised)


class _SparseProduct(torch.autograd.Function):
    """Keeps the transpose at hand; torch would rebuild it for every backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: Tensor, transpose: Tensor) -> Tensor:
        ctx.transpose = transpose
        with torch.autocast(x.device.type, enabled=False):
            return matrix @ x.contiguous()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transpose @ gradients[0].contiguous(), None, None
