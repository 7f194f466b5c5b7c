"""Logs of vehicle messages as labelled recordings, one for each run."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgeguard.datasets.origin import description, origin_of
from edgeguard.datasets.request import Request, refuse_repeats
from edgeguard.readers import read_table
from edgeguard.training.split import Split
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.message_ticks import PERIOD_S, message_ticks
from edgeguard_runtime.sources.messages import (
    OBSERVED,
    Messages,
    is_message_log,
    message_layout,
    read_messages,
)
from edgeguard_runtime.sources.recording import Recording
from edgeguard_runtime.sources.records import files_in, is_table

_GAP_TICKS = 10  # the window of rows that a detector looks back over
_FEWEST_TICKS = 10  # that give each part of a split one
# Why a column is left out, by its heading. The first that matches holds.
_REASONS = (
    (r"^(true|physical|real)", "they hold the truth, which no receiver knows"),
    (r"label|attack|malicious|sybil|synthetic|false|overlay", "they give the label away"),
    (r"^claimed", "no feature uses these claims"),
    (r"", "they are not known to be part of a message, and may give the label away"),
)

_log = logging.getLogger("edgeguard")


def fits(path: Path, request: Request) -> bool:
    return any(map(is_message_log, _tables(path)))


def load(paths: Sequence[Path], request: Request) -> tuple[list[Recording], str]:
    """Whole runs, for testing, and what they are."""
    logs = _logs(paths)
    return _read(logs, request)[0], _description(logs)


def split(paths: Sequence[Path], test_paths: Sequence[Path], request: Request) -> Split:
    logs, test_logs = _logs(paths), _logs(test_paths)
    refuse_repeats(logs + test_logs)
    runs, audit = _read(logs, request)
    test, test_audit = _read(test_logs, request)
    long = [run for run in runs if run.tick_count >= _FEWEST_TICKS]
    if not long:
        raise InputError(
            f"The longest run in {', '.join(map(str, paths))} has "
            f"{max(run.tick_count for run in runs)} ticks, and training needs {_FEWEST_TICKS}. "
            "Record for longer, or shorten the tick with --tick."
        )
    if len(long) < len(runs):
        audit.append(f"Runs left out, of under {_FEWEST_TICKS} ticks: {len(runs) - len(long)}.")
    lines = tuple(dict.fromkeys(audit + test_audit))
    for line in lines:
        _log.info("%s", line)

    shares = (0.875, 0.125) if test_logs else (0.7, 0.1, 0.2)
    train, validation, *later = map(
        list, zip(*(_by_time(run, shares) for run in long), strict=True)
    )
    return Split(
        train,
        validation,
        test or later[0],
        _description(logs),
        _description(test_logs) if test_logs else Split.tested_on,
        audit=lines,
        doubts=_doubts(long + test),
    )


def _tables(path: Path) -> list[Path]:
    return list(filter(is_table, files_in(path))) if path.is_dir() else [path]


def _logs(paths: Sequence[Path]) -> list[Path]:
    logs = []
    for path in paths:
        tables = _tables(path)
        # A file that was named is read whatever it holds, for the error that says what it lacks.
        found = [table for table in tables if table == path or is_message_log(table)]
        if not found:
            raise InputError(
                f"{path} has no message log: a table with the columns time, sender, x and y."
            )
        for table in sorted(set(tables) - set(found)):
            _log.warning("%s: skipped, as it lacks one of time, sender, x and y.", table)
        logs += found
    refuse_repeats(logs)
    return logs


def _read(logs: list[Path], request: Request) -> tuple[list[Recording], list[str]]:
    """A recording of each run, and the audit of the logs."""
    recordings: list[Recording] = []
    audit, duplicates, total = [], 0, 0
    for log in logs:
        runs = read_messages(log, read_table, request.label)
        if runs[0].label is None:
            raise InputError(
                f"{log} does not label every message. Fill a column 'label' with 'normal' or the "
                "attack's name, name another column with --label, or use `edgeguard simulate v2x`."
            )
        recordings += [
            message_ticks(run, request.tick or PERIOD_S)._replace(origin=f"{log}, run {number}")
            for number, run in enumerate(runs, 1)
        ]
        audit += _left_out(log, request)
        duplicates += sum(map(_duplicates, runs))
        total += sum(len(run.time) for run in runs)
    if logs:
        audit.append(
            f"Duplicate rows, kept as floods repeat themselves: {duplicates:,} of {total:,}."
        )
    return recordings, audit


def _left_out(log: Path, request: Request) -> list[str]:
    layout = message_layout(log, request.label)
    read = {place for places in layout.places.values() for place in places}
    groups: dict[str, list[str]] = {reason: [] for _, reason in _REASONS}
    for place, heading in enumerate(layout.header):
        if place not in read:
            reason = next(why for pattern, why in _REASONS if re.search(pattern, heading.lower()))
            groups[reason].append(heading)
    return [
        "Never features, as they say who, where or when: sender, x, y, heading, time.",
        *(f"Left out, as {why}: {', '.join(names)}." for why, names in groups.items() if names),
    ]


def _duplicates(run: Messages) -> int:
    """Messages that equal an earlier one in all that a receiver observes."""
    table = np.stack([getattr(run, name) for name in OBSERVED], 1)
    return len(table) - len(np.unique(table.view(f"V{table[0].nbytes}")))


def _by_time(run: Recording, shares: Sequence[float]) -> list[Recording]:
    """The gaps between the parts shrink with the run, to take at most a tenth of it."""
    gap = min(_GAP_TICKS, run.tick_count // 20)
    usable = run.tick_count - gap * (len(shares) - 1)
    cuts = [round(share * usable) for share in np.cumsum([0, *shares])]
    return [run.span(cuts[i] + i * gap, cuts[i + 1] + i * gap) for i in range(len(shares))]


def _doubts(runs: list[Recording]) -> tuple[str, ...]:
    hostile = sum(run.truth is not None and bool(run.truth.labels.all()) for run in runs)
    if not hostile:
        return ()
    return (
        f"{hostile} of the {len(runs)} runs hold attackers alone, so a model can learn the run in "
        "place of the attack. Add logs in which attackers drive among honest vehicles.",
    )


def _description(logs: list[Path]) -> str:
    return description(len(logs), "message log", set(map(origin_of, logs)))
