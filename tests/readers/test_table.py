"""The table rules, through both readers."""

import gzip

import numpy as np
import pytest

from edgeguard.readers import read_table
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.columns import NODE, TIME, Column, Kind
from edgeguard_runtime.sources.table import read_csv

COLUMNS = (
    TIME,
    NODE,
    Column("level", Kind.NUMBER, unit="V"),
    Column("lag", Kind.NUMBER, unit="ms", required=False),
)
HEADER = "time,node,level,lag\n"
FIRST, SECOND = "1.5,007,-2.25,3\n", "2,NA,1200,\n"
CLEAN = HEADER + FIRST + SECOND


@pytest.fixture(params=[read_csv, read_table])
def read(request, tmp_path):
    def read(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return request.param(path, COLUMNS)

    return read


def assert_clean(table):
    assert table.text["node"].cells() == ["007", "NA"]
    assert table.numbers["time"].tolist() == [1.5, 2]
    assert table.numbers["level"].tolist() == [-2.25, 1200]
    np.testing.assert_array_equal(table.numbers["lag"], [3, np.nan])


SAME = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line break": HEADER + FIRST + "2,NA,1200,NaN",
    "latin-1": "time,node,level,lag,°C\n1.5,007,-2.25,3,é\n2,NA,1200,,\n".encode("latin-1"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "padded": CLEAN.replace(",", " , "),
    "quoted": HEADER + '"1.5","007","-2.25","3"\n' + SECOND,
    "shuffled": "Lag [ms],LEVEL (V),Node ID,Timestamp\n3,-2.25,007,1.5\n,1200,NA,2\n",
    "duplicated": "time,node,level,lag,level\n1.5,007,-2.25,3,-2.25\n2,NA,1200,,1200\n",
    "repeated header": HEADER + FIRST + "\ufeff" + HEADER.upper() + SECOND,
    "blank rows": HEADER + "\n" + FIRST + ",,,\n  \n" + SECOND + "\n",
    "title": 'The "north field\ntime,13:45\n\n' + CLEAN,
    "spare delimiters": CLEAN.replace("\n", ",\n"),
    "optional cell left off": HEADER + FIRST + "2,NA,1200\n",
    "infinity": HEADER + FIRST + "2,NA,1200,Infinity\n",
    "n/a": HEADER + FIRST + "2,NA,1.2E3,n/a\n",
    "minus sign": CLEAN.replace("-", "\u2212"),
    "dates": HEADER + "1970-01-01 00:00:01.5,007,-2.25,3\n1970-01-01T01:00:02+01:00,NA,1200,\n",
}


@pytest.mark.parametrize("case", SAME)
def test_same_as_the_clean_file(read, case, caplog):
    assert_clean(read(SAME[case]))
    assert not caplog.messages


def test_gzip(read):
    packed = gzip.compress(CLEAN.encode())
    assert_clean(read(packed, "table.csv.gz"))
    with pytest.raises(InputError, match="cannot be read"):
        read(packed[:-12], "table.csv.gz")


def test_a_last_line_cut_short_is_dropped_and_reported(read, caplog):
    assert_clean(read(CLEAN + "3,007,-2"))
    assert "dropped line 4" in caplog.text


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("time,node,level\n1,a,-70.5\n2,a,-7", "'-7' at the end of line 3 may be cut short"),
        ("time,node,level,lag (s)\n1,a,2,3\n", "ignored column 'lag (s)'"),
        ("time,node,level\n45322.57,a,1\n45322.58,a,1\n", "day numbers"),
    ],
)
def test_doubts_are_reported(read, content, warning, caplog):
    read(content)
    assert warning in caplog.text


def test_accents_compare_equal_however_they_are_stored(read):
    assert read(HEADER + "1,e\u0301,2,3\n").text["node"].cells() == ["é"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ((CLEAN + "3,Küche,1,1\n").encode("latin-1"), "line 4: node .* not UTF-8"),
        ("time (ms),node,level\n1,a,2\n", "line 1: no column 'time'"),
        ("time,node,level,level\n1,a,2,3\n", "columns 3 and 4 are both 'level'"),
        (CLEAN + "3,a,2,5,1\n", "line 4: the header has 4 cells, but .* has 5"),
        (HEADER + "3,a,2,5,1\n" + FIRST, "line 2: the header has 4 cells, but .* has 5"),
        (HEADER + "3,a\n" + FIRST, "line 2: the header has 4 cells, but .* has 2"),
        (HEADER + '3,"a,2,1\n' + FIRST, "line 2: broken CSV"),
        ("Title\n" + CLEAN + "\n3,a,high,1\n", "line 6: level 'high' is not a number"),
        ("time;node;level\n1;a;1,234\n", "line 2: level '1,234' is ambiguous"),
        ("time;node;level\n1,5;a;1.234\n", "line 2: level '1.234' is ambiguous"),
        (HEADER + "01/02/2024,a,1,1\n", "line 2: time '01/02/2024' is ambiguous"),
        ("Title\n" + CLEAN + "1706659200000,a,1,1\n", "line 5: time 1706659200000 is too large"),
        (HEADER + "\n" + FIRST + "1706659200000,a,1,1\n", "line 4: time"),
    ],
)
def test_refused(read, content, message):
    with pytest.raises(InputError, match=r"table\.csv.*" + message):
        read(content)


@pytest.mark.parametrize("case", ["clean", "bom", "windows", "tabs", "shuffled", "title", "dates"])
def test_regular_files_stay_on_the_fast_path(case, tmp_path, monkeypatch):
    monkeypatch.delattr("edgeguard.readers.table.read_csv")
    (tmp_path / "table.csv").write_bytes(SAME[case].encode())
    assert_clean(read_table(tmp_path / "table.csv", COLUMNS))
