"""Writes a message log."""

from pathlib import Path

import polars as pl

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.messages import NO_TYPE, OBSERVED, TYPES, Messages


def write_messages(log: Messages, path: str | Path) -> None:
    """Writes CSV from which `read_messages` gives the same values."""
    columns = {name: pl.Series(getattr(log, name)) for name in OBSERVED}
    columns["sender"] = pl.Series(log.senders)[log.sender]
    columns["type"] = pl.Series([None, *TYPES, "other"])[log.type - NO_TYPE]
    if log.label is not None:
        columns["label"] = pl.Series(log.classes)[log.label]
    frame = pl.DataFrame(columns).fill_nan(None).cast({"size": pl.Int64, "sequence": pl.Int64})
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        frame.write_csv(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error}. Choose another path.") from error
