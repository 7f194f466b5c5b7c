"""GraphFedAI's loss and schedules."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import torch
from torch import Tensor, nn

from edgeguard.compression.prune import group_sparsity
from edgeguard.models.graphfed.network import GraphFed
from edgeguard.models.graphfed.options import Options
from edgeguard.training.batches import Batch, Outputs
from edgeguard.training.settings import Schedule, Settings
from edgeguard.training.stratified import StratifiedRecipe
from edgeguard_export.layers import Width
from edgeguard_export.targets.egm import Interface, Rule


class GraphFedRecipe(StratifiedRecipe):
    name = "graphfed"
    kinds = ("traffic", "records")
    full = Settings(
        teacher=Schedule(epochs=10, steps=200, rows=1500),
        student=Schedule(epochs=12, steps=500, rows=1500),
        guidance=0.25,
    )
    quick = Settings(
        teacher=Schedule(epochs=2, steps=100, rows=1000),
        student=Schedule(epochs=2, steps=200, rows=1000),
        guidance=0.25,
        training_rows=200_000,
        loss_budget=0.1,
        widenings=(1,),
        baseline_trees=20,
    )
    # Spoofed sources never come twice, so there is no warm-up, and the victim speaks for them.
    rule = Rule(warmup_ticks=0, critical=("victim",))
    highest_alarm_level = 10
    paper = MappingProxyType({"host": 128, "message": 64, "head": 64})
    edge = MappingProxyType({"host": 40, "message": 8, "head": 24})
    Network = GraphFed
    Options = Options

    @classmethod
    def adapt(cls, interface: Interface, ordered: bool) -> Interface:
        # One flow's value says nothing about the next one's.
        return interface if interface.edge_features else replace(interface, hold_ticks=0)

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        # A busy server or a victim is one row among hundreds of its clients, and matters more.
        weights = batch.graph.degrees[:, 0].clamp(min=1)
        return {"class": self.cross_entropy(outputs["probabilities"], batch.labels, weights)}

    def penalty(self, network: nn.Module, prunable: bool) -> Tensor | float:
        return self.options.sparsity * group_sparsity(network) if prunable else 0.0

    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        decay = self.options.weight_decay
        return torch.optim.AdamW(network.parameters(), 4e-3, weight_decay=decay, fused=True)
