"""The one entry to training, which `search` and `train` share."""

import time
from dataclasses import replace

from autoctr.config.config import Config
from autoctr.data.training import TrainingData, spread_over
from autoctr.learners.base import Fit, Model, Monitor
from autoctr.learners.faults import explaining_faults
from autoctr.learners.hardware import resolve_hardware
from autoctr.learners.options import DEFAULT_OPTIONS, FitOptions
from autoctr.learners.registry import learner_for
from autoctr.metrics.scores import check_measurable

_CHECKED_ROWS = 1000


def fit(
    config: Config, data: TrainingData, monitor: Monitor | None = None, options: FitOptions = DEFAULT_OPTIONS
) -> Fit:
    started = time.monotonic()
    with explaining_faults():
        data = data.sampled(config.train.sample_rows)
        if options.schedule is None:
            check_measurable(config.train.stop_on, data.valid)
        config = resolve_hardware(config).for_rows(len(data.train))
        result = learner_for(config).fit(data, monitor or Monitor(), options)
    return replace(result, seconds=time.monotonic() - started)


def fit_without_validation(config: Config, data: TrainingData, options: FitOptions) -> Model:
    """Follow `options.schedule`. A few training rows are scored, only to see that nothing overflows."""
    assert options.schedule is not None
    checked = data.train[spread_over(data.train, _CHECKED_ROWS)]
    return fit(config, replace(data, valid=checked), options=options).model
