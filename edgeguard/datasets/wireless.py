"""Wireless sites as labelled recordings. Unlabelled ones have attackers injected."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edgeguard.datasets.origin import INJECTED, description, origin_of
from edgeguard.datasets.request import FOLDS, Request
from edgeguard.readers import read_site
from edgeguard.simulators.attackers import Attack, inject, unsettle
from edgeguard.training.split import MIN_TICKS, Split, require_ticks, split_by_time
from edgeguard_runtime.detector.radio_links import EDGE_FEATURES, FEATURES, site_origin, site_ticks
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.recording import NORMAL, Recording, Truth, record
from edgeguard_runtime.sources.site import Site
from edgeguard_runtime.sources.site_folder import site_folders
from edgeguard_runtime.sources.sweep import sweep_seconds

_INJECTED_REPORTS = 2_500_000  # over all copies of the unlabelled sites, for each part of a split
_MAX_COPIES = 60
TRAIN, VALIDATION, TEST = range(3)

_log = logging.getLogger("edgeguard")


def to_recording(site: Site, period: float) -> Recording:
    recording = record(site_ticks(site, period), FEATURES, EDGE_FEATURES, period)
    return recording if site.episodes is None else recording._replace(truth=_truth(site, recording))


def load(paths: Sequence[Path], request: Request) -> tuple[list[Recording], str]:
    """Whole sites, for testing, and what they are."""
    sources = _sources(paths)
    recordings: list[Recording] = []
    kinds = set()
    for source in sources:
        site = read_site(source, request.label)
        kinds.add(_kind(source, site))
        recordings += _labelled(site, str(source), [TEST], len(sources), request)[TEST]
    return recordings, description(len(sources), "site", kinds)


def split(paths: Sequence[Path], test_paths: Sequence[Path], request: Request) -> Split:
    _sources([*paths, *test_paths])
    sources, wanted = _sources(paths), [TRAIN, VALIDATION] if test_paths else range(3)
    parts: list[list[Recording]] = [[], [], []]
    kinds = set()
    for source in sources:
        site = read_site(source, request.label)
        kinds.add(_kind(source, site))
        require_ticks(_tick_count(site, request), site.name)
        for part, copies in _labelled(site, str(source), wanted, len(sources), request).items():
            # Silent attackers can leave a copy of a very small site with too few ticks.
            usable = (copy for copy in copies if copy.tick_count >= MIN_TICKS)
            parts[part] += [split_by_time(copy, not test_paths)[part] for copy in usable]
    if not all(parts[part] for part in wanted):
        raise InputError("The sites are too small to inject attackers. Record more radios.")
    trained_on = description(len(sources), "site", kinds)
    if test_paths:
        test, tested_on = load(test_paths, request)
        return Split(parts[TRAIN], parts[VALIDATION], test, trained_on, tested_on, request.fold)
    return Split(parts[TRAIN], parts[VALIDATION], parts[TEST], trained_on, fold=request.fold)


def roles(site: Site, fold: int) -> np.ndarray:
    """The part of a split in which each node may attack. Over the folds, each is tested once.

    Whether a node is tested goes by its name alone, so that all logs of one network agree.
    """
    hashes = np.array(
        [int(hashlib.sha256(name.encode()).hexdigest()[:12], 16) for name in site.nodes]
    )
    parts = np.where(hashes % FOLDS == fold, TEST, TRAIN)
    others = np.flatnonzero(parts == TRAIN)
    parts[others[np.argsort(hashes[others])][::8]] = VALIDATION
    return parts


def _labelled(
    site: Site, origin: str, parts: Sequence[int], sites: int, request: Request
) -> dict[int, Iterator[Recording]]:
    """For each part: the site itself, or copies of it with that part's nodes as attackers."""
    period = request.tick or sweep_seconds(site)
    if site.episodes is not None:
        whole = to_recording(site, period)._replace(origin=origin)
        return {part: iter([whole]) for part in parts}

    def copies(part: int) -> Iterator[Recording]:
        eligible = np.flatnonzero(roles(site, request.fold) == part)
        if not len(eligible):
            raise InputError(
                f"{site.name} has too few radios to hold some out in fold {request.fold}. "
                "Try another --fold, or record more radios."
            )
        rng = np.random.default_rng([request.seed, part, len(site.reports.time)])
        count = np.clip(_INJECTED_REPORTS // (sites * len(site.reports.time)), 1, _MAX_COPIES)
        for _ in range(count):
            copy = inject(unsettle(site, rng), period, Attack(), rng, eligible, site.positions)
            recording = to_recording(copy, period)._replace(origin=origin)
            # Where the held-out nodes are must not be learnt while they are honest, either.
            assert recording.truth and recording.truth.locations is not None
            recording.truth.locations[~np.isin(recording.nodes, eligible)] = np.nan
            yield recording

    return {part: copies(part) for part in parts}


def _tick_count(site: Site, request: Request) -> int:
    ticks = np.floor(site.reports.time / (request.tick or sweep_seconds(site)))
    return 1 + int(np.count_nonzero(np.diff(ticks)))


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


def _sources(paths: Sequence[Path]) -> list[Path]:
    """Site folders or links files, of which none may be given twice."""
    sources = [source for path in paths for source in site_folders(path)]
    resolved = [source.resolve() for source in sources]
    for source in resolved:
        if resolved.count(source) > 1 or (source.is_file() and source.parent in resolved):
            raise InputError(f"{source} is given twice, or for both training and testing.")
    return sources


def _kind(folder: Path, site: Site) -> str:
    if site.episodes is None:
        _log.warning(
            "%s has no labels. It is assumed to be free of attacks, and attackers are injected: "
            "scores describe injected attacks.",
            site.name,
        )
        return INJECTED
    return origin_of(folder)
