"""Which runs are worth finishing, and how long that should take, going by their own seconds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from autoctr.features.statistics.pairs import RANKING_ROWS
from autoctr.space.settings import SearchConfig
from autoctr.study.constraints import is_within_limits
from autoctr.study.costs import seconds_to_score
from autoctr.study.storage.records import Entry

FEWEST_BAGS = 3  # with time for fewer, refitting a whole blend gains more
_MOST_OF_TIME, _TO_END_TRIALS = 0.3, 0.02  # shares of the time budget
# Many validation rows choose a blend about as well as folds do, so more trials are then worth more than bags.
_MANY_VALID_ROWS, _MOST_FOR_BAGS_THEN = 20_000, 0.1
_MARGIN = 1.1
# Other rows need their statistics built anew.
_SECONDS_PER_STATISTIC, _SECONDS_PER_RANKED_PAIR, _MOST_RANKED_PAIRS = 1.2e-7, 2e-8, 1128  # for each row
_SECONDS_TO_STORE = 0.06  # a model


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
    columns: int = 0
    labels: int = 1
    can_bag: bool = True
    workers: int = 1
    cores: int = 1

    def takes_all_cores(self, run: Entry) -> bool:
        """A run is finished on as many threads as it had, or its config would not repeat the result."""
        return (run.setting("train", "threads") or 1) > -(-self.cores // self.workers)

    def seconds_to_fit(self, runs: Sequence[Entry], folds: int | None) -> float:
        rows = (self.train_rows + self.valid_rows) * (1 - 1 / folds if folds else 1)
        ends, serial = [0.0] * self.workers, 0.0
        for place, run in enumerate(runs):
            share = 1 if run.setting("train", "sample_rows") else rows / self.train_rows
            each = share * _seconds_to_best(run) + self._statistics_seconds(run, runs[:place], rows)
            serial += 0 if run.schedule else run.seconds
            for _ in range(folds or 1):
                if self.takes_all_cores(run):
                    serial += each
                else:
                    ends[ends.index(min(ends))] += each
        return _MARGIN * (serial + max(ends))

    def _statistics_seconds(self, run: Entry, earlier: Sequence[Entry], rows: float) -> float:
        own, built = (
            run.setting("model", "statistics"),
            [one.setting("model", "statistics") for one in earlier],
        )
        if not own or own in built:
            return 0
        rows, pairs = run.setting("train", "sample_rows") or rows, self.columns * (self.columns - 1) // 2
        seconds = _SECONDS_PER_STATISTIC * rows * (self.columns + min(own["pairs"], pairs))
        if 0 < own["pairs"] < pairs and not any(one and one["pairs"] for one in built):
            seconds += _SECONDS_PER_RANKED_PAIR * min(rows, RANKING_ROWS) * min(pairs, _MOST_RANKED_PAIRS)
        return self.labels * seconds

    def seconds_to_save(self, runs: Sequence[Entry], folds: int | None) -> float:
        """For loading the fits, scoring the test rows and writing `best/`."""
        members = runs[: self.settings.ensemble_size if self.settings.ensemble else 1]
        return (folds or 1) * (seconds_to_score(members, self.test_rows) + _SECONDS_TO_STORE * len(members))

    def seconds(self, runs: Sequence[Entry], folds: int | None) -> float:
        return self.seconds_to_fit(runs, folds) + self.seconds_to_save(runs, folds)

    def least_to_bag(self, shortlisted: Sequence[Entry]) -> Sequence[Entry]:
        """The runs without which bagging is not worth it. Empty if there is to be no bagging."""
        settings = self.settings
        runs = shortlisted[: 1 if settings.finish == "bag" else FEWEST_BAGS]
        members = runs if settings.ensemble else runs[:1]
        is_possible = is_within_limits([*members] * settings.folds, settings) and not any(
            run.setting("train", "sample_rows") for run in runs
        )
        return runs if self.can_bag and is_possible and settings.finish in ("auto", "bag") else []

    def seconds_to_reserve(self, leaders: Sequence[Entry], seconds: float) -> tuple[float, bool]:
        """The part of a budget of `seconds` to keep for these runs, and whether it is for bagging them."""
        runs = shortlist(leaders, self.settings)[: self.settings.ensemble_size]
        gains_little = self.valid_rows > _MANY_VALID_ROWS and self.settings.finish == "auto"
        most = (_MOST_FOR_BAGS_THEN if gains_little else _MOST_OF_TIME) * seconds
        least, folds = self.least_to_bag(runs), self.settings.folds
        if least and self.seconds(least, folds) + _TO_END_TRIALS * seconds <= most:
            return min(self.seconds(runs, folds) + _TO_END_TRIALS * seconds, most), True
        return self.seconds_to_refit(runs if self.settings.ensemble else runs[:1], seconds), False

    def seconds_to_refit(self, members: Sequence[Entry], seconds: float) -> float:
        """0 if a budget of `seconds` cannot spare enough even for the first."""
        most, slack = _MOST_OF_TIME * seconds, _TO_END_TRIALS * seconds
        if self.settings.finish == "none" or self.seconds(members[:1], None) + slack > most:
            return 0
        return min(self.seconds(members, None) + slack, most)
