"""The VAE family's loss, augmentation and schedules."""

import logging
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss, softplus

from edgeguard.compression.prune import group_sparsity
from edgeguard.evaluation.damage import with_missing
from edgeguard.models.columns import named
from edgeguard.models.vae import terms
from edgeguard.models.vae.drift import Drift, calm_stretches, with_borrowed_wander
from edgeguard.models.vae.encoders import WINDOW
from edgeguard.models.vae.network import Vae, VaeGan, VaeGru, VaeLstm
from edgeguard.models.vae.options import Options
from edgeguard.models.vae.trends import Trends, has_trends
from edgeguard.training.batches import Batch, Outputs
from edgeguard.training.dataset import Dataset
from edgeguard.training.muon import Muon
from edgeguard.training.recipe import log_of
from edgeguard.training.sequences import SequenceRecipe
from edgeguard.training.settings import Schedule, Settings
from edgeguard.training.split import Split
from edgeguard_export.targets.egm import Interface, Rule
from edgeguard_runtime.sources.recording import Recording, tells_of_faults

_GAP_TICKS = (8, 128)
_IDLE_TICKS = 1 << 16  # in a fleet, each vehicle's row may come as a tick of its own
_DAMAGED_SHARE = 0.05  # of the recordings in a pass, which lose values

_log = logging.getLogger("edgeguard")


def _widths(
    model: int, embed: int, head: int, feed: int, summary: int, decoder: int
) -> dict[str, int]:
    by_layer = {"head1": head, "head2": head, "feed1": feed, "feed2": feed}
    return {
        "model": model,
        "embed": embed,
        **by_layer,
        "summary": summary,
        "decoder": decoder,
        "sensor": 32,
    }


def _with_cells(widths: Any) -> Any:
    """In place of four heads."""
    cells = {k.replace("head", "cell"): v * (4 if "head" in k else 1) for k, v in widths.items()}
    return MappingProxyType(cells)


class VaeTransformerRecipe(SequenceRecipe):
    name = "vae-transformer"
    kinds = ("sensors",)
    full = Settings(
        teacher=Schedule(epochs=2, steps=150, rate=0.5, rows=2048),
        student=Schedule(epochs=10, steps=550, rows=4096),
        teacher_alone=Schedule(epochs=10, steps=400, rate=0.4, rows=4096),
        guidance=0.05,
        training_rows=300_000,
        most_passes=160,
        rows_each_epoch=40_000,
    )
    quick = Settings(
        teacher=Schedule(epochs=1, steps=40, rate=0.5, rows=1024),
        student=Schedule(epochs=2, steps=200, rows=2048),
        guidance=0.05,
        training_rows=30_000,
        rows_each_epoch=10_000,
        loss_budget=0.1,
        widenings=(1,),
        baseline_trees=20,
    )
    rule = Rule(warmup_ticks=8)
    highest_alarm_level = 3
    judged_by = "macro_f1"
    settling_ticks = WINDOW
    ticks = 2 * WINDOW
    paper = MappingProxyType(_widths(128, 256, 32, 256, 64, 64))
    edge = MappingProxyType(_widths(48, 96, 4, 48, 40, 24))
    Network = Vae
    Options = Options

    def __init__(self, options: Any, interface: Interface, data: Dataset, split: Split) -> None:
        super().__init__(options, interface, data, split)
        self.class_weights = torch.ones(len(interface.classes))
        features = interface.features
        given = [named(group, features) for group in options.groups.split(";") if group.strip()]
        self._groups = [[features.index(name) for name in group] for group in given]
        self._groups = self._groups or terms.find_groups(_movements(data))
        for group in self._groups:
            _log.info("Related sensors: %s", ", ".join(features[i] for i in group))

        files = np.split(data.features, data.node_offsets[data.tick_offsets[1:-1]])
        self._drift = Drift(files, np.isin(features, interface.watched), options.gain)
        faulty = any(each.truth and each.truth.faulty.any() for each in self._recordings)
        self._calm = calm_stretches(self._recordings) if faulty else []
        if has_trends(interface, options):
            self.judged_by = (
                "f1"  # the trends are never pruned, so compression can only cost attacks
            )

    @classmethod
    def adapt(cls, interface: Interface, split: Split) -> Interface:
        """After a longer gap than training had, the next reading would look like an attack."""
        assert split.injection
        gap = max(np.diff(each.times).max() / each.period for each in split.train)
        return replace(
            interface,
            idle_ticks=_IDLE_TICKS,
            gap_ticks=int(np.clip(gap + 1, *_GAP_TICKS)),
            watched=split.injection.features,
        )

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        """Each term's weight is the option of its name."""
        fault = (batch.labels - len(self.interface.classes) + 1).clamp(min=0)
        fault = fault * (fault < len(self.interface.faults))
        attack = batch.labels * (fault == 0)
        found = {
            **self._classification(outputs, batch, attack, fault),
            **self._autoencoding(outputs, batch, attack == 0),
            **terms.by_sensor(outputs, batch),
        }
        return {name: getattr(self.options, name) * term for name, term in found.items()}

    def penalty(self, network: nn.Module, prunable: bool) -> Tensor | float:
        trends = (layer for layer in network.modules() if isinstance(layer, Trends))
        spare = self.options.trend_sparsity * sum(layer.input_norms() for layer in trends)
        return spare + self.options.sparsity * group_sparsity(network) if prunable else spare

    def vary(self, recording: Recording, rng: np.random.Generator) -> Recording:
        if self.options.drift and self._calm:
            recording = with_borrowed_wander(recording, self._calm, rng)
        if self.options.drift:
            recording = self._drift.applied(recording, rng)
        if rng.random() < _DAMAGED_SHARE:
            return with_missing(recording, rng.uniform(0, 0.3), rng)
        return recording

    def starts(self, data: Dataset) -> np.ndarray | None:
        """Not within a fault: with no baseline from before it, it could only be known by heart."""
        calm = np.flatnonzero(data.truth.labels[data.node_offsets[:-1]] == 0)
        return calm if len(calm) else None

    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        return Muon(network, 0.01, weight_decay=0.03)

    def _classification(
        self, outputs: Outputs, batch: Batch, attack: Tensor, fault: Tensor
    ) -> dict[str, Tensor]:
        normal, types = outputs["probabilities"].tensor_split([1], 1)
        attacked, any_attack = attack > 0, types.sum(1, keepdim=True)
        given_attack = torch.cat([normal, types / (any_attack + 1e-20)], 1)
        found = {
            "attack": nll_loss(log_of(torch.cat([normal, any_attack], 1)), attacked.long()),
            "type": self.cross_entropy(given_attack, attack, attacked) * attacked.float().mean(),
        }
        if "faults" in outputs:
            errors = nll_loss(log_of(outputs["faults"]), fault, reduction="none")
            if batch.marks is not None and has_trends(self.interface, self.options):
                errors = errors * tells_of_faults(batch.marks)
            found["fault"] = errors.mean()
        return found

    def _autoencoding(self, outputs: Outputs, batch: Batch, real: Tensor) -> dict[str, Tensor]:
        """`real` masks the rows that nobody has tampered with. Only they are to be rebuilt."""
        cyber, physical = outputs["cyber"], outputs["physical"]
        target, rebuilt = outputs["_target"], outputs["_rebuilt"]
        windows, first = self._real_windows(batch, real), len(self.interface.watched)
        found = {
            "reconstruction": ((target - rebuilt).square().mean(1) * real).mean(),
            "kl": terms.kl_divergence(torch.cat([cyber, physical], 1), outputs["_log_variance"]),
            "information": terms.mutual_information(cyber, physical),
            "orthogonality": terms.orthogonality(cyber, physical),
            "domain": terms.domain_gap(
                target[windows, first:], rebuilt[windows, first:], self._groups
            ),
        }
        if "_fake" in outputs:
            mistakes = softplus(torch.cat([-outputs["_real"], outputs["_fake"]], 1))
            found["adversarial"] = (mistakes.mean(1) * real).mean()
        return found

    @staticmethod
    def _real_windows(batch: Batch, real: Tensor) -> Tensor:
        """[count, WINDOW] rows: stretches of one node's readings that nobody has tampered with."""
        order = batch.graph.by_life[0].argsort()
        windows = order[: len(order) // WINDOW * WINDOW].view(-1, WINDOW)
        lives = batch.graph.lives[windows]
        return windows[real[windows].all(1) & (lives[:, 0] == lives[:, -1])]


def _movements(data: Dataset) -> np.ndarray:
    """Of the sensors, over a quarter of a window. Levels that drift would all seem related."""
    order, lag = np.argsort(data.lives, kind="stable"), WINDOW // 4
    before, after = order[:-lag], order[lag:]
    normal = data.truth.labels == 0
    files = np.searchsorted(data.node_offsets[data.tick_offsets], order, "right")
    same = (data.lives[before] == data.lives[after]) & (files[:-lag] == files[lag:])
    return (data.features[after] - data.features[before])[same & normal[before] & normal[after]]


class VaeGanRecipe(VaeTransformerRecipe):
    name = "vae-gan"
    Network = VaeGan


class VaeGruRecipe(VaeTransformerRecipe):
    name = "vae-gru"
    paper, edge = _with_cells(VaeTransformerRecipe.paper), _with_cells(VaeTransformerRecipe.edge)
    Network = VaeGru


class VaeLstmRecipe(VaeTransformerRecipe):
    name = "vae-lstm"
    paper, edge = VaeGruRecipe.paper, VaeGruRecipe.edge
    Network = VaeLstm
