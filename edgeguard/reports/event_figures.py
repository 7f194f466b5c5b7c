"""The report's plots of events, and of a latent space."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from edgeguard.evaluation.events import PROMPT_S, SIZE_STEPS, Events
from edgeguard.reports.figures import to_svg
from edgeguard_runtime.sources.recording import Truth

_HALVES = ("cyber", "physical")
_POINTS_A_CLASS, _FEWEST_POINTS = 90, 10
_NAMED_CLASSES = 6


def detection_by_size(events: Events, classes: list[str]) -> bytes | None:
    if not np.isfinite(events.sizes).any():
        return None
    figure = Figure((10, 3.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    outcomes = {"Caught": np.isfinite(events.ticks), f"Within {PROMPT_S:g} s": events.prompt}
    steps = np.digitize(events.sizes, SIZE_STEPS)
    for axes, (title, caught) in zip(panels, outcomes.items(), strict=True):
        for name, chosen in _by_class(events, classes):
            bins = [chosen & (steps == step) for step in np.unique(steps[chosen])]
            sizes, shares = ([x[each].mean() for each in bins] for x in (events.sizes, caught))
            axes.plot(sizes, shares, ".-", label=name)
        axes.set(title=title, xlabel="Size (standard deviations)", ylim=(0, 1.03))
    panels[0].set_ylabel("Share of events")
    panels[0].legend(loc="lower right")
    return to_svg(figure)


def time_to_detect(events: Events, classes: list[str]) -> bytes | None:
    if not np.isfinite(events.ticks).any():
        return None
    figure = Figure((10, 3), layout="constrained")
    axes, timed = figure.subplots(), not np.isnan(events.seconds).any()
    delays = events.seconds if timed else events.ticks
    moments = np.linspace(0, max(np.quantile(delays[np.isfinite(delays)], 0.99), 1), 200)
    for name, chosen in _by_class(events, classes):
        caught = np.searchsorted(np.sort(delays[chosen]), moments, "right")
        axes.step(moments, caught / chosen.sum(), where="post", label=name)
    unit = "Seconds" if timed else "Rows"
    axes.set(xlabel=f"{unit} since the attack began", ylabel="Share with an alarm", ylim=(0, 1.03))
    axes.legend(loc="lower right")
    return to_svg(figure)


def latent_maps(outputs: dict[str, np.ndarray], truth: Truth) -> bytes | None:
    """t-SNE of each half, over the same number of rows from each class."""
    rng, present = np.random.default_rng(0), np.unique(truth.labels)
    groups = [rng.permutation(np.flatnonzero(truth.labels == c))[:_POINTS_A_CLASS] for c in present]
    rows = np.concatenate(groups)
    if not outputs.keys() >= set(_HALVES) or len(rows) < _FEWEST_POINTS:
        return None
    figure = Figure((10, 4.6), layout="constrained")
    for axes, half in zip(figure.subplots(1, 2), _HALVES, strict=True):
        tsne = TSNE(perplexity=min(30, len(rows) / 3), max_iter=400, init="random", random_state=0)
        points = tsne.fit_transform(outputs[half][rows])
        for label in present:
            axes.scatter(
                *points[truth.labels[rows] == label].T, s=8, label=_plain(truth.classes[label])
            )
        axes.set(title=f"{half.title()} half", xticks=[], yticks=[])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=7)
    return to_svg(figure)


def _by_class(events: Events, classes: list[str]) -> list[tuple[str, np.ndarray]]:
    """All events, and then those of each class if the classes are few."""
    labels = np.unique(events.labels)
    each = [(_plain(classes[label]), events.labels == label) for label in labels]
    return [("All", events.labels > 0), *(each if 1 < len(each) <= _NAMED_CLASSES else [])]


def _plain(label: str) -> str:
    """Matplotlib would typeset what lies between dollar signs, and hide a leading underscore."""
    return " " + label.replace("$", r"\$")
