"""Which hosts of a capture or a flow log attack, and which are attacked."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgeguard.readers.table import read_table
from edgeguard_runtime.alerts.events import SOURCE, VICTIM
from edgeguard_runtime.sources.cells import Text
from edgeguard_runtime.sources.columns import LABEL, NODE, Column, Kind
from edgeguard_runtime.sources.flows import Flows
from edgeguard_runtime.sources.recording import NORMAL

_COLUMNS = (
    NODE._replace(aliases=("address", "ip", "host")),
    Column("start", Kind.TIME, unit="s"),
    Column("end", Kind.TIME, unit="s"),
    LABEL._replace(aliases=("role",)),
)


class Episodes(NamedTuple):
    hosts: Text  # addresses
    starts: np.ndarray  # seconds
    ends: np.ndarray
    victim: np.ndarray  # bool; otherwise a source


def read_episodes(path: Path) -> Episodes:
    """An empty start or end leaves that side open."""
    table = read_table(path, _COLUMNS)
    roles = table.text["label"].map(str.lower)
    unknown = roles.where(lambda role: role not in (SOURCE, VICTIM))
    table.refuse(unknown, "label", f"is neither {SOURCE} nor {VICTIM}.")
    starts = np.nan_to_num(table.numbers["start"], nan=-np.inf)
    ends = np.nan_to_num(table.numbers["end"], nan=np.inf)
    table.refuse(ends < starts, "end", "is before its start.")
    return Episodes(table.text["node"], starts, ends, roles.where(VICTIM.__eq__))


def episodes_in(flows: Flows) -> Episodes:
    """The sender of a flow that is labelled as an attack is a source, and its receiver a victim."""
    assert flows.labels is not None
    attack = flows.labels.where(lambda label: label not in (NORMAL, ""))
    senders, receivers = flows.senders, flows.receivers
    codes = [senders.codes[attack], receivers.codes[attack].astype(int) + len(senders.distinct)]
    hosts = Text(senders.distinct + receivers.distinct, np.concatenate(codes))
    starts, ends = flows.times[attack], (flows.times + flows.durations)[attack]
    return Episodes(
        hosts, np.tile(starts, 2), np.tile(ends, 2), np.repeat([False, True], len(starts))
    )
