"""Sensor logs, with attacks and flatlines injected unless they have attacks of their own."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeguard.datasets.origin import INJECTED, LABELLED
from edgeguard.datasets.readings import read_logs, recordings, split_logs
from edgeguard.datasets.request import Request
from edgeguard.datasets.sheets import choose_features, described
from edgeguard.simulators.tampering import ATTACKS, KINDS, Sensor, Tampering, survey, tamper
from edgeguard.training.split import Injection, Split
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.columns import heading_key
from edgeguard_runtime.sources.recording import FLATLINE, NORMAL, Recording, Truth, joined_truth

# Offsets and replays are the hard ones, so training sees them most.
TRAINING = Tampering(
    (*KINDS, *["mitm", "replay"] * 2),
    sizes=(0.22, 0.9),
    ticks=(16, 80),
    gaps=(12, 90),
    ramps=0.02,
    wild=0.08,
)

_VALIDATION_ROWS, _TEST_ROWS = 100_000, 200_000  # that copies are made up to
_MOST_COPIES, _FEWEST_ROWS = 8, 500
_NOTHING = Tampering(kinds=())
# Real faults can be far smaller than an injection, so most passes over them have none.
_SHARE_BESIDE_FAULTS = 0.2

_log = logging.getLogger("edgeguard")


class Drive(NamedTuple):
    recording: Recording
    nodes: list[str]  # names, by id
    sensors: dict[str, Sensor]


def real_drives(path: Path) -> list[Drive]:
    """With the columns that all of them have, and sensors surveyed over all of them."""
    logs = read_logs([path], Request(), vehicles=True)
    sheets = [log.sheet for log in logs]
    features, _ = choose_features(sheets, [each.context.rows >= 0 for each in sheets], Request())
    found = recordings(logs, features, Request())
    names = [each.context.senders.distinct if each.context.senders else ["0"] for each in sheets]
    return [*map(Drive, found, names, [survey(found)] * len(found))]


def load(paths: Sequence[Path], request: Request) -> tuple[list[Recording], str]:
    """Unlabelled files get injections, sized by the model's training data."""
    logs = read_logs(paths, request, vehicles=True)
    assert request.features
    found = recordings(logs, request.features, request)
    sensors = {name: Sensor(*figures) for name, figures in request.notes["sensors"].items()}
    tested = injected(found, sensors, Tampering(), np.random.default_rng([request.seed, 2]))
    return tested, _said(described([log.sheet for log in logs]), found)


def split(paths: Sequence[Path], test_paths: Sequence[Path], request: Request) -> Split:
    real = split_logs(read_logs(paths, request, vehicles=True), test_paths, request)
    return with_injections(real, request)


def with_injections(real: Split, request: Request, training: Tampering = TRAINING) -> Split:
    """Each part gets events of its own. Test data with attacks or faults stays as it is."""
    if not any(each.truth and each.truth.labels.any() for each in real.test):
        real = replace(real, test=[each._replace(truth=None) for each in real.test])
    spelled = {heading_key(name): name for name in real.train[0].feature_names}
    sensors = survey(real.train, [spelled.get(heading_key(n), n) for n in request.sensors])
    _log.info("Watching %s", ", ".join(sensors))
    rngs = [np.random.default_rng([request.seed, part]) for part in range(3)]
    train, validation = ([*map(_labelled, part)] for part in (real.train, real.validation))
    truth = joined_truth(train, [NORMAL])
    own_attacks = set(np.array(truth.classes)[truth.attack_classes]) - set(ATTACKS)

    own_faults = set(truth.faults) - {FLATLINE}
    training = _NOTHING if own_attacks else training

    attacked = [tamper(each, sensors, training, rngs[0]) for each in train]
    placed = joined_truth(attacked, [NORMAL])
    if not placed.attacked.any() or sum(len(each.nodes) for each in train) < _FEWEST_ROWS:
        raise InputError(
            f"There is too little to learn from. Training needs {_FEWEST_ROWS} rows, with normal "
            "stretches of 50 or more to inject attacks into. Record for longer."
        )
    # A kind that found no place is no class of the model's.
    known = {placed.classes[label] for label in np.unique(placed.labels)}
    training = replace(training, kinds=tuple(kind for kind in training.kinds if kind in known))

    def inject(recording: Recording, rng: np.random.Generator) -> Recording:
        spared = own_faults and rng.random() > _SHARE_BESIDE_FAULTS
        return tamper(recording, sensors, _NOTHING if spared else training, rng)

    plans = [Tampering(tuple(dict.fromkeys(training.kinds)))] * _copies(
        validation, _VALIDATION_ROWS
    )
    if own_attacks or own_faults:
        plans = plans[:1] if own_attacks else plans[:3] + [_NOTHING] * 5
    validation = [tamper(each, sensors, plan, rngs[1]) for plan in plans for each in validation]
    doubts = []
    if any(each.truth is None for each in real.train):
        doubts.append("Files without labels were assumed to be free of attacks and faults.")
    if any(each.truth is None for each in real.test):
        doubts.append("The scores describe injected attacks, not real ones.")
    by_time = real.tested_on == Split.tested_on
    return replace(
        real,
        train=attacked,
        validation=validation,
        test=injected(real.test, sensors, Tampering(), rngs[2]),
        trained_on=_said(real.trained_on, real.train),
        tested_on=real.tested_on if by_time else _said(real.tested_on, real.test),
        doubts=tuple(doubts),
        injection=Injection(train, inject, tuple(sensors)),
        notes={"sensors": sensors},
    )


def injected(
    found: list[Recording], sensors: Mapping[str, Sensor], plan: Tampering, rng: np.random.Generator
) -> list[Recording]:
    """The labelled recordings, and then copies of the others with events in them."""
    bare = [each for each in found if each.truth is None]
    made = [tamper(each, sensors, plan, rng) for each in bare * _copies(bare, _TEST_ROWS)]
    if made and not any(each.truth and each.truth.labels.any() for each in made):
        _log.warning("The test data is too short or too sparse for any attack to be injected.")
    return [each for each in found if each.truth] + made


def _copies(part: list[Recording], rows: int) -> int:
    return min(_MOST_COPIES, math.ceil(rows / max(1, sum(len(each.nodes) for each in part))))


def _labelled(recording: Recording) -> Recording:
    return recording._replace(truth=recording.truth or Truth([NORMAL], 0 * recording.nodes))


def _said(description: str, part: list[Recording]) -> str:
    """Says so where attacks were injected."""
    if all(each.truth for each in part):
        return description
    mixed = f"{LABELLED}; " * any(each.truth for each in part)
    if LABELLED in description:
        return description.replace(LABELLED, mixed + INJECTED)
    return f"{description}, with injected attacks"
