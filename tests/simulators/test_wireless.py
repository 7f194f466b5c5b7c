import itertools

import numpy as np
import pytest

from edgeguard import InputError
from edgeguard.datasets import wireless
from edgeguard.datasets.request import FOLDS, Request
from edgeguard.evaluation.runtime import run
from edgeguard.readers import write_site
from edgeguard.simulators.attackers import Attack, inject
from edgeguard.simulators.wireless import Conditions, simulate_site
from edgeguard_runtime.detector.model import load_model
from edgeguard_runtime.detector.radio_links import FEATURES


def simulate(seed=0, **conditions):
    conditions = Conditions(**{"nodes": 100, "ticks": 60, **conditions})
    return simulate_site("site", conditions, np.random.default_rng(seed))


def test_a_seed_gives_one_site():
    np.testing.assert_equal(simulate(1), simulate(1))
    assert len(simulate(1).reports.time) != len(simulate(2).reports.time)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_attackers_change_mode_at_the_mutation_rate(rate):
    episodes = simulate(mutation=rate, attackers=0.3).episodes
    attackers = len(set(episodes.node))
    ticks = (episodes.end - episodes.start).sum() / 300
    assert (len(episodes.node) - attackers) / (ticks - attackers) == pytest.approx(rate, rel=0.2)


def test_links_change_at_least_at_the_topology_rate():
    def measured(rate):
        reports = simulate(topology_change=rate, attackers=0).reports
        phase = {src: time for time, src in zip(reports.time[::-1], reports.src[::-1], strict=True)}
        sweeps = [set() for _ in range(62)]
        for time, src, dst in zip(*reports[:3], strict=True):
            if phase[src] < reports.time[0] + 300:
                sweeps[round((time - phase[src]) / 300)].add((src, dst))
        return np.mean([len(a ^ b) / len(a) for a, b in itertools.pairwise(sweeps[5:55])])

    assert measured(0.3) >= 0.3
    assert measured(0.3) - measured(0.05) == pytest.approx(0.25, abs=0.1)


def test_attackers_claim_to_be_elsewhere_on_the_site(site):
    claims = site.positions[site.episodes.node]
    claims, true = (x[np.isfinite(claims[:, 0])] for x in (claims, site.episodes.position))
    extent = np.nanmax(site.positions, axis=0) - np.nanmin(site.positions, axis=0)
    lies = np.hypot(*(claims - true).T)
    assert 0 < lies.min() < lies.max() < np.hypot(*extent) / 2


def test_a_rogue_radio_is_labelled_whenever_it_is_in_a_tick(site, recording):
    np.testing.assert_array_equal(
        recording.truth.labels > 0, np.isin(recording.nodes, site.episodes.node)
    )


def test_the_true_position_is_not_an_input(site, recording):
    attacking = recording.truth.labels > 0
    inputs = recording.features[attacking][:, [FEATURES.index("x"), FEATURES.index("y")]]
    assert (inputs != recording.truth.locations[attacking]).any(axis=1).all()


def test_no_attackers_means_no_change(site):
    clean = inject(site, 300, Attack(share=0), np.random.default_rng(0))
    np.testing.assert_equal(clean[:4], site[:4])
    assert clean.episodes.label == []


def test_held_out_nodes_neither_attack_nor_teach_their_position(tmp_path, monkeypatch):
    monkeypatch.setattr(wireless, "_MAX_COPIES", 12)
    site = simulate(nodes=40, ticks=80, attackers=0)._replace(episodes=None)
    write_site(site, tmp_path)
    split = wireless.split([tmp_path], [], Request(fold=2))
    assert "assumed clean, with injected attackers" in split.description

    def nodes_with_targets(part):
        rows = [(r.truth.labels > 0) | np.isfinite(r.truth.locations[:, 0]) for r in part]
        return {node for r, known in zip(part, rows, strict=True) for node in r.nodes[known]}

    parts = [nodes_with_targets(part) for part in (split.train, split.validation, split.test)]
    assert all(parts)
    assert not any(a & b for a, b in itertools.combinations(parts, 2))
    tested = sum(wireless.roles(site, fold) == wireless.TEST for fold in range(FOLDS))
    assert (tested == 1).all()
    # Another day's log, with fewer radios, holds out the same ones.
    fewer = wireless.roles(site._replace(nodes=site.nodes[5:]), 2)
    np.testing.assert_array_equal(
        fewer == wireless.TEST, wireless.roles(site, 2)[5:] == wireless.TEST
    )

    alarms = run(load_model("dstf-gkan"), split.test).alarms()
    assert alarms["stream_days"] == pytest.approx(12 * alarms["recorded_days"], rel=0.1)


@pytest.mark.parametrize("wrong", [{"nodes": 1}, {"attackers": 5}, {"mutation": np.nan}])
def test_impossible_conditions_are_refused(wrong):
    with pytest.raises(InputError, match="must be from"):
        Conditions(**wrong)
