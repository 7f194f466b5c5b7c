"""Logs of stations' or vehicles' readings."""

import logging
from pathlib import Path
from typing import Any, Dict, Iterator, List, Union

import numpy as np

from edgeguard_runtime.alerts.events import (
    VICTIM,
    Event,
    NodeVerdict,
    alert_event,
    fault_event,
    timestamp,
    verdict_event,
)
from edgeguard_runtime.commands.watch.job import Job, warn_of_stale
from edgeguard_runtime.detector import Detector
from edgeguard_runtime.detector.binding import QUIET, RAISED
from edgeguard_runtime.detector.model import Model
from edgeguard_runtime.detector.stream import Verdicts, recording_capacity
from edgeguard_runtime.sources.readings import in_turn, require_order, to_ticks, with_reporter
from edgeguard_runtime.sources.records import Records, read_header, read_records, table_files

_ROWS_AT_ONCE = 10_000  # that are turned into Python objects
_RATE_TOLERANCE = 1.5  # as in the stream

_log = logging.getLogger("edgeguard")


def watch_readings(job: Job, source: Union[str, Path]) -> Iterator[Event]:
    for path in table_files(source):
        headings = with_reporter(
            read_header(path, job.read_table), job.headings, job.model.notes["data"] == "sensors"
        )
        records = read_records(path, job.model.features, headings, job.read_table, not job.rate)
        require_order(path, records.times, job.rate, job.independent_rows)
        yield from watch_log(job, in_turn(records, job.rate))


def watch_log(job: Job, records: Records) -> Iterator[Event]:
    model, path = job.model, records.path
    recording = to_ticks(records._replace(labels=None), job.rate, job.tick)
    period = recording.period or model.period
    if not 1 / _RATE_TOLERANCE < period / model.period < _RATE_TOLERANCE:
        _log.warning(
            "%s has a row every %g s, but the model learnt from one every %g s. "
            "Its verdicts will be unreliable: train on data of this rate.",
            *(path, period, model.period),
        )
    verdicts = Detector(model, job.backend, *recording_capacity(recording), period).run(recording)
    times = recording.times[recording.row_ticks] if job.rate else records.times
    judged = _Judged(model, records._replace(times=times), recording.nodes, verdicts)
    yield from judged.all_verdicts() if job.every else judged.alarms()

    warn_of_stale(path, [model.features[i] for i in np.flatnonzero(verdicts.stale.any(0))])
    counts = map(np.count_nonzero, (verdicts.labels, verdicts.alarms == RAISED))
    faults = f", {(verdicts.fault_alarms == RAISED).sum()} faults" if model.faults else ""
    _log.info("%s: %d verdicts, %d flagged, %d alerts%s", path, len(records.rows), *counts, faults)


class _Judged:
    def __init__(
        self, model: Model, records: Records, nodes: np.ndarray, verdicts: Verdicts
    ) -> None:
        self._model, self._records, self._nodes, self._verdicts = model, records, nodes, verdicts
        self._names = records.senders.distinct if records.senders else ["0"]

    def all_verdicts(self) -> Iterator[Event]:
        for start in range(0, len(self._nodes), _ROWS_AT_ONCE):
            for when, verdict, details in self._described(slice(start, start + _ROWS_AT_ONCE)):
                yield verdict_event(when, verdict, **details)

    def alarms(self) -> Iterator[Event]:
        """A line each time that one rises, in the order of the rows."""
        attacks, faults = (
            x == RAISED for x in (self._verdicts.alarms, self._verdicts.fault_alarms)
        )
        rows = np.flatnonzero(attacks | faults)
        for row, (when, verdict, details) in zip(rows.tolist(), self._described(rows)):
            details.update(sensor=self._blamed(row))
            if attacks[row]:
                yield alert_event(when, verdict, VICTIM, **details)
            if faults[row]:
                yield fault_event(when, verdict._replace(label=details["fault_label"]), **details)

    def _blamed(self, row: int) -> Any:
        """The sensor that is likeliest to be wrong, if the model says that any is."""
        if "sensors" not in self._model.outputs:
            return None
        chances = self._verdicts.outputs[row, self._model.outputs["sensors"]]
        return list(self._model.notes["sensors"])[chances.argmax()] if chances.max() > 0.5 else None

    def _described(self, rows: Any) -> Iterator[Any]:
        """Each row's timestamp, verdict and details."""
        model, verdicts, records = self._model, self._verdicts, self._records
        columns: List[Any] = [records.times, records.rows, self._nodes, verdicts.labels]
        columns += [verdicts.scores, verdicts.alarms, verdicts.faults]
        for seconds, number, node, label, score, alarm, fault in zip(
            *(x[rows].tolist() for x in columns)
        ):
            details: Dict[str, Any] = {"row": number}
            if model.faults:
                details.update(fault=fault > 0, fault_label=model.faults[fault])
            name = model.faults[fault] if fault and not label else model.classes[label]
            verdict = NodeVerdict(
                model.name, self._names[node], name, score, label > 0, alarm != QUIET
            )
            yield timestamp(seconds), verdict, details
