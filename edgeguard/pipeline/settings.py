"""The settings of a run, with their defaults."""

from dataclasses import dataclass
from typing import Literal

from edgeguard.training.loop import Schedule

Size = Literal["edge", "paper"]


@dataclass(frozen=True)
class Settings:
    size: Size = "edge"
    seed: int = 0
    teacher: Schedule = Schedule(epochs=24, steps=40)
    student: Schedule = Schedule(epochs=20, steps=50)
    quantised: Schedule = Schedule(epochs=4, steps=30, rate=0.1)
    # Validation F1 that compression may cost, and the multiples of the edge widths to try for it.
    loss_budget: float = 0.01
    widenings: tuple[int, ...] = (1, 2)
    baseline_trees: int = 200


QUICK = Settings(
    teacher=Schedule(epochs=3, steps=25),
    student=Schedule(epochs=3, steps=30),
    quantised=Schedule(epochs=1, steps=15, rate=0.1),
    loss_budget=0.1,
    widenings=(1,),
    baseline_trees=20,
)
