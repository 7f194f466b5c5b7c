"""What overflows in FP16 stays finite: on our kernels, and in model.onnx when an engine such as
TensorRT runs all of it in half precision."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from edgeguard import ExportError
from edgeguard_export.layers import CachedAttention, Dense, GraphAttention, LayerNorm
from networks import ENGINES, Exported, Network

LARGE = np.float32([[300, -300, 290, -310], [300, 301, 299, 302], [300] * 4, [0] * 4])


def normalised(folder):
    network = Network(lambda x, e, graph, layer: layer(x), LayerNorm())
    return Exported(network, [{"features": LARGE}], folder)


def in_half_precision(exported, **inputs):
    model = onnx.load(exported.path.with_suffix(".onnx"))
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            halves = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(halves, tensor.name))
    with np.errstate(over="ignore"):
        outputs = ReferenceEvaluator(model).run(None, {k: np.float16(x) for k, x in inputs.items()})
    assert outputs[0].dtype == np.float16
    return outputs[0][:, 2:]


@pytest.mark.parametrize("engine", ENGINES)
def test_activations_near_300_go_through_a_layer_norm(engine, tmp_path):
    centred = LARGE - LARGE.mean(1, keepdims=True)
    expected = centred / np.sqrt(LARGE.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(normalised(tmp_path).on(engine), expected, atol=1e-3)


def test_they_do_so_in_half_precision_too(tmp_path):
    exported = normalised(tmp_path)
    got = in_half_precision(exported, features=LARGE)
    np.testing.assert_allclose(got, exported.expected, atol=0.2)
    np.testing.assert_allclose(got[0], exported.expected[0], atol=0.01)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_node_whose_every_edge_is_masked_attends_to_nothing(engine, tmp_path):
    network = Network(lambda x, e, graph, layer: layer(x, e, graph), GraphAttention(4, 1, 3))
    tick = {"features": LARGE, "edges": [(0, 1)], "edge_features": [[1.0]]}
    got = Exported(network, [tick], tmp_path).on(engine)
    assert np.isfinite(got).all()
    assert not got[[0, 2, 3]].any()


def masked_out(folder):
    """Once the cache is full, every step scores -10,000, as a mask would make it."""
    layer = CachedAttention(16, 1, 1, heads=1)
    with torch.no_grad():
        layer.dense.linear.weight[:, 0] = torch.tensor([100.0, -100, 1])
        layer.dense.linear.bias.zero_()
    network = Network(lambda x, e, graph, layer: layer(x, graph), layer)
    return Exported(network, [{"features": [[1.0]]}] * 20, folder)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_fully_masked_row_of_attention_is_finite(engine, tmp_path):
    got = masked_out(tmp_path).on(engine)[:, 0]
    np.testing.assert_allclose(got, [0] * 15 + [1] * 5, atol=1e-5)


def test_it_is_so_in_half_precision_too(tmp_path):
    state = [[0] * 4 + [-100] * 16 + [1] * 16]
    got = in_half_precision(masked_out(tmp_path), features=[[1]], state=state)
    np.testing.assert_allclose(got, [[1]], atol=0.01)


def test_a_weight_above_65504_is_refused_at_export(tmp_path):
    layer = Dense(4, 2)
    layer.linear.weight.data[0, 0] = 66_000
    with pytest.raises(ExportError, match="65,504"):
        Exported(
            Network(lambda x, e, graph, layer: layer(x), layer), [{"features": LARGE}], tmp_path
        )
