"""Finds and reads the folders that hold wireless sites."""

import logging
import re
from pathlib import Path
from typing import List, Optional, Union

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.columns import LABEL, Column
from edgeguard_runtime.sources.site import Site
from edgeguard_runtime.sources.site_tables import (
    LABEL_COLUMNS,
    LINK_COLUMNS,
    NODE_COLUMNS,
    to_episodes,
    to_nodes,
    to_reports,
)
from edgeguard_runtime.sources.table import TableReader, read_csv

_log = logging.getLogger("edgeguard")

_NODES = r"nodes\.[ct]sv(\.gz)?"
_LINKS = r"(links\.[ct]sv|[^.].*\.k7)(\.gz)?"
_LABELS = r"labels\.[ct]sv(\.gz)?"
_A_SITE = "A site is a folder with nodes.csv, and links.csv or a k7 trace."


def read_site(
    path: Union[str, Path], read_table: TableReader = read_csv, label: Optional[str] = None
) -> Site:
    """Reads a site from its folder, or from the folder around its links file.

    `label` is the heading of the label column in labels.csv, if it is not a usual one.
    """
    path = _existing(path)
    folder = path if path.is_dir() else path.parent
    links_path = _only_file(folder, _LINKS) if path.is_dir() else path
    nodes_path, labels_path = _only_file(folder, _NODES), _only_file(folder, _LABELS)
    if nodes_path is None or links_path is None:
        raise InputError(f"{folder} has no {'links' if nodes_path else 'nodes'}.csv. {_A_SITE}")

    links = read_table(links_path, LINK_COLUMNS)
    names, positions = to_nodes(read_table(nodes_path, NODE_COLUMNS), links)
    reports = to_reports(links, names)
    episodes = None
    if labels_path is not None:
        episodes = to_episodes(read_table(labels_path, _label_columns(label)), names, reports)
    return Site(folder.resolve().name, names, positions, reports, episodes)


def site_folders(path: Union[str, Path]) -> List[Path]:
    """`path` itself if it is a site or a links file, otherwise the sites directly inside it."""
    path = _existing(path)
    if not path.is_dir() or (_files(path, _NODES) and _files(path, _LINKS)):
        return [path]
    sites = []
    for folder in sorted(path.iterdir()):
        nodes, links = _files(folder, _NODES), _files(folder, _LINKS)
        if nodes and links:
            sites.append(folder)
        elif nodes or links:
            _log.warning("%s: skipped, as it is incomplete. %s", folder, _A_SITE)
    if not sites:
        raise InputError(f"{path} is not a site, and no folder in it is one. {_A_SITE}")
    return sites


def _label_columns(label: Optional[str]) -> List[Column]:
    return [each._replace(heading=label) if each is LABEL else each for each in LABEL_COLUMNS]


def _existing(path: Union[str, Path]) -> Path:
    if not Path(path).exists():
        raise InputError(f"{path} does not exist. {_A_SITE}")
    return Path(path)


def _files(folder: Path, pattern: str) -> List[Path]:
    return sorted(file for file in folder.glob("*") if re.fullmatch(pattern, file.name.lower()))


def _only_file(folder: Path, pattern: str) -> Optional[Path]:
    files = _files(folder, pattern)
    if len(files) > 1:
        remedy = "Give the path of the one to read." if pattern == _LINKS else "Keep only one."
        raise InputError(f"{folder} has {' and '.join(file.name for file in files)}. {remedy}")
    return files[0] if files else None
