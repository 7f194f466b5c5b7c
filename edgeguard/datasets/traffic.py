"""Captures and flow logs as labelled recordings of the graph of hosts."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from edgeguard.datasets import overlay
from edgeguard.datasets.origin import INJECTED, description, origin_of
from edgeguard.datasets.request import Request, refuse_repeats
from edgeguard.readers import read_table
from edgeguard.readers.episodes import Episodes, episodes_in, read_episodes
from edgeguard.readers.frames import read_frames
from edgeguard.simulators.traffic import Conditions, Scene, address_names, simulate_scene
from edgeguard.training.split import MIN_TICKS, Split, split_by_time
from edgeguard_runtime.alerts.events import SOURCE, VICTIM
from edgeguard_runtime.detector.traffic import EDGE_FEATURES, FEATURES, FILE_KEY, PERIOD_S, Traffic
from edgeguard_runtime.detector.traffic_files import (
    file_ticks,
    flow_ticks,
    is_flow_log,
    is_traffic,
    traffic_files,
)
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.capture import is_capture
from edgeguard_runtime.sources.cells import Text
from edgeguard_runtime.sources.flows import read_flows
from edgeguard_runtime.sources.recording import NORMAL, Recording, Tick, Truth, record
from edgeguard_runtime.sources.records import LABELS_SUFFIX, files_in

CLASSES = [NORMAL, SOURCE, VICTIM]

_MANY_FILES = 10  # from which whole files are held out, and not the end of each
_PART_OF_FILE = (0, 0, 2, 0, 1, 0, 0, 2, 0, 0)  # training, validation or test, in turn
_COPIES = 60  # over all the captures that need attacks or a background
_COPIED_PACKETS = 500_000  # from the start of each
_ALL_TIME_S = 1 << 33
_NO_EPISODES = Episodes(Text([], np.empty(0, int)), np.empty(0), np.empty(0), np.empty(0, bool))

_log = logging.getLogger("edgeguard")


def fits(path: Path, request: Request) -> bool:
    """Captures do, and flow logs with times and addresses unless their order is to be ignored."""
    if not (path.is_dir() or is_flow_log(path)):
        return True
    files = files_in(path) if path.is_dir() else [path]
    if request.rate or request.independent_rows:
        return any(map(is_capture, files))
    return any(is_traffic(file, request.headings, read_table) for file in files)


def load(paths: Sequence[Path], request: Request) -> tuple[list[Recording], str]:
    by_file, described = _read(_files(paths, request), request)
    return [*itertools.chain(*by_file)], described


def split(paths: Sequence[Path], test_paths: Sequence[Path], request: Request) -> Split:
    files, test_files = _files(paths, request), _files(test_paths, request)
    refuse_repeats(files + test_files)
    by_file, trained_on = _read(files, request)
    parts: list[list[Recording]] = [[], [], []]
    for number, copies in enumerate(by_file):
        if len(by_file) >= _MANY_FILES:
            part = _PART_OF_FILE[number % len(_PART_OF_FILE)]
            parts[part % 2 if test_paths else part] += copies
            continue
        for copy in copies:
            # What is too short to cut can still be learnt from.
            pieces = split_by_time(copy, not test_paths) if copy.tick_count >= MIN_TICKS else [copy]
            for part, piece in enumerate(pieces):
                parts[part].append(piece)
    if not parts[1]:
        raise InputError(
            f"{trained_on}: too little to split. "
            f"Give one with {MIN_TICKS} seconds of traffic, or {_MANY_FILES} files."
        )
    train, validation, test = parts
    tested_on = "a fifth of the files" if len(by_file) >= _MANY_FILES else Split.tested_on
    if test_paths:
        test, tested_on = load(test_files, request)
    return Split(train, validation, test, trained_on, tested_on)


def labelled(traffic: Traffic, ticks: Iterable[Tick], episodes: Episodes) -> Recording:
    """A host that has both roles in one second gets the one with more episodes."""
    recording = record(ticks, FEATURES, EDGE_FEATURES, PERIOD_S)
    named = np.array([traffic.node(address) for address in episodes.hosts.distinct], np.int64)
    everyone = np.concatenate([recording.nodes, named[episodes.hosts.codes]])
    rows, hosts = np.split(np.unique(everyone, return_inverse=True)[1], [len(recording.nodes)])

    def moments(host: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Numbers that sort by host, and then by second."""
        return host * _ALL_TIME_S + np.floor(seconds).clip(0, _ALL_TIME_S - 1).astype(np.int64)

    now = moments(rows, recording.times[recording.row_ticks] - PERIOD_S / 2)
    counts = [np.full(len(rows), 0.5)]
    for role in (~episodes.victim, episodes.victim):
        starts, ends = (np.sort(moments(hosts[role], x[role])) for x in episodes[1:3])
        counts.append(starts.searchsorted(now, "right") - ends.searchsorted(now))
    return recording._replace(truth=Truth(CLASSES, np.argmax(counts, axis=0)))


def _files(paths: Sequence[Path], request: Request) -> list[Path]:
    return [file for path in paths for file in traffic_files(path, request.headings, read_table)]


def _read(files: Sequence[Path], request: Request) -> tuple[list[list[Recording]], str]:
    """The recordings made of each file, and what they are."""
    if request.tick:
        raise InputError("A tick of traffic is always one second. Leave out --tick.")
    refuse_repeats(files)
    by_file, origins = [], set()
    for number, file in enumerate(files):
        rng = np.random.default_rng([request.seed, number])
        recordings, origin = _recordings(file, request, max(2, _COPIES // len(files)), rng)
        by_file.append([each._replace(origin=str(file)) for each in recordings])
        origins.add(origin)
    if INJECTED in origins:
        _log.warning(
            "Captures with no labels are assumed to be free of attacks, and attacks are injected: "
            "scores describe injected attacks."
        )
    return by_file, description(len(files), "file", origins)


def _recordings(
    file: Path, request: Request, copies: int, rng: np.random.Generator
) -> tuple[Iterable[Recording], str]:
    traffic, labels = Traffic(key=FILE_KEY), file.with_suffix(LABELS_SUFFIX)
    folder = file.absolute().parent.name.lower()
    if labels.exists() or folder == "benign":
        ticks = _some(file, file_ticks(traffic, file, request.headings, read_table))
        episodes = read_episodes(labels) if labels.exists() else _NO_EPISODES
        return [labelled(traffic, ticks, episodes)], origin_of(file)
    if is_flow_log(file):
        flows = read_flows(file, request.headings, read_table)
        if flows.labels is None:
            raise InputError(f"{file} has no labels. Name their column with --label.")
        flows = flows.only(flows.labels.where(bool), "whose label is empty")
        ticks = _some(file, flow_ticks(traffic, flows))
        return [labelled(traffic, ticks, episodes_in(flows))], origin_of(file)
    found = overlay.survey(file)
    if folder == "attack":
        made = (_over_other_traffic(file, found, rng) for _ in range(copies))
        return made, "recorded attacks, over simulated traffic"
    return (_with_attacks(file, found, rng) for _ in range(copies)), INJECTED


def _with_attacks(file: Path, found: overlay.Survey, rng: np.random.Generator) -> Recording:
    real = list(itertools.islice(read_frames(file), _COPIED_PACKETS))
    end = np.clip(real[-1].time, found.start + 1, found.end)
    scene = overlay.attacks_on(found._replace(end=end), Conditions(), rng)
    traffic = Traffic(key=FILE_KEY)
    ticks = traffic.feed_frames(overlay.merged(real, overlay.scene_frames(scene)))
    episodes = scene.episodes
    hosts = Text(address_names(episodes["node"]), np.arange(len(episodes)))
    victim = episodes["label"] == VICTIM
    return labelled(traffic, ticks, Episodes(hosts, episodes["start"], episodes["end"], victim))


def _over_other_traffic(file: Path, found: overlay.Survey, rng: np.random.Generator) -> Recording:
    """Alone, an attack would teach a model the capture. Its victim is the host that receives most,
    and all its other hosts count as sources."""
    scene = simulate_scene(Conditions(attacks=0, seconds=90), rng)
    start = scene.packets["time"][0] + rng.uniform(0, 85)
    attack = itertools.islice(overlay.moved(file, start), _COPIED_PACKETS)
    traffic = Traffic(key=FILE_KEY)
    ticks = traffic.feed_frames(overlay.merged(attack, overlay.scene_frames(scene)))
    recording = labelled(traffic, ticks, _NO_EPISODES)
    labels = 1 - np.isin(recording.nodes, list(map(traffic.node, _hosts(scene))))
    victim = traffic.node(found.received.most_common(1)[0][0])
    labels[(recording.nodes == victim) & (recording.times[recording.row_ticks] > start)] = 2
    return recording._replace(truth=Truth(CLASSES, labels))


def _hosts(scene: Scene) -> list[str]:
    return address_names(np.unique(np.append(scene.packets["src"], scene.packets["dst"])))


def _some(file: Path, ticks: Iterator[Tick]) -> list[Tick]:
    if found := list(ticks):
        return found
    raise InputError(f"{file} holds no IP traffic.")
