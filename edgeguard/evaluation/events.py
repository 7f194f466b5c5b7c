"""Quality by event: an unbroken run of one node's rows under one attack."""

from typing import NamedTuple

import numpy as np

from edgeguard.evaluation.metrics import Metrics, area_under, macro_f1, sweep
from edgeguard.evaluation.runtime import Run
from edgeguard_runtime.detector.binding import QUIET, RAISED

PROMPT_S = 2.0
SIZE_STEPS = (0, 0.125, 0.25, 0.375, 0.5, 0.75, 1, 2, np.inf)  # standard deviations


class Events(NamedTuple):
    labels: np.ndarray
    sizes: np.ndarray  # NaN if not known
    ticks: np.ndarray  # of the node's, from the first attacked one to the alarm; inf if none rose
    seconds: np.ndarray  # the same; NaN if there are no times
    named: np.ndarray  # the likeliest attack over the event, whose nth row counts n times
    peaks: np.ndarray  # the highest score
    clean_peaks: np.ndarray  # and that of as many rows just before, for events where all are clean

    @property
    def prompt(self) -> np.ndarray:
        return self.seconds < PROMPT_S - 1e-3


def find_events(run: Run) -> Events:
    """An event is caught when an alarm rises in it, or is on from an attack just before. A false
    alarm that was already on catches nothing."""
    truth, recordings = run.truth(), run.recordings
    files = np.repeat(np.arange(len(recordings)), [len(each.nodes) for each in recordings])
    nodes = np.concatenate([each.nodes for each in recordings])
    order = np.lexsort((nodes, files))
    times = np.concatenate([each.times[each.row_ticks] for each in recordings])[order]
    labels, attacked = truth.labels[order], truth.attacked[order]
    scores, alarms = run.joined("scores")[order], run.joined("alarms")[order]
    first = np.append(True, (np.diff(nodes[order]) != 0) | (np.diff(files[order]) != 0))

    bounds = np.flatnonzero(first | np.append(True, np.diff(labels) != 0))
    lengths, chosen = np.diff(bounds, append=len(labels)), attacked[bounds]
    starts, stops = bounds[chosen], (bounds + lengths)[chosen]
    follows = np.roll(attacked, 1) & (np.roll(labels, 1) != labels) & ~first
    rising = (alarms == RAISED) | (follows & (alarms != QUIET))
    rises = np.append(np.flatnonzero(rising), len(labels))
    rise = rises[np.searchsorted(rises, starts)]
    caught, seconds = rise < stops, times[np.minimum(rise, stops - 1)] - times[starts]
    after_clean = (~first[bounds] & (np.roll(labels[bounds], 1) == 0))[chosen]
    room = after_clean & (np.roll(lengths, 1) >= lengths)[chosen]
    before = zip(starts[room], stops[room], strict=True)
    ages = 1 + np.arange(len(labels)) - bounds.repeat(lengths)
    votes = np.add.reduceat(run.output("probabilities")[order, 1:] * ages[:, None], bounds)
    return Events(
        labels[starts],
        np.full(len(starts), np.nan) if truth.sizes is None else truth.sizes[order][starts],
        np.where(caught, rise - starts, np.inf),
        np.where(caught | np.isnan(seconds), seconds, np.inf),
        1 + votes[chosen].argmax(1),
        np.maximum.reduceat(scores, bounds)[chosen],
        np.array([scores[2 * start - stop : start].max() for start, stop in before]),
    )


def aftermath(run: Run, ticks: int) -> np.ndarray:
    """Masks the normal rows that come within `ticks` of a node's attack or fault."""
    masks = []
    for recording in run.recordings:
        assert recording.truth is not None
        order = np.argsort(recording.nodes, kind="stable")
        nodes, troubled = recording.nodes[order], recording.truth.labels[order] > 0
        rows = np.arange(len(order))
        last = np.maximum.accumulate(np.where(troubled, rows, 0))
        near = troubled[last] & ~troubled & (rows - last <= ticks) & (nodes[last] == nodes)
        masks.append(near[np.argsort(order)])
    return np.concatenate(masks)


def measure_events(events: Events, classes: list[str]) -> Metrics | None:
    """None if there are none."""
    if not len(events.labels):
        return None
    confusion = np.zeros((len(classes), len(classes)))
    np.add.at(confusion, (events.labels, events.named), 1)
    peaks = np.append(events.peaks, events.clean_peaks)
    steps = np.searchsorted(SIZE_STEPS, events.sizes, "right") - 1
    return {
        **_promptness(events, np.ones(len(events.labels), bool)),
        "auc": area_under(sweep(peaks, np.arange(len(peaks)) < len(events.peaks))),
        "type_macro_f1": macro_f1(confusion),
        "by_class": {
            classes[label]: _promptness(events, events.labels == label)
            for label in np.unique(events.labels)
        },
        "by_size": [
            {"from_sigma": SIZE_STEPS[step], **_promptness(events, steps == step)}
            for step in np.unique(steps[np.isfinite(events.sizes)])
        ],
    }


def _promptness(events: Events, chosen: np.ndarray) -> Metrics:
    caught, seconds = np.isfinite(events.ticks[chosen]), events.seconds[chosen]
    timed = not np.isnan(seconds).any()
    return {
        "count": int(chosen.sum()),
        "caught": float(caught.mean()),
        "caught_within_2_s": float(events.prompt[chosen].mean()) if timed else None,
        "median_seconds_to_alarm": (
            float(np.median(seconds[caught])) if timed and caught.any() else None
        ),
    }
