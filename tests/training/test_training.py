"""Splits, batches, and the three steps of compression."""

import numpy as np
import pytest
import torch

from edgeguard.compression.distil import distillation
from edgeguard.compression.prune import channel_norms, group_sparsity, prune
from edgeguard.models.dstf_gkan.options import Options
from edgeguard.models.dstf_gkan.recipe import DstfGkanRecipe
from edgeguard.training.batches import Walk, predict, random_batches, sample_batch
from edgeguard.training.dataset import describe, prepare
from edgeguard.training.observe import fit_scalers
from edgeguard.training.split import Split, split_by_time
from edgeguard_export.layers import KAN, Dense
from edgeguard_export.plan.trace import trace

CPU = torch.device("cpu")
SMALL = {"gcn": 6, "gru": 5, "kan1": 4, "kan2": 3}


@pytest.fixture(scope="module")
def data(recording):
    return prepare([recording.span(0, 30), recording.span(30, 50)], describe("test", [recording]))


@pytest.fixture
def build(recording, data):
    def make(widths=SMALL, **options):
        torch.manual_seed(0)
        recipe = DstfGkanRecipe(
            Options(**options),
            describe("test", [recording]),
            data,
            Split([recording], [], [], "simulated"),
        )
        network = recipe.build(widths)
        fit_scalers(network, sample_batch(data, CPU, rows=500))
        return recipe, network

    return make


def test_parts_of_a_split_are_in_order_and_a_window_apart(recording):
    train, validation, test = split_by_time(recording)
    assert [part.tick_count for part in (train, validation, test)] == [46, 6, 13]
    assert validation.times[0] - train.times[-1] == test.times[0] - validation.times[-1] == 9 * 300


def test_a_split_says_what_flatters_or_blinds_it(recording):
    train, validation, test = split_by_time(recording)
    (caution,) = Split([train], [validation], [test], "").cautions()
    assert "attackers also attack in training" in caution
    quiet = test._replace(truth=test.truth._replace(labels=0 * test.truth.labels))
    cautions = Split([train, train._replace(period=30)], [quiet], [quiet], "").cautions()
    assert [caution[:14] for caution in cautions] == [
        "The validation",
        "The test part ",
        "Ticks last fro",
    ]


def test_state_is_carried_from_window_to_window(build, data):
    _, network = build()
    whole = Walk(data, 1, CPU)
    whole.start(np.array([0]), np.array([0]))
    batch = whole.step(1000)
    assert len(batch.rows) == data.node_offsets[30]
    with torch.no_grad():
        expected = batch.through(network)["probabilities"]
    np.testing.assert_allclose(
        predict(network, data)["probabilities"][batch.rows], expected, atol=5e-3
    )


def test_a_batch_is_a_disjoint_union(data):
    graph = next(random_batches(data, 1600, np.random.default_rng(0), CPU)).graph
    assert (graph.steps[graph.sources] == graph.steps[graph.destinations]).all()
    assert len((graph.steps * 100_000 + graph.lives).unique()) == graph.rows


def test_pruning_drops_empty_channels_without_changing_the_function(build, data):
    _, large = build({name: 2 * size for name, size in SMALL.items()})
    with torch.no_grad():
        for layer in (each for each in large.modules() if isinstance(each, Dense)):
            for runs, weights in (
                (layer.outputs, layer.linear.weight),
                (layer.inputs, layer.linear.weight.T),
            ):
                for run, part in zip(
                    runs, weights.split([r.size * r.each for r in runs]), strict=True
                ):
                    if run.name:
                        part.unflatten(0, (run.size, run.each))[::2] = 0
    assert (channel_norms(large)["gru"][::2] < 1e-5).all()
    small = prune(large, build()[1], SMALL)
    assert group_sparsity(small).item() == pytest.approx(group_sparsity(large).item(), rel=1e-4)
    np.testing.assert_allclose(
        *(predict(n, data)["probabilities"] for n in (small, large)), atol=5e-3
    )


def test_distillation_costs_nothing_only_for_the_teacher(build, data):
    teacher, student = build()[1], build({**SMALL, "gru": 7})[1]
    loss = distillation(teacher, data, 1.0)
    costs = []
    for network in (teacher, student):
        batch = sample_batch(data, CPU, rows=1)
        costs.append(loss(batch.through(network), batch).item())
    assert costs[0] == pytest.approx(0, abs=1e-5)
    assert costs[1] > 1e-3


def test_the_paper_size_is_the_papers(build):
    plan = trace(build(DstfGkanRecipe.paper)[1], 12, 8)
    assert plan.weight_count == pytest.approx(221_000, rel=0.02)


@pytest.mark.parametrize(
    "switch", ["link_attention", "graph", "memory", "splines", "channel_grid", "offset"]
)
def test_each_switch_changes_the_network_and_still_exports(build, data, switch):
    on, off = build()[1], build(**{switch: False})[1]
    assert not np.allclose(*(np.hstack([*predict(n, data).values()]) for n in (on, off)), atol=1e-5)
    assert trace(off, 12, 8).outputs == {"probabilities": 4, "locations": 2, "support": 1}


def test_every_weight_gets_a_gradient_in_mixed_precision(build, data):
    recipe, network = build()
    batch = sample_batch(data, CPU, rows=2000)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = batch.through(network.train())
    sum(recipe.losses(outputs, batch).values()).backward()
    assert outputs["locations"].dtype == torch.float32
    assert all(w.grad.isfinite().all() and w.grad.any() for w in network.parameters())


def test_the_physical_term_pushes_only_lopsided_nodes(build, data):
    recipe, network = build()
    batch = sample_batch(data, CPU, rows=1)
    batch.features[:, 8] = 0
    batch.features[3, 8] = -9
    outputs = batch.through(network)
    outputs["probabilities"] = (
        torch.tensor([[0.7, 0.1, 0.1, 0.1]]).repeat(len(batch.rows), 1).requires_grad_()
    )
    recipe.losses(outputs, batch)["physical"].backward()
    assert outputs["probabilities"].grad.nonzero().tolist() == [[3, 0]]


def test_a_stall_of_five_epochs_refines_the_grid_and_halves_the_rate(build, data):
    recipe, network = build()
    sample_batch(data, CPU, rows=1).through(network.train())["probabilities"][:, 0].sum().backward()
    assert recipe.after_epoch(network, [{"location": 1, "rate": 1}] * 9) == 1
    history = []
    for loss in [3, 2, 1, 1, 1.1, 1, 1, 1, 1, 1, 0.5, 1]:
        history.append({"location": loss})
        history[-1]["rate"] = recipe.after_epoch(network, history)
    assert [record["rate"] for record in history] == [1] * 7 + [0.5] + [1] * 4
    assert [len(layer.grid) for layer in network.modules() if isinstance(layer, KAN)] == [7] * 3
