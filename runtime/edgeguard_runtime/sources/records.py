"""Tables in which each row is one flow, message or reading."""

from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence, Union

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources import exporters
from edgeguard_runtime.sources.capture import is_capture
from edgeguard_runtime.sources.cells import Cells, Table, Text
from edgeguard_runtime.sources.columns import Column, Kind
from edgeguard_runtime.sources.context import NO_ORDER, Context, ContextColumns
from edgeguard_runtime.sources.features import LeftOut, columns_of, encode, find_features, take
from edgeguard_runtime.sources.recording import NORMAL, Recording, Truth
from edgeguard_runtime.sources.roles import (
    USUAL,
    Header,
    Headings,
    feature_name,
    is_category,
    why_not_a_feature,
)
from edgeguard_runtime.sources.table import TableReader, TwinColumnsError, read_csv

__all__ = [
    "LABELS_SUFFIX",
    "ORIGIN_FILE",
    "Headings",
    "Records",
    "Sheet",
    "files_in",
    "is_table",
    "read_header",
    "read_records",
    "read_sheet",
    "require_times",
    "table_files",
    "to_recording",
]

_SUFFIXES = (".csv", ".tsv", ".parquet", ".json", ".jsonl", ".ndjson", ".log", ".labeled")
LABELS_SUFFIX, ORIGIN_FILE = ".labels.csv", "origin.json"  # of files that describe another


class Records(NamedTuple):
    """In time order if there are times, and otherwise in the file's."""

    path: Path
    rows: np.ndarray  # int64; each record's data row in the file, from 0
    times: Optional[np.ndarray]  # float64 seconds
    senders: Optional[Text]  # the source address, or the node column
    receivers: Optional[Text]
    labels: Optional[Text]  # NORMAL, an attack's name, or "" where the cell is empty
    source_ports: Optional[np.ndarray]  # uint16; 0 where the cell is empty
    destination_ports: Optional[np.ndarray]
    protocols: Optional[np.ndarray]  # uint8 IP protocol numbers; 0 if unknown
    feature_names: List[str]
    features: np.ndarray  # float32 [records, features]; NaN if missing
    left_out: LeftOut


class Sheet(NamedTuple):
    """A table before its features are chosen. Its cells are in the file's order."""

    path: Path
    context: Context
    cells: Cells  # what may become features, by their names
    disguised: Cells  # the labels in disguise
    left_out: LeftOut

    def records(self, features: Sequence[str]) -> Records:
        matrix = encode(self.cells, features, self.context.order)
        return Records(self.path, *self.context[1:], list(features), matrix, self.left_out)


def files_in(folder: Path) -> List[Path]:
    """In it and below it, but not those that are hidden or describe another."""
    return sorted(
        file
        for file in folder.rglob("*")
        if file.is_file()
        and not file.name.endswith((LABELS_SUFFIX, ORIGIN_FILE))
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )


def is_table(path: Path) -> bool:
    name = path.name.lower()
    unpacked = name[:-3] if name.endswith(".gz") else name
    return unpacked.endswith(_SUFFIXES) and not name.startswith(".") and path.is_file()


def table_files(path: Union[str, Path]) -> List[Path]:
    """The file itself, or the tables in a folder and the folders below it."""
    path = Path(path)
    if is_capture(path):
        raise InputError(f"{path} is a capture, and this model reads tables. Use graphfed.")
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{path} does not exist. Check the path.")
    files = list(filter(is_table, files_in(path)))
    if not files:
        raise InputError(f"{path} holds no tables. Their names end in {', '.join(_SUFFIXES)}.")
    return files


def read_records(
    path: Union[str, Path],
    features: Optional[Sequence[str]] = None,
    headings: Headings = USUAL,
    read_table: TableReader = read_csv,
    timed: bool = True,
) -> Records:
    """Reads a model's `features`, or finds them. Unless `timed`, any time column is ignored."""
    sheet = read_sheet(Path(path), features, headings, read_table, timed)
    if features is not None:
        return sheet.records(features)
    found, left_out = find_features([take(sheet.cells, sheet.context.order)])
    return sheet._replace(left_out=sheet.left_out + left_out).records(found)


def read_header(path: Path, read_table: TableReader = read_csv) -> Header:
    return Header(path, read_table(path, ()).layout.header)


def read_sheet(
    path: Path,
    features: Optional[Sequence[str]],
    headings: Headings,
    read_table: TableReader,
    timed: bool,
) -> Sheet:
    header = read_header(path, read_table)
    known = ContextColumns(header, headings, timed)
    if features is None:
        return _discover(header, known, read_table)
    wanted = {
        name: Column(
            heading, Kind.CATEGORY if one_hot else Kind.NUMBER, heading=heading, single=True
        )
        for name, (heading, one_hot) in columns_of(header, features).items()
    }
    table = known.read(read_table, wanted.values())
    return Sheet(path, known.context(table), _cells(table, wanted), {}, [])


def require_times(records: Union[Records, Context], path: Path) -> None:
    if records.times is None:
        raise InputError(f"{path} has no time column. Name it with --time.{NO_ORDER}")


def to_recording(
    records: Records, rate: Optional[float] = None, picks: Optional[np.ndarray] = None
) -> Recording:
    """Each record, or each of `picks`, as a tick of one node, numbered as in `senders.distinct`.

    It has a truth if all of them have a label.
    """
    rows = slice(None) if picks is None else picks
    total = len(records.rows)
    if rate:
        times = records.rows / rate
    else:
        times = np.full(total, np.nan) if records.times is None else records.times
    nodes = np.zeros(total, np.int64) if records.senders is None else records.senders.codes
    features = records.features[rows]
    return Recording(
        records.feature_names,
        [],
        times[rows],
        np.arange(len(features) + 1, dtype=np.int64),
        np.zeros(len(features) + 1, np.int64),
        features,
        nodes[rows].astype(np.int64),
        np.zeros((0, 2), np.int64),
        np.zeros((0, 0), np.float32),
        1 / rate if rate else 0.0,
        records.labels and _truth(Text(records.labels.distinct, records.labels.codes[rows])),
        str(records.path),
    )


def _truth(labels: Text) -> Optional[Truth]:
    present = set(labels.present())
    if "" in present:
        return None
    classes = [NORMAL, *sorted(present - {NORMAL})]
    numbers = [classes.index(name) if name in present else 0 for name in labels.distinct]
    return Truth(classes, np.array(numbers, np.int64)[labels.codes])


def _discover(header: Header, known: ContextColumns, read_table: TableReader) -> Sheet:
    reasons = {h: known.reason(h) or why_not_a_feature(h) for h in header.headings}
    for heading in header.headings:
        if not reasons[heading] and header.find(feature_name(heading)) != heading:
            reasons[heading] = "another column goes by its name"
        elif not reasons[heading] and _has_twin(header, heading, read_table):
            reasons[heading] = "two different columns have this heading"
    wanted = {
        feature_name(h): Column(h, Kind.CATEGORY if is_category(h) else Kind.EITHER, heading=h)
        for h, reason in reasons.items()
        if reason in (None, exporters.DISGUISE)
    }
    table = known.read(read_table, wanted.values())
    cells, disguised, labels = _cells(table, wanted), {}, known.labels_in(table)
    for name, column in wanted.items():
        if column.name in labels:
            reasons[column.name] = exporters.LABEL
        elif _counts_rows(cells[name]):
            reasons[column.name] = exporters.IDENTIFIER
        if reasons[column.name] == exporters.DISGUISE:
            disguised[name] = cells[name]
        if reasons[column.name]:
            del cells[name]
    left_out = [(heading, reason) for heading, reason in reasons.items() if reason]
    return Sheet(header.path, known.context(table), cells, disguised, left_out)


def _has_twin(header: Header, heading: str, read_table: TableReader) -> bool:
    if header.headings.count(heading) > 1:
        try:
            read_table(header.path, [Column(heading, Kind.CATEGORY, heading=heading)])
        except TwinColumnsError:
            return True
    return False


def _cells(table: Table, wanted: Dict[str, Column]) -> Cells:
    found: Cells = {**table.text, **table.numbers}
    return {name: found[column.name] for name, column in wanted.items()}


def _counts_rows(column: Union[Text, np.ndarray]) -> bool:
    return not isinstance(column, Text) and len(column) >= 20 and bool((np.diff(column) == 1).all())
