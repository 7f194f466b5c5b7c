"""Small logs of readings, under column names that nothing knows."""

import numpy as np
import polars as pl

from edgeguard.simulators.noise import lagged, wander
from edgeguard.training.settings import Schedule, Settings

STEP = Schedule(1, 1, rows=256)
INSTANT = Settings(teacher=STEP, student=STEP, loss_budget=1, widenings=(1,), baseline_trees=2)


def van(seed, ticks=4000):
    """10 Hz. The wheels turn with the speed, and the power follows the pedal."""
    rng = np.random.default_rng(seed)
    speed, pedal = (lagged(wander(rng, ticks, 80), 10) for _ in range(2))
    return pl.DataFrame(
        {
            "Zeit": np.arange(ticks) / 10,
            "Tempo": (60 + 20 * speed).round(2),
            "Raddrehzahl": (540 + 180 * speed + rng.normal(0, 1, ticks)).round(0),
            "Pedal": (30 + 10 * pedal).round(2),
            "Leistung [kW]": (12 + 6 * pedal + rng.normal(0, 0.05, ticks)).round(2),
            "Temperatur": (20 + np.arange(ticks) / 2000).round(1),
            "Kilometerstand": (60 + 20 * speed).cumsum().round(0),
        }
    )


def written(frame, path):
    frame.write_csv(path)
    return path
