"""Logs of the messages that vehicles broadcast: CAM, BSM and DENM."""

import gzip
import logging
import zlib
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Tuple, Union

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.cells import Table
from edgeguard_runtime.sources.columns import LABEL, TIME, Column, Kind
from edgeguard_runtime.sources.labels import is_normal
from edgeguard_runtime.sources.layout import Layout, find_layout
from edgeguard_runtime.sources.numerals import is_missing
from edgeguard_runtime.sources.recording import NORMAL
from edgeguard_runtime.sources.table import TableReader, read_csv

TYPES = ("CAM", "BSM", "DENM")
CAM, BSM, DENM, OTHER_TYPE = range(4)
NO_TYPE = -1

# What a receiver can observe. Data sets also record the truth, which must never be read.
_OBSERVED = (
    TIME._replace(aliases=("receive_time", "rx_time") + TIME.aliases),
    Column(
        "sender",
        Kind.TEXT,
        ("claimed_sender_id", "claimed_sender", "pseudonym", "station_id", "sender_id"),
    ),
    Column("x", Kind.NUMBER, ("claimed_x", "pos_x", "easting"), "m"),
    Column("y", Kind.NUMBER, ("claimed_y", "pos_y", "northing"), "m"),
    Column("type", Kind.TEXT, ("message_type", "msg_type"), required=False),
    Column("speed", Kind.NUMBER, ("claimed_speed",), "m/s", required=False),
    Column("acceleration", Kind.NUMBER, ("claimed_acceleration", "accel"), "m/s2", required=False),
    Column("heading", Kind.NUMBER, ("claimed_heading",), "deg", required=False),
    Column("size", Kind.NUMBER, ("message_size", "msg_size"), "bytes", required=False),
    Column("sequence", Kind.NUMBER, ("sequence_number", "seq", "msg_count"), required=False),
    Column("claimed_time", Kind.TIME, ("send_time", "generation_time"), "s", required=False),
)
OBSERVED = tuple(column.name for column in _OBSERVED)

_RESTART_S = 5.0  # a step back in time beyond this starts a run; a shorter one is disorder
_SILENCE_S = 60.0  # and so does a step forward beyond this
_HEAD_BYTES = 65536

_log = logging.getLogger("edgeguard")


class Messages(NamedTuple):
    """One run: messages in time order. Numbers are float64, and NaN where the log has none."""

    time: np.ndarray  # seconds, when received; what follows is as the sender claims
    sender: np.ndarray  # int64, indexes `senders`
    x: np.ndarray  # metres east
    y: np.ndarray  # metres north
    type: np.ndarray  # int64, indexes TYPES; or OTHER_TYPE, or NO_TYPE
    speed: np.ndarray  # metres a second
    acceleration: np.ndarray  # metres a second squared
    heading: np.ndarray  # degrees clockwise from north
    size: np.ndarray  # bytes
    sequence: np.ndarray
    claimed_time: np.ndarray  # seconds, on the clock of `time`
    row: np.ndarray  # int64, the data row of the file, from 0
    senders: List[str]
    label: Optional[np.ndarray]  # int64, indexes `classes`; None if unlabelled
    classes: List[str]  # NORMAL first


def is_message_log(path: Union[str, Path]) -> bool:
    """Whether `path` is a file whose header has a time, a sender and a position."""
    try:
        message_layout(Path(path))
    except InputError:
        return False
    return True


def message_layout(path: Path, label: Optional[str] = None) -> Layout:
    """The header, and the places in it that are read, from the start of the file alone."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return find_layout(path, file.read(_HEAD_BYTES), _columns(label))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read: {error}. Check the path, or copy the file again."
        ) from error


def read_messages(
    path: Union[str, Path], read_table: TableReader = read_csv, label: Optional[str] = None
) -> List[Messages]:
    """The runs of a log. `label` is the heading of the label column, if not a usual one."""
    table = read_table(Path(path), _columns(label))
    names, sender = _senders(table)
    time = table.numbers["time"]
    nameless = np.array([not name for name in names], bool)[sender]
    table.warn(np.isnan(time), "dropped messages with no time")
    table.warn(nameless & ~np.isnan(time), "dropped messages with no sender")
    usable = ~np.isnan(time) & ~nameless
    if not usable.any():
        raise InputError(f"{path} has no usable messages. Each needs a time and a sender.")

    columns = dict(table.numbers, type=_types(table))
    classes, labels = _labels(table, usable)
    runs = []
    for rows in _runs(table, np.flatnonzero(usable), sender):
        heard, numbered = np.unique(sender[rows], return_inverse=True)
        runs.append(
            Messages(
                sender=numbered,
                row=rows,
                senders=[names[index] for index in heard],
                label=None if labels is None else labels[rows],
                classes=classes,
                **{name: values[rows] for name, values in columns.items()},
            )
        )
    return runs


def _columns(label: Optional[str]) -> Tuple[Column, ...]:
    return _OBSERVED + (LABEL._replace(heading=label, required=label is not None),)


def _senders(table: Table) -> Tuple[List[str], np.ndarray]:
    """Cells that differed only in their padding are one sender."""
    text = table.text["sender"]
    seen: Dict[str, int] = {}
    numbers = [seen.setdefault(name, len(seen)) for name in text.distinct]
    return list(seen), np.array(numbers, np.int64)[text.codes]


def _types(table: Table) -> np.ndarray:
    text = table.text["type"]
    known = {name: number for number, name in enumerate(TYPES)}
    numbers = [
        NO_TYPE if is_missing(cell) else known.get(cell.upper(), OTHER_TYPE)
        for cell in text.distinct
    ]
    types = np.array(numbers, np.int64)[text.codes]
    table.warn(types == OTHER_TYPE, "messages of a type other than CAM, BSM and DENM")
    return types


def _labels(table: Table, usable: np.ndarray) -> Tuple[List[str], Optional[np.ndarray]]:
    text = table.text["label"]
    names = [NORMAL if is_normal(cell) else cell for cell in text.distinct]
    blank = np.array([is_missing(name) for name in names], bool)[text.codes] & usable
    if blank.any():
        if not np.array_equal(blank, usable):
            table.warn(blank, "ignored the labels, as some messages have none")
        return [NORMAL], None
    classes = [NORMAL] + sorted({name for name in names if not is_missing(name)} - {NORMAL})
    numbers = {name: number for number, name in enumerate(classes)}
    return classes, np.array([numbers.get(name, 0) for name in names], np.int64)[text.codes]


def _runs(table: Table, rows: np.ndarray, sender: np.ndarray) -> List[np.ndarray]:
    """The rows of each run, in time order."""
    time = table.numbers["time"]
    runs: List[np.ndarray] = []
    for stretch in np.split(rows, _restarts(table, rows, sender[rows])):
        ordered = stretch[np.argsort(time[stretch], kind="mergesort")]
        runs += np.split(ordered, 1 + np.flatnonzero(np.diff(time[ordered]) > _SILENCE_S))
    if len(runs) > 1:
        _log.warning("%s: read as %d separate runs, as its time jumps.", table.path, len(runs))
    return runs


def _restarts(table: Table, rows: np.ndarray, sender: np.ndarray) -> np.ndarray:
    """The places in `rows` at which the clock starts again."""
    if 0 < np.count_nonzero(np.diff(sender)) == len(np.unique(sender)) - 1:
        # The log is sorted by sender, so its steps back in time mean nothing.
        return np.zeros(0, np.int64)
    # A median of three keeps the steps that last, and overlooks a single stray message.
    padded = np.pad(table.numbers["time"][rows], 1, "edge")
    steady = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    restarts = 1 + np.flatnonzero(np.diff(steady) < -_RESTART_S)
    if len(restarts) > max(3, len(rows) // 50):
        raise table.error(
            rows[restarts[0]],
            f"time jumps back here and in {len(restarts) - 1} more places, too many to be runs "
            "laid end to end. Sort the log by time.",
        )
    return restarts
