"""`edgeguard demo`: the pretrained detector at work."""

import numpy as np

from edgeguard.simulators.wireless import PERIOD_S, Conditions, simulate_site
from edgeguard_runtime.commands.bench import bench
from edgeguard_runtime.commands.text import table
from edgeguard_runtime.commands.watch.job import Job
from edgeguard_runtime.commands.watch.sites import watch_site
from edgeguard_runtime.detector.model import load_model


def demo() -> None:
    """Prints the pretrained detector's alerts on a simulated site, beside the truth."""
    conditions = Conditions(ticks=96, attackers=0.03, mutation=0.5, topology_change=0.3)
    site = simulate_site("demo", conditions, np.random.default_rng(2027))
    assert site.episodes is not None
    attackers = {
        site.nodes[n]: xy for n, xy in zip(site.episodes.node, site.episodes.position, strict=True)
    }
    print(
        f"dstf-gkan on a simulated mesh of {conditions.nodes} radios: "
        f"{len(site.reports.time):,} link reports in {conditions.ticks * PERIOD_S / 3600:g} hours, "
        f"{len(attackers)} rogue radios\n",
        flush=True,
    )

    rows = [("alarm at", "node", "mode", "score", "claims to be at", "located at", "really at")]
    alerts = list(watch_site(Job(load_model("dstf-gkan"), tick=PERIOD_S), site))
    for alert in alerts:
        found = alert["edgeguard"]
        node = found["node"]
        claim = _place(site.positions[site.nodes.index(node)])
        truth = _place(attackers[node]) if node in attackers else "(an honest node)"
        when, score = alert["timestamp"][11:16], f"{found['score']:.3f}"
        rows.append(
            (when, node, found["label"], score, claim, _place(found.get("location")), truth)
        )
    named = {alert["edgeguard"]["node"] for alert in alerts}
    print(table(rows))
    print(
        f"\n{len(named & attackers.keys())} of {len(attackers)} rogue radios found; "
        f"{len(named - attackers.keys())} honest ones accused.",
        flush=True,
    )

    (timed,) = bench("dstf-gkan", seconds=0.3)
    print(
        f"Detector.predict() on {timed['nodes']} nodes and {timed['edges']:,} edges: "
        f"{timed['p50_us']:.0f} us here (p99 {timed['p99_us']:.0f} us; "
        f"{timed['precision'].upper()}, {timed['isa']}, one thread)."
    )


def _place(xy: np.ndarray | list[float] | None) -> str:
    return "-" if xy is None or np.isnan(xy[0]) else f"{xy[0]:.0f}, {xy[1]:.0f} m"
