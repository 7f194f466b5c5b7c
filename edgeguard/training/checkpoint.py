"""A stage of training on disk, after each epoch. Safetensors, so that no file can run code."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from edgeguard.training.recipe import History
from edgeguard_runtime.errors import InputError

Weights = dict[str, Tensor]


@dataclass
class Checkpoint:
    history: History = field(default_factory=list)
    best: Weights = field(default_factory=dict)  # of the epoch with the least validation loss
    latest: Weights = field(default_factory=dict)  # this and the rest are dropped at the end
    optimiser: dict[int, Weights] = field(default_factory=dict)
    scaler: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        groups = [("best", self.best), ("latest", self.latest), *self.optimiser.items()]
        tensors = {
            f"{group}/{name}": tensor.detach().to("cpu", copy=True).contiguous()
            for group, weights in groups
            for name, tensor in weights.items()
        }
        metadata = {"progress": json.dumps({"history": self.history, "scaler": self.scaler})}
        # An interruption leaves the old file or the new one, never a part.
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_bytes(safetensors.torch.save(tensors, metadata))
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """An empty one if there is no file."""
        if not path.exists():
            return cls()
        try:
            with safetensors.safe_open(path, "pt") as file:
                checkpoint = cls(**json.loads(file.metadata()["progress"]))
                for key in file.keys():  # noqa: SIM118
                    group, name = key.split("/")
                    if group.isdigit():
                        weights = checkpoint.optimiser.setdefault(int(group), {})
                    else:
                        weights = getattr(checkpoint, group)
                    weights[name] = file.get_tensor(key)
        except safetensors.SafetensorError as error:
            raise InputError(
                f"{path} is damaged ({error}). Delete it to redo that stage."
            ) from None
        return checkpoint


def snapshot(network: torch.nn.Module) -> Weights:
    return {name: tensor.detach().clone() for name, tensor in network.state_dict().items()}
