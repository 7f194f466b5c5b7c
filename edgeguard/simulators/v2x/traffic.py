"""How vehicles move: along a highway or a street grid, each following the one ahead."""

from dataclasses import dataclass

import numpy as np

STEP_S = 0.1
WARM_UP_S = 20.0  # before the log starts, for queues to form

_BLOCK_M = 150
_TURN_M = 14
_LANE_M = 3.5
_CAR_M = 4.5
_LIGHT_CYCLE_S = 40.0
_HARDEST_BRAKING = 7.0  # metres a second squared


@dataclass(frozen=True)
class Trip:
    """One station, from when it comes onto the road until it leaves, at every step."""

    time: np.ndarray
    x: np.ndarray
    y: np.ndarray
    speed: np.ndarray
    acceleration: np.ndarray
    heading: np.ndarray  # degrees clockwise from north, unwrapped
    emergency: bool = False
    roadside: bool = False

    @property
    def start(self) -> float:
        return float(self.time[0])

    @property
    def end(self) -> float:
        return float(self.time[-1])


@dataclass(frozen=True)
class _Road:
    lanes: np.ndarray  # [lanes, metres, 3]: x, y and heading
    limit: float  # metres a second
    lights: bool  # at the end of every block


def drive(vehicles: int, seconds: float, rng: np.random.Generator) -> list[Trip]:
    """About `vehicles` at any one time, and the roadside units beside them."""
    road = _grid(vehicles, rng) if rng.random() < 0.5 else _highway(vehicles, rng)
    time = np.arange(-round(WARM_UP_S / STEP_S), round(seconds / STEP_S) + 1) * STEP_S
    lane = np.sort(rng.permutation(max(vehicles, len(road.lanes)))[:vehicles] % len(road.lanes))
    emergency = rng.random(vehicles) < 0.025
    distance, speed = _follow(road, lane, emergency, time, rng)
    acceleration = np.gradient(speed, STEP_S, axis=0)

    trips, metres = [], np.arange(road.lanes.shape[1])
    laps, along = np.divmod(distance, metres[-1])
    for car in range(vehicles):
        # A car that reaches the end of its lane leaves, and another enters at the start.
        for steps in np.split(np.arange(len(time)), 1 + np.flatnonzero(np.diff(laps[:, car]))):
            if len(steps) > 1:
                x, y, heading = (
                    np.interp(along[steps, car], metres, part) for part in road.lanes[lane[car]].T
                )
                motion = speed[steps, car], acceleration[steps, car]
                trips.append(Trip(time[steps], x, y, *motion, heading, bool(emergency[car])))
    still = np.zeros(len(time))
    for _ in range(1 + rng.poisson(vehicles / 40)):
        x, y = rng.choice(road.lanes.reshape(-1, 3))[:2] + rng.normal(0, 8, 2)
        trips.append(Trip(time, still + x, still + y, still, still, still, roadside=True))
    return trips


def _highway(vehicles: int, rng: np.random.Generator) -> _Road:
    each_way = int(rng.integers(2, 4))
    metres = np.arange(max(600, round(vehicles / (2 * each_way) * rng.uniform(35, 130))))
    bends = rng.uniform(0, 25) * np.sin(metres / rng.uniform(300, 800))
    middle = _path(np.zeros(2), rng.uniform(0, 360) + bends)
    back = middle[::-1] + [0, 0, 180]
    lanes = [_beside(way, (1 + i) * _LANE_M) for way in (middle, back) for i in range(each_way)]
    return _Road(np.array(lanes), rng.uniform(22, 36), lights=False)


def _grid(vehicles: int, rng: np.random.Generator) -> _Road:
    """Routes from the edge of a town, which go straight on or turn at each crossing."""
    routes = max(4, vehicles // 8)
    blocks = max(3, round(vehicles / routes * rng.uniform(30, 110) / _BLOCK_M))
    streets = max(blocks, round(1.5 * routes**0.5))
    metres = np.arange(blocks * _BLOCK_M + 1)
    lanes = []
    for route in range(routes):
        turns = rng.choice([-90, 0, 90], blocks - 1, p=[0.15, 0.7, 0.15])
        crossings = _BLOCK_M * np.arange(1, blocks)[:, None]
        turned = turns @ ((metres - crossings) / _TURN_M).clip(0, 1)
        street, far = _BLOCK_M * rng.integers(1, streets), _BLOCK_M * streets
        start = [(street, 0), (0, street), (street, far), (far, street)][route % 4]
        path = _path(np.array(start), 90 * (route % 4) + turned)
        # Moved as a whole, since a lane that kept to the right would be shorter in the turns.
        lanes.append(path + _beside(path[:1], _LANE_M * (0.5 + route // 4 % 2)) - path[0])
    return _Road(np.array(lanes), rng.uniform(9, 16), lights=True)


def _path(start: np.ndarray, heading: np.ndarray) -> np.ndarray:
    angle = np.radians(heading)
    return np.column_stack([start + np.cumsum([np.sin(angle), np.cos(angle)], 1).T, heading])


def _beside(path: np.ndarray, right_m: float) -> np.ndarray:
    angle = np.radians(path[:, 2])
    return path + right_m * np.column_stack([np.cos(angle), -np.sin(angle), 0 * angle])


def _follow(
    road: _Road, lane: np.ndarray, emergency: np.ndarray, time: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`[steps, cars]` distance and speed, by the intelligent driver model. Lanes are rings."""
    cars, length = len(lane), road.lanes.shape[1] - 1
    place, leader = rng.uniform(0, length, cars), np.arange(cars)
    # Others make way for an emergency vehicle, so it follows only itself, a lap ahead.
    for number in np.unique(lane[~emergency]):
        queue = np.flatnonzero((lane == number) & ~emergency)
        place[queue] = (
            (np.arange(len(queue)) + rng.uniform(0, 0.6, len(queue))) * length / len(queue)
        )
        leader[queue] = np.roll(queue, -1)
    lap = np.where(leader <= np.arange(cars), length, 0)
    wanted = road.limit * np.where(emergency, 1.35, rng.uniform(0.8, 1.15, cars))
    headway, eagerness = rng.uniform(1, 1.8, cars), rng.uniform(1, 2, cars)
    light_phase = rng.uniform(0, _LIGHT_CYCLE_S, len(road.lanes))[lane]

    crashed = np.zeros((len(time), cars), bool)
    for _ in range(rng.poisson(cars * np.ptp(time) / 6000)):
        start = rng.uniform(0, time[-1])
        crashed[(start < time) & (time < start + rng.uniform(15, 50)), rng.integers(cars)] = True

    distance, speed = np.empty((2, len(time), cars))
    now, whim = 0.6 * wanted, np.zeros(cars)
    for step, moment in enumerate(time):
        gap, closing = place[leader] + lap - place - _CAR_M, now - now[leader]
        if road.lights:
            to_light = -place % _BLOCK_M
            red = (moment + light_phase + 7 * (place // _BLOCK_M)) % _LIGHT_CYCLE_S < 15
            stops = red & ~emergency & (to_light < gap) & (now**2 < 4 * to_light)
            gap, closing = np.where(stops, to_light, gap), np.where(stops, now, closing)
        safe = 2 + np.maximum(now * (headway + closing / (2 * np.sqrt(2 * eagerness))), 0)
        whim = 0.98 * whim + rng.normal(0, 0.04, cars)
        push = eagerness * (1 - (now / wanted) ** 4 - (safe / np.maximum(gap, 0.1)) ** 2)
        push = np.where(crashed[step], -np.inf, push + whim * (now > 1))
        before, now = now, np.maximum(now + STEP_S * np.maximum(push, -_HARDEST_BRAKING), 0)
        place = place + STEP_S * (before + now) / 2
        distance[step], speed[step] = place, now
    return distance, speed
