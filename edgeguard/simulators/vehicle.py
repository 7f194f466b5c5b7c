"""Electric vehicles at 10 Hz, with the paper's 24 sensors. All follow from how each is driven."""

from dataclasses import dataclass

import numpy as np

from edgeguard.simulators.noise import lagged, wander
from edgeguard.simulators.tampering import Tampering, survey, tamper
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.recording import NORMAL, Recording, Truth

PERIOD_S = 0.1
_START = 1767225600.0  # 2026-01-01
_MOST_ROWS = 5_000_000
_WHEEL_M, _GEAR, _GRAVITY = 0.33, 9.0, 9.81
_BATTERY_KWH, _MOST_REGENERATION_N = 60, 2400
# What each sensor resolves, as decimal places.
_DECIMALS = {
    "SoC": 1, "SoH": 1, "Battery_Voltage": 2, "Battery_Current": 1, "Battery_Temperature": 1,
    "Charge_Cycles": 0, "Motor_Temperature": 1, "Motor_Vibration": 3, "Motor_Torque": 1,
    "Motor_RPM": 0, "Power_Consumption": 2, "Brake_Pad_Wear": 3, "Brake_Pressure": 1,
    "Reg_Brake_Efficiency": 2, "Tire_Pressure": 1, "Tire_Temperature": 1, "Suspension_Load": 0,
    "Ambient_Temperature": 1, "Ambient_Humidity": 0, "Load_Weight": 0, "Driving_Speed": 2,
    "Distance_Traveled": 1, "Idle_Time": 0, "Route_Roughness": 2,
}  # fmt: skip


@dataclass(frozen=True)
class Conditions:
    vehicles: int = 1  # in each log
    seconds: float = 1200.0
    speed: float | None = None  # km/h while cruising, on average; by default 30 to 110 by vehicle
    attackers: float = 1.0  # share of the vehicles that get attacks and flatlines

    def __post_init__(self) -> None:
        limits = {
            "vehicles": (1, 1000),
            "seconds": (10, 86400),
            "speed": (5, 150),
            "attackers": (0, 1),
        }
        for name, (low, high) in limits.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"{name} must be from {low} to {high}, not {value}.")
        if self.vehicles * self.seconds / PERIOD_S > _MOST_ROWS:
            raise InputError(f"That is over {_MOST_ROWS:,} rows. Simulate more, smaller logs.")


def simulate_fleet(conditions: Conditions, rng: np.random.Generator) -> Recording:
    ticks, count = round(conditions.seconds / PERIOD_S), conditions.vehicles
    drives = [_drive(ticks, conditions.speed or rng.uniform(30, 110), rng) for _ in range(count)]
    nodes = np.tile(np.arange(count), ticks)
    clean = Recording(
        list(_DECIMALS),
        [],
        _START + PERIOD_S * np.arange(ticks),
        count * np.arange(ticks + 1),
        np.zeros(ticks + 1, np.int64),
        np.stack(drives, 1).reshape(len(nodes), -1),
        nodes,
        np.zeros((0, 2), np.int64),
        np.zeros((0, 0), np.float32),
        PERIOD_S,
        Truth([NORMAL], 0 * nodes),
    )
    if not conditions.attackers:
        return clean
    attacked, spared = (
        tamper(clean, survey([clean]), Tampering(), rng),
        nodes >= conditions.attackers * count,
    )
    assert attacked.truth and attacked.truth.sizes is not None
    attacked.features[spared] = clean.features[spared]
    attacked.truth.labels[spared], attacked.truth.sizes[spared] = 0, np.nan
    return attacked


def _speeds(ticks: int, cruise: float, rng: np.random.Generator) -> np.ndarray:
    """In m/s. The driver heads for one speed after another, and in town often for a stop."""
    speeds, now = [np.zeros(int(rng.integers(1, 100)))], 0.0
    while sum(map(len, speeds)) < ticks:
        stops = now > 0 and rng.random() < 10 / cruise
        aim = 0 if stops else min(cruise * rng.uniform(0.55, 1.4), 160) / 3.6
        hardest = rng.uniform(0.5, 3.5) if aim < now else rng.uniform(0.4, 2.2) / (1 + aim / 40)
        change = np.linspace(now, aim, 2 + int(abs(aim - now) / hardest / PERIOD_S))
        speeds += [change, np.full(int(rng.exponential(120)), aim)]
        now = aim
    speed = np.concatenate(speeds)[:ticks]
    speed = speed + np.sqrt(speed) * 0.1 * lagged(wander(rng, ticks, 40), 10)
    return lagged(lagged(speed.clip(0), 5), 3)


def _drive(ticks: int, cruise: float, rng: np.random.Generator) -> np.ndarray:
    """[ticks, sensors]"""

    def noise(size: float) -> np.ndarray:
        return rng.normal(0, size, ticks)

    speed, load = _speeds(ticks, cruise, rng), rng.uniform(70, 450)
    mass, moving = rng.uniform(1500, 1800) + load, np.tanh(2 * speed)
    metres, acceleration = speed.cumsum() * PERIOD_S, np.gradient(speed, PERIOD_S)
    road = np.arange(0, metres[-1] + 20, 10.0)
    slope, rough = (np.interp(metres, road, wander(rng, len(road), n)) for n in (60, 100))
    rough = 0.3 * np.exp(0.5 * rough)
    ambient = rng.uniform(-5, 35) + 0.5 * lagged(wander(rng, ticks, 6000), 600)

    # The motor brakes as hard as it may, and the pads do the rest.
    force = mass * (acceleration + _GRAVITY * moving * (0.02 * slope + 0.009 + 0.005 * rough))
    force += 0.38 * speed**2
    motor = np.maximum(force, -_MOST_REGENERATION_N * np.tanh(speed / 4))
    pads, work = motor - force, motor * speed / 1000
    extras = 0.3 + 0.1 * np.abs(ambient - 20) * (1 + 0.2 * wander(rng, ticks, 900))
    power = lagged(np.where(work > 0, work / 0.9, work * 0.82), 1) + extras

    cycles = rng.integers(20, 1200)
    health = 100 - cycles * rng.uniform(0.008, 0.016)
    charge = (
        rng.uniform(45, 98) - power.cumsum() * PERIOD_S / 36 / _BATTERY_KWH * 100 / health
    ).clip(2)
    warmth = ambient[0] + rng.uniform(0, 8) + lagged(0.01 * power**2, 9000)
    resting, ohms = 330 + 0.7 * charge, 0.09 * np.exp((20 - warmth) / 45) * 100 / health
    current = (resting - np.sqrt((resting**2 - 4000 * ohms * power).clip(0))) / (2 * ohms)
    tyres = ambient + lagged(0.5 * speed + pads / 300, 3000)
    stopped = speed < 0.05
    readings = {
        "SoC": charge,
        "SoH": health,
        "Battery_Voltage": resting - ohms * (current + 0.3 * lagged(current, 150)) + noise(0.04),
        "Battery_Current": current + noise(0.3),
        "Battery_Temperature": warmth,
        "Charge_Cycles": cycles,
        "Motor_Temperature": ambient + 10 + lagged(1.5 * np.abs(work), 2400),
        "Motor_Vibration": (0.05 + 0.02 * speed + 5e-5 * np.abs(motor) + 0.1 * rough * moving)
        * (1 + noise(0.02)),
        "Motor_Torque": motor * _WHEEL_M / _GEAR + noise(0.5) * moving,
        "Motor_RPM": speed / _WHEEL_M * _GEAR * 30 / np.pi + noise(4) * moving,
        "Power_Consumption": power + noise(0.1),
        "Brake_Pad_Wear": rng.uniform(0.05, 0.7) + (pads * speed).cumsum() * 1e-11,
        "Brake_Pressure": pads / 180,
        "Reg_Brake_Efficiency": 0.82 * lagged(1 - pads / np.maximum(np.abs(force), 1), 50),
        "Tire_Pressure": rng.uniform(31, 37) * (273 + tyres) / 293,
        "Tire_Temperature": tyres,
        "Suspension_Load": mass
        * (0.26 - 0.011 * acceleration + 0.004 * rough * np.sqrt(speed) * wander(rng, ticks, 2)),
        "Ambient_Temperature": ambient,
        "Ambient_Humidity": (rng.uniform(30, 90) - 3 * (ambient - ambient[0])).clip(5, 100),
        "Load_Weight": load,
        "Driving_Speed": (3.6 * speed + noise(0.03) * moving).clip(0),
        "Distance_Traveled": rng.uniform(100, 300) * cycles + metres / 1000,
        "Idle_Time": PERIOD_S
        * (stopped.cumsum() - np.maximum.accumulate(stopped.cumsum() * ~stopped)),
        "Route_Roughness": rough,
    }
    columns = [np.broadcast_to(np.round(readings[n], d), ticks) for n, d in _DECIMALS.items()]
    return np.stack(columns, 1, dtype=np.float32)
