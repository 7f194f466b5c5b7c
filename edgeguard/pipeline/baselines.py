"""Gives the baselines what the model is given, as far as a table can hold it."""

import functools

import numpy as np
import torch

from edgeguard.evaluation.baselines import Rows, boosted_trees, single_feature
from edgeguard.evaluation.metrics import Metrics, Prediction, location_rmse, measure
from edgeguard.training.dataset import Dataset
from edgeguard.training.recipe import Recipe
from edgeguard.training.settings import Settings

_SUMMARIES = ("mean", "amin", "amax")


def run_baselines(
    recipe: Recipe, train: Dataset, validation: Dataset, test: Dataset, settings: Settings
) -> tuple[dict[str, Metrics], dict[str, Prediction]]:
    interface = recipe.interface
    columns = [i for i, name in enumerate(interface.features) if name not in recipe.coordinates]
    names = [interface.features[i] for i in columns]
    names += [f"{how.removeprefix('a')} {n}" for how in _SUMMARIES for n in interface.edge_features]
    known, held_out, unseen = (_table(data, columns) for data in (train, validation, test))

    trees = boosted_trees(known, held_out, unseen.values, settings.baseline_trees, settings.seed)
    single, feature = single_feature(known, unseen.values, names)
    metrics = {
        "lightgbm": measure(test.truth, trees),
        "single_feature": {**measure(test.truth, single), "feature": feature},
    }
    if candidates := recipe.location_baselines(validation):
        best = min(
            candidates, key=lambda name: location_rmse(validation.truth, candidates[name]) or 0
        )
        rmse = location_rmse(test.truth, recipe.location_baselines(test)[best])
        metrics["weighted_centroid"] = {"location_rmse_m": rmse, "weights": best}
    return metrics, {"lightgbm": trees, "single_feature": single}


def _table(data: Dataset, columns: list[int]) -> Rows:
    """Each node's features, and the mean, least and greatest of each over its edges and over
    its window."""
    edges = torch.from_numpy(data.edge_features)
    index = torch.from_numpy(data.edge_rows()[1])[:, None].expand_as(edges)
    empty = torch.zeros(data.rows, edges.shape[1])
    parts = [empty.scatter_reduce(0, index, edges, how, include_self=False) for how in _SUMMARIES]
    recent = []
    if data.windows.shape[1] > 1:
        history = data.history[:, columns]
        for combine in (np.add, np.minimum, np.maximum):
            recent.append(functools.reduce(combine, (history[step] for step in data.windows.T)))
    return Rows(np.hstack([data.features[:, columns], *parts, *recent]), data.truth)
