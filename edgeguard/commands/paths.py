"""Commands take one path or several."""

import os
from collections.abc import Sequence
from pathlib import Path

from edgeguard_runtime.errors import InputError

Paths = str | Path | Sequence[str | Path]


def as_paths(given: Paths) -> list[Path]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    if not paths:
        raise InputError("No data was given. Name a file or a folder.")
    return [Path(each) for each in paths]
