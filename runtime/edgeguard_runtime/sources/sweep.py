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
    intervals = np.diff(reports.time[:_SAMPLE][order])[np.diff(link[order]) == 0]
    intervals = intervals[intervals > 0]
    if not len(intervals):
        raise InputError(
            f"{site.name}: no link is reported twice, so the length of a sweep is unknown. "
            "Give it with --tick SECONDS."
        )
    # Missed sweeps lengthen intervals, so only those near the shortest common one count.
    single = intervals[intervals < 1.5 * np.percentile(intervals, 25)]
    return float(f"{np.median(single):.2g}")
