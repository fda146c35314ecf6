"""When the best blend is over the limits: training networks that are within them to imitate it."""

import math
from collections.abc import Sequence
from contextlib import suppress

from autoctr.bundle.bundle import model_of
from autoctr.config.config import Config, as_members, build_config
from autoctr.config.model import TeacherConfig
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.options import FitOptions, TrainedTeacher
from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.constraints import is_within_limits, marked_if_over, why_over
from autoctr.study.costs import seconds_to_score
from autoctr.study.ensemble import choose_on_validation
from autoctr.study.runner import TrialRunner
from autoctr.study.storage.records import Distillation, Ensemble, Entry, Outcome

_STUDENTS = 2  # at most, each of another family
_ROWS_PER_ROW, _MOST_CELLS = 3, 50_000_000  # synthetic rows for each training row; they are all in memory
_SHARE_OF_EPOCHS, _SHARE_OF_L2 = 0.5, 0.1
_MOST_OF_TIME = 0.25
_TYPICAL_BLEND = 4


def seconds_to_distill(leaders: Sequence[Entry], settings: SearchConfig, seconds: float, rows: int) -> float:
    """The part of a budget of `seconds` to keep for a student, and for refitting it with its teacher."""
    blend = leaders[:_TYPICAL_BLEND]
    if not (rows and settings.ensemble and settings.distill) or is_within_limits(blend, settings):
        return 0
    if not (students := _students(leaders)):
        return 0
    needed = _seconds(students[0], blend, rows, _ROWS_PER_ROW * rows)
    if needed > _MOST_OF_TIME * seconds:
        return 0
    needed += 0 if settings.finish == "none" else needed + sum(run.seconds for run in blend)
    return min(needed, _MOST_OF_TIME * seconds)


def distill(leader: Entry, runner: TrialRunner, budget: Budget) -> Distillation | None:
    """None unless a clearly better blend is over the limits, and a student could be trained in time."""
    settings, evaluator, logits = runner.settings, runner.evaluator, runner.folder.logits
    if not (settings.limits and settings.distill and leader.schedule) or runner.dataset.schema.labels:
        return None
    runs = [run for run in runner.candidates() if run.schedule and not run.is_distilled]
    blend = choose_on_validation(leader, runs, runner, lambda _: True).ensemble
    if not (blend and blend.is_taken and (over := why_over(blend.members, settings))):
        return None
    trained: list[Entry] = []
    for run in _students([leader, *runs]):
        # After the first, as much time must be left for the refit.
        allowed = budget.less(budget.remaining / 2) if trained and budget.seconds else budget
        if student := _student(run, blend, runner, allowed):
            trained.append(student)
    if not trained:
        runner.listener.note(f"The best blend has {over}, and no network could learn from it in time.")
        return None
    best = max(trained, key=lambda student: evaluator.score(logits(student)))
    gain, error = evaluator.gain(logits(best), logits(leader))
    return Distillation(teacher=blend, over=over, student=best, gain=gain, standard_error=error)


def with_teacher(config: Config, members: Sequence[Config], weights: Sequence[float], rows: int) -> Config:
    """`config` as a student on all training rows, with so many synthetic ones beside them.

    Its epochs are longer and its labels less noisy, so it gets fewer of them and less regularisation.
    """
    if epochs := config.train.anneal_epochs:
        config = config.with_training(anneal_epochs=math.ceil(_SHARE_OF_EPOCHS * epochs))
    if "embedding_l2" in config.training_keys:
        config = config.with_training(embedding_l2=_SHARE_OF_L2 * config.train.embedding_l2)
    teacher = TeacherConfig(members=as_members(members, weights), rows=rows)
    model = config.model.model_copy(update={"teacher": teacher})
    return config.model_copy(update={"model": model}).with_training(sample_rows=None)


def _students(runs: Sequence[Entry]) -> list[Entry]:
    """The first network of each of the leading families. Trees cannot learn from probabilities here."""
    firsts: dict[str, Entry] = {}
    for run in runs:
        if run.setting("model", "kind") == "network" and not run.rerun_seed:
            firsts.setdefault(run.family if run.trial is not None else run.key, run)
    return list(firsts.values())[:_STUDENTS]


def _seconds(run: Entry, members: Sequence[Entry], rows: int, synthetic: int) -> float:
    training = run.seconds * (rows + synthetic) / (run.setting("train", "sample_rows") or rows)
    if epochs := run.setting("train", "anneal_epochs"):
        training *= math.ceil(_SHARE_OF_EPOCHS * epochs) / epochs
    return seconds_to_score(members, synthetic) + training


def _student(run: Entry, blend: Ensemble, runner: TrialRunner, budget: Budget) -> Entry | None:
    """One that an earlier search of this study trained with the same teacher is not trained again."""
    folder, rows = runner.folder, runner.dataset.train
    synthetic = min(_ROWS_PER_ROW * len(rows), _MOST_CELLS // rows.width)
    own, *members = (build_config(one.config or {}) for one in (run, *blend.members))
    config = with_teacher(own, members, blend.weights, synthetic)
    student = run.model_copy(update={"is_distilled": True, "rerun_rows": 0})
    earlier = folder.record.reruns.get(student.key)
    if earlier and earlier.outcome is not Outcome.CUT_SHORT and earlier.config == config.to_document():
        return earlier if earlier.has_model else None
    if _seconds(run, blend.members, len(rows), synthetic) > 2 * budget.remaining:
        return None
    runner.listener.started(student.label)
    teachers = [
        TrainedTeacher(model_of(folder.bundle(one)), one.schedule) for one in blend.members if one.schedule
    ]
    monitor = Monitor(runner.listener.validated, budget.out_of_time)
    labels = student.model_dump(include={"trial", "name", "family", "is_distilled"})
    with suppress(OutOfTimeError):
        entry, result = runner.attempt(config, monitor, FitOptions(teachers=tuple(teachers)), **labels)
        entry = marked_if_over(entry, runner.settings)
        runner.listener.ended(entry)
        entry.seconds = round(entry.seconds + sum(one.seconds for one in blend.members), 2)  # to repeat it
        folder.discard(student)  # first, so that a kill leaves no record beside another student's model
        if result and entry.has_model:
            runner.store(entry, result)
        folder.add_rerun(entry)
        return entry if entry.has_model else None
    return None
