import lightgbm
import numpy as np
import pytest

from edgeguard.simulators.v2x import Conditions, simulate_road, write_messages
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.message_ticks import FEATURES, message_ticks
from edgeguard_runtime.sources.messages import BSM, CAM, DENM, OBSERVED, read_messages


def road(seed, **conditions):
    return simulate_road(Conditions(**conditions), np.random.default_rng(seed))


def column(recording, name):
    return recording.features[:, FEATURES.index(name)]


def test_a_seed_gives_one_log_which_reads_back(tmp_path):
    for name, seed in zip("abc", (1, 1, 2), strict=True):
        write_messages(road(seed, vehicles=10, seconds=10), tmp_path / name)
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c

    log, (read,) = road(1, vehicles=10, seconds=10), read_messages(tmp_path / "a")
    for name in set(OBSERVED) - {"sender"}:
        np.testing.assert_array_equal(getattr(read, name), getattr(log, name))
    for names, numbers in (("senders", "sender"), ("classes", "label")):
        ours, theirs = (np.take(getattr(m, names), getattr(m, numbers)) for m in (log, read))
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("seed", range(3))
def test_honest_traffic_is_plausible_and_loud(seed):
    log = road(seed, vehicles=60, seconds=60, attackers=0)
    assert not log.label.any()
    recording = message_ticks(log)
    assert 45 < np.diff(recording.node_offsets).mean() < 70
    assert len(log.senders) > 100
    assert np.quantile(column(recording, "speed_error"), 0.99) < 2
    assert np.quantile(column(recording, "heading_error"), 0.9) < 10
    assert column(recording, "recent_rate").max() > 15
    assert len(set(log.sender[log.type == DENM])) > 1

    for type_, shortest, longest in ((CAM, 0.09, 1), (BSM, 0.09, 0.11)):
        order = np.flatnonzero(log.type == type_)
        order = order[np.argsort(log.sender[order], kind="stable")]
        unbroken = (np.diff(log.sender[order]) == 0) & (np.diff(log.sequence[order]) == 1)
        intervals = np.diff(log.claimed_time[order])[unbroken]
        assert shortest - 1e-3 < intervals.min() < intervals.max() < longest + 1e-3


def test_loss_grows_with_load():
    def step(attackers):
        recording = message_ticks(road(0, vehicles=100, seconds=20, attackers=attackers))
        return column(recording, "sequence_step")[recording.truth.labels == 0].mean()

    assert step(0.9) > step(0) > 1


def test_attacks_take_several_features_to_see():
    recordings = [message_ticks(road(seed, seconds=60, attackers=0.15)) for seed in range(16)]
    (train, known), (test, labels) = (
        (np.vstack([r.features for r in part]), np.hstack([r.truth.labels for r in part]))
        for part in (recordings[:12], recordings[12:])
    )
    assert set(labels) == set(range(5))
    attack = labels > 0
    alone = 0
    for values in test.T:
        for order in (np.argsort(values), np.argsort(-values)):
            f1 = 2 * attack[order].cumsum() / (attack.sum() + 1 + np.arange(len(order)))
            alone = max(alone, f1.max())
    assert alone < 0.8
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, "learning_rate": 0.2}
    model = lightgbm.train(settings, lightgbm.Dataset(train[::2], known[::2] > 0), 60)
    flagged = model.predict(test, num_threads=1) > 0.5
    assert 2 * (flagged & attack).sum() / (flagged.sum() + attack.sum()) > alone + 0.2


@pytest.mark.parametrize("seed", range(10))
def test_the_smallest_road_can_be_all_attackers(seed):
    assert road(seed, vehicles=5, seconds=5, attackers=1).label.any()


@pytest.mark.parametrize(
    "conditions",
    [{"vehicles": 0}, {"seconds": np.nan}, {"attackers": 5}, {"vehicles": 2000, "seconds": 3600}],
)
def test_bad_conditions_are_refused(conditions):
    with pytest.raises(InputError, match=f"{next(iter(conditions))}.* must be"):
        Conditions(**conditions)
