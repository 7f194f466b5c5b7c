"""The VAE family's loss, augmentation and schedules."""

import logging
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from edgeguard.compression.prune import group_sparsity
from edgeguard.evaluation.damage import with_missing
from edgeguard.models.columns import named
from edgeguard.models.vae import terms
from edgeguard.models.vae.drift import Drift, calm_stretches, with_borrowed_wander
from edgeguard.models.vae.encoders import WINDOW
from edgeguard.models.vae.network import Vae, VaeGan, VaeGru, VaeLstm
from edgeguard.models.vae.options import Options
from edgeguard.training.batches import Batch, Outputs
from edgeguard.training.dataset import Dataset
from edgeguard.training.muon import Muon
from edgeguard.training.recipe import log_of
from edgeguard.training.sequences import SequenceRecipe
from edgeguard.training.settings import Schedule, Settings
from edgeguard.training.split import Split
from edgeguard_export.targets.egm import Interface, Rule
from edgeguard_runtime.sources.recording import Recording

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
        options, classes = self.options, len(self.interface.classes)
        fault = (batch.labels - classes + 1).clamp(min=0)
        fault = fault * (fault < len(self.interface.faults))
        attack = batch.labels * (fault == 0)
        cyber, physical, real = outputs["cyber"], outputs["physical"], attack == 0
        target, rebuilt = outputs["_target"], outputs["_rebuilt"]
        normal, types = outputs["probabilities"].split([1, classes - 1], 1)
        any_attack = types.sum(1, keepdim=True)
        typed = self.cross_entropy(
            torch.cat([normal, types / (any_attack + 1e-20)], 1), attack, ~real
        )
        losses = {
            "attack": nn.functional.nll_loss(
                log_of(torch.cat([normal, any_attack], 1)), (~real).long()
            ),
            "type": options.type * typed * (~real).float().mean(),
        }
        if "faults" in outputs:
            losses["fault"] = options.fault * nn.functional.nll_loss(
                log_of(outputs["faults"]), fault
            )
        kl = terms.kl_divergence(torch.cat([cyber, physical], 1), outputs["_log_variance"])
        windows = self._real_windows(batch, real)
        deviations = (x[windows][..., len(self.interface.watched) :] for x in (target, rebuilt))
        losses |= {
            "reconstruction": options.reconstruction
            * ((target - rebuilt).square().mean(1) * real).mean(),
            "kl": options.kl * kl,
            "information": options.information * terms.mutual_information(cyber, physical),
            "orthogonality": options.orthogonality * terms.orthogonality(cyber, physical),
            "domain": options.domain
            * terms.domain_gap(next(deviations), next(deviations), self._groups),
        }
        if "_relations" in outputs:
            losses["relation"] = (
                options.relation * (outputs["_relations"].mean(1) * (batch.labels == 0)).mean()
            )
        if batch.marks is not None:
            covered, jumped = (batch.marks % 2).float(), (batch.marks // 2).float()
            known = ((batch.labels == 0) | (covered.sum(1) > 0))[:, None].float()
            entropy = nn.functional.binary_cross_entropy
            losses["sensor"] = (
                options.sensor * entropy(outputs["sensors"], covered, known) * covered.shape[1]
            )
            if "_jumps" in outputs:
                losses["jump"] = (
                    options.jump
                    * entropy(outputs["_jumps"].sigmoid(), jumped, known)
                    * covered.shape[1]
                )
        if "_fake" in outputs:
            mistakes = nn.functional.softplus(torch.cat([-outputs["_real"], outputs["_fake"]], 1))
            losses["adversarial"] = options.adversarial * (mistakes.mean(1) * real).mean()
        return losses

    def penalty(self, network: nn.Module, prunable: bool) -> Tensor | float:
        return self.options.sparsity * group_sparsity(network) if prunable else 0.0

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
