"""The one entry to training, which `search` and `train` share."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from autoctr.config.config import Config, ensemble_of
from autoctr.config.train import Device
from autoctr.data.schema import Schema
from autoctr.data.training import TrainingData, spread_over
from autoctr.features.target_encoding.prepare import with_statistics
from autoctr.features.target_encoding.table import StatisticsTable
from autoctr.learners.base import Course, Fit, Model, Monitor
from autoctr.learners.ensemble import EnsembleModel, member_folder
from autoctr.learners.faults import explaining_faults
from autoctr.learners.hardware import pick_device, resolve_hardware
from autoctr.learners.neural.model import NetworkModel
from autoctr.learners.neural.trainer import fit_network
from autoctr.learners.options import UNGUIDED, Guide
from autoctr.learners.with_statistics import WithStatistics
from autoctr.metrics.scores import check_measurable, measure_rows

_CHECKED_ROWS = 1000


def fit(config: Config, data: TrainingData, monitor: Monitor | None = None, guide: Guide = UNGUIDED) -> Fit:
    started = time.monotonic()
    learner = _fit_ensemble if config.model.kind == "ensemble" else _fit_one
    with explaining_faults():
        result = learner(config, data, monitor or Monitor(), guide)
    return replace(result, seconds=time.monotonic() - started)


def fit_without_validation(config: Config, data: TrainingData, guide: Guide) -> Model:
    """Follow the guide's course. A few training rows are scored, only to see that nothing overflows."""
    assert guide.course is not None
    checked = data.train[spread_over(data.train, _CHECKED_ROWS)]
    return fit(config, replace(data, valid=checked), guide=guide).model


def learner_for(config: Config) -> Callable[[Config, TrainingData, Monitor, Guide], Fit]:
    """Only trees load XGBoost, whose OpenMP runtime can clash with torch's."""
    if config.model.kind == "ensemble":
        return _fit_ensemble
    if config.model.kind == "network":
        return fit_network
    from autoctr.learners.trees.boosting import fit_trees

    return fit_trees


def _fit_one(config: Config, data: TrainingData, monitor: Monitor, guide: Guide) -> Fit:
    assert config.model.kind != "ensemble"
    statistics, config, data = (
        config.model.statistics,
        resolve_hardware(config),
        data.sampled(config.train.sample_rows),
    )
    if guide.course is None:
        check_measurable(config.train.stop_on, data.valid)
    learner = learner_for(config)
    if statistics is None:
        return learner(config, data, monitor, guide)
    earlier = None
    if isinstance(guide.start, WithStatistics):
        earlier, guide = guide.start.table, replace(guide, start=guide.start.inner)
    data, table = with_statistics(statistics, data, monitor.check_time, earlier)
    result = learner(config, data, monitor, guide)
    return replace(result, model=WithStatistics(result.model, table, data.negative_rate))


def _fit_ensemble(config: Config, data: TrainingData, monitor: Monitor, guide: Guide) -> Fit:
    members, weights = zip(*config.members(), strict=True)
    starts = dict(enumerate(guide.start.members)) if isinstance(guide.start, EnsembleModel) else {}
    fits = [_fit_one(one, data, monitor, guide.part(n, starts.get(n))) for n, one in enumerate(members)]
    model = EnsembleModel([member.model for member in fits], weights)
    if all(len(member.logits) == len(data.valid) for member in fits):
        logits = np.average([member.logits for member in fits], axis=0, weights=weights)
    else:
        logits = model.logits(data.valid)
    resolved = ensemble_of([member.config for member in fits], weights)
    course = Course(parts=tuple(member.course for member in fits))
    return Fit(model, resolved, measure_rows(logits, data.valid), logits, course)


def load_model(
    folder: Path, config: Config, schema: Schema, negative_rate: float, device: Device | None = None
) -> Model:
    """`device` is where networks score. By default it is the config's, or the CPU if that card is absent."""
    if config.model.kind == "ensemble":
        members, weights = zip(*config.members(), strict=True)
        models = [
            load_model(member_folder(folder, n), one, schema, negative_rate, device)
            for n, one in enumerate(members)
        ]
        return EnsembleModel(models, weights)
    place = pick_device(device or ("cpu" if config.train.device == "cpu" else "auto"))
    table = None if config.model.statistics is None else StatisticsTable.load(folder, schema)
    inputs = schema if table is None else table.schema
    model: Model
    if config.model.kind == "network":
        model = NetworkModel.load(folder, config, inputs, negative_rate, place)
    else:
        from autoctr.learners.trees.boosting import TreeModel

        model = TreeModel.load(folder, config, inputs, negative_rate)
    return model if table is None else WithStatistics(model, table, negative_rate)
