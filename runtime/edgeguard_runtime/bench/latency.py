"""Times calls against each other."""

import gc
import time
from typing import Any, Callable, List, Sequence

import numpy as np

_TURN_S = 0.05
_WARM_UP_CALLS = 10


def time_calls(calls: Sequence[Callable[[int], Any]], seconds: float) -> List[np.ndarray]:
    """Microseconds for each run of each call, over about `seconds` for each.

    The calls take turns, so that a change in clock speed or load falls on all alike. A call is
    given the number of its run, by which it can vary its input.
    """
    samples: List[List[float]] = [[] for _ in calls]
    clock = time.perf_counter
    collecting = gc.isenabled()
    gc.disable()
    try:
        for _ in range(max(1, round(seconds / _TURN_S))):
            for call, taken in zip(calls, samples):
                for run in range(_WARM_UP_CALLS):
                    call(run)
                end = clock() + _TURN_S
                start = 0.0
                while start < end:
                    run = len(taken)
                    start = clock()
                    call(run)
                    taken.append(clock() - start)
    finally:
        if collecting:
            gc.enable()
    return [np.array(taken) * 1e6 for taken in samples]
