"""The one entry to training, which `search` and `train` share."""

from dataclasses import replace

from autoctr.config.config import Config
from autoctr.config.finish import UNFINISHED
from autoctr.data.training import TrainingData
from autoctr.errors import UnsuitableModelError
from autoctr.kernels.compiling import without_compiling
from autoctr.learners.base import Fit, Monitor, OutOfTimeError, Schedule
from autoctr.learners.calibration import NO_CHANGE, Calibrator, fit_calibrator
from autoctr.learners.distillation import labelled_by
from autoctr.learners.faults import explaining_faults
from autoctr.learners.hardware import resolve_hardware
from autoctr.learners.level import levelled, newest_rows
from autoctr.learners.options import DEFAULT_OPTIONS, FitOptions
from autoctr.learners.registry import learner_for
from autoctr.metrics.scores import check_measurable, measure_rows


def fit(
    config: Config, data: TrainingData, monitor: Monitor | None = None, options: FitOptions = DEFAULT_OPTIONS
) -> Fit:
    """One run on the training rows. `config.finish` is for the caller, who alone has the further rows."""
    started = without_compiling()
    if data.schema.positions and not config.model.learns_position:
        raise UnsuitableModelError(f"A model of kind {config.model.kind} has no tower for data.position.")
    if config.train.listwise and data.train.requests is None:
        raise UnsuitableModelError(
            "train.listwise needs the log's requests. Name their column with data.request, or set it to 0."
        )
    with explaining_faults():
        data = data.sampled(config.train.sample_rows)
        if options.schedule is None:
            check_measurable(config.train.stop_on, data.valid)
        config = resolve_hardware(config).with_finish(UNFINISHED)
        config = config.for_rows(len(data.train), is_split_by_time=data.split_by == "time")
        monitor = monitor or Monitor()
        if config.teachers() and not options.start:
            result = _fit_student(config, data, monitor, options)
        else:
            result = learner_for(config).fit(data, monitor, options)
        # Without a length, the starting weights were kept, or the model is made of several.
        if options.start and not result.schedule.length:
            result.model.calibrator = options.start.calibrator if config.is_calibrated else NO_CHANGE
            logits = result.model.logits(data.valid)
            result = replace(result, logits=logits, valid=measure_rows(logits, data.valid))
        kept = options.schedule.calibrator if options.schedule else None
        result = calibrated(result, data, kept, is_update=options.start is not None)
    return replace(result, seconds=without_compiling() - started)


def _fit_student(config: Config, data: TrainingData, monitor: Monitor, options: FitOptions) -> Fit:
    """The teacher's schedule becomes the last part of the student's."""
    if data.schema.labels:
        raise UnsuitableModelError("model.teacher works with one label only. Remove the key.")
    members, weights = zip(*config.teachers(), strict=True)
    fits = []
    for number, member in enumerate(members):
        member = member.with_training(device=config.train.device)
        taught = fit(member, data, Monitor(out_of_time=monitor.out_of_time), options.part(-1).part(number))
        if taught.is_cut_short:  # no config could reproduce what learns from it
            raise OutOfTimeError
        fits.append(taught)
    models = [one.model for one in fits]
    synthetic = labelled_by(models, weights, config, data, monitor)
    result = learner_for(config).fit(data, monitor, replace(options, synthetic=synthetic))
    if options.schedule:
        return result
    parts = (*result.schedule.parts, Schedule(parts=tuple(one.schedule for one in fits)))
    return replace(result, schedule=replace(result.schedule, parts=parts))


def calibrated(
    result: Fit, data: TrainingData, calibrator: Calibrator | None = None, *, is_update: bool = False
) -> Fit:
    """Add a calibrator to the fit's model, if its config asks: one fitted to `data.valid`, or a refit's."""
    if not result.config.is_calibrated:
        return result
    if calibrator is None:
        # An update starts at the right level, and its last hours need not have the rate of its others.
        pooled = None if is_update and data.split_by == "time" else data.valid_at_pooled_rate()
        calibrator = fit_calibrator(result.logits, pooled or data.valid, is_rate_known=pooled is not None)
    elif data.split_by == "time" and result.config.model.kind != "ensemble":  # whose members are levelled
        raw = result.newest_logits
        newest = result.model.logits(newest_rows(data)) if raw is None else result.model.calibrator(raw)
        calibrator = levelled(calibrator, newest, data)
    result.model.calibrator = result.model.calibrator.then(calibrator)
    logits, schedule = calibrator(result.logits), replace(result.schedule, calibrator=calibrator)
    return replace(result, logits=logits, valid=measure_rows(logits, data.valid), schedule=schedule)
