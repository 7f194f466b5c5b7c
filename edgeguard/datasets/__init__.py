"""From the paths that users give to labelled recordings, for each kind of data."""

from edgeguard.datasets import wireless

# Each module has `load(paths, request)` and `split(paths, test_paths, request)`.
KINDS = {"wireless": wireless}
