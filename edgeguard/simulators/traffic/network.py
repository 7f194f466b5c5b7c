"""The network in which a scene plays, and the random draws that all its traffic is made from."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from edgeguard.simulators.traffic.addresses import FIRST_IPV6
from edgeguard.simulators.traffic.packets import Ends, Values, expand

_T = TypeVar("_T")
_LOCAL_IPV4 = (0x0A000000, 0xAC100000, 0xC0A80000, 0xC6120000)  # each the start of a /16
_LOCAL_IPV6 = 0x20010DB8 << 32
_REMOTE_OCTETS = np.setdiff1d(np.arange(1, 224), [10, 100, 127, 169, 172, 192, 198, 203])
_PLACES = 1 << 16


@dataclass(frozen=True)
class Network:
    """Times count from the start of the capture. What is drawn outside it is cut off later."""

    rng: np.random.Generator
    seconds: float
    hosts: int  # local ones, apart from crowds of devices
    site: int  # which block of addresses they have
    ipv6: bool = False
    budget: float = 0  # about how many packets the activity being drawn may take

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *options: _T) -> _T:
        return options[self.rng.integers(len(options))]

    def spread(self, low: float, high: float) -> float:
        """Log-uniform."""
        return low * (high / low) ** self.rng.random()

    def spreads(self, low: float, high: float, count: int) -> np.ndarray:
        return low * (high / low) ** self.rng.random(count)

    def count(self, low: float, high: float) -> int:
        return int(self.spread(low, high + 1))

    def around(self, median: Values, sigma: float, count: int) -> np.ndarray:
        """Log-normal, without the far tail that would burst a budget."""
        return median * np.exp(sigma * self.rng.standard_normal(count).clip(-2.5, 2.5))

    def among(self, hosts: np.ndarray, count: int) -> np.ndarray:
        """Rows of `hosts`, evenly or with a few far busier than the rest."""
        return (len(hosts) * self.rng.random(count) ** self.pick(1, 1.5, 3)).astype(np.int64)

    def local_host(self, place: int) -> int:
        ipv4 = _LOCAL_IPV4[self.site % len(_LOCAL_IPV4)]
        return (_LOCAL_IPV6 + self.site * _PLACES if self.ipv6 else ipv4) + place

    @property
    def gateway(self) -> int:
        return self.local_host(1)

    def local(self, count: int = 1) -> np.ndarray:
        return self.local_host(2) + self.rng.integers(self.hosts, size=count)

    def devices(self, count: int) -> np.ndarray:
        """Distinct local hosts, none of which `local` gives."""
        return self.local_host(2 + self.hosts) + np.arange(count)

    def remote(self, count: int = 1) -> np.ndarray:
        if self.ipv6:
            return self.rng.integers(0x2400 << 48, 0x2C00 << 48, count)
        return self.rng.choice(_REMOTE_OCTETS, count) << 24 | self.rng.integers(1, 1 << 24, count)

    def peers(self, count: int = 1, nearby: float = 0.4) -> np.ndarray:
        return self.devices(count) if self.chance(nearby) else self.remote(count)

    def group(self, ipv4: int) -> int:
        return FIRST_IPV6 | ipv4 & 0xFFFF if self.ipv6 else ipv4

    def is_local(self, hosts: np.ndarray) -> np.ndarray:
        block = hosts // _PLACES * _PLACES
        return np.isin(block, _LOCAL_IPV4) | (block == _LOCAL_IPV6 + self.site * _PLACES)

    def ports(self, count: int) -> np.ndarray:
        """Ephemeral ports: at random, or in turn."""
        low, high = self.pick((32768, 61000), (49152, 65536), (1024, 65536))
        if self.chance(0.5):
            return self.rng.integers(low, high, count)
        return low + (self.rng.integers(high) + np.arange(count)) % (high - low)

    def service(self, *usual: int) -> int:
        return self.pick(*usual) if usual and self.chance(0.8) else self.count(100, 65535)

    def between(
        self, src: Values, dst: Values, dst_port: Values, src_port: Values | None = None
    ) -> Ends:
        src, dst, dst_port = np.broadcast_arrays(np.atleast_1d(src), dst, dst_port)
        count = len(src)
        src_port = self.ports(count) if src_port is None else np.broadcast_to(src_port, count)
        near = self.is_local(src) & self.is_local(dst) | (src == dst)
        delay = np.where(near, self.spread(3e-5, 2e-3), self.spread(2e-3, 0.08))
        return Ends(src, dst, src_port, dst_port, self.around(delay, 0.5, count))

    def span(self, packet_rate: float) -> tuple[float, float]:
        """When an activity starts, and how long it lasts. The faster, the shorter."""
        wished = self.seconds * (1.2 if self.chance(0.6) else self.spread(0.03, 1))
        duration = min(wished, self.budget / packet_rate)
        if duration >= self.seconds or self.chance(0.25):  # under way when the capture starts
            return -min(duration / 6, 5), duration
        return self.rng.uniform(0, self.seconds - duration), duration

    def arrivals(self, rate: float, cost: float) -> np.ndarray:
        """Times of independent events of `cost` packets each: level, swelling or dying away."""
        start, duration = self.span(rate * cost)
        steps = int(min(duration, 200)) + 4
        along = (np.arange(steps) + 0.5) / steps
        level = np.ones(steps)
        shape = self.pick(level, level, along, np.exp(-3 * along), np.sin(np.pi * along))
        weights = self.around(shape, self.spread(0.03, 0.6), steps)
        count = max(1, self.rng.poisson(rate * duration))
        step = self.rng.choice(steps, count, p=weights / weights.sum())
        return np.sort(start + (step + self.rng.random(count)) * duration / steps)

    def beats(self, senders: int, period: float, cost: float) -> tuple[np.ndarray, np.ndarray]:
        """Times of periodic events, and whose each is. Senders may share a clock."""
        start, duration = self.span(senders * cost / period)
        phase = self.rng.random(senders) * min(period, duration) * self.pick(1, 1, 0.3, 0.02)
        sender, beat = expand(np.ceil((duration - phase) / period))
        jitter = self.rng.random(len(beat)) * period * self.spread(1e-3, 0.3)
        return start + phase[sender] + beat * period + jitter, sender
