"""Logs in which stations or vehicles report their readings at a steady rate."""

import re
from pathlib import Path
from typing import List, NamedTuple, Optional

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.cells import Text
from edgeguard_runtime.sources.columns import heading_key
from edgeguard_runtime.sources.recording import Recording
from edgeguard_runtime.sources.records import Records, to_recording
from edgeguard_runtime.sources.roles import Header, Headings
from edgeguard_runtime.sources.table import TableReader

SIZE = "attack_size"  # the column in which `simulate` states each injection's size

# What a row may be about, best first: a station's log also names the vehicle that it charges.
_REPORTERS = (
    "(ev|charging)*(station|charger|chargepoint|cs|cp|evse)",
    "vehicle|car|ev|vin|truck|bus",
    "site|unit|machine|asset|meter",
)
_NAME = "(id|name|no|number|code)?"
_EARLY = 0.999  # of a period, so that rounding keeps no row out of the next tick


class Reports(NamedTuple):
    """The rows of a log that is to be written."""

    times: np.ndarray
    nodes: Text
    feature_names: List[str]
    features: np.ndarray
    labels: Text
    sizes: Optional[np.ndarray] = None  # as in `Truth`

    def records(self, path: Path) -> Records:
        """As if it had been read from there."""
        context = np.arange(len(self.times)), self.times, self.nodes, None, self.labels
        return Records(path, *context, None, None, None, self.feature_names, self.features, [])


def reports_of(recording: Recording, names: List[str]) -> Reports:
    """`names` are those of its nodes, by id."""
    assert recording.truth is not None
    rows = recording.times[recording.row_ticks], Text(names, recording.nodes)
    labels = Text(recording.truth.classes, recording.truth.labels)
    return Reports(
        *rows, recording.feature_names, recording.features, labels, recording.truth.sizes
    )


def with_reporter(path: Path, headings: Headings, read_table: TableReader) -> Headings:
    """Names the column that says who reports, unless the user has."""
    header = Header(path, read_table(path, ()).layout.header)
    found = (
        heading
        for pattern in _REPORTERS
        for heading in header.headings
        if re.fullmatch(f"({pattern}){_NAME}", heading_key(heading))
    )
    return headings._replace(node=headings.node or next(found, None) or header.node(None))


def require_order(
    path: Path, times: Optional[np.ndarray], rate: Optional[float], independent_rows: bool
) -> None:
    if independent_rows:
        raise InputError("This model follows readings in time. Leave out --independent-rows.")
    if times is None and not rate:
        raise InputError(
            f"{path} has no time column. Name it with --time, or give --rate HZ if the rows are "
            "in order."
        )


def to_ticks(records: Records, rate: Optional[float], tick: Optional[float]) -> Recording:
    """A tick ends after a period, or when one of its nodes reports again. The period is `tick`,
    or the usual time between a node's rows. Its time is that of its last row."""
    rows = to_recording(records, rate)
    order = np.argsort(rows.nodes, kind="mergesort")
    again = rows.nodes[order[1:]] == rows.nodes[order[:-1]]
    if rate:  # each node reports at that rate
        ranks = np.arange(len(order)) - np.searchsorted(rows.nodes[order], rows.nodes[order])
        rows.times[order] = ranks / rate
        rows = rows._replace(times=np.maximum.accumulate(rows.times))
    period = tick or (1 / rate if rate else _usual(np.diff(rows.times[order])[again], records.path))

    repeats = np.full(len(order), len(order))
    repeats[order[:-1][again]] = order[1:][again]
    late = np.searchsorted(rows.times, rows.times + _EARLY * period)
    stops: List[int] = np.minimum(np.minimum.accumulate(repeats[::-1])[::-1], late).tolist()
    starts = [0]
    while starts[-1] < len(stops):
        starts.append(max(stops[starts[-1]], starts[-1] + 1))
    offsets = np.array(starts, np.int64)
    times = rows.times[offsets[1:] - 1]
    return rows._replace(times=times, node_offsets=offsets, edge_offsets=0 * offsets, period=period)


def _usual(intervals: np.ndarray, path: Path) -> float:
    usual = float(np.median(intervals)) if len(intervals) else 0.0
    if len(intervals) and not usual:
        raise InputError(
            f"{path}: most rows have the time of the row before. If several stations or vehicles "
            "report, name their column with --node. If the times are rounded, give --rate HZ."
        )
    return float(f"{usual:.4g}")
