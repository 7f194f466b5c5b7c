"""The report's plots, as SVG."""

import io
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from edgeguard.evaluation.metrics import Prediction, sweep
from edgeguard_runtime.sources.recording import Recording, Truth

STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.prop_cycle": "cycler(color=['#0b6e99', '#8c8c8c', '#d9822b', '#7a5195', "
    "'#c23030', '#3a9a5c', '#b8a000'])",
    "font.size": 10,
    "legend.frameon": False,
    "svg.hashsalt": "edgeguard",
}
_CURVE_POINTS = 400
_MAPS = 3


def detection_curves(truth: Truth, predictions: dict[str, Prediction]) -> bytes | None:
    attack = truth.attacked
    if attack.all() or not attack.any():
        return None
    figure = Figure((10, 3.8), layout="constrained")
    roc, precision = figure.subplots(1, 2)
    for name, prediction in predictions.items():
        _, hits, false_hits = sweep(prediction.scores, attack)
        by_log = np.geomspace(1, len(hits), _CURVE_POINTS).astype(int) - 1
        by_recall = np.searchsorted(hits, np.linspace(0, hits[-1], _CURVE_POINTS))
        shown = np.union1d(by_log, by_recall)
        hits, false_hits = hits[shown], false_hits[shown]
        layer = 3 if name == next(iter(predictions)) else 2
        roc.plot(false_hits / (~attack).sum(), hits / attack.sum(), label=name, zorder=layer)
        precision.plot(hits / attack.sum(), hits / (hits + false_hits), zorder=layer)
    roc.set(xscale="log", xlim=(1e-4, 1), xlabel="False-positive rate", ylabel="Recall")
    precision.set(ylim=(0, 1.03), xlabel="Recall", ylabel="Precision")
    roc.legend(loc="lower right")
    return to_svg(figure)


def learning_curves(stages: list[dict[str, Any]]) -> bytes:
    trained = [stage for stage in stages if stage["history"]]
    figure = Figure((10, 2.8), layout="constrained")
    panels = figure.subplots(1, len(trained), sharey=True, squeeze=False)[0]
    for axes, stage in zip(panels, trained, strict=True):
        history = stage["history"]
        epochs = np.arange(1, len(history) + 1)
        for curve in ("validation", "train"):
            axes.plot(epochs, [record[curve] for record in history], ".-", label=curve)
        for epoch, record in zip(epochs, history, strict=True):
            if record["rate"] < 1:
                axes.axvline(epoch, color="#d9822b", linestyle=":")
        axes.set(title=stage["name"], xlabel="Epoch")
        axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    panels[0].set_ylabel("Loss")
    panels[0].legend()
    return to_svg(figure)


def attacker_maps(recordings: list[Recording], prediction: Prediction) -> bytes | None:
    """The last tick of the first few recordings that end with an attacker whose place is known."""
    if prediction.locations is None:
        return None
    scenes = []
    ends = np.cumsum([len(recording.nodes) for recording in recordings])
    for recording, end in zip(recordings, ends, strict=True):
        truth = recording.span(recording.tick_count - 1, recording.tick_count).truth
        if truth is None or truth.locations is None:
            continue
        rows = slice(end - len(truth.labels), end)
        if np.isfinite(truth.locations[truth.labels > 0]).any():
            scenes.append((recording.tick(recording.tick_count - 1), truth, rows))
    if not scenes:
        return None

    scenes = scenes[:_MAPS]
    figure = Figure((10, 4 * len(scenes)), layout="constrained")
    for axes, (tick, truth, rows) in zip(
        figure.subplots(len(scenes), squeeze=False)[:, 0], scenes, strict=True
    ):
        column = recordings[0].feature_names.index
        claimed = tick["features"][:, [column("x"), column("y")]]
        claimed = np.where(tick["features"][:, [column("located")]] > 0, claimed, np.nan)
        attack, flagged = truth.labels > 0, prediction.labels[rows] > 0
        assert truth.locations is not None
        true, estimated = truth.locations[attack], prediction.locations[rows][attack]
        axes.add_collection(
            LineCollection(
                list(np.stack([true, claimed[attack]], 1)),
                colors="#d9822b",
                linestyles=":",
                linewidths=0.8,
            )
        )
        axes.add_collection(
            LineCollection(list(np.stack([true, estimated], 1)), colors="#0b6e99", linewidths=0.8)
        )
        axes.scatter(*claimed[~attack].T, s=10, c="#b8b8b8", label="Honest node")
        axes.scatter(
            *claimed[~attack & flagged].T, s=40, c="black", marker="+", label="Wrongly flagged"
        )
        axes.scatter(
            *claimed[attack].T,
            s=24,
            c="none",
            marker="s",
            edgecolors="#d9822b",
            label="Attacker's claim",
        )
        axes.scatter(*true.T, s=36, c="#c23030", label="Attacker, true")
        axes.scatter(*estimated.T, s=40, c="#0b6e99", marker="x", label="Attacker, predicted")
        axes.set(xlabel="x (m)", ylabel="y (m)")
        axes.set_aspect("equal", adjustable="datalim")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return to_svg(figure)


def to_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
