"""Running a race until its answers are in, its time is up, or it is interrupted."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from autoctr.ablation.answers import Ablation
from autoctr.ablation.designs import Job, Question
from autoctr.ablation.race import Race
from autoctr.ablation.rows import Part, fold_of, part_to_compare_on
from autoctr.ablation.run import Run, Task
from autoctr.ablation.store import AblationFolder
from autoctr.ablation.tuning import rate_and_l2, tuned_values
from autoctr.ablation.workers import InProcess, Processes, Workers
from autoctr.config.config import Config
from autoctr.config.train import METRIC_NAMES, Metric
from autoctr.data.dataset import Dataset
from autoctr.learners.hardware import pick_device
from autoctr.signals import Interruption, Interrupts
from autoctr.study.budget import Budget

_DONE, _OUT_OF_TIME = "done", "out of time"
_FEWEST_TO_ROTATE = 4  # seeds


class Experiment:
    """`reference` is the dataset that decides the rows. `dataset_of` gives each config's own."""

    def __init__(
        self,
        questions: Sequence[Question],
        reference: Dataset,
        dataset_of: Callable[[Config], Dataset],
        *,
        metric: Metric,
        on: Part | None,
        margin: float,
        seeds: int | None,
        store: AblationFolder | None,
    ) -> None:
        configs = [design.config for question in questions for design in question.options.values()]
        for device in {single.train.device for config in configs for single, _ in config.singles()}:
            pick_device(device)  # a missing GPU is an error before any worker starts
        self._datasets = {one.fingerprint: one for one in (reference, *map(dataset_of, configs))}
        self._reference, self._dataset_of, self._store = reference, dataset_of, store
        self.on = part_to_compare_on(on, reference, list(self._datasets.values())[1:])
        self.runs = store.runs(self.on) if store else {}
        # The luck of different folds shows in the seeds' spread, which so few seeds cannot measure.
        self._keeps_one_fold = store is None and seeds is not None and seeds < _FEWEST_TO_ROTATE
        self.race = Race(questions, self.runs, metric, margin, seeds)

    def run(self, budget: Budget, size: int, note: Callable[[str], None]) -> Ablation:
        """`size` workers train at a time."""
        workers: Workers = (
            Processes(self._task, size, budget) if size > 1 else InProcess(self._task, self._datasets, budget)
        )
        stopped: str | None = None
        with Interrupts() as interrupts:
            with suppress(KeyboardInterrupt), closing(workers):
                while (wanted := self.race.wanted()) and not budget.out_of_time():
                    for job, run in workers.advance(wanted):
                        self._keep(job, run)
                        note(self._line(job, run))
                    interrupts.raise_again()
                stopped = _OUT_OF_TIME if wanted else _DONE
            interrupts.is_finishing = True
            answers = self.race.answers(size)
        seeds = min((one.seeds for answer in answers for one in answer.options if not one.failure), default=0)
        stopped = interrupts.received or stopped or Interruption.INTERRUPTED
        return Ablation(
            metric=self.race.metric, on=self.on, choices=answers, seeds=seeds, stopped=str(stopped)
        )

    def _task(self, job: Job) -> Task:
        config, fold = (
            job.config,
            fold_of(0 if self._keeps_one_fold else job.seed or 0, self.on, self._reference),
        )
        fingerprints = self._dataset_of(config).fingerprint, self._reference.fingerprint
        return Task(config, *fingerprints, self.on, fold, None if job.seed is None else self.race.metric)

    def _keep(self, job: Job, run: Run) -> None:
        self.runs[job.key] = run
        if self._store:
            self._store.add_run(self.on, job.key, run)

    def _line(self, job: Job, run: Run) -> str:
        metric, step = self.race.metric, "tuning" if job.seed is None else f"seed {job.seed + 1}"
        rate, l2 = rate_and_l2(tuned_values(job.config))
        subject = f"{job.design.name}, rate {rate}, L2 {l2}" if rate else job.design.name
        if run.failure:
            return f"{step:<8} failed  {subject}"
        score = run.scores[metric].value if run.scores else run.valid[metric]
        return f"{step:<8} {METRIC_NAMES[metric]} {score:.4f}{run.seconds:>7.1f} s  {subject}"
