"""The model that FGSM and PGD are aimed at. It stands for whatever consumes the readings, and is
no part of a detector: these attacks do not adapt to the one under test."""

import numpy as np

_LAGS, _FITTED_ROWS = 3, 4000


class Forecaster:
    """A linear forecast of every sensor from the last three rows. Its loss is the sum of squared
    errors, each in units of that sensor's usual error."""

    def __init__(self, series: np.ndarray) -> None:
        """`series` is [ticks, sensors], in standard deviations."""
        known = np.isfinite(series)
        series = np.where(known, series - series.sum(0, where=known) / known.sum(0).clip(1), 0)
        ticks, sensors = series.shape
        padded = np.pad(series, ((_LAGS, 0), (0, 0)), "edge")
        past = np.hstack([padded[_LAGS - lag : _LAGS - lag + ticks] for lag in range(1, _LAGS + 1)])
        x, y = (each[:: 1 + ticks // _FITTED_ROWS] for each in (past, series))
        weights = np.linalg.solve(x.T @ x + 1e-3 * np.eye(x.shape[1]), x.T @ y)
        errors = series - past @ weights
        scale = 1 / (errors.std(0) + 1e-6)
        # [lag, sensor, error]: how a reading enters the errors of its own tick and the next few.
        taps = np.vstack([np.eye(sensors), -weights]).reshape(-1, sensors, sensors) * scale
        errors = np.pad(errors * scale, ((0, _LAGS), (0, 0)))
        self._slopes = np.sum(
            [errors[lag : lag + ticks] @ tap.T for lag, tap in enumerate(taps)], 0
        )
        pairs = np.einsum("ase,bse->sab", taps, taps)
        self._curvature = np.stack([pairs.trace(k, 1, 2) for k in range(-_LAGS, _LAGS + 1)], 1)

    def gradient(self, sensor: int, span: slice, change: np.ndarray) -> np.ndarray:
        """Of the loss, with respect to a sensor's readings once `change` is added to them."""
        bend = np.convolve(change, self._curvature[sensor])[_LAGS:-_LAGS]
        return self._slopes[span, sensor] + bend
