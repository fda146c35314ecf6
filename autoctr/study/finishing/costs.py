"""Which runs are worth finishing, and how long that should take, going by their own seconds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from autoctr.space.settings import SearchConfig
from autoctr.study.budget import MARGIN
from autoctr.study.costs import seconds_to_score
from autoctr.study.storage.records import Entry

MOST_OF_TIME = 0.3  # of the time budget


def shortlist(runs: Sequence[Entry], settings: SearchConfig) -> list[Entry]:
    """`runs` in the order to finish them. Unlike models blend best, so each family's first comes early."""
    unique = list({run.key: run for run in runs}.values())
    if not settings.ensemble:
        return unique[: settings.finalists]
    seen, place_in_family = Counter[str](), {}
    for run in unique:
        family = f"baseline {run.name}" if run.trial is None else run.family
        place_in_family[run.key] = seen[family]
        seen[family] += 1
    return sorted(unique, key=lambda run: place_in_family[run.key])[: 2 * settings.ensemble_size]


def _seconds_to_best(run: Entry) -> float:
    """Trees that stopped early boosted on for `patience` rounds, which their schedule leaves out."""
    patience = run.setting("model", "patience")
    if not (patience and run.schedule and run.schedule.length + patience <= run.setting("model", "rounds")):
        return run.seconds_to_repeat
    return run.seconds_to_repeat * run.schedule.length / (run.schedule.length + patience)


@dataclass(frozen=True)
class FinishingCosts:
    """Wherever `folds` is None, the runs are refitted."""

    settings: SearchConfig
    train_rows: int
    valid_rows: int
    test_rows: int = 0
    workers: int = 1
    cores: int = 1
    measured: Sequence[Entry] = ()  # all the study's runs
    seconds_to_store: float = 0  # one model

    @property
    def most_members(self) -> int:
        return self.settings.ensemble_size if self.settings.ensemble else 1

    def takes_all_cores(self, run: Entry) -> bool:
        """A run is finished on as many threads as it had, or its config would not repeat the result."""
        return (run.setting("train", "threads") or 1) > -(-self.cores // self.workers)

    def seconds_to_fit(self, runs: Sequence[Entry], folds: int | None) -> float:
        rows = (self.train_rows + self.valid_rows) * (1 - 1 / folds if folds else 1)
        ends, serial = [0.0] * self.workers, 0.0
        for place, run in enumerate(runs):
            share = 1 if run.setting("train", "sample_rows") else rows / self.train_rows
            each = share * (_seconds_to_best(run) + self._statistics_seconds(run, runs[:place]))
            for _ in range(folds or 1):
                if self.takes_all_cores(run):
                    serial += each
                else:
                    ends[ends.index(min(ends))] += each
        return MARGIN * (serial + max(ends))

    def _statistics_seconds(self, run: Entry, earlier: Sequence[Entry]) -> float:
        """Other rows need their statistics built anew, once. The first run with them shows the cost."""
        own = run.setting("model", "statistics")
        if not own or any(one.setting("model", "statistics") == own for one in earlier):
            return run.statistics_seconds  # of its other transforms
        alike = (one for one in self.measured if one.setting("model", "statistics") == own)
        return max(one.statistics_seconds for one in (run, *alike))

    def seconds_to_save(self, runs: Sequence[Entry], folds: int | None) -> float:
        """For loading the fits, scoring the test rows and writing `best/`."""
        members = runs[: self.most_members]
        return (folds or 1) * (
            seconds_to_score(members, self.test_rows) + self.seconds_to_store * len(members)
        )

    def seconds(self, runs: Sequence[Entry], folds: int | None) -> float:
        return self.seconds_to_fit(runs, folds) + self.seconds_to_save(runs, folds)
