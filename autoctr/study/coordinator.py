"""The stages of a search, in order: trials and baselines, the finals, finishing, and saving `best/`."""

import socket
import time
import uuid
from contextlib import suppress
from dataclasses import replace

from optuna.trial import TrialState

from autoctr.config.train import KEYS_FOR_ALL_MODELS
from autoctr.data.dataset import dataset_folder
from autoctr.errors import AutoCTRError
from autoctr.learners.hardware import resolve_hardware, thread_count
from autoctr.metrics.scores import check_measurable
from autoctr.signals import Interruption, Interrupts
from autoctr.study.baselines import train_baselines
from autoctr.study.budget import Budget
from autoctr.study.constraints import is_within_limits
from autoctr.study.costs import measure_encoding
from autoctr.study.evaluator import Evaluator
from autoctr.study.execution.executor import Executor, InProcessExecutor
from autoctr.study.execution.joining import share_dataset
from autoctr.study.execution.live import LiveFolder, SearchSpec
from autoctr.study.execution.recovery import orphans, recover
from autoctr.study.execution.worker import Worker
from autoctr.study.finishing.costs import FinishingCosts
from autoctr.study.finishing.finishing import Finishing
from autoctr.study.request import SearchRequest
from autoctr.study.runner import TrialRunner
from autoctr.study.sampling.starts import best_as_starts, listed_starts
from autoctr.study.schedule import SearchSchedule
from autoctr.study.selection.distilling import distill
from autoctr.study.shrinking import starts_within_limits
from autoctr.study.stages.finals import Finals, late_winner
from autoctr.study.stages.saving import SearchResult, result_of, save_best
from autoctr.study.stopping import SearchState, Stop, StopPolicy, StopReason
from autoctr.study.storage.folder import StudyFolder
from autoctr.study.storage.records import RECORDED, Distillation, Ending, Entry, Finalist, ranked
from autoctr.study.storage.rescoring import restore_logits
from autoctr.study.storage.trials import Discard, deserves_retry
from autoctr.study.subsampling import trial_rows

_SECONDS_TO_RECORD = 0.7  # for a trial that has been stopped
_POLL_SECONDS, _LONGEST_WAIT = 0.1, 1.0


class NoModelError(AutoCTRError):
    pass


class Coordinator:
    """The caller must be inside `live.coordinating()`."""

    def __init__(self, request: SearchRequest, live: LiveFolder) -> None:
        self.request, self.live, self.budget, self.listener = request, live, request.budget, request.listener
        self.settings = settings = request.space.search
        dataset = request.dataset
        evaluator = Evaluator(dataset.valid, settings.metric)
        check_measurable(settings.metric, evaluator.rows)
        if settings.finish == "bag" and (cause := dataset.why_no_folds(settings.folds)):
            raise AutoCTRError(f"search.finish: there can be no bagging, since {cause}. Use auto or refit.")
        old = request.start_from and StudyFolder.open(request.start_from, password_from=request.server)
        rows = trial_rows(settings, len(dataset.train), self.budget.seconds)
        self.folder = StudyFolder.open_or_create(request.path, request.space, dataset, rows, request.server)
        rows = self.folder.record.trial_rows  # the first run's, so that all trials compare
        self.space, self.study = request.space.for_data(dataset.schema, rows), self.folder.study
        if settings.max_request_ms and not self.folder.record.encoding_ms:
            count, clock = settings.request_candidates, self.budget.clock
            self.folder.set_encoding_ms(
                measure_encoding(dataset, self.space.data, request.tables, count, clock)
            )
        self.runner = TrialRunner(self.folder, dataset, settings, evaluator, self.listener, self.budget)
        starts = best_as_starts(old, self.space) if old else []
        starts += listed_starts(self.space, rows or len(dataset.train), self.listener)
        self.spec = SearchSpec(
            run=uuid.uuid4().hex,
            host=socket.gethostname(),
            documents=list(self.space.documents),
            starts=starts_within_limits(starts, self.space, self.runner),
            trials=self.budget.trials,
            seconds=self.budget.seconds,
            encoded=str(dataset_folder(dataset.fingerprint).absolute()),
        )
        self.schedule = SearchSchedule(self.budget, settings, bool(rows), len(dataset.test or ()))
        if not dataset.schema.labels:
            self.schedule = replace(self.schedule, rows_to_distill=len(dataset.train))
        self.distillation: Distillation | None = None
        self.policy = StopPolicy(self.budget.trials, earlier_trials=len(self.folder.trials()))
        self.worker = worker = Worker(self.runner, self.space, live, self.spec, is_coordinator=True)
        self.sampler = worker.sampler
        self.executor: Executor = InProcessExecutor(worker)
        costs = FinishingCosts(
            settings,
            train_rows=len(dataset.train),
            valid_rows=len(dataset.valid),
            test_rows=len(dataset.test or ()),
            columns=len(dataset.schema.categorical) + len(dataset.schema.numeric),
            labels=len(dataset.schema.labels) or 1,
            can_bag=not rows and not dataset.why_no_folds(settings.folds),
            cores=thread_count(),
        )
        self.finishing = Finishing(self.runner, costs, request.wider_dataset)
        self.is_bagging = False
        self.refitted: list[Entry] | None = None  # the runs to refit, once the finals are over
        self.interrupts = Interrupts()
        request.callbacks.catch_up(self.study)
        self.announced = {
            one.number for one in self.study.get_trials(deepcopy=False) if one.state.is_finished()
        }

    def run(self) -> SearchResult:
        database = self.folder.database
        with self.interrupts:
            database.listener = self.listener
            database.may_wait = lambda: not self.interrupts.received and not self.budget.out_of_time()
            try:
                stopped, finalists = self._train()
                self.folder.sweep()
                self.folder.set_winner(finalists[0].run)
                self.runner.delete_beaten_models()
                finished = self.finishing.result(finalists[0].run, bag=self.is_bagging)
                selection, single, best = save_best(
                    self.runner, self.space.data, finalists, finished, self.distillation
                )
            except Exception:
                database.may_wait = lambda: False
                with suppress(AutoCTRError, OSError):
                    self._shut_down(Discard.WORKER_STOPPED)
                raise
            finally:
                self.executor.close()
            self.folder.set_ending(self._ending(stopped), selection)
            result = result_of(self.folder, self.settings, single, best)
            database.close()
            return result

    def _ending(self, stopped: Stop | Interruption) -> Ending:
        seconds, workers = round(self.budget.elapsed, 1), max(self.executor.size, 1)
        return Ending(stopped=str(stopped), budget=str(self.budget), seconds=seconds, workers=workers)

    def _train(self) -> tuple[Stop | Interruption, list[Finalist]]:
        """All the stages that Ctrl-C may cut short."""
        finalists: list[Finalist] = []
        stopped: Stop | Interruption
        try:
            self._start()
            stopped = self._run_trials(needs_baselines=True)
            while stopped.reason is StopReason.TIME_LIMIT and self.executor.size and not self._leaders():
                stopped = self._run_trials(needs_baselines=True)
            if not self._leaders():
                self.folder.set_ending(self._ending(stopped), None)
                raise self._no_model()
            if self.budget.extended(2 * self.budget.leeway).out_of_time():
                self.listener.note("This run has gone past --time, to end with a model.")
            self.is_bagging = self.finishing.will_bag(self.schedule.for_finishing(self._contenders()))
            finalists = self._run_finals(self.schedule.for_finals(self._contenders()))
            if not self.is_bagging:
                finalists = self._use_spare_time(finalists)
            self.schedule = replace(self.schedule, rows_to_distill=0)
            if not self.is_bagging:
                finalists = self._distill(finalists)
            self.interrupts.raise_again()
            budget = self.schedule.for_finishing(self._contenders())
            self.finishing.train(finalists[0].run, self.executor, budget, bag=self.is_bagging)
            self.interrupts.raise_again()
            self.interrupts.is_finishing = True
        except KeyboardInterrupt:
            self.interrupts.is_finishing = True
            stopped = self.interrupts.received or Interruption.INTERRUPTED
            self._shut_down(Discard[stopped.name])
            if not self._leaders():
                raise self.interrupts.as_exception() from None
            finalists = finalists or self._run_finals(self.budget.timer(0))
        self._shut_down(Discard.OUT_OF_TIME)
        return stopped, finalists

    def _start(self) -> None:
        """Repair what an earlier run has left, and let workers join."""
        if self.policy.earlier_trials:
            self.listener.note(f"Resuming after {self.policy.earlier_trials} trials.")
        if rows := self.space.sample_rows:
            self.listener.note(f"Trials train on {rows:,} of the rows, and the best ones then get more.")
        self.folder.set_ending(None, None)
        self.folder.set_winner(None)
        self._end_running_trials(Discard.LOST)
        restore_logits(self.folder, self.runner.evaluator)
        self.folder.sweep()
        if self.folder.record.server:
            share_dataset(self.request.dataset, self.live.shared_data)
            self.spec.encoded = str(self.live.shared_data.relative_to(self.folder.path))
        self.live.publish(self.spec)
        self.executor = self.request.executor(self.spec, self.worker)
        self.finishing.costs = replace(self.finishing.costs, workers=self.executor.local_size)
        self.schedule = replace(self.schedule, finishing=self.finishing.costs)

    def _leaders(self) -> list[Entry]:
        return ranked(self.folder.trials(), self.settings.metric)

    def _contenders(self) -> list[Entry]:
        """The leaders and the baselines, best first."""
        baselines = (
            one for one in self.folder.record.baselines.values() if is_within_limits([one], self.settings)
        )
        return ranked([*self.folder.trials(), *baselines], self.settings.metric)

    def _trial_budget(self) -> Budget:
        if self.refitted is None:
            return self.schedule.for_trials(self._contenders())
        return self.schedule.for_late_trials(self._contenders(), self.refitted)

    def _run_trials(self, *, needs_baselines: bool) -> Stop:
        self.live.open()
        first_validation = self.schedule.for_first_validation()
        while True:
            self._catch_up()
            if (
                needs_baselines
                and self._leaders()
                and (self.schedule.is_time_for_baselines() or self._check_stop())
            ):
                needs_baselines = False
                self._train_baselines()
                self._catch_up()
            if stop := self._check_stop():
                self._await_running_trials()
                return stop
            budget = self._trial_budget()
            if not self.executor.advance(len(self.folder.trials()), budget, first_validation):
                self._await_change(budget)
            first_validation = self.budget.timer(None)

    def _check_stop(self) -> Stop | None:
        tried, is_idle = self.sampler.tried, not self.live.claims()
        tried.update(self.study.get_trials(deepcopy=False, states=RECORDED))
        state = SearchState(
            self.folder.trials(),
            exhausted_size=len(tried.everything or ()) if tried.is_everything() else None,
            is_out_of_time=self._trial_budget().out_of_time(),
            will_start_trial=self.executor.will_start_trial(is_idle=is_idle),
            finds_nothing_new=self.executor.is_exhausted and is_idle,
        )
        return self.policy.check(state) or self.request.callbacks.stop

    def _train_baselines(self) -> None:
        training = self.space.at({}).config.train.model_dump(include=set(KEYS_FOR_ALL_MODELS))
        training["threads"] = training["threads"] or self.executor.spare_threads()
        train_baselines(self.runner, self.schedule, self._leaders(), self.space.data, training)
        # Now is a good time to read the log again, since the trials can then be planned around what it took.
        if self.schedule.finishing_reserve(self._contenders())[0] and not self.finishing.wider:
            self.schedule = replace(self.schedule, finishing=None)

    def _run_finals(self, budget: Budget) -> list[Finalist]:
        """They run one by one in this process, so they get all the threads."""
        threads = resolve_hardware(self.space.at({}).config).train.threads
        return Finals(self.runner, budget, threads).run(with_seeds=not self.is_bagging)

    def _use_spare_time(self, finalists: list[Finalist]) -> list[Finalist]:
        self.folder.set_winner(finalists[0].run)
        if self.budget.seconds is None:
            return finalists
        budget = self.schedule.for_finishing(self._contenders())
        self.refitted = self.finishing.members_to_refit(finalists[0].run, budget)
        if self.schedule.has_spare_time(self._contenders(), self.refitted) and not self._check_stop():
            self.listener.note("The time left after the finals goes to more trials.")
            self.sampler.starts, earlier = [], {one.trial for one in self.folder.trials()}
            self._run_trials(needs_baselines=False)
            leader = self._leaders()[0]
            if leader.trial not in earlier and (late := late_winner(self.runner, leader, finalists[0])):
                self.listener.note(f"Trial {leader.trial} is clearly better than the finalists, so it leads.")
                return [late]
        return finalists

    def _distill(self, finalists: list[Finalist]) -> list[Finalist]:
        budget = self.schedule.for_finals(self._contenders())
        self.distillation = found = distill(finalists[0].run, self.runner, budget)
        if found and found.is_taken:
            return [Finalist(run=found.student, scores=[found.student.valid[self.settings.metric]])]
        return finalists

    def _await_change(self, budget: Budget) -> None:
        """Wait until a trial starts or ends somewhere. Polling files is cheaper than asking the database."""
        claims, deadline = self.live.claims(), budget.timer(min(_LONGEST_WAIT, budget.remaining))
        self.listener.started(f"running trials: {', '.join(map(str, sorted(claims))) or 'none'}")
        time.sleep(_POLL_SECONDS)
        while claims and self.live.claims() == claims and not deadline.out_of_time():
            time.sleep(_POLL_SECONDS)

    def _await_running_trials(self) -> None:
        """Give them a moment to record what they have, or as long as it takes if there is no model yet."""
        self.live.close()
        deadline = self.budget.timer(self.budget.leeway + _SECONDS_TO_RECORD)
        while self.live.claims() and not (deadline.out_of_time() and self._leaders()):
            self.interrupts.raise_again()
            time.sleep(_POLL_SECONDS)
        self._end_running_trials(Discard.OUT_OF_TIME)

    def _catch_up(self) -> None:
        """Recover the trials of dead workers, and announce the ones that have ended."""
        self.interrupts.raise_again()
        if orphans(self.study.get_trials(deepcopy=False), self.live):
            with self.live.trial_lock(self.folder.trials):
                recover(self.study, self.live, self.settings)
        self._announce()

    def _announce(self) -> None:
        has_new_model = False
        for trial in self.study.get_trials(deepcopy=False):
            if trial.number in self.announced or not trial.state.is_finished():
                continue
            self.announced.add(trial.number)
            if trial.state in RECORDED:
                self.listener.ended(Entry.of_trial(trial, self.settings.metric))
                has_new_model |= trial.state == TrialState.COMPLETE
            elif deserves_retry(trial):
                self.listener.note(f"Trial {trial.number} will be tried again: {trial.user_attrs['reason']}.")
        self.request.callbacks.catch_up(self.study)
        if has_new_model:
            self.runner.delete_beaten_models()

    def _no_model(self) -> NoModelError:
        trials = self.folder.trials()
        if not trials or (not self.executor.size and len(trials) == self.policy.earlier_trials):
            return NoModelError("No worker ran a trial in time. Check the workers, or give a larger --time.")
        return NoModelError(
            f"None of {len(trials)} trials gave a model. The last one's outcome is '{trials[-1].outcome}': "
            f"{trials[-1].reason}"
        )

    def _shut_down(self, reason: Discard) -> None:
        self.live.close()
        self.executor.close()
        self._end_running_trials(reason)

    def _end_running_trials(self, reason: Discard) -> None:
        with self.live.trial_lock(self.folder.trials):
            for trial in self.live.claims():
                self.live.revoke(trial)
            recover(self.study, self.live, self.settings, reason)
            self.live.forget_all()
        self._announce()
