import json

import numpy as np
import pytest

import edgeguard
from edgeguard.evaluation.damage import with_missing, with_noise, with_outages

RNG = np.random.default_rng(0)


def test_values_go_missing_at_the_rate_asked_for(recording):
    damaged = with_missing(recording, 0.2, RNG)
    for before, after in (
        (recording.features, damaged.features),
        (recording.edge_features, damaged.edge_features),
    ):
        assert np.isnan(after[np.isfinite(before)]).mean() == pytest.approx(0.2, abs=0.01)


def test_noise_is_in_each_inputs_own_units(recording):
    rssi = recording.edge_feature_names.index("rssi")
    before, after = (
        each.edge_features[:, rssi] for each in (recording, with_noise(recording, 0.1, RNG))
    )
    assert np.nanstd(after - before) / np.nanstd(before) == pytest.approx(0.1, abs=0.02)


def test_an_outage_takes_a_nodes_edges_and_labels_with_it(recording):
    damaged = with_outages(recording, 0.3, RNG)
    assert len(damaged.nodes) / len(recording.nodes) == pytest.approx(0.7, abs=0.08)
    assert len(damaged.truth.labels) == len(damaged.nodes)
    for left, whole in zip(damaged.ticks(), recording.ticks(), strict=True):
        kept = np.isin(whole["edges"], left["nodes"]).all(1)
        np.testing.assert_array_equal(left["edges"], whole["edges"][kept])
        np.testing.assert_array_equal(left["edge_features"], whole["edge_features"][kept])


@pytest.fixture
def data(model, site_folder, tmp_path):
    if model == "dstf-gkan":
        return site_folder
    if model == "vanet-ddosnet":
        names = edgeguard.inspect(model)["features"]
        names = list(dict.fromkeys(name.partition("=")[0] for name in names))
        rows = (
            f"{n},{'benign' if n % 3 else 'flood'},"
            + ",".join(map(str, RNG.integers(99, size=len(names))))
            for n in range(300)
        )
        (tmp_path / "flows.csv").write_text(
            "\n".join([",".join(["time", "label", *names]), *rows]) + "\n"
        )
        return tmp_path / "flows.csv"
    kind, conditions = {
        "graphfed": ("traffic", {"seconds": 40, "attacks": 1}),
        "stag-guardnet": ("stations", {"days": 2}),
        "vae-transformer": ("vehicle", {"seconds": 200}),
    }[model]
    return edgeguard.simulate(kind, tmp_path / "data", sites=1, **conditions)[0]


@pytest.mark.parametrize(
    "model", ["dstf-gkan", "graphfed", "vanet-ddosnet", "stag-guardnet", "vae-transformer"]
)
def test_every_model_is_measured_under_every_condition(model, data, command):
    measured = json.loads(command("evaluate", model, data, "--robustness", "--json"))
    rows = {(row["condition"], row["level"]): row for row in measured["robustness"]}
    assert [level for name, level in rows if name == "missing"] == [0.1, 0.2, 0.3]
    assert {name for name, _ in rows} == {"clean", "missing", "noise", "outages", "skew"}
    assert rows["clean", None]["weighted_f1"] == measured["weighted_f1"]
    assert all(0 <= row["weighted_f1"] <= 1 for row in rows.values())
    assert len({row["weighted_f1"] for row in rows.values()}) > 3
    assert "outages 0.3" in command("evaluate", model, data, "--robustness")
