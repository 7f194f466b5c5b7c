"""How long one sweep of a radio network takes: the default tick length."""

import numpy as np

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.site import Site

_SAMPLE = 200000  # reports; enough to see most links several times


def sweep_seconds(site: Site) -> float:
    """The usual interval between reports of one link, to two digits."""
    reports = site.reports
    link = (reports.src * len(site.nodes) + reports.dst)[:_SAMPLE]
    order = np.argsort(link, kind="mergesort")
    link, intervals = link[order], np.diff(reports.time[order])
    real = (np.diff(link) == 0) & (intervals > 0)
    link, intervals = link[1:][real], intervals[real]
    if not len(intervals):
        raise InputError(
            f"{site.name}: no link is reported twice, so the length of a sweep is unknown. "
            "Give it with --tick SECONDS."
        )
    # Intervals count by their length, so that retries and bursts count for nothing. Each link's
    # longest is left out if it has others, or one outage would outweigh the rest.
    order = np.lexsort((intervals, link))
    shorter = intervals[order][:-1][np.diff(link[order]) == 0]
    intervals = np.sort(shorter if len(shorter) else intervals)
    # Missed sweeps lengthen intervals, so the shortest common one is the sweep.
    elapsed = intervals.cumsum()
    common = intervals[np.searchsorted(elapsed, 0.15 * elapsed[-1])]
    single = intervals[(intervals > common / 1.5) & (intervals < common * 1.5)]
    return float(f"{np.median(single):.2g}")
