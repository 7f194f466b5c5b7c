"""What opening a detector costs a process that has none yet."""

import os
import time
from pathlib import Path
from typing import Any, Callable, Tuple


def resident_kb() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024


def footprint(start: Callable[[], Any]) -> Tuple[float, int]:
    """Milliseconds that `start` takes, and the resident kilobytes that it leaves in use."""
    before_kb, before_s = resident_kb(), time.perf_counter()
    kept = start()
    cost = (time.perf_counter() - before_s) * 1e3, resident_kb() - before_kb
    del kept
    return cost
