"""The fits of the finishing step, as tasks that any process on this machine can run."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autoctr.config.config import Config, build_config
from autoctr.data.dataset import CACHE_VERSION, cached_dataset, dataset_folder, with_valid_rows_key
from autoctr.data.training import TrainingData
from autoctr.data.widening import widened_in_place
from autoctr.errors import AutoCTRError
from autoctr.files import remove
from autoctr.learners.bagging import fit_fold
from autoctr.learners.base import Model, Monitor, OutOfTimeError, Schedule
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
from autoctr.study.storage.fits import store_fit, stored_record
from autoctr.study.storage.folder import FINISHING, StudyFolder
from autoctr.study.storage.records import Costs, Entry, total_costs


@dataclass(frozen=True)
class FinishingTask:
    """A refit, or with `folds` one fold of a bag."""

    study: Path
    searched: str  # the study's dataset, by its key in the cache
    meter: CostMeter
    run: Entry
    schedule: Schedule
    folds: int | None = None
    fold: int = 0

    @property
    def dataset(self) -> str:
        return with_valid_rows_key(self.searched)

    @property
    def config(self) -> Config:
        return build_config(self.run.config or {})

    @property
    def place(self) -> Path:
        """Its name holds a hash of all that decides the model, since a run can be replaced under its key."""
        recipe = (
            f"{json.dumps(self.run.config, sort_keys=True)} {self.schedule} {CACHE_VERSION} {self.dataset}"
        )
        part = f"fold-{self.fold}-of-{self.folds}" if self.folds else "refit"
        digest = hashlib.sha256(recipe.encode()).hexdigest()[:12]
        return self.study / FINISHING / f"{self.run.key}-{part}-{digest}"

    def __call__(self, budget: Budget) -> str | None:
        """Train and store the model. Returns why that failed, unless it only ran out of time."""
        try:
            searched = None if dataset_folder(self.dataset).is_dir() else cached_dataset(self.searched)
            if not (dataset := widened_in_place(searched) if searched else cached_dataset(self.dataset)):
                return f"{self.run.label} cannot be finished: its rows have gone from the cache."
            with raising_when_overdue(OutOfTimeError, budget.out_of_time, budget.leeway):
                model, logits = self._fit(dataset.training, Monitor(out_of_time=budget.out_of_time))
            costs = self.meter.measure(model, self.config, dataset, budget.clock)
            store_fit(self.place, model, costs, logits)
        except OutOfTimeError:
            pass
        except Exception as error:  # the model as it was validated can still be saved
            cause = str(error) if isinstance(error, AutoCTRError) else in_one_line(error)
            return f"{self.run.label} cannot be finished: {cause}"
        finally:
            release_device_memory()
        return None

    def _fit(self, data: TrainingData, monitor: Monitor) -> tuple[Model, Floats | None]:
        monitor.check_time()
        options = FitOptions(schedule=self.schedule)
        if not self.folds:
            return refit_model(self.config, data, options, monitor), None
        result = fit_fold(self.config, data, self.fold, self.folds, options, monitor)
        return result.model, result.logits


class FinishingTasks:
    """Each run's tasks, and which of them are done. Wherever `folds` is None, the run is refitted."""

    def __init__(self, folder: StudyFolder, settings: SearchConfig) -> None:
        self.settings = settings
        self._study, self._dataset = folder.path.absolute(), folder.record.fingerprint
        self._meter = CostMeter.of(settings, folder.record.encoding_ms)
        self._records: dict[Path, Costs] = {}

    def of(self, run: Entry, folds: int | None) -> list[FinishingTask]:
        """Empty for a run without a schedule, which cannot be repeated on other rows."""
        if not run.schedule:
            return []
        return [
            FinishingTask(self._study, self._dataset, self._meter, run, run.schedule, folds, fold)
            for fold in range(folds or 1)
        ]

    def record(self, task: FinishingTask) -> Costs | None:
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
        ways = (self.settings.folds, None)
        places = {task.place for run in runs for folds in ways for task in self.of(run, folds)}
        for path in set((self._study / FINISHING).glob("*")) - places:
            remove(path)
