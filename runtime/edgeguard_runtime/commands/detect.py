"""`edgeguard detect`: recorded input to alerts."""

import json
import logging
import sys
from pathlib import Path
from typing import Any, Iterator, Optional, Set, Union

import numpy as np

from edgeguard_runtime.alerts.events import (
    Event,
    NodeVerdict,
    alert_event,
    timestamp,
    verdict_event,
)
from edgeguard_runtime.commands import arguments
from edgeguard_runtime.detector import Detector, Result, radio_links
from edgeguard_runtime.detector.model import Model, load_model
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.modelfile.locate import ModelName
from edgeguard_runtime.sources.site import Site
from edgeguard_runtime.sources.site_folder import read_site, site_folders
from edgeguard_runtime.sources.sweep import sweep_seconds
from edgeguard_runtime.sources.table import TableReader, read_csv

_log = logging.getLogger("edgeguard")


def detect(
    model: ModelName,
    source: Union[str, Path],
    every: bool = False,
    tick: Optional[float] = None,
    backend: str = "native",
    read_table: TableReader = read_csv,
) -> Iterator[Event]:
    """Yields an alert whenever a node's alarm rises, or with `every` each node's every verdict."""
    loaded = load_model(model)
    if loaded.features != radio_links.FEATURES:
        raise InputError(f"{loaded.name} does not take link reports; call Detector.predict().")
    for folder in site_folders(source):
        site = read_site(folder, read_table)
        yield from detect_site(loaded, site, every, tick or sweep_seconds(site), backend)


def detect_site(
    model: Model, site: Site, every: bool, period: float, backend: str = "native"
) -> Iterator[Event]:
    detector = Detector(model, backend, *radio_links.site_capacity(site), period=period)
    origin = radio_links.site_origin(site)
    to_event = verdict_event if every else alert_event
    stale: Set[str] = set()
    ticks = alerts = 0
    for tick in radio_links.site_ticks(site, period):
        result = detector.predict(**tick)
        stale.update(result.stale)
        ticks += 1
        if every or result.alarm:
            raised = np.flatnonzero(result.raised)
            alerts += len(raised)
            when = timestamp(tick["time"])
            for verdict in _verdicts(model, site, origin, result, slice(None) if every else raised):
                event = to_event(when, verdict)
                event["edgeguard"]["site"] = site.name
                yield event
    if stale:
        _log.warning("%s: missing, so filled in: %s", site.name, ", ".join(sorted(stale)))
    _log.info("%s: %d ticks of %g s, %d alerts", site.name, ticks, period, alerts)


def _verdicts(
    model: Model, site: Site, origin: np.ndarray, result: Result, rows: Any
) -> Iterator[NodeVerdict]:
    nodes, labels = result.nodes[rows].tolist(), result.labels[rows].tolist()
    locations = result.locations
    places = [None] * len(nodes) if locations is None else (locations[rows] + origin).tolist()
    columns = result.scores[rows].tolist(), result.alarms[rows].tolist(), places
    for node, label, score, alarm, place in zip(nodes, labels, *columns):
        attack = label != model.classes[0]
        yield NodeVerdict(model.name, site.nodes[node], label, score, attack, alarm, place)


def add_command(commands: Any) -> None:
    parser = commands.add_parser("detect", help="write alerts for recorded input as JSON lines")
    arguments.add_model(parser)
    parser.add_argument("input", metavar="INPUT", help="a site folder, or a folder of them")
    parser.add_argument("--all", action="store_true", help="a verdict for every node and tick")
    arguments.add_tick(parser)
    arguments.add_backend(parser)
    parser.set_defaults(run=_run, read_table=read_csv)


def _run(args: Any) -> None:
    for event in detect(args.model, args.input, args.all, args.tick, args.backend, args.read_table):
        sys.stdout.write(json.dumps(event) + "\n")
