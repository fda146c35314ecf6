"""From the best trials and baselines to the best single run: more rows if they saw a sample, then more seeds.

The best of many noisy trials owes part of its score to luck. Further seeds show which is really best.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

from autoctr.config.config import Config, build_config
from autoctr.errors import AutoCTRError
from autoctr.learners.base import Monitor, OutOfTimeError
from autoctr.learners.hardware import resolve_hardware
from autoctr.metrics.paired import interval
from autoctr.study.budget import MARGIN, Budget
from autoctr.study.constraints import marked_if_over
from autoctr.study.evaluator import BEYOND_LUCK
from autoctr.study.runner import TrialRunner
from autoctr.study.stages.base import Allowance, Search, Stage
from autoctr.study.storage.records import Entry, Finalist, Outcome

_GROWTH = 4  # in rows, from one promotion to the next
_MOST_FOR_SEEDS, _FOR_TRIALS_ON_A_SAMPLE = 0.1, 0.37  # shares of the time budget


class Finals(Stage):
    """They run one by one in this process, so they get all the threads."""

    def __init__(self, search: Search, seeds: int) -> None:
        super().__init__(search)
        self.seeds = seeds

    def reserve(self, available: Budget) -> float:
        if not (leaders := self.search.contenders()):
            return 0
        if self.search.space.sample_rows:
            return max((available.seconds or 0) - _FOR_TRIALS_ON_A_SAMPLE * self.seconds, 0)
        costs = [MARGIN * one.seconds_to_repeat for one in leaders[: self.settings.finalists]]
        most = _MOST_FOR_SEEDS * self.seconds
        each_round = sum(costs[: _affordable(costs, most)])
        return each_round * min(self.seeds - 1, most // max(each_round, 1e-3))

    def run(self, allowance: Allowance) -> None:
        threads = resolve_hardware(self.search.space.at({}).config).train.threads
        self.search.finalists = _Contest(self.runner, allowance(), threads).run(self.seeds)
        self.runner.folder.set_winner(self.search.finalists[0].run)  # so that its model is kept


def _affordable(costs: list[float], seconds: float) -> int:
    """How many leaders can have another seed. Never just one, since there would be nothing to compare."""
    return max((count for count in range(2, len(costs) + 1) if sum(costs[:count]) <= seconds), default=0)


@dataclass(frozen=True)
class _Contest:
    runner: TrialRunner
    budget: Budget
    threads: int | None

    def run(self, seeds: int) -> list[Finalist]:
        """Best first. Runs that an earlier search of this study made are not made again."""
        settings = self.runner.settings
        leaders = [run for run in self.runner.candidates() if not run.rerun][: settings.finalists]
        if not self.runner.folder.stored_trials():
            raise AutoCTRError(
                f"{self.runner.folder.path} has lost its trials' files. Restore them, or search on with a "
                "larger budget."
            )
        leaders, seconds = self._promoted(leaders), self.runner.budget.seconds
        for_seeds = self.budget.timer(seconds and min(_MOST_FOR_SEEDS * seconds, self.budget.remaining))
        return replace(self, budget=self.budget if seconds is None else for_seeds)._reseeded(leaders, seeds)

    def _score(self, run: Entry) -> float:
        return self.runner.evaluator.score(self.runner.folder.logits(run))

    def _rows(self, run: Entry) -> int:
        return _config(run).train.sample_rows or len(self.runner.dataset.train)

    def _promoted(self, leaders: list[Entry]) -> list[Entry]:
        """Successive halving over rows. When the next step is too long, the best gets what time allows."""
        rows, total = self._rows(leaders[0]), len(self.runner.dataset.train)
        while rows < total:
            rows = total if 2 * _GROWTH * rows > total else _GROWTH * rows
            allowance = self.budget.remaining / (1 if rows == total else 3)
            costs = [MARGIN * one.seconds * rows / self._rows(one) for one in leaders]
            count = sum(sum(costs[: place + 1]) <= allowance for place in range(len(costs)))
            if not count:
                rows = total = min(total, int(rows * self.budget.remaining / max(costs[0], 1e-3)))
                if rows < 1.5 * self._rows(leaders[0]):
                    break
            leaders = [self._on_more_rows(leader, rows) for leader in leaders[: count or 1]]
            leaders.sort(key=self._score, reverse=True)
            if rows < total:
                leaders = leaders[: math.ceil(len(leaders) / 2)]
        return leaders

    def _on_more_rows(self, run: Entry, rows: int) -> Entry:
        again = self._rerun(run, rows)
        if again is None:
            return run
        logits = self.runner.folder.logits
        loss, error = self.runner.evaluator.gain(logits(run), logits(again))
        # More rows can do harm, as under drift. A run that time has cut short gets no benefit of the doubt.
        return again if loss <= BEYOND_LUCK * error * (again.outcome is Outcome.FINISHED) else run

    def _reseeded(self, leaders: list[Entry], seeds: int) -> list[Finalist]:
        runs = [[leader] for leader in leaders]
        for extra in range(1, seeds):
            costs = [
                0 if self._earlier(own[0], own[0].rerun_rows, extra) else MARGIN * own[0].seconds_to_repeat
                for own in runs
            ]
            count = _affordable(costs, self.budget.remaining)
            if not count or (extra > 1 and count < len(runs)):
                break
            reruns = [self._rerun(own[0], own[0].rerun_rows, extra) for own in runs[:count]]
            if (
                any(again and again.outcome is Outcome.CUT_SHORT for again in reruns)
                or self.budget.out_of_time()
            ):
                break  # only whole rounds count, so that every mean is over the same seeds
            if any(reruns):  # a config that fails under another seed cannot win
                runs = [[*own, again] for own, again in zip(runs, reruns, strict=False) if again]
        runs.sort(key=lambda own: -sum(map(self._score, own)))
        means = [self.runner.evaluator.estimate(*map(self.runner.folder.logits, own)) for own in runs]
        return [
            Finalist(run=own[0], scores=[abs(self._score(run)) for run in own], gap=interval(mean, means[0]))
            for own, mean in zip(runs, means, strict=True)
        ]

    def _earlier(self, run: Entry, rows: int, seed: int) -> Entry | None:
        key = run.model_copy(update={"rerun_rows": rows, "rerun_seed": seed}).key
        entry = self.runner.folder.record.reruns.get(key)
        return entry if entry and entry.outcome is not Outcome.CUT_SHORT else None

    def _rerun(self, run: Entry, rows: int, seed: int = 0) -> Entry | None:
        """Train `run` on `rows` rows (0 keeps its own), with `seed` added to its seed."""
        runner, config = self.runner, _config(run)
        entry = self._earlier(run, rows, seed)
        if entry is None:
            config = config.with_training(threads=self.threads, seed=(config.train.seed + seed) % 2**31)
            if rows:
                config = config.with_training(sample_rows=rows if rows < len(runner.dataset.train) else None)
            rerun = run.model_copy(update={"rerun_rows": rows, "rerun_seed": seed})
            runner.listener.started(rerun.label)
            monitor = Monitor(runner.listener.validated, self.budget.out_of_time)
            labels = rerun.model_dump(include={"trial", "name", "family", "rerun_rows", "rerun_seed"})
            with suppress(OutOfTimeError):
                entry, result = runner.attempt(config, monitor, **labels)
                entry = marked_if_over(entry, runner.settings)
                if result and entry.has_model:
                    runner.store(entry, result)
                runner.folder.add_rerun(entry)
                runner.listener.ended(entry)
        return entry if entry and entry.has_model else None


def _config(run: Entry) -> Config:
    assert run.config is not None
    return build_config(run.config)
