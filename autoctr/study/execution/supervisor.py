"""The coordinator's part in the trials: keeping them running, announcing them and recovering lost ones."""

import time
from collections.abc import Callable
from functools import partial

from optuna.trial import TrialState

from autoctr.kernels.compiling import without_compiling
from autoctr.signals import Interrupts
from autoctr.study.budget import Budget
from autoctr.study.execution.executor import Executor, InProcessExecutor
from autoctr.study.execution.recovery import orphans, recover
from autoctr.study.execution.worker import Worker
from autoctr.study.stopping import SearchState, Stop, StopPolicy
from autoctr.study.storage.records import RECORDED, Entry
from autoctr.study.storage.trials import Discard, deserves_retry
from autoctr.study.trial_callbacks import TrialCallbacks

OVERTIME = 10  # seconds past its time that a search may take to get a first model, besides compiling
_ROWS_PER_FURTHER_SECOND = 500_000  # so that a log of any size gets one whole pass
_FOR_FIRST_VALIDATION = 0.75  # a share of the trials' time
_TOO_SHORT_TO_START_OVER = 60  # seconds; in less, a slow first trial is most likely only warming up
_POLL_SECONDS, _LONGEST_WAIT = 0.1, 1.0


class Supervisor:
    """`worker` is the coordinator's own. `executor` may be replaced until trials run."""

    def __init__(self, worker: Worker, callbacks: TrialCallbacks) -> None:
        runner, self.live, self.sampler, self.callbacks = (
            worker.runner,
            worker.live,
            worker.sampler,
            callbacks,
        )
        self.runner, self.folder, self.listener = runner, runner.folder, runner.listener
        self.study, self.budget = runner.folder.study, runner.budget
        self.executor: Executor = InProcessExecutor(worker)
        self.interrupts = Interrupts()
        self.policy = StopPolicy(self.budget.trials, earlier_trials=len(self.folder.trials()))
        trials = self.study.get_trials(deepcopy=False)
        self._announced = {one.number for one in trials if one.state.is_finished()}
        self._earlier = {one.number for one in trials if one.state != TrialState.WAITING}
        self._last_chance = self.budget.timer(None)
        callbacks.catch_up(self.study)

    def run_trials(self, allowance: Callable[[], Budget], until: Callable[[], bool] = bool) -> Stop | None:
        """None if `until` came true first. Workers go on in either case, until `await_running_trials`."""
        while True:
            self._catch_up()
            budget = allowance()
            first_validation = self._time_to_validate(budget)
            if (stop := self.reason_to_stop(budget)) or until():
                return stop
            self.live.open()
            if not self.executor.advance(len(self.folder.trials()), budget, first_validation):
                self._await_change(budget)

    def _time_to_validate(self, budget: Budget) -> Budget:
        """For a trial of a study without a model. A run's first one gives way to another config in time."""
        trials = self.study.get_trials(deepcopy=False)
        has_begun = any(one.number not in self._earlier and one.state != TrialState.WAITING for one in trials)
        if has_begun or budget.seconds is None:
            return self._last_chance
        overtime = OVERTIME + len(self.runner.dataset.train) // _ROWS_PER_FURTHER_SECOND
        self._last_chance = Budget(
            None, budget.remaining + overtime, partial(without_compiling, self.budget.clock)
        )
        configs = self.sampler.tried.everything
        if budget.remaining >= _TOO_SHORT_TO_START_OVER and (configs is None or len(configs) > 1):
            return budget.timer(_FOR_FIRST_VALIDATION * budget.remaining)
        return self._last_chance

    def may_yet_give_model(self) -> bool:
        return self.executor.size > 0 and not self._last_chance.out_of_time()

    def reason_to_stop(self, budget: Budget) -> Stop | None:
        tried, is_idle = self.sampler.tried, not self.live.claims()
        tried.update(self.study.get_trials(deepcopy=False, states=RECORDED))
        state = SearchState(
            self.folder.trials(),
            exhausted_size=len(tried.everything or ()) if tried.is_everything() else None,
            is_out_of_time=budget.out_of_time(),
            will_start_trial=self.may_yet_give_model() and self.executor.will_start_trial(is_idle=is_idle),
            finds_nothing_new=self.executor.is_exhausted and is_idle,
        )
        return self.policy.check(state) or self.callbacks.stop

    def _await_change(self, budget: Budget) -> None:
        """Wait until a trial starts or ends somewhere. Polling files is cheaper than asking the database."""
        claims, deadline = self.live.claims(), budget.timer(min(_LONGEST_WAIT, budget.remaining))
        self.listener.started(f"running trials: {', '.join(map(str, sorted(claims))) or 'none'}")
        time.sleep(_POLL_SECONDS)
        while claims and self.live.claims() == claims and not deadline.out_of_time():
            time.sleep(_POLL_SECONDS)

    def await_running_trials(self) -> None:
        """Give them a moment to stop and record what they have, and more while there is no model."""
        self.live.close()
        moment = self.budget.timer(self.budget.leeway + _LONGEST_WAIT)
        while self.live.claims():
            if moment.out_of_time() and (self.folder.has_model() or self._last_chance.out_of_time()):
                break
            self.interrupts.raise_again()
            time.sleep(_POLL_SECONDS)
        self.end_running_trials(Discard.OUT_OF_TIME)

    def _catch_up(self) -> None:
        """Recover the trials of dead workers, and announce the ones that have ended."""
        self.interrupts.raise_again()
        if orphans(self.study.get_trials(deepcopy=False), self.live):
            with self.live.trial_lock(self.folder.trials):
                recover(self.study, self.live, self.runner.settings)
        self._announce()

    def _announce(self) -> None:
        has_new_model = False
        for trial in self.study.get_trials(deepcopy=False):
            if trial.number in self._announced or not trial.state.is_finished():
                continue
            self._announced.add(trial.number)
            if trial.state in RECORDED:
                self.listener.ended(Entry.of_trial(trial, self.runner.settings.metric))
                has_new_model |= trial.state == TrialState.COMPLETE
            elif deserves_retry(trial):
                self.listener.note(f"Trial {trial.number} will be tried again: {trial.user_attrs['reason']}.")
        self.callbacks.catch_up(self.study)
        if has_new_model:
            self.runner.delete_beaten_models()

    def shut_down(self, reason: Discard) -> None:
        self.live.close()
        self.executor.close()
        self.end_running_trials(reason)

    def end_running_trials(self, reason: Discard) -> None:
        with self.live.trial_lock(self.folder.trials):
            for trial in self.live.claims():
                self.live.revoke(trial)
            recover(self.study, self.live, self.runner.settings, reason)
            self.live.forget_all()
        self._announce()
