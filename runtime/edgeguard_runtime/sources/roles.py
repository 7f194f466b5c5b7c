"""What each column of a table is for, going by its heading."""

import re
from pathlib import Path
from typing import Dict, List, NamedTuple, Optional, Sequence

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources import exporters
from edgeguard_runtime.sources.columns import NODE, heading_key

LABELS = (
    "detailed-label", "attack_type", "attack_cat", "attack_name", "label", "attack",
    "attack_label", "is_attack", "anomaly", "is_anomaly", "attack_state",
)  # fmt: skip
# Beside one of those, these are labels only if they agree with it on what is normal.
MAYBE_LABELS = ("type", "category", "class")

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "\u00b5s": 1e6, "\u03bcs": 1e6, "ns": 1e9}
_TIMES = [
    *exporters.STARTS,
    *(name + unit for name in ("time", "timestamp") for unit in ("", *_PER_SECOND)),
    *("datetime", "ts", "seconds", "start_time", "date"),
]
_NAMES = {heading_key(other): names[0] for names in exporters.SYNONYMS for other in names}
_REASONS = {
    heading_key(name): reason
    for reason, names in (
        *exporters.NOT_FEATURES.items(),
        (exporters.LABEL, LABELS),
        (exporters.TIMESTAMP, _TIMES),
    )
    for name in names
}
_CATEGORIES = {heading_key(name) for name in exporters.CATEGORIES}
# Each must match all of a heading's words.
_PATTERNS = (
    (exporters.IDENTIFIER, r"|unnamed \d+|index|idx|row|no|nr|(row|line|record) (no|num|number)"),
    (exporters.IDENTIFIER, r"(.* )?(id|uid|uuid|guid)|node|device|name|host|hostname"),
    (exporters.ADDRESS, r"(.* )?(ip|mac|oui|addr|address)|src|dst|source|destination"),
    (exporters.PORT, r"(.* )?(port|sport|dport)"),
    (exporters.TIMESTAMP, r"(.* )?(timestamp|time stamp|datetime|date|(first|last) seen)( .*)?"),
    (exporters.TIMESTAMP, r"(start|end|stop|unix|epoch|utc|local|gps) time( \w+)?|epoch"),
    (exporters.TIMESTAMP, r"time (secs?|seconds|min|minutes|h|hours|days|utc|local)"),
    (exporters.SEQUENCE, r"(.* )?(seq|sequence|checksum|crc)( (le|raw|no|num|number))?"),
    (exporters.LABEL, r"(.* )?labels?( .*)?"),
)


class Headings(NamedTuple):
    """The user's choice of columns, in place of the usual names."""

    time: Optional[str] = None
    node: Optional[str] = None
    label: Optional[str] = None


USUAL = Headings()


class Header:
    """Finds a file's headings by any of their spellings."""

    def __init__(self, path: Path, headings: List[str]) -> None:
        self.path = path
        self.headings = headings
        self._by_key: Dict[str, str] = {}
        for heading in headings:
            self._by_key.setdefault(heading_key(feature_name(heading)), heading)

    def find(self, *names: str) -> Optional[str]:
        return next(iter(self.find_all(names)), None)

    def find_all(self, names: Sequence[str]) -> List[str]:
        found = (
            name if name in self.headings else self._by_key.get(heading_key(feature_name(name)))
            for name in names
        )
        return [heading for heading in found if heading]

    def time(self, chosen: Optional[str]) -> Optional[str]:
        if chosen:
            return self._chosen(chosen, "--time")
        # A capital T is a temperature.
        return self.find(*_TIMES) or ("t" if "t" in self.headings else None)

    def node(self, chosen: Optional[str]) -> Optional[str]:
        if chosen:
            return self._chosen(chosen, "--node")
        # A bare `id` numbers the rows more often than it names a device.
        return self.find(*exporters.SENDERS, *(name for name in NODE.names if name != "id"))

    def labels(self, chosen: Optional[str]) -> List[str]:
        if chosen:
            return [self._chosen(chosen, "--label")]
        return self.find_all(LABELS) or self.find_all(["class"])

    def _chosen(self, name: str, option: str) -> str:
        heading = self.find(name)
        if heading is None:
            raise InputError(
                f"{self.path} has no column {name!r}. Give {option} one of {self.headings}."
            )
        return heading


def feature_name(heading: str) -> str:
    """One name for a column that versions of an exporter spell differently."""
    return _NAMES.get(heading_key(heading), heading)


def is_category(heading: str) -> bool:
    return heading_key(feature_name(heading)) in _CATEGORIES


def why_not_a_feature(heading: str) -> Optional[str]:
    words = " ".join(_words(heading))
    by_pattern = (reason for reason, pattern in _PATTERNS if re.fullmatch(pattern, words))
    return _REASONS.get(heading_key(heading)) or next(by_pattern, None)


def per_second(heading: str) -> float:
    """The unit of a time column, from its exporter or from the end of its heading."""
    units = {heading_key(name): unit for name, unit in exporters.PER_SECOND.items()}
    return units.get(heading_key(heading)) or _PER_SECOND.get("".join(_words(heading)[-1:]), 1)


def _words(heading: str) -> List[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())
