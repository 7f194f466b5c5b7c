from pathlib import Path

import numpy as np
import pytest

from edgeguard import InputError
from edgeguard_runtime.sources.readings import in_turn, to_ticks, with_reporter
from edgeguard_runtime.sources.records import read_header, read_records
from edgeguard_runtime.sources.roles import Headings

BMW = Path(__file__).resolve().parents[4] / "shared/data/sensors/bmw-i3/TripB05.csv.gz"


def ticks_of(tmp_path, rows, header="time,station", rate=None, tick=None):
    path = tmp_path / "log.csv"
    path.write_text(
        "\n".join([f"{header},load", *(f"{row},{n % 7}" for n, row in enumerate(rows))]) + "\n"
    )
    records = read_records(
        path, ["load"], with_reporter(read_header(path), Headings()), timed=not rate
    )
    recording = to_ticks(in_turn(records, rate), rate, tick)
    names = np.array(records.senders.distinct if records.senders else ["-"])
    return ["".join(names[each["nodes"]]) for each in recording.ticks()], recording


def test_a_tick_is_one_sweep_whenever_each_station_reports(tmp_path):
    rows = ["0,a", "200,b", "500,c", "601,a", "799,b", "1199,a", "1400,b", "1700,c"]
    ticks, recording = ticks_of(tmp_path, rows)
    assert ticks == ["abc", "ab", "abc"]
    assert (recording.times.tolist(), recording.period) == ([500, 799, 1700], 601)


def test_a_station_that_was_away_does_not_join_the_sweep_before(tmp_path):
    assert ticks_of(tmp_path, ["0,a", "0,b", "10,b", "20,a", "20,b", "30,b"])[0] == [
        "ab",
        "b",
        "ab",
        "b",
    ]


def test_no_row_is_lost_to_a_long_tick(tmp_path):
    assert ticks_of(tmp_path, ["0,a", "1,b", "2,a", "3,a"], tick=60)[0] == ["ab", "a", "a"]


@pytest.mark.parametrize("rows", ["ababab", "aaabbb"])
def test_a_rate_is_each_nodes(tmp_path, rows):
    ticks, recording = ticks_of(tmp_path, rows, header="vehicle", rate=10)
    assert (ticks, recording.times.tolist()) == (["ab"] * 3, [0, 0.1, 0.2])


def test_a_row_that_is_there_twice_is_dropped(tmp_path, caplog):
    (tmp_path / "log.csv").write_text("time,node,x\n0,a,1\n0,b,1\n0,a,1\n9,a,2\n9,b,\n9,b,\n")
    assert in_turn(read_records(tmp_path / "log.csv"), None).rows.tolist() == [0, 1, 3, 4]
    assert "repeat the one before: 2" in caplog.text


def test_a_station_that_reports_far_more_often_is_named(tmp_path):
    rows = [f"{t},{name}" for t in range(0, 3000, 30) for name in ("abc" if t % 600 == 0 else "c")]
    with pytest.raises(InputError, match="'c' reports every 30 s, but the others every 600 s"):
        ticks_of(tmp_path, rows)


def test_a_vehicles_log_may_name_its_charger(tmp_path):
    (tmp_path / "log.csv").write_text("time,charger_id,vehicle\n")
    assert with_reporter(read_header(tmp_path / "log.csv"), Headings(), True).node == "vehicle"


def test_rows_of_unnamed_stations_are_not_taken_for_one(tmp_path):
    with pytest.raises(InputError, match="name their column with --node"):
        ticks_of(tmp_path, ["0,a", "0,b", "0,c", "9,a", "9,b", "9,c"], header="time,Ladesaeule")


@pytest.mark.parametrize(
    ("header", "found"),
    [
        ("EV_ID,CS_ID,UAV_ID", "CS_ID"),
        ("Charger,VIN", "Charger"),
        ("vehicle_speed,Vehicle No", "Vehicle No"),
        ("station_load,device", "device"),
        ("CP,EV,station_load", None),
    ],
)
def test_who_reports(tmp_path, header, found):
    (tmp_path / "log.csv").write_text(f"time,{header}\n")
    assert with_reporter(read_header(tmp_path / "log.csv"), Headings()).node == found


@pytest.mark.skipif(not BMW.exists(), reason="the BMW drives are not at hand")
def test_a_real_drive_with_two_columns_under_one_heading():
    records = read_records(BMW)
    assert (
        "Temperature Vent right [°C]",
        "two different columns have this heading",
    ) in records.left_out
    recording = to_ticks(records, None, None)
    assert (recording.tick_count, recording.period) == (10195, 0.1)
