"""Logs of stations or vehicles as recordings, split by time or by file."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeguard.datasets.audit import left_out_lines
from edgeguard.datasets.request import Request
from edgeguard.datasets.sheets import choose_features, described, sheet_files
from edgeguard.readers import read_table
from edgeguard.training.split import Split, require_ticks, split_by_time
from edgeguard_runtime.sources.cells import Text
from edgeguard_runtime.sources.readings import SIZE, require_order, to_ticks, with_reporter
from edgeguard_runtime.sources.recording import NORMAL, Recording
from edgeguard_runtime.sources.records import Sheet, read_sheet
from edgeguard_runtime.sources.roles import Header

_TRAINED_SHARE = 0.7  # of each file, at the least
_FILES_FOR_VALIDATION = 6  # with --test and this many files, each sixth is held out whole
_FAULTY = re.compile("fault|fail|flatline|stuck|maintenance", re.IGNORECASE)

_log = logging.getLogger("edgeguard")


class Log(NamedTuple):
    sheet: Sheet
    label: str  # the label column's heading, if there is one

    def recording(self, features: Sequence[str], request: Request) -> Recording:
        """Without a truth if the file has no labels. A row whose label is empty is normal."""
        records = self.sheet.records(features)
        labels = records.labels and records.labels.map(lambda name: name or NORMAL)
        recording = to_ticks(records._replace(labels=labels), request.rate, request.tick)
        sizes = (self.sheet.cells | self.sheet.disguised).get(SIZE)
        if recording.truth is None or sizes is None or isinstance(sizes, Text):
            return recording
        truth = recording.truth._replace(sizes=sizes[self.sheet.context.order])
        return recording._replace(truth=truth)

    def with_faults(self, recording: Recording) -> Recording:
        """A class is a fault if its name says so, or its column's heading."""
        if recording.truth is None:
            return recording
        names = recording.truth.classes
        if whole_column := _FAULTY.search(self.label) or "anomaly" in self.label.lower():
            names = ["fault" if n.lower() in ("1", "true", "yes") else n for n in names]
        faults = tuple(name for name in names[1:] if whole_column or _FAULTY.search(name))
        return recording._replace(truth=recording.truth._replace(classes=names, faults=faults))


def read_logs(paths: Sequence[Path], request: Request) -> list[Log]:
    return [_read(file, request) for file in sheet_files(paths)]


def split_logs(
    logs: list[Log], test_paths: Sequence[Path], request: Request, faults: bool = False
) -> Split:
    """`faults` tells them from attacks. Recordings without labels have no truth."""
    sheets = [log.sheet for log in logs]
    sheet_files([*(sheet.path for sheet in sheets), *test_paths])
    by_file = bool(test_paths) and len(logs) >= _FILES_FOR_VALIDATION
    held_out = by_file & (np.arange(len(logs))[::-1] % _FILES_FOR_VALIDATION == 1)
    shares = np.where(held_out, 0, 1 if by_file else _TRAINED_SHARE)
    counts = [len(sheet.context.rows) for sheet in sheets]
    training = [np.arange(n) < share * n for n, share in zip(counts, shares, strict=True)]
    features, left_out = choose_features(sheets, training, request)

    parts: list[list[Recording]] = [[], [], []]
    for recording, whole in zip(recordings(logs, features, request, faults), held_out, strict=True):
        require_ticks(recording.tick_count, recording.origin)
        if by_file:
            parts[int(whole)].append(recording)
        else:
            for part, span in zip(parts, split_by_time(recording, not test_paths), strict=False):
                part.append(span)
    tested_on = "a later part of the same data"
    if test_paths:
        tests = [_read(file, request, features) for file in sheet_files(test_paths)]
        parts[2] = recordings(tests, features, request, faults)
        tested_on = described([log.sheet for log in tests])
    lines = tuple(left_out_lines(left_out))
    for line in lines:
        _log.info("%s", line)
    train, validation, test = parts
    return Split(train, validation, test, described(sheets), tested_on, audit=lines, victims=True)


def recordings(
    logs: list[Log], features: Sequence[str], request: Request, faults: bool = False
) -> list[Recording]:
    made = (log.recording(features, request) for log in logs)
    return [log.with_faults(r) if faults else r for log, r in zip(logs, made, strict=True)]


def _read(path: Path, request: Request, features: Sequence[str] | None = None) -> Log:
    header = Header(path, read_table(path, ()).layout.header)
    headings = with_reporter(path, request.headings, read_table)
    features = features or request.features
    wanted = features and [*features, *header.find_all([SIZE])]
    sheet = read_sheet(path, wanted, headings, read_table, timed=not request.rate)
    require_order(path, sheet.context.times, request.rate, request.independent_rows)
    return Log(sheet, next(iter(header.labels(request.label)), ""))
