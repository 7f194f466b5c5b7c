"""For networks without recurrent state, whose batches can take ticks from anywhere."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from edgeguard.training.batches import Batch, gather
from edgeguard.training.dataset import Dataset
from edgeguard.training.recipe import History, Recipe, recall_key
from edgeguard.training.split import Split
from edgeguard_export.targets.egm import Interface

_LEAST_NORMAL_SHARE = 1 / 3
_LAG_BOOST = 10  # a class whose recall lags by 0.1 is drawn twice as often,
_MOST_BOOST = 3  # up to this


class StratifiedRecipe(Recipe):
    """Draws every class of attack equally often, and large recordings less than by their size."""

    def __init__(self, options: Any, interface: Interface, data: Dataset, split: Split) -> None:
        super().__init__(options, interface, data, split)
        self._classes, strata = _strata(data)
        self._sizes = np.diff(data.node_offsets)
        self._within_class = self.usable_ticks() / np.sqrt(np.bincount(strata))[strata]
        drawn = np.repeat(self._chances([]), self._sizes)
        self.weigh_classes(np.bincount(data.truth.labels, drawn, len(interface.classes)) + 1e-9)

    @classmethod
    def thinned(cls, data: Dataset, rows: int) -> Dataset:
        """Only the largest strata lose ticks, evenly through time."""
        _, strata = _strata(data)
        sizes = np.bincount(strata, np.diff(data.node_offsets))
        caps = np.geomspace(1, sizes.max(), 200)
        cap = caps[np.searchsorted(np.minimum(sizes, caps[:, None]).sum(1)[:-1], rows)]
        order = np.argsort(strata, kind="stable")
        ranks = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
        share = np.minimum(1, cap / sizes)[strata[order]]
        return data.take(np.sort(order[np.ceil((ranks + 1) * share) > np.ceil(ranks * share)]))

    def usable_ticks(self) -> np.ndarray:
        """Masks the ticks that may be drawn."""
        return np.ones(len(self.data.node_offsets) - 1, bool)

    def batches(
        self, rows: int, history: History, rng: np.random.Generator, device: torch.device
    ) -> Iterator[Batch]:
        chances = self._chances(history)
        count, bounds = max(2, round(rows / (chances @ self._sizes))), chances.cumsum()[:-1]
        while True:
            # One draw from each equal slice of the chances, so every batch has its share of each.
            draws = (np.arange(count) + rng.random(count)) / count
            yield gather(self.data, np.searchsorted(bounds, draws, "right"), device)

    def _chances(self, history: History) -> np.ndarray:
        totals = np.bincount(self._classes, self._within_class, len(self.interface.classes))
        shares = (totals > 0).astype(np.float64)
        shares[0] *= max(1, shares[1:].sum() * _LEAST_NORMAL_SHARE / (1 - _LEAST_NORMAL_SHARE))
        if history:
            recalls = np.array([history[-1].get(recall_key(c), 1) for c in range(len(shares))])
            shares *= np.minimum(1 + _LAG_BOOST * (recalls.max() - recalls), _MOST_BOOST)
        chances = self._within_class * (shares / np.maximum(totals, 1e-30))[self._classes]
        return chances / chances.sum()


def _strata(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each tick's class, the rarest in it; and a number for that class in that recording."""
    labels = data.truth.labels
    counts = np.bincount(labels)
    counts[0] = len(labels)
    by_rarity = np.argsort(counts, kind="stable")
    classes = by_rarity[np.minimum.reduceat(np.argsort(by_rarity)[labels], data.node_offsets[:-1])]
    lengths = np.diff(data.tick_offsets)
    pairs = np.repeat(np.arange(len(lengths)), lengths) * len(counts) + classes
    return classes, np.unique(pairs, return_inverse=True)[1]
