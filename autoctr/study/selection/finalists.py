"""From the best trials to a winner: more rows where trials saw only a sample, then more seeds.

The best of many noisy trials owes part of its lead to luck. Further seeds show which lead is real.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

from autoctr.config.config import Config, build_config
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.study.budget import Budget
from autoctr.study.constraints import marked_if_over
from autoctr.study.runner import TrialRunner
from autoctr.study.storage.records import Entry, Finalist, ranked

_GROWTH = 4  # in rows, from one promotion to the next
_MOST_FOR_SEEDS, _FOR_PROMOTIONS = 0.25, 0.6  # shares of a time budget
_MARGIN = 1.15  # on the time that a run is expected to take
_BEYOND_LUCK = 2.0  # paired standard errors


def seconds_to_reserve(runner: TrialRunner, seconds: float, *, is_sampled: bool) -> float:
    """What the finals of the present leaders would need."""
    if is_sampled:
        return _FOR_PROMOTIONS * seconds
    settings = runner.settings
    costs = [
        _MARGIN * one.seconds for one in ranked(runner.folder.trials(), settings.metric)[: settings.finalists]
    ]
    count = _affordable(costs, _MOST_FOR_SEEDS * seconds)
    rounds = min(settings.seeds - 1, _MOST_FOR_SEEDS * seconds // max(sum(costs[:count]), 1e-3))
    return rounds * sum(costs[:count])


def late_winner(runner: TrialRunner, trial: Entry, winner: Finalist) -> Finalist | None:
    """A trial that ran after the finals has had one seed, so only a clear lead counts."""
    logits = runner.folder.logits(trial)
    gain, error = runner.judge.gain(logits, runner.folder.logits(winner.run))
    if gain > _BEYOND_LUCK * error:
        return Finalist(run=trial, scores=[abs(runner.judge.merit(logits))])
    return None


def _affordable(costs: list[float], seconds: float) -> int:
    """How many leaders can have another seed. One alone would have no rival to be ranked against."""
    return max((count for count in range(2, len(costs) + 1) if sum(costs[:count]) <= seconds), default=0)


@dataclass(frozen=True)
class Finals:
    runner: TrialRunner
    budget: Budget
    threads: int | None

    def run(self) -> list[Finalist]:
        """Best first. Runs that an earlier search of this study made are not made again."""
        settings = self.runner.settings
        leaders = ranked(self.runner.folder.stored_trials(), settings.metric)[: settings.finalists]
        if not leaders:
            raise AutoCTRError(
                f"{self.runner.folder.path} has lost its trials' files. Restore them, or search on with a "
                "larger budget."
            )
        return self._reseeded(self._promoted(leaders))

    def _merit(self, run: Entry) -> float:
        return self.runner.judge.merit(self.runner.folder.logits(run))

    def _rows(self, run: Entry) -> int:
        return _config(run).train.sample_rows or len(self.runner.dataset.train)

    def _promoted(self, leaders: list[Entry]) -> list[Entry]:
        """Successive halving over rows. When the next step is too long, the best gets what time allows."""
        rows, total = self._rows(leaders[0]), len(self.runner.dataset.train)
        while rows < total:
            rows = total if 2 * _GROWTH * rows > total else _GROWTH * rows
            allowance = self.budget.remaining / (1 if rows == total else 3)
            costs = [_MARGIN * one.seconds * rows / self._rows(one) for one in leaders]
            count = sum(sum(costs[: place + 1]) <= allowance for place in range(len(costs)))
            if not count:
                rows = total = min(total, int(rows * self.budget.remaining / max(costs[0], 1e-3)))
                if rows < 1.5 * self._rows(leaders[0]):
                    break
            leaders = [self._on_more_rows(leader, rows) for leader in leaders[: count or 1]]
            leaders.sort(key=self._merit, reverse=True)
            if rows < total:
                leaders = leaders[: math.ceil(len(leaders) / 2)]
        return leaders

    def _on_more_rows(self, run: Entry, rows: int) -> Entry:
        sample = rows if rows < len(self.runner.dataset.train) else None
        again = self._rerun(run, _config(run).with_training(sample_rows=sample), f"{rows:,} rows")
        # A run that time has cut short may be worse than the smaller one.
        is_better = again and (again.outcome == "finished" or self._merit(again) > self._merit(run))
        return again if again and is_better else run

    def _reseeded(self, leaders: list[Entry]) -> list[Finalist]:
        runs = [[leader] for leader in leaders]
        for extra in range(1, self.runner.settings.seeds):
            label = f"seed +{extra}"
            costs = [0 if self._earlier(own[0], label) else _MARGIN * own[0].seconds for own in runs]
            count = _affordable(costs, self.budget.remaining)
            if not count or (extra > 1 and count < len(runs)):
                break
            reruns = [self._with_seed(own[0], extra, label) for own in runs[:count]]
            if any(again and again.outcome == "cut short" for again in reruns) or self.budget.out_of_time():
                break  # only whole rounds count, so that every mean is over the same seeds
            if any(reruns):  # a config that fails under another seed is no winner
                runs = [[*own, again] for own, again in zip(runs, reruns, strict=False) if again]
        runs.sort(key=lambda own: -sum(map(self._merit, own)))
        return [Finalist(run=own[0], scores=[abs(self._merit(run)) for run in own]) for own in runs]

    def _with_seed(self, run: Entry, extra: int, label: str) -> Entry | None:
        config = _config(run)
        return self._rerun(run, config.with_training(seed=(config.train.seed + extra) % 2**31), label)

    def _earlier(self, run: Entry, label: str) -> Entry | None:
        wanted = (run.trial, _joined(run, label))
        reruns = self.runner.folder.record.reruns.values()
        return next(
            (one for one in reruns if (one.trial, one.rerun) == wanted and one.outcome != "cut short"), None
        )

    def _rerun(self, run: Entry, config: Config, label: str) -> Entry | None:
        runner = self.runner
        entry = self._earlier(run, label)
        if entry is None:
            runner.listener.started(f"trial {run.trial}, {label}")
            monitor = Monitor(runner.listener.validated, self.budget.out_of_time)
            labels = run.model_dump(include={"trial", "name", "family"}) | {"rerun": _joined(run, label)}
            with suppress(OutOfTimeError):
                entry, result = runner.attempt(config.with_training(threads=self.threads), monitor, **labels)
                entry = marked_if_over(entry, runner.settings)
                if result and entry.has_model:
                    runner.store(entry, result)
                runner.folder.add_rerun(entry)
                runner.listener.ended(entry)
        return entry if entry and entry.has_model else None


def _joined(run: Entry, label: str) -> str:
    return f"{run.rerun}, {label}" if run.rerun and label.startswith("seed") else label


def _config(run: Entry) -> Config:
    assert run.config is not None
    return build_config(run.config)
