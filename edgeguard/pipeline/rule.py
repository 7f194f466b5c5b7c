"""Sets the thresholds of the compressed model, on validation data, through the runtime."""

from dataclasses import replace

import numpy as np

from edgeguard.evaluation.metrics import FALSE_POSITIVE_BUDGET, choose_threshold
from edgeguard.evaluation.runtime import Run, run
from edgeguard_export.targets.egm import Contents, Rule, write_egm
from edgeguard_runtime.detector.model import Model
from edgeguard_runtime.sources.recording import Recording, joined_truth

FALSE_ALARMS_PER_DAY = 1.0
# No false alarm in three days puts the rate under one a day with 95% confidence.
_DAYS_TO_SHOW = 3 / FALSE_ALARMS_PER_DAY
# The lowest is a tick at a thousand times the threshold's odds, or two at thirty times.
_ALARM_LEVELS = np.geomspace(7, 200, 24)
# A rate counted from a few alarms is as often too low as too high, so half the budget is kept in
# reserve, up to the level where that starts to delay true alarms by many ticks.
_PROMPT_LEVEL = 20


def set_rule(contents: Contents, validation: list[Recording]) -> tuple[Rule, str | None]:
    """The rule, and a caution if the data cannot vouch for its false alarms."""

    def trial(rule: Rule) -> Run:
        return run(Model(write_egm(replace(contents, rule=rule))), validation)

    scores = trial(contents.rule).prediction().scores
    attack = joined_truth(validation, contents.interface.classes).labels > 0
    threshold = float(np.clip(choose_threshold(scores, attack), 1e-4, 1 - 1e-4))

    # Few ticks may be free of attackers, so the share comes from every tick's honest nodes.
    sizes = np.concatenate([np.diff(recording.node_offsets) for recording in validation])
    ticks = np.repeat(np.arange(len(sizes)), sizes)[~attack]
    shares = np.bincount(ticks, scores[~attack] > threshold) / np.maximum(np.bincount(ticks), 1)
    share = float(np.quantile(shares, 1 - FALSE_POSITIVE_BUDGET, method="higher")) + 1e-6
    rule = replace(contents.rule, threshold=threshold, share=share)

    for level in _ALARM_LEVELS:
        rule = replace(rule, alarm_level=float(level))
        alarms = trial(rule).alarms()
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
    return rule, caution
