"""The presets that are trained once, for comparison."""

from typing import Any

from autoctr.config.config import load_config
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.hardware import release_device_memory
from autoctr.learners.registry import learner_for
from autoctr.study.budget import Budget
from autoctr.study.runner import TrialRunner

_SHARE = 0.15  # of a time budget, at most


def train_baselines(runner: TrialRunner, budget: Budget, training: dict[str, Any]) -> None:
    names, listener = runner.settings.baselines, runner.listener
    for name in names:
        learner_for(load_config(name))  # loading XGBoost should not use up a baseline's share
    for_all = Budget(None, budget.seconds and budget.seconds * _SHARE)
    for place, name in enumerate(names):
        seconds = for_all.seconds and min(for_all.remaining, budget.remaining) / (len(names) - place)
        earlier = runner.folder.record.baselines.get(name)
        has_more_time = earlier and (seconds is None or seconds > 2 * earlier.seconds)
        if earlier and not (earlier.outcome == "cut short" and has_more_time):
            continue
        monitor = Monitor(listener.validated, Budget(None, seconds).out_of_time)
        listener.started(f"baseline {name}")
        try:
            entry, result = runner.attempt(load_config(name).with_training(**training), monitor, name=name)
        except OutOfTimeError:
            listener.note(f"Baseline {name} needs more than its share of the time, so it is left out.")
            continue
        if result:
            runner.store(entry, result)
        runner.folder.add_baseline(entry)
        listener.ended(entry)
    result = None
    release_device_memory()  # the lead may now only wait for its workers
