"""Training, validation and test data, kept apart in time."""

from dataclasses import dataclass

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.recording import Recording

WINDOW_TICKS = 8  # that one batch spans, and that lie between the parts of a split
MIN_TICKS = 64


@dataclass(frozen=True)
class Split:
    train: list[Recording]
    validation: list[Recording]
    test: list[Recording]
    # These say whether attacks are labelled, injected or simulated.
    trained_on: str
    tested_on: str = "a later part of the same data"

    @property
    def description(self) -> str:
        return f"{self.trained_on}; tested on {self.tested_on}"


def split_by_time(recording: Recording, name: str, with_test: bool = True) -> list[Recording]:
    """70, 10 and 20% of the ticks; or the first two parts, in that ratio, of all of them."""
    ticks = recording.tick_count
    if ticks < MIN_TICKS:
        raise InputError(
            f"{name} has {ticks} ticks, and training needs {MIN_TICKS}. "
            "Record for longer, or shorten the tick with --tick."
        )
    shares = (0.7, 0.1, 0.2) if with_test else (0.875, 0.125)
    usable = ticks - WINDOW_TICKS * (len(shares) - 1)
    parts: list[Recording] = []
    start = 0
    for share in shares:
        stop = ticks if len(parts) == len(shares) - 1 else start + round(share * usable)
        parts.append(recording.span(start, stop))
        start = stop + WINDOW_TICKS
    return parts
