"""ONNX Runtime and OpenVINO on one thread, each tuned: the fastest spelling and precision that
still gives our scores."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import openvino

from benchmarks.spellings import PeerWriter, Shape, Spelling, choices, feeds, shape_of
from edgeguard_export.plan.ops import Kind, Plan
from edgeguard_runtime.backends.onnxruntime import open_session
from edgeguard_runtime.bench.latency import time_calls
from edgeguard_runtime.sources.recording import Tick

Feed = dict[str, np.ndarray]
Run = Callable[[Feed], list[np.ndarray]]  # returns the outputs, and the next state if there is one

# Loose, so that bfloat16 and unrounded inputs are allowed their speed.
_MEAN_SCORE_ERROR = 0.02


def onnx_runtime(model: bytes, plan: Plan) -> Run:
    session = open_session(model, exact=False)
    return lambda feed: session.run(None, feed)


def open_vino(precision: str) -> Callable[[bytes, Plan], Run]:
    def compile_model(model: bytes, plan: Plan) -> Run:
        core = openvino.Core()
        settings: dict[str, object] = {
            "INFERENCE_NUM_THREADS": 1,
            "NUM_STREAMS": 1,
            "ENABLE_CPU_PINNING": False,
        }
        settings |= {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": precision}
        if any(op.kind is Kind.CACHED_ATTENTION for op in plan.ops):
            settings["SNIPPETS_MODE"] = "DISABLE"  # that compiler crashes on the VAE's graph
        compiled = core.compile_model(core.read_model(model), "CPU", settings)
        request = compiled.create_infer_request()
        # Filling its own buffers is quicker than handing it a dictionary.
        inputs = {port.any_name: request.get_tensor(port).data for port in compiled.inputs}
        outputs = [request.get_tensor(port).data for port in compiled.outputs]
        infer = super(openvino.InferRequest, request).infer

        def run(feed: Feed) -> list[np.ndarray]:
            for name, values in feed.items():
                inputs[name][...] = values
            infer({}, False, False)
            return outputs

        return run

    return compile_model


ENGINES = {
    "ONNX Runtime": onnx_runtime,
    "OpenVINO": open_vino("f32"),
    "OpenVINO bf16": open_vino("bf16"),
}


@dataclass
class Peer:
    name: str
    spelling: str
    run: Run
    ticks: list[Tick]
    shape: Shape
    wanted: set[str]
    state: np.ndarray
    windows: np.ndarray

    def __post_init__(self) -> None:
        self.windows[:] = self.ticks[0]["features"][:, None]
        self._prepared = [self._feed(tick) for tick in self.ticks]

    def from_raw_tick(self, number: int) -> np.ndarray:
        return self._step(self._feed(self.ticks[number % len(self.ticks)]))

    def engine_only(self, number: int) -> np.ndarray:
        return self._step(self._prepared[number % len(self.ticks)])

    def _step(self, feed: Feed) -> np.ndarray:
        if "state" not in self.wanted:
            return self.run(feed)[0]
        feed["state"] = self.state
        outputs, self.state = self.run(feed)
        return outputs

    def _feed(self, tick: Tick) -> Feed:
        feed = feeds(tick, self.shape, self.wanted)
        if "windows" in self.wanted:
            newest = tick["features"][:, None]
            feed["windows"] = self.windows = np.concatenate([self.windows[:, 1:], newest], 1)
        return feed


def tuned(name: str, plan: Plan, ticks: list[Tick], normal: np.ndarray) -> Peer | None:
    """Varies one choice at a time until none helps. `normal` is our probability of that class."""
    shape, tried = shape_of(ticks), {}

    def trial(spelling: Spelling) -> tuple[float, Peer | None]:
        writer = PeerWriter(plan, shape, spelling)
        run = ENGINES[name](writer.serialised(), plan)
        state = np.zeros((shape.nodes, plan.state_width), np.float32)
        windows = np.zeros((shape.nodes, plan.window, plan.feature_count), np.float32)
        label = ", ".join(f"{choice}: {getattr(spelling, choice)}" for choice in choices(plan))
        peer = Peer(name, label, run, ticks, shape, set(writer.inputs), state, windows)
        error = np.abs(
            [peer.engine_only(i)[:, 0].copy() for i in range(len(ticks))] - normal
        ).mean()
        micros = float(np.median(time_calls([peer.engine_only], 0.2)[0]))
        print(f"  {name}, {label}: {micros:.0f} us, scores off by {error:.4f}", file=sys.stderr)
        return (micros, peer) if error <= _MEAN_SCORE_ERROR else (np.inf, None)

    best, before = Spelling(), None
    while best != before:
        before = best
        for choice, values in choices(plan).items():
            options = [replace(best, **{choice: value}) for value in values]  # type: ignore[arg-type]
            tried.update({option: trial(option) for option in options if option not in tried})
            best = min(options, key=lambda option: tried[option][0])
    return tried[best][1]
