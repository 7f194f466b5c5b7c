"""What a capture shows of the traffic."""

from dataclasses import dataclass

import numpy as np

from edgeguard.simulators.traffic.addresses import is_group
from edgeguard.simulators.traffic.network import Network

VIEWS = ("both", "inbound", "outbound")


@dataclass(frozen=True)
class View:
    direction: str = "both"
    kept: float = 1  # the share of packets that sampling or loss leaves

    def facing(self, net: Network, packets: np.ndarray) -> np.ndarray:
        """The packets that pass the capture point while it records."""
        seen = (packets["time"] >= 0) & (packets["time"] < net.seconds)
        if self.direction != "both":
            inward = _distance(net, packets["src"]) > _distance(net, packets["dst"])
            seen &= inward == (self.direction == "inbound")
        return packets.compress(seen)

    def thinned(self, net: Network, packets: np.ndarray) -> np.ndarray:
        return packets.compress(net.rng.random(len(packets)) < self.kept)


def draw_view(net: Network, direction: str | None) -> View:
    drawn = str(net.rng.choice(VIEWS, p=[0.73, 0.2, 0.07]))
    kept = net.pick(net.spread(0.1, 0.5), 1 - net.spread(0.005, 0.2)) if net.chance(0.15) else 1
    return View(direction or drawn, kept)


def _distance(net: Network, hosts: np.ndarray) -> np.ndarray:
    """Orders hosts from the inside out, so that two local hosts are also seen one way only."""
    return np.select([is_group(hosts), net.is_local(hosts)], [-1, hosts], np.iinfo(np.int64).max)
