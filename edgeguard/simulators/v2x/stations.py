"""What honest stations send: beacons all the time, and warnings in storms."""

from dataclasses import dataclass, replace

import numpy as np

from edgeguard.simulators.v2x.traffic import STEP_S, Trip
from edgeguard_runtime.sources.messages import BSM, CAM, DENM
from edgeguard_runtime.sources.neighbours import RANGE_M

SENT = np.dtype([("time", float), ("type", int), ("size", float), ("label", int)])

_HARD_BRAKING = -5.0  # metres a second squared
_WARNING_BYTES = 120  # more than a beacon
_CERTIFICATE_BYTES = 130


@dataclass(frozen=True)
class Station:
    """One claimed track, and what is sent about it."""

    trip: Trip
    beacon: int  # CAM or BSM
    size: float  # bytes of a plain beacon
    delay_s: float  # from stamping a message to sending it, with the clock's error
    sent: np.ndarray  # SENT records, in any order

    def sending(self, times: np.ndarray, type_: int, rng: np.random.Generator) -> np.ndarray:
        """Messages of this station's usual sizes, at those of `times` when it is on the road."""
        times = times[(self.trip.start <= times) & (times <= self.trip.end)]
        sent = np.zeros(len(times), SENT)
        sent["time"], sent["type"] = times, type_
        certificates = _CERTIFICATE_BYTES * (rng.random(len(times)) < 0.2)
        history = rng.integers(0, 40, len(times))
        sent["size"] = self.size + _WARNING_BYTES * (type_ == DENM) + certificates + history
        return sent

    def adding(self, *more: np.ndarray) -> "Station":
        return replace(self, sent=np.concatenate([self.sent, *more]))


def repeating(start: float, end: float, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Times at `rate` a second, with the jitter that keeps stations from colliding."""
    times = np.arange(start + rng.random() / rate, end, 1 / rate)
    return times + rng.uniform(-0.05, 0.05, len(times)) / rate


def honest_stations(trips: list[Trip], rng: np.random.Generator) -> list[Station]:
    bsm_share = rng.uniform(0.1, 0.9)
    stations = [_station(trip, BSM if rng.random() < bsm_share else CAM, rng) for trip in trips]
    for origin, trip in enumerate(trips):
        braking = np.flatnonzero(np.diff((trip.acceleration < _HARD_BRAKING).astype(int)) > 0)
        for step in braking[:2]:
            _storm(stations, origin, step, rng)
    return stations


def _station(trip: Trip, beacon: int, rng: np.random.Generator) -> Station:
    size = rng.integers(150, 420 if trip.roadside else 300)
    delay_s = rng.lognormal(np.log(0.003), 0.5) + rng.normal(0, 0.001)
    station = Station(
        trip if trip.roadside else _sensed(trip, rng),
        beacon,
        float(size),
        delay_s,
        np.zeros(0, SENT),
    )
    if beacon == BSM or trip.emergency:
        beacons = repeating(trip.start, trip.end, 10, rng)
    else:
        beacons = _cam_times(trip) + rng.uniform(0, STEP_S)
    station = station.adding(station.sending(beacons, beacon, rng))
    if trip.emergency or trip.roadside:
        rate = rng.uniform(10, 40) if trip.roadside else rng.uniform(4, 10)
        return station.adding(
            station.sending(repeating(trip.start, trip.end, rate, rng), DENM, rng)
        )
    return station


def _sensed(trip: Trip, rng: np.random.Generator) -> Trip:
    """The trip as its sensors have it. Most of a satellite fix's error changes slowly."""
    quality, knots = rng.lognormal(0, 0.5), np.arange(trip.start, trip.end + 10, 10)

    def error(jitter: float, drift: float = 0) -> np.ndarray:
        slow = np.interp(trip.time, knots, rng.normal(0, drift, len(knots)))
        return quality * (slow + rng.normal(0, jitter, len(trip.time)))

    return replace(
        trip,
        x=trip.x + error(0.05, 1.5),
        y=trip.y + error(0.05, 1.5),
        speed=abs(trip.speed + error(0.04)),
        acceleration=trip.acceleration + error(0.1),
        heading=trip.heading + error(0.3, 0.5),
    )


def _cam_times(trip: Trip) -> np.ndarray:
    """ETSI EN 302 637-2: after 4 m, 4 degrees or 0.5 m/s of change, and at least once a second."""
    ahead = np.minimum(np.arange(len(trip.time))[:, None] + np.arange(1, 11), len(trip.time) - 1)
    east, north, turned, faster = (
        abs(part[ahead] - part[:, None]) for part in (trip.x, trip.y, trip.heading, trip.speed)
    )
    due = (np.hypot(east, north) > 4) | (turned > 4) | (faster > 0.5)
    due[:, -1] = True
    wait, steps = (1 + due.argmax(1)).tolist(), [0]
    while (step := steps[-1] + wait[steps[-1]]) < len(wait):
        steps.append(step)
    return trip.time[steps]


def _storm(stations: list[Station], origin: int, step: int, rng: np.random.Generator) -> None:
    """A vehicle that brakes hard warns of it in bursts, and many that hear each burst relay it."""
    trip = stations[origin].trip
    crashed = trip.speed[step : step + 60].min() < 0.1
    for burst in range(rng.integers(2, 6) if crashed else 1):
        start = trip.time[step] + 5 * burst
        for index, station in enumerate(stations):
            other = station.trip
            if not other.start <= start <= other.end:
                continue
            at = round((start - other.start) / STEP_S)
            near = np.hypot(other.x[at] - trip.x[step], other.y[at] - trip.y[step]) < RANGE_M
            if index == origin:
                times = repeating(start, start + 3, 10, rng)
            elif near and rng.random() < 0.4:
                heard = start + rng.exponential(0.3)
                times = repeating(heard, heard + rng.uniform(1, 3), rng.uniform(3, 15), rng)
            else:
                continue
            stations[index] = station.adding(station.sending(times, DENM, rng))
