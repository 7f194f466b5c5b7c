import onnx
import pytest
import torch
from torch import nn

from edgeguard import ExportError
from edgeguard_export.layers import GRU, Dense, FromSource, SumEdges
from edgeguard_export.plan.layout import lay_out
from edgeguard_export.plan.ops import Domain, Kind
from edgeguard_export.plan.trace import trace
from edgeguard_runtime.modelfile.locate import locate
from networks import Network


def plan_of(function, *layers):
    return trace(Network(function, *layers), 4, 2)


def test_constants_fold_and_dead_work_goes():
    def function(x, e, graph):
        x.exp()
        return ((x + 1) * 2 - 3).clamp(min=0)

    ops = plan_of(function).ops
    assert Kind.UNARY not in [op.kind for op in ops]
    (folded,) = [op for op in ops if op.kind is Kind.AFFINE and op.width == 4]
    assert folded.constants[0].tolist() == [2, -1, 0, float("inf")]


def test_a_chain_is_one_stage_in_constant_memory():
    def chain(x, e, graph):
        for _ in range(50):
            x = x.tanh()
        return x

    layout = lay_out(plan_of(chain))
    assert len(layout.stages) == 1
    assert layout.kept[Domain.NODES] == 0
    assert layout.total[Domain.NODES] <= 12


def test_work_on_edges_shares_a_stage():
    def function(x, e, graph, source, total):
        return torch.cat([total(e.exp(), graph), total(source(x, graph), graph)], 1)

    layout = lay_out(plan_of(function, FromSource(), SumEdges()))
    assert [stage[0].domain for stage in layout.stages] == [
        Domain.NODES,
        Domain.EDGES,
        Domain.NODES,
    ]
    assert layout.kept[Domain.EDGES] == 0


@pytest.mark.parametrize(
    ("function", "layers", "message"),
    [
        (lambda x, e, g: x.sin(), [], "sin cannot be exported"),
        (lambda x, e, g, layer: layer(x), [nn.Linear(4, 2)], "Linear cannot be exported"),
        (lambda x, e, g: x[:, :2] + e, [], "cannot be mixed"),
        (lambda x, e, g: x[:, :2] + x[:, :3], [], "do not broadcast"),
        (lambda x, e, g: nn.functional.relu(x, inplace=True), [], "inplace=True"),
        (lambda x, e, g: torch.add(x, x, alpha=2), [], "with these arguments"),
        (lambda x, e, g, gru: gru(gru(x, g), g), [GRU(4, 4)], "called twice"),
        (lambda x, e, g: x[:1], [], "Only indexing"),
        (lambda x, e, g: x.softmax(0), [], "only along the channels"),
        (lambda x, e, g: x if x.sum() > 0 else -x, [], "branches"),
        (lambda x, e, g, layer: layer(x), [Dense(3, 2)], "3 inputs is given 4"),
        (lambda x, e, g, layer: layer(x, g), [SumEdges()], "needs values of edges"),
    ],
)
def test_what_cannot_be_exported_is_named(function, layers, message):
    with pytest.raises(ExportError, match=message):
        plan_of(function, *layers)


def test_onnx_is_old_enough_for_a_tx2():
    model = onnx.load(locate("dstf-gkan").with_suffix(".onnx"))
    assert (model.ir_version, [each.version for each in model.opset_import]) == (7, [13])
    assert not any(node.op_type.startswith("Scatter") for node in model.graph.node)
