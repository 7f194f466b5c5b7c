import sys

from benchmarks import detection, interfaces, latency, location

results = [module.main() for module in (detection, latency, interfaces)]
if location.GRENOBLE.exists():
    results.append(location.main())
else:
    print(f"Location was not measured: the trace is not in {location.GRENOBLE}")
sys.exit(not all(results))
