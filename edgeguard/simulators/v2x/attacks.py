"""Vehicles that take up the channel, openly or not."""

from dataclasses import replace

import numpy as np

from edgeguard.simulators.v2x.stations import Station, repeating
from edgeguard_runtime.sources.messages import DENM
from edgeguard_runtime.sources.recording import NORMAL

CLASSES = (NORMAL, "burst", "flood", "mimicry", "stealth")
_BURST, _FLOOD, _MIMICRY, _STEALTH = range(1, 5)
_GROUP_SIZES = {_BURST: (1, 4), _FLOOD: (1, 4), _MIMICRY: (1, 2), _STEALTH: (3, 7)}
_SHORTEST_S = 3.0


def attacked(
    stations: list[Station], share: float, seconds: float, rng: np.random.Generator
) -> list[Station]:
    """`stations`, with `share` of the vehicles attacking in groups, and the identities made up."""
    stations = list(stations)
    trips = [station.trip for station in stations]
    start, end = np.array([(trip.start, trip.end) for trip in trips]).clip(0, seconds).T
    free = np.array([not (trip.roadside or trip.emergency) for trip in trips])
    free &= end - start > _SHORTEST_S
    left = int(np.ceil(share * free.sum()))
    kinds = rng.permutation(list(_GROUP_SIZES))
    while left:
        kind, kinds = kinds[0], np.roll(kinds, 1)
        first = rng.choice(np.flatnonzero(free))
        moment = rng.uniform(start[first], end[first] - _SHORTEST_S)
        until = min(seconds, moment + rng.uniform(20, 90))
        # Those on the road begin together, and those that come later attack on entry.
        able = np.flatnonzero(free & (start < until - _SHORTEST_S) & (end > moment + _SHORTEST_S))
        for index in rng.permutation(able)[: min(left, rng.integers(*_GROUP_SIZES[kind]))]:
            span = max(moment, start[index]), min(until, end[index])
            if kind == _MIMICRY:
                stations += _ghosts(stations[index], *span, rng)
            else:
                stations[index] = _louder(stations[index], kind, *span, rng)
            free[index], left = False, left - 1
    return stations


def _louder(
    station: Station, kind: int, start: float, end: float, rng: np.random.Generator
) -> Station:
    if kind == _STEALTH:
        # Its own beacons, a little above the legal 10 Hz.
        sent = station.sent
        kept = (sent["time"] < start) | (sent["time"] > end) | (sent["type"] == DENM)
        station = replace(station, sent=sent[kept])
        times, type_ = repeating(start, end, rng.uniform(11.5, 16), rng), station.beacon
    else:
        rate = np.exp(rng.uniform(np.log(20), np.log(150)))
        times = rng.uniform(start, end, rng.poisson(rate * (end - start)))
        type_ = DENM if rng.random() < 0.3 else station.beacon
    if kind == _BURST:
        cycle = rng.uniform(2, 8)
        times = times[(times - start) % cycle < cycle * rng.uniform(0.2, 0.6)]
    extra = station.sending(times, type_, rng)
    extra["label"] = kind
    return station.adding(extra)


def _ghosts(model: Station, start: float, end: float, rng: np.random.Generator) -> list[Station]:
    """Made-up vehicles that copy the attacker's honest messages, later or beside it."""
    ghosts, trip = [], model.trip
    signing_s = rng.uniform(0.0002, 0.002)
    for turn in range(1, 1 + rng.integers(2, 5)):
        replayed = rng.random() < 0.5
        later_s = rng.uniform(1, 6) if replayed else 0
        east, north = rng.normal(0, 1 if replayed else 15, 2)
        track = replace(trip, time=trip.time + later_s, x=trip.x + east, y=trip.y + north)
        sent = model.sent.copy()
        sent["time"], sent["label"] = sent["time"] + later_s, _MIMICRY
        sent = sent[(start <= sent["time"]) & (sent["time"] <= end)]
        # One radio signs for every identity, so each waits its turn.
        ghosts.append(
            replace(model, trip=track, sent=sent, delay_s=model.delay_s + turn * signing_s)
        )
    return ghosts
