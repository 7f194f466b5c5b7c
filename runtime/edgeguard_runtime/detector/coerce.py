"""From whatever a caller passes to the arrays that C takes. Arrays that already fit skip this."""

import datetime
import functools
import hashlib
import numbers
from typing import Any, List, Optional, Sequence, Tuple

import numpy as np

from edgeguard_runtime.errors import InputError

_FLOAT32_MAX = float(np.finfo(np.float32).max)


@functools.lru_cache(maxsize=1 << 16, typed=True)
def node_id(node: Any) -> int:
    """A name's id is its hash, so that it is the same after a reboot and needs no table."""
    if isinstance(node, str):
        digest = hashlib.blake2b(node.encode(errors="surrogatepass"), digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True)
    if isinstance(node, numbers.Integral) and -(1 << 63) <= int(node) < 1 << 64:
        return int(node) - (int(node) >= 1 << 63) * (1 << 64)
    raise InputError(f"A node id must be a 64-bit integer or a string, not {node!r}.")


def as_seconds(time: Any) -> float:
    if isinstance(time, np.datetime64):
        time = (time - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif isinstance(time, np.timedelta64):
        time = time / np.timedelta64(1, "s")
    elif isinstance(time, datetime.datetime):
        time = time.replace(tzinfo=time.tzinfo or datetime.timezone.utc).timestamp()
    if not isinstance(time, numbers.Real):
        raise InputError(f"A time must be a number of seconds or a date, not {time!r}.")
    return float(time)


def as_rows(values: Any, names: Sequence[str], what: str) -> np.ndarray:
    """Rows of numbers, from one row, many, or columns by name."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    elif hasattr(values, "keys") or hasattr(values, "columns"):  # also data frames and their rows
        values = _by_name(values, names, what)
    try:
        rows = np.asarray(values)
        if rows.dtype != np.float32:
            # A finite reading too large for float32 is large, not missing.
            rows = rows.astype(np.float64)
            rows = np.where(np.isinf(rows), rows, np.clip(rows, -_FLOAT32_MAX, _FLOAT32_MAX))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be rows of numbers: {error}.") from None
    if rows.ndim == 1 and rows.size in (0, len(names)):
        rows = rows.reshape(min(rows.size, 1), len(names))
    if rows.ndim != 2 or rows.shape[1] != len(names):
        raise InputError(
            f"{what} has shape {rows.shape}, but each row needs {len(names)} values: "
            f"{', '.join(names)}."
        )
    return np.array(rows, np.float32, order="C")


def as_ids(values: Any, width: int, what: str) -> Tuple[np.ndarray, Optional[List[Any]]]:
    """Ids in rows of `width`, and a flat list of what was given unless it was an integer array."""
    is_integers = isinstance(values, np.ndarray) and values.dtype.kind == "i"
    array = values if is_integers else np.array(values, object)
    if array.size and array.shape[1:] != ((width,) if width > 1 else ()):
        shape = "pairs of ids, one pair to a row" if width > 1 else "a flat list of ids"
        raise InputError(f"{what} has shape {array.shape}, but must be {shape}.")
    if is_integers:
        return np.array(array, np.int64, order="C").reshape(-1, width), None
    given = array.ravel().tolist()
    try:
        ids = np.fromiter(map(node_id, given), np.int64, len(given))
    except TypeError:
        raise InputError(f"{what} must hold only ids: integers or strings.") from None
    return ids.reshape(-1, width), None if ids.tolist() == given else given


def _by_name(columns: Any, names: Sequence[str], what: str) -> Any:
    missing = [name for name in names if name not in columns]
    if missing:
        raise InputError(
            f"{what} lacks {', '.join(map(repr, missing))}. Pass NaN for a reading that is missing."
        )
    try:
        return np.array([columns[name] for name in names], np.float64).T
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers, as many under each name: {error}.") from None
