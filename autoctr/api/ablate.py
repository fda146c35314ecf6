"""`autoctr.ablate`: comparing the options of a study's design choices, or a config's switches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

from autoctr.api.ablation_plan import AblationPlan, OpenStudy, Source, is_study, plan_ablation
from autoctr.config.config import Config
from autoctr.config.train import Device
from autoctr.console.text import say, say_data, say_fact
from autoctr.errors import AutoCTRError, first_few, warn
from autoctr.inputs import Overrides, SideTables, on_device
from autoctr.study.budget import Budget, parse_duration

if TYPE_CHECKING:
    from autoctr.ablation.answers import Ablation
    from autoctr.ablation.designs import Question
    from autoctr.ablation.rows import Part
    from autoctr.ablation.store import AblationFolder
    from autoctr.data.dataset import Dataset

_STUDY_TIME, _CONFIG_SEEDS = "10m", 5
_MOST_WORKERS = 1024
_TUNING_RUNS = 5  # of an option, at least


def ablate(
    source: Source,
    data: object = None,
    *,
    choices: Sequence[str] = (),
    switches: Sequence[str] = (),
    time: str | float | None = None,
    seeds: int | None = None,
    margin: float = 0.001,
    workers: int | None = None,
    on: Part | None = None,
    label: str | Sequence[str] | None = None,
    valid: object = None,
    test: object = None,
    joins: SideTables = None,
    seed: int | None = None,
    device: Device | None = None,
    overrides: Overrides = (),
    verbose: bool = False,
) -> Ablation:
    """Compare the options of a study's `choices`, or the `switches` of a config or of a study's best run.

    `source` is a study's folder, or else a config. A study keeps its runs, so a later call adds to them, and
    it needs `data` only if that is neither in the cache nor where it was.
    Seeds go where the answer is open, until it is known to ± `margin` or `time` is up. With `seeds`, every
    option gets so many. With neither, a study gets ten minutes and a config five seeds.
    """
    if time is None and seeds is None:
        time, seeds = (_STUDY_TIME, None) if is_study(source) else (None, _CONFIG_SEEDS)
    budget = Budget(None, None if time is None else parse_duration(time))
    _check(seeds, margin, workers, on, is_of_study=is_study(source))
    plan = plan_ablation(
        source,
        data,
        choices=[choices] if isinstance(choices, str) else choices,
        switches=[switches] if isinstance(switches, str) else switches,
        label=label,
        valid=valid,
        test=test,
        joins=joins,
        seed=seed,
        device=device,
        overrides=overrides,
    )
    dataset, dataset_of = _datasets(plan)
    if verbose:
        say_data(dataset.summary)
    warn(*dataset.summary.warnings)

    from autoctr.ablation.experiment import Experiment
    from autoctr.ablation.lines import lines, switch_questions
    from autoctr.ablation.store import AblationFolder
    from autoctr.api.report import report_in_time
    from autoctr.console.ablation import say_ablation
    from autoctr.console.progress import Progress
    from autoctr.study.execution.local import default_workers

    study, store = plan.study, plan.study and AblationFolder(plan.study.folder.path)
    options = 1 + len(plan.switches) + sum(len(one.options) for one in plan.choices)
    runs = seeds and options * (_TUNING_RUNS + seeds)
    workers = workers or default_workers(Budget(runs, budget.seconds), plan.reference.singles()[0][0].train)
    with ExitStack() as stack:
        questions = switch_questions(plan.reference, plan.switches)
        if study and store:
            stack.enter_context(closing(study.folder.database))
            stack.enter_context(store.in_use())
            questions += _choice_questions(plan, study, store, budget.remaining * workers / options)
        metric = study.folder.record.metric if study else plan.reference.train.stop_on
        experiment = Experiment(
            questions, dataset, dataset_of, metric=metric, on=on, margin=margin, seeds=seeds, store=store
        )
        if verbose:
            _say_plan(plan, [one.name for one in questions], str(budget), workers, len(experiment.runs))
        with Progress(verbose=verbose) as listener:
            listener.started("training")
            found = experiment.run(budget.less(budget.for_report if study else 0), workers, listener.note)
        if plan.switches:
            found.reference, *found.switches = lines(experiment.race, plan.reference, plan.switches)
        if study and store:
            store.add_answers(found)
            report = report_in_time(study.folder.path, None, dataset, budget, found.stopped)
            found.report = str(report) if report else None
    if verbose:
        say_ablation(found)
    return found


def _check(
    seeds: int | None, margin: float, workers: int | None, on: str | None, *, is_of_study: bool
) -> None:
    if seeds is not None and seeds < 2:
        raise AutoCTRError(f"--seeds must be at least 2, got {seeds}.")
    if not 0 < margin < 1:
        raise AutoCTRError(f"--margin must be above 0 and below 1, such as 0.001, got {margin}.")
    if workers is not None and not 1 <= workers <= _MOST_WORKERS:
        raise AutoCTRError(f"--workers must be from 1 to {_MOST_WORKERS}, got {workers}.")
    if on not in (None, "train", "valid", "test"):
        raise AutoCTRError(f"--on must be train, valid or test, got '{on}'.")
    if on == "test" and is_of_study:
        raise AutoCTRError("--on test would spend the study's test rows on a choice. Leave the option out.")


def _datasets(plan: AblationPlan) -> tuple[Dataset, Callable[[Config], Dataset]]:
    """The reference's, and a way to each config's own."""
    import numpy as np

    from autoctr.data.dataset import load_dataset

    load = partial(load_dataset, **plan.inputs.tables)
    reference = plan.study.dataset if plan.study else load(plan.reference.data)
    others = []
    for name, config in plan.switches.items():
        if config.data == plan.reference.data:
            continue
        has_log = config.data.path or plan.inputs.tables or reference.best_possible_auc
        if plan.study and not has_log:
            raise AutoCTRError(f"The switch '{name}' reads the log anew. Give the study's table as data.")
        dataset = load(config.data)
        for ours, theirs in ((dataset.valid, reference.valid), (dataset.test, reference.test)):
            if ours is not None and theirs is not None and not np.array_equal(ours.clicks, theirs.clicks):
                raise AutoCTRError(
                    f"The switch '{name}' changes which rows are held out, so its scores cannot be compared. "
                    "Fix the split with --set data.time=COLUMN or --set data.split=random."
                )
        others.append((config.data, dataset))
    return reference, lambda config: next((one for data, one in others if data == config.data), reference)


def _choice_questions(
    plan: AblationPlan, study: OpenStudy, store: AblationFolder, core_seconds_per_option: float
) -> list[Question]:
    from autoctr.ablation.questions import SettingFinder, question_of

    settings = store.settings()
    if new := [choice for choice in plan.choices if choice.name not in settings]:
        finder = SettingFinder(study.folder, study.space, study.dataset)
        settings |= {choice.name: finder.find(choice, core_seconds_per_option) for choice in new}
        store.set_settings(settings)
    moved = partial(on_device, device=plan.inputs.device)
    return [question_of(choice, settings[choice.name], study.space, moved) for choice in plan.choices]


def _say_plan(plan: AblationPlan, names: Sequence[str], time: str, workers: int, kept: int) -> None:
    say_fact("Asked", ", ".join(names))
    if plan.further:
        say_fact("Others", f"{first_few([one.name for one in plan.further], 5)}; name them with --choice")
    parts = [time, f"{workers} workers" * (workers > 1), f"{kept:,} earlier runs are kept" * bool(kept)]
    if budget := ", ".join(filter(None, parts)):
        say_fact("Budget", budget)
    say()
