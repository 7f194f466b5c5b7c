"""STAG-GuardNet's settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """A switch for every part, so that an ablation is `--set NAME=false` or `--set NAME=0`."""

    graph: bool = True  # otherwise each station is judged alone
    memory: bool = True  # the attack memory
    temporal: bool = True  # the kernel over six ticks; otherwise over one
    attention: bool = True

    # Features, as "a,b,c". By default they are chosen by name.
    spatial: str = ""  # that say where a station is
    communication: str = ""  # whose similarity links two stations
    deviation: str = ""  # that the trend, deviation and persistence scores follow

    closeness: float = 0.3  # weights of the graph's three terms
    similarity: float = 0.3
    coupling: float = 0.4
    baseline: float = 0.2  # how fast it follows a reading
    persistence: float = 0.8  # what is kept of that score at each tick
    retention: float = 0.85  # and of the memory
    min_variance: float = 0.001

    dropout: float = 0.25  # at the paper's width, and less in proportion
    gaussian: float = 0.1  # the most rows of a rare attack that are drawn from its Gaussian
    damage: float = 0.3  # the most values that training loses, and stations that it drops
    sparsity: float = 1e-5  # weight in the loss
