"""What a model supplies to the one trainer, pruner and evaluator."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from edgeguard.training.batches import Batch, Outputs
from edgeguard.training.dataset import Dataset
from edgeguard_export.layers import Width
from edgeguard_export.targets.egm import Interface

Widths = Mapping[str, int]
History = list[dict[str, float]]  # by epoch: "train", "validation", and validation's own terms


class Recipe(ABC):
    name: ClassVar[str]
    data: ClassVar[str]  # a key of edgeguard.datasets.KINDS
    int8: ClassVar[bool]  # otherwise the weights ship as FP16
    paper: ClassVar[Widths]
    edge: ClassVar[Widths]
    coordinates: ClassVar[tuple[str, ...]] = ()  # features that say where, and are no evidence
    Options: ClassVar[type[Any]]  # a frozen dataclass of switches and loss weights

    def __init__(self, options: Any, interface: Interface, data: Dataset) -> None:
        self.options, self.interface = options, interface
        counts = np.bincount(data.truth.labels, minlength=len(interface.classes))
        # Rare classes count more, but not in full: the threshold, not the loss, sets the balance.
        self.class_weights = torch.tensor((counts.max() / counts) ** 0.35, dtype=torch.float32)

    def build(self, widths: Widths) -> nn.Module:
        return self.network({name: Width(name, size) for name, size in widths.items()})

    @abstractmethod
    def network(self, widths: Mapping[str, Width]) -> nn.Module:
        """A module made of `edgeguard_export.layers`."""

    @abstractmethod
    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        """Named terms, already weighted."""

    def penalty(self, network: nn.Module, prunable: bool) -> Tensor | float:
        """What the weights themselves cost. `prunable` says that pruning will follow."""
        return 0.0

    def augment(self, batch: Batch, rng: np.random.Generator) -> Batch:
        return batch

    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.AdamW(network.parameters(), 3e-3)

    def after_epoch(self, network: nn.Module, history: History) -> float:
        """May change the teacher, whose last gradients are still there. Returns a factor for the
        learning rate, which the history then records as "rate"."""
        return 1.0

    def location_baselines(self, data: Dataset) -> dict[str, np.ndarray]:
        """Simpler estimates of each row's location, by name. The best is reported."""
        return {}

    def cross_entropy(self, probabilities: Tensor, labels: Tensor) -> Tensor:
        known = labels.where(labels < len(self.class_weights), -100)
        weights = self.class_weights.to(labels.device)
        return nn.functional.nll_loss(log_of(probabilities), known, weights)


def log_of(probabilities: Tensor) -> Tensor:
    return (probabilities + 1e-20).log()
