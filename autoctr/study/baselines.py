"""The presets that are trained once, for comparison. They can win too."""

from typing import Any

from autoctr.config.config import Config, build_config
from autoctr.config.data import DataConfig
from autoctr.config.model import TreesConfig
from autoctr.config.train import LARGE_LOG
from autoctr.data.schema import Schema
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.hardware import release_device_memory
from autoctr.signals import raising_when_overdue
from autoctr.space.shipped import Shipped
from autoctr.study.runner import TrialRunner
from autoctr.study.shrinking import shrunk_config
from autoctr.study.storage.records import Entry, Outcome

# On raw ids alone, trees often lose to logistic regression, which would flatter every trial.
_STRONGER = {"gbdt": "gbdt_statistics", "gbdt_lr": "gbdt_lr_statistics"}
# As good as the presets' own settings, and quick enough to finish within a search of a minute.
_QUICK_TREES = {"bin_rows": 20_000, "learning_rate": 0.15, "patience": 15}
_QUICK_REGRESSION = {"optimizer": {"kind": "adagrad", "l2": 3, "occurrence_l2": 0.001}, "anneal_epochs": 4}
_SHRUNK = "shrunk to fit the limits"


def baseline_config(name: str, schema: Schema, shipped: Shipped | None = None) -> Config:
    shipped = shipped or Shipped()
    preset = _STRONGER.get(name, name) if schema.categorical or schema.numeric else name
    document: dict[str, Any] = {"model": {"preset": preset}}
    if preset != name:
        document["model"] |= _QUICK_TREES | ({"trends": {}} if schema.model_age else {})
    elif name == "lr":
        document["train"] = _QUICK_REGRESSION
    return shipped.completed(build_config(shipped.expanded(document)))


def train_baselines(
    runner: TrialRunner,
    in_all: float | None,
    data: DataConfig,
    training: dict[str, Any],
) -> None:
    """They take turns with `in_all` seconds, since part of a run would be no fair comparison.

    One that is cut short all the same trains again in a run that has much more time.
    """
    listener, budget = runner.listener, runner.budget.timer(in_all)
    for name in runner.settings.baselines:
        earlier = runner.folder.record.baselines.get(name)
        if earlier and not (earlier.outcome is Outcome.CUT_SHORT and budget.remaining > 2 * earlier.seconds):
            continue
        preset = baseline_config(name, runner.dataset.schema, runner.folder.record.shipped)
        if preset.train.anneal_epochs and (training["sample_rows"] or len(runner.dataset.train)) >= LARGE_LOG:
            preset = preset.with_training(anneal_epochs=1)
        preset = preset.with_training(**training).model_copy(update={"data": data})
        monitor = Monitor(listener.validated, budget.out_of_time)
        listener.started(f"baseline {name}")
        try:
            if _likely_seconds(preset, runner.folder.runs()) >= budget.remaining:
                raise OutOfTimeError
            with raising_when_overdue(OutOfTimeError, monitor.out_of_time, budget.leeway):
                config = shrunk_config(preset, runner) or preset
            entry, result = runner.attempt_within_limits(config, monitor, name=name)
        except OutOfTimeError:
            listener.note(f"Baseline {name} is left out, since a whole run of it needs a longer --time.")
            continue
        if result and (config != preset or (not result.is_cut_short and result.config.model != config.model)):
            entry = entry.model_copy(update={"reason": _SHRUNK})
        if result:
            runner.store(entry, result)
        runner.folder.add_baseline(entry)
        listener.ended(entry)
    result = None
    release_device_memory()  # with a worker pool, this process does not train again until the finals


def _likely_seconds(config: Config, runs: list[Entry]) -> float:
    """Going by the quickest run of trees, or of another model. One that was cut short counts twice."""
    is_trees = isinstance(config.model, TreesConfig)
    alike = (run for run in runs if is_trees == (run.setting("model", "rounds") is not None))
    return min((run.seconds_to_repeat * (1 + (run.outcome is Outcome.CUT_SHORT)) for run in alike), default=0)
