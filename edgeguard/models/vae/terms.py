"""The loss terms on the latent, on groups of sensors, and on each sensor."""

import numpy as np
import torch
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from torch import Tensor

from edgeguard.training.batches import Batch, Outputs
from edgeguard_runtime.sources.recording import COVERED, JUMPED

_RELATED = 0.5  # mean absolute correlation within a group
_QUIET = 0.05  # variance that a sensor at rest is taken to have


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """From the standard Gaussian, for each dimension on average."""
    return 0.5 * (mean.square() + log_variance.exp() - log_variance - 1).mean()


def mutual_information(first: Tensor, second: Tensor) -> Tensor:
    """Of the Gaussian that has the two halves' covariance."""
    joint, half = torch.cat([first, second], 1), first.shape[1]
    joint = joint - joint.mean(0)
    covariance = joint.T @ joint / len(joint) + 0.01 * torch.eye(joint.shape[1]).to(joint)
    apart = covariance[:half, :half].logdet() + covariance[half:, half:].logdet()
    return 0.5 * (apart - covariance.logdet())


def orthogonality(first: Tensor, second: Tensor) -> Tensor:
    """The squared Frobenius norm of their product, with columns of length 1, for each entry."""
    first, second = (torch.nn.functional.normalize(x, dim=0) for x in (first, second))
    return (first.T @ second).square().mean()


def domain_gap(target: Tensor, rebuilt: Tensor, groups: list[list[int]]) -> Tensor:
    """How far each group's correlation matrix moves, in windows of [count, steps, sensors]."""
    gaps = (_correlations(target) - _correlations(rebuilt)).square().sum(0) / max(1, len(target))
    return sum((gaps[group][:, group].mean() for group in groups), gaps.new_zeros(())) / max(
        1, len(groups)
    )


def by_sensor(outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
    """What the others say of a sensor; and, of injections, which sensor and where it jumped."""
    normal, found = batch.labels == 0, {}
    if "_relations" in outputs:
        found["relation"] = (outputs["_relations"].mean(1) * normal).mean()
    if batch.marks is None:
        return found
    covered, jumped = (((batch.marks & mark) > 0).float() for mark in (COVERED, JUMPED))
    known = (normal | (covered.sum(1) > 0))[:, None] * float(covered.shape[1])
    entropy = torch.nn.functional.binary_cross_entropy
    found["sensor"] = entropy(outputs["sensors"], covered, known)
    if "_jumps" in outputs:
        found["jump"] = entropy(outputs["_jumps"].sigmoid(), jumped, known)
    return found


def find_groups(rows: np.ndarray) -> list[list[int]]:
    """Columns that move together, by average linkage. One that is alone is in no group."""
    if rows.shape[1] < 2:
        return []
    with np.errstate(invalid="ignore", divide="ignore"):
        distances = 1 - np.nan_to_num(np.abs(np.corrcoef(rows.T)))
    tree = hierarchy.linkage(squareform(distances.clip(0), checks=False), "average")
    numbers = hierarchy.fcluster(tree, 1 - _RELATED, "distance")
    groups = (np.flatnonzero(numbers == number).tolist() for number in np.unique(numbers))
    return [group for group in groups if len(group) > 1]


def _correlations(windows: Tensor) -> Tensor:
    centred = windows - windows.mean(1, keepdim=True)
    scaled = centred * (centred.square().mean(1, keepdim=True) + _QUIET).rsqrt()
    return scaled.mT @ scaled / windows.shape[1]
