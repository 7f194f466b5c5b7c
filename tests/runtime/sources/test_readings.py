from pathlib import Path

import numpy as np
import pytest

from edgeguard import InputError
from edgeguard_runtime.sources.readings import to_ticks, with_reporter
from edgeguard_runtime.sources.records import read_records
from edgeguard_runtime.sources.roles import Headings
from edgeguard_runtime.sources.table import read_csv

BMW = Path(__file__).resolve().parents[4] / "shared/data/sensors/bmw-i3/TripB05.csv.gz"


def ticks_of(tmp_path, rows, header="time,station", rate=None, tick=None):
    path = tmp_path / "log.csv"
    path.write_text(
        "\n".join([f"{header},load", *(f"{row},{n % 7}" for n, row in enumerate(rows))]) + "\n"
    )
    records = read_records(
        path, ["load"], with_reporter(path, Headings(), read_csv), timed=not rate
    )
    recording = to_ticks(records, rate, tick)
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


def test_a_rate_is_each_nodes(tmp_path):
    ticks, recording = ticks_of(tmp_path, "ababab", header="vehicle", rate=10)
    assert (ticks, recording.times.tolist()) == (["ab"] * 3, [0, 0.1, 0.2])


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
        ("speed,station_load", None),
    ],
)
def test_who_reports(tmp_path, header, found):
    (tmp_path / "log.csv").write_text(f"time,{header}\n")
    assert with_reporter(tmp_path / "log.csv", Headings(), read_csv).node == found


@pytest.mark.skipif(not BMW.exists(), reason="the BMW drives are not at hand")
def test_a_real_drive_with_two_columns_under_one_heading():
    records = read_records(BMW)
    assert (
        "Temperature Vent right [°C]",
        "two different columns have this heading",
    ) in records.left_out
    recording = to_ticks(records, None, None)
    assert (recording.tick_count, recording.period) == (10195, 0.1)
