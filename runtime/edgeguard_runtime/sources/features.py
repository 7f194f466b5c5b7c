"""Which of a table's columns become features, and their values as one matrix."""

import re
import zlib
from typing import Dict, List, Optional, Sequence, Tuple

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources import exporters
from edgeguard_runtime.sources.cells import Cells, Text
from edgeguard_runtime.sources.dates import is_date
from edgeguard_runtime.sources.numerals import is_missing, plain_integer
from edgeguard_runtime.sources.roles import Header

LeftOut = List[Tuple[str, str]]  # a heading, and why

MAX_CATEGORIES = 32
_BLOCK_ROWS = 2000  # turned from columns into rows while they are in cache
_PROTOCOL_NAMES = {str(number): name for name, number in exporters.PROTOCOLS.items()}
_ADDRESS = re.compile(
    r"\d+(\.\d+){3}(:\d+)?|[\da-f]{0,4}([:-][\da-f]{0,4}){5,7}|[\da-f:]*::[\da-f:]*"
)


def category(column: str, cell: str) -> str:
    """One spelling of a cell's value; nothing if it is missing."""
    value = plain_integer(cell.lower())
    if column == exporters.PROTOCOL:
        value = _PROTOCOL_NAMES.get(value, value)
    # Zeek writes T in one format and true in the other.
    return "" if is_missing(value) else {"true": "t", "false": "f"}.get(value, value)


def take(cells: Cells, rows: np.ndarray) -> Cells:
    return {name: column.take(rows) for name, column in cells.items()}


def find_features(tables: Sequence[Cells]) -> Tuple[List[str], LeftOut]:
    """The features that all of `tables` can supply, and the columns that give none."""
    features: List[str] = []
    left_out: LeftOut = []
    seen = set()
    for name in {name: None for cells in tables for name in cells}:
        parts = [cells[name] for cells in tables if name in cells]
        texts = [part for part in parts if isinstance(part, Text)]
        numbers = [part for part in parts if not isinstance(part, Text)]
        if len(parts) < len(tables):
            left_out.append((name, "not in every file"))
        elif texts and not all(np.isnan(part).all() for part in numbers):
            left_out.append((name, "text in some files and numbers in others"))
        elif texts:
            values = sorted({category(name, c) for text in texts for c in text.present()} - {""})
            reason = _why_not_one_hot(values)
            if reason:
                left_out.append((name, reason))
            else:
                features += [f"{name}={value}" for value in values]
        else:
            column = np.concatenate(numbers)
            digest = zlib.crc32(column.tobytes()), float(np.nansum(column))
            if digest in seen and not is_constant(column):
                left_out.append((name, exporters.COPY))
            else:
                features.append(name)
            seen.add(digest)
    return features, left_out


def is_constant(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return not len(known) or known.min() == known.max()


def columns_of(header: Header, features: Sequence[str]) -> Dict[str, Tuple[str, bool]]:
    """For the columns behind a model's features: the heading, and whether it is one-hot."""
    found, missing = {}, []
    for feature in features:
        name = feature if header.find(feature) else feature.partition("=")[0]
        heading = header.find(name)
        if heading:
            found[name] = heading, name != feature
        elif name not in missing:
            missing.append(name)
    if missing:
        more = f" and {len(missing) - 12} more" if len(missing) > 12 else ""
        raise InputError(
            f"{header.path} lacks columns that the model needs: "
            f"{', '.join(map(repr, missing[:12]))}{more}. "
            "Use the exporter or logger that the model was trained on, or train on these files."
        )
    return found


def encode(cells: Cells, features: Sequence[str], order: np.ndarray) -> np.ndarray:
    """float32 `[order, features]`, where `order` lists rows of `cells`. NaN is missing."""
    if not features:
        return np.empty((len(order), 0), np.float32)
    columns = [_values(cells, feature) for feature in features]
    count = len(columns[0])
    # Rows that `order` leaves out land in a spare one.
    places = np.full(count, len(order), np.int64)
    places[order] = np.arange(len(order))
    matrix = np.empty((len(order) + 1, len(columns)), np.float32)
    for start in range(0, count, _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        with np.errstate(over="ignore"):
            block = np.array([column[rows] for column in columns], np.float32)
        block[np.isinf(block)] = np.nan
        matrix[places[rows]] = block.T
    return matrix[:-1]


def _values(cells: Cells, feature: str) -> np.ndarray:
    name, _, value = (feature, "", "") if feature in cells else feature.partition("=")
    column = cells[name]
    if isinstance(column, Text):
        return column.where(lambda cell: category(name, cell) == value)
    # A category that is empty throughout a file reads as missing numbers.
    return np.zeros(len(column), bool) if value else column


def _why_not_one_hot(values: List[str]) -> Optional[str]:
    if any(_ADDRESS.fullmatch(value) for value in values[:MAX_CATEGORIES]):
        return exporters.ADDRESS
    if any(is_date(value) or re.fullmatch(r"\d+:\d\d[\d:.,]*", value) for value in values[:1]):
        return exporters.TIMESTAMP
    if len(values) > MAX_CATEGORIES:
        return f"text with more than {MAX_CATEGORIES} values"
    return None if values else "empty"
