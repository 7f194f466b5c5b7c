"""Wireless sites as labelled recordings. Unlabelled ones have attackers injected."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeguard.readers import read_site
from edgeguard.simulators.attackers import Attack, inject, unsettle
from edgeguard.training.split import Split, split_by_time
from edgeguard_runtime.detector.radio_links import EDGE_FEATURES, FEATURES, site_origin, site_ticks
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.recording import NORMAL, Recording, Truth, record
from edgeguard_runtime.sources.site import Site
from edgeguard_runtime.sources.site_folder import site_folders
from edgeguard_runtime.sources.sweep import sweep_seconds

FOLDS = 5
ORIGIN_FILE = "origin.json"  # says how `simulate` made the site beside it

_INJECTED_REPORTS = 2_500_000  # over all copies of the unlabelled sites, for each part of a split
_MAX_COPIES = 60
TRAIN, VALIDATION, TEST = range(3)

_log = logging.getLogger("edgeguard")


def to_recording(site: Site, period: float) -> Recording:
    recording = record(site_ticks(site, period), FEATURES, EDGE_FEATURES, period)
    return recording if site.episodes is None else recording._replace(truth=_truth(site, recording))


def load(paths: Sequence[Path], tick: float | None) -> tuple[list[Recording], str]:
    """Whole sites, for testing, and what they are."""
    folders = _folders(paths)
    recordings: list[Recording] = []
    kinds = set()
    for number, folder in enumerate(folders):
        site = read_site(folder)
        period = tick or sweep_seconds(site)
        kinds.add(_kind(folder, site))
        if site.episodes is None:
            rng = np.random.default_rng([0, TEST, number])
            recordings += _injected(site, period, TEST, 0, len(folders), rng)
        else:
            recordings.append(to_recording(site, period))
    return recordings, _description(len(folders), kinds)


def split(
    paths: Sequence[Path], test_paths: Sequence[Path], tick: float | None, seed: int, fold: int
) -> Split:
    folders = _folders(paths)
    if twice := {path.resolve() for path in folders} & {f.resolve() for f in _folders(test_paths)}:
        raise InputError(f"{twice.pop()} is given for both training and testing. Choose one.")
    parts: list[list[Recording]] = [[], [], []]
    kinds = set()
    for number, folder in enumerate(folders):
        site = read_site(folder)
        period = tick or sweep_seconds(site)
        kinds.add(_kind(folder, site))
        whole = None if site.episodes is None else [to_recording(site, period)]
        for part in range(2 if test_paths else 3):
            rng = np.random.default_rng([seed, part, number])
            for copy in whole or _injected(site, period, part, fold, len(folders), rng):
                parts[part].append(split_by_time(copy, site.name, not test_paths)[part])
    made = Split(parts[TRAIN], parts[VALIDATION], parts[TEST], _description(len(folders), kinds))
    if test_paths:
        test, tested_on = load(test_paths, tick)
        return replace(made, test=test, tested_on=tested_on)
    return made


def roles(site: Site, fold: int) -> np.ndarray:
    """The part of a split in which each node may attack. Over the folds, each is tested once."""
    order = np.argsort([hashlib.sha256(name.encode()).hexdigest() for name in site.nodes])
    tenth = (np.argsort(order) - 2 * fold) % (2 * FOLDS)
    return np.select([tenth < 2, tenth == 2], [TEST, VALIDATION], TRAIN)


def _injected(
    site: Site, period: float, part: int, fold: int, sites: int, rng: np.random.Generator
) -> Iterator[Recording]:
    """Copies of a site, each with other attackers."""
    if len(site.nodes) < 4:
        raise InputError(f"{site.name} has too few radios to inject attackers; it needs 4.")
    eligible = np.flatnonzero(roles(site, fold) == part)
    for _ in range(np.clip(_INJECTED_REPORTS // (sites * len(site.reports.time)), 1, _MAX_COPIES)):
        copy = inject(unsettle(site, rng), period, Attack(), rng, eligible, site.positions)
        recording = to_recording(copy, period)
        # Where the held-out nodes are must not be learnt while they are honest, either.
        assert recording.truth and recording.truth.locations is not None
        recording.truth.locations[~np.isin(recording.nodes, eligible)] = np.nan
        yield recording


def _truth(site: Site, recording: Recording) -> Truth:
    """A row takes its label from the tick in which its node was last in a report."""
    episodes = site.episodes
    assert episodes is not None
    classes = [NORMAL, *sorted(set(episodes.label))]
    origin = site_origin(site)
    labels = np.zeros(len(recording.nodes), np.int64)
    locations = (site.positions - origin).astype(np.float32)[recording.nodes]
    silence = recording.features[:, FEATURES.index("silence")].astype(np.float64)
    ends = recording.times[recording.row_ticks] - silence * recording.period

    by_node = np.argsort(recording.nodes, kind="stable")
    firsts = np.searchsorted(recording.nodes[by_node], np.arange(len(site.nodes) + 1))
    margin = recording.period * 1e-6
    for node, start, end, label, position in zip(*episodes, strict=True):
        rows = by_node[firsts[node] : firsts[node + 1]]
        rows = rows[(ends[rows] > start + margin) & (ends[rows] - recording.period < end - margin)]
        labels[rows], locations[rows] = classes.index(label), position - origin
    return Truth(classes, labels, locations)


def _folders(paths: Sequence[Path]) -> list[Path]:
    return [folder for path in paths for folder in site_folders(path)]


def _kind(folder: Path, site: Site) -> str:
    if site.episodes is None:
        _log.warning(
            "%s has no labels. It is assumed to be free of attacks, and attackers are injected: "
            "scores describe injected attacks.",
            site.name,
        )
        return "recorded, assumed clean, with injected attackers"
    if (folder / ORIGIN_FILE).exists():
        return json.loads((folder / ORIGIN_FILE).read_text())["data"]
    return "recorded, with the labels given"


def _description(count: int, kinds: set[str]) -> str:
    return f"{count} site{'s' * (count != 1)} ({'; '.join(sorted(kinds))})"
