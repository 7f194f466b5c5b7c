"""A Kolmogorov-Arnold layer: a learned cubic spline, plus SiLU, from each input to each output."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.interpolate import BSpline
from torch import Tensor, nn

from edgeguard_export.layers.dense import Dense
from edgeguard_export.layers.width import Axis, length, runs
from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import SPLINE_LEVELS, Basis, Kind, Value

DEGREE = 3
INTERVALS, MAX_INTERVALS = 5, 8
# SiLU, then the B-splines. There is room for the finest grid from the start, so that refinement
# changes no shape; export leaves out what is unused.
SLOTS = 1 + MAX_INTERVALS + DEGREE

_LEVELS = np.linspace(-1, 1, SPLINE_LEVELS)
_COARSE_KNOTS = np.array([-1.0, 0.0, 1.0])


class KAN(nn.Module):
    """Inputs are clamped to `[-limit, limit]` and rounded to 256 levels, so the basis is a table.

    Rows marked coarse see each spline's best fit on a grid of two intervals. Both grids therefore
    share one set of weights.
    """

    knots: Tensor  # [MAX_INTERVALS + 1] within [-1, 1]; unused ones repeat the last
    table: Tensor  # [2 * SPLINE_LEVELS, SLOTS] the fine grid's rows, then the coarse grid's

    def __init__(self, inputs: Axis, outputs: Axis, limit: float = 3.0) -> None:
        super().__init__()
        self.limit = limit
        self.dense = Dense([replace(run, each=SLOTS) for run in runs(inputs)], outputs)
        self.register_buffer("knots", torch.ones(MAX_INTERVALS + 1, dtype=torch.float64))
        self.register_buffer("table", torch.zeros(2 * SPLINE_LEVELS, SLOTS))
        self._set_grid(np.linspace(-1, 1, INTERVALS + 1))
        with torch.no_grad():
            # Close to a plain layer at first: SiLU carries the signal, and the splines are faint.
            weights = self._by_slot(self.dense.linear.weight).normal_(std=length(inputs) ** -0.5)
            weights[..., 0] *= 2 * limit
            weights[..., 1:] *= 0.1
            weights[..., self.functions :] = 0

    @property
    def grid(self) -> np.ndarray:
        return np.unique(self.knots.cpu().numpy())

    @property
    def functions(self) -> int:
        """How many slots are in use."""
        return len(self.grid) + DEGREE

    def forward(self, x: Tensor, coarse: Tensor) -> Tensor:
        """`x` is `[rows, inputs]`; rows where `coarse`, `[rows, 1]`, is positive use that grid."""
        gain, offset = self._to_level
        table = self.dense.round_input(self.table).detach()
        slopes = torch.gradient(self.table.view(2, SPLINE_LEVELS, SLOTS), dim=1)[0].flatten(0, 1)
        levels = (x * gain + offset).clamp(0, SPLINE_LEVELS - 1)
        basis = _Lookup.apply(levels, (coarse > 0) * SPLINE_LEVELS, table, slopes)
        return self.dense.product(basis.flatten(1), self.dense.weight())

    def roughness(self) -> Tensor:
        """The mean squared second derivative of the splines."""
        bends = self.table[:SPLINE_LEVELS:15, 1:].diff(2, 0) / (30 / (SPLINE_LEVELS - 1)) ** 2
        weights = self._by_slot(self.dense.linear.weight)[..., 1:]
        return ((weights @ (bends.T @ bends / len(bends))) * weights).sum(-1).mean()

    def interval_gradients(self) -> np.ndarray:
        """For each interval, the norm of the last gradient of the coefficients that act on it."""
        energy = self._by_slot(self.dense.linear.weight.grad).square().sum((0, 1)).cpu().numpy()
        return np.sqrt(np.convolve(energy[1 : self.functions], np.ones(DEGREE + 1), "valid"))

    @property
    def refinable(self) -> bool:
        return self.functions < SLOTS

    @torch.no_grad()
    def refine(self, interval: int) -> None:
        """Halves an interval. The new splines span the old ones, so the function stays the same."""
        old = self.grid
        new = np.insert(old, interval + 1, old[interval : interval + 2].mean())
        change = np.linalg.lstsq(_splines(new), _splines(old))[0]
        weights = self._by_slot(self.dense.linear.weight)[..., 1:]
        weights[..., : len(change)] = weights[..., : len(change) - 1] @ weights.new_tensor(change.T)
        self._set_grid(new)

    def lower(self, builder: Builder, x: Value, coarse: Value) -> Value:
        matrix, used = self.dense.matrix(len(x) * SLOTS), self.functions
        outputs = len(matrix.weights)
        weights = matrix.weights.reshape(outputs, len(x), SLOTS)[..., :used].reshape(outputs, -1)
        table = self.dense.round_input(self.table).cpu().numpy().reshape(2, -1, SLOTS)[..., :used]
        if matrix.int8:
            table = np.rint(table / matrix.input_step)
        basis = Basis(*self._to_level, table.astype(weights.dtype))
        matrices = (matrix._replace(weights=weights),)
        return builder.rowwise(Kind.SPLINE, outputs, x, coarse, matrices=matrices, basis=basis)

    @property
    def _to_level(self) -> tuple[float, float]:
        middle = (SPLINE_LEVELS - 1) / 2
        return middle / self.limit, middle

    @staticmethod
    def _by_slot(weights: Tensor) -> Tensor:
        return weights.view(len(weights), -1, SLOTS)

    def _set_grid(self, grid: np.ndarray) -> None:
        fine, coarse = _splines(grid), _splines(_COARSE_KNOTS)
        table = np.zeros((2, SPLINE_LEVELS, SLOTS))
        # SiLU over its input's limit, so that one INT8 step suits the whole table.
        table[..., 0] = _LEVELS / (1 + np.exp(-self.limit * _LEVELS))
        table[0, :, 1 : 1 + fine.shape[1]] = fine
        table[1, :, 1 : 1 + fine.shape[1]] = coarse @ np.linalg.lstsq(coarse, fine)[0]
        self.table.copy_(torch.from_numpy(table).flatten(0, 1).half())
        self.knots[: len(grid)] = torch.from_numpy(grid)


def _splines(grid: np.ndarray) -> np.ndarray:
    """`[levels, functions]`: the cubic B-splines on a grid."""
    margin = np.arange(1, DEGREE + 1) * 2 / INTERVALS
    knots = np.concatenate([-1 - margin[::-1], grid, 1 + margin])
    return BSpline.design_matrix(_LEVELS, knots, DEGREE).toarray()


class _Lookup(torch.autograd.Function):
    """Rows of a table, with the gradient of the smooth functions that it samples."""

    @staticmethod
    def forward(ctx: Any, levels: Tensor, first: Tensor, table: Tensor, slopes: Tensor) -> Tensor:
        rows = levels.nan_to_num().round().long() + first
        ctx.save_for_backward(rows, slopes)
        return nn.functional.embedding(rows, table)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        rows, slopes = ctx.saved_tensors
        terms = nn.functional.embedding(rows, slopes).mul_(gradients[0])
        return terms @ terms.new_ones(SLOTS), None, None, None
