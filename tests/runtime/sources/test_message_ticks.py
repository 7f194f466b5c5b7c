import numpy as np
import pytest

from edgeguard.simulators.v2x import Conditions, simulate_road
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.message_ticks import FEATURES, last_rows, message_ticks
from edgeguard_runtime.sources.messages import BSM, DENM, NO_TYPE, Messages

pytestmark = pytest.mark.filterwarnings("error")


def log(time, **columns):
    given = {"sender": 0, "x": 0.0, "y": 0.0, "type": NO_TYPE, "label": 0, **columns}
    given |= {"time": np.array(time, float), "row": np.arange(len(time))}
    arrays = {
        name: np.broadcast_to(given.get(name, np.nan), len(time)) for name in Messages._fields
    }
    return Messages(**arrays | {"senders": list("abc"), "classes": ["normal", "flood"]})


def features(messages, row=-1):
    return dict(zip(FEATURES, message_ticks(messages).features[row], strict=True))


@pytest.fixture(scope="module")
def road():
    return simulate_road(Conditions(30, 20, 0.2), np.random.default_rng(1))


@pytest.fixture
def steady():
    """Eastwards at 20 m/s for 12 s, with a counter that wraps."""
    time = np.arange(120) / 10
    return log(
        time,
        x=20 * time,
        type=BSM,
        speed=20.0,
        acceleration=0.0,
        heading=90.0,
        size=200.0 + 20 * (np.arange(120) % 2),
        sequence=(np.arange(120.0) + 15) % 128,
        claimed_time=time - 0.004,
    )


def test_an_honest_sender(steady):
    found = features(steady)
    assert found.pop("baseline_distance") < 0.5
    assert found == pytest.approx(
        dict.fromkeys(found, 0)
        | {"count": 5, "rate": 10, "recent_count": 30, "recent_rate": 10, "bsm_share": 1}
        | {"interval_mean": 0.1, "size_mean": 210, "size_spread": 10, "speed": 20, "age": 10}
        | {"sequence_step": 1, "lag": 0.004}
        | {"nearest_distance": 300, "nearest_speed_difference": 20},
        abs=1e-5,
    )


@pytest.mark.parametrize(
    ("column", "value", "feature", "expected"),
    [
        ("speed", 5.0, "speed_error", 15),
        ("heading", 330.0, "heading_error", 120),
        ("acceleration", -6.0, "acceleration_error", 6),
        ("sequence", 3.0, "sequence_faults", 1),
        ("claimed_time", -1e9, "lag", 100),
    ],
)
def test_a_false_claim(steady, column, value, feature, expected):
    lying = steady._replace(**{column: np.full(120, value)})
    assert features(lying)[feature] == pytest.approx(expected)


def test_the_baseline_is_the_senders_own(steady):
    always = steady._replace(type=np.full(120, DENM))
    suddenly = steady._replace(type=np.where(steady.time < 11.5, BSM, DENM))
    assert features(always)["baseline_distance"] < 1
    assert features(always, 0)["baseline_distance"] > 4
    assert features(suddenly)["baseline_distance"] > 10


def test_absent_columns_are_missing():
    known = {name for name, value in features(log([0, 0.1])).items() if not np.isnan(value)}
    assert known == {
        *("count", "rate", "recent_count", "recent_rate", "interval_mean", "interval_spread"),
        *("age", "baseline_distance", "density", "neighbour_rate", "nearest_distance"),
    }


def test_rows_edges_and_labels():
    messages = log(
        [0, 0.1, 0.2, 0.3, 0.5, 3e8],
        sender=[1, 0, 1, 2, 1, 0],
        x=[0.0, 30, 0, 900, 0, 0],
        y=[0.0, 40, 0, 0, 0, 0],
        speed=[9.0, 4, 10, 0, 0, 0],
        heading=[0.0, 350, 10, 0, 0, 0],
        label=[1, 0, 0, 0, 0, 0],
    )
    recording = message_ticks(messages)
    assert recording.times.tolist() == [0.5, 1, 3e8 + 0.5]
    assert recording.node_offsets.tolist() == [0, 3, 4, 5]
    assert recording.nodes.tolist() == [0, 1, 2, 1, 0]
    assert recording.truth.labels.tolist() == [0, 1, 0, 0, 0]
    assert last_rows(messages).tolist() == [1, 2, 3, 4, 5]
    assert recording.edge_offsets.tolist() == [0, 2, 2, 2]
    assert recording.edges.tolist() == [[1, 0], [0, 1]]
    assert recording.edge_features.tolist() == [[50, 6, 20]] * 2
    first = features(messages, 0)
    assert (first["density"], first["neighbour_rate"], first["nearest_distance"]) == (1, 4, 50)
    assert features(messages)["recent_count"] == 1


def test_later_messages_change_nothing(road):
    whole = message_ticks(road).span(0, 25)
    early = road.time < whole.times[-1]
    arrays = {k: v[early] for k, v in road._asdict().items() if isinstance(v, np.ndarray)}
    part = message_ticks(road._replace(**arrays))
    np.testing.assert_allclose(part.features, whole.features, atol=1e-3)
    np.testing.assert_array_equal(part.edges, whole.edges)


def test_place_direction_and_date_change_nothing(road):
    moved = road._replace(
        time=road.time - 1e6,
        claimed_time=road.claimed_time - 1e6,
        x=road.y + 6e5,
        y=-road.x + 5.4e6,
        heading=road.heading + 90,
    )
    # Density is counted on a grid, so it moves a little with the grid.
    exact = [name not in ("density", "neighbour_rate") for name in FEATURES]
    ours, theirs = message_ticks(road), message_ticks(moved)
    np.testing.assert_allclose(theirs.features[:, exact], ours.features[:, exact], atol=1e-3)
    assert np.isfinite(ours.features).all()


@pytest.mark.parametrize(
    "column", ["x", "speed", "acceleration", "heading", "size", "sequence", "claimed_time"]
)
def test_a_wild_claim_spoils_no_other_sender(road, column):
    wild = road.sender == 0
    spoilt = road._replace(**{column: np.where(wild, 1e300, getattr(road, column))})
    before, after = message_ticks(road), message_ticks(spoilt)
    assert np.isfinite(after.features).all() and np.isfinite(after.edge_features).all()
    own = np.ix_(before.nodes != 0, range(FEATURES.index("density")))
    np.testing.assert_allclose(after.features[own], before.features[own], atol=1e-3)


def test_no_positions_give_no_edges():
    assert message_ticks(log([0, 0.1], sender=[0, 1], x=np.nan)).edges.shape == (0, 2)


@pytest.mark.parametrize("period", [0, -1, np.nan, np.inf])
def test_a_bad_tick_is_refused(steady, period):
    with pytest.raises(InputError, match="The tick must be"):
        message_ticks(steady, period)
