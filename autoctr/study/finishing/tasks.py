"""The fits of the finishing step, as tasks that any process on this machine can run."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autoctr.config.config import Config, build_config
from autoctr.data.dataset import CACHE_VERSION, cached_dataset, with_valid_rows_key
from autoctr.data.training import TrainingData
from autoctr.errors import AutoCTRError
from autoctr.files import remove
from autoctr.learners.bagging import fit_fold
from autoctr.learners.base import Model, Monitor, OutOfTimeError, Schedule
from autoctr.learners.fit import fit
from autoctr.learners.hardware import release_device_memory
from autoctr.learners.options import FitOptions
from autoctr.learners.refit import refit_model
from autoctr.metrics.scores import Floats
from autoctr.signals import raising_when_overdue
from autoctr.space.settings import SearchConfig
from autoctr.study.budget import Budget
from autoctr.study.constraints import is_within_limits
from autoctr.study.costs import CostMeter
from autoctr.study.runner import in_one_line
from autoctr.study.storage.fits import FitRecord, store_fit, stored_record
from autoctr.study.storage.folder import FINISHING, StudyFolder
from autoctr.study.storage.records import Entry, total_costs


@dataclass(frozen=True)
class FinishingTask:
    """A refit, or with `folds` one fold of a bag. Without a schedule, the validated run that gives one."""

    study: Path
    dataset: str  # its key in the cache
    meter: CostMeter
    run: Entry
    schedule: Schedule | None
    folds: int | None = None
    fold: int = 0

    @property
    def config(self) -> Config:
        return build_config(self.run.config or {})

    @property
    def place(self) -> Path:
        """Its name holds a hash of all that decides the model, since a run can be replaced under its key."""
        recipe = (
            f"{json.dumps(self.run.config, sort_keys=True)} {self.schedule} {CACHE_VERSION} {self.dataset}"
        )
        part = (
            f"fold-{self.fold}-of-{self.folds}" if self.folds else "refit" if self.schedule else "validated"
        )
        digest = hashlib.sha256(recipe.encode()).hexdigest()[:12]
        return self.study / FINISHING / f"{self.run.key}-{part}-{digest}"

    def __call__(self, budget: Budget) -> str | None:
        """Train and store the model. Returns why that failed, unless it only ran out of time."""
        try:
            if not (dataset := cached_dataset(self.dataset)):
                return f"{self.run.label} cannot be finished: its rows have gone from the cache."
            with raising_when_overdue(OutOfTimeError, budget.out_of_time, budget.leeway):
                model, schedule, logits = self._fit(dataset.training, Monitor(out_of_time=budget.out_of_time))
            costs = self.meter.measure(model, self.config, dataset, budget.clock)
            record = FitRecord(schedule=schedule, **costs.costs())
            store_fit(self.place, model, record, logits)
        except OutOfTimeError:
            pass
        except Exception as error:  # the model as it was validated can still be saved
            cause = str(error) if isinstance(error, AutoCTRError) else in_one_line(error)
            return f"{self.run.label} cannot be finished: {cause}"
        finally:
            release_device_memory()
        return None

    def _fit(self, data: TrainingData, monitor: Monitor) -> tuple[Model, Schedule, Floats | None]:
        monitor.check_time()
        if self.schedule is None:
            result = fit(self.config, data, monitor)
            if result.is_cut_short:
                raise OutOfTimeError
            return result.model, result.schedule, None
        options = FitOptions(schedule=self.schedule)
        if not self.folds:
            return refit_model(self.config, data, options, monitor), self.schedule, None
        result = fit_fold(self.config, data, self.fold, self.folds, options, monitor)
        return result.model, self.schedule, result.logits


class FinishingTasks:
    """Each run's tasks, and which of them are done. Wherever `folds` is None, the run is refitted."""

    def __init__(self, folder: StudyFolder, settings: SearchConfig) -> None:
        self.settings = settings
        self._study, self._dataset = folder.path.absolute(), folder.record.fingerprint
        self._meter = CostMeter.of(settings, folder.record.encoding_ms)
        self._records: dict[Path, FitRecord] = {}

    def validation(self, run: Entry) -> FinishingTask:
        return FinishingTask(self._study, self._dataset, self._meter, run, None)

    def of(self, run: Entry, folds: int | None) -> list[FinishingTask]:
        """Empty for a run of the first release, until it has been validated again."""
        validated = None if run.schedule else self.record(self.validation(run))
        schedule, key = validated.schedule if validated else run.schedule, with_valid_rows_key(self._dataset)
        count = (folds or 1) if schedule else 0
        return [
            FinishingTask(self._study, key, self._meter, run, schedule, folds, fold) for fold in range(count)
        ]

    def record(self, task: FinishingTask) -> FitRecord | None:
        place = task.place
        if place not in self._records and (record := stored_record(place)):
            self._records[place] = record
        return self._records.get(place)

    def finished(self, run: Entry, folds: int | None) -> Entry | None:
        """The run with its new parameters and latency, if its fits are all stored and within the limits."""
        records = [record for task in self.of(run, folds) if (record := self.record(task))]
        if len(records) < (folds or 1):
            return None
        finished = run.model_copy(update=total_costs(records).costs())
        return finished if is_within_limits([finished], self.settings) else None

    def unfinished(self, runs: Sequence[Entry], folds: int | None) -> list[Entry]:
        return [run for run in runs if not self.finished(run, folds)]

    def discard_all_but(self, runs: Sequence[Entry]) -> None:
        kept = [self.validation(run) for run in runs]
        kept += [
            task for run in runs for folds in (self.settings.folds, None) for task in self.of(run, folds)
        ]
        places = {task.place for task in kept}
        for path in set((self._study / FINISHING).glob("*")) - places:
            remove(path)
