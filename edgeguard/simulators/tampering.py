"""Five attacks on sensor readings and one fault, injected into recordings.

An event changes one sensor. Its size is the root mean square of the changes that it makes, in that
sensor's standard deviations, after they are rounded to its resolution and kept within its range.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edgeguard.simulators.forecaster import Forecaster
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.recording import (
    COVERED,
    DISTURBED,
    FLATLINE,
    JUMPED,
    NORMAL,
    Recording,
    Truth,
)

ATTACKS = ("fgsm", "pgd", "replay", "mitm", "message")
KINDS = (*ATTACKS, FLATLINE)
MOST_SENSORS = 64

_LIVELY = 0.5  # share of its ticks at which a fast sensor changes
# Run until it converges, PGD would give the same signal as FGSM, since the forecaster is linear.
_PGD_STEPS, _PGD_STRIDE = 4, 0.125
_REPLAY_TRIES, _REPLAY_DELAYS = 32, (10, 6000)
_MARGIN_TICKS = 10  # from anything that is already labelled
_LEAST_CHANGED = 0.2  # share of an event's ticks
_MOST_TRIES = 48
_JUMP = 0.12  # standard deviations


class Sensor(NamedTuple):
    spread: float  # standard deviation
    low: float
    high: float
    resolution: float


@dataclass(frozen=True)
class Tampering:
    kinds: tuple[str, ...] = KINDS  # equally often, each on every sensor; repeat one to weigh it
    sizes: tuple[float, float] = (0.25, 1.0)
    ticks: tuple[int, int] = (20, 100)  # 2 to 10 s at 10 Hz
    gaps: tuple[int, int] = (150, 225)  # the least and the mean; the rest is memoryless
    ramps: float = 0.0  # share of the offsets that grow from nothing, instead of starting at once
    # Share of the events that are of any size and length, and may replay every sensor or fall
    # silent. Training has them so that it does not learn the limits above.
    wild: float = 0.0


def survey(recordings: list[Recording], names: Sequence[str] = ()) -> dict[str, Sensor]:
    """The sensors of these `names`, or else the fast ones: those that change at most ticks."""
    features = recordings[0].feature_names
    for name in set(names) - set(features):
        raise InputError(f"There is no sensor {name!r}. Choose from: {', '.join(features)}.")
    values = np.concatenate([r.features[np.argsort(r.nodes, kind="stable")] for r in recordings])
    if not names:
        steps = (np.diff(column[np.isfinite(column)]) for column in values.T)
        rises, falls = np.transpose(
            [[(x > 0).sum(), (x < 0).sum()] / np.maximum(len(x), 1) for x in steps]
        )
        # A counter only rises, and a category has no size.
        changes = (rises + falls) * (falls > rises / 50) * ["=" not in name for name in features]
        fast = np.flatnonzero(changes >= min(_LIVELY, 0.6 * changes.max()))
        names = [features[i] for i in fast[np.argsort(-changes[fast])][:MOST_SENSORS]]
    elif len(set(names)) > MOST_SENSORS:
        raise InputError(f"At most {MOST_SENSORS} sensors can be watched. Name fewer.")
    return {n: _sensor(values[:, i], n) for i, n in enumerate(features) if n in names}


def tamper(
    recording: Recording, sensors: Mapping[str, Sensor], plan: Tampering, rng: np.random.Generator
) -> Recording:
    """A copy with events in its normal stretches. Other labels stay."""
    truth = recording.truth or Truth([NORMAL], np.zeros(len(recording.nodes), np.int64))
    classes = [*truth.classes, *sorted(set(plan.kinds) - set(truth.classes))]
    features, labels = recording.features.copy(), truth.labels.copy()
    sizes = np.full(len(labels), np.nan) if truth.sizes is None else truth.sizes.copy()
    columns = [recording.feature_names.index(name) for name in sensors]
    marks = np.zeros((len(labels), len(columns)), np.uint8)
    order = np.argsort(recording.nodes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(recording.nodes[order])) + 1):
        series = _Series(features[rows][:, columns], labels[rows] == 0, [*sensors.values()], rng)
        for kind, span, size in series.fill(plan):
            labels[rows[span]], sizes[rows[span]] = classes.index(kind), size
        features[rows[:, None], columns], marks[rows] = series.sent, series.marks()
    faults = tuple({*truth.faults, FLATLINE})
    return recording._replace(
        features=features, truth=Truth(classes, labels, None, sizes, faults, marks)
    )


class _Series:
    """One node's readings of the watched sensors, `[ticks, sensors]`."""

    def __init__(
        self, real: np.ndarray, free: np.ndarray, sensors: list[Sensor], rng: np.random.Generator
    ) -> None:
        self.real, self.sent = real.astype(np.float64), real
        self._taken, self._sensors, self._rng = np.append(0, (~free).cumsum()), sensors, rng
        self._covered = np.zeros(real.shape, bool)

    def marks(self) -> np.ndarray:
        """As in `Truth`."""
        steps = np.abs(np.diff(self.sent - self.real, axis=0, prepend=0))
        jumped = steps > [_JUMP * sensor.spread for sensor in self._sensors]
        disturbed = np.logical_or.accumulate(self._covered.any(1, keepdims=True))
        return COVERED * self._covered + JUMPED * jumped + DISTURBED * disturbed

    def fill(self, plan: Tampering) -> list[tuple[str, slice, float]]:
        """At each place, the pair of kind and sensor that has been used least and can be seen."""
        rng, events = self._rng, []
        cards = [(kind, sensor) for kind in plan.kinds for sensor in range(len(self._sensors))]
        used, start = rng.random(len(cards)), int(rng.integers(_MARGIN_TICKS, plan.gaps[1]))
        while cards and start + plan.ticks[0] + _MARGIN_TICKS < len(self.real):
            wild = rng.random() < plan.wild
            limits = replace(plan, sizes=(0.15, 5.0), ticks=(8, 300)) if wild else plan
            span = slice(start, start + int(rng.integers(limits.ticks[0], limits.ticks[1] + 1)))
            before, after = span.start - _MARGIN_TICKS, span.stop + _MARGIN_TICKS
            start += plan.ticks[0]
            if after > len(self.real) or self._taken[after] > self._taken[before]:
                continue
            for card in np.argsort(used)[:_MOST_TRIES]:
                kind, sensor = cards[card]
                if size := self._inject(kind, sensor, span, limits, wild):
                    events.append((kind, span, size))
                    used[card] += 1
                    start = (
                        span.stop + plan.gaps[0] + int(rng.exponential(plan.gaps[1] - plan.gaps[0]))
                    )
                    break
        return events

    def _inject(self, kind: str, column: int, span: slice, plan: Tampering, wild: bool) -> float:
        """Returns the size, or 0 if the event would not be of a size that the plan allows."""
        sensor, real, rng = self._sensors[column], self.real[span, column], self._rng
        low, high = plan.sizes
        size = np.exp(rng.uniform(*np.log(plan.sizes))) if wild else rng.uniform(low, high)
        amount, delay, ramp = size * sensor.spread, 0, False
        if kind == "replay":
            delay = self._delay_for(amount, column, span)
            change = self.real[span.start - delay : span.stop - delay, column] - real
        elif kind == FLATLINE:
            change = self.real[span.start - 1, column] - real
        elif kind == "mitm":
            ramp = rng.random() < plan.ramps
            shape = np.linspace(0, 3**0.5, len(real) + 1)[1:] if ramp else np.ones(len(real))
            change = amount * rng.choice((-1, 1)) * shape
        elif kind == "message":
            altered = np.append(True, rng.random(len(real) - 1) < rng.uniform(0.2, 0.6))
            change = amount * rng.choice((-1, 1)) * altered * rng.uniform(0.5, 1.45, len(real))
        else:
            change = amount * self._adversarial(kind, size, column, span)

        change = np.round(change / sensor.resolution) * sensor.resolution
        change = change.clip(np.minimum(sensor.low - real, 0), np.maximum(sensor.high - real, 0))
        # A missing reading stays so. The event begins with the first one that is there.
        change = np.nan_to_num(change)
        changed, known = change != 0, np.isfinite(real)
        if not (changed[known.argmax()] or ramp) or changed.sum() < max(
            _LEAST_CHANGED * known.sum(), 1
        ):
            return 0.0
        size = float(np.sqrt(np.square(change[changed]).mean())) / sensor.spread
        if not low <= size <= high:
            return 0.0
        self.sent[span, column], self._covered[span, column] = real + change, True
        if wild and rng.random() < 0.5:
            if kind == "replay":
                self.sent[span] = self.real[span.start - delay : span.stop - delay]
                self._covered[span] = True
            elif kind == FLATLINE:
                self.sent[span, column] = np.nan
        return size

    def _delay_for(self, amount: float, column: int, span: slice) -> int:
        """Of a few earlier stretches, the one that differs from this by nearest to `amount`."""
        longest = min(_REPLAY_DELAYS[1], span.start)
        delays = self._rng.integers(_REPLAY_DELAYS[0], longest + 1, _REPLAY_TRIES)
        earlier = self.real[np.arange(span.start, span.stop) - delays[:, None], column]
        squares = np.square(earlier - self.real[span, column])
        distances = np.sqrt(np.nansum(squares, 1) / np.isfinite(squares).sum(1).clip(1))
        return int(delays[np.abs(distances - amount).argmin()])

    def _adversarial(self, kind: str, size: float, column: int, span: slice) -> np.ndarray:
        """What raises a forecaster's error, found in one step or several. Its RMS is 1."""
        gradient = self._forecaster.gradient
        if kind == "fgsm":
            return np.sign(gradient(column, span, np.zeros(span.stop - span.start)))
        change = self._rng.uniform(-1, 1, span.stop - span.start)
        for _ in range(_PGD_STEPS):
            step = _PGD_STRIDE * np.sign(gradient(column, span, size * change))
            change = (change + step).clip(-1, 1)
        return change / np.sqrt(np.square(change).mean())

    @cached_property
    def _forecaster(self) -> Forecaster:
        return Forecaster(self.real / [sensor.spread for sensor in self._sensors])


def _sensor(values: np.ndarray, name: str) -> Sensor:
    values = values[np.isfinite(values)].astype(np.float64)
    steps = np.diff(np.unique(values))
    if not len(steps):
        raise InputError(f"{name} never changes, so nothing can be injected into it.")
    finest = steps[steps < 1.5 * np.quantile(steps, 0.02)].mean()
    figures = values.std(), values.min(), values.max()
    return Sensor(*(float(f"{x:.7g}") for x in figures), float(f"{finest:.3g}"))  # type: ignore[call-arg]
