"""From a torch module to a plan, through torch.fx with our layers as leaves."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import fx, nn

from edgeguard_export.plan.builder import Builder
from edgeguard_export.plan.ops import Function, Kind, Operator, Plan, Value
from edgeguard_runtime.errors import ExportError

_CHANNEL_AXIS = (1, -1)


def trace(network: nn.Module, feature_count: int, edge_feature_count: int) -> Plan:
    """`network(features, edge_features, graph)` returns tensors by name, "probabilities" first.

    Names that start with an underscore are for training only.
    """
    builder = Builder(feature_count, edge_feature_count)
    inputs = iter((builder.features, builder.edge_features, None))
    try:
        nodes = _Tracer().trace(network.eval()).nodes
    except (fx.proxy.TraceError, RuntimeError) as error:
        raise ExportError(f"The network branches on its input or its size: {error}") from None

    values: dict[fx.Node, Any] = {}
    for node in nodes:
        args: Any = fx.node.map_arg(node.args, values.__getitem__)
        kwargs: Any = fx.node.map_arg(node.kwargs, values.__getitem__)
        if node.op == "placeholder":
            values[node] = next(inputs)
        elif node.op == "get_attr":
            values[node] = operator.attrgetter(node.target)(network).detach().cpu().numpy()
        elif node.op == "call_module":
            values[node] = _lower_module(network.get_submodule(node.target), builder, args, kwargs)
        elif node.op == "output":
            values[node] = args[0]
        else:
            name = getattr(node.target, "__name__", node.target)
            values[node] = _lower_function(name, builder, args, dict(kwargs))

    outputs = values[node]
    if not isinstance(outputs, dict) or next(iter(outputs), None) != "probabilities":
        raise ExportError('The network must return a dictionary that starts with "probabilities".')
    return builder.finish({name: x for name, x in outputs.items() if not name.startswith("_")})


class _Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return hasattr(m, "lower") or super().is_leaf_module(m, module_qualified_name)


def _lower_module(module: Any, builder: Builder, args: Any, kwargs: Any) -> Value:
    if isinstance(module, nn.Dropout | nn.Identity):
        return args[0]
    if not hasattr(module, "lower"):
        raise ExportError(
            f"{type(module).__name__} cannot be exported. Use edgeguard_export.layers."
        )
    with torch.no_grad():
        return module.lower(builder, *args, **kwargs)


def _lower_function(name: str, builder: Builder, args: Any, kwargs: dict[str, Any]) -> Value:
    if name not in _FUNCTIONS:
        raise ExportError(f"{name} cannot be exported. Use: {', '.join(_FUNCTIONS)}.")
    if kwargs.pop("inplace", False):
        raise ExportError(f"{name} cannot be exported with inplace=True.")
    try:
        return _FUNCTIONS[name](builder, *args, **kwargs)
    except (TypeError, ValueError) as error:
        raise ExportError(f"{name} cannot be exported with these arguments: {error}") from None


def _arithmetic(which: Operator, builder: Builder, a: Any, b: Any) -> Value:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return builder.binary(which, a, b)
    flipped = not isinstance(a, tuple)
    x, constant = (b, a) if flipped else (a, b)
    if not isinstance(x, tuple):
        raise ExportError("Arithmetic on parameters alone cannot be exported; store its result.")
    constant = np.ravel(constant).astype(np.float64)
    x *= len(constant) if len(x) == 1 else 1
    match which:
        case Operator.ADD:
            return builder.affine(x, offset=constant)
        case Operator.SUB:
            return builder.affine(x, -1, constant) if flipped else builder.affine(x, 1, -constant)
        case Operator.MUL:
            return builder.affine(x, constant)
    if flipped:
        return builder.binary(which, builder.affine(x, 0, constant), x)
    return builder.affine(x, 1 / constant)


def _unary(function: Function, builder: Builder, x: Value) -> Value:
    return builder.unary(function, x)


def _gelu(builder: Builder, x: Value, approximate: str = "none") -> Value:
    if approximate != "tanh":
        raise ExportError('gelu can be exported only with approximate="tanh".')
    return _unary(Function.GELU, builder, x)


def _clamp(builder: Builder, x: Value, min: Any = None, max: Any = None) -> Value:
    low, high = -np.inf if min is None else min, np.inf if max is None else max
    return builder.affine(x, low=low, high=high)


def _along_channels(dim: int, what: str) -> None:
    if dim not in _CHANNEL_AXIS:
        raise ExportError(f"{what} can be exported only along the channels, dim=1.")


def _cat(_: Builder, tensors: list[Value], dim: int = 0) -> Value:
    _along_channels(dim, "cat")
    return sum(tensors, ())


def _slice(_: Builder, x: Value, index: Any) -> Value:
    match index:
        case (slice(start=None, stop=None, step=None), slice() as channels):
            return x[channels]
    raise ExportError("Only indexing of the form x[:, start:stop] can be exported.")


def _sum(builder: Builder, x: Value, dim: int = 0, keepdim: bool = False) -> Value:
    _along_channels(dim if keepdim else 0, "sum, with keepdim=True,")
    add = functools.partial(builder.binary, Operator.ADD)
    return functools.reduce(add, [(channel,) for channel in x])


def _softmax(builder: Builder, x: Value, dim: int = 0, **_: Any) -> Value:
    _along_channels(dim, "softmax")
    return builder.rowwise(Kind.SOFTMAX, len(x), x)


# By name, so that operators, torch's functions and tensors' methods all match.
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{each.name.lower(): functools.partial(_arithmetic, each) for each in Operator},
    **{each.name.lower(): functools.partial(_unary, each) for each in Function},
    "gelu": _gelu,
    "truediv": functools.partial(_arithmetic, Operator.DIV),
    "neg": lambda builder, x: builder.affine(x, -1),
    "relu": lambda builder, x: builder.affine(x, low=0),
    "detach": lambda _, x: x,
    "clamp": _clamp,
    "cat": _cat,
    "getitem": _slice,
    "sum": _sum,
    "softmax": _softmax,
}
