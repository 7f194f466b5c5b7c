"""Labelled logs in which several stations report side by side."""

from collections.abc import Sequence
from pathlib import Path

from edgeguard.datasets.readings import Log, read_logs, recordings, split_logs
from edgeguard.datasets.request import Request
from edgeguard.datasets.sheets import described
from edgeguard.readers import read_table
from edgeguard.training.split import Split
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources import exporters
from edgeguard_runtime.sources.readings import with_reporter
from edgeguard_runtime.sources.recording import Recording
from edgeguard_runtime.sources.records import read_header, table_files


def fits(path: Path, request: Request) -> bool:
    """Flows, which go from one address to another, and rows with no order are no such log."""
    header = read_header(table_files(path)[0], read_table)
    flows, named = header.find(*exporters.RECEIVERS), with_reporter(header, request.headings).node
    return not (request.independent_rows or flows or (request.rate and not named))


def load(paths: Sequence[Path], request: Request) -> tuple[list[Recording], str]:
    logs = _labelled(read_logs(paths, request))
    assert request.features
    return recordings(logs, request.features, request), described([log.sheet for log in logs])


def split(paths: Sequence[Path], test_paths: Sequence[Path], request: Request) -> Split:
    made = split_logs(_labelled(read_logs(paths, request)), test_paths, request)
    for recording in made.test:
        if recording.truth is None:
            raise _no_labels(recording.origin)
    return made


def _labelled(logs: list[Log]) -> list[Log]:
    for log in logs:
        if log.sheet.context.labels is None:
            raise _no_labels(log.sheet.path)
    return logs


def _no_labels(path: Path | str) -> InputError:
    return InputError(
        f"{path} has no labels, which this model needs. Name their column with --label, or train "
        "vae-transformer, which learns from unlabelled readings."
    )
