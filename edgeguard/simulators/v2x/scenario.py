"""A stretch of road over a stretch of time, as the receivers along it log it."""

from dataclasses import dataclass

import numpy as np

from edgeguard.simulators.v2x.attacks import CLASSES, attacked
from edgeguard.simulators.v2x.stations import Station, honest_stations
from edgeguard.simulators.v2x.traffic import drive
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.messages import Messages
from edgeguard_runtime.sources.neighbours import RANGE_M

_START = 1767225600.0  # 2026-01-01
_MAX_VEHICLE_SECONDS = 500_000
_PSEUDONYM_S = 90.0  # the mean time between changes
_SEQUENCE_MODULUS = 128
_CHANNEL_RATE = 2000  # messages a second that fill the channel in one place


@dataclass(frozen=True)
class Conditions:
    """What is left as None is drawn for each log, from the range beside it."""

    vehicles: int | None = None  # 50 to 110, at any one time
    seconds: float = 120.0
    attackers: float | None = None  # 0.02 to 0.15, of the vehicles

    def __post_init__(self) -> None:
        limits = {"vehicles": (5, 2000), "seconds": (5, 3600), "attackers": (0, 1)}
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {value}.")
        if (self.vehicles or 0) * self.seconds > _MAX_VEHICLE_SECONDS:
            raise InputError(
                f"vehicles times seconds must be at most {_MAX_VEHICLE_SECONDS:,}. "
                "Simulate more logs."
            )


def simulate_road(conditions: Conditions, rng: np.random.Generator) -> Messages:
    vehicles, share = int(rng.integers(50, 111)), rng.uniform(0.02, 0.15)
    if conditions.attackers is not None:
        share = conditions.attackers
    trips = drive(int(conditions.vehicles or vehicles), conditions.seconds, rng)
    stations = attacked(honest_stations(trips, rng), share, conditions.seconds, rng)
    parts = [_broadcast(station, rng) for station in stations]
    sent = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    load = _load(sent)
    waited = rng.exponential(0.0005 + 0.006 * load)
    sent["time"] = (sent["time"] + waited).round(4)
    lost = rng.random(len(load)) < rng.uniform(0.01, 0.08) + 0.5 * load / (1 + load)
    heard = np.flatnonzero(~lost & (sent["time"] >= 0) & (sent["time"] < conditions.seconds))
    heard = heard[np.argsort(sent["time"][heard], kind="stable")]
    log = {name: values[heard] for name, values in sent.items()}
    for clock in ("time", "claimed_time"):
        log[clock] = (log[clock] + _START).round(4)
    pseudonyms, log["sender"] = np.unique(log["sender"], return_inverse=True)
    senders = [f"v{pseudonym:012x}" for pseudonym in pseudonyms]
    return Messages(**log, row=np.arange(len(heard)), senders=senders, classes=list(CLASSES))


def _broadcast(station: Station, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A station's messages, filled in from its track, under pseudonyms that change."""
    sent, trip = station.sent[np.argsort(station.sent["time"])], station.trip
    time, count = sent["time"], len(sent)
    changes = 0 if trip.roadside else rng.poisson((trip.end - trip.start) / _PSEUDONYM_S)
    alias = np.sort(rng.uniform(trip.start, trip.end, changes)).searchsorted(time)
    sequence = np.arange(count) + rng.integers(_SEQUENCE_MODULUS, size=changes + 1)[alias]
    x, y, speed, acceleration, heading = (
        np.interp(time, trip.time, part)
        for part in (trip.x, trip.y, trip.speed, trip.acceleration, trip.heading)
    )
    return {
        "time": time + station.delay_s,
        "sender": rng.integers(1 << 48, size=changes + 1)[alias],
        "x": x.round(2),
        "y": y.round(2),
        "type": sent["type"],
        "speed": speed.round(2),
        "acceleration": acceleration.round(2),
        "heading": (heading % 360).round(1),
        "size": sent["size"],
        "sequence": (sequence % _SEQUENCE_MODULUS).astype(float),
        "claimed_time": time,
        "label": sent["label"],
    }


def _load(sent: dict[str, np.ndarray]) -> np.ndarray:
    """For each message, how full the channel is around it in that second."""
    place = [sent["time"], sent["x"] / (2 * RANGE_M), sent["y"] / (2 * RANGE_M)]
    cells = np.array([np.floor(axis - axis.min()) for axis in place], int)
    cell = np.ravel_multi_index(tuple(cells), tuple(cells.max(1) + 1))
    _, which, counts = np.unique(cell, return_inverse=True, return_counts=True)
    return counts[which] / _CHANNEL_RATE
