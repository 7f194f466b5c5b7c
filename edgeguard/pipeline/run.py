"""The pipeline, top to bottom."""

import json
import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from edgeguard.evaluation.metrics import Metrics, measure
from edgeguard.evaluation.runtime import run
from edgeguard.pipeline.baselines import run_baselines
from edgeguard.pipeline.export import export
from edgeguard.pipeline.rule import set_rule
from edgeguard.pipeline.run_folder import claim, fingerprint
from edgeguard.pipeline.settings import Settings
from edgeguard.pipeline.stages import Stages, prediction_of
from edgeguard.reports.page import render_report
from edgeguard.training.batches import predict
from edgeguard.training.checkpoint import write_whole
from edgeguard.training.dataset import describe, input_quantiles, prepare
from edgeguard.training.loop import Trainer
from edgeguard.training.recipe import Recipe
from edgeguard.training.split import Split
from edgeguard_export.plan.trace import trace
from edgeguard_export.targets.egm import Contents
from edgeguard_runtime import __version__
from edgeguard_runtime.detector.model import load_model
from edgeguard_runtime.sources.recording import Recording

_ROWS_EACH_EPOCH = 60_000  # of the validation data; thresholds and stages use all of it

_log = logging.getLogger("edgeguard")


def run_pipeline(
    kind: type[Recipe], options: Any, split: Split, settings: Settings, folder: Path
) -> Metrics:
    interface = describe(kind.name, split.train)
    train, validation = prepare(split.train, interface), prepare(split.validation, interface)
    _log.info(
        "%s: %d training and %d validation rows", split.trained_on, train.rows, validation.rows
    )
    checkpoints = claim(folder, fingerprint((__version__, options, settings), train, validation))
    recipe = kind(options, interface, train)
    each_epoch = prepare(_share_of(split.validation, _ROWS_EACH_EPOCH / validation.rows), interface)
    stages = Stages(
        Trainer(recipe, train, each_epoch, checkpoints, settings.seed), validation, settings
    )
    teacher = stages.train_teacher()
    student = stages.compress(teacher)

    _log.info("Setting thresholds and exporting")
    plan = trace(student, len(interface.features), len(interface.edge_features))
    ranges = zip(
        interface.features + interface.edge_features,
        input_quantiles(split.train, [0.001, 0.999]).T,
        strict=True,
    )
    notes = {
        "data": kind.data,
        "trained_on": split.trained_on,
        "widths": stages.done[-1].widths,
        "typical_nodes": train.typical_nodes,
        "typical_edges": int(np.median(np.diff(train.edge_offsets))),
        "training_ranges": {
            name: [float(f"{x:.4g}") for x in ends]
            for name, ends in ranges
            if np.isfinite(ends).all()
        },
    }
    contents = Contents(plan, interface, notes=notes)
    rule, caution = set_rule(contents, split.validation)
    errors = export(student, replace(contents, rule=rule), split.validation[0], folder)

    # Only now, with everything fixed, is the test data looked at.
    _log.info("Evaluating beside the baselines")
    test = prepare(split.test, interface)
    exported = run(load_model(folder), split.test)
    predictions = {
        "model": exported.prediction(),
        "teacher": prediction_of(predict(teacher, test), stages.done[0].threshold),
    }
    baselines, their_predictions = run_baselines(recipe, train, validation, test, settings)
    metrics = {
        "name": kind.name,
        "data": split.description,
        "model": {**measure(test.truth, predictions["model"]), "alarms": exported.alarms()},
        "teacher": measure(test.truth, predictions["teacher"]),
        "baselines": baselines,
        "stages": [asdict(stage) for stage in stages.done],
        "rule": {**asdict(rule), "caution": caution},
        "export": {"bytes": (folder / "model.egm").stat().st_size, "mean_error": errors},
        "settings": {**asdict(settings), "options": asdict(options)},
    }
    write_whole(folder / "metrics.json", json.dumps(metrics, indent=1, allow_nan=False).encode())
    page = render_report(metrics, split.test, test.truth, {**predictions, **their_predictions})
    write_whole(folder / "report.html", page.encode())
    return metrics


def _share_of(recordings: list[Recording], share: float) -> list[Recording]:
    return [
        each.span(0, max(1, min(each.tick_count, round(each.tick_count * share))))
        for each in recordings
    ]
