"""VANET-DDoSNet++'s loss, augmentation and schedules."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor, nn

from edgeguard.compression.prune import group_sparsity
from edgeguard.models.vanet_ddosnet.network import VanetDdosnet
from edgeguard.models.vanet_ddosnet.options import Options
from edgeguard.models.vanet_ddosnet.preparation import far_outliers, smote, with_other_pasts
from edgeguard.training.batches import Batch, Outputs
from edgeguard.training.recipe import History
from edgeguard.training.settings import Schedule, Settings
from edgeguard.training.split import Split
from edgeguard.training.stratified import StratifiedRecipe
from edgeguard_export.targets.egm import Interface, Rule

_RECORDS = 10
_IDLE_RECORDS = 1 << 30  # in a table a tick is any sender's record, so ticks do not measure time


class VanetDdosnetRecipe(StratifiedRecipe):
    name = "vanet-ddosnet"
    kinds = ("messages", "records")
    full = Settings(
        teacher=Schedule(epochs=4, steps=125, rate=0.3, rows=64),
        student=Schedule(epochs=10, steps=350, rows=192),
        teacher_alone=Schedule(epochs=10, steps=300, rate=0.2, rows=96),
        guidance=0.05,
        training_rows=50_000,
        rows_each_epoch=4000,
    )
    quick = Settings(
        teacher=Schedule(epochs=1, steps=60, rate=0.3, rows=64),
        student=Schedule(epochs=2, steps=200, rows=192),
        guidance=0.05,
        training_rows=8000,
        rows_each_epoch=1000,
        loss_budget=0.1,
        widenings=(1,),
        baseline_trees=20,
    )
    rule = Rule(warmup_ticks=0)
    highest_alarm_level = 30
    judged_by = "macro_f1"
    paper = MappingProxyType(
        {"conv1": 64, "conv2": 128, "conv3": 256, "head": 64, "lstm": 128, "graph": 32, "dense": 64}
    )
    edge = MappingProxyType(
        {"conv1": 24, "conv2": 16, "conv3": 24, "head": 4, "lstm": 16, "graph": 8, "dense": 32}
    )
    Network = VanetDdosnet
    Options = Options

    @classmethod
    def adapt(cls, interface: Interface, split: Split) -> Interface:
        idle = interface.idle_ticks if interface.edge_features else _IDLE_RECORDS
        return replace(
            interface, window=_RECORDS if split.ordered else 1, hold_ticks=0, idle_ticks=idle
        )

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        return {"class": self.cross_entropy(outputs["probabilities"], batch.labels)}

    def penalty(self, network: nn.Module, prunable: bool) -> Tensor | float:
        return self.options.sparsity * group_sparsity(network) if prunable else 0.0

    def usable_ticks(self) -> np.ndarray:
        """Attacks are outliers, so only normal rows are judged."""
        kept, normal = np.ones(self.data.rows, bool), self.data.truth.labels == 0
        if self.options.outliers:
            kept[normal] = ~far_outliers(self.data.features[normal])
        return np.logical_or.reduceat(kept, self.data.node_offsets[:-1])

    def batches(
        self, rows: int, history: History, rng: np.random.Generator, device: torch.device
    ) -> Iterator[Batch]:
        """Rows with no past cost less, so a batch takes more of them."""
        return super().batches(rows * (1 if self.interface.window > 1 else 3), history, rng, device)

    def augment(self, batch: Batch, rng: np.random.Generator) -> Batch:
        graph = batch.graph
        drawn = batch.features.new_tensor(rng.random(graph.rows)) < self.options.smote
        chosen = drawn & self._minority.to(drawn.device)[batch.labels]
        graph.windows = with_other_pasts(smote(graph.windows, batch.labels, chosen, rng), rng)
        return batch

    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.AdamW(network.parameters(), 5e-3, betas=(0.9, 0.99), fused=True)

    @cached_property
    def _minority(self) -> Tensor:
        counts = torch.from_numpy(np.bincount(self.data.truth.labels))
        return counts < counts.float().mean()
