"""Wireless sites, from and to their folders."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from edgeguard.readers.table import read_table
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources import site_folder
from edgeguard_runtime.sources.columns import Column
from edgeguard_runtime.sources.site import Site
from edgeguard_runtime.sources.site_tables import LABEL_COLUMNS, LINK_COLUMNS, NODE_COLUMNS


def read_site(path: str | Path, label: str | None = None) -> Site:
    """Reads a site from its folder, or from the folder around its links file."""
    return site_folder.read_site(path, read_table, label)


def write_site(site: Site, folder: str | Path) -> None:
    """Writes `site` so that `read_site` gives the same values, replacing one written before."""
    folder = Path(folder)
    labels = folder / "labels.csv"
    names = pl.Series(site.nodes, dtype=pl.String)
    time, src, dst, rssi, pdr, delay = site.reports
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _write(folder / "nodes.csv", NODE_COLUMNS, [names, *site.positions.T])
        _write(folder / "links.csv", LINK_COLUMNS, [time, names[src], names[dst], rssi, pdr, delay])
        if site.episodes is None:
            # Labels left by an earlier site would be read as this one's.
            labels.unlink(missing_ok=True)
        else:
            node, start, end, label, position = site.episodes
            _write(labels, LABEL_COLUMNS, [names[node], start, end, label, *position.T])
    except OSError as error:
        raise InputError(f"{folder} cannot be written: {error}. Choose another folder.") from error


def _write(
    path: Path, columns: Sequence[Column], values: Sequence[pl.Series | np.ndarray | list[str]]
) -> None:
    frame = pl.DataFrame({c.name: value for c, value in zip(columns, values, strict=True)})
    frame.fill_nan(None).write_csv(path)
