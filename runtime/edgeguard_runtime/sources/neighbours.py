"""Who is near whom in each tick, at a cost that follows the number of senders, not its square."""

from typing import Iterator, Tuple

import numpy as np

RANGE_M = 300.0
NEAREST = 8

_SEARCH_CELLS_M = tuple(RANGE_M / 3**level for level in (4, 3, 2, 1, 0))
_CROWD = 2 * NEAREST  # candidates taken from three of the finest cells
_COUNT_CELLS = 10  # across the range, when senders are counted
# A cell's key packs its tick (14 bits), its column (24) and its row (24).
_BLOCK_ROWS = 1 << 14
_SIDE = 1 << 24
_LIMIT_M = 2e7


class _Grid:
    """Points sorted by cell, so that cells above one another are one slice of `order`."""

    def __init__(self, tick: np.ndarray, x: np.ndarray, y: np.ndarray, cell_m: float) -> None:
        column, row = (np.floor(axis / cell_m).astype(np.int64) + _SIDE // 2 for axis in (x, y))
        keys = (tick * _SIDE + column) * _SIDE + row
        self.order = np.argsort(keys, kind="mergesort")
        self.keys = keys[self.order]

    def strip(self, keys: np.ndarray, across: int, reach: int) -> Tuple[np.ndarray, np.ndarray]:
        """The slices that lie `across` columns from `keys`, and up to `reach` cells up or down."""
        middle = keys + across * _SIDE
        return self.keys.searchsorted(middle - reach), self.keys.searchsorted(middle + reach + 1)


def nearest(tick: np.ndarray, x: np.ndarray, y: np.ndarray) -> Tuple[np.ndarray, np.ndarray]:
    """Pairs of rows, `(neighbour, row)`: by row, and then nearest first. `tick` must be sorted."""
    found = np.full((len(tick), NEAREST), -1, np.int64)
    for rows, points in _blocks(tick, x, y):
        block = _nearest_in_block(*points)
        found[rows] = np.where(block < 0, -1, rows[block])
    row, rank = np.nonzero(found >= 0)
    return found[row, rank], row


def in_range(
    tick: np.ndarray, x: np.ndarray, y: np.ndarray, values: np.ndarray
) -> Tuple[np.ndarray, np.ndarray]:
    """How many others are in range of each row, to within a cell, and the sum of their values."""
    counts, sums = np.full((2, len(tick)), np.nan)
    for rows, points in _blocks(tick, x, y):
        grid = _Grid(*points, cell_m=RANGE_M / _COUNT_CELLS)
        ordered = rows[grid.order]
        running = np.append(0, np.cumsum(values[ordered]))
        count, total = np.full(len(rows), -1), -values[ordered]
        for across in range(-_COUNT_CELLS, _COUNT_CELLS + 1):
            start, stop = grid.strip(grid.keys, across, int((_COUNT_CELLS**2 - across**2) ** 0.5))
            count += stop - start
            total += running[stop] - running[start]
        counts[ordered], sums[ordered] = count, total
    return counts, sums


def _blocks(
    tick: np.ndarray, x: np.ndarray, y: np.ndarray
) -> Iterator[Tuple[np.ndarray, Tuple[np.ndarray, np.ndarray, np.ndarray]]]:
    """Whole ticks of the rows that have a position, few enough to stay in cache."""
    located = np.flatnonzero(~np.isnan(x) & ~np.isnan(y))
    starts = np.unique(tick[located].searchsorted(tick[located[::_BLOCK_ROWS]]))
    for start, stop in zip(starts, np.append(starts[1:], len(located))):
        rows = located[start:stop]
        numbered = np.append(0, np.cumsum(np.diff(tick[rows]) > 0))
        east, north = (axis[rows].clip(-_LIMIT_M, _LIMIT_M) for axis in (x, y))
        yield rows, (numbered, east, north)


def _nearest_in_block(tick: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`[rows, NEAREST]`, padded with -1.

    Nine cells hold all that lies within one cell's width. A row is settled by the finest grid on
    which that is enough, so a crowd never reaches the coarse grids, where it would be slow.
    """
    found = np.full((len(tick), NEAREST), -1, np.int64)
    pending = np.ones(len(tick), bool)
    for cell_m in _SEARCH_CELLS_M:
        needed = NEAREST if cell_m < RANGE_M else 1
        grid = _Grid(tick, x, y, cell_m)
        asking = pending[grid.order]
        strips = np.array([grid.strip(grid.keys[asking], across, 1) for across in (-1, 0, 1)])
        starts, sizes = strips[:, 0], strips[:, 1] - strips[:, 0]
        hopeful = sizes.sum(0) > needed
        rows, starts, sizes = grid.order[asking][hopeful], starts[:, hopeful], sizes[:, hopeful]
        reach_m = np.full(len(rows), cell_m)
        if cell_m == _SEARCH_CELLS_M[0]:
            # More senders than can be there claim one spot, and any of them will do.
            reach_m[(sizes > _CROWD).any(0)] = RANGE_M
            sizes = np.minimum(sizes, _CROWD)

        asker = np.repeat(np.arange(len(rows)), sizes.sum(0))
        row = rows[asker]
        other = grid.order[np.repeat(starts.T.ravel(), sizes.T.ravel()) + _ranks(sizes.T.ravel())]
        distance = np.sqrt((x[row] - x[other]) ** 2 + (y[row] - y[other]) ** 2)
        near = (distance <= reach_m[asker]) & (other != row)
        counts = np.bincount(asker[near], minlength=len(rows))
        settled = counts >= needed
        pairs = np.flatnonzero(near & settled[asker])
        millimetres = (1000 * distance[pairs]).astype(np.int64)
        pairs = pairs[np.argsort(asker[pairs] << 20 | millimetres, kind="mergesort")]
        rank = _ranks(counts[settled])
        kept = pairs[rank < NEAREST]
        found[row[kept], rank[rank < NEAREST]] = other[kept]
        pending[rows[settled]] = False
    return found


def _ranks(sizes: np.ndarray) -> np.ndarray:
    """0, 1, 2 ... within each of several groups that lie end to end."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
