"""`Detector.predict()` against ONNX Runtime and OpenVINO: same weights, same ticks, same run.

The target is held against the peers' engines alone, with their inputs made beforehand. Our time
covers the whole job: checking the tick, filling gaps, keeping state, thresholds and alarms.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np

import edgeguard
from benchmarks.figures import meets, print_table
from benchmarks.peers import ENGINES, tuned
from benchmarks.pretrain import trained
from edgeguard.datasets.wireless import to_recording
from edgeguard.models.dstf_gkan.network import DstfGkan
from edgeguard.models.dstf_gkan.options import Options
from edgeguard.simulators.wireless import PERIOD_S, Conditions, simulate_site
from edgeguard.training.checkpoint import Checkpoint
from edgeguard_export.layers import Dense, Width
from edgeguard_export.plan.ops import Plan
from edgeguard_export.plan.trace import trace
from edgeguard_export.targets.egm import digest
from edgeguard_runtime.bench.latency import time_calls
from edgeguard_runtime.sources.recording import Tick

NODES = 200
TARGETS = {"edge": 5, "paper": 2}


def changing_ticks(count: int = 16) -> list[Tick]:
    """Exactly NODES nodes each, numbered from 0, so that peers can be built for one shape."""
    site = simulate_site("", Conditions(nodes=NODES + 10, ticks=60), np.random.default_rng(77))
    recording, ticks = to_recording(site, PERIOD_S), []
    for index in range(40, 40 + count):
        tick = recording.tick(index)
        rows = np.full(len(site.nodes), -1)
        rows[tick["nodes"][:NODES]] = np.arange(NODES)
        edges = rows[tick["edges"]]
        kept = (edges >= 0).all(1)
        links = {"edges": edges[kept], "edge_features": tick["edge_features"][kept]}
        ticks.append({"features": tick["features"][:NODES], "nodes": np.arange(NODES), **links})
    return ticks


def plan_of(run: Path) -> Plan:
    """The plan that the run's model.egm was written from."""
    contents = edgeguard.inspect(run)
    widths = {name: Width(name, size) for name, size in contents["widths"].items()}
    network = DstfGkan(widths, len(contents["classes"]), Options())
    for layer in [
        each for each in network.modules() if isinstance(each, Dense) and not each.precise
    ]:
        layer.quantise(1.0)
    metrics = json.loads((run / "metrics.json").read_text())
    last = run / metrics["checkpoint"] / f"{metrics['stages'][-1]['name']}.safetensors"
    network.load_state_dict(Checkpoint.load(last).best)
    plan = trace(network, len(contents["features"]), len(contents["edge_features"]))
    assert digest(plan) == contents["digest"]
    return plan


def compare(run: Path, ticks: list[Tick]) -> float:
    detector, plan = edgeguard.Detector(run), plan_of(run)
    normal = np.array([detector.predict(**tick).probabilities[:, 0] for tick in ticks])
    peers = [peer for name in ENGINES if (peer := tuned(name, plan, ticks, normal))]
    calls = [call for peer in peers for call in (peer.engine_only, peer.from_raw_tick)]
    samples = time_calls([lambda i: detector.predict(**ticks[i % len(ticks)]).alarm, *calls], 3)
    ours, *theirs = map(np.median, samples)

    edges = np.mean([len(tick["edges"]) for tick in ticks])
    print(f"{run.name}: {plan.weight_count:,} weights, {NODES} nodes, {edges:.0f} edges\n")
    rows = [(f"EdgeGuard, {detector.model.isa}", "", f"{ours:.1f} us", "")]
    for peer, alone, raw in zip(peers, theirs[::2], theirs[1::2], strict=True):
        timed = (f"{micros:.0f} us ({micros / ours:.1f}x)" for micros in (alone, raw))
        rows.append((peer.name, next(timed), next(timed), str(peer.spelling)))
    print_table(("p50", "Engine alone", "From the raw tick", "Fastest spelling"), rows)
    return min(theirs) / ours


def main() -> bool:
    runs = {size: trained(size) for size in TARGETS}
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    ticks = changing_ticks()
    ratios = {size: compare(run, ticks) for size, run in runs.items()}
    os.sched_setaffinity(0, cores)
    results = [meets(f"times the fastest peer, {s}", ratios[s], TARGETS[s]) for s in TARGETS]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
