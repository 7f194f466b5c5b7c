"""The data of the brief runs, and ways to change it. Each process reads a set once."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.figures import DATA
from benchmarks.pretrain import city, simulated, unseen_sites
from edgeguard.datasets import KINDS, readings, sensors
from edgeguard.datasets.request import Request
from edgeguard.training.split import Split
from edgeguard_runtime.sources.recording import Recording

DRIVES = sorted((DATA / "sensors" / "bmw-i3").glob("*.csv.gz"))
UNSEEN_DRIVES = DRIVES[3::4]
KNOWN_DRIVES = [drive for drive in DRIVES if drive not in UNSEEN_DRIVES]
_DRONE = ("uav_", "rssi_", "signal_drift", "congestion_")


@cache
def radios() -> Split:
    known = simulated("few-sites", seed=5, sites=10, ticks=150)
    return KINDS["wireless"].split([known], sorted(unseen_sites().glob("site-*"))[:4], Request())


@cache
def captures() -> Split:
    known, unseen = (simulated(f"few-captures-{n}", "traffic", seed=n, sites=n) for n in (200, 60))
    return KINDS["traffic"].split([known], [unseen], Request())


@cache
def messages() -> Split:
    known, unseen = (simulated(f"few-roads-{n}", "v2x", seed=n, sites=n) for n in (8, 3))
    return KINDS["messages"].split([known], [unseen], Request())


@cache
def stations() -> Split:
    return KINDS["stations"].split([city()], [], Request())


def stations_without_drones() -> Split:
    def grounded(recording: Recording) -> Recording:
        kept = [not name.startswith(_DRONE) for name in recording.feature_names]
        names = np.array(recording.feature_names)[kept].tolist()
        return recording._replace(feature_names=names, features=recording.features[:, kept])

    split = stations()
    train, validation, test = (
        [*map(grounded, p)] for p in (split.train, split.validation, split.test)
    )
    return replace(split, train=train, validation=validation, test=test)


@cache
def real_drives() -> Split:
    """As recorded, with nothing injected."""
    logs = readings.read_logs(KNOWN_DRIVES, Request(), vehicles=True)
    return readings.split_logs(logs, UNSEEN_DRIVES, Request())


@cache
def drives(without: str = "") -> Split:
    """`without` is an attack that only the test has."""
    kinds = tuple(kind for kind in sensors.TRAINING.kinds if kind != without)
    return sensors.with_injections(real_drives(), Request(), replace(sensors.TRAINING, kinds=kinds))


def fleet(vehicles: int) -> Split:
    """Ten minutes of each vehicle, and the same other vehicles in the test."""
    known = simulated(
        f"fleet-{vehicles}", "vehicle", seed=3, sites=vehicles, seconds=600, attackers=0
    )
    unseen = simulated("unseen-drives", "vehicle", seed=2, sites=16)
    return KINDS["sensors"].split([known], [unseen], Request())


def with_wrong_labels(make_split: Callable[[], Split], share: float) -> Split:
    """That share of the training rows gets another class, drawn evenly."""

    def relabelled(recording: Recording, rng: np.random.Generator) -> Recording:
        truth = recording.truth
        assert truth is not None
        count, wrong = len(truth.classes), rng.random(len(truth.labels)) < share
        labels = (truth.labels + wrong * rng.integers(1, max(count, 2), len(wrong))) % count
        return recording._replace(truth=truth._replace(labels=labels))

    split, rng = make_split(), np.random.default_rng(0)
    if first := split.injection:
        noisy = first._replace(inject=lambda each, rng: relabelled(first.inject(each, rng), rng))
        split = replace(split, injection=noisy)
    return replace(split, train=[relabelled(each, rng) for each in split.train])
