"""A radio mesh that reports its links once a sweep, with much that is honest but looks odd."""

from dataclasses import dataclass

import numpy as np

from edgeguard.simulators.attackers import UNLOCATED_SHARE, Attack, inject
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.site import Reports, Site

PERIOD_S = 300.0
_START = 1767225600.0  # 2026-01-01
_SENSITIVITY_DBM = -88.0
_MAX_ROWS = 1_000_000
_PACKETS = 20  # sent to measure one link


@dataclass(frozen=True)
class Conditions:
    """What is left as None is drawn for each site, from the range beside it."""

    nodes: int = 200  # at any one time
    ticks: int = 288
    snr_db: float | None = None  # 5 to 20, of the median link
    topology_change: float | None = None  # 0.05 to 0.3: links gained or lost per link and sweep
    attackers: float | None = None  # 0.01 to 0.1, of the nodes
    mutation: float | None = None  # 0.1 to 0.5: chance in each sweep of another pattern

    def __post_init__(self) -> None:
        limits = {
            "nodes": (10, 2000),
            "ticks": (1, 5000),
            "snr_db": (0, 60),
            **dict.fromkeys(("topology_change", "attackers", "mutation"), (0, 1)),
        }
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {value}.")
        if self.nodes * self.ticks > _MAX_ROWS:
            raise InputError(
                f"nodes times ticks must be at most {_MAX_ROWS:,}. Simulate more sites."
            )


def simulate_site(name: str, conditions: Conditions, rng: np.random.Generator) -> Site:
    snr_db = _given_or(conditions.snr_db, rng.uniform(5, 20))
    change = _given_or(conditions.topology_change, rng.uniform(0.05, 0.3))
    joins, leaves = _lifetimes(conditions, change, rng)
    count, spacing = len(joins), np.exp(rng.uniform(np.log(3), np.log(40)))
    stretch = np.sqrt(rng.uniform(1, 6))
    size = spacing * np.sqrt(conditions.nodes) * np.array([stretch, 1 / stretch])
    true = rng.uniform(0, size, (count, 2))

    ends, strength = _links(true, joins, leaves, spacing, conditions, rng)
    ticks = np.arange(conditions.ticks)[:, None]
    duty = np.where(rng.random(count) < 0.15, rng.uniform(0.25, 0.8, count), 1)  # on batteries
    awake = (joins <= ticks) & (ticks < leaves) & (rng.random((conditions.ticks, count)) < duty)
    # A change is a link lost or regained, and the two are equally frequent.
    clear = _two_states((conditions.ticks, len(ends)), change / 2, 0.5, rng)
    tick, link = np.nonzero(clear & awake[:, ends[:, 0]] & awake[:, ends[:, 1]])

    # The channel fades alike in both directions; what the two radios add to it differs.
    channel = strength[link] + rng.normal(0, rng.uniform(1.5, 4.5), len(link))
    src, dst = np.concatenate([ends[link], ends[link, ::-1]]).T
    tick, channel = np.tile(tick, 2), np.tile(channel, 2)
    power = rng.normal(0, 1.1, count) + rng.normal(0, 0.8, (conditions.ticks, count))
    signal = channel + power[tick, src] + rng.normal(0, 1.1, count)[dst]
    noise = np.median(strength) - snr_db + _interference(true, size, spacing, conditions, rng)
    snr = signal - noise[tick, dst]

    pdr = rng.binomial(_PACKETS, 1 / (1 + np.exp(-(snr + 1) / 2))) / _PACKETS
    rssi = signal + rng.normal(0, 0.7 + 2 * 10 ** (-np.maximum(snr, 0) / 20))
    delay = rng.uniform(3, 8) / np.maximum(pdr, 0.1) * rng.lognormal(0, 0.25, len(pdr))
    phase = rng.random(count) + rng.normal(0, 0.01, (conditions.ticks, count))
    time = _START + PERIOD_S * (tick + phase[tick, src] + rng.random())

    heard = np.flatnonzero((pdr > 0) & (rssi > _SENSITIVITY_DBM - 4))
    heard = heard[np.argsort(time[heard], kind="stable")]
    readings = (np.minimum(rssi, -10).round(1), pdr, delay.round(1))
    reports = Reports(
        time[heard].round(1),
        src[heard],
        dst[heard],
        *(x[heard].astype(np.float32) for x in readings),
    )
    claimed = (true + rng.normal(0, 0.05 * spacing, true.shape)).round(2)
    claimed[rng.random(count) < UNLOCATED_SHARE] = np.nan
    site = Site(name, [f"n{node:04d}" for node in range(count)], claimed, reports, None)
    attack = Attack(conditions.attackers, conditions.mutation)
    return _without_unheard(inject(site, PERIOD_S, attack, rng, true_positions=true.round(2)))


def _without_unheard(site: Site) -> Site:
    """No log would list a radio that is in no report."""
    reports, episodes = site.reports, site.episodes
    assert episodes is not None
    heard = np.bincount(np.append(reports.src, reports.dst), minlength=len(site.nodes)) > 0
    number = heard.cumsum() - 1
    return Site(
        site.name,
        [name for name, kept in zip(site.nodes, heard, strict=True) if kept],
        site.positions[heard],
        reports._replace(src=number[reports.src], dst=number[reports.dst]),
        episodes._replace(node=number[episodes.node]),
    )


def _given_or(given: float | None, drawn: float) -> float:
    return drawn if given is None else given


def _lifetimes(
    conditions: Conditions, change: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The tick at which each node joins and leaves. Each that leaves is replaced elsewhere."""
    starts = rng.random((conditions.nodes, conditions.ticks)) < change / 50
    starts[:, 0] = True
    joins = np.nonzero(starts)[1]
    leaves = np.roll(joins, -1)
    return joins, np.where(leaves == 0, conditions.ticks, leaves)


def _links(
    true: np.ndarray,
    joins: np.ndarray,
    leaves: np.ndarray,
    spacing: float,
    conditions: Conditions,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs in range of each other, and their mean signal: path loss plus shadowing."""
    a, b = np.triu_indices(len(true), 1)
    together = np.minimum(leaves[a], leaves[b]) - np.maximum(joins[a], joins[b])
    a, b, together = a[together > 0], b[together > 0], together[together > 0]
    distance = np.hypot(*(true[a] - true[b]).T) / spacing + 0.05
    gain = -10 * rng.uniform(2.4, 3.8) * np.log10(distance) + rng.normal(
        0, rng.uniform(3, 5), len(a)
    )
    # Transmit power is whatever gives a node 7 to 11 neighbours.
    order = np.argsort(-gain)
    neighbours = 2 * np.cumsum(together[order]) / (conditions.nodes * conditions.ticks)
    kept = order[: 1 + np.searchsorted(neighbours, rng.uniform(7, 11))]
    return np.stack([a[kept], b[kept]], 1), gain[kept] - gain[kept[-1]] + _SENSITIVITY_DBM


def _interference(
    true: np.ndarray,
    size: np.ndarray,
    spacing: float,
    conditions: Conditions,
    rng: np.random.Generator,
) -> np.ndarray:
    """`[ticks, nodes]` decibels that switchgear and other networks add to the noise, in bursts."""
    sources = rng.uniform(0, size, (1 + conditions.nodes // 25, 2))
    distance = np.linalg.norm(sources[:, None] - true, axis=2) / spacing
    level = rng.uniform(4, 14, (len(sources), 1)) * np.exp(-((distance / 1.5) ** 2))
    return ~_two_states((conditions.ticks, len(sources)), 0.05, 0.25, rng) @ level


def _two_states(
    shape: tuple[int, int], fall: float, rise: float, rng: np.random.Generator
) -> np.ndarray:
    """Markov chains along the first axis, with these chances of turning off and on."""
    draws = rng.random(shape)
    on = draws >= fall / (fall + rise)
    for tick in range(1, len(on)):
        on[tick] = np.where(on[tick - 1], draws[tick] >= fall, draws[tick] < rise)
    return on
