"""A wireless site: its radios, their link reports and, where known, the attackers."""

from typing import List, NamedTuple, Optional

import numpy as np


class Reports(NamedTuple):
    """Link reports in time order: `dst` heard `src`. Both index `Site.nodes`."""

    time: np.ndarray  # float64, seconds; since 1970 where the file gives dates
    src: np.ndarray  # int64
    dst: np.ndarray  # int64
    rssi: np.ndarray  # float32, dBm
    pdr: np.ndarray  # float32, share of packets delivered; NaN where not reported
    delay: np.ndarray  # float32, milliseconds; NaN where not reported


class Episodes(NamedTuple):
    """Spans of time, `start <= t < end`, in which a node attacks. All other time is normal."""

    node: np.ndarray  # int64, indexes `Site.nodes`
    start: np.ndarray  # float64, on the clock of the reports
    end: np.ndarray  # float64
    label: List[str]
    position: np.ndarray  # float64 [episodes, 2], where the node really is; NaN if unknown


class Site(NamedTuple):
    """One network over one stretch of time."""

    name: str
    nodes: List[str]
    positions: np.ndarray  # float64 [nodes, 2], claimed, in metres; NaN if none
    reports: Reports
    episodes: Optional[Episodes]  # None: unlabelled. Empty: known to be free of attacks.
