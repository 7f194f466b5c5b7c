"""Choosing a network's inputs by name."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.columns import heading_key


def pick(x: Tensor, names: Sequence[str], *wanted: str) -> Tensor:
    """The columns of `x`, which are `names`, that are `wanted`."""
    places = enumerate(map(names.index, wanted))
    runs = ([at for _, at in run] for _, run in itertools.groupby(places, lambda p: p[1] - p[0]))
    return torch.cat([x[:, run[0] : run[-1] + 1] for run in runs] or [x[:, :0]], 1)


def named(setting: str, features: Sequence[str]) -> list[str]:
    """The features in a list with commas, however they are spelled there."""
    spelled = {heading_key(name): name for name in features}
    given = [name for name in setting.split(",") if name.strip()]
    for name in given:
        if heading_key(name) not in spelled:
            raise InputError(f"There is no feature {name!r}. Choose from: {', '.join(features)}.")
    return [spelled[heading_key(name)] for name in given]
