"""Leading a search: first trials and baselines, then the sampler's, then the finals and the ensemble."""

import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from optuna.trial import TrialState

from autoctr.config.train import KEYS_FOR_ALL_MODELS
from autoctr.data.dataset import dataset_folder
from autoctr.errors import AutoCTRError
from autoctr.learners.hardware import resolve_hardware, thread_count
from autoctr.metrics.scores import check_measurable
from autoctr.space.locate import locate
from autoctr.space.space import Params
from autoctr.study.baselines import train_baselines
from autoctr.study.budget import Budget
from autoctr.study.constraints import LATENCY_ROWS
from autoctr.study.execution.joining import share_dataset
from autoctr.study.execution.live import Live, Plan
from autoctr.study.execution.pool import Crew
from autoctr.study.execution.recovery import HANDED_BACK, LOST, TOO_LATE, deserves_retry, orphans, recover
from autoctr.study.execution.worker import NOTHING_NEW, Worker
from autoctr.signals import INTERRUPTED, Interrupts
from autoctr.study.sampling.families import sized, trial_rows
from autoctr.study.request import Request
from autoctr.study.runner import TrialRunner, worth_keeping
from autoctr.study.selection.evaluator import Judge
from autoctr.study.selection.finalists import Finals, late_winner, seconds_to_reserve
from autoctr.study.selection.finalize import SearchResult, result_of, save_best
from autoctr.study.storage.changes import best_as_starts
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import SETTLED, Ending, Entry, Finalist, ranked
from autoctr.study.storage.rescoring import restore_logits

_LEAST_FOR_CLOSING, _MOST_FOR_CLOSING = 0.01, 0.12
_MOST_UNUSED = 0.04
_HOPELESS_AFTER = 20  # trials in one run, while the study has no model
_SAME_FAILURES = 8  # in a row
_TIME_IS_UP = "time is up; the same command goes on"
_TOO_SHORT_TO_START_OVER = 60  # seconds; in less, a slow first trial is most likely only warming up
_FIRST_TRIALS_SHARE = 0.75  # of the time left, to reach a validation in
_TO_RECORD = 0.7  # seconds, for a trial that has been stopped
_LOOK_EVERY, _LOOK_AT_LEAST_EVERY = 0.1, 1.0  # seconds


class NoModelError(AutoCTRError):
    pass


class Search:
    """The caller must lead `live`."""

    def __init__(self, request: Request, live: Live) -> None:
        self.request, self.live = request, live
        self.dataset, self.budget, self.listener = request.dataset, request.budget, request.listener
        self.settings = settings = request.space.search
        judge = Judge(self.dataset.valid, settings.metric)
        check_measurable(settings.metric, judge.rows)
        old = request.start_from and StudyFolder.open(request.start_from, password_from=request.server)
        rows = trial_rows(settings, len(self.dataset.train), self.budget.seconds)
        self.folder = StudyFolder.open_or_create(
            request.path, request.space, self.dataset, rows, request.server
        )
        self.sample_rows = self.folder.record.trial_rows  # the first run's, so that all trials compare
        self.rows = self.sample_rows or len(self.dataset.train)
        self.space = request.space.for_data(self.dataset.schema, self.sample_rows)
        self.study = self.folder.study
        self.runner = TrialRunner(
            self.folder, self.dataset, settings, judge, self.listener, self.budget.leeway
        )
        self.plan = Plan(
            run=uuid.uuid4().hex,
            host=socket.gethostname(),
            documents=list(self.space.documents),
            starts=(best_as_starts(old, self.space) if old else []) + self._starts(),
            trials=self.budget.trials,
            seconds=self.budget.seconds,
            encoded=str(dataset_folder(self.dataset.fingerprint).absolute()),
        )
        self.worker = Worker(self.runner, self.space, live, self.plan, is_lead=True)
        self.crew: Crew | None = None
        self.interrupts = Interrupts()
        self.announced = {
            one.number for one in self.study.get_trials(deepcopy=False) if one.state.is_finished()
        }
        self.earlier_trials = len(self.folder.trials())

    def run(self) -> SearchResult:
        database = self.folder.database
        with self.interrupts:
            database.listener = self.listener
            database.may_wait = lambda: not self.interrupts.received and not self.budget.out_of_time()
            try:
                stopped, finalists = self._choose()
                self.folder.sweep()
                summary, single, best = save_best(self.runner, finalists)
            except Exception:
                database.may_wait = lambda: False
                with suppress(AutoCTRError, OSError):
                    self._dismiss(HANDED_BACK)
                raise
            finally:
                if self.crew:
                    self.crew.close()
            self.folder.set_ending(self._ending(stopped), summary)
            result = result_of(self.folder, self.settings, single, best)
            database.close()
            return result

    def _ending(self, stopped: str) -> Ending:
        seconds, workers = round(self.budget.elapsed, 1), max(self.crew.size, 1) if self.crew else 1
        return Ending(stopped=stopped, budget=str(self.budget), seconds=seconds, workers=workers)

    def _choose(self) -> tuple[str, list[Finalist]]:
        finalists: list[Finalist] = []
        try:
            self._begin()
            stopped = self._run_trials(has_baselines=False)
            while stopped == _TIME_IS_UP and self.crew and self.crew.size and not self._leaders():
                stopped = self._run_trials(has_baselines=False)
            if not self._leaders():
                self.folder.set_ending(self._ending(stopped), None)
                raise self._no_model()
            if self.budget.seconds and self.budget.elapsed > self.budget.seconds + 2 * self.budget.leeway:
                self.listener.note("This run has gone past --time, to end with a model.")
            finalists = self._finals(self.budget.less(self._closing_seconds()))
            finalists = self._use_spare_time(finalists)
            self.interrupts.raise_again()
            self.interrupts.is_ending = True
        except KeyboardInterrupt:
            self.interrupts.is_ending = True
            stopped = self.interrupts.received or INTERRUPTED
            self._dismiss(stopped)
            if not self._leaders():
                raise self.interrupts.as_exception() from None
            finalists = finalists or self._finals(replace(self.budget, seconds=1e-9))
        self._dismiss(TOO_LATE)
        return stopped, finalists

    def _begin(self) -> None:
        if self.earlier_trials:
            self.listener.note(f"Resuming after {self.earlier_trials} trials.")
        if self.sample_rows:
            self.listener.note(f"Trials train on {self.rows:,} of the rows, and the best ones then get more.")
        self.folder.set_ending(None, None)
        self.folder.set_winner(None)
        self._end_running_trials(LOST)
        restore_logits(self.folder, self.runner.judge)
        self.folder.sweep()
        if self.folder.record.server:
            share_dataset(self.dataset, self.live.shared_data)
            self.plan.encoded = str(self.live.shared_data.relative_to(self.folder.path))
        self.live.publish(self.plan)
        self.crew = self.request.crew(self.plan)

    def _starts(self) -> list[tuple[str, Params]]:
        located = [
            (one.name, locate(self.space, sized(one.config, self.rows))) for one in self.settings.start_from
        ]
        if outside := [name for name, candidate in located if candidate is None]:
            self.listener.note(f"Not starting from {', '.join(outside)}: outside the narrowed space.")
        return [(name, candidate.params) for name, candidate in located if candidate]

    def _finals(self, budget: Budget) -> list[Finalist]:
        """They run here one by one, so they get the threads that the workers had divided."""
        return Finals(self.runner, budget, resolve_hardware(self.space.at({}).config).train.threads).run()

    def _use_spare_time(self, finalists: list[Finalist]) -> list[Finalist]:
        """Finals come in whole rounds, so they may leave much of the time that was kept for them."""
        self.folder.set_winner(finalists[0].run)
        seconds = self.budget.seconds
        if seconds and self._trial_budget().remaining > _MOST_UNUSED * seconds and not self._reason_to_stop():
            self.listener.note("The time left after the finals goes to more trials.")
            self.worker.starts, earlier = [], {one.trial for one in self.folder.trials()}
            self._run_trials(has_baselines=True)
            leader = self._leaders()[0]
            if leader.trial not in earlier and (late := late_winner(self.runner, leader, finalists[0])):
                self.listener.note(f"Trial {leader.trial} is clearly better than the finalists, so it wins.")
                return [late]
        return finalists

    def _leaders(self) -> list[Entry]:
        return ranked(self.folder.trials(), self.settings.metric)

    def _closing_seconds(self) -> float:
        """For choosing the ensemble, scoring the test rows, saving and the report."""
        seconds, rows = self.budget.seconds or 0, len(self.dataset.test or ())
        scoring = sum(leader.latency_ms or 0 for leader in self._leaders()[:3]) / 1000 * rows / LATENCY_ROWS
        return (
            min(_LEAST_FOR_CLOSING * seconds + scoring, _MOST_FOR_CLOSING * seconds) + self.budget.for_report
        )

    def _trial_budget(self) -> Budget:
        if self.budget.seconds is None:
            return self.budget
        finals = seconds_to_reserve(self.runner, self.budget.seconds, is_sampled=bool(self.sample_rows))
        has_finals_ahead = self._leaders() and not self.folder.record.winner
        return self.budget.less((finals if has_finals_ahead else 0) + self._closing_seconds())

    def _run_trials(self, *, has_baselines: bool) -> str:
        """Returns why it stopped. The baselines wait for the first trial, so there is a model at once."""
        self.live.open()
        is_first = True
        while True:
            self._catch_up()
            if not has_baselines and self._leaders():
                train_baselines(self.runner, self.budget, self._baselines_training())
                has_baselines = True
                self._catch_up()
            if stopped := self._reason_to_stop():
                break
            budget = self._trial_budget()
            if self.crew:
                self.crew.check(len(self.folder.trials()))
                self._wait(budget)
            elif not self.worker.run_trial(
                budget.out_of_time, gives_up_first=self._patience(budget, is_first)
            ):
                self._wait(budget)
            is_first = False
        self._let_others_finish()
        return stopped

    def _baselines_training(self) -> dict[str, object]:
        shared = self.space.at({}).config.train.model_dump(include=set(KEYS_FOR_ALL_MODELS))
        if self.crew and not self.request.cluster and not shared["threads"]:
            shared["threads"] = max(1, thread_count() // self.crew.size)  # the workers have the cores
        return shared

    def _patience(self, budget: Budget, is_first: bool) -> Callable[[], bool]:
        """When to give up a trial that has not been validated, while the study has no model."""
        has_others = self.worker.tried.everything is None or len(self.worker.tried.everything) > 1
        if not (is_first and has_others and budget.seconds and budget.remaining >= _TOO_SHORT_TO_START_OVER):
            return lambda: False
        return Budget(None, budget.remaining * _FIRST_TRIALS_SHARE).out_of_time

    def _wait(self, budget: Budget) -> None:
        """Until a trial starts or ends somewhere. Looking at files is cheaper than asking the database."""
        claims, longest = self.live.claims(), Budget(None, _LOOK_AT_LEAST_EVERY)
        self.listener.started(f"running trials: {', '.join(map(str, sorted(claims))) or 'none'}")
        while True:
            time.sleep(_LOOK_EVERY)
            if budget.out_of_time() or longest.out_of_time() or self.live.claims() != claims or not claims:
                return

    def _catch_up(self) -> None:
        """Recover what dead workers have left, tell what is new, and delete models that are beaten."""
        self.interrupts.raise_again()
        if orphans(self.study.get_trials(deepcopy=False), self.live):
            with self.live.turn(self.folder.trials):
                recover(self.study, self.live, self.settings)
        self._announce()

    def _announce(self) -> None:
        has_new_model = False
        for trial in self.study.get_trials(deepcopy=False):
            if trial.number in self.announced or not trial.state.is_finished():
                continue
            self.announced.add(trial.number)
            if trial.state in SETTLED:
                self.listener.ended(Entry.of_trial(trial, self.settings.metric))
                has_new_model |= trial.state == TrialState.COMPLETE
            elif deserves_retry(trial):
                self.listener.note(f"Trial {trial.number} will be tried again: {trial.user_attrs['reason']}.")
        if has_new_model:
            self.folder.keep_only(partial(worth_keeping, settings=self.settings))

    def _reason_to_stop(self) -> str:
        trials = self.folder.trials()
        has_model, recent = any(one.has_model for one in trials), trials[self.earlier_trials :]
        tried = self.worker.tried
        tried.update(self.study.get_trials(deepcopy=False, states=SETTLED))
        if tried.is_everything():
            return f"the space has only {len(tried.everything or ())} configs, and each has been tried"
        if self.budget.trials is not None and len(trials) >= self.budget.trials:
            return f"the study has {len(trials)} trials; a larger --trials goes on"
        last = recent[-_SAME_FAILURES:]
        if len(last) == _SAME_FAILURES and {(one.outcome, one.reason) for one in last} == {
            ("failed", last[-1].reason)
        }:
            return f"{_SAME_FAILURES} trials in a row failed in the same way: {last[-1].reason}"
        if not has_model and len(recent) >= _HOPELESS_AFTER:
            return "no trial gives a model"
        if self._trial_budget().out_of_time() and (has_model or not self._first_trial_is_to_come()):
            return _TIME_IS_UP
        if not has_model and self.worker.is_exhausted and self.worker.given_up:
            # The trial that was too slow is all there is.
            self.worker.is_exhausted, self.worker.given_up = False, set()
        if (self.crew or self.worker).is_exhausted and not self.live.claims():
            return NOTHING_NEW
        return ""

    def _first_trial_is_to_come(self) -> bool:
        return self.crew is None or (self.crew.size > 0 and not self.live.claims())

    def _no_model(self) -> NoModelError:
        trials = self.folder.trials()
        if not trials or (self.crew and not self.crew.size and len(trials) == self.earlier_trials):
            return NoModelError("No worker ran a trial in time. Check the workers, or give a larger --time.")
        return NoModelError(
            f"None of {len(trials)} trials gave a model. The last one's outcome is '{trials[-1].outcome}': "
            f"{trials[-1].reason}"
        )

    def _let_others_finish(self) -> None:
        self.live.close()
        patience = Budget(None, self.budget.leeway + _TO_RECORD)
        while self.live.claims():
            if patience.out_of_time() and self._leaders():
                break
            self.interrupts.raise_again()
            time.sleep(_LOOK_EVERY)
        self._end_running_trials(TOO_LATE)

    def _dismiss(self, reason: str) -> None:
        self.live.close()
        if self.crew:
            self.crew.close()
        self._end_running_trials(reason)

    def _end_running_trials(self, reason: str) -> None:
        with self.live.turn(self.folder.trials):
            for trial in self.live.claims():
                self.live.revoke(trial)
            recover(self.study, self.live, self.settings, reason)
            self.live.forget_all()
        self._announce()
