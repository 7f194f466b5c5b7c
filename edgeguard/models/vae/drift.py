"""Makes other days from the recorded ones."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from edgeguard_runtime.sources.recording import Recording

_WIDE_GAIN = 0.9  # as a logarithm
_STILL_SHARE = 0.2  # of the passes, in which a sensor that is not watched stands still
_SMOOTHING_TICKS = 32
_FAR_FROM_ZERO = 0.1  # of its standard deviation, for all but its rarest readings


class Drift:
    """A sensor that never reads 0 swings around a level, and both the level and the swing depend
    on conditions: a cold battery's voltage sags twice as far. Such sensors are shifted and scaled
    widely, as are those that are not watched. The others keep their zero, and nearly their gain."""

    def __init__(self, recordings: list[np.ndarray], watched: np.ndarray, gain: float) -> None:
        """Each recording is [rows, features]. `watched` masks the features."""
        rows = np.concatenate(recordings)
        low, high = np.quantile(rows, [0.01, 0.99], axis=0)
        self._floating = np.maximum(low, -high) > _FAR_FROM_ZERO * rows.std(0)
        self._watched, self._gain = watched, np.where(self._floating | ~watched, _WIDE_GAIN, gain)
        self._shift = np.std([each.mean(0) for each in recordings], 0) * self._floating

    def applied(self, recording: Recording, rng: np.random.Generator) -> Recording:
        features, count = recording.features, len(self._watched)
        gain = np.exp(rng.uniform(-1, 1, count) * self._gain)
        gain *= self._watched | (rng.random(count) >= _STILL_SHARE)
        shift = rng.normal(size=count) * self._shift * rng.integers(2)
        centre = np.ma.masked_invalid(features).mean(0).filled(0) * self._floating
        varied = (features - centre) * gain + centre + shift
        return recording._replace(features=varied.astype(np.float32))


def with_borrowed_wander(
    recording: Recording, calm: list[np.ndarray], rng: np.random.Generator
) -> Recording:
    """Adds to each sensor its slow movement in one of the `calm` stretches, each [ticks, features].
    With few real faults, a network would otherwise learn each one's temperature curve by heart."""
    features, ticks = recording.features.copy(), recording.row_ticks
    for column, chosen in enumerate(rng.integers(len(calm), size=len(features.T)).tolist()):
        slow = uniform_filter1d(calm[chosen][:, column].astype(np.float64), _SMOOTHING_TICKS)
        there_and_back = np.append(slow, slow[::-1]) - slow.mean()
        borrowed = there_and_back.take(ticks + rng.integers(2 * len(slow)), mode="wrap")
        features[:, column] += rng.uniform(-1, 1) * borrowed
    return recording._replace(features=features)


def calm_stretches(recordings: list[Recording]) -> list[np.ndarray]:
    """From each recording, the readings of one node before its first attack or fault."""
    stretches = []
    for recording in recordings:
        assert recording.truth is not None
        rows = np.flatnonzero(recording.nodes == recording.nodes[0])
        calm = recording.features[
            rows[np.logical_and.accumulate(recording.truth.labels[rows] == 0)]
        ]
        stretches.append(calm[np.isfinite(calm).all(1)])
    return [each for each in stretches if len(each) > 2 * _SMOOTHING_TICKS]
