"""Results as the Suricata-style records that log shippers already know."""

import datetime
import math
from typing import Any, Dict, NamedTuple, Optional, Sequence

from edgeguard_runtime.errors import InputError

Event = Dict[str, Any]

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)


class NodeVerdict(NamedTuple):
    model: str
    node: str
    label: str
    score: float
    attack: bool
    alarm: bool
    location: Optional[Sequence[float]]


def timestamp(seconds: float) -> str:
    try:
        return (_EPOCH + datetime.timedelta(seconds=seconds)).isoformat(timespec="microseconds")
    except OverflowError:
        raise InputError(f"{seconds:g} is no date. Times and --tick are in seconds.") from None


def verdict_event(when: str, verdict: NodeVerdict) -> Event:
    details = dict(verdict._asdict(), score=round(verdict.score, 6))
    if verdict.location is None or math.isnan(verdict.location[0]):
        del details["location"]
    else:
        details["location"] = [round(metres, 2) for metres in verdict.location]
    return {"timestamp": when, "event_type": "verdict", "edgeguard": details}


def alert_event(when: str, verdict: NodeVerdict) -> Event:
    event = verdict_event(when, verdict)
    event["edgeguard"]["role"] = "source"
    signature = f"EdgeGuard {verdict.model}: {verdict.label}"
    return dict(event, event_type="alert", alert={"signature": signature})
