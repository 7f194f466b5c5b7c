"""From the paths that users give to labelled recordings, for each kind of data."""

from edgeguard.datasets import wireless
from edgeguard.datasets.wireless import FOLDS

__all__ = ["FOLDS", "KINDS"]

# Each module has `load(paths, tick)` and `split(paths, test_paths, tick, seed, fold)`.
KINDS = {"wireless": wireless}
