"""What layers lower themselves with. It checks shapes, folds constants and drops dead work."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edgeguard_export.plan.ops import (
    MAX_WINDOW,
    STEP_MULTIPLE,
    Domain,
    Function,
    Kind,
    Op,
    Operator,
    Plan,
    Sink,
    Source,
    Value,
)
from edgeguard_runtime.errors import ExportError

_UNCLAMPED = (-np.inf, np.inf)
_LARGEST_FOLDED_OFFSET = 16  # (x - large) * gain is exact where x * gain - large is not


def domain_of(value: Value) -> Domain:
    domains = {channel.op.result_domain for channel in value}
    if len(domains) != 1:
        raise ExportError(
            "Values of nodes, of edges and of steps cannot be mixed. "
            "Move them with FromSource, FromDestination, SumEdges or Pool."
        )
    return domains.pop()


class Builder:
    def __init__(self, feature_count: int, edge_feature_count: int) -> None:
        self._ops: list[Op] = []
        self._next_state: Value = ()
        self._owners: list[object] = []
        self.features = self._load(Source.FEATURES, Domain.NODES, feature_count).result
        self.edge_features = self._load(
            Source.EDGE_FEATURES, Domain.EDGES, edge_feature_count
        ).result
        self._state = self._load(Source.STATE, Domain.NODES, 0)
        self._windows = self._load(Source.WINDOWS, Domain.STEPS, feature_count).result
        self._steps = self._cached = 0

    def add(self, op: Op) -> Value:
        self._ops.append(op)
        return op.result

    def rowwise(self, kind: Kind, width: int, a: Value, b: Value = (), **fields: Any) -> Value:
        """An operation that stays within each row."""
        return self.add(Op(kind, domain_of(a + b), width, a, b, **fields))

    def across(self, kind: Kind, domain: Domain, a: Value, takes: Domain, option: int = 0) -> Value:
        """An operation that follows edges."""
        if domain_of(a) is not takes:
            raise ExportError(f"{kind.name.lower()} needs values of {takes.name.lower()}.")
        return self.add(Op(kind, domain, len(a), a, option=option))

    def window(self, steps: int) -> Value:
        """The raw features in each node's window."""
        if not 1 <= steps <= MAX_WINDOW or self._steps not in (0, steps):
            raise ExportError(f"A network has one length of window, from 1 to {MAX_WINDOW}.")
        self._steps = steps
        return self._windows

    def along(self, kind: Kind, steps: int, width: int, a: Value, **fields: Any) -> Value:
        """An operation over the steps of a window."""
        self.window(steps)
        if a and domain_of(a) is not Domain.STEPS:
            raise ExportError(f"{kind.name.lower()} needs values of steps, which come from Window.")
        return self.add(Op(kind, Domain.STEPS, width, a, **fields))

    def affine(
        self,
        x: Value,
        gain: ArrayLike = 1.0,
        offset: ArrayLike = 0.0,
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
    ) -> Value:
        """`clamp(x * gain + offset, low, high)`, merged with an unclamped one just before it."""
        if not x:
            return x
        constants = np.stack(np.broadcast_arrays(gain, offset, low, high, np.empty(len(x)))[:4], 1)
        constants = constants.astype(np.float64)
        inputs = list(x)
        for i, (op, number) in enumerate(x):
            earlier = op.constants if op.kind is Kind.AFFINE else None
            if earlier is None or tuple(earlier[number, 2:]) != _UNCLAMPED:
                continue
            earlier_gain, earlier_offset = earlier[number, :2]
            if abs(constants[i, 0] * earlier_offset) <= _LARGEST_FOLDED_OFFSET:
                constants[i, 1] += constants[i, 0] * earlier_offset
                constants[i, 0] *= earlier_gain
                inputs[i] = op.a[number]
        alike = bool((constants == constants[0]).all())
        return self.rowwise(Kind.AFFINE, len(x), tuple(inputs), option=alike, constants=constants)

    def unary(self, function: Function, x: Value) -> Value:
        return self.rowwise(Kind.UNARY, len(x), x, option=function)

    def binary(self, operator: Operator, a: Value, b: Value) -> Value:
        width = max(len(a), len(b))
        if {len(a), len(b)} - {1, width}:
            raise ExportError(f"Widths {len(a)} and {len(b)} do not broadcast.")
        a, b = a * (width // len(a)), b * (width // len(b))
        return self.rowwise(Kind.BINARY, width, a, b, option=operator)

    def state(self, owner: object, width: int) -> Value:
        """New channels of per-node state, zero at first. `keep` gives their next value."""
        self._claim(owner)
        self._state.width += width
        return self._state.result[-width:]

    def keep(self, value: Value) -> None:
        self._next_state += value

    def cached_attention(self, owner: object, parts: Value, bias: np.ndarray) -> Value:
        """`parts` are queries, keys and values, and `bias` is [heads, steps]."""
        self._claim(owner)
        (heads, steps), width = bias.shape, len(parts) // 3
        if domain_of(parts) is not Domain.NODES or steps % STEP_MULTIPLE or steps > MAX_WINDOW:
            raise ExportError(
                f"A cache holds values of nodes, for a multiple of {STEP_MULTIPLE} steps "
                f"up to {MAX_WINDOW}."
            )
        self._cached += 2 * width * steps
        fields: Any = {"option": heads - 1, "constants": bias, "cache_start": self._cached}
        return self.rowwise(Kind.CACHED_ATTENTION, width, parts, **fields)

    def among_nodes(self, kind: Kind, width: int, a: Value, b: Value, **fields: Any) -> Value:
        """An operation that makes the affinity graph, or follows it."""
        if domain_of(a + b) is not Domain.NODES:
            raise ExportError(f"{kind.name.lower()} needs values of nodes.")
        graphs = [op.result for op in self._ops if op.kind is Kind.AFFINITY]
        if graphs != ([] if kind is Kind.AFFINITY else [b]):
            raise ExportError("A network has one Affinity, and Aggregate takes what that returns.")
        return self.add(Op(kind, Domain.NODES, width, a, b, **fields))

    def finish(self, outputs: dict[str, Value]) -> Plan:
        joined = sum(outputs.values(), ())
        if domain_of(joined) is not Domain.NODES:
            raise ExportError("Outputs must have a row for each node.")
        if self._cached:
            # The columns of the state are written four at a time, and the caches follow them.
            self.keep(self.state(self, 4 - self._state.width % 4))
        stores = [
            Op(Kind.STORE, Domain.NODES, 0, value, option=sink)
            for sink, value in ((Sink.OUTPUTS, joined), (Sink.NEXT_STATE, self._next_state))
            if value
        ]
        live = {*stores, *(op for op in self._ops if op.cache_start)}
        for op in reversed(self._ops + stores):
            if op in live:
                live.update(channel.op for channel in op.a + op.b)
        return Plan(
            [op for op in self._ops + stores if op in live],
            {name: len(value) for name, value in outputs.items()},
            len(self.features),
            len(self.edge_features),
            self._state.width + self._cached,
            self._steps,
        )

    def _claim(self, owner: object) -> None:
        if owner in self._owners:
            raise ExportError("A recurrent layer is called twice in one step. Use two layers.")
        self._owners.append(owner)

    def _load(self, source: Source, domain: Domain, width: int) -> Op:
        self._ops.append(Op(Kind.LOAD, domain, width, option=source))
        return self._ops[-1]
