"""A student's extra loss for straying from its teacher."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from edgeguard.training.batches import Batch, Outputs, predict
from edgeguard.training.dataset import Dataset
from edgeguard.training.recipe import log_of

_TEMPERATURE = 2.0


def distillation(
    teacher: nn.Module, data: Dataset, weight: float
) -> Callable[[Outputs, Batch], Tensor]:
    """The teacher judges the data once, here, rather than once for every batch."""
    softened = _softened(torch.from_numpy(predict(teacher, data)["probabilities"]))

    def loss(outputs: Outputs, batch: Batch) -> Tensor:
        if batch.remade:
            return torch.zeros((), device=batch.features.device)
        student = _softened(outputs["probabilities"])
        target = softened[batch.rows].to(student.device)
        divergence = nn.functional.kl_div(student, target, reduction="batchmean", log_target=True)
        return weight * divergence * _TEMPERATURE**2

    return loss


def _softened(probabilities: Tensor) -> Tensor:
    return (log_of(probabilities) / _TEMPERATURE).log_softmax(1)
