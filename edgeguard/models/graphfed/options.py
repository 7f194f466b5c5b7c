"""GraphFedAI's settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """A switch for every part, so that an ablation is `--set NAME=false` or `--set NAME=0`."""

    graph: bool = True  # message passing; otherwise each host is judged alone
    edge_features: bool = True
    anomaly: bool = True  # the mean absolute z-score flags a host too
    max_correlation: float = 0.95  # above which the later of two features is dropped; 1 keeps all

    noise: float = 0.15  # the most by which training scales a feature, as a logarithm
    urgency: float = 5.0  # the most log-odds that a host's volume adds to its being a victim
    weight_decay: float = 0.01
    sparsity: float = 3e-5  # weight in the loss
