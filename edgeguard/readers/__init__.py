"""Reads and writes the files that users bring."""

from edgeguard.readers.site import read_site, write_site
from edgeguard.readers.table import read_table

__all__ = ["read_site", "read_table", "write_site"]
