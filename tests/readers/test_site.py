"""Wireless sites, through both readers."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from edgeguard.readers import read_site, write_site
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources import site_folder
from edgeguard_runtime.sources.site import Episodes, Reports, Site

GRENOBLE = Path(__file__).resolve().parents[3] / "shared/data/wireless/grenoble"
NAN = np.nan
NODES = "node,x,y\nb,1.5,2\n007,,\n"
LINKS = "time,src,dst,rssi,pdr\n20,b,007,-60.5,0.5\n10,007,b,-70,\n"
LABELS = "node,start,end,label,x,y\n"
K7 = """{"location": "lab", "channels": [11, 12]}
datetime,src,dst,channels,mean_rssi,pdr,transaction_id
2018-01-11 16:33:07,b,007,11,-53.25,1.0,0
2018-01-11 16:33:08,007,b,11,,0.0,0
"""


@pytest.fixture(params=[site_folder.read_site, read_site], ids=["plain", "polars"])
def read(request):
    return request.param


@pytest.fixture
def folder(tmp_path):
    def folder(**tables):
        for name, text in {"nodes": NODES, "links": LINKS, **tables}.items():
            if text is not None:
                (tmp_path / f"{name}.csv").write_text(text)
        return tmp_path

    return folder


def test_values(read, folder):
    path = folder(links=LINKS + "20,z,a,-80,1\n")
    site = read(path)
    assert (site.name, site.nodes, site.episodes) == (path.name, ["b", "007", "a", "z"], None)
    assert_array_equal(site.positions, [[1.5, 2]] + [[NAN, NAN]] * 3)
    expected = [[10, 20, 20], [1, 0, 3], [0, 1, 2], [-70, -60.5, -80], [NAN, 0.5, 1], [NAN] * 3]
    assert_array_equal(site.reports, expected)
    assert [column.dtype for column in site.reports] == ["f8", "i8", "i8", "f4", "f4", "f4"]


def test_reports_at_one_time_keep_their_order(read, folder):
    rows = "".join(f"{i % 2},b,007,{-1 - i}\n" for i in range(100))
    rssi = read(folder(links="time,src,dst,rssi\n" + rows)).reports.rssi
    assert rssi.tolist() == [*range(-1, -101, -2), *range(-2, -101, -2)]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("15,b,007,,0", "with no RSSI"),
        ("15,b,007,-Infinity,0", "with no RSSI"),
        (",b,007,-50,1", "with no time"),
        ("15,,007,-50,1", "with no src or dst"),
        ("15,b,b,0,1", "from a node to itself"),
    ],
)
def test_dropped_reports(read, folder, caplog, row, reason):
    assert read(folder(links=LINKS + row + "\n")).reports.time.tolist() == [10, 20]
    assert f"dropped reports {reason}: 1, the first on line 4" in caplog.text


def test_names_in_only_one_file_are_reported(read, folder, caplog):
    read(folder(nodes=NODES.replace("007", "7")))
    assert "not in nodes.csv, such as '007'" in caplog.text
    assert "radios that links.csv never mentions: 1, the first on line 3" in caplog.text


def test_a_node_may_be_repeated_in_the_same_place(read, folder):
    assert read(folder(nodes=NODES + "007,,\nb,1.50,2\n")).nodes == ["b", "007"]


def test_episodes(read, folder):
    labels = LABELS + "007,12,15,Sybil,3,4\nb,0,30,BENIGN,,\nb,18,99,spoof,,\n"
    expected = ([1, 0], [12, 18], [15, 99], ["Sybil", "spoof"], [[3, 4], [NAN, NAN]])
    assert_equal(tuple(read(folder(labels=labels)).episodes), expected)


def test_episodes_without_positions(read, folder):
    episodes = read(folder(labels="node,start,end,label\nb,12,15,sybil\n")).episodes
    assert_array_equal(episodes.position, [[NAN, NAN]])


def test_a_header_alone_means_free_of_attacks(read, folder):
    episodes = read(folder(labels=LABELS)).episodes
    assert (episodes.label, episodes.position.shape) == ([], (0, 2))


def test_k7(read, folder):
    path = folder(links=None)
    (path / "day.k7.gz").write_bytes(gzip.compress(K7.encode()))
    assert_array_equal(read(path).reports, [[1515688387], [0], [1], [-53.25], [1], [NAN]])


def test_of_two_links_files_one_must_be_named(read, folder):
    path = folder()
    (path / "day.k7").write_text(K7)
    with pytest.raises(InputError, match=r"day\.k7 and links\.csv"):
        read(path)
    assert read(path / "day.k7").reports.rssi.tolist() == [-53.25]


@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        ("nodes", None, ". A site is"),
        ("links", None, ". A site is"),
        ("nodes", "node,lat,lon\nb,45,5\n", "no column 'x' or 'y'"),
        ("nodes", NODES + "b,1.5,3\n", "line 4: node 'b' is listed twice"),
        ("nodes", NODES + "c,1,\n", "line 4: node 'c' has half a position"),
        ("nodes", NODES + ",1,1\n", "line 4: the node has no name"),
        ("links", "time,src,dst,rssi\n", "no usable reports"),
        ("links", LINKS + "30,b,007,-60,97\n", "line 4: pdr 97 is outside"),
        ("links", LINKS + "30,b,007,196,1\n", "line 4: rssi 196 cannot be"),
        ("links", "time,src,dst,rssi\n1,b,007,17\n", "line 2: rssi 17 cannot be"),
        ("labels", LABELS + "7,12,15,sybil,,\n", "line 2: node '7' is not in this site"),
        ("labels", LABELS + "b,15,12,sybil,,\n", "line 2: end 12 is before start"),
        ("labels", LABELS + "b,15,,sybil,,\n", "line 2: .* no start or no end"),
        ("labels", LABELS + "b,12,15,,,\n", "line 2: label '' says nothing"),
        ("labels", LABELS + "b,2024-01-30,2024-01-31,sybil,,\n", "line 2: .* span 10 to 20 s"),
    ],
)
def test_refused(read, folder, table, text, message):
    with pytest.raises(InputError, match=rf"{table}\.csv.*{message}"):
        read(folder(**{table: text}))


def test_what_is_written_reads_back(read, tmp_path):
    random = np.random.default_rng(0)
    time = 1.7e9 + np.sort(random.random(50))
    src = random.integers(0, 3, 50)
    rssi, pdr, delay = random.random((3, 50), np.float32)
    delay[::2] = NAN
    reports = Reports(time, src, (src + 1) % 3, -90 * rssi, pdr, delay)
    positions = np.array([[1 / 3, 2], [NAN, NAN], [0, -1e-7]])
    attack = Episodes(np.array([2]), time[:1], time[-1:], ["sybil"], positions[:1])
    no_attack = Episodes(*(column[:0] for column in attack))
    for episodes in (attack, no_attack, None):
        site = Site("site", ["007", "NA", 'hall, "east"'], positions, reports, episodes)
        write_site(site, tmp_path / "site")
        assert_equal(read(tmp_path / "site"), site)
    header, first, *_ = (tmp_path / "site/links.csv").read_text().splitlines()
    assert header == "time,src,dst,rssi,pdr,delay"
    assert first.endswith(",")


@pytest.mark.skipif(not GRENOBLE.exists(), reason="needs the Grenoble trace")
def test_grenoble(read, caplog):
    site = read(GRENOBLE)
    assert (len(site.nodes), len(site.reports.time)) == (44, 42730)
    assert np.isnan(site.positions).sum() == 2
    assert (site.reports.time[0], site.nodes[site.reports.src[0]]) == (1515688387, "d9-a5-68")
    assert not caplog.messages
