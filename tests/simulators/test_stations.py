import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import edgeguard
from edgeguard import InputError
from edgeguard.simulators.stations import Conditions, simulate_stations


@pytest.fixture(scope="module")
def log():
    return simulate_stations(Conditions(days=20), np.random.default_rng(0))


def test_it_has_the_papers_readings_and_class_shares(log):
    assert (log.features.shape[1], len(log.nodes.distinct)) == (32, 60)
    assert np.isfinite(log.features).all()
    shares = 100 * np.bincount(log.labels.codes) / len(log.times)
    np.testing.assert_allclose(shares, [82.94, 5.95, 4.10, 2.92, 4.09], atol=0.25)


def test_stations_report_at_different_times_and_drop_out(log):
    assert len(np.unique(log.times)) > 0.95 * len(log.times)
    gaps = np.diff(log.times[log.nodes.codes == 0])
    assert np.median(gaps) == pytest.approx(600, abs=1)
    assert 0.02 < 1 - len(log.times) / (60 * 20 * 144) < 0.06
    assert gaps.max() > 3600


def test_a_coordinated_attack_is_too_faint_for_one_station(log):
    names = np.array(log.labels.distinct)[log.labels.codes]
    recalls = {}
    for attack in ("coordinated", "high-rate"):
        rows = np.isin(names, ["normal", attack])
        x, y = np.arcsinh(log.features[rows]), names[rows] == attack
        model = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y)
        recalls[attack] = recall_score(y, model.predict(x))
    assert recalls["coordinated"] < 0.4 < 0.95 < recalls["high-rate"]


def test_a_real_load_is_followed(tmp_path):
    hours = np.arange(24 * 6)
    loads = {"": [f"2023-04-{1 + h // 24:02d} {h % 24:02d}:00:00" for h in hours]}
    loads |= {"night": 50.0 * (hours % 24 < 6), "day": 50.0 * (hours % 24 > 11)}
    pl.DataFrame(loads).write_csv(tmp_path / "load.csv")
    (path,) = edgeguard.simulate(
        "stations", tmp_path / "out", base=tmp_path / "load.csv", attackers=0
    )
    read = pl.read_csv(path).with_columns(early=pl.col("time") % 86400 < 5 * 3600)
    means = {
        key: part["charging_load_kw"].mean() for key, part in read.group_by("station", "early")
    }
    assert means["night", True] > 5 * means["night", False]
    assert means["day", True] == 0 < means["day", False]
    assert set(read["label"]) == {"normal"}


def test_what_is_no_load_profile_is_refused(tmp_path):
    (tmp_path / "load.csv").write_text("time,a\n0,1\n60,2\n")
    with pytest.raises(InputError, match="is no load profile"):
        edgeguard.simulate("stations", tmp_path / "out", base=tmp_path / "load.csv")
    with pytest.raises(InputError, match="over 5,000,000 rows"):
        edgeguard.simulate("stations", tmp_path / "big", days=3000)
