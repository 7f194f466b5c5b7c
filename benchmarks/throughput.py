"""`detect` on large captures, against a bare libpcap loop; and on flow tables, against pandas with
LightGBM."""

import gzip
import os
import subprocess
import sys
import time
from pathlib import Path

import lightgbm
import numpy as np

import edgeguard
from benchmarks.figures import DATA, WORK, meets, print_table
from edgeguard.datasets.overlay import survey
from edgeguard.readers import read_table
from edgeguard.readers.frames import pcap_header
from edgeguard.simulators import traffic
from edgeguard_runtime.sources.records import read_records
from edgeguard_runtime.sources.roles import feature_name

EDGEGUARD = Path(sys.executable).with_name("edgeguard")
_GIGABIT_RATE = 1_488_095  # the smallest frames a second
_FLOOD_PACKETS, _MIXED_PACKETS = 10_000_000, 3_000_000
_PANDAS = """
import sys, lightgbm, pandas
booster = lightgbm.Booster(model_file=sys.argv[1])
frame = pandas.read_csv(sys.argv[2], usecols=list(map(int, sys.argv[3:])))
print((booster.predict(frame.to_numpy("float32")) > 0.5).sum())
"""


def flood(sources: int) -> Path:
    """Spoofed SYNs that fill a gigabit link."""
    path = WORK / f"flood-{sources}.pcap"
    syn = bytes.fromhex(
        "020000000001 020000000002 0800 45000028 00000000 40060000 00000000 0a000001"
        "00000050 00000000 00000000 50020400 00000000"
    )
    layout = [("record", "<u4", 4), ("a", "V26"), ("source", ">u4"), ("b", "V4"), ("port", ">u2")]
    frame = np.frombuffer(bytes(16) + syn, np.dtype([*layout, ("c", "V18")]))
    with path.open("wb") as file:
        file.write(pcap_header(len(syn)))
        for numbers in np.split(np.arange(_FLOOD_PACKETS), 20):
            frames = np.repeat(frame, len(numbers))
            frames["record"][:] = 0, 0, len(syn), 60
            frames["record"][:, :2] = np.stack(divmod(numbers * 10**6 // _GIGABIT_RATE, 10**6), 1)
            frames["source"] = (numbers % sources + 1) * 2654435761 % (1 << 32)
            frames["port"] = 1024 + numbers * 7919 % 60000
            file.write(frames.data)
    return path


def mixed(together: int) -> Path:
    """Simulated scenes of every kind, `together` of them at a time."""
    rng, parts = np.random.default_rng(5), list[np.ndarray]()
    while sum(map(len, parts)) < _MIXED_PACKETS:
        scene = traffic.simulate_scene(traffic.Conditions(seconds=60), rng)
        scene.packets["time"] += 60 * (len(parts) // together) - scene.packets["time"][0]
        parts.append(scene.packets)
    packets, path = np.concatenate(parts), WORK / f"mixed-{together}.pcap"
    traffic.write_scene(
        traffic.Scene(packets[np.argsort(packets["time"])], scene.episodes[:0]), path
    )
    return path


def timed(*command: object) -> tuple[float, int]:
    """The best of three, in seconds; and the most resident kilobytes."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        # Through GNU time, since a child of this process would start with its peak.
        report = ["/usr/bin/time", "-f", "%M", *map(str, command)]
        done = subprocess.run(report, check=True, capture_output=True, text=True)
        times.append(time.perf_counter() - start)
    return min(times), int(done.stderr.split()[-1])


def captures() -> bool:
    bare = WORK / "read_pcap"
    source = Path(__file__).with_name("read_pcap.c")
    subprocess.run(["cc", "-O2", source, "-l:libpcap.so.0.8", "-o", bare], check=True)
    cases = {
        "Flood, 1,000 sources": flood(1000),
        "Flood, 10 million sources": flood(10_000_000),
        "100 networks at once": mixed(100),
        "One network at a time": mixed(1),
    }
    rows, rates, peaks = [], [], []
    for name, path in cases.items():
        ours = []
        for _ in range(3):
            start = time.perf_counter()
            list(edgeguard.detect("graphfed", path))
            ours.append(time.perf_counter() - start)
        least = min(float(subprocess.check_output([bare, path])) for _ in range(3))
        seconds, peak_kb = timed(EDGEGUARD, "detect", "graphfed", path)
        packets = survey(path).packets
        rates.append(packets / min(ours) / 1e6)
        peaks.append(peak_kb)
        speeds = (f"{packets / each / 1e6:.1f}" for each in (min(ours), seconds, least))
        rows.append((name, *speeds, f"{least / min(ours):.2f}", f"{peak_kb / 1000:.1f}"))
        path.unlink()
    header = ("Million packets/s", "`detect()`", "The command", "Bare loop", "Ratio", "Peak MB")
    print_table(header, rows)
    results = [
        meets("million packets a second, at worst", min(rates), least=3),
        meets("MB more for 10 million sources", (peaks[1] - peaks[0]) / 1000, most=1),
    ]
    return all(results)


def tables() -> bool:
    files = sorted((DATA / "flows" / "cic-ddos2019").iterdir())
    parts = [gzip.decompress(file.read_bytes()).splitlines(keepends=True) for file in files]
    header, lines = parts[0][0], [line for part in parts for line in part[1:]]
    names = [feature_name(heading.strip()) for heading in header.decode().split(",")]
    features = [name for name in names if name in edgeguard.inspect("vanet-ddosnet")["features"]]
    places = [names.index(name) for name in features]

    known = [read_records(file, features, read_table=read_table) for file in files]
    attack = [each.labels.where(lambda label: label != "normal") for each in known if each.labels]
    rows = lightgbm.Dataset(np.vstack([each.features for each in known]), np.hstack(attack))
    trees, path = WORK / "lightgbm.txt", WORK / "flows.csv"
    lightgbm.train({"objective": "binary", "verbose": -1}, rows, 200).save_model(trees)

    table, ratios = [], []
    for count in (10_000, 200_000, 1_000_000):
        picks = np.arange(count) * len(lines) // count
        path.write_bytes(b"".join([header, *(lines[pick] for pick in picks)]))
        ours = timed(EDGEGUARD, "detect", "vanet-ddosnet", path)
        theirs = timed(sys.executable, "-c", _PANDAS, trees, path, *places)
        ratios.append(theirs[0] / ours[0])
        shown = (f"{seconds:.2f} s, {kb / 1000:.0f} MB" for seconds, kb in (ours, theirs))
        table.append((f"{count:,}", *shown, f"{ratios[-1]:.1f}"))
        path.unlink()
    print_table(("Rows", "`detect`", "pandas and LightGBM", "Times faster"), table)
    return meets("times faster than pandas and LightGBM, at worst", min(ratios), least=1)


def main() -> bool:
    WORK.mkdir(parents=True, exist_ok=True)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    fast = captures()
    os.sched_setaffinity(0, cores)
    return tables() and fast


if __name__ == "__main__":
    sys.exit(not main())
