"""The usual way to locate a radio, as a baseline."""

import numpy as np

from edgeguard.training.dataset import Dataset
from edgeguard_runtime.detector.radio_links import EDGE_FEATURES, FEATURES


def weighted_centroids(data: Dataset) -> dict[str, np.ndarray]:
    """The mean of the neighbours' claims, under each common weighting; NaN if they have none."""
    sources, destinations = data.edge_rows()
    x, y, located = (data.features[sources, FEATURES.index(name)] for name in ("x", "y", "located"))
    rssi = data.edge_features[:, EDGE_FEATURES.index("rssi")].astype(np.float64)
    weightings = {
        "dB above -92 dBm": np.maximum(rssi + 92, 0.01),
        "amplitude": 10 ** (rssi / 20),
        "power": 10 ** (rssi / 10),
    }
    centroids = {}
    for name, weight in weightings.items():
        sums = [np.bincount(destinations, weight * located * v, data.rows) for v in (x, y, 1)]
        with np.errstate(invalid="ignore"):
            centroids[name] = np.stack(sums[:2], 1) / sums[2][:, None]
    return centroids
