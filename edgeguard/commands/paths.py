"""Commands take one path or several."""

import os
from collections.abc import Sequence
from pathlib import Path

Paths = str | Path | Sequence[str | Path]


def as_paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(each) for each in given]
