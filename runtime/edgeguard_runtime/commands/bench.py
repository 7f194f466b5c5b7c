"""`edgeguard bench`: latency and memory on this machine."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable, Dict, List, Sequence, Tuple, Union

import numpy as np

from edgeguard_runtime.bench.footprint import footprint
from edgeguard_runtime.bench.latency import time_calls
from edgeguard_runtime.commands import arguments
from edgeguard_runtime.commands.text import table
from edgeguard_runtime.detector import Detector
from edgeguard_runtime.detector.examples import typical_ticks
from edgeguard_runtime.detector.model import Model, load_model
from edgeguard_runtime.detector.stream import capacity_for
from edgeguard_runtime.modelfile.locate import ModelName
from edgeguard_runtime.sources.recording import Tick


def bench(
    models: Union[ModelName, Sequence[ModelName]],
    backend: Union[str, Sequence[str]] = "native",
    nodes: int = 0,
    seconds: float = 1.0,
) -> List[Dict[str, Any]]:
    """Times `Detector.predict()` on ticks of `nodes` nodes, by default as many as in training."""
    paths = [models] if isinstance(models, (str, Path)) else models
    names = backend.split(",") if isinstance(backend, str) else backend
    runs = [(model, name) for model in map(load_model, paths) for name in names]
    opened = [_open(model, name, nodes) for model, name in runs]
    samples = time_calls([_cycle(detector, ticks) for detector, ticks in opened], seconds)

    rows = []
    for (model, name), (_, ticks), micros in zip(runs, opened, samples):
        load_ms, memory_kb = _cold_start(model, name, nodes)
        rows.append(
            {
                "model": model.name,
                "backend": name,
                "isa": model.isa if name == "native" else None,
                "precision": model.notes["precision"],
                "nodes": len(ticks[-1]["nodes"]),
                "edges": len(ticks[-1]["edges"]),
                "p50_us": round(float(np.percentile(micros, 50)), 2),
                "p99_us": round(float(np.percentile(micros, 99)), 2),
                "load_ms": round(load_ms, 2),
                "memory_kb": memory_kb,
                "rate_hz": round(1e6 / float(micros.mean()), 1),
                "energy_mj": None,
                "energy_above_idle_mj": None,
                "idle_mw": None,
                "energy_note": "not measured: EdgeGuard reads no power meter",
            }
        )
    return rows


def _open(model: Model, backend: str, nodes: int) -> Tuple[Detector, List[Tick]]:
    ticks = typical_ticks(model, nodes)
    return Detector(model, backend, *capacity_for(ticks)), ticks


def _cycle(detector: Detector, ticks: List[Tick]) -> Callable[[int], bool]:
    return lambda run: detector.predict(**ticks[run % len(ticks)]).alarm


def _cold_start(model: Model, backend: str, nodes: int) -> Tuple[float, int]:
    """Measured in a new process, where no engine is loaded and no freed memory can be reused."""
    command = [sys.executable, "-m", __name__, str(model.path), backend, str(nodes)]
    return json.loads(subprocess.check_output(command).decode())


def _first_verdict(path: str, backend: str, nodes: str) -> Detector:
    detector, ticks = _open(load_model(path), backend, int(nodes))
    detector.predict(**ticks[0])
    return detector


def add_command(commands: Any) -> None:
    parser = commands.add_parser("bench", help="measure latency and memory")
    arguments.add_model(parser, nargs="+")
    parser.add_argument("--backend", default="native", metavar="A,B", help="back ends to compare")
    parser.add_argument(
        "--nodes", type=arguments.count, default=0, help="nodes in a tick (default: as in training)"
    )
    parser.add_argument(
        "--seconds", type=arguments.positive, default=1.0, help="time for each back end"
    )
    arguments.add_json(parser)
    parser.set_defaults(run=_run)


def _run(args: Any) -> None:
    rows = bench(args.model, args.backend, args.nodes, args.seconds)
    if args.json:
        print(json.dumps(rows, indent=2))
        return
    shown = "model backend isa precision nodes edges p50_us p99_us load_ms memory_kb".split()  # noqa: SIM905
    print(
        table([shown] + [["-" if row[key] is None else row[key] for key in shown] for row in rows])
    )


if __name__ == "__main__":
    print(json.dumps(footprint(lambda: _first_verdict(*sys.argv[1:]))))
