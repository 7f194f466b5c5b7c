"""Tables of flows and readings, through both readers."""

import gzip
import json
import subprocess
import sys
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from edgeguard.readers import read_table
from edgeguard.readers.fastest import fastest_table_reader
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.records import Headings, read_records, table_files, to_recording

HEADER = "Flow ID,Src IP,Src Port,Dst IP,Protocol,Timestamp,Flow Bytes/s,Heat °C,Inbound,Label\n"
LATE = "a,10.0.0.1,80,10.0.0.9,6,2018-12-01 10:00:02.5,7.5,1,1,DrDoS_LDAP\n"
EARLY = "b,10.0.0.2,53,10.0.0.9,17,2018-12-01 10:00:01,,2,0,BENIGN\n"
CLEAN = HEADER + LATE + EARLY
FEATURES = ["proto=tcp", "proto=udp", "Flow Bytes/s", "Heat °C"]
TEN_O_CLOCK = 1543658400


@pytest.fixture
def read(reader, write):
    return lambda content, **options: read_records(write(content), read_table=reader, **options)


def assert_clean(records):
    assert records.rows.tolist() == [1, 0]
    assert (records.times - TEN_O_CLOCK).tolist() == [1, 2.5]
    assert records.senders.cells() == ["10.0.0.2", "10.0.0.1"]
    assert records.labels.cells() == ["normal", "DrDoS_LDAP"]
    assert (records.source_ports.tolist(), records.protocols.tolist()) == ([53, 80], [17, 6])
    assert records.feature_names == FEATURES
    np.testing.assert_array_equal(records.features, [[0, 1, np.nan, 2], [1, 0, 7.5, 1]])


def each_line(change):
    return "".join(",".join(change(line.split(","))) + "\n" for line in CLEAN.splitlines())


PUBLISHED = {
    "clean": CLEAN,
    "padded header": HEADER.replace(",", ", ") + LATE + EARLY,
    "padded cells": CLEAN.replace(",", " , "),
    "repeated header": HEADER + LATE + HEADER + EARLY,
    "duplicated column": each_line(lambda cells: cells[:8] + cells[7:]),
    "row numbers": "," + HEADER + "0," + LATE + "1," + EARLY,
    "bom": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "latin-1": CLEAN.encode("latin-1"),
    "infinity": CLEAN.replace(",,", ",Infinity,"),
    "beyond float32": CLEAN.replace(",,", ",1e300,"),
    "dash": CLEAN.replace(",,", ",-,"),
    "quoted": each_line(lambda cells: [f'"{cell}"' for cell in cells]),
    "blank rows": HEADER + LATE + "\n" + EARLY + ",,,,,,,,,\n",
    "no last line break": CLEAN.rstrip(),
    "cut last line": CLEAN + "c,10.0.0.3,80,10.0.0.9,6,2018-12-01 10:00:03,4.4E",
    "title": "Flows, gateway 3\n\n" + CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace("7.5", "7,5"),
    "protocol names": CLEAN.replace(",6,", ",TCP,").replace(",17,", ",udp,"),
    "zones": CLEAN.replace(" 10:00:02.5", "T12:00:02.5+0200").replace(" 10:00:01", "T10:00:01Z"),
}


@pytest.mark.parametrize("features", [None, FEATURES])
@pytest.mark.parametrize("case", PUBLISHED)
def test_same_as_the_clean_file(read, case, features, caplog):
    assert_clean(read(PUBLISHED[case], features=features))
    assert ("dropped line 4" in caplog.text) if case == "cut last line" else not caplog.text


@pytest.mark.parametrize("case", PUBLISHED)
def test_quirks_stay_on_the_fast_path(write, case, monkeypatch):
    monkeypatch.delattr("edgeguard_runtime.sources.table._split")
    assert_clean(read_records(write(PUBLISHED[case]), FEATURES, read_table=read_table))


def test_a_model_finds_its_columns_in_any_order_and_spelling(read):
    shuffled = each_line(lambda cells: cells[::-1]).replace("Flow Bytes/s", "FLOW_BYTES/S")
    assert_clean(read(shuffled, features=FEATURES))


def test_reasons(read):
    assert dict(read(CLEAN).left_out) == {
        "Flow ID": "an identifier",
        "Src IP": "an address",
        "Src Port": "a port",
        "Dst IP": "an address",
        "Timestamp": "a timestamp",
        "Inbound": "a label in disguise",
        "Label": "a label",
    }


def test_columns_are_also_judged_by_their_cells(read):
    rows = (f"{i + 7},10.0.0.{i % 2},word{i},2024-01-31,{i % 3},{i % 3}\n" for i in range(40))
    records = read("n,peer,note,day,level,twin\n" + "".join(rows))
    assert records.feature_names == ["level"]
    assert [name for name, _ in records.left_out] == ["n", "peer", "note", "day", "twin"]


def test_headings_that_differ_only_in_punctuation(read):
    table = "cpu_cycles,cpu-cycles\n1,2\n"
    assert read(table, features=["cpu-cycles", "cpu_cycles"]).features.tolist() == [[2, 1]]


def test_another_exporter_is_refused_by_name(read):
    with pytest.raises(InputError, match=r"lacks columns .*: 'orig_pkts', 'conn_state'\."):
        read(CLEAN, features=["proto=tcp", "orig_pkts", "conn_state=s0", "conn_state=sf"])


def test_the_namings_of_cicflowmeter_are_one(read):
    old = read("Total Backward Packets,Init_Win_bytes_forward\n1,2\n")
    new = read("FWD Init Win Bytes,Total Bwd packets\n2,1\n", features=old.feature_names)
    assert new.features.tolist() == old.features.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("x,Label\n1,BENIGN\n1,benign\n1,Normal\n1,0\n1,Benign_Final\n", ["normal"] * 5),
        ("x,label,type\n1,0,normal\n2,1,ddos\n", ["normal", "ddos"]),
        ("x,Attack_label,Attack_type\n1,0,Normal\n2,1,MITM\n", ["normal", "MITM"]),
        ("x,attack,label\n1,0,benign\n2,1,scan\n", ["normal", "scan"]),
        ("x,label,class\n1,0,gold\n2,1,gold\n", ["normal", "1"]),
        ("x,label,type\n1,DDoS,cam\n2,DDoS,bsm\n", ["DDoS", "DDoS"]),
        ("x,anomaly\n1,0.0\n2,1.0\n", ["normal", "1"]),
        ("x,label\n1,\n2,DoS\n", ["", "DoS"]),
        ("x,label\n1,DrDoS\n2,DrD", ["DrDoS", ""]),
        ("x,label\n1,Web \u2013 XSS\n".encode("cp1252"), ["Web \ufffd XSS"]),
    ],
)
def test_labels(read, table, labels):
    assert read(table).labels.cells() == labels


def test_a_class_column_is_no_feature_when_the_binary_one_is_chosen(read):
    records = read("x,label,type\n1,0,normal\n2,1,ddos\n", headings=Headings(label="label"))
    assert (records.labels.cells(), records.feature_names) == (["normal", "1"], ["x"])


def test_chosen_columns(read):
    records = read("when_ms,car,y,T\n1500,007,ok,3\n", headings=Headings("when ms", "CAR", "y"))
    assert (records.times.tolist(), records.senders.cells()) == ([1.5], ["007"])
    assert (records.labels.cells(), records.feature_names) == (["normal"], ["T"])
    with pytest.raises(InputError, match=r"no column 'truck'\. Give --node one of"):
        read(CLEAN, headings=Headings(node="truck"))


@pytest.mark.parametrize(
    ("heading", "cell"),
    [
        ("flow_start_timestamp", "1706708700000000.0"),
        ("bidirectional_first_seen_ms", "1706708700000"),
        ("Timestamp", "31/01/2024 13:45"),
        ("Timestamp", "31/01/2024 01:45:00 PM"),
        ("Time [s]", "1706708700"),
    ],
)
def test_times(read, heading, cell):
    assert read(f"{heading},x\n{cell},1\n").times.tolist() == [1706708700]


@pytest.mark.parametrize("cell", [" 2021 22:14:30.939803000 ", "4/7/2017 8:54", ""])
def test_times_that_cannot_be_used(read, cell):
    table = f"frame.time,x\n{cell},1\n"
    with pytest.raises(InputError, match=r"--rate.*--independent-rows"):
        read(table)
    records = read(table, timed=False)
    assert (records.times, records.feature_names) == (None, ["x"])


def test_a_row_with_no_time_is_dropped_and_reported(read, caplog):
    assert read("time,x\n2,5\n,6\n1,7\n").features.tolist() == [[7], [5]]
    assert "dropped rows with no time: 1, the first on line 3" in caplog.text


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("time,x\n1,2\n2,3\n3,ERR\n", "line 4: x 'ERR' is not a number"),
        ("time,x\n1,2\n2,3,4\n3,5\n", "line 3: the header has 2 cells"),
        ("time,x,y\n1,2,3\n2,3\n3,5,6\n", "line 3: the header has 3 cells"),
        ("time,x\n1,2 V\n2,3 V\n", "line 2: x '2 V' is not a number"),
        ("time,x\n", "has no rows"),
        ('[\n {"x": 1}\n]\n', "line 1: .* is not a JSON object"),
        ("src_port,x\n70000,1\n", "line 2: src_port 70000 is not a port"),
        ('{"x": 1}\n{"x": \n{"x": 2}\n', "line 2: .* is not a JSON object"),
        ('{"x": 1}\n{"x": 2}\n{"x": "high"}\n', "line 3: x 'high' is not a number"),
        ("#separator \\x09\n#fields\tts\n1\n#fields\tuid\n", "2 different #fields"),
    ],
)
def test_refused(read, table, message):
    with pytest.raises(InputError, match=message):
        read(table)


ZEEK = (
    "#separator \\x09\n#path\tconn\n"
    "#fields\tts\tid.orig_h\tduration\tconn_state\ttunnel_parents   label   detailed-label\n"
    "#types\ttime\taddr\tinterval\tstring\tset[string]   string   string\n"
    "2.5\t10.0.0.1\t1.5\tSF\t-   Malicious   C&C\n"
    "1\t10.0.0.2\t-\tS0\t(empty)   benign   -\n"
    "#close\t2019-12-05-15-46-36   benign   -\n"
)


@pytest.mark.parametrize("content", [ZEEK, ZEEK.replace("\n", "\r\n"), ZEEK.split("\n#close")[0]])
def test_iot23(read, content):
    records = read(content)
    assert (records.rows.tolist(), records.labels.cells()) == ([1, 0], ["normal", "C&C"])
    assert records.feature_names == ["duration", "conn_state=s0", "conn_state=sf"]
    np.testing.assert_array_equal(records.features, [[np.nan, 1, 0], [1.5, 0, 1]])


def test_zeek_logs_joined_end_to_end_keep_their_line_numbers(read):
    assert read(ZEEK * 2).rows.tolist() == [1, 3, 0, 2]
    with pytest.raises(InputError, match="line 12: duration"):
        read(ZEEK + ZEEK.replace("1.5", "x"), features=["duration"])


def test_json_lines(read, caplog):
    rows = [{"ts": 2, "cell": {"volts": 3.5}, "on": True}, {"ts": 1, "on": False, "tags": [1]}]
    records = read("".join(json.dumps(row) + "\n" for row in rows) + '{"ts": 3, "ce')
    assert records.feature_names == ["cell.volts", "on=f", "on=t"]
    np.testing.assert_array_equal(records.features, [[np.nan, 1, 0], [3.5, 0, 1]])
    assert caplog.text.count("dropped line 3") == 1


def test_parquet(write, tmp_path):
    path = tmp_path / "table.parquet"
    times = [datetime(2018, 12, 1, 10, 0, 2, 500000), datetime(2018, 12, 1, 10, 0, 1)]
    pl.read_csv(write(CLEAN)).with_columns(Timestamp=pl.Series(times)).write_parquet(path)
    assert_clean(read_records(path, read_table=fastest_table_reader))
    with pytest.raises(InputError, match="Parquet, which needs polars"):
        read_records(path)
    with pytest.raises(InputError, match="damaged Parquet"):
        read_records(write(path.read_bytes()[:-20]), read_table=read_table)


@pytest.mark.parametrize(("copies", "loaded"), [(1, False), (50_000, True)])
def test_polars_is_loaded_for_large_files_only(write, copies, loaded):
    path = write(gzip.compress((HEADER + LATE * copies).encode()), "table.csv.gz")
    script = (
        "import sys; from edgeguard.readers.fastest import fastest_table_reader as read;"
        "from edgeguard_runtime.sources.records import read_records;"
        "print(len(read_records(sys.argv[1], read_table=read).rows), 'polars' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert output.split() == [str(copies), str(loaded)]


def test_each_record_is_a_tick(read):
    records = read(CLEAN)
    recording = to_recording(records)
    tick = recording.tick(1)
    assert (tick["time"], tick["features"].tolist()) == (TEN_O_CLOCK + 2.5, [[1, 0, 7.5, 1]])
    assert records.senders.distinct[tick["nodes"][0]] == "10.0.0.1"
    assert recording.truth.classes == ["normal", "DrDoS_LDAP"]
    assert recording.truth.labels.tolist() == [0, 1]
    steady = to_recording(read(CLEAN, timed=False), rate=10)
    assert (steady.times.tolist(), steady.period) == ([0, 0.1], 0.1)


def test_table_files(write, tmp_path):
    with pytest.raises(InputError, match="holds no tables"):
        table_files(tmp_path)
    tables = [write("", name) for name in ("a.csv.gz", "conn.log.labeled", "eve.json")]
    others = [write("", name) for name in ("README.md", "._a.csv")]
    assert table_files(tmp_path) == tables
    assert table_files(others[0]) == others[:1]
