"""Which labels mean that nothing is wrong."""

import re
import unicodedata
from typing import Iterable

from edgeguard_runtime.sources.numerals import is_missing, plain_integer
from edgeguard_runtime.sources.recording import NORMAL

_NORMAL = re.compile(
    r"(normal|benign|legitimate)([ _-]?(traffic|final))?|no[ _-]?(attack|fault|failure)"
    r"|ok|healthy|nominal|good|none|no|false|0"
)
_JUST_ATTACK = ("1", "true", "yes", "attack", "malicious", "anomaly", "anomalous", "abnormal")


def is_normal(label: str) -> bool:
    """Every other label is an attack, whether or not a model knows it."""
    # The KDD data sets end each label with a full stop.
    plain = plain_integer(unicodedata.normalize("NFKC", label).strip()).rstrip(".").lower()
    return bool(_NORMAL.fullmatch(plain))


def is_binary(labels: Iterable[str]) -> bool:
    """Whether these only say if there is an attack, and not which."""
    return all(class_name(label).lower() in (NORMAL, "", *_JUST_ATTACK) for label in labels)


def class_name(label: str) -> str:
    """NORMAL however that is spelled, nothing for an empty label, and otherwise the label."""
    if is_normal(label):
        return NORMAL
    return "" if is_missing(label) else plain_integer(label)
