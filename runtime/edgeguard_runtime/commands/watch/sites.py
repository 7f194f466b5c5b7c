"""Wireless sites."""

import logging
from pathlib import Path
from typing import Any, Iterator, Set, Union

import numpy as np

from edgeguard_runtime.alerts.events import Event, alert_event, timestamp, verdict_event
from edgeguard_runtime.commands.watch.job import Job, warn_of_stale
from edgeguard_runtime.detector import Detector, radio_links
from edgeguard_runtime.sources.site import Site
from edgeguard_runtime.sources.site_folder import read_site, site_folders
from edgeguard_runtime.sources.sweep import sweep_seconds

_log = logging.getLogger("edgeguard")


def watch_sites(job: Job, source: Union[str, Path]) -> Iterator[Event]:
    for folder in site_folders(source):
        yield from watch_site(job, read_site(folder, job.read_table))


def watch_site(job: Job, site: Site) -> Iterator[Event]:
    period = job.tick or sweep_seconds(site)
    detector = Detector(job.model, job.backend, *radio_links.site_capacity(site), period=period)
    origin = radio_links.site_origin(site)
    to_event = verdict_event if job.every else alert_event
    stale: Set[str] = set()
    ticks = alerts = 0
    for tick in radio_links.site_ticks(site, period):
        result = detector.predict(**tick)
        stale.update(result.stale)
        ticks += 1
        if not (job.every or result.alarm):
            continue
        alerts += int(result.raised.sum())
        rows: Any = slice(None) if job.every else result.raised
        names = [site.nodes[node] for node in result.nodes[rows].tolist()]
        located = result.locations
        places = np.full((len(names), 2), np.nan) if located is None else located[rows] + origin
        when = timestamp(tick["time"])
        for verdict, place in zip(job.verdicts(result, rows, names), places.tolist()):
            location = None if np.isnan(place[0]) else [round(metres, 2) for metres in place]
            yield to_event(when, verdict, location=location, site=site.name)
    warn_of_stale(site.name, stale)
    _log.info("%s: %d ticks of %g s, %d alerts", site.name, ticks, period, alerts)
