"""`edgeguard verify`: whether a model gives here the scores that it gave at export."""

from typing import Any, Dict

from edgeguard_runtime.commands import arguments
from edgeguard_runtime.detector import Detector
from edgeguard_runtime.errors import ModelFileError
from edgeguard_runtime.modelfile.locate import ModelName


def verify(model: ModelName, backend: str = "native") -> Dict[str, Any]:
    """Raises an error unless the file is whole and passes its self-test."""
    detector = Detector(model, backend)
    if not detector.model.self_test.ticks:
        raise ModelFileError(f"{model} was exported without a self-test.")
    return {
        "model": detector.model.name,
        "backend": backend,
        "isa": detector.model.isa if backend == "native" else None,
        "ticks": len(detector.model.self_test.ticks),
        "max_error": detector.self_test_error,
    }


def add_command(commands: Any) -> None:
    parser = commands.add_parser("verify", help="run a model's self-test on this machine")
    arguments.add_model(parser)
    arguments.add_backend(parser)
    parser.set_defaults(run=_run)


def _run(args: Any) -> None:
    passed = verify(args.model, args.backend)
    engine = passed["backend"] + (f" ({passed['isa']})" if passed["isa"] else "")
    print(
        f"{passed['model']} passes on {engine}: {passed['ticks']} ticks, "
        f"scores within {passed['max_error']:.1e} of PyTorch"
    )
