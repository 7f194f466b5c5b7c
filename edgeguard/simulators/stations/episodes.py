"""What happens to the stations, attacks or not. Each array is a strength, [ticks, stations]."""

from typing import NamedTuple

import numpy as np

from edgeguard.simulators.stations.city import City
from edgeguard_runtime.sources.recording import NORMAL

CLASSES = [NORMAL, "low-rate", "high-rate", "coordinated", "application-layer"]
_LOW, _HIGH, _COORDINATED, _APPLICATION = range(1, 5)
_SHARES = {_COORDINATED: 2.92, _LOW: 5.95, _HIGH: 4.10, _APPLICATION: 4.09}  # of the paper's rows
_MOST_FAILURES = 1000


class Episodes(NamedTuple):
    labels: np.ndarray
    low_rate: np.ndarray  # 0, or from 0.5 to 1.5
    udp_flood: np.ndarray  # 0, or times the usual packet rate
    syn_flood: np.ndarray
    application: np.ndarray
    # A coordinated attack, or one vehicle that keeps reconnecting. At a station they are the same.
    faint: np.ndarray
    crowd: np.ndarray  # extra demand in a district
    backend: np.ndarray  # a district's back end is failing
    download: np.ndarray  # of firmware
    away: np.ndarray  # the station does not report


def draw_episodes(city: City, attacked: float, rng: np.random.Generator) -> Episodes:
    """`attacked` is the share of rows under attack."""
    shape = city.demand.shape
    made = Episodes(np.zeros(shape, np.int64), *np.zeros((9, *shape), np.float32))

    def place(shortest: int, longest: int, districts: int = 0) -> tuple[slice, np.ndarray]:
        """Some ticks at one station, or at all those of some districts."""
        start = int(rng.integers(shape[0]))
        ticks = slice(start, min(shape[0], start + int(rng.integers(shortest, longest + 1))))
        chosen = rng.choice(city.districts, districts)
        return ticks, np.flatnonzero(
            np.isin(city.districts, chosen)
        ) if districts else rng.integers(shape[1], size=1)

    for label, share in _SHARES.items():
        left, failures = attacked * share / sum(_SHARES.values()) * made.labels.size, 0
        while left > 0 and failures < _MOST_FAILURES:
            ticks, stations = (
                place(6, 24, int(rng.integers(1, 3))) if label == _COORDINATED else place(3, 18)
            )
            if made.labels[max(0, ticks.start - 1) : ticks.stop + 1, stations].any():
                failures += 1
                continue
            made.labels[ticks, stations], failures = label, 0
            left -= (ticks.stop - ticks.start) * len(stations)
            if label == _HIGH:
                flood = made.udp_flood if rng.random() < 0.7 else made.syn_flood
                flood[ticks, stations] = np.exp(rng.uniform(np.log(3), np.log(40)))
            elif label == _COORDINATED:
                made.faint[ticks, stations] = rng.uniform(0.8, 1.2, len(stations))
            else:
                (made.low_rate if label == _LOW else made.application)[ticks, stations] = (
                    rng.uniform(0.5, 1.5)
                )

    # The share of rows that each covers, its length, its reach and its strength.
    for array, share, lengths, districts, strengths in (
        (made.faint, 0.02, (6, 24), 0, (0.8, 1.2)),
        (made.crowd, 0.03, (6, 18), 1, (1, 4)),
        (made.backend, 0.015, (3, 12), 1, (0.5, 1.5)),
        (made.download, 0.005, (1, 4), 0, (3, 20)),
        (made.away, 0.02, (3, 72), 0, (1, 1)),
    ):
        left = share * array.size
        while left > 0:
            ticks, stations = place(*lengths, districts)
            array[ticks, stations] = rng.uniform(*strengths)
            left -= array[ticks, stations].size
    return made
