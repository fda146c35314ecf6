"""The presets that are trained once, for comparison. They can win too."""

from typing import Any

from autoctr.config.config import Config, build_config, load_config
from autoctr.config.data import DataConfig
from autoctr.data.schema import Schema
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.hardware import release_device_memory
from autoctr.learners.registry import learner_for
from autoctr.signals import raising_when_overdue
from autoctr.space.shipped import Shipped
from autoctr.study.runner import TrialRunner
from autoctr.study.shrinking import shrunk_config
from autoctr.study.storage.records import Outcome

# On raw ids alone, trees often lose to logistic regression, which would flatter every trial.
_STRONGER = {"gbdt": "gbdt_statistics", "gbdt_lr": "gbdt_lr_statistics"}
_SHRUNK = "shrunk to fit the limits"


def baseline_config(name: str, schema: Schema, shipped: Shipped | None = None) -> Config:
    shipped = shipped or Shipped()
    preset = _STRONGER.get(name, name) if schema.categorical or schema.numeric else name
    trends: dict[str, Any] = {"trends": {}} if preset != name and schema.model_age else {}
    return shipped.completed(build_config(shipped.expanded({"model": {"preset": preset, **trends}})))


def train_baselines(
    runner: TrialRunner,
    in_all: float | None,
    data: DataConfig,
    training: dict[str, Any],
) -> None:
    """They share `in_all` seconds. One that is cut short trains again in a run that has much more time."""
    names, listener = runner.settings.baselines, runner.listener
    for name in names:
        learner_for(load_config(name))  # loading XGBoost should not use up a baseline's share
    budget = runner.budget.timer(in_all)
    for place, name in enumerate(names):
        seconds = budget.seconds and budget.remaining / (len(names) - place)
        earlier = runner.folder.record.baselines.get(name)
        has_more_time = earlier and (seconds is None or seconds > 2 * earlier.seconds)
        if earlier and not (earlier.outcome is Outcome.CUT_SHORT and has_more_time):
            continue
        preset = baseline_config(name, runner.dataset.schema, runner.folder.record.shipped).with_training(
            **training
        )
        preset = preset.model_copy(update={"data": data})
        monitor = Monitor(listener.validated, budget.timer(seconds).out_of_time)
        listener.started(f"baseline {name}")
        try:
            with raising_when_overdue(OutOfTimeError, monitor.out_of_time, budget.leeway):
                whole = shrunk_config(preset, runner) or preset
            config = learner_for(whole).within_seconds(seconds, runner.dataset.train) if seconds else whole
            entry, result = runner.attempt_within_limits(config, monitor, name=name)
        except OutOfTimeError:
            listener.note(f"Baseline {name} needs more than its share of the time, so it is left out.")
            continue
        if result and config != whole:
            entry = entry.model_copy(update={"outcome": Outcome.CUT_SHORT})
        if result and (whole != preset or (not result.is_cut_short and result.config.model != config.model)):
            entry = entry.model_copy(update={"reason": _SHRUNK})
        if result:
            runner.store(entry, result)
        runner.folder.add_baseline(entry)
        listener.ended(entry)
    result = None
    release_device_memory()  # with a worker pool, this process does not train again until the finals
