"""GraphFedAI's alerts on real captures, none of which it was trained on, and on simulated ones.

python -m benchmarks.packets [MODEL]
"""

import datetime
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import edgeguard
from benchmarks.figures import DATA, meets, print_table
from edgeguard.datasets import overlay
from edgeguard.readers.frames import Frame, read_frames
from edgeguard.simulators import traffic
from edgeguard_runtime.alerts.events import VICTIM, Event
from edgeguard_runtime.commands.watch.job import Job
from edgeguard_runtime.commands.watch.traffic import watch_ticks
from edgeguard_runtime.detector.model import Model, load_model
from edgeguard_runtime.detector.traffic import FILE_KEY, Traffic

PACKETS = DATA / "packets"
THIN = ("CIC-DDoS-2019-WebDDoS", "amp.TCP.syn")
BUSY = ("flash-crowd", "web-server", "dns-server", "dns-resolver", "mqtt-broker")
_PHASES = (0.05, 0.3, 0.55, 0.8, 0.99)  # of a tick, at which an attack starts
_SCENES = 40


def alerts(model: Model, frames: Iterable[Frame]) -> list[Event]:
    counters = Traffic(key=FILE_KEY)
    return list(watch_ticks(Job(model), counters, counters.feed_frames(frames), ""))


def delay(events: list[Event], victim: str, start: float) -> float:
    """Until an alert names the victim; infinite if none does."""
    named = (event["timestamp"] for event in events if event["dest_ip"] == victim)
    times = (datetime.datetime.fromisoformat(stamp).timestamp() - start for stamp in named)
    return min((seconds for seconds in times if seconds >= 0), default=np.inf)


def real_attacks(model: Model) -> bool:
    benign = list(read_frames(PACKETS / "benign" / "philips-hue-bridge.pcap"))
    rows, slowest = [], 0.0
    for path in sorted((PACKETS / "attack").iterdir()):
        victim = overlay.survey(path).received.most_common(1)[0][0]
        delays, counts = [], []
        for number, phase in enumerate(_PHASES, 1):
            start = benign[0].time // 1 + 100 * number + phase
            events = alerts(model, overlay.merged(benign, overlay.moved(path, start)))
            delays.append(delay(events, victim, start))
            counts.append(len(events))
        rows.append((path.name, f"{min(delays):.2f} to {max(delays):.2f}", max(counts)))
        slowest = slowest if path.name.startswith(THIN) else max(slowest, *delays)
    print_table(("Capture", "Seconds to an alert that names the victim", "Most alerts"), rows)
    return meets("seconds to name a fast attack's victim, at worst", slowest, most=2)


def real_benign(model: Model) -> bool:
    paths = [*(PACKETS / "benign").iterdir(), *(PACKETS / "link-types").iterdir()]
    events = [(path.name, e) for path in sorted(paths) for e in alerts(model, read_frames(path))]
    for name, event in events:
        print(name, event)
    return meets(f"alerts on {len(paths)} benign captures", len(events), most=0)


def busy_servers(model: Model) -> bool:
    rows = []
    for number, activity in enumerate(BUSY):
        rng, tripped, alerted = np.random.default_rng([3, number]), 0, 0
        while tripped < _SCENES:
            scene = traffic.simulate_scene(traffic.Conditions(attacks=0, benign=activity), rng)
            if traffic.simple_rule(scene.packets):
                tripped += 1
                alerted += bool(alerts(model, overlay.scene_frames(scene)))
        rows.append((activity, tripped, alerted))
    print_table(("Simulated, no attack", "Trip the simple rule", "Raise an alert"), rows)
    return meets("busy scenes with an alert", sum(row[2] for row in rows), most=0)


def simulated_attacks(model: Model) -> None:
    rows = []
    for number, kind in enumerate(traffic.ATTACKS):
        rng, found = np.random.default_rng([4, number]), Counter[str]()
        for _ in range(_SCENES):
            scene = traffic.simulate_scene(traffic.Conditions(attacks=1, attack=kind), rng)
            episode = scene.episodes[scene.episodes["label"] == VICTIM][:1]
            (victim,) = traffic.address_names(episode["node"])
            seconds = delay(alerts(model, overlay.scene_frames(scene)), victim, 0)
            rule = victim in traffic.simple_rule(scene.packets)
            found.update(ever=int(seconds < np.inf), soon=int(seconds <= episode["start"][0] + 2))
            found.update(rule=int(rule))
        rows.append((kind, found["ever"], found["soon"], found["rule"]))
    print_table((f"Of {_SCENES} simulated", "Victim named", "Within 2 s", "Simple rule"), rows)


def main(name: str | Path = "graphfed") -> bool:
    model = load_model(name)
    results = [real_attacks(model), real_benign(model), busy_servers(model)]
    simulated_attacks(model)
    small = meets("KB of model.egm", edgeguard.inspect(name)["bytes"] / 1000, most=200)
    return all(results) and small


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
