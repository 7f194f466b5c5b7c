"""Looks for what would make a score better than the detector: repeats, and telltale columns."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from edgeguard_runtime.sources.cells import Cells, Text
from edgeguard_runtime.sources.features import LeftOut
from edgeguard_runtime.sources.recording import NORMAL, Recording, joined_truth

_TELLTALE = 0.9  # balanced accuracy from one column
_ROWS_PER_CLASS = 5000
_FEWEST_ROWS = 10  # of a class that is judged
_BINS = 64
_NAMED = 8


def audit(
    left_out: LeftOut,
    train: list[Recording],
    validation: list[Recording],
    test: list[Recording],
    clues: list[Cells],
) -> list[str]:
    """`clues` has, for each training recording, columns that are not among its features."""
    return [*left_out_lines(left_out), _repeats(train, validation, test), *_telltales(train, clues)]


def row_hashes(cells: Cells) -> np.ndarray:
    return (
        pl.DataFrame([_series(cells[name]).alias(f"_{name}") for name in sorted(cells)])
        .hash_rows()
        .to_numpy()
    )


def _series(column: Text | np.ndarray) -> pl.Series:
    if isinstance(column, Text):
        return pl.Series(column.distinct, dtype=pl.String).gather(column.codes)
    return pl.Series(column)


def left_out_lines(left_out: LeftOut) -> Iterator[str]:
    reasons: dict[str, str] = {}
    for heading, reason in left_out:
        reasons.setdefault(heading or "(no heading)", reason)
    for reason in dict.fromkeys(reasons.values()):
        names = [heading for heading, why in reasons.items() if why == reason]
        yield f"Left out ({reason}): {', '.join(names)}."


def _repeats(*parts: list[Recording]) -> str:
    train, validation, test = (
        np.concatenate([pl.DataFrame(r.features, orient="row").hash_rows() for r in part])
        for part in parts
    )
    rows = np.concatenate([train, validation, test])
    duplicates = len(rows) - pl.Series(rows).n_unique()
    repeats = np.isin(test, train).sum()
    return (
        f"{duplicates:,} of {len(rows):,} rows ({duplicates / len(rows):.1%}) have the same "
        f"features as an earlier row. {repeats:,} of {len(test):,} test rows "
        f"({repeats / len(test):.1%}) repeat a training row."
    )


def _telltales(train: list[Recording], clues: list[Cells]) -> Iterator[str]:
    labels = joined_truth(train, [NORMAL]).labels
    rng = np.random.default_rng(0)
    groups = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    groups = [rows[:_ROWS_PER_CLASS] for rows in groups if len(rows) >= _FEWEST_ROWS]
    if len(groups) < 2:
        return
    rows = np.concatenate(groups)
    labels = labels[rows]
    values = np.concatenate([recording.features for recording in train])[rows]
    kept = dict(zip(train[0].feature_names, map(_bins, values.T), strict=True))
    others = {
        name: pl.concat([_series(cells[name]).cast(pl.String) for cells in clues])
        .gather(rows)
        .rank("dense")
        .to_numpy()
        for name in clues[0]
        if all(name in cells for cells in clues)
    }
    targets = {"attack from normal": np.minimum(labels, 1)} if labels.min() == 0 else {}
    if len(groups) > 2 or not targets:
        targets["the classes apart"] = labels
    lines = [
        f"{which} that alone tell {what} (balanced accuracy): {named}."
        for which, columns in (("Features", kept), ("Left-out columns", others))
        for what, target in targets.items()
        if (named := _best({name: _accuracy(bins, target) for name, bins in columns.items()}))
    ]
    yield from lines or [
        f"No single column gives the label with {_TELLTALE:.0%} balanced accuracy."
    ]


def _bins(values: np.ndarray) -> np.ndarray:
    """About equal shares of the rows. A common value gets a bin of its own, and so does NaN."""
    edges = np.unique(np.sort(values)[:: max(1, len(values) // _BINS)])
    return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")


def _accuracy(bins: np.ndarray, labels: np.ndarray) -> float:
    """Of a lookup table made from the even rows and tried on the odd, with classes balanced."""
    counts = np.zeros((2, bins.max() + 1, labels.max() + 1))
    np.add.at(counts, (np.arange(len(bins)) % 2, bins, labels), 1)
    counts = counts[:, :, counts.any(axis=(0, 1))]
    learnt, tried = counts / counts.sum(axis=1, keepdims=True)
    return float(
        np.take_along_axis(tried, learnt.argmax(axis=1)[:, None], 1).sum() / tried.shape[1]
    )


def _best(scores: dict[str, float]) -> str:
    names = sorted((n for n in scores if scores[n] >= _TELLTALE), key=lambda n: -scores[n])
    more = f", and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(f"{name} {scores[name]:.1%}" for name in names[:_NAMED]) + more
