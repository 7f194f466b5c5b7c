"""The columns that a reader wants, and how they are found in a file's header."""

import enum
import re
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple


class Kind(enum.Enum):
    TEXT = "text"  # names, which must be told apart letter for letter
    CATEGORY = "category"  # text that still serves if a letter was lost in decoding
    NUMBER = "number"
    TIME = "time"
    EITHER = "either"  # numbers or a category, as the cells show

    @property
    def is_text(self) -> bool:
        return self in (Kind.TEXT, Kind.CATEGORY)


class Column(NamedTuple):
    name: str
    kind: Kind
    aliases: Tuple[str, ...] = ()  # best first, for a file that has several
    unit: str = ""  # a heading may end in this unit, and in no other
    required: bool = True  # the heading must be there; its cells may still be empty
    heading: Optional[str] = None  # the user's choice, in place of the name and the aliases
    per_second: float = 1  # of a time that is written as a number
    single: bool = False  # float32 is precise enough, and a reader may give that
    advice: str = ""  # ends an error about a cell

    @property
    def names(self) -> Tuple[str, ...]:
        return (self.heading,) if self.heading else (self.name,) + self.aliases


TIME = Column("time", Kind.TIME, ("timestamp", "datetime", "ts", "t", "seconds"), unit="s")
NODE = Column("node", Kind.TEXT, ("node_id", "id", "device", "device_id", "mac", "name"))
LABEL = Column("label", Kind.TEXT, ("attack_type", "attack", "class"))


def heading_key(heading: str) -> str:
    """What is left of a heading without case, spaces and punctuation."""
    return re.sub(r"[^\w%]|_", "", heading).lower()


def match_columns(header: Sequence[str], columns: Sequence[Column]) -> Dict[str, List[int]]:
    """Where each column that is present lies: in several places if its heading is duplicated."""
    keys = [heading_key(heading) for heading in header]
    places = {}
    for column in columns:
        # `cpu_cycles` and `cpu-cycles` can be two columns.
        if column.heading in header:
            places[column.name] = [p for p, name in enumerate(header) if name == column.heading]
            continue
        spellings = [
            heading_key(name + unit) for name in column.names for unit in ("", column.unit)
        ]
        best = next((spelling for spelling in spellings if spelling in keys), None)
        if best is not None:
            places[column.name] = [place for place, key in enumerate(keys) if key == best]
    return places


def near_misses(header: Sequence[str], column: Column) -> List[str]:
    """Headings that begin like `column`, such as `delay (s)` for a delay in milliseconds."""
    names = column.names
    return [heading for heading in header if re.split(r"[\W_]", heading.lower())[0] in names]
