"""Which labels mean that nothing is wrong."""

from edgeguard_runtime.sources.numerals import is_missing, plain_integer
from edgeguard_runtime.sources.recording import NORMAL

_NORMAL = frozenset(
    ("normal", "benign", "benign_final", "benigntraffic", "legitimate", "none", "no", "false", "0")
)


def is_normal(label: str) -> bool:
    """Every other label is an attack, whether or not a model knows it."""
    # The KDD data sets end each label with a full stop.
    return plain_integer(label.strip()).rstrip(".").lower() in _NORMAL


def class_name(label: str) -> str:
    """NORMAL however that is spelled, nothing for an empty label, and otherwise the label."""
    if is_normal(label):
        return NORMAL
    return "" if is_missing(label) else plain_integer(label)
