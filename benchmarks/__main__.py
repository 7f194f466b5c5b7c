import sys

from benchmarks import detection, flows, interfaces, latency, location, packets, throughput
from benchmarks.figures import DATA

if not DATA.exists():
    sys.exit(f"{DATA} does not exist. Set EDGEGUARD_DATA, as docs/benchmarks.md says.")
modules = detection, location, flows, packets, latency, throughput, interfaces
results = [module.main() for module in modules]
sys.exit(not all(results))
