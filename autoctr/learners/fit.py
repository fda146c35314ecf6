"""The one entry to training, which `search` and `train` share."""

import time
from dataclasses import replace

from autoctr.config.config import Config
from autoctr.config.finish import UNFINISHED
from autoctr.data.training import TrainingData, spread_over
from autoctr.errors import UnsuitableModelError
from autoctr.learners.base import Fit, Model, Monitor
from autoctr.learners.calibration import Calibrator, fit_calibrator, with_half_the_shift
from autoctr.learners.faults import explaining_faults
from autoctr.learners.hardware import resolve_hardware
from autoctr.learners.options import DEFAULT_OPTIONS, FitOptions
from autoctr.learners.registry import learner_for
from autoctr.metrics.scores import check_measurable, measure_rows

_CHECKED_ROWS = 1000


def fit(
    config: Config, data: TrainingData, monitor: Monitor | None = None, options: FitOptions = DEFAULT_OPTIONS
) -> Fit:
    """One run on the training rows. `config.finish` is for the caller, who alone has the further rows."""
    started = time.monotonic()
    if data.schema.positions and not config.model.learns_position:
        raise UnsuitableModelError(f"A model of kind {config.model.kind} has no tower for data.position.")
    with explaining_faults():
        data = data.sampled(config.train.sample_rows)
        if options.schedule is None:
            check_measurable(config.train.stop_on, data.valid)
        config = resolve_hardware(config).for_rows(len(data.train)).with_finish(UNFINISHED)
        result = learner_for(config).fit(data, monitor or Monitor(), options)
        if options.start and not result.schedule.length:  # the starting weights were kept, or a blend's
            result.model.calibrator = options.start.calibrator
            logits = result.model.logits(data.valid)
            result = replace(result, logits=logits, valid=measure_rows(logits, data.valid))
        result = calibrated(result, data, options.schedule.calibrator if options.schedule else None)
    return replace(result, seconds=time.monotonic() - started)


def calibrated(result: Fit, data: TrainingData, calibrator: Calibrator | None = None) -> Fit:
    """Add a calibrator to the fit's model, if its config asks. By default, one fitted to `data.valid`."""
    if not result.config.is_calibrated:
        return result
    for_refit = calibrator
    if calibrator is None:
        pooled = data.valid_at_pooled_rate()
        calibrator = fit_calibrator(result.logits, pooled or data.valid, is_rate_known=pooled is not None)
        has_drifted = pooled is None and data.split_by == "time" and result.config.model.kind != "ensemble"
        for_refit = with_half_the_shift(calibrator, result.logits) if has_drifted else calibrator
    result.model.calibrator = result.model.calibrator.then(calibrator)
    logits, schedule = calibrator(result.logits), replace(result.schedule, calibrator=for_refit or calibrator)
    return replace(result, logits=logits, valid=measure_rows(logits, data.valid), schedule=schedule)


def fit_without_validation(
    config: Config, data: TrainingData, options: FitOptions, monitor: Monitor | None = None
) -> Model:
    """Follow `options.schedule`. A few training rows are scored, only to see that nothing overflows."""
    assert options.schedule is not None
    checked = data.train[spread_over(data.train, _CHECKED_ROWS)]
    return fit(config, replace(data, valid=checked), monitor, options).model
