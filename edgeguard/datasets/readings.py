"""Logs of stations or vehicles as recordings, split by time or by file."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeguard.datasets.audit import left_out_lines
from edgeguard.datasets.request import Request
from edgeguard.datasets.sheets import choose_features, described, sheet_files
from edgeguard.readers import read_table
from edgeguard.training.dataset import require_normal
from edgeguard.training.split import Split, require_ticks, split_by_time
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.cells import Text
from edgeguard_runtime.sources.labels import is_binary
from edgeguard_runtime.sources.readings import SIZE, in_turn, require_order, to_ticks, with_reporter
from edgeguard_runtime.sources.recording import NORMAL, Recording
from edgeguard_runtime.sources.records import Sheet, read_header, read_sheet

_TRAINED_SHARE = 0.7  # of each file, at the least
_FILES_FOR_VALIDATION = 6  # with --test and this many files, each sixth is held out whole
_FAULTY = re.compile("fault|fail|flatline|stuck|maintenance", re.IGNORECASE)
_FAULT_LABELS = ("fault_type", "fault", "maintenance_type", "failure_probability")
_PROGNOSES = ("RUL", "TTF", "Component_Health_Score")
_MOST_CLASSES = 64

_log = logging.getLogger("edgeguard")


class Log(NamedTuple):
    sheet: Sheet
    vehicles: bool  # if so, a class whose name says so is a fault

    def recording(self, features: Sequence[str], request: Request) -> Recording:
        """Without a truth if the file has no labels."""
        context = self.sheet.context
        records = in_turn(self.sheet.records(features), request.rate)
        recording = to_ticks(records, request.rate, request.tick)
        if (truth := recording.truth) is None:
            return recording
        sizes = (self.sheet.cells | self.sheet.disguised).get(SIZE)
        if isinstance(sizes, np.ndarray):
            by_row = np.argsort(context.rows)
            places = by_row[np.searchsorted(context.rows, records.rows, sorter=by_row)]
            truth = truth._replace(sizes=sizes[context.order[places]])
        faults = tuple(name for name in truth.classes if self.vehicles and _FAULTY.search(name))
        return recording._replace(truth=truth._replace(faults=faults))


def read_logs(paths: Sequence[Path], request: Request, vehicles: bool = False) -> list[Log]:
    return [Log(_read(file, request, vehicles), vehicles) for file in sheet_files(paths)]


def split_logs(logs: list[Log], test_paths: Sequence[Path], request: Request) -> Split:
    """Recordings without labels have no truth."""
    sheets = [log.sheet for log in logs]
    sheet_files([*(sheet.path for sheet in sheets), *test_paths])
    names = {name for s in sheets if s.context.labels for name in s.context.labels.present()}
    if len(names) > 1:
        require_normal(sorted(names))
    by_file = bool(test_paths) and len(logs) >= _FILES_FOR_VALIDATION
    held_out = by_file & (np.arange(len(logs))[::-1] % _FILES_FOR_VALIDATION == 1)
    shares = np.where(held_out, 0, 1 if by_file else _TRAINED_SHARE)
    counts = [len(sheet.context.rows) for sheet in sheets]
    training = [np.arange(n) < share * n for n, share in zip(counts, shares, strict=True)]
    features, left_out = choose_features(sheets, training, request)

    parts: list[list[Recording]] = [[], [], []]
    for recording, whole in zip(recordings(logs, features, request), held_out, strict=True):
        require_ticks(recording.tick_count, recording.origin)
        if by_file:
            parts[int(whole)].append(recording)
        else:
            for part, span in zip(parts, split_by_time(recording, not test_paths), strict=False):
                part.append(span)
    tested_on = "a later part of the same data"
    if test_paths:
        tests = read_logs(test_paths, replace(request, features=tuple(features)), logs[0].vehicles)
        parts[2] = recordings(tests, features, request)
        tested_on = described([log.sheet for log in tests])
    lines = tuple(left_out_lines(left_out))
    for line in lines:
        _log.info("%s", line)
    train, validation, test = parts
    return Split(train, validation, test, described(sheets), tested_on, audit=lines, victims=True)


def recordings(logs: list[Log], features: Sequence[str], request: Request) -> list[Recording]:
    return [log.recording(features, request) for log in logs]


def _read(path: Path, request: Request, vehicles: bool) -> Sheet:
    header = read_header(path, read_table)
    headings, timed = with_reporter(header, request.headings, vehicles), not request.rate
    wanted = request.features and [*request.features, *header.find_all([SIZE])]
    sheet = read_sheet(path, wanted, headings, read_table, timed)
    require_order(path, sheet.context.times, request.rate, request.independent_rows)
    labels = sheet.context.labels and sheet.context.labels.map(lambda name: name or NORMAL)
    if vehicles:
        column = next(iter(header.labels(request.label)), "")
        if labels and (_FAULTY.search(column) or "anomaly" in column.lower()):
            labels = labels.map(_as_fault)
        elif not request.label and (heading := header.find(*_FAULT_LABELS)):
            read = read_sheet(path, [], headings._replace(label=heading), read_table, timed)
            assert read.context.labels
            labels = _either(labels, read.context.labels.map(_as_fault))
        if not wanted:
            sheet = _without(sheet, header.find_all([*_FAULT_LABELS, *_PROGNOSES]))
    if labels and len(labels.distinct) > _MOST_CLASSES:
        raise InputError(
            f"{path} has {len(labels.distinct):,} different labels, such as {labels.cell(0)!r}. "
            f"A label is one of at most {_MOST_CLASSES} classes. Name another column with --label."
        )
    return sheet._replace(context=sheet.context._replace(labels=labels))


def _as_fault(name: str) -> str:
    if name in ("", NORMAL) or _FAULTY.search(name):
        return name or NORMAL
    return "fault" if is_binary([name]) else f"{name} fault"


def _either(attacks: Text | None, faults: Text) -> Text:
    """Each row's attack, or else its fault."""
    if attacks is None:
        return faults
    later = faults.codes + len(attacks.distinct)
    codes = np.where(attacks.where(NORMAL.__eq__), later, attacks.codes)
    return Text(attacks.distinct + faults.distinct, codes).map(str)


def _without(sheet: Sheet, headings: list[str]) -> Sheet:
    cells = {name: column for name, column in sheet.cells.items() if name not in headings}
    left_out = [(heading, "a fault's label, or a prognosis") for heading in headings]
    return sheet._replace(cells=cells, left_out=sheet.left_out + left_out)
