"""The paper's 32 kinds of reading, from a city and its episodes."""

import numpy as np

from edgeguard.simulators.noise import lagged, wander
from edgeguard.simulators.stations.city import PERIOD_S, City, Conditions, Profile, build_city
from edgeguard.simulators.stations.episodes import CLASSES, Episodes, draw_episodes
from edgeguard_runtime.sources.cells import Text
from edgeguard_runtime.sources.readings import Reports

Readings = dict[str, np.ndarray]  # each [ticks, stations]

_LOST_REPORTS, _JITTER_S = 0.02, 3.0


def simulate_stations(
    conditions: Conditions, rng: np.random.Generator, profile: Profile | None = None
) -> Reports:
    """Each station reports once in ten minutes, at a moment of its own."""
    city = build_city(conditions, profile, rng)
    episodes = draw_episodes(city, conditions.attackers, rng)
    readings = _on_the_ground(city, episodes, rng)
    readings |= _from_the_air(city, readings["packet_arrival_rate"], rng)
    readings |= _in_context(city, readings["packet_arrival_rate"])

    shape = city.demand.shape
    moments = rng.uniform(_JITTER_S, PERIOD_S - _JITTER_S, shape[1])
    times = city.times[:, None] + moments + rng.uniform(-_JITTER_S, _JITTER_S, shape)
    sent = np.flatnonzero((episodes.away == 0) & (rng.random(shape) >= _LOST_REPORTS))
    sent = sent[np.argsort(times.ravel()[sent], kind="stable")]
    values = [np.broadcast_to(x, shape).ravel()[sent].round(3) for x in readings.values()]
    return Reports(
        times.ravel()[sent].round(1),
        Text(city.names, sent % shape[1]),
        list(readings),
        np.stack(values, 1, dtype=np.float32),
        Text(CLASSES, episodes.labels.ravel()[sent]),
    )


def _on_the_ground(city: City, at: Episodes, rng: np.random.Generator) -> Readings:
    """`faint` moves five readings by about one standard deviation of their noise each."""
    shape = city.demand.shape

    def varied(between: float, within: float) -> np.ndarray:
        """A factor that differs between stations, and from tick to tick."""
        return np.exp(between * rng.normal(size=shape[1]) + within * wander(rng, shape, 0.7))

    size = np.exp(0.5 * rng.normal(size=shape[1]))
    demand = city.demand * (1 + at.crowd * rng.uniform(0.6, 1.4, shape[1]))
    sessions = rng.poisson(3 * size * demand)
    usual = size * (8 + 10 * demand) + 2 * sessions
    flood, busy = at.udp_flood + at.syn_flood, np.log1p(demand)
    rate = (
        usual * varied(0.2, 0.15) * (1 + flood + at.download + 0.7 * at.low_rate + 0.15 * at.faint)
    )
    small = (flood + 0.25 * at.low_rate + 0.05 * at.faint) / (1 + flood + at.download)
    packet = (
        420 * (1 - small) + 70 * small + 900 * at.download / (1 + flood + at.download)
    ) * varied(0.03, 0.045)
    strain = np.log1p(flood)
    messages = usual * 0.3 * varied(0.2, 0.15) * (1 + 1.2 * at.application + 0.3 * at.backend)
    slow = 1 + 0.3 * busy + 0.6 * strain + 1.5 * at.application + 3 * at.backend
    return {
        "packet_arrival_rate": rate,
        "packet_size_mean": packet,
        "packet_size_std": 180 * (1 - 0.7 * small) * varied(0.1, 0.1),
        "bytes_per_second": rate * packet * varied(0, 0.03),
        "inter_arrival_ms": 1000 / rate * varied(0, 0.1),
        "syn_ack_ratio": (
            1 + 0.06 * at.faint + 0.15 * at.low_rate + 0.8 * at.syn_flood + 0.3 * at.backend
        )
        * varied(0.02, 0.06),
        "udp_flood_intensity": 0.03 * varied(0.3, 0.5) + 0.9 * at.udp_flood / (1 + at.udp_flood),
        "connection_request_entropy": (
            3 + 0.2 * busy + 0.18 * at.faint + 0.8 * strain - 0.4 * at.application
        )
        * varied(0.02, 0.055),
        "active_connections": rng.poisson(
            (10 + 2 * sessions)
            * (1 + 1.2 * at.low_rate + 0.5 * at.syn_flood + 0.3 * at.application)
        ),
        "session_initiation_failures": rng.poisson(
            0.4 + 0.1 * sessions + 5 * at.low_rate + 2 * strain + 4 * at.backend
        ),
        "cpu_utilisation": (
            (12 + 10 * busy + 12 * strain + 22 * at.application + at.download) * varied(0.15, 0.12)
        ).clip(max=100),
        "memory_utilisation": (
            lagged(35 + 4 * busy + 8 * at.low_rate + 6 * at.application + 3 * strain, 1.5)
            * varied(0.15, 0.03)
        ).clip(max=100),
        "api_latency_ms": 60 * slow * varied(0.25, 0.2),
        "auth_queue_length": rng.poisson(
            0.5 + 0.3 * sessions + 7 * at.application + strain + 5 * at.backend
        ),
        "charging_load_kw": 9 * sessions * varied(0.2, 0.15) / (1 + 0.3 * strain + at.backend),
        "active_sessions": sessions,
        "ev_message_rate": messages,
        "handshake_retries": rng.poisson(
            1 + 0.1 * sessions + 1.3 * at.faint + strain + 2 * at.backend
        ),
        "authorisation_delay_s": 0.8 * slow**0.8 * varied(0.2, 0.2),
        "retransmission_rate": 0.01
        * (1 + 0.3 * busy + 2 * strain + 0.5 * at.low_rate + 3 * at.backend)
        * varied(0.3, 0.3),
        "protocol_downgrade_attempts": rng.poisson(0.02 + 0.005 * sessions + 0.3 * at.application),
    }


def _from_the_air(city: City, rate: np.ndarray, rng: np.random.Generator) -> Readings:
    """A drone's altitude, its drift and the congestion under it are much the same for all of its
    stations. No reading names the drone."""
    shape, districts = rate.shape, city.districts

    def by_drone(ticks: float) -> np.ndarray:
        return wander(rng, (shape[0], districts.max() + 1), ticks)[:, districts]

    altitude = (88 + 28 * by_drone(100) + rng.normal(0, 1.5, shape)).clip(15, 173)
    distance = (90 * np.exp(0.4 * by_drone(30) + 0.35 * wander(rng, shape, 30))).clip(5, 800)
    together = districts[:, None] == districts
    congestion = np.log(rate / np.median(rate, 0)).clip(-1, 1) @ (together / together.sum(0))
    overlap = 0.4 * congestion + 0.7 * by_drone(60) + rng.normal(0, 0.1, shape)
    return {
        "uav_altitude_m": altitude,
        "uav_distance_m": distance,
        "rssi_fluctuation_db": 2.5
        * (distance / 90) ** 0.25
        * np.exp(0.3 * by_drone(40) + rng.normal(0, 0.1, shape)),
        "signal_drift_index": np.exp(0.4 * by_drone(80) + rng.normal(0, 0.04, shape)),
        "congestion_overlap": 1 / (1 + np.exp(-overlap)),
    }


def _in_context(city: City, rate: np.ndarray) -> Readings:
    """The three scores look only at the station's own past."""
    angle, level = (city.times * (2 * np.pi / 86400))[:, None], np.log(rate)
    deviation = np.abs(level - lagged(level, 4.5))
    return {
        "time_of_day_sin": np.sin(angle),
        "time_of_day_cos": np.cos(angle),
        "day_of_week": ((city.times // 86400 + 3) % 7)[:, None],
        "traffic_trend": np.abs(np.diff(level, axis=0, prepend=level[:1])),
        "baseline_deviation": deviation,
        "persistence_score": lagged(deviation, 4.5),
    }
