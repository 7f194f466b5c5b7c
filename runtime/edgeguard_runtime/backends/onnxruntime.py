"""ONNX Runtime on one CPU thread."""

import os
from pathlib import Path
from typing import Tuple, Union

import numpy as np

from edgeguard_runtime.backends.step import Engine, Step, graph_inputs
from edgeguard_runtime.errors import BackendError

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when the library loads

import onnxruntime


def open_session(model: Union[str, bytes], exact: bool = True) -> onnxruntime.InferenceSession:
    """`exact` keeps the optimiser from rewriting quantised layers, which changes their results."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # One thread: a pool would spin between ticks.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    if exact:
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def open_engine(path: Path, digest: str) -> Engine:
    try:
        session = open_session(str(path))
    except Exception as error:  # its errors share no other base
        raise BackendError(f"ONNX Runtime cannot load {path}: {error}") from None
    if session.get_modelmeta().custom_metadata_map.get("edgeguard_digest") != digest:
        raise BackendError(f"{path} belongs to another model. Copy both files from the same run.")
    wanted = [item.name for item in session.get_inputs()]

    def run(step: Step) -> Tuple[np.ndarray, np.ndarray]:
        inputs = graph_inputs(step)
        outputs, *state = session.run(None, {name: inputs[name] for name in wanted})
        return outputs, state[0] if state else step.state

    return run
