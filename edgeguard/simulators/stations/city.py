"""Where the stations are, and how busy. Arrays are [ticks, stations]."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgeguard.simulators.noise import wander
from edgeguard_runtime.errors import InputError

PERIOD_S, TICKS_A_DAY = 600.0, 144
_START = 1767571200.0  # a Monday, 2026-01-05
_STATIONS_A_DRONE = 7.5
_MOST_ROWS = 5_000_000


@dataclass(frozen=True)
class Conditions:
    stations: int = 60
    days: float = 28.0
    attackers: float = 0.1706  # share of the rows that are under attack, as in the paper

    def __post_init__(self) -> None:
        limits = {"stations": (2, 2000), "days": (0.5, 3650), "attackers": (0, 0.4)}
        for name, (low, high) in limits.items():
            if not low <= getattr(self, name) <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {getattr(self, name)}.")
        if self.stations * self.days * TICKS_A_DAY > _MOST_ROWS:
            raise InputError(f"That is over {_MOST_ROWS:,} rows. Simulate more, smaller logs.")


class Profile(NamedTuple):
    """Real stations' load."""

    names: list[str]
    times: np.ndarray  # [samples] seconds
    loads: np.ndarray  # [samples, stations] in any unit
    places: np.ndarray | None  # [stations, 2]


class City(NamedTuple):
    names: list[str]
    times: np.ndarray  # [ticks] when each sweep begins
    districts: np.ndarray  # [stations] a district shares a drone, and a gateway
    demand: np.ndarray  # about 1 on average


def build_city(conditions: Conditions, profile: Profile | None, rng: np.random.Generator) -> City:
    ticks = round(conditions.days * TICKS_A_DAY)
    names = profile.names if profile else [f"cs{n:03d}" for n in range(conditions.stations)]
    drones = max(1, round(len(names) / _STATIONS_A_DRONE))
    districts = rng.permutation(len(names)) % drones
    if profile is None:
        times = _START + PERIOD_S * np.arange(ticks)
        return City(names, times, districts, _daily_demand(times, len(names), rng))

    times = np.arange(profile.times[0], profile.times[-1], PERIOD_S)
    times = times[rng.integers(max(1, len(times) - ticks)) :][:ticks]
    loads = np.stack([np.interp(times, profile.times, load) for load in profile.loads.T], 1)
    if profile.places is not None:
        # Bands from south to north, each cut from west to east.
        bands = profile.places[:, 0].argsort().argsort() * round(drones**0.5) // len(names)
        districts = np.lexsort((profile.places[:, 1], bands)).argsort() * drones // len(names)
    return City(names, times, districts, loads / np.maximum(profile.loads.mean(0), 1e-9))


def _daily_demand(times: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each station has a mix of morning and evening custom, and its own weekends."""
    hours, weekend = (times / 3600 % 24)[:, None], ((times // 86400 + 3) % 7 >= 5)[:, None]
    peaks = (
        np.exp(2.5 * np.cos((hours - rng.normal(at, 1, count)) * np.pi / 12)) for at in (9, 18)
    )
    mornings = rng.random(count)
    demand = 0.8 + mornings * next(peaks) + (1 - mornings) * next(peaks)
    demand = demand * np.where(weekend, rng.uniform(0.4, 1.3, count), 1)
    demand *= np.exp(0.3 * wander(rng, demand.shape, 12))
    return demand / demand.mean(0)
