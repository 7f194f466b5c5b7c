"""The note that `simulate` leaves beside its data, so that no figure passes for a real one."""

import json
from pathlib import Path
from typing import Any

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.records import ORIGIN_FILE

LABELLED = "with the labels given"
INJECTED = "recorded, assumed clean, with injected attackers"


def note_origin(data: Path, /, **origin: Any) -> None:
    """`data` is a folder or a single file."""
    _note_of(data).write_text(json.dumps(origin) + "\n")


def origin_of(data: Path) -> str:
    """What a labelled folder or file is."""
    notes = [note for note in (_note_of(data), data.parent / ORIGIN_FILE) if note.exists()]
    try:
        return str(json.loads(notes[0].read_text())["data"]) if notes else LABELLED
    except (ValueError, LookupError, TypeError):
        raise InputError(
            f"{notes[0]} does not say what the data is. "
            'Write {"data": "simulated"}, or delete it.'
        ) from None


def description(count: int, noun: str, origins: set[str]) -> str:
    return f"{count} {noun}{'s' * (count != 1)} ({'; '.join(sorted(origins))})"


def _note_of(data: Path) -> Path:
    return data / ORIGIN_FILE if data.is_dir() else data.with_suffix(f".{ORIGIN_FILE}")
