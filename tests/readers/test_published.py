"""The public flow tables, as they were downloaded."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from edgeguard.readers import read_table
from edgeguard_runtime.sources.cells import Text
from edgeguard_runtime.sources.flows import has_flows, read_flows
from edgeguard_runtime.sources.records import read_records

DATA = Path(__file__).parents[3] / "shared" / "data"
SENSORS = ["bmw-i3/TripA04.csv.gz", "cicevse2024/host-events.csv.gz", "skab/valve1/0.csv.gz"]
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="needs the public data")


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        if isinstance(a, Text):
            assert a.cells() == b.cells()
        else:
            np.testing.assert_array_equal(a, b)


@pytest.mark.parametrize(
    "path",
    [*sorted(DATA.glob("flows/*/*")), *(DATA / "sensors" / name for name in SENSORS)],
    ids=lambda path: path.name,
)
def test_both_readers_agree(path, tmp_path):
    if path.suffix == ".gz":
        lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
        path = tmp_path / path.stem
        path.write_bytes(b"".join(lines[:300] + lines[300:][-300:]))
    timed = path.name != "edge-iiotset.csv"
    records = read_records(path, timed=timed)
    assert_same(records, read_records(path, read_table=read_table, timed=timed))
    again = read_records(path, records.feature_names, read_table=read_table, timed=timed)
    assert_same(records[:-1], again[:-1])
    if has_flows(path):
        assert_same(read_flows(path), read_flows(path, read_table=read_table))


@pytest.mark.parametrize(
    ("name", "rows", "start"),
    [
        ("cic-ddos2019-as-published.csv", 374, 1543661499),
        ("nfstream.csv", 299, 1703000108),
        ("suricata-eve.json", 74, 1622988475),
        ("zeek-json.conn.log", 576, 18),
        ("zeek-tsv.conn.log", 360, 1379288650),
    ],
)
def test_flow_samples(name, rows, start):
    flows = read_flows(DATA / "flows" / "formats" / name)
    assert (len(flows.rows), int(flows.times[0])) == (rows, start)
    assert (flows.bytes >= 20 * flows.packets).all()


def test_a_model_of_the_original_cicflowmeter_reads_the_corrected_one():
    old = read_records(DATA / "flows/formats/cic-ddos2019-as-published.csv")
    new = read_records(DATA / "flows/cic-ids2017/Botnet.csv.gz", old.feature_names)
    assert new.features.shape == (736, len(old.feature_names))
    assert len(old.feature_names) > 50
