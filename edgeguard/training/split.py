"""Training, validation and test data, kept apart in time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.recording import Recording

WINDOW_TICKS = 8  # that one batch spans, and that lie between the parts of a split
MIN_TICKS = 64


class Injection(NamedTuple):
    """How the training part was given its attacks, so that it can be given others."""

    recordings: list[Recording]  # before that
    inject: Callable[[Recording, np.random.Generator], Recording]
    features: tuple[str, ...]  # that are attacked


@dataclass(frozen=True)
class Split:
    train: list[Recording]
    validation: list[Recording]
    test: list[Recording]
    # These say whether attacks are labelled, injected or simulated.
    trained_on: str
    tested_on: str = "a later part of the same data"
    fold: int = 0
    ordered: bool = True  # whether a node's earlier rows say anything about its next
    audit: tuple[str, ...] = ()  # what was left out of the data, and what looks like a leak
    doubts: tuple[str, ...] = ()  # cautions that only the reader of the data can know
    victims: bool = False  # labels say who is attacked, not who attacks
    injection: Injection | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)  # for the model file

    @property
    def description(self) -> str:
        return f"{self.trained_on}; tested on {self.tested_on}"

    def cautions(self) -> list[str]:
        """What makes the figures of a run on this split less than they seem."""
        found = [*self.doubts]
        if not _attackers(self.validation):
            found.append(
                "The validation part has no attack, so what compression costs is not checked."
            )
        tested = _attackers(self.test)
        if not (tested or any(each.truth and each.truth.faulty.any() for each in self.test)):
            found.append("The test part has no attack, so only false positives are measured.")
        if (familiar := tested & _attackers(self.train)) and not self.victims:
            found.append(
                f"{len(familiar)} of the test's {len(tested)} attackers also attack in training, "
                "which flatters the scores. Give other data with --test."
            )
        periods = [recording.period for recording in self.train]
        if max(periods) > 1.5 * min(periods):
            found.append(
                f"Ticks last from {min(periods):g} to {max(periods):g} s, and the model stores the "
                "commonest. Tell Detector the period of each site."
            )
        return found


def _attackers(part: list[Recording]) -> set[tuple[str, int]]:
    return {
        (recording.origin, node)
        for recording in part
        if recording.truth is not None
        for node in set(recording.nodes[recording.truth.attacked].tolist())
    }


def require_ticks(ticks: int, name: str) -> None:
    if ticks < MIN_TICKS:
        raise InputError(
            f"{name} has {ticks} ticks, and training needs {MIN_TICKS}. "
            "Record for longer, or shorten the tick with --tick."
        )


def split_by_time(recording: Recording, with_test: bool = True) -> list[Recording]:
    """70, 10 and 20% of the ticks; or the first two parts, in that ratio, of all of them."""
    ticks = recording.tick_count
    shares = (0.7, 0.1, 0.2) if with_test else (0.875, 0.125)
    usable = ticks - WINDOW_TICKS * (len(shares) - 1)
    parts: list[Recording] = []
    start = 0
    for share in shares:
        stop = ticks if len(parts) == len(shares) - 1 else start + round(share * usable)
        parts.append(recording.span(start, stop))
        start = stop + WINDOW_TICKS
    return parts
