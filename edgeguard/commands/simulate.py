"""`edgeguard simulate`: labelled data."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgeguard.datasets import overlay, sensors
from edgeguard.datasets.origin import note_origin
from edgeguard.readers import read_site, write_site
from edgeguard.readers.frames import read_frames, write_frames
from edgeguard.readers.reports import read_profiles, write_reports
from edgeguard.simulators import stations, traffic, v2x, vehicle, wireless
from edgeguard.simulators.attackers import Attack, inject, unsettle
from edgeguard.simulators.tampering import Tampering, tamper
from edgeguard_runtime.detector.traffic_files import traffic_files
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.readings import reports_of
from edgeguard_runtime.sources.site_folder import site_folders
from edgeguard_runtime.sources.sweep import sweep_seconds

Rng = np.random.Generator

_log = logging.getLogger("edgeguard")


class _Base(NamedTuple):
    """How attacks are added to real data."""

    find: Callable[[Path], Sequence[Any]]
    conditions: set[str]  # that still apply
    write: Callable[[Any, Any, Rng, Path], None]
    origin: str = "recorded, with injected attackers"


class _Simulator(NamedTuple):
    Conditions: Any
    write: Callable[[Any, Rng, Path], None]
    noun: str
    suffix: str  # none for a folder
    default_count: int
    base: _Base | None = None


def simulate(
    kind: str,
    out: str | Path,
    seed: int = 0,
    base: str | Path | None = None,
    sites: int | None = None,
    **conditions: Any,
) -> list[Path]:
    """Writes labelled sites, captures or logs into the folder `out`, and returns their paths.

    A single site is `out` itself, as is a single file if `out` ends in .pcap or .csv. `conditions`
    are the fields of `Conditions` in that kind's simulator.
    """
    if kind not in _SIMULATORS:
        raise InputError(f"There is no simulator {kind!r}. Choose from: {', '.join(_SIMULATORS)}.")
    if seed < 0 or (sites is not None and sites < 1):
        raise InputError("The seed must be 0 or more, and sites 1 or more.")
    simulator, out = _SIMULATORS[kind], Path(out)
    known = asdict(simulator.Conditions())
    for name in conditions.keys() - known.keys():
        raise InputError(f"There is no condition {name!r}: only {', '.join(known)}.")
    chosen = simulator.Conditions(**conditions)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists. Choose another path, or delete it.")

    if base is None:
        paths = _paths(simulator, out, sites)
        for number, path in enumerate(paths):
            simulator.write(chosen, np.random.default_rng([seed, number]), path)
        origin = {"data": "simulated", **asdict(chosen)}
    elif simulator.base is None:
        raise InputError(f"{kind} cannot be laid over real data. Leave out --base.")
    else:
        if extra := conditions.keys() - simulator.base.conditions:
            own = " and ".join(sorted(extra))
            raise InputError(f"A real {simulator.noun} has its own {own}; leave that out.")
        reals, copies = simulator.base.find(Path(base)), sites or 1
        paths = _paths(simulator, out, len(reals) * copies)
        for index, path in enumerate(paths):
            number, copy = divmod(index, copies)
            rng = np.random.default_rng([seed, number, copy])
            simulator.base.write(reals[number], chosen, rng, path)
        origin = {"data": simulator.base.origin}
    note_origin(out, seed=seed, **origin)
    _log.info("Wrote %d %s%s to %s", len(paths), simulator.noun, "s" * (len(paths) > 1), out)
    return paths


def _paths(simulator: _Simulator, out: Path, count: int | None) -> list[Path]:
    if simulator.suffix and out.suffix.lower() in (simulator.suffix, ".csv"):
        if (count or 1) > 1:
            raise InputError(f"{out} names one file, but there are {count}. Name a folder.")
        out.parent.mkdir(parents=True, exist_ok=True)
        return [out]
    if out.suffix.lower() in (".pcap", ".pcapng", ".gz", ".parquet", ".json", ".log"):
        file = simulator.suffix and f", or a {simulator.suffix} file"
        raise InputError(f"A {simulator.noun} is not written as {out.suffix}. Name a folder{file}.")
    out.mkdir(parents=True, exist_ok=True)
    if count == 1 and not simulator.suffix:
        return [out]
    numbers = range(count or simulator.default_count)
    return [out / f"{simulator.noun}-{number:03d}{simulator.suffix}" for number in numbers]


def _site(conditions: wireless.Conditions, rng: Rng, folder: Path) -> None:
    write_site(wireless.simulate_site("", conditions, rng), folder)


def _attacked_site(real: Path, conditions: wireless.Conditions, rng: Rng, folder: Path) -> None:
    site, attack = read_site(real), Attack(conditions.attackers, conditions.mutation)
    if site.episodes is not None and len(site.episodes.node):
        raise InputError(f"{real} already has attackers. --base takes clean recordings.")
    copy = unsettle(site, rng)
    write_site(
        inject(copy, sweep_seconds(site), attack, rng, true_positions=site.positions), folder
    )


def _capture(conditions: traffic.Conditions, rng: Rng, path: Path) -> None:
    scene = traffic.simulate_scene(conditions, rng)
    if path.suffix.lower() == ".csv":
        # Some exporters give no TCP flags.
        traffic.write_flows(traffic.flows_of(scene.packets), path, with_flags=rng.random() < 0.6)
        traffic.write_labels(scene, path)
    else:
        traffic.write_scene(scene, path)


def _attacked_capture(real: Path, conditions: traffic.Conditions, rng: Rng, path: Path) -> None:
    if path.suffix.lower() == ".csv":
        raise InputError("Attacks on a real capture are written as a capture. Name it .pcap.")
    scene = overlay.attacks_on(overlay.survey(real), conditions, rng)
    write_frames(overlay.merged(read_frames(real), overlay.scene_frames(scene)), path)
    traffic.write_labels(scene, path)


def _log_of_messages(conditions: v2x.Conditions, rng: Rng, path: Path) -> None:
    v2x.write_messages(v2x.simulate_road(conditions, rng), path)


def _city(conditions: stations.Conditions, rng: Rng, path: Path) -> None:
    _city_under_load(None, conditions, rng, path)


def _city_under_load(
    real: stations.Profile | None, conditions: stations.Conditions, rng: Rng, path: Path
) -> None:
    write_reports(stations.simulate_stations(conditions, rng, real), "station", path)


def _fleet(conditions: vehicle.Conditions, rng: Rng, path: Path) -> None:
    names = [f"ev{number:03d}" for number in range(conditions.vehicles)]
    write_reports(reports_of(vehicle.simulate_fleet(conditions, rng), names), "vehicle", path)


def _attacked_drive(real: sensors.Drive, _: vehicle.Conditions, rng: Rng, path: Path) -> None:
    attacked = tamper(real.recording, real.sensors, Tampering(), rng)
    write_reports(reports_of(attacked, real.nodes), "vehicle", path)


_LOADS = _Base(read_profiles, {"days", "attackers"}, _city_under_load, "simulated, on a real load")
_DRIVES = _Base(sensors.real_drives, set(), _attacked_drive)
_SITES = _Base(site_folders, {"attackers", "mutation"}, _attacked_site)
_CAPTURES = _Base(traffic_files, {"attacks", "attack", "view"}, _attacked_capture)
_SIMULATORS = {
    "wireless": _Simulator(wireless.Conditions, _site, "site", "", 8, _SITES),
    "traffic": _Simulator(traffic.Conditions, _capture, "capture", ".pcap", 60, _CAPTURES),
    "v2x": _Simulator(v2x.Conditions, _log_of_messages, "log", ".csv", 8),
    "stations": _Simulator(stations.Conditions, _city, "log", ".csv", 1, _LOADS),
    "vehicle": _Simulator(vehicle.Conditions, _fleet, "drive", ".csv", 8, _DRIVES),
}
