"""`edgeguard evaluate`: the quality of an exported model."""

from edgeguard.commands.paths import Paths, as_paths
from edgeguard.datasets import KINDS
from edgeguard.datasets.request import Request
from edgeguard.evaluation.metrics import Metrics
from edgeguard.evaluation.quality import quality
from edgeguard.evaluation.robustness import under_damage
from edgeguard.evaluation.runtime import run
from edgeguard_runtime.detector.model import load_model
from edgeguard_runtime.errors import InputError
from edgeguard_runtime.modelfile.locate import ModelName


def evaluate(
    model: ModelName,
    data: Paths,
    tick: float | None = None,
    label: str | None = None,
    time: str | None = None,
    node: str | None = None,
    rate: float | None = None,
    independent_rows: bool = False,
    robustness: bool = False,
) -> Metrics:
    """The quality of an exported model on all of `data`, run through the device library.

    `robustness` adds its quality with missing values, noise, outages and other class shares.
    """
    loaded = load_model(model)
    if loaded.notes.get("data") not in KINDS:
        raise InputError(f"{loaded.name} takes data that EdgeGuard has no reader for.")
    # Injected attackers are drawn from the nodes that the model's training held out.
    fold, features = loaded.notes.get("fold", 0), tuple(loaded.features)
    # To a model that was trained on rows without a past, their order never matters.
    apart = independent_rows or not loaded.notes.get("ordered", True)
    request = Request(tick, label, 0, fold, time, node, rate, apart, features, (), loaded.notes)
    recordings, description = KINDS[loaded.notes["data"]].load(as_paths(data), request)
    if independent_rows and (loaded.window > 1 or loaded.state_width):
        recordings = [each.apart() for each in recordings]
    result = run(loaded, recordings)
    metrics = {**quality(result), "data": description}
    return {**metrics, "robustness": under_damage(result)} if robustness else metrics
