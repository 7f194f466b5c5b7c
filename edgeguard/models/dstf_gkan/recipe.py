"""DSTF-GKAN's loss, augmentation and grid refinement."""

from dataclasses import replace
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor, nn

from edgeguard.compression.prune import group_sparsity
from edgeguard.models.columns import pick
from edgeguard.models.dstf_gkan.centroid import weighted_centroids
from edgeguard.models.dstf_gkan.network import DstfGkan
from edgeguard.models.dstf_gkan.options import Options
from edgeguard.training.batches import Batch, Outputs
from edgeguard.training.dataset import Dataset
from edgeguard.training.recipe import History, Recipe
from edgeguard.training.settings import Schedule, Settings
from edgeguard_export.layers import KAN
from edgeguard_runtime.detector.radio_links import EDGE_FEATURES, FEATURES

_UNREPORTED = ((), ("delay",), ("pdr",), ("pdr", "delay"))
_STALL_EPOCHS = 5
_STALL_GAIN = 1e-3  # a smaller relative fall of the location loss is no progress


class DstfGkanRecipe(Recipe):
    name = "dstf-gkan"
    kinds = ("wireless",)
    full = Settings(
        teacher=Schedule(epochs=24, steps=40, batches=4),
        student=Schedule(epochs=20, steps=50, batches=4),
        quantised=Schedule(epochs=4, steps=30, rate=0.1, batches=4),
    )
    quick = Settings(
        teacher=Schedule(epochs=3, steps=25, batches=4),
        student=Schedule(epochs=3, steps=30, batches=4),
        quantised=Schedule(epochs=1, steps=15, rate=0.1, batches=4),
        loss_budget=0.1,
        widenings=(1,),
        baseline_trees=20,
    )
    paper = MappingProxyType({"gcn": 128, "gru": 128, "kan1": 60, "kan2": 60})
    edge = MappingProxyType({"gcn": 32, "gru": 24, "kan1": 12, "kan2": 8})
    coordinates = ("x", "y")
    Network = DstfGkan
    Options = Options

    def losses(self, outputs: Outputs, batch: Batch) -> dict[str, Tensor]:
        options, probabilities = self.options, outputs["probabilities"]
        assert batch.locations is not None
        known = batch.locations.isfinite().all(1) & (outputs["support"][:, 0] > 0)

        def squared_errors(name: str, rows: Tensor) -> Tensor:
            """In units of the node's links, so that sites of every size count alike."""
            error = outputs[name][rows] - batch.locations[rows]  # type: ignore[index]
            return (error / outputs["_reach"][rows].detach().clamp(min=0.1)).square().sum(1)

        rmse = (_mean(squared_errors("locations", known & (batch.labels > 0))) + 1e-6).sqrt()
        # The locator never sees a node's own claim, so honest nodes can teach it too.
        rough = _mean((squared_errors("_rough", known) + 0.01).sqrt())
        lopsided = pick(batch.features, FEATURES, "mean_gap")[:, 0].abs() > options.gap_threshold_db
        return {
            "class": self.cross_entropy(probabilities, batch.labels),
            "location": options.location * (0.25 * rmse + rough),
            "physical": options.physical * (lopsided * (probabilities[:, 0] - 0.5).relu()).mean(),
        }

    def penalty(self, network: nn.Module, prunable: bool) -> Tensor | float:
        roughness = self.options.smoothness * sum(layer.roughness() for layer in _splines(network))
        return (
            roughness + self.options.sparsity * group_sparsity(network) if prunable else roughness
        )

    def augment(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Loses some links, and now and then the readings that radios need not report."""
        graph = batch.graph
        kept = np.flatnonzero(rng.random(len(graph.sources)) >= rng.uniform(0, 0.15))
        edges = torch.from_numpy(kept).to(graph.sources.device)
        graph.sources, graph.destinations = graph.sources[edges], graph.destinations[edges]
        links = batch.edge_features.index_select(0, edges)
        medians = np.nan_to_num(self.interface.medians[len(FEATURES) :])
        for name in _UNREPORTED[rng.choice(len(_UNREPORTED), p=(0.65, 0.1, 0.05, 0.2))]:
            links[:, EDGE_FEATURES.index(name)] = medians[EDGE_FEATURES.index(name)]
            if name == "pdr":
                batch.features[:, FEATURES.index("loss")] = 0
        return replace(batch, edge_features=links)

    def optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        # The few weights that act on edges start far from where they belong.
        parts = dict(network.named_parameters())
        fast = [name for name in parts if name.startswith(("locator.", "trust.", "link."))]
        groups: list[dict[str, object]] = [
            {"params": [parts[name] for name in fast], "lr": 1.5e-2, "weight_decay": 0},
            {"params": [weights for name, weights in parts.items() if name not in fast]},
        ]
        return torch.optim.AdamW(groups, 3e-3, betas=(0.9, 0.99), fused=True)

    def after_epoch(self, network: nn.Module, history: History) -> float:
        """When location stalls, gives each spline layer a knot where its gradient is largest."""
        refined = [epoch for epoch, record in enumerate(history[:-1]) if record["rate"] < 1]
        losses = [record["location"] for record in history[max(refined, default=0) :]]
        layers = [layer for layer in _splines(network) if layer.refinable]
        # A loss that never moved has nothing to learn from: the site has no positions.
        moves = len(losses) > _STALL_EPOCHS and np.ptp(losses) > 1e-9
        if not (self.options.refinement and layers and moves):
            return 1.0
        if min(losses[-_STALL_EPOCHS:]) < min(losses[:-_STALL_EPOCHS]) * (1 - _STALL_GAIN):
            return 1.0
        for layer in layers:
            layer.refine(int(layer.interval_gradients().argmax()))
        return 0.5

    def location_baselines(self, data: Dataset) -> dict[str, np.ndarray]:
        return weighted_centroids(data)


def _splines(network: nn.Module) -> list[KAN]:
    return [layer for layer in network.modules() if isinstance(layer, KAN)]


def _mean(values: Tensor) -> Tensor:
    return values.sum() / max(len(values), 1)
