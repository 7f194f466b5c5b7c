"""`edgeguard train`: data to a run folder."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from edgeguard.commands.paths import Paths, as_paths
from edgeguard.datasets import KINDS, kind_of
from edgeguard.datasets.request import Request
from edgeguard.evaluation.metrics import Metrics
from edgeguard.models import RECIPES
from edgeguard.pipeline.run import run_pipeline
from edgeguard.training.settings import Settings, Size
from edgeguard_runtime.errors import InputError


def train(
    model: str,
    data: Paths,
    out: str | Path = "run",
    test: Paths = (),
    label: str | None = None,
    size: Size = "edge",
    quick: bool = False,
    seed: int = 0,
    tick: float | None = None,
    fold: int = 0,
    options: Mapping[str, Any] | None = None,
    settings: Settings | None = None,
    time: str | None = None,
    node: str | None = None,
    rate: float | None = None,
    independent_rows: bool = False,
    sensors: Sequence[str] = (),
) -> Metrics:
    """Fills the run folder `out`, and returns what its metrics.json holds.

    `options` are the model's switches, and `settings` replace the default schedules. Called again
    with the same arguments, it resumes.
    """
    if model not in RECIPES:
        raise InputError(f"There is no model {model!r}. Choose from: {', '.join(RECIPES)}.")
    if size not in ("edge", "paper"):
        raise InputError(f"The size is edge or paper, not {size!r}.")
    if Path(out).is_file():
        raise InputError(f"{out} is a file. A run needs a folder.")
    recipe = RECIPES[model]
    chosen = _options(recipe.Options, options or {})
    settings = replace(settings or (recipe.quick if quick else recipe.full), size=size, seed=seed)
    request = Request(tick, label, seed, fold, time, node, rate, independent_rows)
    request = replace(request, sensors=tuple(sensors))
    kind = kind_of(as_paths(data), recipe.kinds, request)
    if sensors and kind != "sensors":
        raise InputError(f"{model} watches every column. Leave out --sensors.")
    split = KINDS[kind].split(as_paths(data), as_paths(test) if test else [], request)
    return run_pipeline(recipe, chosen, kind, split, settings, Path(out))


def _options(kind: Any, given: Mapping[str, Any]) -> Any:
    """Values may be text, as they are on the command line."""
    defaults = asdict(kind())
    for name in given.keys() - defaults.keys():
        raise InputError(f"There is no option {name!r}. Choose from: {', '.join(defaults)}.")
    return kind(**{name: _parsed(name, given[name], defaults[name]) for name in given})


def _parsed(name: str, value: Any, default: bool | float | str) -> bool | float | str:
    if isinstance(default, str):
        return str(value)
    if isinstance(default, bool):
        if str(value).lower() not in ("true", "false"):
            raise InputError(f"{name} must be true or false, not {value!r}.")
        return str(value).lower() == "true"
    with contextlib.suppress(TypeError, ValueError):
        if 0 <= float(value) < math.inf:
            return float(value)
    raise InputError(f"{name} must be a number, 0 or more, not {value!r}.")
