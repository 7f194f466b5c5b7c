"""`edgeguard evaluate`: the quality of an exported model."""

from edgeguard.commands.paths import Paths, as_paths
from edgeguard.datasets import KINDS
from edgeguard.datasets.request import Request
from edgeguard.evaluation.metrics import Metrics, measure
from edgeguard.evaluation.runtime import run
from edgeguard_runtime.detector.model import load_model
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.modelfile.locate import ModelName
from edgeguard_runtime.sources.recording import joined_truth


def evaluate(
    model: ModelName, data: Paths, tick: float | None = None, label: str | None = None
) -> Metrics:
    """The quality of an exported model on all of `data`, run through the device library."""
    loaded = load_model(model)
    if loaded.notes.get("data") not in KINDS:
        raise InputError(f"{loaded.name} takes data that EdgeGuard has no reader for.")
    # Injected attackers are drawn from the nodes that the model's training held out.
    request = Request(tick, label, fold=loaded.notes.get("fold", 0))
    recordings, description = KINDS[loaded.notes["data"]].load(as_paths(data), request)
    result = run(loaded, recordings)
    metrics = measure(joined_truth(recordings, loaded.classes), result.prediction())
    return {**metrics, "alarms": result.alarms(), "data": description}
