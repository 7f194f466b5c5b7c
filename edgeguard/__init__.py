"""Train, compress and run intrusion detectors on small devices.

This file also runs on a device's Python 3.6, so it loads the commands only when they are asked for.
"""

from typing import Any

from edgeguard_runtime import __version__
from edgeguard_runtime.detector import Detector, RadioLinks, Result, Traffic
from edgeguard_runtime.errors import (
    BackendError,
    EdgeGuardError,
    ExportError,
    InputError,
    ModelFileError,
    StateError,
)

__all__ = [
    "BackendError",
    "Detector",
    "EdgeGuardError",
    "ExportError",
    "InputError",
    "ModelFileError",
    "RadioLinks",
    "Result",
    "StateError",
    "Traffic",
    "__version__",
]


def __getattr__(name: str) -> Any:
    """Every command is also a function: `edgeguard.train(...)`."""
    from edgeguard.commands import COMMANDS, function

    if name not in COMMANDS:
        raise AttributeError(f"module 'edgeguard' has no attribute {name!r}")
    return function(name)
