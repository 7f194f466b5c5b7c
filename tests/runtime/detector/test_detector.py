"""What `predict` accepts and returns."""

import shutil

import numpy as np
import polars as pl
import pytest

from edgeguard import BackendError, Detector, InputError
from edgeguard_runtime.modelfile.locate import locate
from networks import Exported, Network


@pytest.fixture
def detector():
    return Detector("dstf-gkan")


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        lambda x: x.astype(np.float64 if x.dtype.kind == "f" else np.int32),
        lambda x: x.astype(np.float32 if x.dtype.kind == "f" else np.uint16),
        lambda x: x.astype(x.dtype.newbyteorder()),
        lambda x: np.repeat(x, 2, axis=0)[::2],
    ],
)
def test_any_layout_gives_the_same_scores(detector, ticks, convert):
    expected = detector.predict(**ticks[9]).scores
    detector.reset()
    tick = {name: x if name == "time" else convert(x) for name, x in ticks[9].items()}
    np.testing.assert_array_equal(detector.predict(**tick).scores, expected)


def test_nodes_may_be_names(detector, ticks):
    named = Detector("dstf-gkan")
    for tick in ticks[:5]:
        names = {key: np.char.add("météo-", tick[key].astype(str)) for key in ("nodes", "edges")}
        result = named.predict(**{**tick, **names})
        np.testing.assert_array_equal(result.scores, detector.predict(**tick).scores)
        assert result.nodes.tolist() == names["nodes"].tolist()
    with pytest.raises(InputError, match="Node 'b' is on an edge"):
        named.predict(np.ones((1, 12)), ["a"], [("a", "b")], np.ones((1, 8)))


def test_features_may_be_given_by_name(detector, ticks):
    row = ticks[9]["features"][0]
    by_name = dict(reversed([*zip(detector.features, row, strict=True)]), unrelated="ignored")
    assert detector.predict(by_name).score == Detector("dstf-gkan").predict(row).score
    del by_name["activity"]
    with pytest.raises(InputError, match="lacks 'activity'"):
        detector.predict(by_name)


@pytest.mark.parametrize("first", [2.5, 7, np.nan, None, np.inf, 1e300])
@pytest.mark.parametrize("node", ["10.0.0.1", 5, 1 << 63])
def test_one_row_of_python_values_is_read_as_an_array_is(detector, first, node):
    row = [first, *range(11)]
    results = []
    for form in ([row], row, tuple(row), dict(zip(detector.features, row, strict=True))):
        detector.reset()
        result = detector.predict(form, [node], time=3)
        results.append((result.nodes.tolist(), result.probabilities.tolist(), result.stale))
    assert results == results[:1] * 4
    assert results[0][0] == [node]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": np.ones((2, 11), np.float32)}, "each row needs 12 values: x, y, located"),
        ({"features": [["a"] * 12] * 2}, "must be rows of numbers"),
        ({"features": None}, "each row needs 12"),
        ({"nodes": np.arange(3)}, "3 nodes for 2 rows"),
        ({"nodes": [0.5, 1.5]}, "integer or a string"),
        ({"nodes": [1 << 70, 1]}, "64-bit"),
        ({"edges": np.zeros((2, 3), np.int64)}, "pairs of ids"),
        ({"edge_features": None}, "1 edges for 0 rows"),
        ({"edges": None}, "0 edges for 1 rows"),
        ({"time": "noon"}, "number of seconds"),
    ],
)
def test_a_malformed_tick_is_explained(detector, change, message):
    tick = {
        "features": np.ones((2, 12), np.float32),
        "edges": np.array([[0, 1]]),
        "edge_features": np.ones((1, 8), np.float32),
    }
    with pytest.raises(InputError, match=message):
        detector.predict(**{**tick, **change})


def test_a_data_frame_is_read_by_name(detector, ticks):
    rows = ticks[9]["features"]
    frame = pl.DataFrame(rows, detector.features).select(sorted(detector.features))
    np.testing.assert_array_equal(
        detector.predict(frame).scores, Detector("dstf-gkan").predict(rows).scores
    )


def test_masked_values_are_missing(detector, ticks):
    rows = np.ma.masked_array(ticks[9]["features"])
    rows[0, 4] = np.ma.masked
    assert detector.predict(rows).stale == ["activity"]


def test_time_may_be_a_date(detector, ticks):
    times = np.datetime64("2026-01-01", "ns") + np.arange(6) * np.timedelta64(300, "s")
    results = [detector.predict(ticks[0]["features"], time=time) for time in times]
    assert (results[-1].ready, results[-1].wrong_rate) == (True, False)


def test_an_empty_tick_is_quiet(backend):
    result = Detector("dstf-gkan", backend).predict(np.empty((0, 12), np.float32))
    assert (result.alarm, result.attack, result.label, result.score) == (False, False, "normal", 0)
    assert result.probabilities.shape == (0, 4)


def test_a_result_outlives_later_calls(detector, ticks):
    result = detector.predict(**ticks[0])
    expected = Detector("dstf-gkan").predict(**ticks[0]).probabilities.copy()
    detector.predict(**ticks[40])
    np.testing.assert_array_equal(result.probabilities, expected)
    np.testing.assert_allclose(result.scores, 1 - expected[:, 0], atol=1e-6)


def test_the_example_has_the_typical_size(detector):
    result = detector.predict(**detector.example())
    assert len(result.nodes) == pytest.approx(200, abs=15)
    assert result.locations.shape == (len(result.nodes), 2)


def test_locations_follow_the_origin_and_the_unit(ticks):
    plain, moved = Detector("dstf-gkan"), Detector("dstf-gkan")
    turn = 3 * np.float32([[0, 1], [-1, 0]])
    tick = ticks[20]
    expected = plain.predict(**tick).locations @ turn + [500, -200]
    tick["features"][:, :2] = tick["features"][:, :2] @ turn + [500, -200]
    tick["edge_features"][:, 1] *= 3
    np.testing.assert_allclose(moved.predict(**tick).locations, expected, atol=0.5)


def test_a_node_with_no_located_neighbour_has_no_location(detector, ticks):
    assert np.isnan(detector.predict(ticks[9]["features"]).locations).all()


def test_onnx_must_be_the_same_model(tmp_path):
    Exported(Network(lambda x, e, graph: x), [{"features": [[0.0]]}], tmp_path)
    shutil.copy(locate("dstf-gkan"), tmp_path / "model.egm")
    with pytest.raises(BackendError, match="belongs to another model"):
        Detector(tmp_path, "onnxruntime")
    (tmp_path / "model.onnx").write_bytes(b"junk")
    with pytest.raises(BackendError, match="cannot load"):
        Detector(tmp_path, "onnxruntime")
    (tmp_path / "model.onnx").unlink()
    with pytest.raises(BackendError, match=r"needs the \.onnx file"):
        Detector(tmp_path, "onnxruntime")


@pytest.mark.parametrize(
    "options",
    [
        {"backend": "tpu"},
        {"max_nodes": 0},
        {"max_nodes": 1 << 32 | 5},
        {"period": -1},
        {"max_nodes": 1e3},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        Detector("dstf-gkan", **options)


def test_kernels_that_the_cpu_lacks_are_refused(monkeypatch):
    monkeypatch.setenv("EDGEGUARD_ISA", "sve")
    with pytest.raises(InputError, match="EDGEGUARD_ISA=sve"):
        Detector("dstf-gkan")
