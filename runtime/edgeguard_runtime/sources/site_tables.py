"""What the three tables of a wireless site hold, and what they must not."""

from typing import Dict, List, Tuple

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.cells import Table, Text, outside
from edgeguard_runtime.sources.columns import LABEL, NODE, TIME, Column, Kind
from edgeguard_runtime.sources.labels import is_normal
from edgeguard_runtime.sources.numerals import is_missing
from edgeguard_runtime.sources.site import Episodes, Reports

NODE_COLUMNS = (
    NODE,
    Column("x", Kind.NUMBER, ("pos_x", "easting"), unit="m"),
    Column("y", Kind.NUMBER, ("pos_y", "northing"), unit="m"),
)
LINK_COLUMNS = (
    TIME,
    Column("src", Kind.TEXT, ("source", "sender", "from", "tx")),
    Column("dst", Kind.TEXT, ("destination", "dest", "receiver", "to", "rx")),
    Column("rssi", Kind.NUMBER, ("mean_rssi", "avg_rssi", "rss"), unit="dBm"),
    Column("pdr", Kind.NUMBER, ("prr", "delivery_ratio"), required=False),
    Column("delay", Kind.NUMBER, ("latency",), unit="ms", required=False),
)
LABEL_COLUMNS = (
    NODE,
    Column("start", Kind.TIME, ("start_time", "begin", "from"), unit="s"),
    Column("end", Kind.TIME, ("end_time", "stop", "to"), unit="s"),
    LABEL,
    Column("x", Kind.NUMBER, ("true_x", "pos_x", "easting"), unit="m", required=False),
    Column("y", Kind.NUMBER, ("true_y", "pos_y", "northing"), unit="m", required=False),
)

_RSSI_LIMITS_DBM = (-174, 30)  # thermal noise in one hertz, and a watt at the receiver


def to_nodes(nodes: Table, links: Table) -> Tuple[List[str], np.ndarray]:
    """Names and claimed positions: the listed radios, then those that only the links mention."""
    claimed: Dict[str, np.ndarray] = {}
    for row, (name, position) in enumerate(zip(nodes.text["node"].cells(), _positions(nodes))):
        if not name:
            raise nodes.error(row, "the node has no name. Name it, or remove the line.")
        first = claimed.setdefault(name, position)
        if first is not position and not np.allclose(first, position, 0, 0, equal_nan=True):
            raise nodes.error(
                row, f"node {name!r} is listed twice, with different positions. Keep one line."
            )
    heard = set(links.text["src"].distinct + links.text["dst"].distinct)
    unlisted = sorted(heard - set(claimed) - {""})
    if unlisted:
        # Often a slip, as when a spreadsheet has turned 007 into 7 in one of the files.
        src, dst = _indices(links.text["src"], unlisted), _indices(links.text["dst"], unlisted)
        rows = (src >= 0) | (dst >= 0)
        links.warn(rows, f"reports of radios not in {nodes.path.name}, such as {unlisted[0]!r}")
    silent = np.array([name not in heard for name in nodes.text["node"].cells()], bool)
    nodes.warn(silent, f"radios that {links.path.name} never mentions")
    positions = list(claimed.values()) + [np.full(2, np.nan)] * len(unlisted)
    return list(claimed) + unlisted, np.array(positions).reshape(-1, 2)


def to_reports(links: Table, names: List[str]) -> Reports:
    time, rssi, pdr, delay = (links.numbers[name] for name in ("time", "rssi", "pdr", "delay"))
    src, dst = _indices(links.text["src"], names), _indices(links.text["dst"], names)
    keep = np.ones(len(time), bool)
    for reason, unusable in (
        ("with no RSSI", np.isnan(rssi)),
        ("with no time", np.isnan(time)),
        ("with no src or dst", (src < 0) | (dst < 0)),
        ("from a node to itself", src == dst),
    ):
        links.warn(keep & unusable, f"dropped reports {reason}")
        keep &= ~unusable
    if not keep.any():
        raise InputError(
            f"{links.path} has no usable reports. Each needs a time, an RSSI and two nodes."
        )

    # With no negative value at all, this is a chip's own scale, or the signs were lost.
    unsigned = rssi[keep].min() >= 0
    links.refuse(
        keep & (unsigned | outside(rssi, *_RSSI_LIMITS_DBM)),
        "rssi",
        "cannot be a received power in dBm. Convert the column to dBm, like -72, and leave "
        "the cell empty where nothing was heard.",
    )
    links.refuse(keep & outside(pdr, 0, 1), "pdr", "is outside 0 to 1. Divide percentages by 100.")

    rows = np.flatnonzero(keep)
    rows = rows[np.argsort(time[rows], kind="mergesort")]
    rssi, pdr, delay = (values.astype(np.float32)[rows] for values in (rssi, pdr, delay))
    return Reports(time[rows], src[rows], dst[rows], rssi, pdr, delay)


def to_episodes(labels: Table, names: List[str], reports: Reports) -> Episodes:
    label = np.array(labels.text["label"].cells(), object)
    node = _indices(labels.text["node"], names)
    start, end = labels.numbers["start"], labels.numbers["end"]
    attack = np.array([not is_normal(text) for text in label], bool)
    blank = np.array([is_missing(text) for text in label], bool)
    labels.refuse(attack & blank, "label", "says nothing. Name the attack, or write 'normal'.")
    labels.refuse(
        attack & (node < 0), "node", "is not in this site. Spell it as the nodes and links do."
    )
    labels.refuse(
        attack & np.isnan(end - start), "node", "has an attack with no start or no end. Give both."
    )
    labels.refuse(attack & outside(end - start, 0, np.inf), "end", "is before start. Swap them.")

    first, last = reports.time[0], reports.time[-1]
    unseen = attack & (outside(start, -np.inf, last) | outside(end, first, np.inf))
    if np.array_equal(unseen, attack):
        labels.refuse(
            unseen,
            "start",
            f"and every other attack lie outside the reports, which span {first:.15g} to "
            f"{last:.15g} s. Use the clock and time zone of the links.",
        )
    labels.warn(unseen, "attacks outside the time that the reports span")
    position = _positions(labels)[attack]
    return Episodes(node[attack], start[attack], end[attack], label[attack].tolist(), position)


def _positions(table: Table) -> np.ndarray:
    x, y = table.numbers["x"], table.numbers["y"]
    table.refuse(
        np.isnan(x) != np.isnan(y), "node", "has half a position. Give both x and y, or neither."
    )
    return np.column_stack((x, y))


def _indices(text: Text, names: List[str]) -> np.ndarray:
    """Each row's place in `names`, or -1."""
    index = {name: place for place, name in enumerate(names)}
    return np.array([index.get(cell, -1) for cell in text.distinct], np.int64)[text.codes]
