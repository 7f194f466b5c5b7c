"""Tables of flows, messages or readings as labelled recordings."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgeguard.datasets.audit import audit, row_hashes
from edgeguard.datasets.request import Request
from edgeguard.datasets.sheets import choose_features, described, names_of, sheet_files
from edgeguard.readers import read_table
from edgeguard.training.split import Split
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.cells import Cells, Text
from edgeguard_runtime.sources.features import find_features, take
from edgeguard_runtime.sources.recording import Recording
from edgeguard_runtime.sources.records import (
    Sheet,
    read_sheet,
    require_times,
    to_recording,
)

TRAIN, VALIDATION, TEST, UNUSED = range(4)

_TEST_SHARE = 0.2
_VALIDATION_SHARE = 1 / 8  # of what the test leaves
_BLOCKS, _STRETCH_ROWS = 4, 300  # of validation in a class, at most one for so many rows
_GAP_ROWS = 10  # of one class, between parts, so that no window of rows spans two
_GAPPED_ROWS = 100  # a smaller class cannot spare the gap
_MAJOR_ROWS = 50  # a class this large must be in training

_log = logging.getLogger("edgeguard")


def load(paths: Sequence[Path], request: Request) -> tuple[list[Recording], str]:
    """Whole files, for testing, and what they are."""
    sheets = [_read(file, request.features, request) for file in sheet_files(paths)]
    features = request.features or find_features([sheet.cells for sheet in sheets])[0]
    return _whole(sheets, features, request), described(sheets)


def split(paths: Sequence[Path], test_paths: Sequence[Path], request: Request) -> Split:
    sheet_files([*paths, *test_paths])
    sheets = [_read(file, request.features, request) for file in sheet_files(paths)]
    doubts: list[str] = []
    if request.independent_rows:
        parts, notes = _at_random(sheets, not test_paths, request.seed)
        tested_on = "a random fifth of the same rows"
    else:
        parts, doubts = _by_time(sheets, not test_paths)
        notes, tested_on = [], "a later part of the same data"
    if not {TRAIN, VALIDATION, *([] if test_paths else [TEST])} <= set(np.unique(np.hstack(parts))):
        raise InputError(f"{names_of(sheets)}: too little to split. Give more rows.")
    features, left_out = choose_features(sheets, [part == TRAIN for part in parts], request)

    recordings: list[list[Recording]] = [[], [], []]
    for sheet, part in zip(sheets, parts, strict=True):
        records = sheet.records(features)
        for which in set(np.unique(part)) - {UNUSED}:
            picks = np.flatnonzero(part == which)
            recordings[which].append(to_recording(records, request.rate, picks))
    train, validation, test = recordings
    if test_paths:
        tests = [_read(file, features, request) for file in sheet_files(test_paths)]
        test, tested_on = _whole(tests, features, request), described(tests)
    if unseen := sorted(_classes(test) - _classes(train)):
        doubts.append(f"The test has classes that training lacks: {', '.join(unseen)}.")

    clues = [_clues(sheet, part == TRAIN) for sheet, part in zip(sheets, parts, strict=True)]
    lines = notes + audit(left_out, train, validation, test, [c for c in clues if c is not None])
    for line in lines:
        _log.info("%s", line)
    return Split(
        train,
        validation,
        test,
        described(sheets),
        tested_on,
        ordered=not request.independent_rows,
        audit=tuple(lines),
        doubts=tuple(doubts),
    )


def _read(path: Path, features: Sequence[str] | None, request: Request) -> Sheet:
    timed = not (request.rate or request.independent_rows)
    sheet = read_sheet(path, features, request.headings, read_table, timed)
    if sheet.context.labels is None or not _labelled(sheet).any():
        raise InputError(
            f"{path} has no labels, which training and evaluation need. "
            "Name their column with --label."
        )
    if timed:
        require_times(sheet.context, path)
    if len(empty := sheet.context.rows[~_labelled(sheet)]):
        _log.warning(
            "%s: dropped rows whose label is empty or cut short: %d, the first is data row %d.",
            path,
            len(empty),
            empty.min() + 1,
        )
    return sheet


def _labels(sheet: Sheet) -> Text:
    assert sheet.context.labels is not None
    return sheet.context.labels


def _labelled(sheet: Sheet) -> np.ndarray:
    return _labels(sheet).where(bool)


def _whole(sheets: list[Sheet], features: Sequence[str], request: Request) -> list[Recording]:
    return [
        to_recording(sheet.records(features), request.rate, np.flatnonzero(_labelled(sheet)))
        for sheet in sheets
    ]


def _by_time(sheets: list[Sheet], with_test: bool) -> tuple[list[np.ndarray], list[str]]:
    """The part of each record of each file, and any doubt about them."""
    parts = [_cut(sheet, with_test, by_class=False) for sheet in sheets]
    sizes: Counter[str] = Counter()
    trained = set()
    for sheet, part in zip(sheets, parts, strict=True):
        sizes.update({name: len(rows) for name, rows in _class_rows(_labels(sheet)).items()})
        trained.update(_labels(sheet).take(np.flatnonzero(part == TRAIN)).present())
    late = sorted(n for n, size in sizes.items() if size >= _MAJOR_ROWS and n not in trained)
    if not (with_test and late):
        return parts, []
    doubt = (
        f"Testing on the end of each file would leave {', '.join(late)} out of training, so each "
        "class is cut by its own time. Test rows may be older than training rows of other classes."
    )
    return [_cut(sheet, with_test, by_class=True) for sheet in sheets], [doubt]


def _cut(sheet: Sheet, with_test: bool, by_class: bool) -> np.ndarray:
    count = len(sheet.context.rows)
    part = np.full(count, UNUSED)
    for rows in _class_rows(_labels(sheet)).values():
        if by_class:
            stop = _before_test(len(rows))
        else:
            stop = int(np.searchsorted(rows, _before_test(count) if with_test else count))
        _assign(part, rows, stop, _GAP_ROWS if stop >= _GAPPED_ROWS else 0)
    return part


def _at_random(
    sheets: list[Sheet], with_test: bool, seed: int
) -> tuple[list[np.ndarray], list[str]]:
    """The part of each record of each file, and a line on the duplicates that have none."""
    hashes = np.concatenate([row_hashes(_everything(sheet)) for sheet in sheets])
    first = np.zeros(len(hashes), bool)
    first[np.unique(hashes, return_index=True)[1]] = True
    starts = np.cumsum([0] + [len(sheet.context.rows) for sheet in sheets])
    classes: dict[str, list[np.ndarray]] = {}
    for sheet, start in zip(sheets, starts, strict=False):
        for name, rows in _class_rows(_labels(sheet)).items():
            classes.setdefault(name, []).append(start + rows)
    part, rng = np.full(len(hashes), UNUSED), np.random.default_rng(seed)
    for name in sorted(classes):
        rows = np.concatenate(classes[name])
        rows = rng.permutation(rows[first[rows]])
        _assign(part, rows, _before_test(len(rows)) if with_test else len(rows), gap=0)
    return np.split(part, starts[1:-1]), [f"Removed {(~first).sum():,} exact duplicates."]


def _before_test(count: int) -> int:
    return count - round(_TEST_SHARE * count)


def _assign(part: np.ndarray, rows: np.ndarray, stop: int, gap: int) -> None:
    """Divides the rows of one class, of which those from `stop` on are tested.

    Validation takes blocks from all through the rest, and not its end: an attack changes as it
    goes on, and the latest rows are the most like those that the model will meet.
    """
    part[rows[stop:]] = TEST
    if stop < len(rows):
        stop -= gap
    part[rows[:stop]] = TRAIN
    for stretch in np.array_split(rows[:stop], np.clip(stop // _STRETCH_ROWS, 1, _BLOCKS)):
        size = max(round(_VALIDATION_SHARE * len(stretch)), len(stretch) > 1)
        start = (len(stretch) - size) // 2
        part[stretch[start - gap : start + size + gap]] = UNUSED
        part[stretch[start : start + size]] = VALIDATION


def _class_rows(labels: Text) -> dict[str, np.ndarray]:
    order = np.argsort(labels.codes, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(labels.codes))[:-1])
    return {name: rows for name, rows in zip(labels.distinct, groups, strict=False) if name}


def _endpoints(sheet: Sheet) -> Cells:
    context = sheet.context
    columns = {
        "the sender": context.senders,
        "the receiver": context.receivers,
        "the source port": context.source_ports,
        "the destination port": context.destination_ports,
    }
    return {name: column for name, column in columns.items() if column is not None}


def _everything(sheet: Sheet) -> Cells:
    return take(sheet.cells, sheet.context.order) | _endpoints(sheet) | {"": _labels(sheet)}


def _clues(sheet: Sheet, training: np.ndarray) -> Cells | None:
    """The training rows of left-out columns that may give the label away."""
    columns = take(sheet.disguised, sheet.context.order) | _endpoints(sheet)
    return take(columns, np.flatnonzero(training)) if training.any() else None


def _classes(part: list[Recording]) -> set[str]:
    truths = [recording.truth for recording in part if recording.truth]
    return {truth.classes[label] for truth in truths for label in np.unique(truth.labels)}
