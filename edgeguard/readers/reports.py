"""Writes logs of stations and vehicles, and reads the real load that stations may be given."""

from pathlib import Path

import numpy as np
import polars as pl

from edgeguard.readers.table import read_table
from edgeguard.simulators.stations import PERIOD_S, Profile
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.cells import Text
from edgeguard_runtime.sources.columns import Column, Kind
from edgeguard_runtime.sources.readings import SIZE, Reports
from edgeguard_runtime.sources.records import read_header, table_files
from edgeguard_runtime.sources.roles import Header

_PLACES = (
    Column("station", Kind.TEXT, ("station_id", "id", "name")),
    Column("latitude", Kind.NUMBER, ("lat",)),
    Column("longitude", Kind.NUMBER, ("lon", "lng")),
)
_FEWEST_TICKS = 72


def write_reports(reports: Reports, node: str, path: Path) -> None:
    """`node` heads the column that says who reports."""
    columns = {"time": pl.Series(reports.times.round(6)), node: _words(reports.nodes)}
    columns |= dict(zip(reports.feature_names, map(pl.Series, reports.features.T), strict=True))
    columns["label"] = _words(reports.labels)
    if reports.sizes is not None:
        columns[SIZE] = pl.Series(reports.sizes.round(3))
    try:
        pl.DataFrame(columns).fill_nan(None).write_csv(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error}. Choose another path.") from error


def read_profiles(path: Path) -> list[Profile]:
    """Each table has times in its first column, and a column of load for each station. A table in
    the same folder may give their latitude and longitude."""
    headers = [read_header(file, read_table) for file in table_files(path)]
    maps = [header for header in headers if header.find("latitude", "lat")]
    places: dict[str, np.ndarray] = {}
    for table in (read_table(header.path, _PLACES) for header in maps):
        degrees = np.stack([table.numbers["latitude"], table.numbers["longitude"]], 1)
        places |= {table.text["station"].cell(row): at for row, at in enumerate(degrees)}
    if len(maps) == len(headers):
        raise InputError(
            f"{path} has places but no load. Add a table with a column for each station."
        )
    return [_profile(header, places) for header in headers if header not in maps]


def _profile(header: Header, places: dict[str, np.ndarray]) -> Profile:
    first, *names = header.headings
    columns = [Column(name, Kind.NUMBER, heading=name) for name in names]
    table = read_table(header.path, [Column("time", Kind.TIME, heading=first), *columns])
    times = table.numbers["time"]
    order = np.argsort(times)[: np.isfinite(times).sum()]
    if len(names) < 2 or len(order) < 2 or np.ptp(times[order]) < _FEWEST_TICKS * PERIOD_S:
        raise InputError(
            f"{header.path} is no load profile. It needs times in its first column, over at least "
            "12 hours, and a column for each of two or more stations."
        )
    loads = np.nan_to_num(np.stack([table.numbers[name][order] for name in names], 1), posinf=0)
    known = np.array([places.get(name, (np.nan, np.nan)) for name in names])
    return Profile(names, times[order], loads.clip(0), known if np.isfinite(known).all() else None)


def _words(text: Text) -> pl.Series:
    return pl.Series(text.distinct, dtype=pl.String).gather(text.codes)
