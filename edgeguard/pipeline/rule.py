"""Sets the thresholds of the compressed model, on validation data, through the runtime."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgeguard.evaluation.events import aftermath
from edgeguard.evaluation.metrics import FALSE_POSITIVE_BUDGET, Metrics, choose_thresholds
from edgeguard.evaluation.runtime import Run, run
from edgeguard.training.recipe import Recipe
from edgeguard_export.targets.egm import Contents, Rule, write_egm
from edgeguard_runtime.detector.model import Model
from edgeguard_runtime.sources.recording import Recording

FALSE_ALARMS_PER_DAY = 1.0
# No false alarm in three days puts the rate under one a day with 95% confidence.
_DAYS_TO_SHOW = 3 / FALSE_ALARMS_PER_DAY
# The lowest is a tick at a thousand times the threshold's odds, or two at thirty times.
_ALARM_LEVELS = np.geomspace(7, 200, 24)
# A rate counted from a few alarms is as often too low as too high, so half the budget is kept in
# reserve, up to the level where that starts to delay true alarms by many ticks.
_PROMPT_LEVEL = 20
_ANOMALY_BUDGET = FALSE_POSITIVE_BUDGET / 10  # the part that an "anomaly" output may spend
_TAIL_VALUES = 10


def set_rule(
    contents: Contents, validation: list[Recording], recipe: type[Recipe]
) -> tuple[Rule, str | None]:
    """The rule, and a caution if the data cannot vouch for its false alarms."""

    def trial(rule: Rule) -> Run:
        return run(Model(write_egm(replace(contents, rule=rule))), validation)

    first, highest_level = trial(contents.rule), recipe.highest_alarm_level
    rule = _with_thresholds(contents.rule, first, ~aftermath(first, recipe.settling_ticks))
    attack = first.truth().attacked

    # Few ticks may be free of attackers, so the share comes from every tick's honest nodes.
    sizes = np.concatenate([np.diff(recording.node_offsets) for recording in validation])
    ticks = np.repeat(np.arange(len(sizes)), sizes)[~attack]
    flagged = trial(rule).joined("labels")[~attack] > 0
    shares = np.bincount(ticks, flagged, 1) / np.maximum(np.bincount(ticks, minlength=1), 1)
    share = float(np.quantile(shares, 1 - FALSE_POSITIVE_BUDGET, method="higher")) + 1e-6
    # A tick whose every node is flagged is always an attack.
    rule = replace(rule, share=min(share, 0.999))
    if contents.interface.faults:
        level, _ = _alarm_level(
            lambda level: trial(replace(rule, fault_alarm_level=level)).alarms(faults=True),
            Recipe.highest_alarm_level,
        )
        rule = replace(rule, fault_alarm_level=level)
    level, caution = _alarm_level(
        lambda level: trial(replace(rule, alarm_level=level)).alarms(), highest_level
    )
    return replace(rule, alarm_level=level), caution


def _with_thresholds(rule: Rule, result: Run, rows: np.ndarray) -> Rule:
    truth, budget = result.truth().take(rows), FALSE_POSITIVE_BUDGET
    outputs = {name: values[rows] for name, values in result.outputs().items()}
    attack = truth.attacked
    if "anomaly" in result.model.outputs and not attack.all():
        highest = _rarely_exceeded(outputs["anomaly"][~attack], _ANOMALY_BUDGET)
        rule, budget = replace(rule, anomaly_threshold=highest), budget - _ANOMALY_BUDGET
    thresholds = np.clip(choose_thresholds(outputs, truth, budget), 1e-4, 1 - 1e-4)
    return replace(rule, threshold=float(thresholds[0]), fault_threshold=float(thresholds[1]))


def _rarely_exceeded(values: np.ndarray, share: float) -> float:
    """Where the values are too few to show so small a share, their tail is taken as exponential."""
    if len(values) * share >= _TAIL_VALUES:
        return float(np.quantile(values, 1 - share, method="higher"))
    tail = np.sort(values, None)[-1 - _TAIL_VALUES :]
    reach = np.log(len(tail) / (len(values) * share))
    return float(max(tail[-1], tail[0] + (tail - tail[0]).mean() * reach))


def _alarm_level(alarms_at: Callable[[float], Metrics], highest: float) -> tuple[float, str | None]:
    for level in _ALARM_LEVELS[highest >= _ALARM_LEVELS].tolist() or [highest]:
        alarms = alarms_at(level)
        allowed = FALSE_ALARMS_PER_DAY * alarms["stream_days"]
        if alarms["false_alarms"] <= (allowed / 2 if level < _PROMPT_LEVEL else allowed):
            break

    caution = None
    if alarms["false_alarms"] > allowed:
        caution = f"Even the highest alarm level gave {alarms['false_alarms']} false alarms."
    elif alarms["recorded_days"] < _DAYS_TO_SHOW:
        caution = (
            f"The validation data spans {alarms['recorded_days']:.2g} days, too little to show "
            f"at most one false alarm a day. That takes {_DAYS_TO_SHOW:g} days."
        )
    return level, caution
