"""Which rows training draws, and what VANET-DDoSNet++ does to them."""

import numpy as np
import pytest
import torch

from edgeguard.models import RECIPES
from edgeguard.models.vanet_ddosnet.preparation import far_outliers, smote
from edgeguard.training.dataset import describe, prepare
from edgeguard.training.recipe import recall_key
from edgeguard.training.split import Split
from edgeguard_runtime.sources.recording import Truth, record

Recipe = RECIPES["vanet-ddosnet"]
LABELS = np.repeat([0, 1, 2], [200, 2000, 20])


@pytest.fixture(scope="module")
def recipe():
    ticks = ({"features": [number]} for number in range(len(LABELS)))
    recording = record(ticks, ["number"])._replace(truth=Truth(["normal", "a", "b"], LABELS))
    split = Split([recording], [], [], "counted")
    interface = Recipe.adapt(describe("test", [recording]), split)
    return Recipe(Recipe.Options(), interface, prepare([recording], interface), split)


def drawn(recipe, history):
    batch = next(recipe.batches(300, history, np.random.default_rng(0), torch.device("cpu")))
    return np.bincount(batch.labels)


def test_every_batch_has_its_share_of_each_class(recipe):
    assert drawn(recipe, []) == pytest.approx([100, 100, 100], abs=1)


def test_a_class_whose_recall_lags_is_drawn_more(recipe):
    assert drawn(recipe, [{recall_key(2): 0.9}]) == pytest.approx([75, 75, 150], abs=1)


def test_thinning_spares_rare_classes_and_keeps_windows_whole(recipe):
    thin = Recipe.thinned(recipe.data, 600)
    assert np.bincount(thin.truth.labels) == pytest.approx([200, 380, 20], abs=15)
    assert (np.diff(thin.history[thin.windows[thin.truth.labels > 0], 0]) == 1).all()


def test_smote_stays_within_a_class_and_leaves_other_rows_alone():
    labels = torch.arange(40) % 2
    windows = (2 * labels + torch.linspace(0, 1, 40))[:, None, None].expand(-1, 3, 2).clone()
    chosen = torch.arange(40) < 20
    mixed = smote(windows, labels, chosen, np.random.default_rng(0))
    assert (mixed != windows).any(2).any(1).tolist() == chosen.tolist()
    assert (mixed - windows).abs().max() < 0.3


def test_only_a_row_that_is_odd_in_many_ways_is_an_outlier():
    rows = np.random.default_rng(0).normal(size=(500, 20))
    rows[0], rows[1, 0] = 1e4, 1e4
    assert np.flatnonzero(far_outliers(rows)).tolist() == [0]
