"""When, between whom and of which class: what a table says of each row besides its features."""

from typing import Iterable, List, NamedTuple, Optional

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources import exporters
from edgeguard_runtime.sources.cells import Table, Text, outside
from edgeguard_runtime.sources.columns import Column, Kind
from edgeguard_runtime.sources.features import category
from edgeguard_runtime.sources.labels import class_name, is_binary
from edgeguard_runtime.sources.recording import NORMAL
from edgeguard_runtime.sources.roles import MAYBE_LABELS, Header, Headings, per_second
from edgeguard_runtime.sources.table import TableReader

NO_ORDER = (
    " Without times, give --rate HZ if the rows are in order, or --independent-rows if their "
    "order means nothing."
)


class Context(NamedTuple):
    """In time order. The fields after `order` are those of `Records`."""

    order: np.ndarray  # indexes the table's rows
    rows: np.ndarray
    times: Optional[np.ndarray]
    senders: Optional[Text]
    receivers: Optional[Text]
    labels: Optional[Text]
    source_ports: Optional[np.ndarray]
    destination_ports: Optional[np.ndarray]
    protocols: Optional[np.ndarray]


class ContextColumns:
    """The headings that give a file's context; None where it has none."""

    def __init__(self, header: Header, headings: Headings, timed: bool) -> None:
        self.path = header.path
        self.timed = timed
        self.time = header.time(headings.time)
        self.sender = header.node(headings.node)
        self.receiver = header.find(*exporters.RECEIVERS)
        self.source_port = header.find(*exporters.SOURCE_PORTS)
        self.destination_port = header.find(*exporters.DESTINATION_PORTS)
        self.protocol = header.find(exporters.PROTOCOL)
        self.labels = header.labels(headings.label)
        self.label_is_chosen = bool(headings.label)
        self.maybe_labels = header.find_all(MAYBE_LABELS) if self.labels else []

    def reason(self, heading: str) -> Optional[str]:
        """Why a column cannot be a feature, whatever the user has called it."""
        if heading in self.labels:
            return exporters.LABEL
        if heading == self.sender:
            is_address = Header(self.path, [heading]).find(*exporters.SENDERS)
            return exporters.ADDRESS if is_address else exporters.IDENTIFIER
        return exporters.TIMESTAMP if heading == self.time else None

    def read(self, read_table: TableReader, others: Iterable[Column]) -> Table:
        """A table of these columns and `others`, each under its heading."""
        kinds = [(h, Kind.CATEGORY) for h in (self.protocol, *self.labels)]
        kinds += [(h, Kind.TEXT) for h in (self.sender, self.receiver)]
        kinds += [(h, Kind.NUMBER) for h in (self.source_port, self.destination_port)]
        columns = {h: Column(h, Kind.CATEGORY, heading=h) for h in self.maybe_labels}
        columns.update((column.name, column) for column in others)
        for heading, kind in kinds:
            if heading:
                columns.setdefault(heading, Column(heading, kind, heading=heading))
        if self.time and self.timed:
            columns[self.time] = time_column(self.time)
        if not columns:
            raise InputError(f"{self.path} has no column that can be used. Check its header.")
        table = read_table(self.path, list(columns.values()))
        if not len(table.lines):
            raise InputError(f"{self.path} has no rows, or no flow events. Check the export.")
        return table

    def labels_in(self, table: Table) -> List[str]:
        """The label columns, the most telling first."""
        if not self.labels or self.labels[0] not in table.text:
            return []
        found = [heading for heading in self.labels if heading in table.text]
        normal = _classes(table, found).where(NORMAL.__eq__)
        for heading in self.maybe_labels:
            if heading in table.text and heading not in found:
                agrees = _classes(table, [heading, *found]).where(NORMAL.__eq__) == normal
                # Where all rows are one named attack, any column of words would agree.
                if agrees.all() and (normal.any() or is_binary(table.text[found[0]].distinct)):
                    found.append(heading)
        if self.label_is_chosen:
            return found
        return sorted(found, key=lambda heading: is_binary(table.text[heading].distinct))

    def context(self, table: Table) -> Context:
        order, times = np.arange(len(table.lines)), None
        if self.time and self.timed:
            order = _time_order(table, self.time)
            times = table.numbers[self.time][order]
        labels = self.labels_in(table)[: 1 if self.label_is_chosen else None]
        return Context(
            order,
            table.rows[order],
            times,
            _names(table, self.sender, order),
            _names(table, self.receiver, order),
            _classes(table, labels).take(order) if labels else None,
            _ports(table, self.source_port, order),
            _ports(table, self.destination_port, order),
            _protocols(table.text[self.protocol])[order] if self.protocol in table.text else None,
        )


def time_column(heading: str) -> Column:
    return Column(
        heading, Kind.TIME, heading=heading, per_second=per_second(heading), advice=NO_ORDER
    )


def _time_order(table: Table, heading: str) -> np.ndarray:
    times = table.numbers[heading]
    unknown = np.isnan(times)
    if unknown.all():
        raise InputError(f"{table.path}: the time column {heading!r} is empty.{NO_ORDER}")
    table.warn(unknown, "dropped rows with no time")
    # NaN sorts last.
    return np.argsort(times, kind="mergesort")[: len(times) - unknown.sum()]


def _names(table: Table, heading: Optional[str], order: np.ndarray) -> Optional[Text]:
    if heading not in table.text:
        return None
    text = table.text[heading]
    # Cells that differed only in padding.
    return (text if len(set(text.distinct)) == len(text.distinct) else text.map(str)).take(order)


def _classes(table: Table, headings: List[str]) -> Text:
    """Each row's class, from the first of the columns that has one."""
    names, codes = [""], np.zeros(len(table.lines), np.int64)
    for heading in reversed(headings):
        text = table.text[heading].map(class_name)
        known = text.where(bool)
        if table.layout.unfinished and heading == table.layout.header[-1] and _ends_cut(text):
            known[-1] = False
        codes = np.where(known, text.codes + len(names), codes)
        names += text.distinct
    return Text(names, codes).map(str)


def _ends_cut(labels: Text) -> bool:
    """Whether the last row's label is the only one of its kind, and the start of another."""
    last = labels.cell(-1)
    others = [name for name in labels.distinct if name != last] + ["benign"]
    alone = np.count_nonzero(labels.codes == labels.codes[-1]) == 1
    return alone and any(name.lower().startswith(last.lower()) for name in others)


def _ports(table: Table, heading: Optional[str], order: np.ndarray) -> Optional[np.ndarray]:
    if heading not in table.numbers:
        return None
    ports = table.numbers[heading]
    table.refuse(outside(ports, -1, 65535), heading, "is not a port. Correct or remove the line.")
    return np.fmax(ports, 0).astype(np.uint16)[order]


def _protocols(text: Text) -> np.ndarray:
    names = [category(exporters.PROTOCOL, cell) for cell in text.distinct]
    numbers = [int(n) if n.isdecimal() else exporters.PROTOCOLS.get(n, 0) for n in names]
    return np.array([number if number < 256 else 0 for number in numbers], np.uint8)[text.codes]
