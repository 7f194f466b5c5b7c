"""Engines that run the network in place of the native kernels. The stream stays in C."""

import importlib
from pathlib import Path
from typing import Optional

from edgeguard_runtime.backends.step import Engine, Step
from edgeguard_runtime.errors import BackendError, InputError

__all__ = ["BACKENDS", "Engine", "Step", "open_engine"]

# Each but the first is a module here, with `open_engine(onnx_path, digest)`.
BACKENDS = ("native", "onnxruntime")


def open_engine(backend: str, model_path: Optional[Path], digest: str) -> Optional[Engine]:
    """None stands for the native kernels."""
    if backend not in BACKENDS:
        raise InputError(f"There is no back end {backend!r}. Choose from: {', '.join(BACKENDS)}.")
    if backend == "native":
        return None
    if model_path is None or not model_path.with_suffix(".onnx").exists():
        raise BackendError(
            f"The {backend} back end needs the .onnx file that was exported with {model_path}, "
            "beside it and under the same name."
        )
    try:
        module = importlib.import_module(f"{__name__}.{backend}")
    except ModuleNotFoundError as error:
        raise BackendError(
            f"The {backend} back end needs {error.name}: pip install {error.name}"
        ) from None
    return module.open_engine(model_path.with_suffix(".onnx"), digest)
