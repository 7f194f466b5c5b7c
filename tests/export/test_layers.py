import numpy as np
import pytest
import torch

from edgeguard_export.layers import KAN, Graph, Standardise, SumNeighbours

FINE, COARSE = torch.zeros(256, 1), torch.ones(256, 1)
GRID = torch.linspace(-3, 3, 256)[:, None]


@pytest.fixture
def kan():
    torch.manual_seed(0)
    layer = KAN(1, 2)
    with torch.no_grad():
        layer.dense.linear.weight[:, : layer.functions].normal_()
    return layer


@pytest.mark.parametrize("grid", [FINE, COARSE], ids=["fine", "coarse"])
def test_refinement_keeps_the_function(kan, grid):
    before = kan(GRID, grid)
    for interval in (1, 1, 6):
        kan.refine(interval)
    assert kan.grid == pytest.approx([-1, -0.6, -0.5, -0.4, -0.2, 0.2, 0.6, 0.8, 1])
    assert not kan.refinable
    torch.testing.assert_close(kan(GRID, grid), before, atol=3e-3, rtol=0)


@torch.no_grad()
def test_the_coarse_grid_is_the_best_fit_with_one_inner_knot(kan):
    kan.dense.linear.weight[:, 0] = 0  # SiLU is the same on both grids
    x = GRID.double()
    powers = torch.cat([x**0, x, x**2, x**3, x.relu() ** 3], 1)
    fit = powers @ torch.linalg.lstsq(powers, kan(GRID, FINE).double()).solution
    torch.testing.assert_close(kan(GRID, COARSE), fit.float(), atol=2e-3, rtol=0)


def test_a_splines_gradient_is_its_slope(kan):
    x = GRID.clone().requires_grad_()
    y = kan(x, FINE)[:, 0]
    y.sum().backward()
    slope = np.gradient(y.detach().numpy(), GRID[:, 0].numpy())
    np.testing.assert_allclose(x.grad[1:-1, 0], slope[1:-1], atol=1e-3)


def test_the_largest_gradient_is_where_the_error_is(kan):
    kan(torch.full((4, 1), 1.2), torch.zeros(4, 1)).sum().backward()
    assert kan.interval_gradients().argmax() == 3


def test_a_straight_spline_is_not_rough(kan):
    curved = kan.roughness()
    with torch.no_grad():
        kan.dense.linear.weight[:, 1 : kan.functions] = torch.linspace(-1, 1, kan.functions - 1)
    assert kan.roughness() < 1e-3 * curved


def test_the_gradient_of_a_sum_goes_back_along_the_edges():
    graph = Graph(
        torch.tensor([0, 0, 1]),
        torch.tensor([2, 2, 0]),
        torch.zeros(3),
        torch.arange(3),
        torch.zeros(3, 0, 1),
    )
    x = torch.ones(3, 1, requires_grad=True)
    (SumNeighbours()(x, graph)[:, 0] * torch.tensor([1, 10, 100])).sum().backward()
    assert x.grad[:, 0].tolist() == [200, 1, 0]


def test_a_constant_input_is_ignored():
    layer = Standardise(2)
    layer.fit(torch.tensor([[1.0, 5], [3, 5]]))
    assert layer(torch.tensor([[2.0, 1e9], [1e9, 0]])).tolist() == [[0, 0], [8, 0]]
