"""Reads and writes the files that users bring."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgeguard.readers.site import read_site, write_site
    from edgeguard.readers.table import read_table

__all__ = ["read_site", "read_table", "write_site"]


def __getattr__(name: str) -> Any:
    """Loads on first use, so that `fastest` can do without polars."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "table" if name == "read_table" else "site"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
