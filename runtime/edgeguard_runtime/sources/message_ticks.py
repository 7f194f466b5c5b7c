"""From vehicle messages to ticks: a row for each sender heard, and edges from its neighbours.

A row depends on no message after its tick, and on no absolute position, heading, id or time.
"""

import math
from typing import Dict, Tuple, Union

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.messages import BSM, CAM, DENM, NO_TYPE, Messages
from edgeguard_runtime.sources.neighbours import RANGE_M, in_range, nearest
from edgeguard_runtime.sources.recording import Recording, Truth

PERIOD_S = 0.5
FEATURES = (
    "count",
    "rate",
    "recent_count",
    "recent_rate",
    "cam_share",
    "bsm_share",
    "denm_share",
    "interval_mean",
    "interval_spread",
    "size_mean",
    "size_spread",
    "speed",
    "acceleration",
    "speed_error",
    "heading_error",
    "acceleration_error",
    "sequence_step",
    "sequence_faults",
    "lag",
    "lag_spread",
    "age",
    "baseline_distance",
    "density",
    "neighbour_rate",
    "nearest_distance",
    "nearest_speed_difference",
)
EDGE_FEATURES = ("distance", "speed_difference", "heading_difference")

_SHORTEST_PERIOD_S = 0.001
_RECENT_S = 3.0
_BASELINE_S = 30.0
_OLDEST_S = 10.0  # caps ages and intervals, so that neither tells how far into a log a row is
_LONGEST_LAG_S = 100.0
_LARGEST_SIZE = 65535
_LARGEST_CLAIM = 1e12  # senders choose these numbers, and none may overflow
_STILL_M = 1.0  # less movement than this has no direction
# Counters wrap at 128 (BSM) or at a multiple of it, so steps modulo 128 never see a wrap.
_SEQUENCE_MODULUS = 128
# An honest sender's log rate, log interval, BSM share and DENM share, worth this many rows.
_PRIOR_MEAN = np.array([math.log(6), math.log(0.17), 0.5, 0.05])
_PRIOR_SPREAD = np.array([0.7, 0.7, 0.5, 0.2])
_PRIOR_ROWS = 4

Columns = Dict[str, np.ndarray]


class _Rows:
    """Messages sorted by sender and time, and grouped into a row for each sender and tick."""

    def __init__(self, messages: Messages, period: float) -> None:
        if not _SHORTEST_PERIOD_S <= period < math.inf:
            raise InputError(f"The tick must be {_SHORTEST_PERIOD_S} s or longer, not {period}.")
        self.period = period
        self.order = np.argsort(messages.sender, kind="mergesort")
        sender = messages.sender[self.order]
        # A message at 0.3 s opens a tick of 0.1 s, though 0.3 / 0.1 is less than 3.
        tick = np.floor((messages.time[self.order] + 1e-6) / period).astype(np.int64)
        self.opens_sender = np.append(True, np.diff(sender) != 0)
        self.starts = np.flatnonzero(self.opens_sender | np.append(True, np.diff(tick) != 0))
        self.stops = np.append(self.starts[1:], len(tick))
        self.sender, self.tick = sender[self.starts], tick[self.starts]
        self.by_tick = np.argsort(self.tick, kind="mergesort")

    def take(self, values: np.ndarray) -> np.ndarray:
        return values[self.order].clip(-_LARGEST_CLAIM, _LARGEST_CLAIM)

    def previous(self, values: np.ndarray) -> np.ndarray:
        """The value in the same sender's message before; NaN for its first."""
        return np.where(self.opens_sender, np.nan, np.roll(values, 1))

    def step(self, values: np.ndarray) -> np.ndarray:
        return values - self.previous(values)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Over each row's messages, without the missing values."""
        return np.add.reduceat(np.where(np.isnan(values), 0.0, values), self.starts)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.sum(values) / self.sum(~np.isnan(values))

    def last(self, values: np.ndarray) -> np.ndarray:
        """Each row's latest value that is not missing."""
        places = np.where(np.isnan(values), -1, np.arange(len(values)))
        latest = np.maximum.reduceat(places, self.starts)
        return np.where(latest < 0, np.nan, values[latest])

    def window(self, seconds: float) -> Tuple[np.ndarray, float]:
        """For each row, its sender's first row in the window that it ends; and the seconds."""
        ticks = max(1, round(seconds / self.period))
        steps = np.where(self.opens_sender[self.starts][1:], ticks, np.diff(self.tick))
        clock = np.append(0, np.cumsum(steps))
        return clock.searchsorted(clock - ticks + 1), ticks * self.period

    def moments(self, values: np.ndarray, since: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation over each row's window."""
        count, total, squares = (
            _sum_since(self.sum(part), since) for part in (~np.isnan(values), values, values**2)
        )
        mean = total / count
        return mean, np.sqrt(np.maximum(squares / count - mean**2, 0))


def message_ticks(messages: Messages, period: float = PERIOD_S) -> Recording:
    """Node ids index `messages.senders`. A tick's time is its end; silent ticks are left out."""
    rows = _Rows(messages, period)
    with np.errstate(invalid="ignore", divide="ignore"):
        own = {**_traffic(messages, rows), **_claims(messages, rows)}
        own["baseline_distance"] = _baseline_distance(messages, rows)
        columns = {name: values[rows.by_tick] for name, values in own.items()}
        tick = rows.tick[rows.by_tick]
        source, target = nearest(tick, columns["x"], columns["y"])
        links = _links(columns, source, target)
        columns.update(_surroundings(tick, columns, links, target))

    ticks, starts = np.unique(tick, return_index=True)
    node_offsets = np.append(starts, len(tick))
    nodes = rows.sender[rows.by_tick]
    truth = None
    if messages.label is not None:
        labels = np.maximum.reduceat(messages.label[rows.order], rows.starts)
        truth = Truth(messages.classes, labels[rows.by_tick])
    return Recording(
        list(FEATURES),
        list(EDGE_FEATURES),
        (ticks + 1) * float(period),
        node_offsets,
        target.searchsorted(node_offsets),
        np.stack([columns[name].astype(np.float32) for name in FEATURES], 1),
        nodes,
        np.stack([nodes[source], nodes[target]], 1),
        np.stack([links[name].astype(np.float32) for name in EDGE_FEATURES], 1),
        period,
        truth,
    )


def last_rows(messages: Messages, period: float = PERIOD_S) -> np.ndarray:
    """For each row of `message_ticks`, the file's data row that holds its last message."""
    rows = _Rows(messages, period)
    return messages.row[rows.order[rows.stops - 1]][rows.by_tick]


def _traffic(messages: Messages, rows: _Rows) -> Columns:
    """How much each sender sends, of what, and how evenly."""
    time = rows.take(messages.time)
    since, window_s = rows.window(_RECENT_S)
    born = time[rows.opens_sender][np.cumsum(rows.opens_sender[rows.starts]) - 1]
    age = (rows.tick + 1) * rows.period - born
    count = (rows.stops - rows.starts).astype(np.float64)
    recent_count = _sum_since(count, since)
    found = {
        "count": count,
        "rate": count / rows.period,
        "recent_count": recent_count,
        "recent_rate": recent_count / age.clip(rows.period, window_s),
        "age": np.minimum(age, _OLDEST_S),
    }
    for name, number in (("cam_share", CAM), ("bsm_share", BSM), ("denm_share", DENM)):
        found[name] = rows.moments(_is_type(messages, rows, number), since)[0]
    mean, spread = rows.moments(np.minimum(rows.step(time), _OLDEST_S), since)
    found["interval_mean"], found["interval_spread"] = _or(mean, rows.period), _or(spread, 0)
    size = rows.take(messages.size).clip(0, _LARGEST_SIZE)
    found["size_mean"], found["size_spread"] = rows.moments(size, since)
    lag = (time - rows.take(messages.claimed_time)).clip(-_LONGEST_LAG_S, _LONGEST_LAG_S)
    found["lag"], found["lag_spread"] = rows.moments(lag, since)

    sequence, half = rows.take(messages.sequence), _SEQUENCE_MODULUS // 2
    step = (rows.step(sequence) + half) % _SEQUENCE_MODULUS - half
    numbered = ~np.isnan(rows.last(sequence))
    faults = np.where(np.isnan(step), np.nan, step <= 0)
    found["sequence_step"] = np.where(numbered, _or(rows.moments(abs(step), since)[0], 1), np.nan)
    found["sequence_faults"] = np.where(numbered, _or(rows.moments(faults, since)[0], 0), np.nan)
    return found


def _claims(messages: Messages, rows: _Rows) -> Columns:
    """What each sender says of its motion, and how far that disagrees with itself."""
    x, y, speed, acceleration, heading = (
        rows.take(getattr(messages, name))
        for name in ("x", "y", "speed", "acceleration", "heading")
    )
    # The sender's own clock is free of the channel's delays.
    elapsed = _or(rows.step(rows.take(messages.claimed_time)), rows.step(rows.take(messages.time)))
    span = np.maximum(rows.sum(abs(elapsed)), rows.period)
    east, north = rows.step(x), rows.step(y)
    moved = np.hypot(east, north)
    travelled = elapsed * abs(speed + rows.previous(speed)) / 2
    gained = elapsed * (acceleration + rows.previous(acceleration)) / 2
    sine, cosine = np.sin(np.radians(heading)), np.cos(np.radians(heading))
    ahead, aside = rows.sum(east * sine + north * cosine), rows.sum(east * cosine - north * sine)
    veer = np.degrees(abs(np.arctan2(aside, ahead))) * (np.hypot(ahead, aside) > _STILL_M)

    found = {
        "x": rows.last(x),
        "y": rows.last(y),
        "speed": rows.last(speed),
        "heading": rows.last(heading),
        "acceleration": rows.mean(acceleration),
    }
    for name, error, needs in (
        ("speed_error", abs(rows.sum(moved - travelled)) / span, "speed"),
        ("heading_error", veer, "heading"),
        ("acceleration_error", abs(rows.sum(rows.step(speed) - gained)) / span, "acceleration"),
    ):
        found[name] = np.where(np.isnan(found[needs]), np.nan, error)
    return found


def _baseline_distance(messages: Messages, rows: _Rows) -> np.ndarray:
    """The Mahalanobis distance of a row's timing and type mix from its sender's earlier rows."""
    interval = rows.mean(rows.step(rows.take(messages.time)))
    habits = [
        np.log((rows.stops - rows.starts) / rows.period),
        np.log(interval.clip(1e-3, _OLDEST_S)),
        rows.mean(_is_type(messages, rows, BSM)),
        rows.mean(_is_type(messages, rows, DENM)),
    ]
    # In these units the prior is a standard normal, and what is unknown lies at its mean.
    now = _or((np.stack(habits, 1) - _PRIOR_MEAN) / _PRIOR_SPREAD, 0)
    outer = now[:, :, None] * now[:, None, :]
    since = rows.window(_BASELINE_S)[0]
    weight = (_PRIOR_ROWS + np.arange(len(now)) - since)[:, None]
    mean = (_sum_since(now, since) - now) / weight
    squares = _PRIOR_ROWS * np.eye(len(habits)) + _sum_since(outer, since) - outer
    covariance = squares / weight[:, None] - mean[:, :, None] * mean[:, None, :]
    away = (now - mean)[:, :, None]
    return np.sqrt((away * np.linalg.solve(covariance, away)).sum((1, 2)))


def _links(columns: Columns, source: np.ndarray, target: np.ndarray) -> Columns:
    east, north, faster, turned = (
        columns[name][source] - columns[name][target] for name in ("x", "y", "speed", "heading")
    )
    return {
        "distance": np.minimum(np.sqrt(east**2 + north**2), RANGE_M),
        "speed_difference": abs(faster),
        "heading_difference": abs((turned + 180) % 360 - 180),
    }


def _surroundings(
    tick: np.ndarray, columns: Columns, links: Columns, target: np.ndarray
) -> Columns:
    """A sender that is alone is as far from others as can be, and compared with standing still."""
    density, rates = in_range(tick, columns["x"], columns["y"], columns["recent_rate"])
    found = {"density": density, "neighbour_rate": rates / np.maximum(density, 1)}
    accompanied, starts = np.unique(target, return_index=True)
    for name, alone in (("distance", RANGE_M), ("speed_difference", abs(columns["speed"]))):
        least = np.where(np.isnan(density), np.nan, alone)
        least[accompanied] = np.fmin.reduceat(links[name], starts)
        found["nearest_" + name] = least
    return found


def _is_type(messages: Messages, rows: _Rows, number: int) -> np.ndarray:
    types = messages.type[rows.order]
    return np.where(types == NO_TYPE, np.nan, types == number)


def _sum_since(values: np.ndarray, since: np.ndarray) -> np.ndarray:
    """For each row `i`, the sum of `values[since[i] : i + 1]`."""
    running = np.concatenate([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
    return running[1:] - running[since]


def _or(values: np.ndarray, default: Union[np.ndarray, float]) -> np.ndarray:
    return np.where(np.isnan(values), default, values)
