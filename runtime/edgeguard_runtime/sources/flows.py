"""Flow records in the same terms, whichever exporter wrote them."""

import logging
from pathlib import Path
from typing import Any, List, NamedTuple, Optional, Union

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources import exporters
from edgeguard_runtime.sources.cells import Table, Text, outside
from edgeguard_runtime.sources.columns import Column, Kind
from edgeguard_runtime.sources.context import ContextColumns, time_column
from edgeguard_runtime.sources.exporters import COUNTERS, PROTOCOLS, Counters
from edgeguard_runtime.sources.numerals import is_missing
from edgeguard_runtime.sources.roles import USUAL, Header, Headings
from edgeguard_runtime.sources.table import TableReader, read_csv

FLAGS = {"FIN": 1, "SYN": 2, "RST": 4, "PSH": 8, "ACK": 16, "URG": 32}

_ANSWERS = ("ACK", "RST")  # the flags that the responder is the likelier to send first
_HISTORY = {"s": 2, "h": 2 | 16, "a": 16, "d": 16, "f": 1, "r": 4}
_ETHERNET_BYTES, _IPV4_BYTES, _IPV6_BYTES, _TCP_BYTES, _UDP_BYTES = 14, 20, 40, 20, 8

_log = logging.getLogger("edgeguard")


class Flows(NamedTuple):
    """In order of their start. Pairs of columns are from the sender, then back to it."""

    path: Path
    rows: np.ndarray  # int64; each flow's data row in the file, from 0
    times: np.ndarray  # float64 seconds
    durations: np.ndarray  # float64 seconds; 0 if unknown
    senders: Text
    receivers: Text
    source_ports: np.ndarray  # uint16; 0 if unknown
    destination_ports: np.ndarray
    protocols: np.ndarray  # uint8 IP protocol numbers; 0 if unknown
    packets: np.ndarray  # float64 [flows, 2]
    bytes: np.ndarray  # float64 [flows, 2] from the IP header on; NaN if unknown
    flags: np.ndarray  # uint8 [flows, 2] bits as in a TCP header; 0 if unknown
    labels: Optional[Text]  # as in `Records`

    def only(self, kept: np.ndarray, others: str) -> "Flows":
        """The flows that `kept` masks. `others` says what is wrong with the rest."""
        if kept.all():
            return self
        if not kept.any():
            raise InputError(f"{self.path} has only rows {others}. Check the export.")
        _log.warning(
            "%s: dropped rows %s: %d, the first is data row %d.",
            *(self.path, others, (~kept).sum(), self.rows[~kept].min() + 1),
        )
        rows = np.flatnonzero(kept)
        columns: Any = (_taken(column, rows) for column in self[1:])
        return Flows(self.path, *columns)


def has_flows(
    path: Union[str, Path], headings: Headings = USUAL, read_table: TableReader = read_csv
) -> bool:
    """Whether the header has times, addresses and packet counts."""
    return not _lacking(_header(Path(path), read_table), headings)


def read_flows(
    path: Union[str, Path], headings: Headings = USUAL, read_table: TableReader = read_csv
) -> Flows:
    header = _header(Path(path), read_table)
    counters, lacking = _counters(header), _lacking(header, headings)
    if counters is None or lacking:
        raise InputError(
            f"{path} has no {' and no '.join(lacking)}. "
            "Give flows from CICFlowMeter, Zeek, Suricata or NFStream, with those columns."
        )
    known = ContextColumns(header, headings._replace(node=None), timed=True)
    table = known.read(read_table, _columns(header, counters))
    context = known.context(table)
    order, rows, times, senders, receivers, labels = context[:6]
    assert times is not None and senders and receivers
    protocols = _or(context.protocols, np.full(len(rows), counters.protocol, np.uint8))
    no_ports = np.zeros(len(rows), np.uint16)

    def numbers(*names: str) -> np.ndarray:
        return np.column_stack([_numbers(table, header.find(name))[order] for name in names])

    for heading in header.find_all(counters.packets + counters.bytes):
        negative = outside(table.numbers[heading], 0, np.inf)
        table.refuse(negative, heading, "is negative. Correct or remove the line.")
    packets = np.nan_to_num(numbers(*counters.packets))
    overhead = _overhead(counters.layer, senders, protocols)
    sizes = np.maximum(numbers(*counters.bytes or ("", "")) + packets * overhead[:, None], 0)
    if counters.end:
        durations = numbers(counters.end)[:, 0] - times
    else:
        durations = numbers(counters.duration)[:, 0] / counters.per_second
    flags = _flags(table, header, counters)[order] * (protocols == PROTOCOLS["tcp"])[:, None]
    return Flows(
        header.path,
        rows,
        times,
        np.fmax(durations, 0),
        senders,
        receivers,
        _or(context.source_ports, no_ports),
        _or(context.destination_ports, no_ports),
        protocols,
        packets,
        sizes,
        flags,
        labels,
    ).only(~(senders.where(is_missing) | receivers.where(is_missing)), "with no address")


def _taken(column: Any, rows: np.ndarray) -> Any:
    if not isinstance(column, Text):
        return None if column is None else column[rows]
    used, codes = np.unique(column.codes[rows], return_inverse=True)
    return Text([column.distinct[code] for code in used], codes)


def _or(column: Optional[np.ndarray], default: np.ndarray) -> np.ndarray:
    return default if column is None else column


def _header(path: Path, read_table: TableReader) -> Header:
    return Header(path, read_table(path, ()).layout.header)


def _counters(header: Header) -> Optional[Counters]:
    marked = (counters for mark, counters in COUNTERS if header.find(mark))
    return next((c for c in marked if len(header.find_all(c.packets)) == 2), None)


def _lacking(header: Header, headings: Headings) -> List[str]:
    needs = (
        ("times", header.time(headings.time)),
        ("addresses", header.find(*exporters.SENDERS) and header.find(*exporters.RECEIVERS)),
        ("packet counts", _counters(header)),
    )
    return [name for name, found in needs if not found]


def _columns(header: Header, counters: Counters) -> List[Column]:
    patterns = (*counters.flag_counts, counters.flag_totals)
    counts = [pattern.format(flag) for pattern in patterns for flag in FLAGS]
    numbers = header.find_all([*counters.packets, *counters.bytes, counters.duration, *counts])
    texts = header.find_all([counters.history, *counters.flag_bytes])
    return [
        *(Column(heading, Kind.NUMBER, heading=heading) for heading in numbers),
        *(Column(heading, Kind.CATEGORY, heading=heading) for heading in texts),
        *map(time_column, header.find_all([counters.end])),
    ]


def _numbers(table: Table, heading: Optional[str]) -> np.ndarray:
    return table.numbers[heading] if heading else np.full(len(table.lines), np.nan)


def _overhead(layer: str, senders: Text, protocols: np.ndarray) -> np.ndarray:
    """The bytes to add to each packet. Headers are taken to have no options."""
    if layer != "payload":
        return np.full(len(protocols), -_ETHERNET_BYTES if layer == "ethernet" else 0, np.int64)
    network = np.where(senders.where(lambda address: ":" in address), _IPV6_BYTES, _IPV4_BYTES)
    return network + np.where(protocols == PROTOCOLS["tcp"], _TCP_BYTES, _UDP_BYTES)


def _flags(table: Table, header: Header, counters: Counters) -> np.ndarray:
    flags = np.zeros((len(table.lines), 2), np.uint8)
    for heading in header.find_all([counters.history]):
        text = table.text[heading]
        both = [(_letters(cell.swapcase()), _letters(cell)) for cell in text.distinct]
        flags |= np.array(both, np.uint8)[text.codes]
    for way, heading in enumerate(header.find_all(counters.flag_bytes)):
        flags[:, way] = _hexadecimal(table, heading)
    for name, bit in FLAGS.items():
        flags[_counted(table, header, counters, name)] |= bit
    return flags


def _letters(history: str) -> int:
    """The responder's flags, which Zeek writes in lower case."""
    return int(np.bitwise_or.reduce([0] + [_HISTORY.get(letter, 0) for letter in history]))


def _hexadecimal(table: Table, heading: str) -> np.ndarray:
    text = table.text[heading].map(lambda cell: "0" if is_missing(cell) else cell)
    wrong = text.where(lambda cell: len(cell) > 2 or bool(cell.lower().strip("0123456789abcdef")))
    table.refuse(wrong, heading, "is not a byte in hexadecimal. Correct or remove the line.")
    return np.array([int(cell, 16) for cell in text.distinct], np.uint8)[text.codes]


def _counted(table: Table, header: Header, counters: Counters, flag: str) -> np.ndarray:
    """Masks `[rows, 2]` where a flag was seen."""

    def count(pattern: str) -> np.ndarray:
        return np.nan_to_num(_numbers(table, header.find(pattern.format(flag))))

    if header.find_all([pattern.format(flag) for pattern in counters.flag_counts]):
        return np.column_stack([count(pattern) > 0 for pattern in counters.flag_counts])
    if not counters.flag_totals:
        return np.zeros((len(table.lines), 2), bool)
    # A total does not say who sent the flag, so it is shared out as in an ordinary connection.
    total, answered = count(counters.flag_totals), count(counters.packets[1]) > 0
    second = answered & (flag in _ANSWERS)
    return np.column_stack((total > second, answered & (total > ~second)))
