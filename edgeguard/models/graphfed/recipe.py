"""GraphFedAI's loss and schedules."""

from dataclasses import replace
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor, nn

from edgeguard.compression.prune import group_sparsity
from edgeguard.models.graphfed.network import GraphFed
from edgeguard.models.graphfed.options import Options
from edgeguard.training.batches import Batch, Outputs
from edgeguard.training.recipe import log_of
from edgeguard.training.settings import Schedule, Settings
from edgeguard.training.split import Split
from edgeguard.training.stratified import StratifiedRecipe
from edgeguard_export.targets.egm import Interface, Rule
from edgeguard_runtime.alerts.events import VICTIM

_HEAVY_PACKETS = 2000
_SILENT_SHARE = 0.1
_SAMPLE_ROWS = 200_000


class GraphFedRecipe(StratifiedRecipe):
    name = "graphfed"
    kinds = ("traffic", "records")
    full = Settings(
        teacher=Schedule(epochs=10, steps=300, rows=5000),
        student=Schedule(epochs=12, steps=600, rows=6000),
        guidance=0.05,
        rows_each_epoch=150_000,
    )
    quick = Settings(
        teacher=Schedule(epochs=2, steps=100, rows=1000),
        student=Schedule(epochs=2, steps=200, rows=1000),
        guidance=0.05,
        training_rows=200_000,
        loss_budget=0.1,
        widenings=(1,),
        baseline_trees=20,
    )
    # Spoofed sources never come twice, so there is no warm-up, and the victim speaks for them.
    rule = Rule(warmup_ticks=0, critical=(VICTIM,))
    highest_alarm_level = 10
    paper = MappingProxyType({"host": 128, "message": 64, "head": 64})
    edge = MappingProxyType({"host": 40, "message": 8, "head": 24})
    Network = GraphFed
    Options = Options

    @classmethod
    def adapt(cls, interface: Interface, split: Split) -> Interface:
        # One flow's value says nothing about the next one's.
        return interface if interface.edge_features else replace(interface, hold_ticks=0)

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        """A tick of thousands of packets is firmer evidence than one of dozens, and a heavy flood
        may last no longer. The loss takes a bonus off a busy host, so the network learns to add it.
        """
        logits = log_of(outputs["probabilities"])
        if self.interface.edge_features and VICTIM in self.interface.classes:
            bonus = 2 * (1 + self._packets_in(batch) / _HEAVY_PACKETS).log2()
            logits[:, self._victim] -= bonus.clamp(max=self.options.urgency)
        return {"class": self.cross_entropy(logits.softmax(1), batch.labels, self._bulk(batch))}

    def sample(self, device: torch.device) -> Batch:
        """Rows as the loss weighs them. Fitted to all alike, scalers would clamp every server."""
        rng = np.random.default_rng(0)
        batch = next(self.batches(_SAMPLE_ROWS, [], rng, device))
        bulk = self._bulk(batch)
        return batch.only(bulk.new_tensor(rng.random(len(bulk))) < bulk / bulk.quantile(0.99))

    def augment(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Most of a flood's hosts look alike, and pass no message on, so a few stand for the rest.
        Noise keeps the network from learning an attack by its exact sizes and rates."""
        graph = batch.graph
        if not self.interface.edge_features:
            return batch
        silent = torch.bincount(graph.sources, minlength=graph.rows) == 0
        drawn = batch.features.new_tensor(rng.random(graph.rows)) < _SILENT_SHARE
        batch = batch.only(
            drawn | ~silent | (graph.degrees[:, 0] > 1) | (batch.labels == self._victim)
        )
        for values in (batch.features, batch.edge_features):
            values *= torch.rand_like(values).sub_(0.5).mul_(2 * self.options.noise).exp_()
        return batch

    def penalty(self, network: nn.Module, prunable: bool) -> Tensor | float:
        return self.options.sparsity * group_sparsity(network) if prunable else 0.0

    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        decay = self.options.weight_decay
        return torch.optim.AdamW(network.parameters(), 4e-3, weight_decay=decay, fused=True)

    @property
    def _victim(self) -> int:
        """Its class, or none that a row has: labels may name only sources, or only victims."""
        return [*self.interface.classes, VICTIM].index(VICTIM)

    def _bulk(self, batch: Batch) -> Tensor:
        """A busy server or a victim is one row among hundreds of its clients, and matters more."""
        if not self.interface.edge_features:
            return torch.ones_like(batch.labels).float()
        return (2 + self._packets_in(batch)).log2().square()

    def _packets_in(self, batch: Batch) -> Tensor:
        return batch.features[:, self.interface.features.index("packets_in")]
