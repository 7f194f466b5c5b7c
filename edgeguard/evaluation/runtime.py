"""An exported model's verdicts on recordings, through the library that devices run."""

from typing import NamedTuple

import numpy as np

from edgeguard.evaluation.metrics import Metrics, Prediction
from edgeguard_runtime.detector.binding import QUIET, RAISED
from edgeguard_runtime.detector.model import Model
from edgeguard_runtime.detector.result import supported
from edgeguard_runtime.detector.stream import Verdicts, stream_for
from edgeguard_runtime.sources.recording import Recording

_DAY_S = 86400


class Run(NamedTuple):
    model: Model
    recordings: list[Recording]
    verdicts: list[Verdicts]

    def output(self, name: str) -> np.ndarray:
        return np.concatenate([each.outputs[:, self.model.outputs[name]] for each in self.verdicts])

    def prediction(self) -> Prediction:
        return Prediction(
            np.concatenate([each.scores for each in self.verdicts]),
            np.concatenate([each.labels for each in self.verdicts]).astype(np.int64),
            locations_in({name: self.output(name) for name in self.model.outputs}),
        )

    def alarms(self) -> Metrics:
        """An alarm is false if it rises on a node that is not attacking then."""
        false_alarms = attackers = 0
        delays = []
        for recording, verdicts in zip(self.recordings, self.verdicts, strict=True):
            assert recording.truth is not None
            attacking, ticks = recording.truth.labels > 0, recording.row_ticks
            false_alarms += int(((verdicts.alarms == RAISED) & ~attacking).sum())
            nodes, onsets = np.unique(recording.nodes[attacking], return_index=True)
            sounding = attacking & (verdicts.alarms != QUIET)
            caught, firsts = np.unique(recording.nodes[sounding], return_index=True)
            attackers += len(nodes)
            delays += [
                *(ticks[sounding][firsts] - ticks[attacking][onsets][np.isin(nodes, caught)])
            ]
        days = sum(each.seconds for each in self.recordings) / _DAY_S
        distinct = {each.origin: each.seconds for each in self.recordings}
        return {
            "recorded_days": sum(distinct.values()) / _DAY_S,
            "stream_days": days,  # more, if a recording was copied to inject other attacks
            "false_alarms": false_alarms,
            "false_alarms_per_day": false_alarms / days if days else None,
            "attackers": attackers,
            "attackers_alarmed": len(delays),
            "median_ticks_to_alarm": float(np.median(delays)) if delays else None,
        }


def run(model: Model, recordings: list[Recording]) -> Run:
    """Each recording goes through a stream of its own."""
    return Run(model, recordings, [stream_for(model, each).run(each) for each in recordings])


def locations_in(outputs: dict[str, np.ndarray]) -> np.ndarray | None:
    return (
        supported(outputs["locations"], outputs.get("support")) if "locations" in outputs else None
    )
