"""Real captures with simulated attacks, and real attacks over other traffic."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeguard.readers.frames import ETHERNET, Frame, read_frames
from edgeguard.simulators.traffic import Conditions, Scene, attack_scene, frames
from edgeguard_runtime.detector.traffic import FEATURES, FILE_KEY, Traffic
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.capture import open_file

_PACKETS_IN, _MULTICAST = FEATURES.index("packets_in"), FEATURES.index("multicast")
_LONGEST_SILENCE_S = 60  # within the stretch of a capture that attacks are aimed at
_LONGEST_STRETCH_S = 3600


class Survey(NamedTuple):
    start: float
    end: float
    packets: int
    received: Counter[str]  # packets, by each tick's busiest address


def survey(path: Path) -> Survey:
    """`start` and `end` are those of the first unbroken stretch, give or take a second."""
    traffic, times, received = Traffic(key=FILE_KEY), [], Counter[str]()
    with open_file(path) as capture:
        for tick in traffic.read(capture):
            packets = tick["features"][:, _PACKETS_IN] * (tick["features"][:, _MULTICAST] == 0)
            received[traffic.address(tick["nodes"][packets.argmax()])] += int(packets.max())
            times.append(tick["time"])
    if not times:
        raise InputError(f"{path} holds no IP traffic.")
    last = np.append(np.abs(np.diff(times)) > _LONGEST_SILENCE_S, True).argmax()
    end = np.clip(times[last], times[0], times[0] + _LONGEST_STRETCH_S)
    return Survey(times[0] - 1, float(end), traffic.packets, received)


def attacks_on(found: Survey, conditions: Conditions, rng: np.random.Generator) -> Scene:
    """Simulated attacks on one of a capture's hosts; the busier, the likelier."""
    weights = np.sqrt(np.array(list(found.received.values())) + 1e-9)
    victim = list(found.received)[rng.choice(len(weights), p=weights / weights.sum())]
    return attack_scene(victim, found.start, found.end - found.start, conditions, rng)


def scene_frames(scene: Scene) -> Iterator[Frame]:
    return (Frame(time, data, ETHERNET, length) for time, data, length in frames(scene.packets))


def moved(path: Path, start: float) -> Iterator[Frame]:
    """A capture's frames, with the first at `start`."""
    firsts, every = itertools.tee(read_frames(path))
    shift = start - next(firsts).time
    del firsts
    return (frame._replace(time=frame.time + shift) for frame in every)


def merged(*parts: Iterable[Frame]) -> Iterator[Frame]:
    return heapq.merge(*parts, key=lambda frame: frame.time)
