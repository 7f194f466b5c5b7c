"""The accumulator: link reports in, ticks out."""

import numpy as np
import pytest

from edgeguard import Detector, InputError, RadioLinks
from edgeguard_runtime.detector.radio_links import EDGE_FEATURES, FEATURES, site_origin, site_ticks
from edgeguard_runtime.sources.site import Reports
from edgeguard_runtime.sources.sweep import sweep_seconds


def node(tick, name):
    return dict(zip(FEATURES, tick["features"][tick["nodes"].tolist().index(name)], strict=True))


def edge(tick, source, destination):
    row = tick["edges"].tolist().index([source, destination])
    return dict(zip(EDGE_FEATURES, tick["edge_features"][row], strict=True))


def test_two_directions_make_one_link():
    links = RadioLinks(10)
    links.place("a", 0, 0)
    links.place("b", 3, 4)
    assert links.report(1, "a", "b", -60, 1.0, 5) is None
    assert links.report(7, "b", "a", -70, 0.8, 7) is None
    assert links.report(11, "a", "b", -64, 0.6)["time"] == 10
    tick = links.flush()

    link = {"rssi": -66, "range": 5.025, "claim_error": 0, "spread": 4, "pdr": 0.8, "delay": 6}
    assert edge(tick, "b", "a") == pytest.approx({**link, "gap": 8, "heard": 1}, abs=0.01)
    assert edge(tick, "a", "b") == pytest.approx({**link, "gap": -8, "heard": 0.5}, abs=0.01)
    both = {"located": 1, "age": 2, "silence": 0, "links": 1, "mean_rssi": -66, "claim_rms": 0}
    a = {"x": 0, "y": 0, "activity": 1, "mean_gap": 8, "loss": 0.2, "swing": -4}
    b = {"x": 3, "y": 4, "activity": 0.5, "mean_gap": -8, "loss": 0.4, "swing": 0}
    assert node(tick, "a") == pytest.approx({**both, **a}, abs=0.01)
    assert node(tick, "b") == pytest.approx({**both, **b}, abs=0.01)
    assert links.flush() is None


def test_range_follows_the_sites_own_path_loss():
    links = RadioLinks(10)
    links.place(0, 0, 0)
    for other in range(1, 60):
        links.place(other, 10 * other, 0)
        links.report(1, other, 0, -20 - 25 * np.log10(10 * other))
    assert edge(links.flush(), 30, 0)["range"] == pytest.approx(300, rel=0.01)


def test_silent_radios_leave_and_their_links_expire():
    links = RadioLinks(1, max_nodes=4, max_edges=6)
    links.report(0, 1, 2, -50)
    links.report(0, 3, 4, -50)
    links.report(0, 1, 3, -50)
    ticks = [
        (links.report(now, 1, 2, -50), links.report(now, 3, 2, -50) if now > 25 else None)[0]
        for now in range(1, 30)
    ]
    assert [len(tick["nodes"]) for tick in ticks] == [4] * 8 + [2] * 18 + [3] * 3
    assert sorted(ticks[-1]["edges"].tolist()) == [[1, 2], [2, 1], [2, 3], [3, 2]]
    assert node(ticks[-1], 3)["age"] == 3


def test_late_reports_join_the_open_tick():
    links = RadioLinks(10)
    ticks = [links.report(now, 1, 2, -50) for now in (1005, 1012, 1009, 970, 0, 1021)]
    assert [tick and tick["time"] for tick in ticks] == [None, 1010, None, None, None, 1020]


def test_a_clock_that_jumps_is_followed_and_erases_nothing():
    links = RadioLinks(10)
    times = [5, 15, 3e8, *[25] * 65, 35]
    ticks = [tick for now in times if (tick := links.report(now, 1, 2, -50))]
    assert [tick["time"] for tick in ticks] == [10, 20, 3e8 + 10, 30]
    assert [node(tick, 1)["age"] for tick in ticks] == [1, 2, 3, 4]


@pytest.mark.parametrize("start", [0, 17672256000])
def test_times_on_the_grid_give_a_tick_each(start):
    links = RadioLinks(0.1)
    assert all([links.report((start + i) / 10, 1, 2, -50) for i in range(1000)][1:])


def test_a_report_that_does_not_fit_takes_no_room():
    links = RadioLinks(10, max_nodes=3)
    links.report(1, "a", "b", -50)
    with pytest.raises(InputError, match="is full"):
        links.report(11, "c", "d", -50)
    ticks = [links.report(21, "a", "e", -50), links.flush(), links.flush()]
    assert [tick["time"] for tick in ticks] == [10, 20, 30]
    assert ticks[-1]["nodes"].tolist() == ["a", "b", "e"]


def test_polling_ends_a_tick_once():
    links = RadioLinks(10)
    links.report(5, 1, 2, -50)
    assert links.poll(9) is None
    assert links.poll(10)["time"] == 10
    assert links.poll(50) is None
    links.report(9.9, 1, 2, -50)
    assert links.flush()["time"] == 20


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ((np.nan, 1, 2, -50), "has no time"),
        ((15, 1, 1, -50), "to itself"),
        ((15, 1, 2, 200), "RSSI"),
        ((15, 1, 2, -50, 95), "pdr"),
        ((15, 1, 2, "loud"), "numbers"),
        ((15, 1, 3, -50), "raise max_nodes"),
    ],
)
def test_a_refused_report_loses_no_tick(report, message):
    links = RadioLinks(10, max_nodes=2)
    links.report(5, 1, 2, -50)
    with pytest.raises(InputError, match=message):
        links.report(*report)
    assert links.report(16, 1, 2, -50)["time"] == 10


def test_far_coordinates_are_refused_or_moved(site):
    with pytest.raises(InputError, match="subtract a point"):
        RadioLinks(1).place(0, 712000, 5010000)
    far = site._replace(positions=site.positions + np.array([712000, 5010000]))
    here, there = (Detector("dstf-gkan").predict(**[*site_ticks(s, 300)][20]) for s in (site, far))
    shift = site_origin(far) - [712000, 5010000]
    np.testing.assert_allclose(there.locations + shift, here.locations, atol=0.2)


def test_one_report_at_a_time_equals_a_whole_site(site, ticks):
    links = RadioLinks(300)
    for number, (x, y) in enumerate(site.positions):
        links.place(number, x, y)
    made = [links.report(*report) for report in zip(*(x[:4000] for x in site.reports), strict=True)]
    made = [tick for tick in made if tick]
    assert len(made) > 3
    np.testing.assert_equal(made, ticks[: len(made)])


def test_the_sweep_is_found_although_links_miss_many(site):
    assert sweep_seconds(site) == 300


@pytest.mark.parametrize(
    "retime",
    [
        lambda time: np.stack([time, time + 0.1, time + 0.2], 1),
        lambda time: (time + 3e8 * (time > np.median(time)))[:, None],
    ],
    ids=["bursts", "an outage"],
)
def test_the_sweep_is_found_despite(site, retime):
    times = retime(site.reports.time)
    order = np.argsort(times.ravel(), kind="stable")
    reports = Reports(times.ravel()[order], *(x[order // times.shape[1]] for x in site.reports[1:]))
    assert sweep_seconds(site._replace(reports=reports)) == 300
