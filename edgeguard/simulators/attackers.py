"""Turns some of a site's radios, simulated or real, into rogue ones."""

from dataclasses import dataclass

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.site import Episodes, Reports, Site

UNLOCATED_SHARE = 0.05  # of honest nodes and of attackers alike, so that it is no clue

MODES = ("listen", "jam", "mixed")
# By mode, the range from which each attacker draws its own habit.
_POWER_DB = np.array([(-6, -2), (3, 9), (-3, 3)])
_DUTY = np.array([(0.2, 0.5), (1, 1), (0.5, 0.9)])  # share of sweeps in which it is on the air
_JAMMING = np.array([(0, 0), (0.2, 0.6), (0.1, 0.3)])  # share of its neighbours' packets lost


@dataclass(frozen=True)
class Attack:
    """What is left as None is drawn for each site."""

    share: float | None = None  # of the nodes: 0.01 to 0.1
    mutation: float | None = None  # chance in each sweep of another mode: 0.1 to 0.5


def inject(
    site: Site,
    period: float,
    attack: Attack,
    rng: np.random.Generator,
    eligible: np.ndarray | None = None,
    true_positions: np.ndarray | None = None,
) -> Site:
    """An attacker claims a false position, and each sweep listens, jams or does some of both."""
    true = site.positions if true_positions is None else true_positions
    share, mutation = rng.uniform((0.01, 0.1), (0.1, 0.5))
    share = share if attack.share is None else attack.share
    mutation = mutation if attack.mutation is None else attack.mutation
    eligible = np.arange(len(site.nodes)) if eligible is None else eligible
    count = min(len(eligible), max(round(share * len(site.nodes)), int(share > 0)))
    cast = rng.choice(eligible, count, replace=False)

    first_tick = np.floor(site.reports.time[0] / period)
    tick = (np.floor(site.reports.time / period) - first_tick).astype(np.int64)
    if tick[-1] > 10 * len(tick) + 1000:
        raise InputError(f"{site.name}: most ticks of {period:g} s are empty. Check --tick.")
    changes = (rng.random((tick[-1] + 1, count)) < mutation) * rng.integers(
        1, 3, (tick[-1] + 1, count)
    )
    modes = (rng.integers(0, 3, count) + changes.cumsum(0)) % 3  # [ticks, cast]

    reports, spans = _tamper(site, tick, cast, modes, rng)
    claimed = site.positions.copy()
    claimed[cast] = false_claims(true, cast, rng)
    nodes, starts, ends, labels = [], [], [], []
    for node, history, (first, last) in zip(cast, modes.T, spans, strict=True):
        begins = first + np.flatnonzero(np.diff(history[first : last + 1], prepend=-1))
        nodes += [node] * len(begins)
        starts += [*begins]
        ends += [*begins[1:], last + 1][: len(begins)]
        labels += [MODES[mode] for mode in history[begins]]
    start, end = ((first_tick + np.array(ticks)) * period for ticks in (starts, ends))
    episodes = Episodes(
        np.array(nodes, np.int64), start, end, labels, true[np.array(nodes, np.int64)]
    )
    return site._replace(positions=claimed, reports=reports, episodes=episodes)


def unsettle(site: Site, rng: np.random.Generator) -> Site:
    """Has some of a real site's radios join late, lack a position or be a little loud or quiet, so
    that none of these gives an attacker away."""
    time, count = site.reports.time, len(site.nodes)
    joins = np.where(rng.random(count) < 0.2, rng.uniform(time[0], time[-1], count), time[0])
    kept = time >= np.maximum(joins[site.reports.src], joins[site.reports.dst])
    if not kept.any():
        return site
    positions = np.where(rng.random((count, 1)) < UNLOCATED_SHARE, np.nan, site.positions)
    power = rng.normal(0, 1.5, count).round(1).astype(np.float32)
    reports = site.reports._replace(
        rssi=np.clip(site.reports.rssi + power[site.reports.src], -174, 0)
    )
    return site._replace(positions=positions, reports=Reports(*(x[kept] for x in reports)))


def _tamper(
    site: Site, tick: np.ndarray, cast: np.ndarray, modes: np.ndarray, rng: np.random.Generator
) -> tuple[Reports, list[tuple[int, int]]]:
    """The reports as they would have been, and each attacker's first and last tick in them."""
    time, src, dst, rssi, pdr, delay = site.reports

    def habit(ranges: np.ndarray, otherwise: float) -> np.ndarray:
        """`[ticks, nodes]`"""
        drawn = rng.uniform(ranges[:, :1], ranges[:, 1:], (len(MODES), len(cast)))
        table = np.full((len(modes), len(site.nodes)), otherwise, np.float32)
        table[:, cast] = np.take_along_axis(drawn, modes, 0)
        return table

    power, duty, jamming = habit(_POWER_DB, 0), habit(_DUTY, 1), habit(_JAMMING, 0)
    on_air = rng.random(duty.shape) < duty
    shifted = np.minimum(rssi + power[tick, src].round(1), 0)
    kept = on_air[tick, src] & on_air[tick, dst] & (shifted >= rssi.min())

    # Whoever hears a jammer in a sweep loses other senders' packets in it.
    jammed = np.zeros_like(jamming)
    jams = kept & (jamming[tick, src] > 0)
    np.maximum.at(jammed, (tick[jams], dst[jams]), jamming[tick[jams], src[jams]])
    lost = jammed[tick, dst] * ~jams * rng.uniform(0.5, 1.5, len(tick)).astype(np.float32)
    pdr = np.where(lost > 0, (pdr * (1 - lost)).round(2), pdr)
    delay = np.where(lost > 0, (delay / (1 - lost)).round(1), delay)

    reports = Reports(*(x[kept] for x in (time, src, dst, shifted, pdr, delay)))
    tick = tick[kept]
    seen = [tick[(reports.src == node) | (reports.dst == node)] for node in cast]
    return reports, [(ticks[0], ticks[-1]) if len(ticks) else (0, -1) for ticks in seen]


def false_claims(true: np.ndarray, cast: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Places where a radio could be: beside one that is near, but not among the nearest."""
    claims = np.full((len(cast), 2), np.nan)
    placed = true[np.isfinite(true).all(axis=1)]
    if len(placed) < 2:
        return claims
    for i, node in enumerate(cast):
        if np.isfinite(true[node]).all() and rng.random() >= UNLOCATED_SHARE:
            distance = np.hypot(*(placed - true[node]).T)
            # In shares of the site, since a log also lists nodes that came before and after.
            rank = max(3, round(len(placed) * 0.015)), max(12, round(len(placed) * 0.06))
            beside = np.argsort(distance)[
                min(int(rng.integers(*rank, endpoint=True)), len(placed) - 1)
            ]
            claims[i] = (placed[beside] + rng.normal(0, 0.1 * distance[beside], 2)).round(2)
    return claims
