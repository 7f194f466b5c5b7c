"""What is done to the training rows, and never to others."""

import numpy as np
import torch
from torch import Tensor

_NEIGHBOURS = 5
_COLD_STARTS, _TAKEOVERS = 0.1, 0.03  # shares of the windows


def far_outliers(rows: np.ndarray) -> np.ndarray:
    """Nearly every flow is outside some feature's IQR fences, so this marks those that are outside
    far more of them than is usual."""
    return _outside(_outside(np.arcsinh(rows), 1.5).mean(1), 3, least_range=0.1)


def smote(windows: Tensor, labels: Tensor, chosen: Tensor, rng: np.random.Generator) -> Tensor:
    """Moves each chosen window towards one of the batch's five nearest of its class."""
    points = windows.asinh()
    newest = points[:, -1] / (points[:, -1].std(0) + 1e-6)
    distances = torch.cdist(newest[chosen], newest).where(labels[chosen, None] == labels, torch.inf)
    nearest = distances.topk(min(1 + _NEIGHBOURS, len(labels)), largest=False)
    draws = windows.new_tensor(rng.random((2, len(distances), 1)))
    # The nearest is the window itself, and serves when the class has no other.
    others = nearest.values.isfinite().sum(1, keepdim=True) - 1
    partners = nearest.indices.gather(1, (draws[0] * others).ceil().long())[:, 0]
    mixed = torch.lerp(points[chosen], points[partners], draws[1, :, :, None]).sinh()
    return windows.index_put((chosen,), mixed)


def with_other_pasts(windows: Tensor, rng: np.random.Generator) -> Tensor:
    """Some senders have only just appeared, and some were doing something else a moment ago.
    Published sets hold few of either."""
    count, steps = windows.shape[:2]
    rows, columns = np.indices((count, steps))
    kind, since = rng.random((count, 1)), rng.integers(0, steps, (count, 1))
    before = columns < since
    columns = np.where(before & (kind < _COLD_STARTS), since, columns)
    rows = np.where(before & (kind > 1 - _TAKEOVERS), rng.permutation(count)[:, None], rows)
    return windows[rows, columns]


def _outside(values: np.ndarray, reach: float, least_range: float = 0.0) -> np.ndarray:
    low, high = np.quantile(values, [0.25, 0.75], axis=0)
    margin = reach * np.maximum(high - low, least_range)
    return (values < low - margin) | (values > high + margin)
