"""One function for each command. Each is imported when it is first asked for, torch and all."""

import importlib
from typing import Any

from edgeguard_runtime.errors import EdgeGuardError

_DEVICE, _WORKSTATION = "edgeguard_runtime.commands", __name__
COMMANDS = {
    **dict.fromkeys(("bench", "inspect", "verify"), _DEVICE),
    **dict.fromkeys(("demo", "detect", "evaluate", "simulate", "train"), _WORKSTATION),
}


def function(name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"{COMMANDS[name]}.{name}"), name)
    except ModuleNotFoundError as error:
        raise EdgeGuardError(
            f"`{name}` needs {error.name}. In EdgeGuard's folder, run: pip install '.[train]'"
        ) from None
