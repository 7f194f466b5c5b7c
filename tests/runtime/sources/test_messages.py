import gzip
from pathlib import Path

import numpy as np
import pytest

from edgeguard.readers import read_table
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.messages import (
    BSM,
    CAM,
    NO_TYPE,
    OTHER_TYPE,
    is_message_log,
    read_messages,
)
from edgeguard_runtime.sources.table import read_csv

PUBLISHED = Path(__file__).parents[4] / "shared/data/v2x/vanet-ids26.csv.gz"


@pytest.fixture(params=[read_csv, read_table])
def read(request, tmp_path):
    def read(text, label=None):
        (tmp_path / "log.csv").write_text(text)
        return read_messages(tmp_path / "log.csv", request.param, label)

    return read


def timed(times, senders="ab"):
    rows = (f"{time},{senders[i % len(senders)]},0,0\n" for i, time in enumerate(times))
    return "time,sender,x,y\n" + "".join(rows)


def test_columns_go_by_name_and_senders_stay_text(read):
    (run,) = read(
        "Y (m);Sender;TIME;x;Type;Speed (m/s);Label\n"
        "2;007;0,5;1;cam;13,5;BENIGN\n"
        "4; 007 ;0,25;3;BSM;;flood\n"
        ";7;0,75;;SPAT;0;Normal\n"
        "6;7;1;5;;0;0\n"
    )
    assert [run.senders[i] for i in run.sender] == ["007", "007", "7", "7"]
    assert len(run.senders) == 2
    assert run.row.tolist() == [1, 0, 2, 3]
    assert run.type.tolist() == [BSM, CAM, OTHER_TYPE, NO_TYPE]
    np.testing.assert_array_equal(run.x, [3, 1, np.nan, 5])
    np.testing.assert_array_equal(run.speed, [np.nan, 13.5, 0, 0])
    assert np.isnan(run.size).all()
    assert (run.classes, run.label.tolist()) == (["normal", "flood"], [1, 0, 0, 0])


def test_only_claims_are_read(read):
    (run,) = read(
        "time,physical_sender_id,claimed_sender_id,true_x,true_y,true_speed,claimed_x,claimed_y,"
        "event_type,attack_type,attack_label\n1,real,fake,1,2,3,4,5,DENM,sybil,17\n"
    )
    assert (run.senders, run.x[0], run.y[0], run.type[0]) == (["fake"], 4, 5, NO_TYPE)
    assert np.isnan(run.speed[0])
    assert run.classes == ["normal", "sybil"]


@pytest.mark.parametrize(
    ("times", "rows"),
    [
        ([0, 0.3, 0.2, 0.4], [[0, 2, 1, 3]]),
        ([0, 10, 20, 20.5, 0, 1, 2], [[0, 1, 2, 3], [4, 5, 6]]),
        ([0, 1, 3e8, 3e8 + 1], [[0, 1], [2, 3]]),
        ([20, 21, 5, 22, 23], [[2, 0, 1, 3, 4]]),
        ([20, 21, 3e8, 22, 23], [[0, 1, 3, 4], [2]]),
    ],
    ids=["disorder", "restart", "ten years", "one late", "one wild"],
)
def test_runs(read, times, rows):
    assert [run.row.tolist() for run in read(timed(times))] == rows


def test_a_log_sorted_by_sender_is_one_run(read):
    (run,) = read(timed([0, 10, 20, 1, 11, 21], "aaabbb"))
    assert run.time.tolist() == [0, 1, 10, 11, 20, 21]


def test_a_shuffled_log_is_refused(read):
    with pytest.raises(InputError, match="Sort the log by time"):
        read(timed(np.random.default_rng(0).permutation(200)))


def test_dropped_messages_are_reported_and_keep_their_row_numbers(read, caplog):
    (run,) = read("time,sender,x,y\n,a,0,0\n1,,0,0\n2,a,0,0\n")
    assert (run.row.tolist(), run.senders, run.label) == ([2], ["a"], None)
    assert "no time: 1, the first on line 2" in caplog.text
    assert "no sender: 1, the first on line 3" in caplog.text
    with pytest.raises(InputError, match="no usable messages"):
        read("time,sender,x,y\n")


def test_labels(read, caplog):
    text = "time,sender,x,y,label,verdict\n0,a,0,0,,odd\n1,a,0,0,flood,none\n"
    assert read(text)[0].label is None
    assert "some messages have none: 1, the first on line 2" in caplog.text
    assert read(text, "verdict")[0].label.tolist() == [1, 0]
    with pytest.raises(InputError, match="no column 'truth'"):
        read(text, "truth")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (b"Road 4\nTime,Sender,X,Y", True),
        (b"time,sender,dst,rssi", False),
        (b"node,start,end,label,x,y", False),
        (b"Timestamp,Src IP,Dst IP,Flow Duration,Label", False),
        (b"\xd4\xc3\xb2\xa1\x02\x00\x04\x00", False),
        (b"", False),
    ],
)
def test_a_log_is_known_by_its_header(tmp_path, header, expected):
    (tmp_path / "a.csv").write_bytes(header)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(header))
    assert is_message_log(tmp_path / "a.csv") == is_message_log(tmp_path / "a.csv.gz") == expected
    assert not is_message_log(tmp_path)


@pytest.mark.skipif(not PUBLISHED.exists(), reason="needs VANET-IDS26")
def test_vanet_ids26():
    runs = read_messages(PUBLISHED)
    assert [sorted(run.row) for run in runs] == np.arange(27000).reshape(27, -1).tolist()
    assert sorted(label for run in runs for label in set(run.label)) == list(range(27))
