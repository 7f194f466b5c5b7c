"""All that is reported of an exported model."""

from edgeguard.evaluation.events import find_events, measure_events
from edgeguard.evaluation.metrics import Metrics, measure
from edgeguard.evaluation.runtime import Run


def quality(result: Run) -> Metrics:
    truth = result.truth()
    figures = {**measure(truth, result.prediction()), "alarms": result.alarms()}
    if result.model.faults:
        figures["fault_alarms"] = result.alarms(faults=True)
    return {**figures, "events": measure_events(find_events(result), truth.classes)}
