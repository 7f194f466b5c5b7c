"""Fuses a plan into stages and gives every channel a column of memory.

A stage runs tile by tile, so a channel that is made and used within one needs only a tile's worth
of memory, which stays in cache. Channels that outlive their stage are kept for every row.
"""

import itertools
from collections import defaultdict
from typing import NamedTuple

from edgeguard_export.plan.ops import Channel, Domain, Op, Plan


class Layout(NamedTuple):
    stages: list[list[Op]]
    columns: dict[Channel, int]  # within the channel's domain, the kept ones first
    kept: dict[Domain, int]
    total: dict[Domain, int]


class _Pool(NamedTuple):
    domain: Domain
    kept: bool


def lay_out(plan: Plan) -> Layout:
    stages = _fuse(plan.ops)
    stage_of = {op: number for number, stage in enumerate(stages) for op in stage}
    last_reader = {c: op for stage in stages for op in stage for c in op.a + op.b}

    # A column is free after its last reader; if it is kept, only once that reader's stage is over.
    places: dict[Channel, tuple[_Pool, int]] = {}
    free: dict[_Pool, list[int]] = defaultdict(list)
    sizes: dict[_Pool, int] = defaultdict(int)
    released: dict[Op, list[Channel]] = defaultdict(list)
    for op in itertools.chain(*stages):
        for channel in op.result:
            reader = last_reader.get(channel, op)
            kept = stage_of[reader] != stage_of[op] or op.reduces
            pool = _Pool(op.result_domain, kept)
            if not free[pool]:
                free[pool].append(sizes[pool])
                sizes[pool] += 1
            places[channel] = pool, free[pool].pop()
            released[stages[stage_of[reader]][-1] if kept else reader].append(channel)
        for channel in reversed(released[op]):
            pool, column = places[channel]
            free[pool].append(column)

    kept_count = {domain: sizes[_Pool(domain, True)] for domain in Domain}
    return Layout(
        stages,
        {c: at + (0 if pool.kept else kept_count[pool.domain]) for c, (pool, at) in places.items()},
        kept_count,
        {domain: kept_count[domain] + sizes[_Pool(domain, False)] for domain in Domain},
    )


def _fuse(ops: list[Op]) -> list[list[Op]]:
    """Stages take the domains in turn, and each operation joins the first that it can. One with
    no input waits for its first reader, so that it need not be kept."""
    stage: dict[Op, int] = {}
    for op in ops:
        first = max((stage[source] + _waits(op, source) for source in _sources(op)), default=0)
        stage[op] = first + (op.domain - first) % len(Domain)

    for source in (op for op in ops if not op.a):
        last = min(stage[op] - _waits(op, source) for op in ops if source in _sources(op))
        stage[source] = last - (last - source.domain) % len(Domain)
    with_sources = (each for op in ops if op.a for each in (*_sources(op), op))
    ordered = sorted(dict.fromkeys(with_sources), key=stage.__getitem__)
    return [list(group) for _, group in itertools.groupby(ordered, stage.__getitem__)]


def _sources(op: Op) -> dict[Op, None]:
    return dict.fromkeys(channel.op for channel in op.a + op.b)


def _waits(op: Op, source: Op) -> bool:
    """Whether the source must have gone through every row before `op` starts."""
    return op.reads_every_node or source.reduces
