"""Named widths, by which one pruner can shrink any network."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Width:
    """A run of channels. Runs with the same name are the same channels, and are pruned together."""

    name: str  # empty for channels that are never pruned
    size: int
    each: int = 1  # consecutive entries for each channel


Axis = int | Width | list[int | Width]


def runs(axis: Axis) -> tuple[Width, ...]:
    parts = axis if isinstance(axis, list) else [axis]
    return tuple(part if isinstance(part, Width) else Width("", part) for part in parts)


def length(axis: Axis) -> int:
    return sum(run.size * run.each for run in runs(axis))
