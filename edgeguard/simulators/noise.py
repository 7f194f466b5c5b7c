"""Smoothing and coloured noise, along the first axis. Without SciPy, since the demo uses them."""

import numpy as np


def lagged(x: np.ndarray, ticks: float) -> np.ndarray:
    """Follows `x` with this time constant, from its first value."""
    keep = np.exp(-1 / ticks)
    return _faded((1 - keep) * (x - x[0]), keep) + x[0]


def wander(rng: np.random.Generator, shape: int | tuple[int, ...], ticks: float) -> np.ndarray:
    """Gaussian, of variance 1, and correlated over this many ticks."""
    keep, steps = np.exp(-1 / ticks), rng.normal(size=shape)
    steps[1:] *= np.sqrt(1 - keep**2)
    return _faded(steps, keep)


def _faded(x: np.ndarray, keep: float) -> np.ndarray:
    """`x[t] += keep * x[t - 1]`, in place. Each pass doubles how far back the sums reach."""
    reach = 1
    while reach < len(x) and keep**reach > 1e-9:
        x[reach:] += keep**reach * x[:-reach]
        reach *= 2
    return x
