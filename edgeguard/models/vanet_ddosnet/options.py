"""VANET-DDoSNet++'s settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """A switch for every part, so that an ablation is `--set NAME=false` or `--set NAME=0`."""

    min_max: bool = True  # otherwise features are scaled by their standard deviation
    smoothing: bool = True  # the Savitzky-Golay value beside each raw one
    graph: bool = True  # attention over who hears whom, where the data has edges
    links: bool = True  # the dense and residual links between the convolutions
    attention: bool = True
    memory: bool = True  # the BiLSTM layers; otherwise the steps are averaged

    outliers: bool = True  # leave the far outliers of the normal class out of training
    smote: float = 0.25  # share of an oversampled class's rows that are synthetic
    sparsity: float = 1e-5  # weight in the loss
