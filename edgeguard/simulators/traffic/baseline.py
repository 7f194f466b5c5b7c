"""The rule that a detector has to beat."""

import numpy as np

from edgeguard.simulators.traffic.addresses import address_names
from edgeguard.simulators.traffic.packets import ACK, SYN, TCP

_SOURCES, _SYNS = 20, 100


def simple_rule(packets: np.ndarray) -> list[str]:
    """The hosts that receive from 20 sources, or receive 100 SYNs, in one second of the clock."""
    hosts, numbers = np.unique(np.append(packets["src"], packets["dst"]), return_inverse=True)
    src, dst = numbers.reshape(2, -1)
    second = np.unique(packets["time"] // 1, return_inverse=True)[1]
    cells, cell = np.unique(second * len(hosts) + dst, return_inverse=True)
    sources = np.bincount(np.unique(cell * len(hosts) + src) // len(hosts), minlength=len(cells))
    opening = (packets["protocol"] == TCP) & (packets["flags"] & (SYN | ACK) == SYN)
    syns = np.bincount(cell[opening], minlength=len(cells))
    tripped = cells[(sources >= _SOURCES) | (syns >= _SYNS)]
    return address_names(hosts[np.unique(tripped % len(hosts))])
