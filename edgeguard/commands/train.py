from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from edgeguard.commands.paths import Paths, as_paths
from edgeguard.datasets import FOLDS, KINDS
from edgeguard.evaluation.metrics import Metrics
from edgeguard.models import RECIPES
from edgeguard.pipeline.run import run_pipeline
from edgeguard.pipeline.settings import QUICK, Settings, Size
from edgeguard_runtime.errors import InputError


def train(
    model: str,
    data: Paths,
    out: str | Path = "run",
    test: Paths = (),
    size: Size = "edge",
    quick: bool = False,
    seed: int = 0,
    tick: float | None = None,
    fold: int = 0,
    options: Mapping[str, Any] | None = None,
    settings: Settings | None = None,
) -> Metrics:
    """Fills the run folder `out`, and returns what its metrics.json holds.

    `options` are the model's switches, and `settings` replace the default schedules. Called again
    with the same arguments, it resumes.
    """
    if model not in RECIPES:
        raise InputError(f"There is no model {model!r}. Choose from: {', '.join(RECIPES)}.")
    if size not in ("edge", "paper") or seed < 0 or fold not in range(FOLDS):
        raise InputError(f"size is edge or paper, seed 0 or more, and fold 0 to {FOLDS - 1}.")
    recipe = RECIPES[model]
    chosen = _options(recipe.Options, options or {})
    settings = replace(settings or (QUICK if quick else Settings()), size=size, seed=seed)
    split = KINDS[recipe.data].split(as_paths(data), as_paths(test), tick, seed, fold)
    return run_pipeline(recipe, chosen, split, settings, Path(out))


def _options(kind: Any, given: Mapping[str, Any]) -> Any:
    """Values may be text, as they are on the command line."""
    defaults = {field.name: field.default for field in fields(kind)}
    values: dict[str, Any] = {}
    for name, value in given.items():
        if name not in defaults:
            raise InputError(f"There is no option {name!r}. Choose from: {', '.join(defaults)}.")
        switch = isinstance(defaults[name], bool)
        try:
            values[name] = (
                {"true": True, "false": False}[str(value).lower()] if switch else float(value)
            )
        except (KeyError, ValueError):
            wanted = "true or false" if switch else "a number"
            raise InputError(f"{name} must be {wanted}, not {value!r}.") from None
    return kind(**values)
