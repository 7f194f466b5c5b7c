"""`edgeguard simulate`: labelled data."""

import json
import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from edgeguard.datasets.wireless import ORIGIN_FILE
from edgeguard.readers import read_site, write_site
from edgeguard.simulators.attackers import Attack, inject, unsettle
from edgeguard.simulators.wireless import Conditions, simulate_site
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.site import Site
from edgeguard_runtime.sources.site_folder import site_folders
from edgeguard_runtime.sources.sweep import sweep_seconds

_DEFAULT_SITES = 8

_log = logging.getLogger("edgeguard")


def simulate(
    kind: str,
    out: str | Path,
    seed: int = 0,
    base: str | Path | None = None,
    sites: int | None = None,
    **conditions: Any,
) -> list[Path]:
    """Writes labelled sites and returns their folders: `out` itself, if there is only one.

    `conditions` are those of `edgeguard.simulators.wireless.Conditions`.
    """
    if kind != "wireless":
        raise InputError(f"There is no simulator {kind!r}. Choose from: wireless.")
    if seed < 0 or (sites is not None and sites < 1):
        raise InputError("The seed must be 0 or more, and sites 1 or more.")
    for name in conditions.keys() - asdict(Conditions()).keys():
        raise InputError(f"There is no condition {name!r}: only {', '.join(asdict(Conditions()))}.")
    out, chosen = Path(out), Conditions(**conditions)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already exists. Choose another path, or delete it.")
    made: Iterator[Site]
    if base is None:
        count = sites or _DEFAULT_SITES
        made = (simulate_site("", chosen, np.random.default_rng([seed, i])) for i in range(count))
        origin = {"data": "simulated", "seed": seed, **asdict(chosen)}
    else:
        if extra := conditions.keys() - {"attackers", "mutation"}:
            raise InputError(
                f"A real site has its own {' and '.join(sorted(extra))}; leave that out."
            )
        folders = site_folders(base)
        count = len(folders) * (sites or 1)
        made = _injected(folders, sites or 1, Attack(chosen.attackers, chosen.mutation), seed)
        origin = {"data": "recorded, with injected attackers", "seed": seed}

    written = [out / f"site-{i:03d}" for i in range(count)] if count > 1 else [out]
    for folder, site in zip(written, made, strict=True):
        write_site(site, folder)
        (folder / ORIGIN_FILE).write_text(json.dumps(origin) + "\n")
    _log.info("Wrote %d site%s to %s", count, "s" * (count > 1), out)
    return written


def _injected(folders: list[Path], copies: int, attack: Attack, seed: int) -> Iterator[Site]:
    for number, folder in enumerate(folders):
        site = read_site(folder)
        if site.episodes is not None and len(site.episodes.node):
            raise InputError(f"{folder} already has attackers. --base takes clean recordings.")
        period = sweep_seconds(site)
        for copy in range(copies):
            rng = np.random.default_rng([seed, number, copy])
            yield inject(unsettle(site, rng), period, attack, rng, true_positions=site.positions)
