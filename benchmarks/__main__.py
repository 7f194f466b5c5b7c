import sys

from benchmarks import (
    ablations,
    detection,
    faults,
    flows,
    interfaces,
    latency,
    location,
    packets,
    stations,
    throughput,
    vehicles,
)
from benchmarks.figures import DATA

if not DATA.exists():
    sys.exit(f"{DATA} does not exist. Set EDGEGUARD_DATA, as docs/benchmarks.md says.")
modules = (
    detection,
    location,
    flows,
    packets,
    stations,
    vehicles,
    faults,
    ablations,
    latency,
    throughput,
    interfaces,
)
results = [module.main() for module in modules]
sys.exit(not all(results))
