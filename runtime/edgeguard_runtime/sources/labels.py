"""Which labels mean that nothing is wrong."""

_NORMAL = frozenset(("normal", "benign", "legitimate", "none", "no", "false", "0", "0.0"))


def is_normal(label: str) -> bool:
    """Every other label is an attack, whether or not a model knows it."""
    # The KDD data sets end each label with a full stop.
    return label.strip().rstrip(".").lower() in _NORMAL
